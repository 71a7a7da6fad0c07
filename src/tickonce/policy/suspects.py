"""Ticks that are lost again and again: telling the one that kills workers from those that only ran beside it.

After two losses a tick is a suspect, and a worker starts suspects one at a time. After five it waits, while the ticks
that were lost with it run again. Then it fails, unless one of those has been lost twice and so may be the cause.
Without that exception, a series of different deadly ticks would fail any long run that shared their workers, which
guarantees 3 and 12 rule out.
"""

from collections.abc import Sequence
from typing import Final, NamedTuple

from tickonce.policy.formats import Attempt

SUSPECT_AFTER: Final = 2
MAX_CRASHES: Final = 5
MAX_EXCUSED_CRASHES: Final = 20
"""Ticks that are all lost every time would otherwise excuse each other for ever."""

LONGEST_WAIT: Final = 600_000


class Death(NamedTuple):
    """An attempt that was lost."""

    run_id: str
    attempt: int
    worker: str
    started_at: int


def next_try_at(lost: Attempt, now: int) -> int:
    """When to take over an attempt whose `crashes` include this loss."""
    if lost.crashes < SUSPECT_AFTER:
        return now
    if lost.crashes < MAX_CRASHES:
        return max(now, lost.started_at + (500 << (lost.crashes - SUSPECT_AFTER)))
    # This is long enough for another tick to kill a worker as fast again, and for that to be noticed.
    return now + min(2 * (now - lost.started_at), LONGEST_WAIT) + 2000


def probation(crashes: int, lease: float) -> float:
    """How long a suspect has to run before it no longer keeps others waiting. It doubles with each loss."""
    return lease * 2.0 ** (min(crashes, MAX_EXCUSED_CRASHES) - SUSPECT_AFTER)


def room(on_probation: int, survivors: int) -> int:
    """How many more suspects a worker may start. Each that has outlived its probation there makes room for one more."""
    return 1 + survivors - on_probation


def has_other_cause(own: Death, found_at: int, deaths: Sequence[Death]) -> bool:
    """Whether a tick that was lost together with this one has been lost twice."""
    # A restarted worker may have its old id, so the worker alone does not show that two ticks were lost together.
    together = {each.run_id for each in deaths if each.worker == own.worker and each.started_at < found_at}
    together.discard(own.run_id)
    return any(each.run_id in together and each.attempt >= SUSPECT_AFTER for each in deaths)
