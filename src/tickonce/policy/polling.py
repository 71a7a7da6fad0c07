"""How often a worker asks the store, and which workers of a large fleet are the first to ask."""

from collections.abc import Sequence
from typing import Final
from zlib import crc32

from tickonce.stores.contract import HINT_HORIZON

SMALL_FLEET: Final = 8
FIRST_IN_LINE: Final = 3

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


def is_first_in_line(worker: str, job: str, able: Sequence[str]) -> bool:
    """`able` are the workers that may run the job, in order. Each job has its own few, so that the work is spread."""
    if len(able) <= SMALL_FLEET or worker not in able:
        return True
    return (able.index(worker) - crc32(job.encode())) % len(able) < FIRST_IN_LINE
