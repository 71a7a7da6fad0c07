"""What follows from the way a run ended: history, retries, takeovers and failure."""

from typing import Final

from msgspec import Struct
from msgspec.structs import replace

from tickonce.policy import codec, pauses, periods, suspects
from tickonce.policy.draft import Draft
from tickonce.policy.failures import give_up, log_if_replaced, report, succeed
from tickonce.policy.formats import Attempt, Cause, Entry, Failure, Status, Trace, same_tick
from tickonce.policy.records import ID_REMEMBERED, OwnTick, Report, Schedule
from tickonce.policy.rules import Rules
from tickonce.policy.steps import NO_STEPS, Chains, write_letters
from tickonce.policy.ticks import (
    Obstacle,
    count_from_finish,
    remember_hold,
    skip_overtaken,
    skip_through,
    wake_for_retry,
)
from tickonce.stores.contract import NEVER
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


def finish(draft: Draft, outcome: Outcome, rules: Rules, chains: Chains = NO_STEPS) -> None:
    """End the running attempt and release the record. Adds exactly one row for it, last.

    Only a success needs `chains`.
    """
    body = draft.runnable
    attempt, earlier_failure = body.running, body.failure
    assert attempt is not None
    body.running, draft.releases = None, True
    if outcome.status == "deferred" and attempt.number - attempt.failures >= MAX_DEFERRALS:
        outcome.status, outcome.is_final = "failed", True
        outcome.error = f"It was put off {MAX_DEFERRALS:,} times, so it is not tried again."
    now, status = outcome.finished_at, outcome.status
    if body.pauses:
        body.pauses = pauses.lapsed(body.pauses, now)
    if outcome.next_at is not None and not attempt.final:
        _name_next_tick(draft, attempt, outcome.next_at, rules, now)
    entry = _entry_for(body, attempt, outcome)
    if status == "succeeded":
        if not attempt.final:
            succeed(body, attempt, rules)
        if attempt.route or draft.job in chains.routes:
            write_letters(draft, attempt, chains, now)
    elif status == "skipped":
        if earlier_failure is not None and same_tick(earlier_failure, attempt):
            body.failure = None
    elif status in ("interrupted", "lost"):
        _hand_back(draft, attempt, outcome, rules)
    elif status == "deferred":
        _defer(draft, attempt, outcome, rules)
    elif status != "aborted":
        _fail(draft, attempt, outcome, rules)
    if isinstance(body, Schedule):
        if body.has_other_records and attempt.may_have_failed_before and status in ("succeeded", "skipped"):
            report(draft, Report(attempt, body.tz, status == "succeeded"), now)
        if body.timetable or body.owed:
            _account_for_its_time(draft, attempt, outcome, earlier_failure, rules)
        elif earlier_failure is not None:
            log_if_replaced(draft, earlier_failure, attempt, rules, now)
        if body.remembered_through or body.last_periods:
            periods.forget_old(body, now if rules.has_periods else NEVER)
        if body.last_once is not None:
            _remember_id(draft, attempt, now)
    elif not body.queue and not attempt.final:
        state = body.state if body.has_saved else None
        draft.body = Report(attempt, body.tz, status == "succeeded", body.failure, state)
    draft.log(status, attempt.tick, now, entry)


def _remember_id(draft: Draft, attempt: Attempt, now: int) -> None:
    """A one-shot that is over leaves only its tick, so that the next with its key starts with no state."""
    old = draft.schedule
    old.last_once = attempt.tick if now < attempt.tick + ID_REMEMBERED else 0
    if old.last_once and not (old.has_work or old.failure or old.steps or old.last_periods):
        draft.body = Schedule(last_once=old.last_once)


def _entry_for(body: Schedule | OwnTick, attempt: Attempt, outcome: Outcome) -> Entry:
    entry = Entry(attempt.number, attempt.cause, attempt.worker, outcome.started_at, attempt.delay, attempt.origin)
    entry.period = attempt.period
    if not isinstance(body, Schedule) or (body.steps is not None and not body.timetable):
        entry.tz = attempt.tz or body.tz
    elif body.timetable and (timetable := from_spec(body.timetable)).names_times:
        entry.tz = attempt.tz or body.tz
        if timetable.moves_with_holidays and not attempt.period:
            entry.unrolled = periods.unrolled_time(body.timetable, attempt.tick)
    if outcome.status == "skipped":
        entry.reason = "when"
    elif outcome.status != "succeeded":
        entry.error, entry.args, entry.tz = outcome.error, attempt.args, attempt.tz or body.tz
    if (trace := outcome.trace) is not None:
        entry.exit_code, entry.output, entry.progress = trace.exit_code, trace.output, trace.progress
    return entry


def _account_for_its_time(
    draft: Draft, attempt: Attempt, outcome: Outcome, failure: Failure | None, rules: Rules
) -> None:
    """See to the timetable's ticks that fell due during a run, or during the hold that came before it."""
    schedule, started_at, now = draft.schedule, attempt.started_at, outcome.finished_at
    if rules.missed != "all" and schedule.next_tick_due <= now:
        runs = [] if outcome.status == "lost" else [Obstacle(started_at, now, "busy")]  # nobody knows when that ended
        holds = [Obstacle(failure.at - 1, now, "held")] if failure is not None and failure.held else []
        skip_overtaken(draft, rules, holds + runs, attempt.worker, now)
        remember_hold(schedule, failure, rules, now)
        if runs and rules.missed == "latest" and started_at < schedule.next_tick_due <= now:
            schedule.busy = started_at, now  # for the tick that is left, should a later one overtake it
    if rules.missed == "skip":
        busy = schedule.busy  # an earlier run's time is kept while a tick that fell due in it is pending
        schedule.busy = (busy[0] if busy and busy[0] < schedule.next_tick_due < busy[1] else started_at, now)
    if schedule.next is None:
        count_from_finish(schedule, now)


def withdraw(draft: Draft) -> None:
    """Queue the running attempt again, unchanged, because its handler was never called."""
    body = draft.runnable
    attempt, body.running = body.running, None
    assert attempt is not None
    if attempt.final and attempt.cause != "takeover":  # there is no half-done work to finish
        draft.log_dropped(attempt, "unscheduled", attempt.started_at)
    elif isinstance(body, Schedule) and _is_replaced_one_shot(body, attempt):
        if body.timetable:
            draft.log_dropped(attempt, "replaced", attempt.started_at)
    else:
        attempt.not_before = attempt.not_before or attempt.started_at  # so that a long wait shows as overdue
        body.queue = (attempt, *body.queue)


def _is_replaced_one_shot(schedule: Schedule, attempt: Attempt) -> bool:
    """A call with `max_delay` follows a claimed one-shot, or else calls that keep coming could put it off for good."""
    has_successor = schedule.next is not None or bool(schedule.timetable)
    return has_successor and schedule.is_first_at_one_shot(attempt) and not attempt.first_call


def recover(draft: Draft, rules: Rules, now: int) -> None:
    """Account for an attempt whose lease ran out, before its record is used again."""
    attempt = draft.body.running
    assert attempt is not None
    error = f"Worker {attempt.worker} died or lost its lease."
    finish(draft, Outcome("aborted" if attempt.aborted else "lost", attempt.started_at, now, error), rules)


def fail_for_crashes(draft: Draft, rules: Rules, now: int) -> None:
    """Fail the running attempt for good, in place of starting it."""
    attempt = draft.body.running
    assert attempt is not None
    error = f"Its worker died {attempt.crashes} times, or lost its lease, while running this tick. It is not run again."
    finish(draft, Outcome("failed", attempt.started_at, now, error, is_final=True), rules)


def without_text(draft: Draft) -> Draft:
    """A copy of a finished draft that lacks what its handler said, for a store that refuses that."""
    notice = "The store refused this run's error or output. The worker's log has the error."
    plain = replace(draft, rows=())
    if isinstance(body := draft.body, Schedule | OwnTick | Report) and body.failure is not None:
        plain.body = replace(body, failure=replace(body.failure, error=notice))
    for row in draft.rows:
        entry = codec.read_entry(row)
        entry = replace(entry, error=entry.error and notice, output=entry.output and notice)
        plain.rows += (replace(row, body=codec.write_entry(entry)),)
    return plain


def _fail(draft: Draft, attempt: Attempt, outcome: Outcome, rules: Rules) -> None:
    if attempt.aborted:
        return
    failures = attempt.failures + 1
    if failures <= rules.retries and not attempt.final and not outcome.is_final:
        retry_at = outcome.finished_at + rules.retry_delay(failures, f"{draft.record_key}{attempt.tick}")
        gives_way = rules.missed != "all" and attempt.origin == "schedule"
        if not gives_way or retry_at < draft.runnable.next_tick_due:
            retry = replace(_another(attempt, "retry", retry_at), failures=failures, crashes=0, manual=False)
            draft.runnable.queue += (retry,)
            return
    give_up(draft, attempt, "failing", outcome.error or outcome.status, rules, outcome.finished_at)


def _defer(draft: Draft, attempt: Attempt, outcome: Outcome, rules: Rules) -> None:
    if attempt.final or attempt.aborted:
        return draft.log_dropped(attempt, "unscheduled" if attempt.final else "dismissed", outcome.finished_at)
    retry_at = outcome.retry_at or outcome.finished_at + rules.retry_delay(1, f"{draft.record_key}{attempt.tick}")
    retry = replace(_another(attempt, "retry", max(retry_at, outcome.finished_at)), crashes=0, manual=False)
    wake_for_retry(draft.runnable, retry, rules)
    draft.runnable.queue += (retry,)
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
    else:
        takeover.crashes += 1
        takeover.not_before = suspects.next_try_at(takeover, outcome.finished_at)
    draft.runnable.queue = (takeover, *draft.body.queue)


def _another(attempt: Attempt, cause: Cause, not_before: int) -> Attempt:
    return replace(
        attempt, cause=cause, number=attempt.number + 1, not_before=not_before, claim="", worker="", wait_until=0
    )


def _name_next_tick(draft: Draft, attempt: Attempt, next_at: int, rules: Rules, now: int) -> None:
    schedule = draft.schedule
    if not schedule.timetable:
        if schedule.next is None:  # or else a follow-up is already queued
            schedule.next = max(next_at, attempt.tick + 1, (schedule.watermark or 0) + 1)
            schedule.anchor = 0  # it stands for no call, so `max_delay` counts from the next
        return
    if next_at <= now:
        return
    skip_through(draft, now, "released", rules, attempt.worker, now)
    timetable = from_spec(schedule.timetable)
    if not timetable.counts_from_anchor:  # or `times` would count again from here
        schedule.anchor = next_at
    is_past_the_end = timetable.after(next_at - 1, schedule.anchor) is None
    schedule.next = None if is_past_the_end else next_at
