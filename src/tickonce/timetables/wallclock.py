"""Rules in wall time: some times of day, on some dates."""

from __future__ import annotations

from bisect import bisect_left
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from datetime import date, tzinfo
from functools import lru_cache
from typing import Protocol

from tickonce.timetables.filters import NO_FILTERS, Filters, Window
from tickonce.timetables.offsets import Stretch, in_order, stretches
from tickonce.timetables.rule import HORIZON, Batch, Rule
from tickonce.values.times import DAY

_FIRST_ORDINAL = date(1970, 1, 1).toordinal()
# Any date under today's daylight saving rules would do; a fixed one keeps the verdict the same on every replica.
_TRIAL_START = (date(2030, 1, 1).toordinal() - _FIRST_ORDINAL) * DAY


class TimesOfDay(Protocol):
    """Milliseconds since midnight, in order."""

    def __len__(self) -> int: ...
    def __getitem__(self, index: int, /) -> int: ...
    def __hash__(self) -> int: ...


@dataclass(frozen=True, slots=True, eq=False)
class WallClock(Rule):
    """The ticks of a cron expression or a calendar form."""

    times: TimesOfDay
    fires_on: Callable[[date], bool]
    fixed_time: bool  # each time fires once on a daylight saving day; otherwise as often as the clock shows it

    def batches(
        self, start: int, end: int, anchor: int, filters: Filters, zone: tzinfo, backwards: bool
    ) -> Iterator[Batch]:
        for stretch in stretches(zone, start, end, backwards, each_time_once=self.fixed_time):
            batches = self._batches_in(stretch, filters, backwards)
            if not stretch.skipped:
                yield from batches
            elif any(batches):
                yield stretch.start, stretch.start, 1

    def _batches_in(self, stretch: Stretch, filters: Filters, backwards: bool) -> Iterator[Batch]:
        times, offset = self.times, stretch.offset
        start, end = stretch.start + offset - stretch.skipped, stretch.end + offset
        slices = _slices(times, filters.windows)
        for day in filters.days(start, end, backwards):
            if not self.fires_on(date.fromordinal(_FIRST_ORDINAL + day)):
                continue
            midnight = day * DAY
            first = bisect_left(times, start - midnight) if start > midnight else 0
            stop = bisect_left(times, end - midnight) if end < midnight + DAY else len(times)
            for low, high in in_order(slices, backwards):
                if found := range(max(low, first), min(high, stop)):
                    yield midnight + times[found[0]] - offset, midnight + times[found[-1]] - offset, len(found)

    def why_never(self, filters: Filters, zone: tzinfo) -> str | None:
        if not _slices(self.times, filters.windows):
            return "never fires: none of its times passes the filters. A window includes its start but not its end"
        if any(self.batches(_TRIAL_START, _TRIAL_START + HORIZON, 0, filters, zone, False)):
            return None
        if any(self._batches_in(Stretch(_TRIAL_START, _TRIAL_START + HORIZON, 0), filters, False)):
            return "never fires: its only times are skipped when the clocks go forward. Choose another hour"
        if filters != NO_FILTERS:
            return "never fires: none of its days passes the filters. Change the days or the filters"
        return "never fires: no date matches its day-of-month, month and day-of-week together. Change one of them"


@lru_cache(maxsize=16_384)
def _slices(times: TimesOfDay, windows: tuple[Window, ...]) -> tuple[tuple[int, int], ...]:
    """The ranges of places in `times` that lie within the windows."""
    bounds = ((bisect_left(times, opens), bisect_left(times, closes)) for opens, closes in windows)
    return tuple((low, high) for low, high in bounds if low < high)
