"""A job's options, in the form that policy reads and the store keeps."""

from typing import Final, Literal
from zlib import crc32

from msgspec import Struct

from tickonce.timetables.periods import PeriodUnit

Missed = Literal["latest", "all", "skip"]
Delivery = Literal["at_least_once", "at_most_once"]
OnFailure = Literal["continue", "hold"]

LONGEST_DOUBLING: Final = 3_600_000


class Rules(Struct, frozen=True, omit_defaults=True, gc=False):
    """The options that decide what runs. Durations are in milliseconds."""

    missed: Missed = "latest"
    grace: int = 60_000
    lookback: int | None = None
    delivery: Delivery = "at_least_once"
    overlap: bool = False
    retries: int = 0
    backoff: int | tuple[int, ...] = 10_000
    on_failure: OnFailure = "continue"
    timeout: int | None = None
    spread: int = 0
    once_per: PeriodUnit | None = None

    @property
    def has_periods(self) -> bool:
        """Whether its ticks are given periods, and each period at most one tick."""
        return self.missed == "all" or self.once_per is not None

    def spread_delay(self, job: str, key: str) -> int:
        return _stable_share(f"{job}\t{key}", self.spread) if self.spread else 0

    def retry_delay(self, failures: int, seed: str) -> int:
        if isinstance(self.backoff, tuple):
            return self.backoff[min(failures, len(self.backoff)) - 1]
        delay = min(self.backoff << min(failures - 1, 32), max(self.backoff, LONGEST_DOUBLING))
        return delay + _stable_share(seed, delay // 10)  # tenants that failed together retry apart


def _stable_share(seed: str, window: int) -> int:
    # CRC alone is linear, so keys like "tenant-1", "tenant-2" would cluster; multiplying scatters them.
    return (crc32(seed.encode()) * 0x9E3779B1 & 0xFFFFFFFF) * window >> 32
