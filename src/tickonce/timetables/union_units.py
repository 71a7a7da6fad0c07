"""The unit of a union. Its sides' own filters and bounds count, since they are what keeps their ticks apart."""

from __future__ import annotations

from collections.abc import Iterable
from datetime import UTC, tzinfo
from functools import lru_cache
from itertools import pairwise

from tickonce.timetables.bounds import NO_BOUNDS
from tickonce.timetables.calendars import Calendar
from tickonce.timetables.days import TRIAL_DAY, period_number
from tickonce.timetables.filters import NO_FILTERS, Filters
from tickonce.timetables.own_days import LONGEST_ROLL, day_before_moving
from tickonce.timetables.periods import UNITS, PeriodUnit
from tickonce.timetables.rule import HORIZON
from tickonce.timetables.search import Search
from tickonce.timetables.unions import Side, Union, searches, union
from tickonce.timetables.wallclock import WallClock
from tickonce.values.times import DAY, END, MINUTE

_YEAR = 366 * DAY
_CYCLE = 28 * _YEAR
"""After this long, each date falls on the same day of the week again."""


def union_unit(rule: Union, search: Search) -> PeriodUnit | None:
    """The longest unit of all of its sides in which it never has two ticks."""
    return _unit(*_question(rule, search))


def has_one_tick_in(rule: Union, search: Search, unit: PeriodUnit) -> bool:
    """Whether it never has two ticks in this unit, if only thanks to its filters."""
    return unit in _units_of_ticks(*_question(rule, search))


def _question(rule: Union, search: Search) -> tuple[Union, Filters, tzinfo, int]:
    """An answer takes some 10 ms, so tenants whose unions differ only in zone and times of day must share it."""
    if rule.needs_start or any(side.bounds != NO_BOUNDS for side in rule.sides):
        return rule, search.filters, search.zone, search.phase or 0
    return _at_stock_times(rule), search.filters.at_any_time(), UTC, 0


@lru_cache(maxsize=16_384)
def _at_stock_times(rule: Union) -> Union:
    """A union of calendar forms with other times of day, which are the same where its own are."""
    forms = [side.rule for side in rule.sides if isinstance(side.rule, Calendar) and len(side.rule.times) == 1]
    if len(forms) < len(rule.sides):
        return rule
    times = [form.times for form in forms]
    sides = (
        Side(form.at((times.index(form.times) * MINUTE,)), side.filters.at_any_time())
        for form, side in zip(forms, rule.sides, strict=True)
    )
    return stock if isinstance(stock := union(sides).rule, Union) else rule


@lru_cache(maxsize=16_384)
def _unit(rule: Union, filters: Filters, zone: tzinfo, phase: int) -> PeriodUnit | None:
    units = _units_of_ticks(rule, NO_FILTERS, zone, phase).intersection(*(side.rule.units for side in rule.sides))
    if filters.rolling and not _units_of_ticks(rule, filters, zone, phase):
        return None
    return max(units, key=UNITS.index, default=None)


@lru_cache(maxsize=16_384)
def _units_of_ticks(rule: Union, filters: Filters, zone: tzinfo, phase: int) -> frozenset[PeriodUnit]:
    """The units in which a union with these filters never has two ticks."""
    sides = searches(rule, filters, zone)
    if not all("day" in side.rule.units for side in sides):
        return frozenset()
    start, end = _time_to_look_at(sides)
    # Sides that agree on a day, a time and how it rolls have one tick between them.
    kinds: dict[tuple[int, object], set[int]] = {}
    for side in sides:
        for day, time in _own_days(side, start, end, phase):
            kinds.setdefault((time, side.filters.rolling), set()).add(day)
    days = sorted(day for each in kinds.values() for day in each)
    if any(side.filters.rolling for side in sides) and _could_change_places(kinds.values()):
        return frozenset()
    return frozenset(unit for unit in UNITS if all(a != b for a, b in pairwise(_numbers(unit, days))))


def _time_to_look_at(sides: tuple[Search, ...]) -> tuple[int, int]:
    """From before any side starts or ends until a whole cycle after the last has started."""
    trial = TRIAL_DAY * DAY
    starts = [side.low for side in sides if side.low > -END]
    start = min(trial, *starts, *(side.high for side in sides)) - _YEAR
    return start, min(max([trial, *starts]) + _CYCLE, trial + 3 * HORIZON)


def _own_days(side: Search, start: int, end: int, phase: int) -> Iterable[tuple[int, int]]:
    """The day and the time of each of a side's ticks, before `roll`."""
    assert isinstance(side.rule, WallClock)
    first, last = side.first(start, phase), side.last(end, phase)
    if first is None or last is None:
        return ()
    low, high = day_before_moving(side, first, phase), day_before_moving(side, last, phase)
    days = side.rule.days(low, high + 1, False, side.phase or phase, side.zone)
    return ((day, times[0]) for day, times in days if len(times) and side.filters.allows(day))


def _could_change_places(kinds: Iterable[set[int]]) -> bool:
    """Periods need their ticks in order, but `roll` can move a tick past a nearby one of another kind."""
    ticks = sorted((day, kind) for kind, days in enumerate(kinds) for day in days)
    return any(a[1] != b[1] and (b[0] - a[0]) * DAY < LONGEST_ROLL for a, b in pairwise(ticks))


def _numbers(unit: PeriodUnit, days: list[int]) -> Iterable[int]:
    if unit == "day":
        return days
    if unit == "quarter":
        return ((period_number("month", day) - 1) // 3 for day in days)
    return (period_number(unit, day) for day in days)
