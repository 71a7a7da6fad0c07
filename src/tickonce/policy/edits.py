"""What code and people do to a schedule. Each edit says whether it changed anything."""

from collections.abc import Container, Iterator
from typing import Final

from msgspec import Raw
from msgspec.structs import replace

from tickonce.errors import InvalidValue, NotFound
from tickonce.policy import pauses
from tickonce.policy.draft import Draft, has_work, is_unfinished_tick, next_tick_due, same_tick
from tickonce.policy.formats import NO_ARGS, Attempt, Entry, Plan, Request, Schedule, Span
from tickonce.policy.names import Tick
from tickonce.policy.rules import Rules
from tickonce.policy.ticks import count_from_finish, count_ticks, first_pending, pending_spans
from tickonce.timetables import Timetable, from_spec
from tickonce.timetables.specs import edition_of

MAX_BACKFILL: Final = 100_000
MAX_BACKFILL_SPANS: Final = 5_000
MAX_QUEUED: Final = 20


def carry_out(draft: Draft, request: Request, asked_at: int) -> None:
    if request.plan is None:
        unschedule(draft)
        return
    plan = request.plan if request.delay is None else replace(request.plan, at=asked_at + request.delay)
    put(draft, plan, Rules(spread=request.spread), asked_at)


def plan_for(timetable: Timetable, args: Raw = NO_ARGS, *, keep: bool = False) -> Plan:
    spec = timetable.spec if timetable.instant is None else ""
    return Plan(spec, timetable.instant, timetable.tz or "UTC", args, keep, edition=edition_of(timetable))


def put(draft: Draft, plan: Plan, rules: Rules, now: int) -> bool:
    """Create or replace a run-time schedule."""
    schedule = draft.schedule
    if schedule.declared:
        raise declared_in_code(draft.job)
    was_scheduled = is_scheduled(schedule)
    if plan.keep and was_scheduled:
        return False
    if was_scheduled and plan.timetable and plan.timetable == schedule.timetable:
        changed = schedule.args != plan.args
        schedule.args = plan.args
        return changed
    if plan.counted and plan.at is not None:
        before = schedule.running or schedule.failure
        plan = replace(plan, at=max(plan.at, before.tick + 1 if before else 0, (schedule.watermark or 0) + 1))
    _retime(draft, plan, rules, now)
    return True


def declare(draft: Draft, timetable: Timetable | None, rules: Rules, now: int) -> bool:
    """Make the record follow the timetable in code. The same declaration again changes nothing."""
    spec = timetable.spec if timetable else ""
    if draft.schedule.declared == spec:
        return False
    plan = plan_for(timetable) if timetable else Plan()
    if not plan.timetable or plan.timetable != draft.schedule.timetable:
        _retime(draft, plan, rules, now)
    draft.schedule.declared = spec
    return True


def declared_in_code(job: str) -> InvalidValue:
    return InvalidValue(
        f'The schedule with key "" of job {job!r} is declared in code. '
        "Change it there, pause the job, or give another key."
    )


def is_scheduled(schedule: Schedule) -> bool:
    """Whether the key is in use. A run that outlives `unschedule` does not count, nor a timetable that has ended."""
    if schedule.next is not None or (schedule.failure is not None and schedule.failure.held):
        return True
    if schedule.timetable and has_work(schedule):
        return True
    attempts = (*schedule.queue, schedule.running) if schedule.running else schedule.queue
    return any(not attempt.final for attempt in attempts)


def unschedule(draft: Draft) -> bool:
    """Drop all that is pending. A run under way finishes, and is not retried."""
    old = draft.schedule
    if old.declared:
        raise declared_in_code(draft.job)
    if not is_scheduled(old) and old.failure is None:
        return False
    if old.running is not None:
        old.running.final = True
    draft.schedule = Schedule(running=old.running, tz=old.tz, previous=old.previous)
    return True


def set_timer(draft: Draft, plan: Plan, rules: Rules, now: int) -> bool:
    """An interval counts as declared, so that workers create it again if the store loses it."""
    declared, draft.schedule.declared = draft.schedule.declared, ""
    changed = put(draft, plan, rules, now)
    draft.schedule.declared = plan.timetable
    return changed or declared != plan.timetable


def clear_timer(draft: Draft) -> bool:
    """The declaration stays, so that the workers that have the timer do not bring it back."""
    declared = draft.schedule.declared
    if declared and not from_spec(declared).from_finish:
        raise declared_in_code(draft.job)
    draft.schedule.declared = ""
    cleared = unschedule(draft)
    draft.schedule.declared = declared
    return cleared


def trigger(draft: Draft, now: int) -> Tick:
    """Queue a run outside the timetable, unless one is already waiting."""
    schedule = draft.schedule
    if draft.record_key:
        require_schedule(draft)
    attempt = next((queued for queued in schedule.queue if queued.cause == "trigger"), None)
    if attempt is None:
        at = schedule.last_trigger = max(now, schedule.last_trigger + 1)
        attempt = Attempt(at, schedule.args, origin="trigger", cause="trigger", not_before=now, manual=True)
        schedule.queue += (attempt,)
    return draft.tick_of(attempt)


def retry(draft: Draft, tick: Tick, last: Entry, now: int, *, history_is_whole: bool) -> bool:
    """Queue another attempt at a tick that ended badly. A retry that is backing off is brought forward."""
    schedule = draft.schedule
    if schedule.running is not None and draft.tick_of(schedule.running) == tick:
        return False
    for queued in schedule.queue:
        if draft.tick_of(queued) == tick:
            changed = not queued.manual
            queued.not_before, queued.manual = now, True
            return changed
    if not tick.triggered and any(span.last >= tick.at and tick.at in _walk(span) for span in schedule.backfills):
        return False
    if len(schedule.queue) >= MAX_QUEUED:
        raise InvalidValue(f"{MAX_QUEUED} runs already wait on this schedule. Let them run, or use a backfill.")
    again = Attempt(tick.at, last.args, origin=last.origin, cause="retry", number=last.attempt + 1)
    # Failures outlast successes in the history, so an old failure may be all that is left of a tick that succeeded.
    if not history_is_whole and not (schedule.failure and same_tick(schedule.failure, again)):
        raise InvalidValue(
            f"Successes later than {tick.id} have been pruned from the history, so it cannot tell whether a retry "
            "succeeded. To run it anyway, backfill it with rerun=True or schedule it again."
        )
    schedule.queue += (replace(again, not_before=now, manual=True),)
    return True


def abort(draft: Draft, tick: Tick, now: int) -> bool:
    """Ask the holder to stop a running tick, or drop one that waits for an attempt."""
    schedule = draft.schedule
    running = schedule.running
    if running is not None and draft.tick_of(running) == tick:
        changed, running.aborted = not running.aborted, True
        return changed
    for queued in schedule.queue:
        if draft.tick_of(queued) == tick:
            schedule.queue = tuple(other for other in schedule.queue if other is not queued)
            entry = Entry(queued.number, queued.cause, "", None, queued.delay, queued.origin, args=queued.args)
            draft.log("aborted", tick.at, now, entry)
            if running is None or not is_unfinished_tick(running):
                count_from_finish(schedule, now)
            return True
    return False


def save(draft: Draft, state: Raw) -> None:
    running = draft.schedule.running
    if running is not None and not running.final:
        draft.schedule.state, draft.schedule.saved = state, draft.is_overlapping_tick


def pause(draft: Draft, reason: str, now: int) -> bool:
    require_schedule(draft)
    before = draft.schedule.pauses
    draft.schedule.pauses = pauses.begin(before, reason, now)
    return draft.schedule.pauses != before


def resume(draft: Draft, now: int) -> bool:
    """End a schedule's own pause, and its hold."""
    require_schedule(draft)
    before = draft.schedule.pauses
    draft.schedule.pauses = pauses.end(before, now)
    return lift_hold(draft) or draft.schedule.pauses != before


def lift_hold(draft: Draft) -> bool:
    failure = draft.schedule.failure
    if failure is None or not failure.held:
        return False
    draft.schedule.failure = None
    return True


def backfill(draft: Draft, start: int, end: int, left_out: Container[int], now: int) -> list[int]:
    """Queue the timetable's past ticks from `start` to `end`, except those left out or already on their way."""
    schedule = draft.schedule
    if not schedule.timetable:  # one that has ended still has its past ticks
        require_schedule(draft)
    if not schedule.timetable or from_spec(schedule.timetable).from_finish:
        raise InvalidValue(f"Job {draft.job!r} has no fixed past ticks for key {draft.key!r}. Use trigger instead.")
    timetable = from_spec(schedule.timetable)
    first = timetable.after(start - 1, schedule.anchor)
    last = min(end, now, first_pending(schedule) - 1)
    if first is None or first > last:
        return []
    asked = Span(schedule.timetable, schedule.anchor, first, last)
    _check_backfill_size(sum(map(count_ticks, (asked, *schedule.backfills))), MAX_BACKFILL, "ticks")
    coming = {tick for span in schedule.backfills for tick in _walk(span)}
    coming.update(each.tick for each in (*schedule.queue, schedule.running) if each and each.origin != "trigger")
    ticks: list[int] = []
    spans: list[Span] = []
    extends = False
    for tick in _walk(asked):
        if tick in left_out or tick in coming:
            extends = False
            continue
        ticks.append(tick)
        if not extends:
            spans.append(replace(asked, first=tick))
        spans[-1].last, extends = tick, True
    schedule.backfills += tuple(spans)
    _check_backfill_size(len(schedule.backfills), MAX_BACKFILL_SPANS, "separate gaps")
    return ticks


def require_schedule(draft: Draft) -> None:
    if not has_work(draft.schedule) and not is_scheduled(draft.schedule):
        raise NotFound(f"Job {draft.job!r} has no schedule with key {draft.key!r}.")


def _check_backfill_size(size: int, limit: int, what: str) -> None:
    if size > limit:
        raise InvalidValue(
            f"The backfill would queue {size:,} {what}, and the limit is {limit:,}. Use a shorter range."
        )


def _walk(span: Span) -> Iterator[int]:
    timetable = from_spec(span.timetable)
    tick: int | None = span.first
    while tick is not None and tick <= span.last:
        yield tick
        tick = timetable.after(tick, span.anchor)


def _retime(draft: Draft, plan: Plan, rules: Rules, now: int) -> None:
    """Switch to another timetable without losing a tick that is due or repeating one."""
    schedule = draft.schedule
    if schedule.timetable:
        schedule.owed = tuple(pending_spans(schedule, now))
    else:
        # A pending one-shot is replaced, and so is a failed one, with its retries. `previous` is never one of those,
        # but the last tick of a timetable that the key had before.
        schedule.queue = tuple(
            each for each in schedule.queue if each.cause == "takeover" or each.manual or each.tick == schedule.previous
        )
        if schedule.failure is not None and schedule.failure.tick != schedule.previous:
            schedule.failure = None
    schedule.timetable, schedule.tz, schedule.args, schedule.next = plan.timetable, plan.tz, plan.args, plan.at
    if plan.timetable:
        timetable = from_spec(plan.timetable)
        schedule.anchor = now if timetable.period is not None or timetable.counts_from_anchor else 0
        schedule.delay = rules.spread_delay(draft.job, draft.record_key)
        taken = schedule.owed[-1].last if schedule.owed else schedule.previous or 0
        following = timetable.after(max(now, taken), schedule.anchor)
        schedule.next = None if following is None else max(following, taken + 1)
    for attempt in schedule.queue:
        attempt.not_before = min(attempt.not_before, next_tick_due(schedule))
