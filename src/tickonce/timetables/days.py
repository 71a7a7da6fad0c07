"""Local days, counted from 1 January 1970, and sets of them that come round with the calendar."""

from __future__ import annotations

from bisect import bisect_left
from calendar import isleap, monthrange
from collections.abc import Callable, Iterable, Iterator
from datetime import date
from functools import cache
from typing import Literal

from tickonce.errors import InvalidValue
from tickonce.timetables.offsets import in_order

Unit = Literal["day", "week", "month", "year"]

MOST_UNITS: dict[Unit, int] = {"day": 18_000, "week": 2_600, "month": 600, "year": 50}
"""The longest step of a rule, in each unit: about 50 years, which is as far as a search looks."""

_FIRST_ORDINAL = date(1970, 1, 1).toordinal()
_FIRST_WEEKDAY = 3  # 1 January 1970 was a Thursday


def day_of(when: date) -> int:
    """The number of a date."""
    return when.toordinal() - _FIRST_ORDINAL


TRIAL_DAY = day_of(date(2030, 1, 1))
"""Where a rule is tried out. Any date under today's daylight saving rules would do; a fixed one gives every replica
the same answer."""


def date_of(day: int) -> date:
    """The date with this number."""
    return date.fromordinal(_FIRST_ORDINAL + day)


def weekday_of(day: int) -> int:
    """The day of the week, with Monday as 0."""
    return (day + _FIRST_WEEKDAY) % 7


def period_number(unit: Unit, day: int, week_start: int = 0) -> int:
    """The number of the day, week, month or year that holds a day. Consecutive ones have consecutive numbers."""
    if unit == "day":
        return day
    if unit == "week":
        return (day + _FIRST_WEEKDAY - week_start) // 7
    when = date_of(day)
    return when.year if unit == "year" else when.year * 12 + when.month


def every_nth(days: Iterable[int], n: int, unit: Unit, origin: int, week_start: int = 0) -> Iterable[int]:
    """The days that lie in the same day, week, month or year as `origin`, or a multiple of `n` of them from it."""
    if n == 1:
        return days
    first = period_number(unit, origin, week_start)
    return (day for day in days if (period_number(unit, day, week_start) - first) % n == 0)


def checked_day(when: date, what: str) -> int:
    """The number of a date that a user gave."""
    if not 1970 <= when.year <= 9000:
        raise InvalidValue(f"{what}: {when.isoformat()} is out of range. Give a date in the years 1970 to 9000.")
    return day_of(when)


class Dates:
    """Days that depend on the calendar alone, such as each month's last Friday.

    Years with the same layout have the same such days, so each layout is listed once and a search skips the rest.
    """

    __slots__ = ("_by_layout", "_list_year")

    def __init__(self, list_year: Callable[[int], Iterable[int]]) -> None:
        self._list_year = list_year
        self._by_layout: dict[tuple[int, ...], tuple[int, ...]] = {}

    def between(self, first: int, stop: int, backwards: bool) -> Iterator[int]:
        """The days from `first` up to `stop`."""
        for year in in_order(range(date_of(first).year, date_of(stop - 1).year + 1), backwards):
            new_year, layout = _layout(year)
            if (places := self._by_layout.get(layout)) is None:
                places = self._by_layout[layout] = tuple(sorted(day - new_year for day in self._list_year(year)))
            found = range(bisect_left(places, first - new_year), bisect_left(places, stop - new_year))
            for index in in_order(found, backwards):
                yield new_year + places[index]


def days_in(year: int) -> range:
    """The days of a year."""
    return range(day_of(date(year, 1, 1)), day_of(date(year + 1, 1, 1)))


def days_in_month(year: int, month: int) -> range:
    """The days of a month."""
    first = day_of(date(year, month, 1))
    return range(first, first + monthrange(year, month)[1])


def dates_where(test: Callable[[date], bool]) -> Dates:
    """The dates that pass a test, which must not look at the year's number."""
    return Dates(lambda year: (day for day in days_in(year) if test(date_of(day))))


@cache
def _layout(year: int) -> tuple[int, tuple[int, ...]]:
    """A year's first day, and what sets its layout. Its neighbours decide the week numbers at its ends."""
    new_year = days_in(year).start
    return new_year, (weekday_of(new_year), isleap(year), isleap(year - 1), isleap(year + 1))
