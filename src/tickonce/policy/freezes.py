"""What becomes of a frozen worker's runs. One of its threads holds the GIL, and may or may not ever let go."""

from collections.abc import Sequence
from typing import Final, NamedTuple

from tickonce.policy.formats import Status

STUCK_LEASES: Final = 3
"""After this many leases, the freeze is a problem."""

PATIENT_LEASES: Final = 10
"""After this many, the runs that did not cause it go to other workers."""


class Frozen(NamedTuple):
    """A run that has started and is not recorded."""

    started_at: int
    timeout: int | None
    is_running: bool
    has_succeeded: bool
    may_hold_gil: bool


def culprit(runs: Sequence[Frozen]) -> Frozen | None:
    """Where several threads could be the holder, the likeliest is the one that started last."""
    return max((run for run in runs if run.may_hold_gil), key=lambda run: run.started_at, default=None)


def verdicts(runs: Sequence[Frozen], frozen_for: int, lease: int, now: int) -> list[Status | None]:
    """The status to record for each run, or None to keep its lease.

    A run that may hold the GIL is never handed over on time alone, since it would freeze the next worker too.
    """

    def is_late(run: Frozen) -> bool:
        return run.is_running and run.timeout is not None and now >= run.started_at + run.timeout

    is_hopeless = (holder := culprit(runs)) is not None and is_late(holder)
    has_waited = frozen_for >= PATIENT_LEASES * lease
    return [
        "succeeded" if run.has_succeeded
        else "timed_out" if is_late(run)
        else "interrupted" if is_hopeless or (has_waited and not run.may_hold_gil)
        else None
        for run in runs
    ]  # fmt: skip
