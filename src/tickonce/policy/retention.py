"""Which history rows are kept. Each job's rows of one status, a series, are judged apart from all others.

A series keeps its newest rows. Each key also keeps its last 14 ticks or its last 8 days, if it recurs or is among the
most recent of those that do not. Of any one key, it is always the oldest rows that go.
"""

from collections.abc import Container
from typing import Final, Literal, NamedTuple

from tickonce.policy.codec import read_entry
from tickonce.policy.formats import Series, StoredRetention
from tickonce.stores.contract import Row

SERIES_BYTES: Final = 16_000_000
KEY_ROWS: Final = 200
KEY_BYTES: Final = 64_000
KEY_AGE: Final = 8 * 86_400_000
KEY_TICKS: Final = 14
"""For a monthly key, this month and the 13 before it. Retries, triggers and backfills use up none of them."""

WHEN_FULL: Final = 100
"""A store that is out of room loses half of each series in turn, down to this many rows."""

Verdict = Literal["kept", "crowded", "outlived", "dropped"]
"""A row that goes is `crowded` out if its key keeps `key_rows` newer ones, and `outlived` if it keeps `least_rows`."""


class Bounds(NamedTuple):
    rows: int
    age: int | None

    @property
    def key_rows(self) -> int:
        return min(KEY_ROWS, self.rows)

    @property
    def least_rows(self) -> int:
        return min(KEY_TICKS, self.rows)


def bounds_of(kept: StoredRetention, status: str) -> Bounds:
    if status in ("succeeded", "skipped", "deferred"):
        return Bounds(kept.successes, kept.success_age)
    return Bounds(kept.failures, kept.failure_age)


class _Kept(NamedTuple):
    """Of one key."""

    rows: int = 0
    size: int = 0
    ticks: int = 0
    oldest_tick: int = 0


class Sieve:
    """Is shown a series' rows, newest first."""

    def __init__(self, bounds: Bounds, now: int) -> None:
        self._bounds = bounds
        self._week_ago = now - KEY_AGE
        self._seen = self._seen_bytes = self._other_keys = self._other_bytes = 0
        self._by_key: dict[str, _Kept] = {}
        self.rows = self.bytes = 0
        """What is kept."""

    def judge(self, row: Row, size: int, recurring: Container[str]) -> Verdict:
        bounds, kept, recurs = self._bounds, self._by_key.get(row.key, _Kept()), row.key in recurring
        self._seen, self._seen_bytes = self._seen + 1, self._seen_bytes + size
        if self._seen > bounds.rows or self._seen_bytes > SERIES_BYTES:
            is_recent_key = self._other_bytes < SERIES_BYTES and (kept.rows or self._other_keys < bounds.rows)
            is_recent_row = kept.ticks < KEY_TICKS or row.at >= self._week_ago
            if kept.rows >= bounds.key_rows:
                return "crowded"
            if not (is_recent_row and (recurs or is_recent_key) and kept.size < KEY_BYTES):
                return "outlived" if kept.rows >= bounds.least_rows else "dropped"
            self._other_bytes += 0 if recurs else size
        self._other_keys += not (recurs or kept.rows)
        ticks, oldest_tick = kept.ticks, kept.oldest_tick
        if ticks < KEY_TICKS and row.tick != oldest_tick and read_entry(row).origin == "schedule":
            ticks, oldest_tick = ticks + 1, row.tick
        self._by_key[row.key] = _Kept(kept.rows + 1, kept.size + size, ticks, oldest_tick)
        self.rows, self.bytes = self.rows + 1, self.bytes + size
        return "kept"


def is_due_for_a_sweep(bounds: Bounds, series: Series) -> bool:
    """A sweep reads the whole series, so a long one may first grow by a tenth."""
    if series.rows + series.new_rows <= bounds.rows and series.size + series.new_size <= SERIES_BYTES:
        return False
    return (
        series.rows < 1000
        or series.new_rows * 10 > series.rows
        or series.new_size * 10 > max(series.size, SERIES_BYTES)
    )
