"""A scheduler's own options."""

from typing import Final

from msgspec import Struct

from tickonce.errors import InvalidValue
from tickonce.values.checks import check_count
from tickonce.values.times import Duration, duration_ms, format_duration

SHORTEST_LEASE: Final = 100


class Retention(Struct, frozen=True, kw_only=True):
    """How much history each job keeps. Every status is counted apart, so successes never push out failures."""

    successes: int = 10_000
    """The rows kept of `succeeded`, and of `skipped`."""
    failures: int = 10_000
    """The rows kept of each other status."""
    success_age: Duration | None = None
    failure_age: Duration | None = None

    def __post_init__(self) -> None:
        check_count(self.successes, "successes")
        check_count(self.failures, "failures")
        for status in ("succeeded", "failed"):
            kept_of(self, status)


def kept_of(retention: Retention, status: str) -> tuple[int, int | None]:
    """How many rows of a status to keep, and for how many milliseconds at most."""
    routine = status in ("succeeded", "skipped")
    keep, age = (retention.successes, retention.success_age) if routine else (retention.failures, retention.failure_age)
    return keep, None if age is None else duration_ms(age, "success_age" if routine else "failure_age")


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
    retention: Retention
    auto_clear: int | None


def lease_ms(lease: Duration) -> int:
    ms = duration_ms(lease, "lease")
    if ms < SHORTEST_LEASE:
        raise InvalidValue(f"lease={lease!r} is too short to renew. Give at least {format_duration(SHORTEST_LEASE)}.")
    return ms


def as_retention(retention: Retention | int | Duration) -> Retention:
    """A whole number counts the successes to keep; a duration is their greatest age."""
    if isinstance(retention, Retention):
        return retention
    if isinstance(retention, int | float):
        successes = check_count(retention, "retention")
        return Retention(successes=successes, failures=max(successes, Retention().failures))
    duration_ms(retention, "retention")
    return Retention(success_age=retention)
