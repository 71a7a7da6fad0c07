"""Which ticks hold back a job that has `wait_for`: those that have not succeeded, been skipped or failed for good.

Paused and held keys hold nothing back, but for the runs that go on in spite of that.
"""

from tickonce.errors import UnreadableRecord
from tickonce.policy.codec import schedule_key
from tickonce.policy.names import Lane, Tick
from tickonce.policy.pauses import is_paused
from tickonce.policy.records import Body, Letter, Runnable, Schedule
from tickonce.policy.starts import open_record
from tickonce.policy.ticks import first_pending
from tickonce.stores.contract import NEVER, Record


def may_have_ticks(lane: Lane) -> bool:
    return not lane.spent or lane.has_messages


def place_in_lane(body: Body, due_at: int) -> int:
    """Waiting ticks are tried in the order of their own times, since an earlier one never waits for more than a later.

    A backfill's ticks keep their due times, or they would be overdue by as much as they are old.
    """
    if not body.queue or body.queue[0].origin == "backfill" or due_at == NEVER:
        return due_at
    return min(due_at, body.queue[0].tick + body.queue[0].delay)


def earliest_unfinished(record: Record, *, job_is_paused: bool) -> Tick | None:
    try:
        at = min(_unfinished(open_record(record).body, job_is_paused), default=NEVER)
    except UnreadableRecord:  # nobody knows what it owes, and a report without it could be wrong
        at = 0
    return Tick(record.job, schedule_key(record.key), at, False) if at < NEVER else None


def _unfinished(body: Body, job_is_paused: bool) -> list[int]:
    if isinstance(body, Letter):
        # One that has to wait comes after the ticks that its schedule has, which speak for it.
        return [] if job_is_paused or body.has_to_wait else [body.step.tick]
    if not isinstance(body, Runnable):
        return []
    paused = job_is_paused or is_paused(body.pauses)
    ticks = [attempt.tick for attempt in body.queue if attempt.manual or not paused]
    if body.running is not None:
        ticks.append(body.running.tick)
    if not isinstance(body, Schedule):
        return ticks
    if body.backfills and not body.is_held:
        ticks += [span.first for span in body.backfills]
    if paused or body.is_held:
        return ticks
    ticks.append(first_pending(body))
    if not body.timetable and body.next is not None:
        ticks.append(body.next)
    if body.steps is not None:
        ticks += [step.tick for step in body.steps.waiting]
        if body.needs_letters:  # their ticks are not known until it has fetched them
            ticks.append(0)
    return ticks
