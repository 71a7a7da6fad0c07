"""Which period each of a timetable's ticks is for."""

from functools import lru_cache
from typing import Final

from tickonce.timetables.days import TRIAL_DAY, day_of
from tickonce.timetables.offsets import local_day, reached, wall_time
from tickonce.timetables.periods import Period, PeriodUnit, period_holding, units_with_one_tick
from tickonce.timetables.rule import HORIZON
from tickonce.timetables.timetable import Timetable
from tickonce.timetables.wallclock import WallClock
from tickonce.values.times import DAY

LONGEST_ROLL: Final = 14 * DAY


def own_day(timetable: Timetable, tick: int) -> int:
    """The local day that a tick stands for: its day before `roll`, or a jump of the clocks, moved it."""
    rule, zone, phase = timetable.rule, timetable.zone, timetable.search.phase or 0
    day, time = divmod(wall_time(zone, tick), DAY)
    if not isinstance(rule, WallClock):
        return day
    if time == 0 and wall_time(zone, tick - 1) % DAY != DAY - 1:
        # The clocks have jumped to midnight. Unless the rule ticks at midnight, its time was among those skipped.
        at_midnight = any(times[0] == 0 for _, times in rule.days(day - 14, day + 14, False, phase, zone) if len(times))
        day = day if at_midnight else local_day(zone, tick - 1)
    if (rolling := timetable.filters.rolling) is None:
        return day
    landing = rolling.moved(day)
    [sources] = rolling.sources(landing, landing + 1, False)
    days = (each for each, _ in rule.days(sources.start, sources.stop, True, phase, zone))
    met = list(filter(timetable.filters.allows, days))
    # Where several ticks meet, the one that has not moved keeps its day. If all have moved, the latest does.
    return met[0] if met and day not in met else day


def period_of(timetable: Timetable, unit: PeriodUnit, tick: int) -> Period:
    return period_holding(unit, own_day(timetable, tick))


def first_tick_from(timetable: Timetable, period: Period, anchor: int) -> int | None:
    """The first tick that is for this period or a later one."""
    begins = reached(timetable.zone, day_of(period.start) * DAY)
    tick = timetable.after(begins - 1 - (LONGEST_ROLL if timetable.filters.rolling else 0), anchor)
    while tick is not None and period_of(timetable, period.unit, tick) < period:
        tick = timetable.after(tick, anchor)
    return tick


def tick_for(timetable: Timetable, period: Period, anchor: int) -> int | None:
    tick = first_tick_from(timetable, period, anchor)
    return tick if tick is not None and period_of(timetable, period.unit, tick) == period else None


def has_one_tick_per(timetable: Timetable, unit: PeriodUnit) -> bool:
    """Whether it never has two ticks in a period of this unit, if only thanks to its filters."""
    rule = timetable.rule
    return isinstance(rule, WallClock) and (unit in rule.units or unit in _units_after_filters(timetable))


@lru_cache(maxsize=4096)
def _units_after_filters(timetable: Timetable) -> frozenset[PeriodUnit]:
    start = max(TRIAL_DAY * DAY, timetable.search.rule_low)
    batches = timetable.search.batches(start, start + HORIZON, 0)
    return units_with_one_tick((own_day(timetable, first), size) for first, _, size in batches)
