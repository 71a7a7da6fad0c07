"""Ticks that have failed for good, and stay a problem until something resolves them.

A schedule holds its latest failure. Under `missed="all"`, or a hold, one that is not resolved when the next comes gets
a record of its own, so that neither depends on the history.
"""

from typing import Final, Literal

from msgspec import Raw

from tickonce.policy import codec
from tickonce.policy.draft import Draft, new_draft
from tickonce.policy.formats import NO_ARGS, Attempt, Entry, Failure, Request, same_tick
from tickonce.policy.names import Tick
from tickonce.policy.periods import forget_old
from tickonce.policy.records import FAILURE_LASTS, EarlierFailure, Erased, Report, Runnable, Schedule
from tickonce.policy.rules import Rules
from tickonce.policy.ticks import Obstacle, count_from_finish, remember_hold, skip_overtaken
from tickonce.values.tracebacks import headline

_LAPSED: Final = "nobody retried it within a week of its failure"


def give_up(
    draft: Draft, attempt: Attempt, kind: Literal["failing", "lost"], error: str, rules: Rules, now: int
) -> None:
    """Note that a tick will not be tried again, which makes it a problem."""
    if attempt.final:
        return
    body = draft.runnable
    held = rules.on_failure == "hold" and (attempt.origin != "trigger" or attempt.is_step or _is_a_step(body))
    failure = Failure(kind, now, attempt.tick, attempt.origin, headline(error), held, attempt.tz, attempt.period)
    if not isinstance(body, Schedule):
        body.failure = failure
        return
    is_latest = body.failure is not None and same_tick(body.failure, failure)
    if body.has_other_records and attempt.may_have_failed_before and not is_latest:
        # It may have a record from its earlier failure, and would count twice if the schedule had it too.
        report(draft, Report(attempt, body.tz, False, failure), now)
        if not held and _outlasts_later_ticks(body, failure, rules):
            _give_own_record(draft, failure, attempt.args)
            return
    record(draft, failure, attempt.args, rules)


def record(draft: Draft, failure: Failure, args: Raw, rules: Rules) -> None:
    """Add a failure to a schedule, without losing the one that it has."""
    schedule = draft.schedule
    earlier = schedule.failure
    if earlier is not None and not same_tick(earlier, failure):
        if earlier.held:
            _give_own_record(draft, failure, args)
            return
        if _outlasts_later_ticks(schedule, earlier, rules):
            _give_own_record(draft, earlier, schedule.args)
            for attempt in (schedule.running, *schedule.queue):
                if attempt is not None and same_tick(attempt, earlier):
                    attempt.failed_before = True
    elif earlier is not None and earlier.held:
        failure.held, failure.at = True, earlier.at  # the hold goes on, whatever the retrying worker's rules
    schedule.failure = failure
    if not (schedule.timetable or schedule.owed or schedule.backfills) and schedule.next is None:
        schedule.args = args  # no later tick needs the schedule's, and a retry needs these


def _give_own_record(draft: Draft, failure: Failure, args: Raw) -> None:
    schedule = draft.schedule
    schedule.has_other_records = True
    keep_until = schedule.steps.keep_until if schedule.steps else None
    own = EarlierFailure(failure, args, schedule.tz, schedule.timetable, keep_until)
    draft.create(draft.job, codec.failure_key(draft.tick_of(failure)), own, failure.at)


def succeed(body: Runnable, attempt: Attempt, rules: Rules) -> None:
    if body.watermark is None or body.watermark < attempt.tick:
        body.watermark = attempt.tick
    if (failure := body.failure) is None:
        return
    is_past_it = attempt.tick >= failure.tick or failure.origin == "trigger"  # a backfill of an older tick is not
    if same_tick(failure, attempt) or (is_past_it and not _outlasts_later_ticks(body, failure, rules)):
        body.failure = None


def log_if_replaced(draft: Draft, failure: Failure, attempt: Attempt, rules: Rules, now: int) -> None:
    """A later run ends a failure, as it does the same work. A one-shot's may have been other work, so it gets a row."""
    schedule = draft.schedule
    is_gone = schedule.failure is not failure and not _outlasts_later_ticks(schedule, failure, rules)
    if is_gone and failure.origin != "trigger" and not same_tick(failure, attempt):
        draft.log_dropped(failure, "replaced", now)


def report(draft: Draft, message: Report, now: int) -> None:
    """A commit cannot change or delete its tick's `EarlierFailure`, but the delivery of a report can."""
    draft.create(draft.job, codec.own_key(draft.tick_of(message.attempt)), message, now)


def withdraw_retries(body: Runnable, tick: Tick) -> list[Attempt] | None:
    """Take a tick's retries out of the queue, and return them. None if it is running, and so may yet succeed."""
    if body.running is not None and tick.is_of(body.running):
        return None
    retries = [each for each in body.queue if each.cause == "retry" and tick.is_of(each)]
    body.queue = tuple(each for each in body.queue if each not in retries)
    return retries


def dismiss(draft: Draft, tick: Tick, rules: Rules, now: int) -> bool:
    """Give up on a tick that has failed for good or waits for a retry. Its hold ends."""
    body = draft.body
    if isinstance(body, EarlierFailure):
        drop(draft, body.failure, now)
        return True
    if not isinstance(body, Runnable) or (retries := withdraw_retries(body, tick)) is None:
        return False
    if (failure := body.failure) is not None and draft.tick_of(failure) == tick:
        drop(draft, failure, now)
        if failure.held and isinstance(body, Schedule):
            skip_overtaken(draft, rules, [Obstacle(failure.at - 1, now, "held")], "", now)
            remember_hold(body, failure, rules, now)
    elif not retries:
        return False
    elif not retries[0].failed_before:  # or else the row comes when that failure's record is deleted
        draft.log_dropped(retries[0], "dismissed", now)
    count_from_finish(body, now)
    return True


def drop(draft: Draft, failure: Failure, now: int, why: str | None = None) -> None:
    """End a record's failure, and say so in the history."""
    draft.log_dropped(failure, "dismissed", now, why)
    if isinstance(draft.body, Runnable):
        draft.body.failure = None
    else:
        draft.body = Erased()


def expire(draft: Draft, now: int, *, more_may_come: bool) -> None:
    """Let go of what a record with no work has kept until its `expires_at`.

    `more_may_come` says that it is a step's, and that a job before that step still has its key scheduled.
    """
    body = draft.body
    if more_may_come and isinstance(body, EarlierFailure):
        body.keep_until = now + FAILURE_LASTS
    elif more_may_come and (steps := draft.schedule.steps) is not None:
        steps.keep_until = now + FAILURE_LASTS
    else:
        if body.failure is not None:
            drop(draft, body.failure, now, _LAPSED)
        if isinstance(body, Schedule):
            forget_old(body, now)
            body.last_once = None
            if body.expires_at <= now:
                body.steps = None


def refused_request(request: Request, asked_at: int, error: str, now: int) -> Draft:
    """The row and the problem for an edit from the app's transaction that has turned out to be impossible."""
    draft = new_draft(request.job, request.key)
    args = request.plan.args if request.plan else NO_ARGS
    draft.log("failed", asked_at, now, Entry(0, "schedule", "", None, error=error, args=args))
    _give_own_record(draft, Failure("failing", now, asked_at, "schedule", headline(error)), args)
    return draft


def _outlasts_later_ticks(body: Runnable, failure: Failure, rules: Rules) -> bool:
    """A trigger's work is done by any later run, but at a step each tick has work of its own."""
    return failure.held or (rules.missed == "all" and (failure.origin != "trigger" or _is_a_step(body)))


def _is_a_step(body: Runnable) -> bool:
    return isinstance(body, Schedule) and body.steps is not None
