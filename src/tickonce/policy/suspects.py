"""Ticks whose workers keep dying: telling the one that kills workers from those that only ran beside it.

Suspects start in small company. One that has died `MAX_CRASHES` times fails for good, at once if it last died alone.
Otherwise it sits out while the others run again, and fails only if none of them dies a second time.
"""

from collections.abc import Collection, Sequence
from typing import Final, NamedTuple

from tickonce.policy.formats import Attempt

SUSPECT_AFTER: Final = 2
MAX_CRASHES: Final = 5
LONGEST_SITTING_OUT: Final = 600_000


class Death(NamedTuple):
    """An attempt that its worker took along."""

    run_id: str
    attempt: int
    worker: str
    started_at: int


def probation(attempt: Attempt, lease: float) -> float:
    """How long a suspect has to run before it no longer keeps others waiting. It doubles with each death."""
    return lease * (1 << min(attempt.crashes - SUSPECT_AFTER, 20))


def may_join(crashes: int, on_probation: Collection[Attempt], survivors: int) -> bool:
    """Whether a suspect may start on a worker. Each that has outlived its probation there makes room for one more."""
    most_crashes = max((crashes, *(each.crashes for each in on_probation)))
    return len(on_probation) < (8 if most_crashes == SUSPECT_AFTER else 1) + survivors


def sits_out_until(attempt: Attempt, now: int) -> int:
    """Long enough for another tick to kill a worker as fast again, and for that to be noticed."""
    return now + min(2 * (now - attempt.started_at), LONGEST_SITTING_OUT) + 2000


def company(own: Death, found_at: int, deaths: Sequence[Death]) -> set[str]:
    """The other ticks that died with this one. A restarted worker may have its old id, so their starts count too."""
    return {each.run_id for each in deaths if each.worker == own.worker and each.started_at < found_at} - {own.run_id}


def has_alibi(own: Death, found_at: int, deaths: Sequence[Death]) -> bool:
    others = company(own, found_at, deaths)
    return any(each.run_id in others and each.attempt >= SUSPECT_AFTER for each in deaths)
