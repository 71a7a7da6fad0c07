"""A scheduler's own options."""

from typing import Final

from msgspec import Struct

from tickonce.errors import InvalidValue
from tickonce.policy.formats import StoredRetention
from tickonce.values.checks import check_count
from tickonce.values.times import Duration, duration_ms, format_duration

SHORTEST_LEASE: Final = 100


class Retention(Struct, frozen=True, kw_only=True):
    """How much history each job keeps. Every status is counted apart, so successes never push out failures.

    Beyond these counts, each key keeps its last 14 ticks or its last 8 days, whichever is more.
    """

    successes: int = 10_000
    """The rows kept of `succeeded`, and of `skipped`."""
    failures: int = 10_000
    """The rows kept of each other status."""
    success_age: Duration | None = None
    failure_age: Duration | None = None

    def __post_init__(self) -> None:
        check_count(self.successes, "successes")
        check_count(self.failures, "failures")
        _kept(self)


def _kept(retention: Retention) -> StoredRetention:
    ages = {"success_age": retention.success_age, "failure_age": retention.failure_age}
    in_ms = (None if age is None else duration_ms(age, name) for name, age in ages.items())
    return StoredRetention(retention.successes, retention.failures, *in_ms)


class Settings(Struct, frozen=True, kw_only=True):
    """Checked options. Durations are in milliseconds."""

    namespace: str
    tz: str
    lease: int
    concurrency: int
    threads: int
    processes: int
    batch_size: int
    poll: int
    retention: StoredRetention
    auto_clear: int | None


def lease_ms(lease: Duration) -> int:
    ms = duration_ms(lease, "lease")
    if ms < SHORTEST_LEASE:
        raise InvalidValue(f"lease={lease!r} is too short to renew. Give at least {format_duration(SHORTEST_LEASE)}.")
    return ms


def as_retention(retention: Retention | int | Duration) -> StoredRetention:
    """A whole number counts the successes to keep; a duration is their greatest age."""
    if isinstance(retention, Retention):
        return _kept(retention)
    if isinstance(retention, int | float):
        successes = check_count(retention, "retention")
        return StoredRetention(successes, max(successes, Retention().failures))
    duration_ms(retention, "retention")
    return _kept(Retention(success_age=retention))
