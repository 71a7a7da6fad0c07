"""Ticks that have failed for good, and stay a problem until something resolves them.

A schedule holds its latest failure. Under `missed="all"`, or a hold, one that is not resolved when the next comes gets
a record of its own, so that neither depends on the history.
"""

from typing import Final, Literal

from tickonce.policy import codec
from tickonce.policy.backfills import walk
from tickonce.policy.draft import Draft, new_draft
from tickonce.policy.formats import NO_ARGS, Attempt, Entry, Failure, Request, same_tick
from tickonce.policy.names import Tick
from tickonce.policy.records import FAILURE_LASTS, EarlierFailure, Erased, Report, Runnable, Schedule
from tickonce.policy.rules import Rules
from tickonce.policy.ticks import Obstacle, count_from_finish, skip_overtaken
from tickonce.values.tracebacks import headline

_LAPSED: Final = "nobody retried it within a week of its failure"


def give_up(
    draft: Draft, attempt: Attempt, kind: Literal["failing", "lost"], error: str, rules: Rules, now: int
) -> None:
    """Note that a tick will not be tried again, which makes it a problem."""
    if attempt.final:
        return
    body = draft.runnable
    held = rules.on_failure == "hold" and (attempt.origin != "trigger" or attempt.is_step)
    failure = Failure(kind, now, attempt.tick, attempt.origin, headline(error), held, attempt.tz)
    if not isinstance(body, Schedule):
        body.failure = failure
        return
    is_latest = body.failure is not None and same_tick(body.failure, failure)
    if attempt.is_step and attempt.origin == "backfill" and not held and not is_latest:
        # The tick may have failed before, and still have that record. In the schedule it would then count twice.
        _give_own_record(draft, failure, attempt)
        return
    record(draft, failure, rules)
    if body.steps is not None and not body.timetable and body.next is None:
        body.args = attempt.args  # a step's args come with each tick, and a retry needs them


def record(draft: Draft, failure: Failure, rules: Rules) -> None:
    """Add a failure to a schedule, without losing the one that it has."""
    schedule = draft.schedule
    earlier = schedule.failure
    if earlier is not None and not same_tick(earlier, failure):
        if earlier.held:
            _give_own_record(draft, failure)
            return
        if _outlasts_later_ticks(schedule, earlier, rules) and not _runs_again(schedule, earlier):
            _give_own_record(draft, earlier)
    elif earlier is not None and earlier.held:
        failure.held, failure.at = True, earlier.at  # the hold goes on, whatever the retrying worker's rules
    schedule.failure = failure


def _give_own_record(draft: Draft, failure: Failure, attempt: Attempt | None = None) -> None:
    schedule = draft.schedule
    schedule.has_other_records = True
    args, keep_until = (attempt or schedule).args, schedule.steps.keep_until if schedule.steps else None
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


def report_success(draft: Draft, attempt: Attempt, now: int) -> None:
    """A tick that has run before may have an `EarlierFailure`. A commit cannot delete that, but a report can."""
    report = Report(attempt, draft.schedule.tz, has_succeeded=True)
    draft.create(draft.job, codec.own_key(draft.tick_of(attempt)), report, now)


def dismiss(draft: Draft, tick: Tick, rules: Rules, now: int) -> bool:
    """Give up on a tick that has failed for good or waits for a retry. Its hold ends."""
    body = draft.body
    if isinstance(body, EarlierFailure):
        drop(draft, body.failure, now)
        return True
    if not isinstance(body, Runnable):
        return False
    retries = [each for each in body.queue if each.cause == "retry" and draft.tick_of(each) == tick]
    body.queue = tuple(each for each in body.queue if each not in retries)
    if (failure := body.failure) is not None and draft.tick_of(failure) == tick:
        drop(draft, failure, now)
        if failure.held and isinstance(body, Schedule):
            skip_overtaken(draft, rules, [Obstacle(failure.at, now, "held")], "", now)
    elif retries:
        draft.log_dropped(retries[0], "dismissed", now)
    else:
        return False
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
        if isinstance(body, Schedule) and body.expires_at <= now:
            body.steps = None


def refused_request(request: Request, asked_at: int, error: str, now: int) -> Draft:
    """The row and the problem for an edit from the app's transaction that has turned out to be impossible."""
    draft = new_draft(request.job, request.key)
    args = draft.schedule.args = request.plan.args if request.plan else NO_ARGS
    draft.log("failed", asked_at, now, Entry(0, "schedule", "", None, error=error, args=args))
    _give_own_record(draft, Failure("failing", now, asked_at, "schedule", headline(error)))
    return draft


def _runs_again(schedule: Schedule, failure: Failure) -> bool:
    """Whether another attempt is coming. That resolves the failure or records it anew, so it needs no record now."""
    is_queued = any(each is not None and same_tick(each, failure) for each in (schedule.running, *schedule.queue))
    return is_queued or any(span.last >= failure.tick and failure.tick in walk(span) for span in schedule.backfills)


def _outlasts_later_ticks(body: Runnable, failure: Failure, rules: Rules) -> bool:
    """A trigger's work is done by any later run, but at a step each tick has work of its own."""
    is_step = isinstance(body, Schedule) and body.steps is not None
    return failure.held or (rules.missed == "all" and (failure.origin != "trigger" or is_step))
