"""How often a worker asks the store."""

from typing import Final

LONGEST_STANDING_BY: Final = 8000
"""A worker that loses the race for a tick leaves that lane to the others for a random time, up to this long."""

_SMALL_FLEET: Final = 8
_LONG_POLL: Final = 10_000


def beat_interval(lease: int, poll: int) -> int:
    """A long `poll` asks for few calls, so the heartbeat keeps to it."""
    return poll if poll > _LONG_POLL else min(lease // 3, 10_000)


def cleanup_interval(poll: int) -> int:
    return 20 * poll if poll > _LONG_POLL else 60_000


def may_stand_by(workers: int, poll: int) -> bool:
    """In a large fleet, every worker would otherwise make a claim for every tick.

    A worker that stands by relies on its polls to find the ticks that nobody took, so those must be frequent.
    """
    return workers > _SMALL_FLEET and poll <= 1000
