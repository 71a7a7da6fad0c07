"""Rules in wall time: some times of day, on some dates."""

from __future__ import annotations

from abc import abstractmethod
from bisect import bisect_left
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from datetime import UTC, tzinfo
from functools import lru_cache
from itertools import groupby
from typing import Any, Protocol

from tickonce.timetables.days import TRIAL_DAY, Dates, Unit, every_nth
from tickonce.timetables.filters import ALL_DAY, NO_FILTERS, Filters, Window
from tickonce.timetables.offsets import Stretch, in_order, stretches
from tickonce.timetables.periods import PeriodUnit, units_with_one_tick
from tickonce.timetables.rule import HORIZON, Batch, Rule
from tickonce.values.times import DAY, END


class TimesOfDay(Protocol):
    """Milliseconds since midnight, in order."""

    def __len__(self) -> int: ...
    def __getitem__(self, index: int, /) -> int: ...


Day = tuple[int, TimesOfDay]
"""A day, and the times at which a rule fires on it."""


@dataclass(slots=True)
class _Ticks(Sequence[int]):
    """Some of a day's times as instants, without listing up to 86,400 of them."""

    midnight: int
    times: TimesOfDay
    places: range

    def __len__(self) -> int:
        return len(self.places)

    def __iter__(self) -> Iterator[int]:
        return (self.midnight + self.times[place] for place in self.places)

    def __getitem__(self, index: Any, /) -> Any:
        if isinstance(index, slice):
            return _Ticks(self.midnight, self.times, self.places[index])
        return self.midnight + self.times[self.places[index]]


@dataclass(frozen=True, slots=True, eq=False)
class WallClock(Rule):
    """The ticks of a cron expression, a calendar form or a recurrence rule."""

    fixed_time: bool  # each time fires once on a daylight saving day; otherwise as often as the clock shows it

    @abstractmethod
    def days(self, first: int, stop: int, backwards: bool, anchor: int, zone: tzinfo) -> Iterable[Day]:
        """The rule's own days from `first` up to `stop`, lazily and in order."""

    @property
    def names_times(self) -> bool:
        return self.fixed_time

    @property
    def why_no_date(self) -> str:
        """Why the rule has no day even without filters, and the fix."""
        return "no date matches its day-of-month, month and day-of-week together. Change one of them"

    def batches(
        self, start: int, end: int, anchor: int, filters: Filters, zone: tzinfo, backwards: bool
    ) -> Iterator[Batch]:
        for stretch in stretches(zone, start, end, backwards, each_time_once=self.fixed_time):
            batches = self._batches_in(stretch, anchor, filters, zone, backwards)
            if not stretch.skipped:
                yield from batches
            elif any(batches):
                yield (stretch.start,)

    def _batches_in(
        self, stretch: Stretch, anchor: int, filters: Filters, zone: tzinfo, backwards: bool
    ) -> Iterator[Batch]:
        offset = stretch.offset
        start, end = stretch.start + offset - stretch.skipped, stretch.end + offset
        sliced: TimesOfDay | None = None
        for day, times in self._filtered(start // DAY, (end - 1) // DAY + 1, anchor, filters, zone, backwards):
            if times is not sliced:
                sliced, slices = times, _slices(times, filters.windows)
            midnight = day * DAY
            first = bisect_left(times, start - midnight) if start > midnight else 0
            stop = bisect_left(times, end - midnight) if end < midnight + DAY else len(times)
            for low, high in in_order(slices, backwards):
                if found := range(max(low, first), min(high, stop)):
                    base = midnight - offset
                    yield (base + times[found[0]],) if len(found) == 1 else _Ticks(base, times, found)

    def _filtered(
        self, first: int, stop: int, anchor: int, filters: Filters, zone: tzinfo, backwards: bool
    ) -> Iterator[Day]:
        """The days from `first` up to `stop` on which ticks land."""
        if (rolling := filters.rolling) is None:
            for day in self.days(first, stop, backwards, anchor, zone):
                if filters.allows(day[0]):
                    yield day
            return
        for sources in rolling.sources(first, stop, backwards):
            own = self.days(sources.start, sources.stop, backwards, anchor, zone)
            allowed = (day for day in own if filters.allows(day[0]))
            for landing, met in groupby(allowed, lambda day: rolling.moved(day[0])):
                yield landing, _union([times for _, times in met])

    def why_never(self, filters: Filters, zone: tzinfo, has_start: bool) -> str | None:
        start = (TRIAL_DAY if self.extent is None else self.extent[0]) * DAY
        end = min(start + self.reach, END)

        def fires(filters: Filters) -> bool:
            return any(self._batches_in(Stretch(start, end, 0), 0, filters, UTC, False))

        unmoved = filters if filters.rolling is None else filters.without_business_days()  # moving drops no tick
        if fires(unmoved):
            if self.fixed_time or any(self.batches(start - DAY, end, 0, filters, zone, False)):
                return None
            return "never fires: its only times are skipped when the clocks go forward. Choose another hour"
        if filters == NO_FILTERS or not fires(NO_FILTERS):
            return f"never fires: {self.why_no_date}"
        if filters.windows != ALL_DAY and fires(unmoved.at_any_time()):
            return "never fires: none of its times passes the filters. A window includes its start but not its end"
        return "never fires: none of its days passes the filters. Change the days or the filters"


@lru_cache(maxsize=4096)
def units_of_dates(dates: Dates, every: int = 1, step: Unit = "day") -> frozenset[PeriodUnit]:
    """`Rule.units` for one tick on each of these dates, in every so many days, weeks, months or years."""
    stop = TRIAL_DAY + HORIZON // DAY
    first = next(dates.between(TRIAL_DAY, stop, False), TRIAL_DAY)
    return units_with_one_tick((day, 1) for day in every_nth(dates.between(first, stop, False), every, step, first))


def _slices(times: TimesOfDay, windows: tuple[Window, ...]) -> list[tuple[int, int]]:
    """The ranges of places in `times` that lie within the windows."""
    if windows == ALL_DAY:
        return [(0, len(times))]
    slices, low = [], 0
    for opens, closes in windows:
        if low < len(times) and times[low] < closes:
            first, low = bisect_left(times, opens, low), bisect_left(times, closes, low)
            if first < low:
                slices.append((first, low))
    return slices


def _union(several: list[TimesOfDay]) -> TimesOfDay:
    """The times of days that move to the same day. Ticks that meet are one."""
    if several.count(several[0]) == len(several):
        return several[0]
    return sorted({times[place] for times in several for place in range(len(times))})
