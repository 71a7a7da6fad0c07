"""Business days: which days are closed, and where a tick on such a day moves to."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from datetime import date, datetime
from functools import lru_cache
from itertools import islice
from typing import Literal, get_args

from msgspec import Struct

from tickonce.errors import InvalidValue
from tickonce.timetables import holiday_calendars
from tickonce.timetables.days import checked_day, date_of, weekday_of
from tickonce.timetables.offsets import in_order
from tickonce.timetables.words import WEEKDAYS, counted, format_weekdays, listed, read_weekdays
from tickonce.values.checks import check_choice, shown

Roll = Literal["back", "forward"]
Holidays = str | date | Iterable[str | date]
"""Dates, names from the `holidays` package such as "DE", "US-CA" or "NYSE", or a list of both."""

_USUAL_WEEKEND = frozenset({5, 6})
_MOST_HOLIDAYS = 2000
_MOST_CALENDARS = 10
_DAYS_AT_A_TIME = 32


class BusinessDays(Struct, frozen=True, gc=False):
    """The days that are neither weekend nor holiday."""

    weekend: frozenset[int]
    calendars: tuple[str, ...]
    closed: frozenset[int]
    roll: Roll | None

    def is_open(self, day: int) -> bool:
        """Whether a day is a business day."""
        if day in self.closed:
            return False
        if weekday_of(day) in self.weekend:
            return bool(self.calendars) and holiday_calendars.is_working_weekend(self.calendars, self.weekend, day)
        return not (self.calendars and holiday_calendars.is_holiday(self.calendars, day))

    def moved(self, day: int) -> int:
        """The day to which `roll` moves a tick."""
        return self._nearest(day, -1 if self.roll == "back" else 1)

    def sources(self, first: int, stop: int, backwards: bool) -> Iterator[range]:
        """The days whose ticks move to those from `first` up to `stop`, in runs that share no business day.

        The runs are short because a search names 50 years and nearly always ends in the first, while each year's
        holidays take a millisecond to work out.
        """
        for low in in_order(range(first, stop, _DAYS_AT_A_TIME), backwards):
            yield range(self._first_source(low), self._first_source(min(low + _DAYS_AT_A_TIME, stop)))

    def _first_source(self, day: int) -> int:
        """The first day whose ticks move to this day or a later one."""
        return self._nearest(day, 1) if self.roll == "back" else self._nearest(day - 1, -1) + 1

    def _nearest(self, day: int, step: int) -> int:
        while not self.is_open(day):
            day += step
        return day

    @property
    def holidays(self) -> list[str | date]:
        """The names and dates, in one order."""
        return [*self.calendars, *map(date_of, sorted(self.closed))]

    @property
    def spec(self) -> str:
        """Their part of the stored text."""
        options = {"holidays": ",".join(map(str, self.holidays)), "roll": self.roll}
        given = "".join(f";{name}={value}" for name, value in options.items() if value)
        return f";weekend={format_weekdays(self.weekend)}{given}"

    @property
    def arguments(self) -> list[str]:
        """As they are written in a Python call."""
        holidays = self.holidays
        options = [f"holidays={holidays[0] if len(holidays) == 1 else holidays!r}"] if holidays else []
        if self.weekend != _USUAL_WEEKEND or _weekends(self.calendars) != {_USUAL_WEEKEND}:
            options.append(f"weekend={format_weekdays(self.weekend)!r}")
        if self.roll:
            options.append(f"roll={self.roll!r}")
        return options

    @property
    def closed_in_words(self) -> str:
        """The days that are not business days. It is empty if there are none."""
        closed = [WEEKDAYS[day] for day in sorted(self.weekend)] + [f"{name} holidays" for name in self.calendars]
        dates = [str(date_of(day)) for day in sorted(self.closed)]
        closed += dates if len(dates) <= 3 else [counted(len(dates), "listed date")]
        return listed(closed) if closed else ""

    @property
    def description(self) -> str:
        """In words, to follow the rule's own."""
        if not (closed := self.closed_in_words):
            return ""
        if self.roll:
            return f", moved {self.roll} to the nearest business day from {closed}"
        return f", only on business days, skipping {closed}"


def read_business_days(holidays: Holidays | None, weekend: str | None, roll: Roll | None) -> BusinessDays:
    """The business days that a user describes."""
    if roll is not None:
        check_choice(roll, "business_days: roll", get_args(Roll))
    days_off = None if weekend is None else read_weekdays(weekend, "weekend") if weekend != "" else frozenset()
    return _read(_as_tuple(holidays), days_off, roll)


def _as_tuple(holidays: Holidays | None) -> tuple[str | date, ...]:
    if holidays is None:
        return ()
    if holiday_calendars.is_calendar_object(holidays):
        raise InvalidValue(
            f"holidays: a {type(holidays).__name__} object holds only the years that it has been asked about. "
            'Give its name, such as holidays="DE" or "US-CA", or a list of dates.'
        )
    is_one = isinstance(holidays, str) or not isinstance(holidays, Iterable)
    items = (holidays,) if is_one else tuple(islice(holidays, _MOST_HOLIDAYS + 1))  # type: ignore[arg-type]
    if len(items) > _MOST_HOLIDAYS:
        raise InvalidValue(f"holidays: there are over {_MOST_HOLIDAYS:,} holidays. Leave out the past ones.")
    for item in items:
        if isinstance(item, datetime) or not isinstance(item, str | date):
            raise InvalidValue(
                f"holidays: {shown(item)} is not a holiday. "
                'Give a date with no time, or a name such as "DE", "US-CA" or "NYSE".'
            )
    return items  # type: ignore[return-value]


@lru_cache(maxsize=1024)
def _read(holidays: tuple[str | date, ...], weekend: frozenset[int] | None, roll: Roll | None) -> BusinessDays:
    items = {_date_or_name(item) for item in holidays}
    names = [item for item in items if isinstance(item, str)]
    if len(names) > _MOST_CALENDARS:
        raise InvalidValue(f"holidays: {len(names)} calendars are over the limit of {_MOST_CALENDARS}.")
    calendars = tuple(sorted(set(map(holiday_calendars.checked_name, names))))
    if weekend is None:
        weekend, *others = _weekends(calendars)
        if others:
            raise InvalidValue(
                f'holidays: {listed(calendars)} have different weekends. Choose one, such as weekend="sat,sun".'
            )
    if len(weekend) == 7:
        raise InvalidValue('weekend: it is the whole week. Name the days off, such as "fri,sat".')
    closed = frozenset(checked_day(item, "holidays") for item in items if isinstance(item, date))
    return BusinessDays(weekend, calendars, closed, roll)


def _date_or_name(item: str | date) -> str | date:
    if not isinstance(item, str) or not re.match("[0-9]", item):
        return item
    with suppress(ValueError):
        return date.fromisoformat(item)
    raise InvalidValue(f'holidays: {shown(item)} is not a date. Write date(2027, 12, 24) or "2027-12-24".')


def _weekends(calendars: tuple[str, ...]) -> set[frozenset[int]]:
    return set(map(holiday_calendars.weekend, calendars)) or {_USUAL_WEEKEND}
