"""What a claim starts.

The claim is the start marker: `begin` is a pure function of the record, the mark and the claim's time, so anyone who
reads a leased record can work out which tick is running, and starting needs no write of its own.

That makes it a stored format. A mark names its edition, and a new edition may only make more starts wait for a commit.
An older reader then at worst takes over a tick that had not started.

1. The claim marks whatever `begin` chooses.
2. Where another machine's time zone data could choose differently, it marks only the tick that is stored in the record,
   and only within `PROMPT` of its time.
3. A one-shot past `lookback` is skipped, and so are the ticks of a pause that was ended with `catch_up=False`. With
   `overlap`, a backfill's step gets a record of its own.
"""

from typing import Final

from tickonce.errors import InvalidValue
from tickonce.policy import codec, outcomes, pauses
from tickonce.policy.backfills import take_backfill
from tickonce.policy.draft import Draft, decode, unreadable
from tickonce.policy.failures import give_up
from tickonce.policy.formats import Attempt, Mark
from tickonce.policy.pauses import is_paused
from tickonce.policy.periods import fill_in
from tickonce.policy.records import OwnTick, Runnable, Schedule
from tickonce.policy.suspects import SUSPECT_AFTER
from tickonce.policy.ticks import first_pending, move_off_new_holiday, previous_tick, take_tick, wake_for_retry
from tickonce.stores.contract import Record
from tickonce.timetables import from_spec
from tickonce.timetables.timetable import is_arithmetic
from tickonce.values.payloads import UNDECODABLE

PROMPT: Final = 60_000


def open_record(record: Record) -> Draft:
    """Decode a record, with whatever its claim started as `running`."""
    draft = decode(record)
    if not draft.leased:
        return draft
    try:
        mark, body = codec.read_mark(record.mark), draft.body
        draft.job_pauses = mark.pauses
        if draft.start_is_stored:
            return draft
        if isinstance(body, Schedule) and (body.timetable or body.owed) and _depends_on_zone_data(body, mark):
            _begin_stored_tick(draft, mark, record.claimed_at)
        else:
            begin(draft, mark, record.claimed_at)
    except (*UNDECODABLE, InvalidValue) as error:
        if draft.start_is_stored:  # the mark was not needed
            return draft
        raise unreadable(record, error) from error
    running = draft.body.running
    if running is not None and running.crashes >= SUSPECT_AFTER:
        outcomes.withdraw(draft)  # a suspect may have been left waiting, so only a commit marks its start
    return draft


def unstarted(record: Record, op: str | None) -> Draft:
    """As `open_record`, for the claimer itself while it knows that it has started nothing."""
    return decode(record) if record.version == op and op in record.mark else open_record(record)


def _depends_on_zone_data(schedule: Schedule, mark: Mark) -> bool:
    takes_oldest_tick = mark.rules.missed == "all" and mark.rules.lookback is None
    if takes_oldest_tick or mark.edition == 1:
        return False
    return bool(schedule.owed) or not is_arithmetic(from_spec(schedule.timetable))


def _begin_stored_tick(draft: Draft, mark: Mark, claimed_at: int) -> None:
    rules = mark.rules
    lateness = claimed_at - rules.spread_delay(draft.job, draft.record_key) - first_pending(draft.schedule)
    if lateness < min(PROMPT, rules.lookback or PROMPT) and not rules.overlap:
        draft.presumed = True
        begin(draft, mark, claimed_at, stored_tick=True)


def take(record: Record, mark: Mark, now: int) -> tuple[Draft, bool]:
    """Decide what the claimer of a record does with it, and whether it may start at once.

    If not, the draft is to be committed first, and then its `running` attempt, if any, started.
    """
    draft = open_record(record)
    if draft.presumed and mark.op in record.mark and mark.rules.missed != "all" and draft.schedule.next_tick_due <= now:
        draft = decode(record)  # a later tick is due too, so the stored one is not the one to run
    if codec.SIGN_OF_HOLIDAYS in record.body and record.version == mark.op and mark.op in record.mark:
        # Only the claimer does this. Whoever replays the claim may not know the holiday, and takes the tick as started.
        stored = decode(record)
        if isinstance(stored.body, Schedule) and stored.body.timetable and move_off_new_holiday(stored.body):
            draft = stored
    draft.job_pauses = mark.pauses
    if (running := draft.body.running) is not None:
        if running.claim != mark.op:
            outcomes.recover(draft, mark.rules, now)
            if draft.body.queue and draft.body.queue[0].crashes >= SUSPECT_AFTER:
                return draft, False  # it is released to the suspects' lane, where it waits for its turn
        elif record.version == mark.op or running.aborted:
            return draft, True
        else:  # it has been edited since the claim, and nothing has started, so the edit comes first
            outcomes.withdraw(draft)
    begin(draft, mark, now)
    draft.releases = draft.body.running is None
    return draft, False


def begin(draft: Draft, mark: Mark, now: int, *, stored_tick: bool = False) -> None:
    """Make the next piece of due work the running attempt. With `stored_tick`, later ticks are not looked at."""
    body, rules = draft.body, mark.rules
    if not isinstance(body, Runnable):
        return
    if body.pauses:
        body.pauses = pauses.lapsed(body.pauses, now)
    if isinstance(body, Schedule) and body.timetable:
        body.delay = rules.spread_delay(draft.job, draft.record_key)
    attempt = _choose(draft, body, mark, now, stored_tick)
    if attempt is None:
        return
    if rules.overlap and _runs_apart(attempt, mark) and _has_later_ticks(body):
        _give_own_record(draft, attempt, now)
        return
    attempt.claim = mark.op
    attempt.worker = mark.worker
    attempt.started_at = now
    attempt.at_most_once = rules.delivery == "at_most_once"
    body.running = attempt


def _choose(draft: Draft, body: Runnable, mark: Mark, now: int, stored_tick: bool) -> Attempt | None:
    """A queued attempt comes first. After that, ticks and backfills take turns."""
    job_paused = is_paused(mark.pauses)
    if body.queue:
        paused = job_paused or is_paused(body.pauses)
        if not paused:
            _drop_overtaken_retries(draft, mark, now)
        for queued in body.startable(paused=paused):
            if queued.wait_until:
                wake_for_retry(body, queued, mark.rules)
            if queued.not_before <= now:
                body.queue = tuple(other for other in body.queue if other is not queued)
                if isinstance(body, Schedule):
                    fill_in(body, queued, mark.rules)
                return queued
            if queued.cause == "takeover":
                return None
    if not isinstance(body, Schedule):
        return None
    attempt = None
    backfilling = body.backfills and body.backfills_may_start
    if not job_paused and not (body.backfill_next and backfilling) and body.ticks_may_start:
        if body.timetable or body.owed:
            attempt = take_tick(draft, mark, now, stored_tick)
        if attempt is None and not body.timetable and body.next is not None and body.next <= now:
            attempt = Attempt(body.next, body.args, traceparent=body.traceparent)
            body.next, body.traceparent = None, ""
            if mark.rules.lookback is not None and now - attempt.tick > mark.rules.lookback and mark.edition >= 3:
                draft.log_dropped(attempt, "lookback", now)
                attempt = None
        if attempt is None and body.steps is not None and body.steps.waiting:
            attempt, body.steps.waiting = body.steps.waiting[0], body.steps.waiting[1:]
    if backfilling:
        body.backfill_next = attempt is not None
        return attempt or take_backfill(body, mark.rules)
    return attempt


def _drop_overtaken_retries(draft: Draft, mark: Mark, now: int) -> None:
    body = draft.runnable
    if mark.rules.missed == "all" or body.next_tick_due > now:
        return
    for attempt in body.queue:
        if attempt.cause == "retry" and attempt.blocks_later_ticks:
            body.queue = tuple(other for other in body.queue if other is not attempt)
            if attempt.failures:
                give_up(draft, attempt, "failing", "The next tick fell due before the retry.", mark.rules, now)
            else:
                draft.log_dropped(attempt, "deferred", now)


def _runs_apart(attempt: Attempt, mark: Mark) -> bool:
    """A step's tick may come again, from a rerun. It has only one record of its own, so it never runs beside itself."""
    if attempt.cause == "backfill":
        return attempt.is_step and mark.edition >= 3
    return attempt.cause in ("schedule", "trigger")


def _has_later_ticks(body: Runnable) -> bool:
    """A last tick stays in its schedule's record, which would otherwise be gone before that tick could fail."""
    if not isinstance(body, Schedule):
        return False
    if body.steps is not None:
        return True
    return bool(body.timetable) and body.next is not None and not from_spec(body.timetable).from_finish


def _give_own_record(draft: Draft, attempt: Attempt, now: int) -> None:
    """Give an overlapping tick a record of its own, in the commit that moves its schedule on."""
    schedule = draft.schedule
    schedule.has_other_records = True
    attempt.previous = previous_tick(schedule, attempt)
    attempt.not_before = now
    own = OwnTick(tz=schedule.tz, watermark=schedule.watermark, state=schedule.state, queue=(attempt,))
    if is_paused(schedule.pauses):  # a trigger runs in a pause, but its retries wait
        own.pauses = schedule.pauses
    draft.create(draft.job, codec.own_key(draft.tick_of(attempt)), own, now)
