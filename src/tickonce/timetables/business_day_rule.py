"""The rule for a business day that is counted from the start or the end of each month."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import tzinfo
from functools import lru_cache

from tickonce.errors import InvalidValue
from tickonce.timetables.business import BusinessDays
from tickonce.timetables.calendars import read_times_of_day
from tickonce.timetables.days import date_of, days_in_month
from tickonce.timetables.offsets import in_order
from tickonce.timetables.periods import PeriodUnit
from tickonce.timetables.wallclock import Day, WallClock
from tickonce.timetables.words import TimeOfDay, format_time, is_whole, listed, ordinal
from tickonce.values.checks import shown


@dataclass(frozen=True, slots=True, eq=False)
class NthBusinessDay(WallClock):
    """Fixed times of day on one business day of each month."""

    n: int
    times: tuple[int, ...]
    business: BusinessDays
    text: str

    @property
    def spec(self) -> str:
        return self.text

    @property
    def spec_without_holidays(self) -> str:
        return self.text.partition(" weekend=")[0]

    @property
    def business_calendars(self) -> tuple[BusinessDays, ...]:
        return (self.business,)

    @property
    def units(self) -> frozenset[PeriodUnit]:
        return frozenset(("day", "week", "month") if len(self.times) == 1 else ())

    def days(self, first: int, stop: int, backwards: bool, anchor: int, zone: tzinfo) -> Iterator[Day]:
        for month in in_order(range(_month_of(first), _month_of(stop - 1) + 1), backwards):
            if (day := _nth_day(self.business, self.n, month)) is not None and first <= day < stop:
                yield day, self.times

    def is_after(self, day: int) -> bool:
        """Whether its day in that day's month is a later one."""
        return (_nth_day(self.business, self.n, _month_of(day)) or day) > day

    def describe(self, zone: tzinfo) -> str:
        text = (
            f"At {listed([format_time(ms) for ms in self.times])} on the {ordinal(self.n)} business day of every month"
        )
        return f"{text}, not counting {closed}" if (closed := self.business.closed_in_words) else text

    def source(self, tz: str | None) -> str:
        arguments = ", ".join([repr(self.n), *(repr(format_time(ms)) for ms in self.times), *self.business.arguments])
        return f"nth_business_day({arguments}{f', tz={tz!r}' if tz else ''})"


def read_nth_business_day(n: int, times: Sequence[TimeOfDay], business: BusinessDays) -> NthBusinessDay:
    """The rule that a user describes."""
    if not is_whole(n, -31, 31) or n == 0:
        raise InvalidValue(
            f"nth_business_day: {shown(n)} is not a place in a month. Give 1 to 31, or -1 to -31 to count from its end."
        )
    return _shared(n, read_times_of_day(times, "nth_business_day"), business)


@lru_cache(maxsize=16_384)  # one object for equal rules, so that what is cached about it is found again
def _shared(n: int, times: tuple[int, ...], business: BusinessDays) -> NthBusinessDay:
    text = f"nth_business_day {n} {' '.join(map(format_time, times))}{business.spec.replace(';', ' ')}"
    return NthBusinessDay(True, n, times, business, text)


def _month_of(day: int) -> int:
    when = date_of(day)
    return when.year * 12 + when.month - 1


@lru_cache(maxsize=16_384)
def _nth_day(business: BusinessDays, n: int, month: int) -> int | None:
    """As with `monthly(31)`, a month that has too few business days gives the last one that is counted."""
    days = [day for day in in_order(days_in_month(month // 12, month % 12 + 1), n < 0) if business.is_open(day)]
    return days[: abs(n)][-1] if days else None
