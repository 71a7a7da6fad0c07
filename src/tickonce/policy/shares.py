"""How much of a worker one job may take."""

from typing import Final

LARGE_RECORD: Final = 16_000
"""A record with a longer body waits in a lane of its own, which is claimed in small portions."""


def fair_share(limit: int, free: int, taken: int) -> int:
    """How many more of a worker's slots a job may take, given how many it has.

    The last quarter is for other jobs: each may have half of what it finds there.
    """
    reserve = -(-limit // 4)
    return max(0, free - reserve, (free - taken + 1) // 2)
