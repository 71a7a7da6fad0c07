"""The calendar forms: daily, weekly, monthly, quarterly and yearly."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from datetime import date, timedelta, tzinfo
from functools import cache, lru_cache
from itertools import repeat
from typing import Literal

from tickonce.errors import InvalidValue
from tickonce.timetables.days import MOST_UNITS, Dates, Unit, dates_where, every_nth
from tickonce.timetables.filters import Filters
from tickonce.timetables.offsets import local_day
from tickonce.timetables.periods import PeriodUnit
from tickonce.timetables.wallclock import Day, WallClock, units_of_dates
from tickonce.timetables.words import (
    MONTHS,
    TimeOfDay,
    abbreviate,
    call,
    describe_weekdays,
    each,
    find_name,
    format_time,
    format_weekdays,
    is_whole,
    listed,
    read_time,
    read_weekdays,
)
from tickonce.values.checks import shown

Form = Literal["daily", "weekly", "monthly", "quarterly", "yearly"]

_UNITS: dict[Form, Unit] = {
    "daily": "day",
    "weekly": "week",
    "monthly": "month",
    "quarterly": "month",
    "yearly": "year",
}
_LAST = 31  # a day past a month's end means its last day, so this always does
_MONTH_LENGTHS = (31, 29, 31, 30, 31, 30, 31, 31, 30, 31, 30, 31)
_MOST_TIMES = 1440


@dataclass(frozen=True, slots=True, eq=False)
class Calendar(WallClock):
    """Fixed times of day on the dates that a calendar form names."""

    form: Form
    arguments: tuple[int | str, ...]  # those before the times
    times: tuple[int, ...]
    every: int
    dates: Dates
    dates_in_words: str
    text: str

    @property
    def spec(self) -> str:
        return self.text

    @property
    def needs_start(self) -> bool:
        return self.every > 1

    @property
    def units(self) -> frozenset[PeriodUnit]:
        return units_of_dates(self.dates, self.every, _UNITS[self.form]) if len(self.times) == 1 else frozenset()

    def days(self, first: int, stop: int, backwards: bool, anchor: int, zone: tzinfo) -> Iterator[Day]:
        days = self.dates.between(first, stop, backwards)
        origin = local_day(zone, anchor) if self.needs_start else 0
        return zip(every_nth(days, self.every, _UNITS[self.form], origin), repeat(self.times))

    def at(self, times: tuple[int, ...]) -> Calendar:
        """The same form at other times of day."""
        return _shared(self.form, self.arguments, times, self.every, self.dates, self.dates_in_words)

    def why_never(self, filters: Filters, zone: tzinfo, has_start: bool) -> str | None:
        # Which periods are meant is not known here, so this asks about all of them.
        return WallClock.why_never(replace(self, every=1), filters, zone, has_start)

    def describe(self, zone: tzinfo) -> str:
        return f"At {listed([format_time(ms) for ms in self.times])} {self.dates_in_words}"

    def source(self, tz: str | None) -> str:
        times = map(format_time, self.times)
        if self.form == "quarterly":
            month, day = self.arguments
            return call(self.form, day, *times, month=month, tz=tz)
        return call(self.form, *self.arguments, *times, every=self.needs_start and self.every, tz=tz)


def read_daily(*times: TimeOfDay, every: int = 1) -> Calendar:
    """The rule for every day."""
    words = each(_checked(every, "daily"), "day")
    return _calendar("daily", (), times, every, _on_weekdays(frozenset(range(7))), words)


def read_weekly(days: str, *times: TimeOfDay, every: int = 1) -> Calendar:
    """The rule for some days of the week."""
    weekdays = read_weekdays(days, "weekly")
    words = f"on {describe_weekdays(weekdays)}"
    if _checked(every, "weekly") > 1:
        words += f" of {each(every, 'week')}"
    return _calendar("weekly", (format_weekdays(weekdays),), times, every, _on_weekdays(weekdays), words)


def read_monthly(day: int | str, *times: TimeOfDay, every: int = 1) -> Calendar:
    """The rule for one day of every month."""
    return _in_months("monthly", (), range(1, 13), day, times, every)


def read_quarterly(month: int, day: int | str, *times: TimeOfDay) -> Calendar:
    """The rule for one day in the first, second or third month of every quarter."""
    if not is_whole(month, 1, 3):
        raise InvalidValue(f"quarterly: {shown(month)} is not a month of a quarter. Give month=1, 2 or 3.")
    return _in_months("quarterly", (month,), range(month, 13, 3), day, times, 1)


def read_yearly(month: int | str, day: int | str, *times: TimeOfDay, every: int = 1) -> Calendar:
    """The rule for one day of one month."""
    place = find_name(month, MONTHS) if isinstance(month, str) else month - 1 if is_whole(month, 1, 12) else None
    if place is None:
        raise InvalidValue(f'yearly: {shown(month)} is not a month. Give 1 to 12, or a name such as "jan".')
    if isinstance(day, int) and day > _MONTH_LENGTHS[place]:
        raise InvalidValue(f'yearly: {MONTHS[place]} has no day {shown(day)}. Give an earlier day, or "last".')
    return _in_months("yearly", (abbreviate(MONTHS[place]),), range(place + 1, place + 2), day, times, every)


def _checked(every: int, form: Form) -> int:
    unit = _UNITS[form]
    if not is_whole(every, 1, MOST_UNITS[unit]):
        raise InvalidValue(f"{form}: every={shown(every)} is not a number of {unit}s. Give 1 to {MOST_UNITS[unit]:,}.")
    return every


def _in_months(
    form: Form, leading: tuple[int | str, ...], months: range, day: int | str, times: Sequence[TimeOfDay], every: int
) -> Calendar:
    if day != "last" and not is_whole(day, 1, _LAST):
        raise InvalidValue(
            f'{form}: {shown(day)} is not a day of the month. Give 1 to 31, or "last", before any times.'
        )
    number = _LAST if day == "last" else int(day)
    step = each(_checked(every, form), _UNITS[form])
    which = step if form == "monthly" else listed([MONTHS[month - 1] for month in months])
    if form == "yearly" and every > 1:
        which += f" in {step}"
    words = f"on the last day of {which}" if number == _LAST else f"on day {number} of {which}"
    if 28 < number < _LAST and 2 in months:
        words += ", or the last day of a shorter February"
    arguments = (*leading, "last" if number == _LAST else number)
    return _calendar(form, arguments, times, every, _on_day(months, number), words)


@cache
def _on_weekdays(weekdays: frozenset[int]) -> Dates:
    return dates_where(lambda candidate: candidate.weekday() in weekdays)


@cache
def _on_day(months: range, day: int) -> Dates:
    def test(candidate: date) -> bool:
        if candidate.month not in months:
            return False
        return candidate.day == day or (28 <= candidate.day < day and (candidate + timedelta(days=1)).day == 1)

    return dates_where(test)


def _calendar(
    form: Form, arguments: tuple[int | str, ...], times: Sequence[TimeOfDay], every: int, dates: Dates, words: str
) -> Calendar:
    return _shared(form, arguments, read_times_of_day(times, form), every, dates, words)


def read_times_of_day(times: Sequence[TimeOfDay], what: str) -> tuple[int, ...]:
    """A form's times in order, or midnight if it has none."""
    if len(times) > _MOST_TIMES:
        raise InvalidValue(f"{what}: {len(times)} times are over the limit of {_MOST_TIMES}. Use cron() or every().")
    return tuple(sorted({read_time(time, what) for time in times})) or (0,)


@lru_cache(maxsize=16_384)  # one object for equal rules, so that what is cached about it is found again
def _shared(
    form: Form, arguments: tuple[int | str, ...], times: tuple[int, ...], every: int, dates: Dates, words: str
) -> Calendar:
    text = " ".join([form, *map(str, arguments), *map(format_time, times), *([f"every={every}"] if every > 1 else [])])
    return Calendar(True, form, arguments, times, every, dates, words, text)
