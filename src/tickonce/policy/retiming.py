"""Changing a schedule's timetable, so that no tick is lost and none comes twice."""

from bisect import bisect_left
from collections.abc import Iterable
from typing import Final

from msgspec.structs import replace

from tickonce.policy.draft import Draft, next_tick_due
from tickonce.policy.formats import Attempt, Plan, Schedule, Span
from tickonce.policy.rules import Rules
from tickonce.policy.ticks import pending_spans
from tickonce.timetables import Timetable, from_spec
from tickonce.timetables.offsets import reached, wall_time
from tickonce.timetables.periods import Periods, nearest

_HOUR: Final = 3_600_000
_ZONES_APART: Final = 26 * _HOUR


def retime(draft: Draft, plan: Plan, rules: Rules, now: int, *, is_rollback: bool = False) -> None:
    """Ticks that are due stay owed. `is_rollback` says that the schedule has had this timetable before."""
    schedule = draft.schedule
    new = from_spec(plan.timetable) if plan.timetable else None  # first, since it may raise
    old = from_spec(schedule.timetable) if schedule.timetable else None
    if old is not None and new is not None and new.from_finish and _only_zone_differs(old, new):
        schedule.timetable, schedule.tz, schedule.args = plan.timetable, plan.tz, plan.args
        return
    upcoming = schedule.next
    if old is not None:
        schedule.owed = tuple(pending_spans(schedule, now))
        upcoming = upcoming if upcoming is None or upcoming > now else old.after(now, schedule.anchor)
    elif upcoming is not None and upcoming != plan.at and upcoming <= now - (0 if plan.at is None else rules.grace):
        # Another one-shot only moves it, unless it was overdue: that problem must not end without a trace.
        draft.log_dropped(Attempt(upcoming), "replaced", now)
    schedule.timetable, schedule.tz, schedule.args, schedule.next = plan.timetable, plan.tz, plan.args, plan.at
    if new is not None:
        schedule.delay = rules.spread_delay(draft.job, draft.record_key)
        _set_first_tick(schedule, old, new, upcoming, rules, now, is_rollback)
    for attempt in schedule.queue:
        attempt.not_before = min(attempt.not_before, next_tick_due(schedule))


def _set_first_tick(
    schedule: Schedule,
    old: Timetable | None,
    new: Timetable,
    upcoming: int | None,
    rules: Rules,
    now: int,
    is_rollback: bool,
) -> None:
    last = max(schedule.owed[-1].last, schedule.previous or 0) if schedule.owed else schedule.previous
    start, anchor, used = max(now, last or 0), now if new.period is not None else 0, 0
    if old is not None and old.period is not None and new.period is not None:
        start, anchor = _countdown(schedule, old, new, last, start, is_rollback)
    elif old is not None and upcoming is not None:
        start = _resumes_after(old, new, upcoming, schedule.anchor, last, rules, now) or start
    if new.counts_from_anchor:
        if old is not None and upcoming is not None and old.counts_from_anchor and old.bounds.times == new.bounds.times:
            used = old.count(schedule.anchor, upcoming - 1, schedule.anchor)
        anchor = _anchor_leaving(new, used, start, anchor or start)
    schedule.anchor, following = anchor, new.after(start, anchor)
    # A run id is its tick's time, so ticks that the change has put at or before the last one come just after it.
    taken = last or 0
    while following is not None and following <= (last or 0):
        taken += 1
        schedule.owed += (Span(schedule.timetable, anchor, taken, taken),)
        following = new.after(following, anchor)
    schedule.next = None if following is None else max(following, taken + 1)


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
    if rules.missed == "all" and before is not None and after is not None and before.kind == after.kind:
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
    return None


def _anchor_leaving(timetable: Timetable, used: int, start: int, phase: int) -> int:
    """The anchor from which `times` has counted `used` ticks by `start`, so that a plan keeps its number of ticks."""
    endless = Timetable(timetable.rule, timetable.filters, timetable.tz, replace(timetable.bounds, times=None))
    step, reach = timetable.period or 1, 1
    newest = start - (start - phase) % step

    def ticks_within(steps: int) -> int:
        return endless.count(newest - steps * step, start, phase)

    while ticks_within(reach) < used and reach * step < start:
        reach *= 2
    return newest - bisect_left(range(reach), used, key=ticks_within) * step


def stand_ins(timetable: Timetable, anchor: int, succeeded: Iterable[int]) -> set[int]:
    """The timetable's ticks that these successes have done the work of, although under another zone or day."""
    periods, found = Periods.of(timetable), set()
    for tick in succeeded if timetable.names_times else ():
        if (closest := nearest(timetable, tick, anchor)) is not None and closest != tick:
            if abs(closest - tick) <= _ZONES_APART:
                found.add(closest)
            elif periods is not None:
                found.add(nearest(timetable, periods.tick_in(periods.holding(tick)), anchor) or 0)
    return found


def _only_zone_differs(old: Timetable, new: Timetable) -> bool:
    return (old.rule.spec, old.filters.spec, old.bounds.spec) == (new.rule.spec, new.filters.spec, new.bounds.spec)
