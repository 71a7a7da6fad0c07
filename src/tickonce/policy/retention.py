"""Which history rows are kept. Each job's rows of one status, a series, are judged apart from all others.

A series keeps its newest rows. Beyond those, it keeps the last week of each recurring schedule and of the most recent
other keys, so that a busy key cannot push out a quiet one. Of any one key, it is always the oldest rows that go.
"""

from collections.abc import Container
from typing import Final, Literal, NamedTuple

from tickonce.policy.formats import Series, StoredRetention

SERIES_BYTES: Final = 16_000_000
KEY_ROWS: Final = 200
KEY_BYTES: Final = 64_000
KEY_AGE: Final = 8 * 86_400_000
KEY_LEAST: Final = 2
"""A schedule keeps this many rows whatever their age, for those that tick monthly or yearly."""

WHEN_FULL: Final = 100
"""A store that is out of room loses half of each series in turn, down to this many rows."""

Verdict = Literal["kept", "crowded", "dropped"]
"""A row is `crowded` out if its key has as many newer ones as it may keep."""


class Bounds(NamedTuple):
    rows: int
    age: int | None

    @property
    def key_rows(self) -> int:
        return min(KEY_ROWS, self.rows)


def bounds_of(kept: StoredRetention, status: str) -> Bounds:
    if status in ("succeeded", "skipped", "deferred"):
        return Bounds(kept.successes, kept.success_age)
    return Bounds(kept.failures, kept.failure_age)


class Sieve:
    """Is shown a series' rows, newest first."""

    def __init__(self, bounds: Bounds, now: int) -> None:
        self._bounds = bounds
        self._week_ago = now - KEY_AGE
        self._seen = self._seen_bytes = self._spare_bytes = 0
        self._by_key: dict[str, tuple[int, int]] = {}  # the rows and bytes kept
        self.rows = self.bytes = 0
        """What is kept."""

    def has_room_for(self, rows: int, size: int) -> bool:
        """Whether this many more would be among the newest, which are kept whatever their keys."""
        return self._seen + rows <= self._bounds.rows and self._seen_bytes + size <= SERIES_BYTES

    def judge(self, key: str, at: int, size: int, recurring: Container[str]) -> Verdict:
        rows, key_bytes = self._by_key.get(key, (0, 0))
        verdict: Verdict = "kept"
        if not self.has_room_for(1, size):
            is_spare = key not in recurring
            has_room = self._spare_bytes < SERIES_BYTES and (rows or len(self._by_key) < self._bounds.rows)
            if rows >= self._bounds.key_rows:
                verdict = "crowded"
            elif (is_spare and not has_room) or key_bytes >= KEY_BYTES or (rows >= KEY_LEAST and at < self._week_ago):
                verdict = "dropped"
            elif is_spare:
                self._spare_bytes += size
        self._seen, self._seen_bytes = self._seen + 1, self._seen_bytes + size
        if verdict == "kept":
            self._by_key[key] = rows + 1, key_bytes + size
            self.rows, self.bytes = self.rows + 1, self.bytes + size
        return verdict


def is_due_for_a_sweep(bounds: Bounds, series: Series) -> bool:
    """A sweep reads the whole series, so a long one may first grow by a tenth."""
    if series.rows + series.new_rows <= bounds.rows and series.size + series.new_size <= SERIES_BYTES:
        return False
    return (
        series.rows < 1000
        or series.new_rows * 10 > series.rows
        or series.new_size * 10 > max(series.size, SERIES_BYTES)
    )
