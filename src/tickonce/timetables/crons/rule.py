"""The rule that a cron expression's fields make. cronsim reads them and matches dates."""

from __future__ import annotations

import re
from calendar import monthrange
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import date, tzinfo
from functools import lru_cache
from itertools import repeat

from tickonce.errors import InvalidValue
from tickonce.timetables.crons import syntax
from tickonce.timetables.days import Dates, date_of, dates_where, days_in
from tickonce.timetables.periods import PeriodUnit
from tickonce.timetables.rule import HORIZON
from tickonce.timetables.wallclock import Day, WallClock, units_of_dates
from tickonce.timetables.words import WEEKDAYS, call, listed, ordinal
from tickonce.values.times import DAY, HOUR, MINUTE, SECOND


@dataclass(frozen=True, slots=True, eq=False)
class _Grid:
    """Every combination of some hours, minutes and seconds, without listing up to 86,400 of them."""

    hours: tuple[int, ...]
    minutes: tuple[int, ...]
    seconds: tuple[int, ...]

    def __len__(self) -> int:
        return len(self.hours) * len(self.minutes) * len(self.seconds)

    def __getitem__(self, index: int, /) -> int:
        rest, second = divmod(index, len(self.seconds))
        hour, minute = divmod(rest, len(self.minutes))
        return self.hours[hour] * HOUR + self.minutes[minute] * MINUTE + self.seconds[second] * SECOND


@dataclass(frozen=True, slots=True, eq=False)
class Cron(WallClock):
    """A cron expression, in its canonical spelling."""

    fields: tuple[str, ...]  # six, with seconds first
    years: tuple[int, ...]  # none, for every year
    expression: str
    times: _Grid
    dates: Dates

    @property
    def spec(self) -> str:
        return f"cron {self.expression}"

    @property
    def extent(self) -> tuple[int, int] | None:
        return (days_in(self.years[0]).start, days_in(self.years[-1])[-1]) if self.years else None

    @property
    def reach(self) -> int:
        return (self.years[-1] - self.years[0] + 2) * 366 * DAY if self.years else HORIZON

    @property
    def units(self) -> frozenset[PeriodUnit]:
        return units_of_dates(self.dates) if self.fixed_time and len(self.times) == 1 else frozenset()

    def days(self, first: int, stop: int, backwards: bool, anchor: int, zone: tzinfo) -> Iterator[Day]:
        days = self.dates.between(first, stop, backwards)
        return zip((day for day in days if date_of(day).year in self.years) if self.years else days, repeat(self.times))

    def describe(self, zone: tzinfo) -> str:
        *clock, day, month, weekday = self.fields
        if syntax.has_moved_days(day):
            text = syntax.parsed(" ".join([*clock, "L", month, weekday])).explain()
            text = text.replace("the last day", listed([_describe_day(term) for term in day.split(",")]), 1)
        else:
            text = syntax.parsed(" ".join(self.fields)).explain()
        text = re.sub(r"\b([0-9]+)th\b", lambda number: ordinal(int(number[1])), text)  # it says "31th"
        years = syntax.compact(self.years).replace("-", " through ")
        return f"{text}, in {listed(years.split(','))}" if years else text

    def source(self, tz: str | None) -> str:
        if not self.years:
            return call("cron", self.expression, tz=tz)
        # Only another dialect has years. Quartz's numbers its days from 1, so they are written as names.
        *rest, weekday = self.fields
        weekday = re.sub("(?<!#)[0-7]", lambda number: WEEKDAYS[int(number[0]) - 1][:3].upper(), weekday)
        return call("cron", " ".join([*rest, weekday, syntax.compact(self.years)]), dialect="quartz", tz=tz)


def cron_rule(written: Sequence[str]) -> Cron:
    """The rule for six fields with seconds first, and perhaps a seventh for the year."""
    fields = tuple(syntax.canonical(field, text) for field, text in zip(syntax.FIELDS, written, strict=False))
    return _rule(fields, _years(written[6]) if len(written) > 6 else ())


def read_stored(fields: Sequence[str]) -> Cron:
    """The rule whose `spec` is "cron" and these fields."""
    if len(fields) not in (5, 6, 7):
        raise InvalidValue(f"A cron rule has 5 to 7 fields, not {len(fields)}.")
    return cron_rule(["0", *fields] if len(fields) == 5 else fields)


@lru_cache(maxsize=16_384)
def _rule(fields: tuple[str, ...], years: tuple[int, ...]) -> Cron:
    second, minute, hour, *dates = fields
    written = (*fields, syntax.compact(years)) if years else fields[1:] if second == "0" else fields
    return Cron(
        fixed_time=not (minute.startswith("*") or hour.startswith("*")),
        fields=fields,
        years=years,
        expression=" ".join(written),
        times=_grid(second, minute, hour),
        dates=_dates(*dates),
    )


def _years(written: str) -> tuple[int, ...]:
    if written == "*":
        return ()
    field, years = syntax.YEAR, set()
    for term in written.split(","):
        values = syntax.expand(term, field.low, field.low + field.size - 1, field.size)
        first, _, last = term.partition("/")[0].partition("-")
        if not values or (last and last < first):
            raise syntax.invalid(field, written)
        years.update(values)
    return tuple(sorted(years))


@lru_cache(maxsize=16_384)
def _grid(second: str, minute: str, hour: str) -> _Grid:
    parsed = syntax.parsed(f"{second} {minute} {hour} * * *")
    return _Grid(tuple(sorted(parsed.hours)), tuple(sorted(parsed.minutes)), tuple(sorted(parsed.seconds)))


@lru_cache(maxsize=4096)
def _dates(day: str, month: str, weekday: str) -> Dates:
    months = syntax.parsed(f"0 0 * {month} *").months
    if not syntax.has_moved_days(day):
        days = syntax.parsed(f"0 0 {day} * {weekday}")
        return dates_where(lambda candidate: candidate.month in months and days.match_day(candidate))
    weekdays, terms = syntax.parsed(f"0 0 * * {weekday}"), day.split(",")
    joined = all if weekday.startswith("*") else any

    def test(candidate: date) -> bool:
        is_day = any(_day_in_month(term, candidate.year, candidate.month) == candidate.day for term in terms)
        return candidate.month in months and joined((is_day, weekdays.match_day(candidate)))

    return dates_where(test)


def _split_day(term: str) -> tuple[int, bool]:
    """The day's number, which is -1 for the last, and whether the nearest weekday is meant."""
    match = syntax.SINGLE_DAY.fullmatch(term)
    assert match is not None
    return int(match[1]) if match[1] else -1 - int(match[2] or 0), bool(match[3])


@lru_cache(maxsize=1024)
def _day_in_month(term: str, year: int, month: int) -> int | None:
    """The day that a term names in a month. The nearest weekday is never in another month."""
    first_weekday, length = monthrange(year, month)
    number, nearest = _split_day(term)
    if not 1 <= (day := number if number > 0 else length + 1 + number) <= length:
        return None
    if not nearest:
        return day
    weekdays = (each for each in range(1, length + 1) if (first_weekday + each - 1) % 7 < 5)
    return min(weekdays, key=lambda each: abs(each - day))


def _describe_day(term: str) -> str:
    number, nearest = _split_day(term)
    return f"the {'weekday nearest the ' * nearest}{ordinal(number)} day"
