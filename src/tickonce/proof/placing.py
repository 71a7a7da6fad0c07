"""Which of a key's ticks belong to a period. It does no I/O."""

from collections.abc import Iterator
from functools import lru_cache
from typing import Final, NamedTuple

from tickonce.errors import InvalidValue
from tickonce.policy import periods
from tickonce.policy.backfills import walk
from tickonce.policy.codec import read_entry
from tickonce.policy.formats import Entry, Span
from tickonce.policy.records import Schedule
from tickonce.policy.rules import Rules
from tickonce.policy.ticks import clipped, count_ticks
from tickonce.stores.contract import Row
from tickonce.timetables import Period, from_spec
from tickonce.timetables.days import day_of
from tickonce.timetables.offsets import local_day, reached
from tickonce.timetables.own_days import LONGEST_ROLL
from tickonce.timetables.periods import period_holding
from tickonce.values.times import DAY, HOUR, zone

Purpose = str | int
"""Runs of one key with the same purpose do the same work. It is their period if they have one, or else their tick."""

FURTHEST_ZONE: Final = 14 * HOUR
_CACHED: Final = 8192


class Calendar(NamedTuple):
    """What a key's record says of its ticks. Many keys have the same."""

    tz: str
    timetable: str = ""
    anchor: int = 0


def calendar_of(schedule: Schedule) -> Calendar:
    if not schedule.timetable:
        return Calendar(schedule.tz)
    is_anchor_used = _counts_from_anchor(schedule.timetable) or schedule.next == schedule.anchor  # as `release` sets it
    return Calendar(schedule.tz, schedule.timetable, schedule.anchor if is_anchor_used else 0)


@lru_cache(maxsize=_CACHED)
def _counts_from_anchor(spec: str) -> bool:
    timetable = from_spec(spec)
    return timetable.counts_from_anchor or not timetable.names_times


class Placer:
    """Places ticks before, in or after one period. Tenants share their timetables, so it remembers its answers."""

    def __init__(self, period: Period, rules: Rules) -> None:
        self.period, self.text, self._rules = period, str(period), rules
        self.bounds = lru_cache(_CACHED)(self._bounds)
        self.has = lru_cache(_CACHED)(self._has)
        self.first_from = lru_cache(_CACHED)(self._first_from)

    def _bounds(self, tz: str) -> range:
        """The period's times in a zone."""
        return range(*(reached(zone(tz), day_of(day) * DAY) for day in (self.period.start, self.period.end)))

    def _has(self, tick: int, period: str, tz: str) -> bool:
        """A tick goes by its own period if that has the same unit, and otherwise by its local date."""
        if period and Period.parse(period).unit == self.period.unit:
            return period == self.text
        return tick in self.bounds(tz)

    def within(self, span: Span) -> Iterator[Purpose]:
        """The purposes of those of a span's ticks that belong to the period."""
        timetable = from_spec(span.timetable)
        tz = timetable.tz or "UTC"
        # A tick may have been moved out of its period's dates, by `roll` or by a jump of the clocks.
        has_unit = self._rules.has_periods and periods.unit_of(timetable, self._rules.once_per) == self.period.unit
        margin, times = LONGEST_ROLL if has_unit else 0, self.bounds(tz)
        parts = [span] if span.first == span.last else clipped([span], times.start - margin, times.stop - 1 + margin)
        for tick in (tick for part in parts for tick in walk(part)):
            period = periods.period_for(span, tick, self._rules)
            if self._has(tick, period, tz):
                yield period or tick

    def _first_from(self, calendar: Calendar, tick: int) -> Purpose | None:
        """The period's first tick among those of a timetable from this one on."""
        last = self.bounds(calendar.tz).stop + LONGEST_ROLL
        return next(self.within(Span(calendar.timetable, calendar.anchor, tick, max(tick, last))), None)

    def skipped(self, first: int, entry: Entry, calendar: Calendar, stored_at: int) -> Iterator[Purpose | None]:
        """The same for a row of several skipped ticks. None stands for ticks that may or may not belong to the period.

        The row has only the first tick, the last and their number. The key's timetable tells the others if it was
        stored before them, or has just as many. A backfill may have taken ticks from among them.
        """
        last = entry.last_tick or first
        ticks = _ticks_between(calendar, first, last)
        if ticks == entry.ticks or (ticks > entry.ticks and stored_at <= first):
            yield from self.within(Span(calendar.timetable, calendar.anchor, first, last))
            return
        tz = entry.tz or calendar.tz
        own_unit = Period.parse(entry.period).unit if entry.period else None
        unit = own_unit or self.period.unit
        begins, ends = (period_holding(unit, local_day(zone(tz), tick)) for tick in (first, last))
        begins = Period.parse(entry.period) if entry.period else begins
        if self.has(first, entry.period, tz):
            yield entry.period or first
        if last in self.bounds(tz):
            yield str(ends) if own_unit else last
        if entry.ticks > 2 and first < self.bounds(tz).stop and last >= self.bounds(tz).start:
            if own_unit != self.period.unit:
                yield None
            elif begins < self.period < ends:
                # No period has two ticks. So if there are as many ticks as periods, none of those went without.
                yield self.text if _periods_from(begins, ends) == entry.ticks else None


@lru_cache(maxsize=_CACHED)
def _ticks_between(calendar: Calendar, first: int, last: int) -> int:
    """0 unless both are its ticks."""
    _, spec, anchor = calendar
    has_both = spec and all(from_spec(spec).at_or_before(tick, anchor) == tick for tick in (first, last))
    return count_ticks(Span(spec, anchor, first, last)) if has_both else 0


def earliest_date(row: Row) -> int:
    """The row belongs to no period that ends before this day."""
    entry = read_entry(row)
    try:
        return _earliest_date(row.tick, entry.period, entry.tz, entry.unrolled)
    except InvalidValue:  # a zone that this machine lacks must not stop the cleanup
        return 0


@lru_cache(maxsize=_CACHED)
def _earliest_date(tick: int, period: str, tz: str, unrolled: int | None) -> int:
    local = local_day(zone(tz), tick) if tz else (tick - FURTHEST_ZONE) // DAY
    return min(local, day_of(Period.parse(period).start) if period else local, unrolled // DAY if unrolled else local)


def period_before(period: Period) -> Period:
    return period_holding(period.unit, day_of(period.start) - 1)


def _periods_from(first: Period, last: Period) -> int:
    count = 1
    while last > first:
        last, count = period_before(last), count + 1
    return count
