"""What follows from the way a run ended: history, retries, takeovers and failure."""

from collections.abc import Callable
from typing import Literal

from msgspec import Struct, json
from msgspec.structs import replace

from tickonce.policy import suspects
from tickonce.policy.draft import Draft, has_work, is_unfinished_tick, next_tick_due, same_tick
from tickonce.policy.formats import Attempt, Cause, Entry, Failure, Schedule, Status
from tickonce.policy.rules import Rules
from tickonce.policy.ticks import count_from_finish, skip_through
from tickonce.timetables import from_spec
from tickonce.values.tracebacks import headline


class Outcome(Struct, gc=False):
    """How a run ended."""

    status: Status
    started_at: int
    finished_at: int
    error: str | None = None
    next_at: int | None = None
    """The next tick, where the handler named one."""
    output: tuple[int, str] | None = None
    """A command's exit code and output."""


def finish(draft: Draft, outcome: Outcome, rules: Rules) -> None:
    """End the running attempt and release the record. Adds exactly one row for it, last."""
    schedule, attempt = draft.schedule, draft.schedule.running
    assert attempt is not None
    schedule.running = None
    draft.releases = True
    now, status = outcome.finished_at, outcome.status
    if outcome.next_at is not None and outcome.next_at > now and not attempt.final:
        _name_next_tick(draft, outcome.next_at, attempt.worker, now)
    entry = Entry(attempt.number, attempt.cause, attempt.worker, outcome.started_at, attempt.delay, attempt.origin)
    if status == "succeeded":
        if not attempt.final:
            _succeed(schedule, attempt)
    elif status == "skipped":
        entry.reason = "when"
    else:
        entry.error, entry.args = outcome.error, attempt.args
        if status in ("interrupted", "lost"):
            _hand_back(draft, attempt, outcome, rules)
        elif status != "aborted":
            _fail(draft, attempt, outcome, rules)
    if outcome.output is not None:
        entry.exit_code, entry.output = outcome.output
    draft.log(status, attempt.tick, now, entry)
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
    if attempt.final and attempt.cause != "takeover":
        return  # it was unscheduled meanwhile, and there is no half-done work to finish
    attempt.not_before = attempt.not_before or attempt.started_at  # so that a long wait shows as overdue
    schedule.queue = (attempt, *schedule.queue)


def recover(draft: Draft, rules: Rules, now: int, died_alone: Callable[[Draft], bool]) -> None:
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


def convict(draft: Draft, rules: Rules, now: int) -> None:
    """Fail the running attempt for good, as the one that kills workers."""
    attempt = draft.schedule.running
    assert attempt is not None
    attempt.failures = rules.retries
    error = f"Its worker died {attempt.crashes} times while running this tick, so it is not run again."
    finish(draft, Outcome("failed", attempt.started_at, now, error), rules)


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


def give_up(
    draft: Draft, attempt: Attempt, kind: Literal["failing", "lost"], error: str, rules: Rules, now: int
) -> None:
    """Note that a tick will not be tried again, which makes it a problem."""
    if attempt.final:
        return
    held = rules.on_failure == "hold" and attempt.origin != "trigger"
    _note_failure(draft.schedule, Failure(kind, now, attempt.tick, attempt.origin, headline(error), held))


def report_to_parent(parent: Draft, child: Schedule, attempt: Attempt, status: str) -> bool:
    """Carry the end of an overlapping tick over to its schedule."""
    schedule = parent.schedule
    if not has_work(schedule):
        return False
    if child.saved:
        schedule.state = child.state
    if child.failure is not None:
        _note_failure(schedule, child.failure)
    elif status == "succeeded":
        _succeed(schedule, attempt)
    return True


def _note_failure(schedule: Schedule, failure: Failure) -> None:
    if schedule.failure is None or not schedule.failure.held or same_tick(schedule.failure, failure):
        schedule.failure = failure


def _succeed(schedule: Schedule, attempt: Attempt) -> None:
    if schedule.watermark is None or schedule.watermark < attempt.tick:
        schedule.watermark = attempt.tick
    failure = schedule.failure
    if failure is None:
        return
    is_past_it = attempt.tick >= failure.tick or failure.origin == "trigger"  # a backfill of an older tick is not
    if same_tick(failure, attempt) or (is_past_it and not failure.held):
        schedule.failure = None


def _fail(draft: Draft, attempt: Attempt, outcome: Outcome, rules: Rules) -> None:
    if attempt.aborted:
        return
    failures = attempt.failures + 1
    if failures <= rules.retries and not attempt.final:
        retry_at = outcome.finished_at + rules.retry_delay(failures, f"{draft.record_key}{attempt.tick}")
        gives_way = rules.missed != "all" and is_unfinished_tick(attempt)
        if not gives_way or retry_at < next_tick_due(draft.schedule):
            retry = replace(_another(attempt, "retry", retry_at), failures=failures, crashes=0, manual=False)
            draft.schedule.queue += (retry,)
            return
    give_up(draft, attempt, "failing", outcome.error or outcome.status, rules, outcome.finished_at)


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


def _name_next_tick(draft: Draft, next_at: int, worker: str, now: int) -> None:
    schedule = draft.schedule
    if not schedule.timetable and schedule.next is not None:
        return  # a follow-up is already queued
    skip_through(draft, now, "released", worker, now)
    timetable = from_spec(schedule.timetable) if schedule.timetable else None
    if timetable is None or not timetable.counts_from_anchor:  # or `times` would count again from here
        schedule.anchor = next_at
    is_past_the_end = timetable is not None and timetable.after(next_at - 1, schedule.anchor) is None
    schedule.next = None if is_past_the_end else next_at
