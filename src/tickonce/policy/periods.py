"""What each of a schedule's ticks is for, and what a key remembers of that.

A tick's period is worked out once, from the timetable under which it fell due. It then stays with the tick's attempts,
steps, failure and rows, whatever happens to the timetable.
"""

from functools import lru_cache

from tickonce.errors import InvalidValue
from tickonce.policy.formats import Attempt, Entry, Failure, Span
from tickonce.policy.records import Schedule, forgotten_at
from tickonce.policy.rules import Rules
from tickonce.timetables import Period, Timetable, from_spec
from tickonce.timetables.days import day_of
from tickonce.timetables.offsets import reached, wall_time
from tickonce.timetables.own_days import LONGEST_ROLL
from tickonce.timetables.periods import PeriodUnit, period_holding
from tickonce.timetables.tick_periods import has_one_tick_per, own_day, period_of
from tickonce.values.times import DAY, zone


def unit_of(timetable: Timetable, once_per: PeriodUnit | None) -> PeriodUnit | None:
    if once_per is None:
        return timetable.unit
    return once_per if has_one_tick_per(timetable, once_per) else None


def check_fits(job: str, timetable: Timetable, rules: Rules) -> None:
    """Refuse a timetable that would break a job's `once_per`."""
    if rules.once_per is not None and timetable.instant is None and unit_of(timetable, rules.once_per) is None:
        cause = "does not follow the calendar" if timetable.period else f"has more than one tick in a {rules.once_per}"
        raise InvalidValue(
            f"Job {job!r} has once_per={rules.once_per!r}, but {timetable!r:.300} {cause}. "
            f"Give it a calendar form, cron or rrule with at most one tick a {rules.once_per}."
        )


@lru_cache(maxsize=8192)
def _period_text(spec: str, once_per: PeriodUnit | None, tick: int) -> str:
    timetable = from_spec(spec)
    unit = unit_of(timetable, once_per)
    return "" if unit is None else str(period_of(timetable, unit, tick))


@lru_cache(maxsize=8192)
def unrolled_time(spec: str, tick: int) -> int | None:
    """The time on the wall clock that a tick had before `roll` moved it. None if it is not this timetable's."""
    timetable = from_spec(spec)
    if not timetable.search.is_a_tick(tick):
        return None
    return own_day(timetable, tick) * DAY + wall_time(timetable.zone, tick) % DAY


def period_for(span: Span, tick: int, rules: Rules) -> str:
    """The period of one of a span's ticks, as text. It is empty if the tick or the job has none."""
    return _period_in(span, tick, rules) if rules.has_periods else ""


def _period_in(span: Span, tick: int, rules: Rules) -> str:
    if tick == span.anchor and not span.period and not from_spec(span.timetable).search.is_a_tick(tick):
        return ""  # `release` has named it, so it is an extra tick
    return span.period or _period_text(span.timetable, rules.once_per, tick)


def fill_in(schedule: Schedule, tick: Attempt | Failure, rules: Rules) -> None:
    """Give a period to a tick that began without one: under an earlier release, or before its job had periods."""
    if not tick.period and tick.origin != "trigger" and tick.tick > schedule.remembered_through and schedule.timetable:
        timetable = from_spec(schedule.timetable)
        if rules.has_periods and unit_of(timetable, rules.once_per) is not None:
            tick.period = str(purpose(timetable, rules, tick.tick, tick.tz))


def remember_last(schedule: Schedule, rules: Rules, upcoming: int | None) -> None:
    """Note the last period that has had its tick, before the timetable that could tell is replaced.

    `upcoming` is the first tick that is not yet due.
    """
    for each in filter(None, (schedule.running, schedule.failure, *schedule.queue)):
        fill_in(schedule, each, rules)

    def period_at(tick: int) -> str:
        """Jobs without periods need this too, for a tick that new holidays would move."""
        return _period_in(schedule.span_of(tick), tick, rules)

    coming = "" if upcoming is None else period_at(upcoming)
    lasts = (schedule.previous or 0, schedule.owed[-1].last if schedule.owed else 0)
    for tick in lasts:
        # After an edit by an earlier release, the last tick may be another timetable's and seem to be the coming one.
        if tick > schedule.remembered_through and period_at(tick) != coming:
            remember(schedule, period_at(tick), tick)
    schedule.remembered_through = max(schedule.remembered_through, *lasts)


def remember(schedule: Schedule, period: str, tick: int) -> None:
    """Note that a period has had its tick. Only the latest of each unit is kept."""
    schedule.remembered_through = max(schedule.remembered_through, tick)
    if period:
        latest = {each.unit: each for each in sorted(map(Period.parse, (*schedule.last_periods, period)))}
        schedule.last_periods = tuple(map(str, latest.values()))


def last_period(schedule: Schedule, unit: PeriodUnit) -> Period | None:
    return next((each for each in map(Period.parse, schedule.last_periods) if each.unit == unit), None)


def forget_old(schedule: Schedule, now: int) -> None:
    """Drop the periods that no timetable could give a tick any more."""
    schedule.last_periods = tuple(period for period in schedule.last_periods if now < forgotten_at(period))
    if (schedule.previous or 0) > schedule.remembered_through:
        schedule.remembered_through = 0


def purpose(timetable: Timetable, rules: Rules, tick: int, tz: str = "", period: str = "") -> str | int:
    """What a tick is for, in terms of this timetable. Ticks with one purpose do the same work.

    That is its period if the timetable has a unit, its time on the wall clock if it names times, and else its instant.
    `tz` and `period` are those that the tick had, which may be from an earlier timetable.
    """
    unit, local = unit_of(timetable, rules.once_per), wall_time(zone(tz) if tz else timetable.zone, tick)
    if unit is None:
        return local if timetable.names_times else tick
    if period:
        return period
    is_its_own = tz in ("", timetable.tz) and timetable.search.is_a_tick(tick)
    return str(period_holding(unit, own_day(timetable, tick) if is_its_own else local // DAY))


def purposes_of_row(timetable: Timetable, rules: Rules, tick: int, entry: Entry) -> set[str | int]:
    """The same for a history row. Release 0.1.0 wrote no zone there, so its row counts for what it may be in any."""
    unit = unit_of(timetable, rules.once_per)
    if unit is not None and not entry.period:
        if entry.unrolled:
            return {str(period_holding(unit, entry.unrolled // DAY))}
        if not entry.tz and not timetable.search.is_a_tick(tick):
            return {purpose(timetable, rules, tick, tz) for tz in ("-12:00", "+14:00")}
    return {purpose(timetable, rules, tick, entry.tz, entry.period)}


def period_begins(timetable: Timetable, rules: Rules, tick: int) -> int:
    """When a tick's period begins, or the tick itself if it has none."""
    unit = unit_of(timetable, rules.once_per)
    return tick if unit is None else reached(timetable.zone, day_of(period_of(timetable, unit, tick).start) * DAY)


def earliest_run_for(timetable: Timetable, rules: Rules, tick: int) -> int:
    """No run with the purpose of this tick, or of a later one, is older, whatever its day, zone or `roll`."""
    return period_begins(timetable, rules, tick) - 2 * LONGEST_ROLL if timetable.names_times else tick
