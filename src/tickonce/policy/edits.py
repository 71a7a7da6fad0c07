"""What code and people do to a schedule. Each edit says whether it changed anything."""

from collections.abc import Callable, Sequence
from itertools import count, filterfalse
from typing import Final

from msgspec import Raw
from msgspec.structs import replace

from tickonce.errors import InvalidValue, NotFound
from tickonce.policy import pauses, periods
from tickonce.policy.backfills import drop_backfills, walk
from tickonce.policy.draft import Draft
from tickonce.policy.formats import NO_ARGS, Attempt, Entry, Failure, Plan, Request, same_tick
from tickonce.policy.names import Tick
from tickonce.policy.pauses import is_paused
from tickonce.policy.records import Body, Erased, Letter, OwnTick, Schedule
from tickonce.policy.retiming import close_timetable, given_timetable, retime
from tickonce.policy.rules import Rules
from tickonce.policy.steps import steps_of
from tickonce.policy.ticks import count_from_finish, first_attempt, make_owed, skip_between, skip_through, take_pending
from tickonce.policy.zones import own_zone
from tickonce.stores.contract import ABSENT, NEVER
from tickonce.timetables import Timetable, from_spec
from tickonce.timetables.offsets import local_day
from tickonce.timetables.own_days import LONGEST_ROLL
from tickonce.timetables.periods import PeriodUnit, period_holding
from tickonce.timetables.tick_periods import first_tick_from, tick_for
from tickonce.values.times import zone

MAX_QUEUED: Final = 20
MAX_EARLIER_ARGS: Final = 100
MAX_EARLIER_ARGS_BYTES: Final = 1_000_000

ONE_SHOT_RULES: Final = Rules()
"""No rule of its job concerns the storing of a one-shot."""

HasRun = Callable[[Tick], bool]
"""Asks the history about a tick that its record no longer knows of."""


def _never(tick: Tick) -> bool:
    return False


def rules_for_edit(own: Rules | None, stored: Rules | None) -> Rules:
    """Choose between the caller's code, if it has any, and what the workers have declared, if they have.

    The two differ during a deploy. A wrong guess must not bill a month twice, so in any doubt the job has periods.
    """
    known = [rules for rules in (own, stored) if rules is not None] or [Rules(missed="all")]
    return next((rules for rules in known if rules.has_periods), known[0])


def carry_out(
    draft: Draft, others: Sequence[Draft], request: Request, rules: Rules, asked_at: int, has_run: HasRun
) -> None:
    """`others` are the key's other records, which only unscheduling needs."""
    if request.plan is None:
        received = draft.schedule.steps.received if draft.schedule.steps else ()
        unschedule(draft, asked_at, rules)
        for other in others:
            if other.record_key in received:  # its tick was in the schedule
                other.body = Erased()
            unschedule(other, asked_at)
        return
    plan = request.plan if request.delay is None else replace(request.plan, at=asked_at + request.delay)
    rules = replace(rules, spread=request.spread or rules.spread)
    put(draft, plan, rules, asked_at, from_once=request.from_once, has_run=has_run)


def plan_for(timetable: Timetable, args: Raw = NO_ARGS, *, keep: bool = False) -> Plan:
    spec = timetable.spec if timetable.instant is None else ""
    return Plan(spec, timetable.instant, timetable.tz or "UTC", args, keep)


def put(draft: Draft, plan: Plan, rules: Rules, now: int, *, from_once: bool = False, has_run: HasRun = _never) -> bool:
    """Create or replace a run-time schedule."""
    schedule = draft.schedule
    if schedule.declared:
        raise declared_in_code(draft.job)
    was_scheduled = is_scheduled(schedule)
    if plan.keep and was_scheduled:
        return False
    if _has_begun(draft, plan, now, has_run):
        if schedule.timetable or schedule.next is None:
            return False
        plan = Plan(tz=plan.tz, args=schedule.args)  # it does not run again, but it still replaces the pending one-shot
    if plan.timetable:
        periods.check_fits(draft.job, from_spec(plan.timetable), rules)
    if from_once and schedule.timetable and (schedule.next is not None or from_spec(schedule.timetable).from_finish):
        raise InvalidValue(
            f"Key {draft.key!r} of job {draft.job!r} has a recurring schedule, which once() would replace. "
            "Use trigger(key) to run it now, or give once() another key."
        )
    is_same = bool(plan.timetable) and plan.timetable == given_timetable(schedule)
    if is_same and schedule.has_ended:
        return False
    is_new_args = schedule.args != plan.args
    if is_new_args:
        _prepare_for_new_args(schedule, plan.args, rules, now)
    if is_same and was_scheduled:
        schedule.args = plan.args
        return is_new_args
    first_call = _first_call(schedule)
    _follow_claimed(schedule, plan, now)
    if plan.at is not None and plan.max_delay is not None and first_call:
        plan = replace(plan, at=min(plan.at, first_call + plan.max_delay))
    if plan.counted and plan.at is not None:
        before = schedule.running or schedule.failure
        used = max(before.tick if before else 0, schedule.watermark or 0, schedule.last_once or 0)
        plan = replace(plan, at=max(plan.at, used + 1))
    may_share_an_id = plan.counted and draft.record_key and not plan.has_new_key
    schedule.last_once = (schedule.last_once or 0) if may_share_an_id else None
    if (schedule.queue or schedule.failure) and not schedule.timetable and schedule.steps is None:
        _replace_one_shot(draft, plan, now)
    retime(draft, plan, rules, now)
    if plan.at is not None and not plan.has_new_key:
        schedule.anchor = first_call or now  # a one-shot has no ticks to anchor, so this is where it keeps that
    return True


def _first_call(schedule: Schedule) -> int:
    """The first call that the pending one-shot stands for, or 0. One that a worker has given back is still pending."""
    given_back = next(filter(schedule.is_first_at_one_shot, schedule.queue), None)
    if schedule.timetable or (given_back is None and schedule.next is None):
        return 0
    return (given_back.first_call if given_back else 0) or schedule.anchor


def _follow_claimed(schedule: Schedule, plan: Plan, now: int) -> None:
    """A claimed one-shot that has not started gives way to any edit but a call with `max_delay`."""
    if (claimed := schedule.running) is None or not schedule.is_first_at_one_shot(claimed):
        return
    if plan.max_delay is None:
        claimed.first_call = 0
    elif schedule.next is None and not schedule.timetable:
        claimed.first_call = claimed.first_call or schedule.anchor or now


def terms_of(schedule: Schedule) -> tuple[str | int | None, bytes]:
    """What `put` sets, and a recurring run leaves as it is."""
    return given_timetable(schedule) or schedule.next, bytes(schedule.args)


def reschedule(draft: Draft, timetable: Timetable | None, rules: Rules, now: int, has_run: HasRun = _never) -> bool:
    """Change only the timetable. None goes back to the one in code."""
    schedule, declared = draft.schedule, draft.schedule.declared
    if not (schedule.timetable if declared else is_scheduled(schedule) and terms_of(schedule)[0]):
        raise NotFound(f"Job {draft.job!r} has no timetable with key {draft.key!r} to change. Schedule one first.")
    if timetable is None and not declared:
        raise InvalidValue(f"Key {draft.key!r} of job {draft.job!r} has no timetable in code to go back to. Give one.")
    if timetable is not None and timetable.instant is not None and declared:
        raise InvalidValue(f"{timetable!r} would end job {draft.job!r} after one run. Use trigger, or give more ticks.")
    plan = plan_for((timetable or from_spec(declared)).in_zone(schedule.tz), schedule.args)
    return _put_over_declared(draft, plan, rules, now, has_run)


def _put_over_declared(draft: Draft, plan: Plan, rules: Rules, now: int, has_run: HasRun = _never) -> bool:
    declared, draft.schedule.declared = draft.schedule.declared, ""
    changed = put(draft, plan, rules, now, has_run=has_run)
    draft.schedule.declared = declared
    return changed


def is_overridden(schedule: Schedule) -> bool:
    """Whether `reschedule` has replaced the timetable in code. `declare` leaves it so until the code has another."""
    return bool(schedule.declared and schedule.timetable) and given_timetable(schedule) != schedule.declared


def _prepare_for_new_args(schedule: Schedule, args: Raw, rules: Rules, now: int) -> None:
    """Under `missed="all"` the ticks that are due keep the old args. Other work that has not started gets the new."""
    keeps_old = rules.missed == "all" and bool(schedule.timetable)
    for queued in schedule.queue:
        if queued.number == 1 and queued.cause != "retry" and not (keeps_old and queued.origin == "schedule"):
            queued.args = args
    if keeps_old and len(schedule.owed) < MAX_EARLIER_ARGS:
        make_owed(schedule, now)
        due = [span for span in schedule.owed if span.first <= now]  # a trigger can make later ones owed
        due += (span for span in schedule.backfills if span.was_owed)
        if sum(len(schedule.args_for(span)) for span in due) <= MAX_EARLIER_ARGS_BYTES:
            for span in due:
                span.args = schedule.args_for(span)


def _replace_one_shot(draft: Draft, plan: Plan, now: int) -> None:
    """Its retries and its hold go."""
    schedule, failure = draft.schedule, draft.schedule.failure

    def is_one_shot(each: Attempt | Failure) -> bool:
        """The others come from a timetable that the key had before."""
        return each.origin != "backfill" and each.tick > (schedule.previous or 0)

    dropped = [each for each in schedule.queue if each.cause != "takeover" and not each.manual and is_one_shot(each)]
    schedule.queue = tuple(each for each in schedule.queue if each not in dropped)
    for attempt in dropped:
        if attempt.tick != plan.at or attempt.number > 1:  # or else that very tick still runs
            draft.log_dropped(attempt, "replaced", now)
    if failure is not None and failure.held and is_one_shot(failure):
        schedule.failure = None
        if not any(same_tick(each, failure) for each in dropped):
            draft.log_dropped(failure, "replaced", now)


def declare(
    draft: Draft,
    timetable: Timetable | None,
    rules: Rules,
    now: int,
    *,
    is_rollback: bool = False,
    has_run: HasRun = _never,
) -> bool:
    """Make the record follow the timetable in code. The same declaration again changes nothing."""
    spec = timetable.spec if timetable else ""
    if draft.schedule.declared == spec:
        return False
    plan = plan_for(timetable) if timetable else Plan()
    if _has_begun(draft, plan, now, has_run):  # an `at` that an earlier deploy has declared too
        plan.at = None
    if not plan.timetable or plan.timetable != given_timetable(draft.schedule):
        retime(draft, plan, rules, now, is_rollback=is_rollback)
    draft.schedule.declared = spec
    return True


def _has_begun(draft: Draft, plan: Plan, now: int, has_run: HasRun) -> bool:
    """Whether a one-shot names a tick that has had its first attempt."""
    if plan.at is None or plan.at > now or plan.counted:
        return False
    schedule = draft.schedule
    attempts = (schedule.running, schedule.failure, *(each for each in schedule.queue if each.number > 1))
    begun = [each.tick for each in attempts if each is not None]
    return plan.at in (schedule.watermark, *begun) or has_run(Tick(draft.job, draft.key, plan.at, False))


def declared_in_code(job: str) -> InvalidValue:
    return InvalidValue(
        f'The schedule with key "" of job {job!r} is declared in code. '
        "Change it there or with reschedule, pause the job, or give another key."
    )


def is_scheduled(schedule: Schedule) -> bool:
    """Whether the key is in use. A run that outlives `unschedule` does not count, nor a timetable that has ended."""
    if schedule.next is not None or schedule.is_held:
        return True
    if (schedule.timetable or schedule.steps) and schedule.has_work:
        return True
    if schedule.steps is not None and (schedule.failure is not None or is_paused(schedule.pauses)):
        return True
    attempts = (*schedule.queue, schedule.running) if schedule.running else schedule.queue
    return bool(attempts) and any(not attempt.final for attempt in attempts)


def only_remembers(body: Body | None) -> bool:
    """Whether a record is a schedule in which `unschedule` would find nothing to remove."""
    return isinstance(body, Schedule) and not (is_scheduled(body) or body.failure or body.steps or body.has_ended)


def unschedule(draft: Draft, now: int, rules: Rules = ONE_SHOT_RULES) -> bool:
    """Drop all that is pending in a record of any kind, with a row for what was due or had failed.

    A run under way finishes, with no retry. If the job has periods, the key remembers its last.
    """
    old = draft.body
    if isinstance(old, Schedule):
        if old.declared:
            raise declared_in_code(draft.job)
        if only_remembers(old):
            return False
        if not old.timetable and old.next is not None and old.next <= now:
            draft.log_dropped(Attempt(old.next), "unscheduled", now)
        drop_backfills(draft, 0, NEVER, "unscheduled", rules, now)
        # A trigger may have set apart a tick that is not due yet. That one goes with the timetable, and needs no row.
        old.owed = tuple(span for span in old.owed if span.first <= now or span.moved_at)
        if old.timetable:
            close_timetable(old, rules, now)
        if old.owed:
            skip_through(draft, old.owed[-1].last, "unscheduled", rules, "", now)
        periods.forget_old(old, now if rules.has_periods else NEVER)
        draft.body = left = Schedule(running=old.running, tz=old.tz, last_trigger=old.last_trigger)
        left.last_periods, left.remembered_through = old.last_periods, max(old.previous or 0, old.remembered_through)
    elif isinstance(old, OwnTick):
        draft.body = OwnTick(running=old.running, tz=old.tz)
    if old.running is not None:
        old.running.final = True
    for attempt in waiting_in(old):
        if not attempt.failed_before:  # or else that failure's record gives the row
            draft.log_dropped(attempt, "unscheduled", now)
    if old.failure is not None and not any(same_tick(each, old.failure) for each in (old.running, *old.queue) if each):
        draft.log_dropped(old.failure, "unscheduled", now)
    if not isinstance(old, Schedule | OwnTick):
        draft.body = Erased()  # only now, since those rows take their zone from the body
    return True


def waiting_in(body: Body) -> tuple[Attempt, ...]:
    """The attempts that wait in a record of any kind."""
    if isinstance(body, Letter):
        return (body.step,)
    return body.queue + body.steps.waiting if isinstance(body, Schedule) and body.steps else body.queue


def _take_out(body: Schedule | OwnTick, is_chosen: Callable[[Attempt], bool]) -> list[Attempt]:
    """Remove some of the attempts that wait, and return them."""
    chosen = list(filter(is_chosen, waiting_in(body)))
    body.queue = tuple(filterfalse(is_chosen, body.queue))
    if isinstance(body, Schedule) and body.steps is not None:
        body.steps.waiting = tuple(filterfalse(is_chosen, body.steps.waiting))
    return chosen


def cancel_waiting(draft: Draft, is_cancelled: Callable[[Attempt], bool], now: int) -> int:
    """Drop some of the ticks that wait for their first attempt or for a retry, and return how many."""
    waiting = _take_out(draft.runnable, is_cancelled)
    for attempt in waiting:
        draft.log_dropped(attempt, "cancelled", now)
    return len(waiting)


def set_timer(draft: Draft, plan: Plan, rules: Rules, now: int) -> bool:
    """An interval counts as declared, so that workers create it again if the store loses it."""
    schedule = draft.schedule
    is_new = schedule.declared != plan.timetable
    if not is_new and is_overridden(schedule):
        plan = replace(plan, timetable=given_timetable(schedule), tz=schedule.tz)
    elif is_new:
        schedule.declared = plan.timetable
    return _put_over_declared(draft, plan, rules, now) or is_new


def clear_timer(draft: Draft, now: int) -> bool:
    """The declaration stays, so that the workers that have the timer do not bring it back."""
    declared = draft.schedule.declared
    if declared and not from_spec(declared).from_finish:
        raise declared_in_code(draft.job)
    draft.schedule.declared = ""
    cleared = unschedule(draft, now)
    draft.schedule.declared = declared
    return cleared


def trigger(draft: Draft, now: int, rules: Rules = ONE_SHOT_RULES, followed: Schedule | None = None) -> Tick:
    """Queue a run outside the timetable, unless one is already waiting.

    A step has no args of its own, so it takes those of the schedule that it follows.
    """
    schedule, args = draft.schedule, draft.schedule.args
    if followed is not None and not schedule.timetable and schedule.next is None:
        steps_of(schedule)
        args = followed.args
    elif draft.record_key:
        require_schedule(draft)
    attempt = next((queued for queued in schedule.queue if queued.cause == "trigger"), None)
    if attempt is None:
        at = schedule.last_trigger = max(now, schedule.last_trigger + 1)
        attempt = Attempt(at, args, origin="trigger")
        if rules.once_per and schedule.timetable and periods.unit_of(from_spec(schedule.timetable), rules.once_per):
            attempt = _as_the_periods_tick(draft, attempt, rules.once_per, rules, now)
        attempt.cause, attempt.not_before, attempt.manual = "trigger", now, True
        schedule.queue += (attempt,)
    return draft.tick_of(attempt)


def _as_the_periods_tick(draft: Draft, triggered: Attempt, unit: PeriodUnit, rules: Rules, now: int) -> Attempt:
    """Under `once_per`, a trigger takes the place of the current period's tick."""
    schedule = draft.schedule
    period = period_holding(unit, local_day(zone(schedule.tz), now))
    for span in (*schedule.owed, schedule.span_of(NEVER)):
        tick = span.first if span.moved_at else tick_for(from_spec(span.timetable), period, span.anchor)
        if tick and span.first <= tick <= span.last and periods.period_for(span, tick, rules) == str(period):
            take_pending(schedule, tick, tick)
            periods.remember(schedule, str(period), tick)
            return first_attempt(schedule, span, tick, rules)
    periods.remember_last(schedule, rules, None)
    if (last := periods.last_period(schedule, unit)) is not None and last >= period:
        whose = f"key {draft.key!r} " if draft.key else ""
        raise InvalidValue(
            f"Job {draft.job!r} has once_per={unit!r}, and {whose}has had its tick for {period}. "
            "To run that again, retry it if it failed, or use backfill(rerun=True) once its time is past."
        )
    # An earlier period's tick may have been rolled past now, and an edit would now take that period to be over.
    later = first_tick_from(from_spec(schedule.timetable), period, schedule.anchor)
    make_owed(schedule, (later or now + LONGEST_ROLL) - 1)
    taken = {
        schedule.previous,
        schedule.watermark,
        schedule.remembered_through,
        schedule.next,
        *(span.first for span in schedule.owed),
    }
    tick = next(time for time in count(triggered.tick) if time not in taken)
    periods.remember(schedule, str(period), tick)
    return replace(triggered, tick=tick, origin="schedule", period=str(period))


def retry(draft: Draft, tick: Tick, last: Entry, now: int, most: int = MAX_QUEUED, *, is_apart: bool = False) -> bool:
    """Queue another attempt at a tick that ended badly. A retry that is backing off is brought forward.

    `is_apart` says that the tick has an `EarlierFailure`.
    """
    schedule = draft.runnable
    if schedule.running is not None and draft.tick_of(schedule.running) == tick:
        return False
    for queued in schedule.queue:
        if draft.tick_of(queued) == tick:
            changed = not queued.manual
            queued.not_before, queued.wait_until, queued.manual = now, 0, True
            return changed
    if isinstance(schedule, Schedule):
        schedule.has_other_records |= is_apart
        if is_coming_again(schedule, tick):
            return False
    if len(schedule.queue) >= most:
        raise InvalidValue(
            f"{len(schedule.queue):,} runs already wait on this schedule. Let them run, or use a backfill."
        )
    again = Attempt(
        tick.at, last.args, origin=last.origin, cause="retry", number=last.attempt + 1, failed_before=is_apart
    )
    again.period = last.period
    if last.tz and draft.version == ABSENT and not schedule.queue:
        schedule.tz = last.tz
    schedule.queue += (replace(again, not_before=now, manual=True, tz=own_zone(tick.at, last.tz, schedule.tz)),)
    return True


def is_coming_again(schedule: Schedule, tick: Tick) -> bool:
    """Whether a backfill is about to run a tick, here or as a step."""
    if schedule.steps is not None and not schedule.is_held and any(map(tick.is_of, schedule.steps.waiting)):
        return True
    return not tick.triggered and any(span.last >= tick.at and tick.at in walk(span) for span in schedule.backfills)


def abort(draft: Draft, tick: Tick, now: int) -> bool:
    """Ask the holder to stop a running tick, or drop one that waits for an attempt."""
    body = draft.runnable
    if (running := body.running) is not None and draft.tick_of(running) == tick:
        changed, running.aborted = not running.aborted, True
        return changed
    waiting = _take_out(body, tick.is_of)
    for attempt in waiting:
        log_aborted(draft, attempt, now)
    count_from_finish(body, now)
    return bool(waiting)


def log_aborted(draft: Draft, attempt: Attempt, now: int) -> None:
    entry = Entry(attempt.number, attempt.cause, "", None, attempt.delay, attempt.origin, args=attempt.args)
    draft.log("aborted", attempt.tick, now, replace(entry, tz=attempt.tz or draft.runnable.tz, period=attempt.period))


def save(draft: Draft, state: Raw) -> None:
    body = draft.runnable
    if body.running is not None and not body.running.final:
        body.state = state
        if isinstance(body, OwnTick):
            body.has_saved = True


def pause(draft: Draft, reason: str, now: int, until: int = NEVER, *, is_step: bool = False) -> bool:
    """A step's key may be paused ahead of its next tick, when it has no schedule."""
    if is_step and isinstance(draft.body, Schedule):
        steps_of(draft.body)
    else:
        require_schedule(draft)
    body, before = draft.runnable, draft.runnable.pauses
    body.pauses = pauses.begin(before, reason, now, until)
    return body.pauses != before


def resume(draft: Draft, now: int, rules: Rules, *, catch_up: bool | None = None) -> bool:
    """End a schedule's own pause."""
    require_schedule(draft)
    body = draft.runnable
    if (own := pauses.current(body.pauses)) is None:
        return False
    if catch_up is False and rules.missed == "all" and isinstance(body, Schedule):
        skip_between(draft, own.since, now, "paused", rules, now)
    body.pauses = pauses.end(body.pauses, now, catch_up=catch_up or None)
    return True


def require_schedule(draft: Draft) -> None:
    if not draft.body.has_work and not (isinstance(draft.body, Schedule) and is_scheduled(draft.body)):
        raise NotFound(f"Job {draft.job!r} has no schedule with key {draft.key!r}.")
