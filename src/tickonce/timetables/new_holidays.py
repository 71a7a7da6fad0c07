"""What becomes of a schedule's stored next tick when its holidays change, by an edit or in the `holidays` package."""

from tickonce.timetables.business_day_rule import NthBusinessDay
from tickonce.timetables.offsets import local_day
from tickonce.timetables.search import Search
from tickonce.timetables.tick_periods import period_of, tick_for
from tickonce.timetables.timetable import Timetable, require_holidays


def is_put_off(timetable: Timetable, tick: int) -> bool:
    """Whether the holidays now drop the tick or move it later. One that they move earlier is past, and so must run.

    Raises `InvalidValue` if the package does not know that year's holidays.
    """
    require_holidays(timetable, tick)
    day = local_day(timetable.zone, tick)
    answers = [_puts_off(side, day) for side in timetable.sides if _has_named_holidays(side)]
    # The record does not say which side of a union the tick came from, so all that could have moved it must agree.
    return bool(answers) and all(answers) and not timetable.search.is_a_tick(tick)


def earlier_time(timetable: Timetable, tick: int, anchor: int) -> int | None:
    """The tick's new time, if the holidays now move it earlier."""
    if not timetable.moves_with_holidays or timetable.search.is_a_tick(tick):
        return None
    unit = timetable.unit or ("month" if isinstance(timetable.rule, NthBusinessDay) else "day")
    moved = tick_for(timetable, period_of(timetable, unit, tick), anchor)
    return moved if moved is not None and moved < tick else None


def has_rolled_back(timetable: Timetable, tick: int) -> bool:
    """Whether the tick lies on a day from which ticks now roll back."""
    rolling = timetable.filters.rolling
    return rolling is not None and rolling.roll == "back" and not rolling.is_open(local_day(timetable.zone, tick))


def moves_ticks(old: Timetable, new: Timetable) -> bool:
    """Whether an edit keeps the rule and the zone, and so can only move each tick to another business day."""
    is_same_rule = (old.rule.spec_without_holidays, old.tz) == (new.rule.spec_without_holidays, new.tz)
    return is_same_rule and (old.moves_with_holidays or new.moves_with_holidays)


def _has_named_holidays(side: Search) -> bool:
    return any(each.calendars for each in side.rule.business_calendars + side.filters.calendars)


def _puts_off(side: Search, day: int) -> bool:
    if isinstance(side.rule, NthBusinessDay) and side.rule.is_after(day):
        return True
    return any(each.roll != "back" and not each.is_open(day) for each in side.filters.calendars)
