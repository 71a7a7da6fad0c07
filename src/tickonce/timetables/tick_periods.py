"""Which period each of a timetable's ticks is for."""

from functools import lru_cache

from tickonce.timetables.days import TRIAL_DAY, day_of
from tickonce.timetables.offsets import local_day, reached
from tickonce.timetables.own_days import LONGEST_ROLL, day_before_moving
from tickonce.timetables.periods import Period, PeriodUnit, period_holding, units_with_one_tick
from tickonce.timetables.rule import HORIZON
from tickonce.timetables.timetable import Timetable
from tickonce.timetables.union_units import has_one_tick_in
from tickonce.timetables.unions import Union
from tickonce.timetables.wallclock import WallClock
from tickonce.values.times import DAY


def own_day(timetable: Timetable, tick: int) -> int:
    """The local day that a tick stands for: its day before `roll`, or a jump of the clocks, moved it."""
    sides, phase = timetable.sides, timetable.search.phase or 0
    if len(sides) == 1:
        return day_before_moving(sides[0], tick, phase)
    day = local_day(timetable.zone, tick)
    met = [day_before_moving(side, tick, phase) for side in sides if side.first(tick, phase) == tick]
    return max(met) if met and day not in met else day


def period_of(timetable: Timetable, unit: PeriodUnit, tick: int) -> Period:
    return period_holding(unit, own_day(timetable, tick))


def first_tick_from(timetable: Timetable, period: Period, anchor: int) -> int | None:
    """The first tick that is for this period or a later one."""
    begins = reached(timetable.zone, day_of(period.start) * DAY)
    tick = timetable.after(begins - 1 - (LONGEST_ROLL if timetable.moves_with_holidays else 0), anchor)
    while tick is not None and period_of(timetable, period.unit, tick) < period:
        tick = timetable.after(tick, anchor)
    return tick


def tick_for(timetable: Timetable, period: Period, anchor: int) -> int | None:
    tick = first_tick_from(timetable, period, anchor)
    return tick if tick is not None and period_of(timetable, period.unit, tick) == period else None


def has_one_tick_per(timetable: Timetable, unit: PeriodUnit) -> bool:
    """Whether it never has two ticks in a period of this unit, if only thanks to its filters."""
    rule = timetable.rule
    if isinstance(rule, Union):
        return has_one_tick_in(rule, timetable.search, unit)
    return isinstance(rule, WallClock) and (unit in rule.units or unit in _units_after_filters(timetable))


@lru_cache(maxsize=4096)
def _units_after_filters(timetable: Timetable) -> frozenset[PeriodUnit]:
    start = max(TRIAL_DAY * DAY, timetable.search.rule_low)
    batches = timetable.search.batches(start, start + HORIZON, 0)
    return units_with_one_tick((own_day(timetable, batch[0]), len(batch)) for batch in batches)
