"""Finds and counts a rule's ticks within its bounds. All of it reads `Rule.batches`, so the answers cannot disagree."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from datetime import date, tzinfo
from functools import lru_cache

from msgspec import Struct

from tickonce.timetables.bounds import Bounds
from tickonce.timetables.days import day_of
from tickonce.timetables.filters import ANY_DATE, Filters
from tickonce.timetables.offsets import reached
from tickonce.timetables.rule import Batch, Rule
from tickonce.values.times import DAY, END


class Search(Struct, frozen=True, gc=False):
    """A timetable with its bounds as instants."""

    rule: Rule
    filters: Filters
    dated: Filters
    """The same, and under `roll` also the dates of `starting` and `until`, which judge a tick before it moves."""
    zone: tzinfo
    reach: int
    rule_low: int
    rule_high: int
    """Under `dated`, the rule has no tick before `rule_low`, or at or after `rule_high`."""
    low: int
    high: int
    """The same, with `starting` and `until`."""
    phase: int | None
    """What the rule is given as its anchor, if that is not the schedule's."""
    times: int | None
    counts_from_anchor: bool

    def first(self, start: int, anchor: int) -> int | None:
        """The first tick at or after `start`."""
        low = self._low(anchor)
        if start < low:
            start = low
        if start >= self.high:
            return None
        tick = _first(self.rule, start, self.reach, self.rule_high, self._phase(anchor), self.dated, self.zone)
        if tick is None or tick >= self.high:
            return None
        return tick if self.times is None or start == low or tick < self._stop(tick, anchor) else None

    def last(self, through: int, anchor: int) -> int | None:
        """The last tick at or before `through`."""
        low, end = self._low(anchor), min(through + 1, self._stop(through, anchor))
        if end <= low:
            return None
        tick = _last(self.rule, max(end - self.reach, self.rule_low), end, self._phase(anchor), self.dated, self.zone)
        return None if tick is None or tick < low else tick

    def count(self, start: int, through: int, anchor: int) -> int:
        """How many ticks lie from `start` through `through`."""
        return sum(map(len, self.within_bounds(start, through + 1, anchor)))

    def within_bounds(self, start: int, end: int, anchor: int, backwards: bool = False) -> Iterator[Batch]:
        """The ticks from `start` up to `end`."""
        start, end = max(start, self._low(anchor)), min(end, self._stop(end - 1, anchor))
        if start < end:
            yield from self.rule.batches(start, end, self._phase(anchor), self.dated, self.zone, backwards)

    def batches(self, start: int, end: int, anchor: int) -> Iterable[Batch]:
        """The rule's ticks from `start` up to `end`, whatever the bounds."""
        return self.rule.batches(start, end, self._phase(anchor), self.filters, self.zone, False) if start < end else ()

    def is_a_tick(self, instant: int) -> bool:
        """Whether a rule that needs no anchor ticks at this instant, whatever the bounds."""
        return _first(self.rule, instant, 1, instant + 1, self._phase(0), self.filters, self.zone) is not None

    def _phase(self, anchor: int) -> int:
        return anchor if self.phase is None else self.phase

    def _low(self, anchor: int) -> int:
        return max(self.low, anchor + 1) if self.counts_from_anchor else self.low

    def _stop(self, through: int, anchor: int) -> int:
        """The first instant after the last tick. If that lies after `through`, it may be any later instant.

        The last of many `times` can be centuries away, so ticks are counted only as far as the question needs. That
        distance is rounded up to a power of two, so that later questions find the answer in the cache.
        """
        if self.times is None:
            return self.high
        low = self._low(anchor)
        span = DAY << (max(through - low, 0) // DAY).bit_length()
        end = min(low + span, self.high)
        last = _nth(self.rule, self.times, low, end, self._phase(anchor), self.dated, self.zone) if low < end else None
        return self.high if last is None else last + 1


def search_for(rule: Rule, filters: Filters, zone: tzinfo, bounds: Bounds) -> Search:
    """The search for a timetable's ticks."""
    low, high = -END, END
    if (extent := rule.extent) is not None:
        first, last = extent
        if filters.rolling is not None:
            first, last = filters.rolling.moved(first), None if last is None else filters.rolling.moved(last)
        # No zone is over a day from UTC, and no gap moves a tick by more than a day.
        low, high = (first - 1) * DAY, END if last is None else min((last + 3) * DAY, END)
    start, stop = bounds.first(zone), bounds.stop(zone)
    phase, dated = start if rule.has_phase else 0, filters
    if rollings := [each for each in rule.business_calendars + filters.calendars if each.roll]:
        # A tick of the first or the last date may roll past that date, so the search has to look as far as it lands.
        if isinstance(bounds.starting, date):
            day = day_of(bounds.starting)
            dated = dated.dated(day, ANY_DATE[1])
            low = start = max(low, reached(zone, min(day, *(each.moved(day) for each in rollings)) * DAY))
        if isinstance(bounds.until, date):
            day = day_of(bounds.until)
            dated = dated.dated(ANY_DATE[0], day)
            high = stop = min(high, reached(zone, (max(day, *(each.moved(day) for each in rollings)) + 1) * DAY))
    return Search(
        rule,
        filters,
        dated,
        zone,
        rule.reach,
        low,
        high,
        low=low if start is None else max(low, start),
        high=high if stop is None else min(high, stop),
        phase=phase,
        times=bounds.times,
        counts_from_anchor=bounds.times is not None and start is None and not rule.has_start,
    )


# Schedules that share a rule fall due together and ask the same question, whatever their own starts and ends.
@lru_cache(maxsize=8192)
def _first(rule: Rule, start: int, reach: int, end: int, anchor: int, filters: Filters, zone: tzinfo) -> int | None:
    for batch in rule.batches(start, min(start + reach, end), anchor, filters, zone, False):
        return batch[0]
    return None


@lru_cache(maxsize=8192)
def _last(rule: Rule, start: int, end: int, anchor: int, filters: Filters, zone: tzinfo) -> int | None:
    for batch in rule.batches(start, end, anchor, filters, zone, True):
        return batch[-1]
    return None


@lru_cache(maxsize=16_384)
def _nth(rule: Rule, n: int, start: int, end: int, anchor: int, filters: Filters, zone: tzinfo) -> int | None:
    """The nth tick from `start`, if it lies before `end`."""
    for batch in rule.batches(start, end, anchor, filters, zone, False):
        if n <= len(batch):
            return batch[n - 1]
        n -= len(batch)
    return None
