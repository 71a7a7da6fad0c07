"""What becomes of a frozen worker's runs. One of its threads holds the GIL, and may or may not ever let go."""

from collections.abc import Sequence
from typing import Final, Literal, NamedTuple

from tickonce.policy.formats import Status

STUCK_LEASES: Final = 3
"""After this many leases, the freeze is a problem."""

PATIENT_LEASES: Final = 10
"""After this many, the runs that did not cause it go to other workers."""

BLAME_AFTER: Final = 5000
"""A job that has frozen a worker, or blocked its loop, for this long or past its timeout starts on no other."""


class Frozen(NamedTuple):
    """A run that has started and is not recorded."""

    started_at: int
    timeout: int | None
    state: Literal["running", "ended", "succeeded"]
    may_hold_gil: bool
    """Its own thread may be the holder."""
    is_apart: bool = False
    """It runs in processes of its own, which go on."""
    at_most_once: bool = False

    def is_late(self, now: int) -> bool:
        return self.timeout is not None and now >= self.started_at + self.timeout


def culprit(runs: Sequence[Frozen]) -> Frozen | None:
    """Of those that could be the holder, the likeliest is the one that started last.

    If the holder is no run's own thread, any run may have handed it the call, as `asyncio.to_thread` does.
    """
    running = [run for run in runs if run.state == "running" and not run.is_apart]
    return max([run for run in running if run.may_hold_gil] or running, key=lambda run: run.started_at, default=None)


def verdicts(runs: Sequence[Frozen], frozen_for: int, lease: int, now: int, *, is_alone: bool) -> list[Status | None]:
    """The status to record for each run, or None to keep its lease. `is_alone` says that no other worker is alive.

    A run that may hold the GIL is never handed over, since it would freeze the next worker too.
    """
    holder = culprit(runs)

    def verdict(run: Frozen) -> Status | None:
        if run.state == "succeeded":
            return "succeeded"
        if (is_suspect := run is holder or run.may_hold_gil) and run.is_late(now):
            return "timed_out"
        is_hopeless = holder is not None and holder.is_late(now) and not run.is_apart and not run.at_most_once
        has_waited = frozen_for >= PATIENT_LEASES * lease
        return "interrupted" if (is_hopeless or has_waited) and not is_suspect and not is_alone else None

    return list(map(verdict, runs))
