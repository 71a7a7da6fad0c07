"""The days and the times of day at which a timetable may fire."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from functools import lru_cache

from msgspec import Struct
from msgspec.structs import replace

from tickonce.errors import InvalidValue
from tickonce.timetables.business import BusinessDays
from tickonce.timetables.days import weekday_of
from tickonce.timetables.offsets import in_order
from tickonce.timetables.words import (
    TimeOfDay,
    call,
    describe_weekdays,
    format_time,
    format_weekdays,
    listed,
    read_time,
    read_weekdays,
)
from tickonce.values.checks import shown
from tickonce.values.times import DAY, END

Window = tuple[int, int]
"""Milliseconds since midnight: from the first, up to but not including the second."""

EVERY_DAY = frozenset(range(7))
ALL_DAY = ((0, DAY),)
ANY_DATE = (-END // DAY, END // DAY + 1)
_MOST_WINDOWS = 50


class Filters(Struct, frozen=True, gc=False):
    """What a chain of filters leaves, in one normal form whatever their order."""

    weekdays: frozenset[int] = EVERY_DAY
    windows: tuple[Window, ...] = ALL_DAY  # in order and apart; none crosses midnight
    business: BusinessDays | None = None  # drops the ticks on other days
    rolling: BusinessDays | None = None  # moves them, after the other filters have judged them
    dates: tuple[int, int] = ANY_DATE  # the first and the last day; a search sets them from its bounds

    def on(self, days: str) -> Filters:
        """These filters, and only on the given days."""
        if self.rolling is not None:
            raise InvalidValue(
                f"on: {shown(days)} comes after business_days(roll=), but it picks ticks before they are moved. "
                "Put it first, or to keep ticks off some days, add those to weekend=."
            )
        weekdays = self.weekdays & read_weekdays(days, "on")
        if not weekdays:
            raise InvalidValue(
                f"on: {days!r} shares no day with the earlier {format_weekdays(self.weekdays)!r}, so it never fires. "
                'Name all the days in one filter, such as .on("mon,thu").'
            )
        return replace(self, weekdays=weekdays)

    def business_days(self, days: BusinessDays) -> Filters:
        """These filters, and only on business days."""
        if self.business_calendar is not None:
            raise InvalidValue(
                "business_days: the timetable has its business days already. "
                'Give all the holidays in one call, such as holidays=["DE", date(2027, 12, 24)].'
            )
        return replace(self, rolling=days) if days.roll else replace(self, business=days)

    def __and__(self, later: Filters) -> Filters:
        """These filters, followed by those."""
        if later == NO_FILTERS:
            return self
        filters = self if later.weekdays == EVERY_DAY else self.on(format_weekdays(later.weekdays))
        filters = filters._within(later.windows, "The filters after the union").dated(*later.dates)
        return filters.business_days(later.business_calendar) if later.business_calendar else filters

    def dated(self, first: int, last: int) -> Filters:
        """These filters, and only on the days from `first` through `last`."""
        return replace(self, dates=(max(first, self.dates[0]), min(last, self.dates[1])))

    def without_business_days(self) -> Filters:
        """These filters, on business days or not."""
        return Filters(self.weekdays, self.windows)

    def at_any_time(self) -> Filters:
        """These filters, with no windows."""
        return replace(self, windows=ALL_DAY)

    @property
    def business_calendar(self) -> BusinessDays | None:
        """The business days, whether they drop ticks or move them."""
        return self.business or self.rolling

    @property
    def calendars(self) -> tuple[BusinessDays, ...]:
        """The same, as a list of none or one."""
        return (self.business_calendar,) if self.business_calendar else ()

    @property
    def open_weekdays(self) -> frozenset[int]:
        """The days of the week on which a tick can pass."""
        return self.weekdays - self.business.weekend if self.business else self.weekdays

    def between(self, start: TimeOfDay, end: TimeOfDay) -> Filters:
        """These filters, and only from `start` up to `end`."""
        return self._within(_window(start, end, "between"), call("between", start, end))

    def unless_between(self, start: TimeOfDay, end: TimeOfDay) -> Filters:
        """These filters, and never from `start` up to `end`."""
        return self._within(_window(end, start, "unless_between"), call("unless_between", start, end))

    def _within(self, wanted: Sequence[Window], what: str) -> Filters:
        overlaps = ((max(a[0], b[0]), min(a[1], b[1])) for a in self.windows for b in wanted)
        windows = tuple((low, high) for low, high in overlaps if low < high)
        if not windows:
            raise InvalidValue(
                f"{what}: with the earlier windows, this leaves no time of day, so it never fires. "
                "A tick must pass every filter. For two windows, join two timetables with |."
            )
        if len(windows) > _MOST_WINDOWS:
            raise InvalidValue(f"{what}: this cuts the day into over {_MOST_WINDOWS} windows. Use fewer filters.")
        return replace(self, windows=windows)

    def allows(self, day: int) -> bool:
        """Whether ticks on a day pass."""
        if not self.dates[0] <= day <= self.dates[1]:
            return False
        return weekday_of(day) in self.weekdays and (self.business is None or self.business.is_open(day))

    def days(self, start: int, end: int, backwards: bool) -> Iterator[int]:
        """The allowed days, counted from 1970, that wall time from `start` up to `end` touches."""
        return filter(self.allows, in_order(range(start // DAY, (end - 1) // DAY + 1), backwards))

    def calls(self) -> list[tuple[str, tuple[str, ...]]]:
        """The fewest calls of `on`, `between` and `unless_between` that come to this."""
        calls: list[tuple[str, tuple[str, ...]]] = []
        if self.weekdays != EVERY_DAY:
            calls.append(("on", (format_weekdays(self.weekdays),)))
        following = self.windows[1:] + self.windows[:1]
        breaks = [
            (end, start) for (_, end), (start, _) in zip(self.windows, following, strict=True) if end % DAY != start
        ]
        times = [(format_time(start), format_time(end)) for start, end in breaks]
        if len(times) == 1:
            return [*calls, ("between", times[0][::-1])]
        return calls + [("unless_between", pair) for pair in times]

    @property
    def spec(self) -> str:
        """The filters' part of the stored text."""
        return _spec(self)

    @property
    def source(self) -> str:
        """The filters as Python calls."""
        text = "".join(f".{name}({', '.join(map(repr, arguments))})" for name, arguments in self.calls())
        return text + "".join(f".business_days({', '.join(each.arguments)})" for each in self.calendars)

    @property
    def description(self) -> str:
        """The filters in words, to follow the rule's own."""
        text = "" if self.weekdays == EVERY_DAY else f", only on {describe_weekdays(self.weekdays)}"
        windows = [f"from {times[0]} until {times[1]}" for name, times in self.calls() if name != "on"]
        if windows:
            text += f", {'except ' if len(windows) > 1 else ''}{listed(windows)}"
        return text + self.business_calendar.description if self.business_calendar else text


def _window(opens: TimeOfDay, closes: TimeOfDay, what: str) -> list[Window]:
    start, end = read_time(opens, what), read_time(closes, what)
    if start == end:
        raise InvalidValue(f"{what}: the window starts and ends at {format_time(start)}. Give two different times.")
    return [(start, end)] if start < end else [(0, end), (start, DAY)]


@lru_cache(maxsize=1024)  # tenants whose timetables differ mostly have the same filters
def _spec(filters: Filters) -> str:
    text = "".join(f";{name}={'-'.join(arguments)}" for name, arguments in filters.calls())
    return text + filters.business_calendar.spec if filters.business_calendar else text


NO_FILTERS = Filters()
