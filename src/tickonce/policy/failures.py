"""Ticks that have failed for good, and stay a problem until something resolves them.

A schedule holds its latest failure. Under `missed="all"`, or a hold, one that is not resolved when the next comes gets
a record of its own, so that neither depends on the history.
"""

from typing import Literal

from msgspec.structs import replace

from tickonce.policy.backfills import walk
from tickonce.policy.draft import Draft, has_work, is_unfinished_tick, same_tick
from tickonce.policy.formats import NO_ARGS, Attempt, Entry, Failure, Request, Schedule, Steps
from tickonce.policy.names import Tick
from tickonce.policy.rules import Rules
from tickonce.policy.ticks import Obstacle, count_from_finish, skip_overtaken
from tickonce.policy.zones import own_zone
from tickonce.values.tracebacks import headline


def give_up(
    draft: Draft, attempt: Attempt, kind: Literal["failing", "lost"], error: str, rules: Rules, now: int
) -> None:
    """Note that a tick will not be tried again, which makes it a problem."""
    if not attempt.final:
        held = rules.on_failure == "hold" and attempt.origin != "trigger"
        note(draft, Failure(kind, now, attempt.tick, attempt.origin, headline(error), held, attempt.tz), rules)
        if draft.schedule.steps is not None and not draft.schedule.timetable and draft.schedule.next is None:
            draft.schedule.args = attempt.args  # a step's args come with each tick, and a retry needs them


def note(draft: Draft, failure: Failure, rules: Rules) -> None:
    earlier = draft.schedule.failure
    if earlier is not None and not same_tick(earlier, failure):
        if earlier.held:
            return keep_apart(draft, failure)
        if _outlasts_later_ticks(earlier, rules) and not _runs_again(draft.schedule, earlier):
            keep_apart(draft, earlier)
    elif earlier is not None and earlier.held:
        failure.held, failure.at = True, earlier.at  # the hold goes on, whatever the retrying worker's rules
    draft.schedule.failure = failure
    return None


def keep_apart(draft: Draft, failure: Failure) -> None:
    schedule = draft.schedule
    schedule.overlaps = True
    own = Schedule(args=schedule.args, timetable=schedule.timetable, tz=schedule.tz, failure=failure)
    own.steps = schedule.steps and Steps()
    draft.spawn += (Draft(draft.job, draft.tick_of(failure).failure_key, own).change(failure.at),)


def succeed(draft: Draft, attempt: Attempt, rules: Rules) -> None:
    schedule = draft.schedule
    if schedule.watermark is None or schedule.watermark < attempt.tick:
        schedule.watermark = attempt.tick
    if (failure := schedule.failure) is None:
        return
    is_past_it = attempt.tick >= failure.tick or failure.origin == "trigger"  # a backfill of an older tick is not
    if same_tick(failure, attempt) or (is_past_it and not _outlasts_later_ticks(failure, rules)):
        schedule.failure = None
    elif is_past_it and schedule.timetable and not failure.held and not _runs_again(schedule, failure):
        keep_apart(draft, failure)  # release 0.1.0 would forget it at its next success
        schedule.failure = None


def dismiss(draft: Draft, tick: Tick, rules: Rules, now: int) -> bool:
    """Give up on a tick that has failed for good or waits for a retry. Its hold ends."""
    schedule, failure = draft.schedule, draft.schedule.failure
    retries = [each for each in schedule.queue if each.cause == "retry" and draft.tick_of(each) == tick]
    failure = failure if failure is not None and draft.tick_of(failure) == tick else None
    if (dropped := failure or next(iter(retries), None)) is None:
        return False
    schedule.queue = tuple(each for each in schedule.queue if each not in retries)
    draft.log_dropped(dropped, "dismissed", now)
    if failure is not None:
        schedule.failure = None
        if failure.held:
            skip_overtaken(draft, rules, [Obstacle(failure.at, now, "held")], "", now)
    if draft.record_key == draft.key and (schedule.running is None or not is_unfinished_tick(schedule.running)):
        count_from_finish(schedule, now)
    return True


def refused_request(request: Request, asked_at: int, error: str, now: int) -> Draft:
    """The row and the problem for an edit from the app's transaction that has turned out to be impossible."""
    args = request.plan.args if request.plan else NO_ARGS
    draft = Draft(request.job, request.key, Schedule(args=args))
    draft.log("failed", asked_at, now, Entry(0, "schedule", "", None, error=error, args=args))
    keep_apart(draft, Failure("failing", now, asked_at, "schedule", headline(error)))
    return draft


def report_to_parent(parent: Draft, child: Draft, tick: Tick, rules: Rules) -> None:
    """Carry what an overlapping tick has left over to its schedule. Doing it twice does no harm."""
    schedule, own = parent.schedule, child.schedule
    if own.saved:
        schedule.state = own.state
    if own.failure is not None:
        if not schedule.timetable and not has_work(schedule):  # it has ended since
            schedule.args, schedule.tz = own.args, own.tz
        tz = own_zone(own.failure.tick, own.failure.tz or own.tz, schedule.tz)
        note(parent, replace(own.failure, tz=tz), rules)
    elif child.has_to_report and own.watermark == tick.at:
        succeed(parent, Attempt(tick.at, origin="trigger" if tick.triggered else "schedule"), rules)


def _runs_again(schedule: Schedule, failure: Failure) -> bool:
    """Its next attempt resolves it or notes it again, and would leave a record of its own behind."""
    is_queued = any(each is not None and same_tick(each, failure) for each in (schedule.running, *schedule.queue))
    return is_queued or any(span.last >= failure.tick and failure.tick in walk(span) for span in schedule.backfills)


def _outlasts_later_ticks(failure: Failure, rules: Rules) -> bool:
    return failure.held or (rules.missed == "all" and failure.origin != "trigger")
