"""What follows from the way a run ended: history, retries, takeovers and failure."""

from collections.abc import Callable
from typing import Final

from msgspec import Struct, json
from msgspec.structs import replace

from tickonce.policy import suspects
from tickonce.policy.draft import Draft, next_tick_due, same_tick
from tickonce.policy.failures import give_up, succeed
from tickonce.policy.formats import Attempt, Cause, Entry, MarkedRules, Status, Trace
from tickonce.policy.names import SEPARATOR
from tickonce.policy.pauses import lapse
from tickonce.policy.rules import Rules
from tickonce.policy.stand_ins import local_time
from tickonce.policy.steps import write_letters
from tickonce.policy.ticks import Obstacle, count_from_finish, skip_overtaken, skip_through
from tickonce.timetables import from_spec

MAX_DEFERRALS: Final = 1000


class Outcome(Struct, gc=False):
    """How a run ended."""

    status: Status
    started_at: int
    finished_at: int
    error: str | None = None
    next_at: int | None = None
    """The next tick, where the handler named one."""
    trace: Trace | None = None
    is_final: bool = False
    """The handler has asked for no retry."""
    retry_at: int | None = None
    """When a deferred tick is to run, if the handler said."""


def finish(draft: Draft, outcome: Outcome, rules: MarkedRules) -> None:
    """End the running attempt and release the record. Adds exactly one row for it, last."""
    schedule, attempt = draft.schedule, draft.schedule.running
    assert attempt is not None
    schedule.running = None
    draft.releases = True
    if schedule.timed_pause:
        lapse(schedule, outcome.finished_at)
    if outcome.status == "deferred" and attempt.number - attempt.failures >= MAX_DEFERRALS:
        outcome.status, outcome.is_final = "failed", True
        outcome.error = f"It was put off {MAX_DEFERRALS:,} times, so it is not tried again."
    now, status = outcome.finished_at, outcome.status
    failure, is_cut_short = schedule.failure, status in ("interrupted", "lost")
    if outcome.next_at is not None and not attempt.final:
        _name_next_tick(draft, attempt, outcome.next_at, now)
    entry = Entry(attempt.number, attempt.cause, attempt.worker, outcome.started_at, attempt.delay, attempt.origin)
    if schedule.timetable and (timetable := from_spec(schedule.timetable)).names_times:
        entry.tz = attempt.tz or schedule.tz
        entry.unrolled = local_time(timetable, attempt.tick, entry.tz) if timetable.filters.rolling else None
    elif SEPARATOR in draft.record_key:  # an overlapping tick's record has no timetable
        entry.tz = attempt.tz or schedule.tz
    if status == "succeeded":
        if not attempt.final:
            succeed(draft, attempt, rules)
        if rules.route or attempt.route:
            write_letters(draft, attempt, rules.route, now)
    elif status == "skipped":
        entry.reason = "when"
        if failure is not None and same_tick(failure, attempt):
            schedule.failure = None
    else:
        entry.error, entry.args, entry.tz = outcome.error, attempt.args, attempt.tz or schedule.tz
        if is_cut_short:
            _hand_back(draft, attempt, outcome, rules)
        elif status == "deferred":
            _defer(draft, attempt, outcome, rules)
        elif status != "aborted":
            _fail(draft, attempt, outcome, rules)
    if (trace := outcome.trace) is not None:
        entry.exit_code, entry.output, entry.progress = trace.exit_code, trace.output, trace.progress
    if rules.missed != "all" and next_tick_due(schedule) <= now:
        runs = [] if status == "lost" else [Obstacle(attempt.started_at, now, "busy")]  # nobody knows when that ended
        holds = [Obstacle(failure.at, now, "held")] if failure is not None and failure.held else []
        skip_overtaken(draft, rules, holds + runs, attempt.worker, now)
        if runs and rules.missed == "latest" and attempt.started_at < next_tick_due(schedule) <= now:
            schedule.busy = attempt.started_at, now  # for the tick that is left, should a later one overtake it
    draft.log(status, attempt.tick, now, entry)
    if SEPARATOR in draft.record_key and not schedule.queue and not attempt.final:
        schedule.previous, schedule.args = attempt.tick, attempt.args
        schedule.watermark = attempt.tick if status == "succeeded" else None
    if rules.missed == "skip":
        busy = schedule.busy  # an earlier run's time is kept while a tick that fell due in it is pending
        schedule.busy = (busy[0] if busy and busy[0] < next_tick_due(schedule) < busy[1] else attempt.started_at, now)
    if schedule.next is None and schedule.timetable:
        count_from_finish(schedule, now)


def withdraw(draft: Draft) -> None:
    """Queue the running attempt again, unchanged, because its handler was never called."""
    schedule, attempt = draft.schedule, draft.schedule.running
    assert attempt is not None
    schedule.running = None
    if attempt.final and attempt.cause != "takeover":  # there is no half-done work to finish
        return draft.log_dropped(attempt, "unscheduled", attempt.started_at)
    if (
        schedule.steps is None
        and is_fresh_one_shot(draft, attempt)
        and (schedule.next is not None or schedule.timetable)
    ):
        return draft.log_dropped(attempt, "replaced", attempt.started_at) if schedule.timetable else None
    attempt.not_before = attempt.not_before or attempt.started_at  # so that a long wait shows as overdue
    schedule.queue = (attempt, *schedule.queue)


def is_fresh_one_shot(draft: Draft, attempt: Attempt) -> bool:
    """Taking a timetable's tick, and only that, moves `previous`."""
    return (
        attempt.cause == "schedule" and attempt.tick > (draft.schedule.previous or 0) and not draft.is_overlapping_tick
    )


def recover(draft: Draft, rules: MarkedRules, now: int, died_alone: Callable[[Draft], bool]) -> None:
    """Account for an attempt whose lease ran out, before its record is used again."""
    attempt = draft.schedule.running
    assert attempt is not None
    attempt.crashes += 1
    is_accused = attempt.crashes >= suspects.MAX_CRASHES and not attempt.at_most_once
    if is_accused and died_alone(draft):
        return convict(draft, rules, now)
    finish(draft, Outcome("lost", attempt.started_at, now, f"Worker {attempt.worker} died or lost its lease."), rules)
    if is_accused and draft.schedule.queue and same_tick(draft.schedule.queue[0], attempt):
        draft.schedule.queue[0].not_before = suspects.sits_out_until(attempt, now)


def convict(draft: Draft, rules: MarkedRules, now: int) -> None:
    """Fail the running attempt for good, as the one that kills workers."""
    attempt = draft.schedule.running
    assert attempt is not None
    error = f"Its worker died {attempt.crashes} times while running this tick, so it is not run again."
    finish(draft, Outcome("failed", attempt.started_at, now, error, is_final=True), rules)


def without_text(draft: Draft) -> Draft:
    """A copy of a finished draft that lacks what its handler said, for a store that refuses that."""
    notice = "The store refused this run's error or output. The worker's log has the error."
    failure = draft.schedule.failure and replace(draft.schedule.failure, error=notice)
    plain = replace(draft, schedule=replace(draft.schedule, failure=failure), rows=())
    for row in draft.rows:
        entry = json.decode(row.body, type=Entry)
        entry = replace(entry, error=entry.error and notice, output=entry.output and notice)
        plain.rows += (replace(row, body=json.encode(entry).decode()),)
    return plain


def _fail(draft: Draft, attempt: Attempt, outcome: Outcome, rules: Rules) -> None:
    if attempt.aborted:
        return
    failures = attempt.failures + 1
    if failures <= rules.retries and not attempt.final and not outcome.is_final:
        retry_at = outcome.finished_at + rules.retry_delay(failures, f"{draft.record_key}{attempt.tick}")
        gives_way = rules.missed != "all" and attempt.origin == "schedule"
        if not gives_way or retry_at < next_tick_due(draft.schedule):
            retry = replace(_another(attempt, "retry", retry_at), failures=failures, crashes=0, manual=False)
            draft.schedule.queue += (retry,)
            return
    give_up(draft, attempt, "failing", outcome.error or outcome.status, rules, outcome.finished_at)


def _defer(draft: Draft, attempt: Attempt, outcome: Outcome, rules: Rules) -> None:
    if attempt.final or attempt.aborted:
        return draft.log_dropped(attempt, "unscheduled" if attempt.final else "dismissed", outcome.finished_at)
    retry_at = outcome.retry_at or outcome.finished_at + rules.retry_delay(1, f"{draft.record_key}{attempt.tick}")
    retry = replace(_another(attempt, "retry", max(retry_at, outcome.finished_at)), crashes=0, manual=False)
    if rules.missed != "all" and retry.origin == "schedule":  # it wakes for the next tick, and gives way to that
        retry.not_before = min(retry.not_before, next_tick_due(draft.schedule))
    draft.schedule.queue += (retry,)
    return None


def _hand_back(draft: Draft, attempt: Attempt, outcome: Outcome, rules: Rules) -> None:
    if attempt.aborted:
        return
    if attempt.at_most_once or rules.delivery == "at_most_once":
        give_up(draft, attempt, "lost", outcome.error or outcome.status, rules, outcome.finished_at)
        return
    takeover = _another(attempt, "takeover", outcome.finished_at)
    if outcome.status == "interrupted":  # its worker has outlived it
        takeover.crashes = 0
    draft.schedule.queue = (takeover, *draft.schedule.queue)


def _another(attempt: Attempt, cause: Cause, not_before: int) -> Attempt:
    return replace(attempt, cause=cause, number=attempt.number + 1, not_before=not_before, claim="", worker="")


def _name_next_tick(draft: Draft, attempt: Attempt, next_at: int, now: int) -> None:
    schedule = draft.schedule
    if not schedule.timetable:
        if schedule.next is None:  # or else a follow-up is already queued
            schedule.next = max(next_at, attempt.tick + 1, (schedule.watermark or 0) + 1)
        return
    if next_at <= now:
        return
    skip_through(draft, now, "released", attempt.worker, now)
    timetable = from_spec(schedule.timetable)
    if not timetable.counts_from_anchor:  # or `times` would count again from here
        schedule.anchor = next_at
    is_past_the_end = timetable.after(next_at - 1, schedule.anchor) is None
    schedule.next = None if is_past_the_end else next_at
