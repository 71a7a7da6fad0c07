"""The days of the week and the times of day at which a timetable may fire."""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

from tickonce.errors import InvalidValue
from tickonce.timetables.offsets import in_order
from tickonce.timetables.words import (
    TimeOfDay,
    describe_weekdays,
    format_time,
    format_weekdays,
    listed,
    read_time,
    read_weekdays,
)
from tickonce.values.times import DAY

Window = tuple[int, int]
"""Milliseconds since midnight: from the first, up to but not including the second."""

_EVERY_DAY = frozenset(range(7))
_ALL_DAY = ((0, DAY),)
_FIRST_WEEKDAY = 3  # 1 January 1970 was a Thursday
_MOST_WINDOWS = 50


class Filters(NamedTuple):
    """What a chain of filters leaves, in one normal form whatever their order."""

    weekdays: frozenset[int] = _EVERY_DAY
    windows: tuple[Window, ...] = _ALL_DAY  # in order and apart; none crosses midnight

    def on(self, days: str) -> Filters:
        """These filters, and only on the given days."""
        weekdays = self.weekdays & read_weekdays(days, "on")
        if not weekdays:
            raise InvalidValue(
                f"on: {days!r} shares no day with the earlier {format_weekdays(self.weekdays)!r}, so it never fires. "
                'Name all the days in one filter, such as .on("mon,thu").'
            )
        return Filters(weekdays, self.windows)

    def between(self, start: TimeOfDay, end: TimeOfDay) -> Filters:
        """These filters, and only from `start` up to `end`."""
        return self._within(read_time(start, "between"), read_time(end, "between"), "between")

    def unless_between(self, start: TimeOfDay, end: TimeOfDay) -> Filters:
        """These filters, and never from `start` up to `end`."""
        return self._within(read_time(end, "unless_between"), read_time(start, "unless_between"), "unless_between")

    def _within(self, start: int, end: int, what: str) -> Filters:
        if start == end:
            raise InvalidValue(f"{what}: the window starts and ends at {format_time(start)}. Give two different times.")
        wanted = [(start, end)] if start < end else [(0, end), (start, DAY)]
        overlaps = ((max(a[0], b[0]), min(a[1], b[1])) for a in self.windows for b in wanted)
        windows = tuple((low, high) for low, high in overlaps if low < high)
        if not windows:
            raise InvalidValue(
                f"{what}: together with {self.source} this leaves no time of day, so it never fires. "
                "A tick must pass every filter: for two windows, cut the middle out of one with unless_between."
            )
        if len(windows) > _MOST_WINDOWS:
            raise InvalidValue(f"{what}: this cuts the day into over {_MOST_WINDOWS} windows. Use fewer filters.")
        return Filters(self.weekdays, windows)

    def days(self, start: int, end: int, backwards: bool) -> Iterator[int]:
        """The allowed days, counted from 1970, that wall time from `start` up to `end` touches."""
        for day in in_order(range(start // DAY, (end - 1) // DAY + 1), backwards):
            if (day + _FIRST_WEEKDAY) % 7 in self.weekdays:
                yield day

    def _calls(self) -> list[tuple[str, tuple[str, ...]]]:
        """The fewest filter calls that come to this."""
        calls: list[tuple[str, tuple[str, ...]]] = []
        if self.weekdays != _EVERY_DAY:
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
        return "".join(f";{name}={'-'.join(arguments)}" for name, arguments in self._calls())

    @property
    def source(self) -> str:
        """The filters as Python calls."""
        return "".join(f".{name}({', '.join(map(repr, arguments))})" for name, arguments in self._calls())

    @property
    def description(self) -> str:
        """The filters in words, to follow the rule's own."""
        text = "" if self.weekdays == _EVERY_DAY else f", only on {describe_weekdays(self.weekdays)}"
        windows = [f"from {times[0]} until {times[1]}" for name, times in self._calls() if name != "on"]
        if windows:
            text += f", {'except ' if len(windows) > 1 else ''}{listed(windows)}"
        return text


NO_FILTERS = Filters()
