"""The calendar forms: daily, weekly, monthly, quarterly and yearly."""

from __future__ import annotations

from collections.abc import Callable, Container, Sequence
from dataclasses import dataclass
from datetime import date, timedelta, tzinfo

from tickonce.errors import InvalidValue
from tickonce.timetables.rule import call
from tickonce.timetables.wallclock import WallClock
from tickonce.timetables.words import (
    MONTHS,
    TimeOfDay,
    abbreviate,
    describe_weekdays,
    find_name,
    format_time,
    format_weekdays,
    listed,
    read_time,
    read_weekdays,
)
from tickonce.values.checks import shown

_LAST = 31  # a day past a month's end means its last day, so this always does
_MONTH_LENGTHS = (31, 29, 31, 30, 31, 30, 31, 31, 30, 31, 30, 31)
_MOST_TIMES = 1440


@dataclass(frozen=True, slots=True, eq=False)
class Calendar(WallClock):
    """Fixed times of day on the dates that a calendar form names."""

    times: tuple[int, ...]
    form: str
    dates: tuple[int | str, ...]  # the form's arguments before its times
    dates_in_words: str

    @property
    def spec(self) -> str:
        return " ".join([self.form, *map(str, self.dates), *map(format_time, self.times)])

    def describe(self, zone: tzinfo) -> str:
        return f"At {listed([format_time(ms) for ms in self.times])} {self.dates_in_words}"

    def source(self, tz: str | None) -> str:
        times = map(format_time, self.times)
        if self.form == "quarterly":
            month, day = self.dates
            return call(self.form, day, *times, month=month, tz=tz)
        return call(self.form, *self.dates, *times, tz=tz)


def read_daily(*times: TimeOfDay) -> Calendar:
    """The rule for every day."""
    return _calendar("daily", (), times, "every day", lambda candidate: True)


def read_weekly(days: str, *times: TimeOfDay) -> Calendar:
    """The rule for some days of the week."""
    weekdays = read_weekdays(days, "weekly")
    words = f"on {describe_weekdays(weekdays)}"
    return _calendar("weekly", (format_weekdays(weekdays),), times, words, lambda day: day.weekday() in weekdays)


def read_monthly(day: int | str, *times: TimeOfDay) -> Calendar:
    """The rule for one day of every month."""
    return _in_months("monthly", (), range(1, 13), day, times)


def read_quarterly(month: int, day: int | str, *times: TimeOfDay) -> Calendar:
    """The rule for one day in the first, second or third month of every quarter."""
    if not is_whole(month, 1, 3):
        raise InvalidValue(f"quarterly: {shown(month)} is not a month of a quarter. Give month=1, 2 or 3.")
    return _in_months("quarterly", (month,), range(month, 13, 3), day, times)


def read_yearly(month: int | str, day: int | str, *times: TimeOfDay) -> Calendar:
    """The rule for one day of one month."""
    place = find_name(month, MONTHS) if isinstance(month, str) else month - 1 if is_whole(month, 1, 12) else None
    if place is None:
        raise InvalidValue(f'yearly: {shown(month)} is not a month. Give 1 to 12, or a name such as "jan".')
    if isinstance(day, int) and day > _MONTH_LENGTHS[place]:
        raise InvalidValue(f'yearly: {MONTHS[place]} has no day {shown(day)}. Give an earlier day, or "last".')
    return _in_months("yearly", (abbreviate(MONTHS[place]),), [place + 1], day, times)


def is_whole(value: object, low: int, high: int) -> bool:
    """Whether the value is an integer from `low` to `high`, and not a bool."""
    return isinstance(value, int) and not isinstance(value, bool) and low <= value <= high


def _in_months(
    form: str, leading: tuple[int | str, ...], months: Sequence[int], day: int | str, times: Sequence[TimeOfDay]
) -> Calendar:
    if day != "last" and not is_whole(day, 1, _LAST):
        raise InvalidValue(
            f'{form}: {shown(day)} is not a day of the month. Give 1 to 31, or "last", before any times.'
        )
    number = _LAST if day == "last" else int(day)
    which = "every month" if len(months) == 12 else listed([MONTHS[month - 1] for month in months])
    words = f"on the last day of {which}" if number == _LAST else f"on day {number} of {which}"
    if 28 < number < _LAST and 2 in months:
        words += ", or the last day of a shorter February"
    return _calendar(form, (*leading, "last" if number == _LAST else number), times, words, _day_test(months, number))


def _day_test(months: Container[int], day: int) -> Callable[[date], bool]:
    def test(candidate: date) -> bool:
        if candidate.month not in months:
            return False
        return candidate.day == day or (28 <= candidate.day < day and (candidate + timedelta(days=1)).day == 1)

    return test


def _calendar(
    form: str, dates: tuple[int | str, ...], times: Sequence[TimeOfDay], words: str, fires_on: Callable[[date], bool]
) -> Calendar:
    if len(times) > _MOST_TIMES:
        raise InvalidValue(f"{form}: {len(times)} times are over the limit of {_MOST_TIMES}. Use cron() or every().")
    ordered = tuple(sorted({read_time(time, form) for time in times})) or (0,)
    return Calendar(times=ordered, fires_on=fires_on, fixed_time=True, form=form, dates=dates, dates_in_words=words)
