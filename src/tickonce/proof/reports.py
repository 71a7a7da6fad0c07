"""What `coverage` and `stats` return."""

from collections.abc import Iterator, Mapping
from datetime import datetime, timedelta
from itertools import chain
from typing import Final, Literal, get_args

from msgspec import Struct

from tickonce.policy.formats import Status
from tickonce.timetables import Period
from tickonce.values.checks import check_choice

KeyState = Literal["succeeded", "repeated", "failed", "skipped", "pending", "absent", "unknown"]
KEY_STATES: Final[tuple[KeyState, ...]] = get_args(KeyState)

StatsUnit = Literal["day", "hour"]


class Coverage:
    """What became of each of a job's keys in one period."""

    def __init__(self, job: str, period: Period, keys: Mapping[KeyState, list[str]], *, complete: bool) -> None:
        self.job = job
        self.period = period
        self.counts: dict[KeyState, int] = {state: len(keys[state]) for state in KEY_STATES}
        """How many keys are in each of the seven states."""
        self.complete = complete
        """False if pruning may have removed every trace of a key, and no `expect` says which keys there were."""
        self._keys = keys

    def __repr__(self) -> str:
        counts = ", ".join(f"{count:,} {state}" for state, count in self.counts.items() if count)
        return f"<Coverage of {self.job!r} for {self.period}: {counts or 'no keys'}>"

    @property
    def ok(self) -> bool:
        """Whether it is complete, has at least one key, and every key has succeeded."""
        return self.complete and 0 < self.counts["succeeded"] == sum(self.counts.values())

    def keys(self, state: KeyState | None = None) -> Iterator[str]:
        """The keys in a state, sorted. With no state, those of each state in turn."""
        states = KEY_STATES if state is None else [check_choice(state, "state", KEY_STATES)]
        return chain.from_iterable(self._keys[each] for each in states)


class Percentiles(Struct, frozen=True):
    """The lengths of time within which half of the runs lie, and 95 in 100, to two significant digits."""

    p50: timedelta
    p95: timedelta


class Stats(Struct, frozen=True, kw_only=True):
    """The runs of a job that ended in one hour or one day, in UTC."""

    start: datetime
    counts: dict[Status, int]
    """For each way to end. Every attempt counts, and so does every skipped tick."""
    duration: Percentiles | None
    """None if no run was seen to end."""
    lateness: Percentiles | None
    """None if the timetable started no run."""
