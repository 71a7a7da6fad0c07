"""Changing a schedule's timetable, so that no tick is lost and none comes twice."""

from bisect import bisect_left
from typing import Final

from msgspec.structs import replace

from tickonce.policy.draft import Draft
from tickonce.policy.formats import Attempt, Plan, Span
from tickonce.policy.records import Schedule
from tickonce.policy.rules import Rules
from tickonce.policy.ticks import pending_spans
from tickonce.policy.zones import keep_dates
from tickonce.timetables import Timetable, from_spec
from tickonce.timetables.offsets import local_day, reached, wall_time
from tickonce.timetables.periods import Periods
from tickonce.values.times import DAY, zone

_HOUR: Final = 3_600_000


def given_timetable(schedule: Schedule) -> str:
    return schedule.asked or schedule.timetable


def retime(draft: Draft, plan: Plan, rules: Rules, now: int, *, is_rollback: bool = False) -> None:
    """Ticks that are due stay owed. `is_rollback` says that the schedule has had this timetable before."""
    schedule = draft.schedule
    new = from_spec(plan.timetable) if plan.timetable else None  # first, since it may raise
    old = from_spec(schedule.timetable) if schedule.timetable else None
    if old is not None or schedule.previous is not None:
        keep_dates(schedule, plan.tz)
    if old is not None and new is not None and new.from_finish and _only_zone_differs(old, new):
        schedule.timetable, schedule.tz, schedule.args = plan.timetable, plan.tz, plan.args
        return
    upcoming = schedule.next
    if old is not None:
        schedule.owed = tuple(pending_spans(schedule, max(now, schedule.owed[-1].last if schedule.owed else 0)))
        upcoming = upcoming if upcoming is None or upcoming > now else old.after(now, schedule.anchor)
    elif upcoming is not None and upcoming <= now and not _stands_in(plan, schedule, upcoming, rules, now):
        draft.log_dropped(Attempt(upcoming), "replaced", now)
    given, schedule.asked = old and from_spec(given_timetable(schedule)), ""
    schedule.timetable, schedule.tz, schedule.args, schedule.next = plan.timetable, plan.tz, plan.args, plan.at
    if new is not None:
        schedule.delay = rules.spread_delay(draft.job, draft.record_key)
        left = _ticks_left(schedule, old, upcoming) if old and given and _is_same_plan(given, new, upcoming) else None
        _set_first_tick(schedule, old, new, upcoming, left, rules, now, is_rollback)
    for attempt in schedule.queue:
        attempt.not_before = min(attempt.not_before, schedule.next_tick_due)


def _stands_in(plan: Plan, schedule: Schedule, due: int, rules: Rules, now: int) -> bool:
    """Whether a one-shot does the work of the due one that it replaces, without ending an `overdue` unseen."""
    is_same_work = plan.at is not None and plan.at <= now and plan.args == schedule.args
    return plan.at == due or (is_same_work and due > now - rules.grace)


def _set_first_tick(
    schedule: Schedule,
    old: Timetable | None,
    new: Timetable,
    upcoming: int | None,
    left: int | None,
    rules: Rules,
    now: int,
    is_rollback: bool,
) -> None:
    last = max(schedule.owed[-1].last, schedule.previous or 0) if schedule.owed else schedule.previous
    stored_at = schedule.anchor if old is not None and old.period is None and schedule.anchor <= now else now
    start, anchor = max(now, last or 0), now if new.period is not None else stored_at
    if old is not None and old.period is not None and new.period is not None:
        start, anchor = _countdown(schedule, old, new, last, start, is_rollback)
    elif old is not None and upcoming is not None:
        if (resumed := _resumes_after(old, new, upcoming, schedule.anchor, last, rules, now)) is not None:
            start = resumed if last is not None else max(resumed, stored_at)
        elif is_rollback and new.period is None:  # a tick that fell due while the other timetable ruled is run now
            start = max(last or stored_at or now, (new.at_or_before(now, anchor) or now) - 1)
    if new.counts_from_anchor:
        used = 0 if left is None else (new.bounds.times or 0) - left
        anchor = _anchor_leaving(new, used, start, anchor if new.period else start)
    elif left is not None:
        new = _with_ticks_left(schedule, new, left, start, anchor)
    schedule.anchor, following = anchor, None if left == 0 else new.after(start, anchor)
    # A run id is its tick's time, so ticks that the change has put at or before the last one come just after it.
    taken = last or 0
    while following is not None and following <= (last or 0):
        taken += 1
        schedule.owed += (Span(_dated_as(new, following, taken, old).spec, anchor, taken, taken),)
        following = new.after(following, anchor)
    schedule.next = None if following is None else max(following, taken + 1)


def _dated_as(timetable: Timetable, tick: int, put_off_to: int, old: Timetable | None) -> Timetable:
    """The timetable in a zone where a tick that is put off still has its date, which its run is then given."""
    date = local_day(timetable.zone, tick)
    zones = filter(None, (timetable.tz, old.tz if old else None, "UTC", "-12:00"))
    tz = next((each for each in zones if local_day(zone(each), put_off_to) == date), timetable.tz)
    return timetable if tz == timetable.tz else Timetable(timetable.rule, timetable.filters, tz, timetable.bounds)


def _is_same_plan(old: Timetable, new: Timetable, upcoming: int | None) -> bool:
    """Whether the count of `times` goes on. Once it has ended, any change but the zone's makes a new plan."""
    if new.bounds.times is None or (old.bounds.times, old.bounds.starting) != (new.bounds.times, new.bounds.starting):
        return False
    return upcoming is not None or _only_zone_differs(old, new)


def _ticks_left(schedule: Schedule, old: Timetable, upcoming: int | None) -> int:
    return 0 if upcoming is None else (old.bounds.times or 0) - old.count(0, upcoming - 1, schedule.anchor)


def _with_ticks_left(schedule: Schedule, timetable: Timetable, left: int, start: int, anchor: int) -> Timetable:
    """From the same `starting`, another day may have had a tick more or fewer by now."""
    times = max(1, _with_times(timetable, None).count(0, start, anchor) + left)
    if times != timetable.bounds.times:
        timetable = _with_times(timetable, times)
        schedule.asked, schedule.timetable = schedule.timetable, timetable.spec
    return timetable


def _with_times(timetable: Timetable, times: int | None) -> Timetable:
    return Timetable(timetable.rule, timetable.filters, timetable.tz, replace(timetable.bounds, times=times))


def _countdown(
    schedule: Schedule, old: Timetable, new: Timetable, last: int | None, now: int, is_rollback: bool
) -> tuple[int, int]:
    """Between two forms of `every`: the time after which the first tick comes, and the anchor."""
    if _only_zone_differs(old, new):
        return now, schedule.anchor
    if last is None:
        schedule.previous = schedule.anchor  # for a rollback to count from
    elif (is_rollback or last < schedule.anchor) and new.bounds.starting is None:
        # If its tick fell due while the other period ruled, that is run now. The anchor is after `last` until then.
        return max(last, (new.at_or_before(now, last) or 0) - 1), last + (new.period or 0)
    return now, now


def _resumes_after(
    old: Timetable, new: Timetable, upcoming: int, anchor: int, last: int | None, rules: Rules, now: int
) -> int | None:
    """The time after which the new timetable goes on, where that is not simply now. It may be past."""
    before, after = Periods.of(old), Periods.of(new)
    is_rolled_anew = (old.rule.spec, old.tz) == (new.rule.spec, new.tz) and (old.filters.rolling or new.filters.rolling)
    if (rules.missed == "all" or is_rolled_anew) and before and after and before.kind == after.kind:
        period, current = before.of_tick(upcoming), before.holding(now)
        if (old.after(now, anchor) or upcoming) < upcoming:  # an earlier change has seen to the periods before it
            return after.just_before(period)
        if period > current + 1 and last is not None and before.of_tick(last) >= current:
            return after.just_before(before.of_tick(last) + 1)
        if period <= current + 1:
            return after.just_before(period)
    if new.names_times and _only_zone_differs(old, new):
        # Halfway, since a gap in either zone's clock may have moved either tick a little.
        earlier = old.at_or_before(upcoming - 1, anchor) or upcoming - 4 * _HOUR
        return reached(new.zone, (wall_time(old.zone, earlier) + wall_time(old.zone, upcoming)) // 2)
    if rules.missed == "all" and new.names_times and old.names_times:
        today = local_day(new.zone, now) * DAY
        eve, night = reached(new.zone, today) - 1, reached(new.zone, today + DAY) - 1
        if old.count(eve, night, anchor) == new.count(eve, night, anchor) == 1:  # today's tick has only moved
            return eve if eve < upcoming <= night else night if (last or 0) > eve else None
    return None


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
