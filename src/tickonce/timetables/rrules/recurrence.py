"""A recurrence rule with its start, its end and its exceptions, all in wall time."""

from __future__ import annotations

from bisect import bisect_left, bisect_right
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from datetime import UTC, date, datetime, tzinfo
from functools import lru_cache
from heapq import merge
from itertools import groupby
from operator import itemgetter

from tickonce.errors import InvalidValue
from tickonce.timetables.bounds import MOST_TIMES
from tickonce.timetables.days import TRIAL_DAY, Dates, date_of, day_of, days_in
from tickonce.timetables.filters import Filters
from tickonce.timetables.offsets import in_order
from tickonce.timetables.periods import UNITS, PeriodUnit, units_with_one_tick
from tickonce.timetables.rrules.expansion import Occurrences, dates_of, occurrences, selection
from tickonce.timetables.rrules.pattern import Pattern, read_number, read_pattern, split_parts
from tickonce.timetables.rrules.words import describe_exceptions, describe_pattern
from tickonce.timetables.rule import HORIZON, ROLLS_TOO_OFTEN
from tickonce.timetables.wallclock import Day, WallClock
from tickonce.timetables.words import call, counted, format_moment
from tickonce.values.checks import shown
from tickonce.values.times import DAY, END, SECOND

MOST_EXCEPTIONS = 1000
_YEARS_TO_COUNT = 200


@dataclass(frozen=True, slots=True, eq=False)
class Exceptions:
    """EXDATE and RDATE."""

    excluded: tuple[date, ...]  # a date excludes its whole day
    added: tuple[datetime, ...]
    edits: dict[int, list[tuple[range, bool]]]  # for each day: some times, and whether to add or remove them
    added_days: tuple[int, ...]

    def apply(self, regular: Iterable[Occurrences], first: int, stop: int, backwards: bool) -> Iterator[Day]:
        """A rule's days from `first` up to `stop`, with these exceptions."""
        days = self.added_days[bisect_left(self.added_days, first) : bisect_left(self.added_days, stop)]
        extra: list[Occurrences] = [(day, ()) for day in in_order(days, backwards)]
        for day, same in groupby(merge(regular, extra, key=itemgetter(0), reverse=backwards), itemgetter(0)):
            times = max((each for _, each in same), key=len)
            if day not in self.edits:
                yield day, times
                continue
            edited = list(times)
            for span, is_added in self.edits[day]:
                edited[bisect_left(edited, span.start) : bisect_left(edited, span.stop)] = span if is_added else ()
            yield day, edited


@dataclass(frozen=True, slots=True, eq=False)
class Recurrence(WallClock):
    """The ticks of `rrule`."""

    pattern: Pattern
    start: datetime
    count: int | None
    until: date | None
    exceptions: Exceptions | None
    dates: Dates
    first: int
    last: int
    """The pattern's occurrences lie from `first` through `last`."""

    @property
    def spec(self) -> str:
        text = f"rrule {' '.join(self.pattern.parts)} DTSTART={self.start.isoformat()}"
        if self.count is not None:
            text += f" COUNT={self.count}"
        if self.until is not None:
            text += f" UNTIL={self.until.isoformat()}"
        if self.exceptions is not None:
            for name, values in (("EXDATE", self.exceptions.excluded), ("RDATE", self.exceptions.added)):
                text += f" {name}={','.join(value.isoformat() for value in values)}" if values else ""
        return text

    @property
    def has_start(self) -> bool:
        return True

    @property
    def extent(self) -> tuple[int, int | None]:
        first, last = self.first // DAY, self.last // DAY
        if self.exceptions is not None and (added := self.exceptions.added_days):
            first, last = min(first, added[0]), min(max(last, added[-1]), END // DAY)
        return first, None if self.last == END else last

    @property
    def why_no_date(self) -> str:
        return "no time from its start to its end, or within 50 years, fits all of its parts. Change one of them"

    @property
    def units(self) -> frozenset[PeriodUnit]:
        if not self.fixed_time:
            return frozenset()
        # Tenants have starts of their own, but only INTERVAL makes the days depend on that.
        units = _units(self.pattern, self.dates, self.first if self.pattern.interval > 1 else TRIAL_DAY * DAY)
        if self.exceptions is None or not self.exceptions.added_days:
            return units
        return units & _units_around_added(self)

    def days(self, first: int, stop: int, backwards: bool, anchor: int, zone: tzinfo) -> Iterable[Day]:
        regular = _between(self.pattern, self.dates, self.first, self.last, first, stop, backwards)
        return regular if self.exceptions is None else self.exceptions.apply(regular, first, stop, backwards)

    def why_never(self, filters: Filters, zone: tzinfo, has_start: bool) -> str | None:
        if filters.rolling is not None and self.pattern.frequency.length * self.pattern.interval < DAY:
            return ROLLS_TOO_OFTEN
        return WallClock.why_never(self, filters, zone, has_start)

    def describe(self, zone: tzinfo) -> str:
        names_times = self.pattern.is_within_day or self.pattern.hours or self.pattern.minutes
        begins = self.start if names_times and self.first % DAY else self.start.date()
        text = f"{describe_pattern(self.pattern, self.start, self.first)}, starting {format_moment(begins)}"
        if self.until is not None:
            text += f", ending {format_moment(self.until)}"
        if self.count is not None:
            text += f", {counted(self.count, 'time')}"
        return text + describe_exceptions(self.exceptions.excluded, self.exceptions.added) if self.exceptions else text

    def source(self, tz: str | None) -> str:
        parts = [*self.pattern.parts]
        if self.count is not None:
            parts.append(f"COUNT={self.count}")
        if self.until is not None:
            parts.append(f"UNTIL={_basic([self.until])}")
        lines = [f"DTSTART:{_basic([self.start])}", f"RRULE:{';'.join(parts)}"]
        if (exceptions := self.exceptions) is not None:
            timed = [each for each in exceptions.excluded if isinstance(each, datetime)]
            whole = [each for each in exceptions.excluded if not isinstance(each, datetime)]
            for name, values in (("EXDATE", timed), ("EXDATE;VALUE=DATE", whole), ("RDATE", exceptions.added)):
                lines += [f"{name}:{_basic(values)}"] if values else []
        return call("rrule", "\n".join(lines), tz=tz)


def recurrence(
    pattern: Pattern,
    start: datetime,
    count: int | None,
    until: date | None,
    excluded: Iterable[date] = (),
    added: Iterable[datetime] = (),
) -> Recurrence:
    """The rule with these values, whose datetimes are naive."""
    if count is not None and until is not None:
        raise InvalidValue("RFC 5545 does not allow both COUNT and UNTIL. Keep one, and add .times() or .until().")
    dates, first = dates_of(pattern, selection(pattern, start)), _span(start).start
    if start.year > 9000:
        raise InvalidValue(f"its start, {start}, is out of range. Give a time in the years 1900 to 9000.")
    last = END if until is None else min(_span(until)[-1], END)  # some calendars write the year 9999 for "never"
    if last < first:
        raise InvalidValue(f"it never fires: UNTIL, {until}, is before its start, {start}. Check their order.")
    if count is not None:
        last = _nth(pattern, dates, first, count)
    exceptions = _exceptions(set(excluded), set(added)) if excluded or added else None
    return Recurrence(pattern.has_fixed_times, pattern, start, count, until, exceptions, dates, first, last)


def read_stored(text: str) -> Recurrence:
    """The rule whose `spec` is "rrule " and this text."""
    pattern, _, rest = text.partition(" DTSTART=")
    start, *others = rest.split(" ")
    values = dict(other.split("=") for other in others)
    return recurrence(
        _stored_pattern(pattern),
        _stored_time(start),
        read_number("COUNT", values["COUNT"], MOST_TIMES) if "COUNT" in values else None,
        _stored_moment(values["UNTIL"]) if "UNTIL" in values else None,
        map(_stored_moment, values["EXDATE"].split(",")) if "EXDATE" in values else (),
        map(_stored_time, values["RDATE"].split(",")) if "RDATE" in values else (),
    )


@lru_cache(maxsize=4096)
def _stored_pattern(text: str) -> Pattern:
    return read_pattern(split_parts(text.replace(" ", ";")))


def _stored_moment(text: str) -> date:
    return _stored_time(text) if "T" in text else date.fromisoformat(text)


def _stored_time(text: str) -> datetime:
    if len(text) != len("2027-01-01T09:00:00") or (found := datetime.fromisoformat(text)).tzinfo:
        raise InvalidValue(f"{shown(text)} is not a local time.")
    return found


@lru_cache(maxsize=4096)
def _units(pattern: Pattern, dates: Dates, start: int) -> frozenset[PeriodUnit]:
    first = start // DAY
    days = occurrences(pattern, dates, start, first, min(first + HORIZON // DAY, END // DAY), False)
    return units_with_one_tick((day, len(times)) for day, times in days if len(times))


@lru_cache(maxsize=4096)
def _units_around_added(rule: Recurrence) -> frozenset[PeriodUnit]:
    """An RDATE may only move an occurrence, with an EXDATE, or may give its period a second one."""
    assert rule.exceptions is not None
    units = frozenset(UNITS)
    for year in {date_of(day).year for day in rule.exceptions.added_days}:
        days = rule.days(days_in(year).start - 7, days_in(year).stop + 7, False, 0, UTC)
        units &= units_with_one_tick((day, len(times)) for day, times in days if len(times))
    return units


def _between(
    pattern: Pattern, dates: Dates, low: int, high: int, first: int, stop: int, backwards: bool
) -> Iterator[Occurrences]:
    """The days from `first` up to `stop` of a rule that starts at `low` and ends at `high`."""
    first_day, last_day = low // DAY, high // DAY
    for day, times in occurrences(pattern, dates, low, max(first, first_day), min(stop, last_day + 1), backwards):
        if day in (first_day, last_day):
            times = times[bisect_left(times, low - day * DAY) : bisect_right(times, high - day * DAY)]
        yield day, times


def _nth(pattern: Pattern, dates: Dates, start: int, count: int) -> int:
    """The wall time of the occurrence that uses up COUNT."""
    left = count
    for day, times in _between(pattern, dates, start, END, start // DAY, start // DAY + _YEARS_TO_COUNT * 366, False):
        if left <= len(times):
            return day * DAY + times[left - 1]
        left -= len(times)
    if left == count:
        return start  # it has none, which `why_never` reports
    raise InvalidValue(f"COUNT={count} is not reached within {_YEARS_TO_COUNT} years. Lower it, or leave it out.")


def _exceptions(excluded: set[date], added: set[datetime]) -> Exceptions:
    if len(excluded) + len(added) > MOST_EXCEPTIONS:
        raise InvalidValue(f"it has over {MOST_EXCEPTIONS:,} EXDATE and RDATE values. Leave out the past ones.")
    edits: dict[int, list[tuple[range, bool]]] = {}
    for values, is_added in ((added, True), (excluded, False)):  # a time that is in both is excluded
        for value in values:
            span, day = _span(value), day_of(value)
            edits.setdefault(day, []).append((range(span.start - day * DAY, span.stop - day * DAY), is_added))
    in_time = tuple(sorted(excluded, key=lambda value: value.isoformat()))
    return Exceptions(in_time, tuple(sorted(added)), edits, tuple(sorted(set(map(day_of, added)))))


def _span(value: date) -> range:
    """The wall time that a datetime, or the whole of a date, covers."""
    if value.year < 1900:
        raise InvalidValue(f"{value.isoformat()} is out of range. Give a time from the year 1900 on.")
    midnight = day_of(value) * DAY
    if not isinstance(value, datetime):
        return range(midnight, midnight + DAY)
    wall = midnight + (value.hour * 3600 + value.minute * 60 + value.second) * SECOND
    return range(wall, wall + 1)


def _basic(values: Iterable[date]) -> str:
    return ",".join(value.isoformat().replace("-", "").replace(":", "") for value in values)
