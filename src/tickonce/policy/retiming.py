"""Changing a schedule's timetable, so that no tick is lost and none comes twice."""

from bisect import bisect_left
from collections.abc import Iterator
from itertools import islice
from typing import Final, NamedTuple

from msgspec.structs import replace

from tickonce.policy import periods
from tickonce.policy.draft import Draft
from tickonce.policy.formats import Attempt, Plan, Span
from tickonce.policy.records import Schedule
from tickonce.policy.rules import Rules
from tickonce.policy.ticks import make_owed, wake_for_retry
from tickonce.policy.zones import keep_dates
from tickonce.timetables import Period, Timetable, from_spec
from tickonce.timetables.new_holidays import moves_ticks
from tickonce.timetables.offsets import local_day, reached, wall_time
from tickonce.timetables.periods import PeriodUnit
from tickonce.timetables.tick_periods import first_tick_from, period_of, tick_for
from tickonce.values.times import DAY, HOUR, zone

_ANY_TIME: Final = 0
"""The anchor of a timetable whose ticks do not depend on one."""

_LONGEST_ROLL: Final = 31 * DAY


class _Before(NamedTuple):
    """A schedule's timetable as it was before an edit."""

    timetable: Timetable
    anchor: int
    upcoming: int | None
    """Its first tick that was not yet due."""


class _Onward(NamedTuple):
    """How a new timetable goes on from the old one."""

    last: int
    """The last tick that the schedule has had, or is owed."""
    unit: PeriodUnit | None
    past: list[int]
    """Its ticks that are past, for periods that still had one coming."""
    start: int
    """Its next tick is the first after this time."""
    anchor: int
    left: int | None
    """How many ticks it has after `start`, if they are counted."""


def given_timetable(schedule: Schedule) -> str:
    return schedule.asked or schedule.timetable


def retime(draft: Draft, plan: Plan, rules: Rules, now: int, *, is_rollback: bool = False) -> None:
    """Ticks that are due stay owed. `is_rollback` says that the schedule has had this timetable before."""
    schedule = draft.schedule
    new = from_spec(plan.timetable) if plan.timetable else None  # first, since it may raise
    old = from_spec(schedule.timetable) if schedule.timetable else None
    if old is not None or schedule.previous is not None or schedule.remembered_through:
        keep_dates(schedule, plan.tz)
    if old is not None and new is not None and new.from_finish and _only_zone_differs(old, new):
        schedule.timetable, schedule.tz, schedule.args = plan.timetable, plan.tz, plan.args
        return
    before = left = None
    if old is not None:
        before = _Before(old, schedule.anchor, close_timetable(schedule, rules, now))
        left = None if new is None else _ticks_left(schedule, before, new)
    elif schedule.next is not None and schedule.next <= now and not _does_same_work(plan, schedule, rules, now):
        draft.log_dropped(Attempt(schedule.next), "replaced", now)
    schedule.timetable, schedule.tz, schedule.args, schedule.next = plan.timetable, plan.tz, plan.args, plan.at
    schedule.asked, schedule.traceparent = "", plan.traceparent
    if new is not None:
        schedule.delay = rules.spread_delay(draft.job, draft.record_key)
        onward = _how_it_goes_on(schedule, before, new, left, rules, now, is_rollback)
        schedule.anchor = onward.anchor
        _keep_length(schedule, new, onward)
        _place_ticks(schedule, before, onward, now)
    for attempt in schedule.queue:
        wake_for_retry(schedule, attempt, rules)


def close_timetable(schedule: Schedule, rules: Rules, now: int) -> int | None:
    """Make the ticks that are due owed, remember their period, and return the first tick that is not due."""
    make_owed(schedule, now)
    periods.remember_last(schedule, rules, schedule.next)
    return schedule.next


def _does_same_work(plan: Plan, schedule: Schedule, rules: Rules, now: int) -> bool:
    """Whether a one-shot does the work of the due one that it replaces, without ending an `overdue` unseen."""
    is_same_work = plan.at is not None and plan.at <= now and plan.args == schedule.args
    return plan.at == schedule.next or (is_same_work and (schedule.next or 0) > now - rules.grace)


def _how_it_goes_on(
    schedule: Schedule,
    before: _Before | None,
    new: Timetable,
    left: int | None,
    rules: Rules,
    now: int,
    is_rollback: bool,
) -> _Onward:
    """`left` is the number of ticks that a plan still has, if its count of `times` goes on."""
    last = max(schedule.owed[-1].last, schedule.previous or 0) if schedule.owed else schedule.previous
    unit = _unit_to_keep(before, new, rules)
    if before is not None and new.period is None and (new.bounds.times or before.timetable.bounds.times):
        is_rollback = False  # a plan's anchor counts its ticks, and so does not tell since when it has ruled
    if new.counts_from_anchor and left is None:
        left = new.bounds.times
    endless = new if left is None else _with_times(new, None)
    past: list[int] = []
    done = None if unit is None else periods.last_period(schedule, unit)
    if before is not None and unit is not None and periods.unit_of(before.timetable, rules.once_per) == unit:
        start, anchor = _just_before_start(new, rules, now), now
        past = list(islice(_moved_into_the_past(before, endless, unit, done, start), left))
        if is_rollback:
            start = max((_before_newest_tick(endless, before, last, now), *past))
    else:
        start, anchor = _goes_on_after(schedule, before, new, last, rules, now, is_rollback)
    if done is not None:
        first_free = first_tick_from(endless, Period(done.unit, done.end), anchor)
        start, left = (start, 0) if first_free is None else (max(start, first_free - 1), left)
    left = None if left is None else max(0, left - len(past))
    return _Onward(max(last or 0, schedule.remembered_through), unit, past, start, anchor, left)


def _keep_length(schedule: Schedule, new: Timetable, onward: _Onward) -> None:
    """Move the anchor, or store another `times`, so that a changed plan has as many ticks to come as it had."""
    if onward.left is None or new.bounds.times is None:
        return
    if new.counts_from_anchor:
        phase = onward.anchor if new.period else onward.start
        schedule.anchor = _anchor_leaving(new, new.bounds.times - onward.left, onward.start, phase)
        return
    # From the same `starting`, another day may have had a tick more or fewer by now.
    times = max(1, _with_times(new, None).count(0, onward.start, onward.anchor) + onward.left)
    if times != new.bounds.times:
        schedule.asked, schedule.timetable = schedule.timetable, _with_times(new, times).spec


def _place_ticks(schedule: Schedule, before: _Before | None, onward: _Onward, now: int) -> None:
    """Make the ticks that are past owed, and set the next.

    A run id is its tick's time, so one that would come at or before the last tick comes just after it.
    """
    new, anchor = from_spec(schedule.timetable), schedule.anchor
    last, unit, past = onward.last, onward.unit, list(onward.past)
    following = None if onward.left == 0 else new.after(onward.start, anchor)
    while following is not None and following <= last:
        past.append(following)
        following = new.after(following, anchor)
    moved_at = now + any(pause.until == now for pause in schedule.pauses)  # a resume in this millisecond came first
    for tick in past:
        last = max(tick, last + 1)
        period = str(period_of(new, unit, tick)) if unit is not None else ""
        schedule.owed += (
            Span(_dated_as(new, tick, last, before).spec, anchor, last, last, moved_at=moved_at, period=period),
        )
        periods.remember(schedule, period, last)
    schedule.next = None if following is None else max(following, last + 1)


def _unit_to_keep(before: _Before | None, new: Timetable, rules: Rules) -> PeriodUnit | None:
    """The unit in which an edit gives no period a second tick. In any job, new holidays only move each tick."""
    if rules.has_periods:
        return periods.unit_of(new, rules.once_per)
    return new.unit if before is not None and moves_ticks(before.timetable, new) else None


def _moved_into_the_past(
    before: _Before, new: Timetable, unit: PeriodUnit, done: Period | None, through: int
) -> Iterator[int]:
    """The new timetable's ticks, up to a time, for periods that still had a tick coming."""
    if before.upcoming is None:
        return
    coming = period_of(before.timetable, unit, before.upcoming)
    tick = first_tick_from(new, coming, _ANY_TIME)
    while tick is not None and tick <= through:
        period = period_of(new, unit, tick)
        had_one_coming = period == coming or tick_for(before.timetable, period, before.anchor) is not None
        if had_one_coming and (done is None or period > done):
            yield tick
        tick = new.after(tick, _ANY_TIME)


def _just_before_start(timetable: Timetable, rules: Rules, now: int) -> int:
    """Usually now. But `starting(now)` is past by the time that it is stored, so a start within `grace` is not.

    Nor is a first tick that `roll` has moved to before a start that is still ahead.
    """
    if timetable.bounds.starting is not None or timetable.rule.has_start:
        since = now - rules.grace - 1
        if timetable.filters.rolling and (timetable.bounds.first(timetable.zone) or 0) > since:
            since -= _LONGEST_ROLL
        first = timetable.after(since, now)
        if first is not None and first <= now and timetable.at_or_before(first - 1, now) is None:
            return first - 1
    return now


def _goes_on_after(
    schedule: Schedule,
    before: _Before | None,
    new: Timetable,
    last: int | None,
    rules: Rules,
    now: int,
    is_rollback: bool,
) -> tuple[int, int]:
    """Where no period decides it: the time after which the new timetable's first tick comes, and its anchor."""
    start = max(_just_before_start(new, rules, now), last or 0)
    if before is None:
        return start, now
    old = before.timetable
    if new.period is not None:
        return (start, now) if old.period is None else _countdown(schedule, old, new, last, start, is_rollback)
    if before.upcoming is not None and new.names_times and _only_zone_differs(old, new):
        # Halfway between two ticks, since a gap in either zone's clock may have moved either of them a little.
        earlier = old.at_or_before(before.upcoming - 1, before.anchor) or before.upcoming - 4 * HOUR
        start = reached(new.zone, (wall_time(old.zone, earlier) + wall_time(old.zone, before.upcoming)) // 2)
        stored_at = min(before.anchor, now)
        return start if last is not None else max(start, stored_at), stored_at
    return _before_newest_tick(new, before, last, now) if is_rollback else start, now


def _before_newest_tick(timetable: Timetable, before: _Before, last: int | None, now: int) -> int:
    """After a rollback, the newest tick that fell due while the other timetable ruled runs now."""
    return max(last or 0, min(before.anchor, now), (timetable.at_or_before(now, now) or now) - 1)


def _countdown(
    schedule: Schedule, old: Timetable, new: Timetable, last: int | None, now: int, is_rollback: bool
) -> tuple[int, int]:
    """The same between two forms of `every`."""
    if _only_zone_differs(old, new):
        return now, schedule.anchor
    if last is None:
        schedule.previous = schedule.anchor  # for a rollback to count from
    elif (is_rollback or last < schedule.anchor) and new.bounds.starting is None:
        # If its tick fell due while the other period ruled, that is run now. The anchor is after `last` until then.
        return max(last, (new.at_or_before(now, last) or 0) - 1), last + (new.period or 0)
    return now, now


def _dated_as(timetable: Timetable, tick: int, put_off_to: int, before: _Before | None) -> Timetable:
    """The timetable in a zone where a tick that is put off still has its date, which its run is then given."""
    date = local_day(timetable.zone, tick)
    zones = filter(None, (timetable.tz, before.timetable.tz if before else None, "UTC", "-12:00"))
    tz = next((each for each in zones if local_day(zone(each), put_off_to) == date), timetable.tz)
    return timetable if tz == timetable.tz else Timetable(timetable.rule, timetable.filters, tz, timetable.bounds)


def _ticks_left(schedule: Schedule, before: _Before, new: Timetable) -> int | None:
    """None unless the count of `times` goes on. Once a plan is over, any change but the zone's makes a new one."""
    given, old = from_spec(given_timetable(schedule)), before.timetable
    if new.bounds.times is None or (given.bounds.times, given.bounds.starting) != (
        new.bounds.times,
        new.bounds.starting,
    ):
        return None
    if before.upcoming is not None:
        return (old.bounds.times or 0) - old.count(0, before.upcoming - 1, before.anchor)
    return 0 if schedule.has_work or schedule.is_held or _only_zone_differs(given, new) else None


def _with_times(timetable: Timetable, times: int | None) -> Timetable:
    return Timetable(timetable.rule, timetable.filters, timetable.tz, replace(timetable.bounds, times=times))


def _anchor_leaving(timetable: Timetable, used: int, start: int, phase: int) -> int:
    """The anchor from which `times` has counted `used` ticks by `start`, so that a plan keeps its number of ticks."""
    endless = _with_times(timetable, None)
    step, reach = timetable.period or 1, 1
    newest = start - (start - phase) % step

    def ticks_within(steps: int) -> int:
        return endless.count(newest - steps * step, start, phase)

    while ticks_within(reach) < used and reach * step < start:
        reach *= 2
    return newest - bisect_left(range(reach), used, key=ticks_within) * step


def _only_zone_differs(old: Timetable, new: Timetable) -> bool:
    return (old.rule.spec, old.filters.spec, old.bounds.spec) == (new.rule.spec, new.filters.spec, new.bounds.spec)
