"""History rows added up: how many ended in each way, and how long they took and waited."""

from bisect import bisect_left
from collections.abc import Iterable
from datetime import timedelta
from itertools import accumulate
from math import ceil
from typing import Final, get_args

from msgspec import Struct

from tickonce.policy.codec import read_entry
from tickonce.policy.formats import Status
from tickonce.proof.reports import Percentiles, Stats
from tickonce.stores.contract import Row
from tickonce.values.times import from_ms

_ENDINGS: Final[tuple[Status, ...]] = tuple(status for status in get_args(Status) if status != "running")

Histogram = dict[int, int]
"""How many runs had each length of time, in milliseconds rounded to two significant digits."""


class Totals(Struct, array_like=True, gc=False):
    """Unlike percentiles, these can be added together."""

    counts: dict[str, int] = {}
    durations: Histogram = {}
    lateness: Histogram = {}

    def add_row(self, row: Row) -> None:
        entry = read_entry(row)
        self.counts[row.status] = self.counts.get(row.status, 0) + entry.ticks
        if entry.started_at is None:
            return
        if row.status != "lost":  # nobody saw a lost run end
            _measure(self.durations, row.at - entry.started_at)
        if entry.cause == "schedule":
            _measure(self.lateness, entry.started_at - row.tick - entry.delay)

    def add(self, other: "Totals") -> None:
        for status, count in other.counts.items():
            self.counts[status] = self.counts.get(status, 0) + count
        for mine, theirs in ((self.durations, other.durations), (self.lateness, other.lateness)):
            for length, count in theirs.items():
                mine[length] = mine.get(length, 0) + count

    def as_stats(self, start: int) -> Stats:
        return Stats(
            start=from_ms(start),
            counts={status: self.counts.get(status, 0) for status in _ENDINGS},
            duration=_percentiles(self.durations),
            lateness=_percentiles(self.lateness),
        )


def sum_of(parts: Iterable[Totals]) -> Totals:
    whole = Totals()
    for part in parts:
        whole.add(part)
    return whole


def _measure(histogram: Histogram, length: int) -> None:
    rounded = max(length, 0) if length < 100 else round(length, 2 - len(str(length)))
    histogram[rounded] = histogram.get(rounded, 0) + 1


def _percentiles(histogram: Histogram) -> Percentiles | None:
    if not histogram:
        return None
    lengths = sorted(histogram)
    runs_within = list(accumulate(map(histogram.__getitem__, lengths)))
    ranks = (ceil(runs_within[-1] * percent / 100) for percent in (50, 95))
    return Percentiles(*(timedelta(milliseconds=lengths[bisect_left(runs_within, rank)]) for rank in ranks))
