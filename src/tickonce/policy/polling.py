"""How often a worker asks the store."""

from typing import Final

from tickonce.stores.contract import HINT_HORIZON

LONGEST_STANDING_BY: Final = 8000
"""A worker that loses the race for a tick leaves that lane to the others for a random time, up to this long."""


_SMALL_FLEET: Final = 8
_LANES_A_SECOND: Final = 400
_LONG_POLL: Final = 10_000


def listing_interval(poll: int, lanes: int) -> int:
    """Milliseconds between two listings of every lane, while hints tell of all that falls due in the meantime."""
    return max(poll, min(lanes * 1000 // _LANES_A_SECOND, HINT_HORIZON // 2))


def beat_interval(lease: int, poll: int) -> int:
    """A long `poll` asks for few calls, so the heartbeat keeps to it."""
    return poll if poll > _LONG_POLL else min(lease // 3, 10_000)


def cleanup_interval(poll: int) -> int:
    return 20 * poll if poll > _LONG_POLL else 60_000


def may_stand_by(workers: int, listing_interval: int) -> bool:
    """In a large fleet, every worker would otherwise make a claim for every tick.

    A worker that stands by relies on its listings to find the ticks that nobody took, so those must be frequent.
    """
    return workers > _SMALL_FLEET and listing_interval <= 1000
