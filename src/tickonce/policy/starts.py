"""What a claim starts.

The claim is the start marker: `begin` is a pure function of the record, the mark and the claim's time, so anyone who
reads a leased record can work out which tick is running, and starting needs no write of its own.

That makes it a stored format. A mark names its edition, and a new edition may only make more starts wait for a commit.
An older reader then at worst takes over a tick that had not started.

1. The claim marks whatever `begin` chooses.
2. Where another machine's time zone data could choose differently, it marks only the tick that is stored in the record,
   and only within `PROMPT` of its time.
"""

from collections.abc import Callable
from functools import lru_cache
from typing import Final

from msgspec import json, structs

from tickonce.errors import InvalidValue
from tickonce.policy import outcomes
from tickonce.policy.draft import (
    Draft,
    backfills_may_start,
    decode,
    is_unfinished_tick,
    next_tick_due,
    startable,
    ticks_may_start,
    unreadable,
)
from tickonce.policy.failures import give_up
from tickonce.policy.formats import Attempt, Mark, MarkedRules, Route, Schedule, is_paused
from tickonce.policy.pauses import lapse
from tickonce.policy.rules import Rules
from tickonce.policy.suspects import SUSPECT_AFTER
from tickonce.policy.ticks import drop_through, first_pending, previous_tick, take_tick
from tickonce.policy.zones import zone_among
from tickonce.stores.contract import Record
from tickonce.timetables import from_spec
from tickonce.timetables.timetable import is_arithmetic
from tickonce.values.payloads import UNDECODABLE

EDITION: Final = 2
PROMPT: Final = 60_000


@lru_cache(maxsize=1024)
def marked(rules: Rules, route: Route = (), limited_since: int | None = None) -> MarkedRules:
    return MarkedRules(**structs.asdict(rules), edition=EDITION, route=route, limited_since=limited_since)


@lru_cache(maxsize=1024)
def read_mark(text: str) -> Mark:
    return json.decode(text, type=Mark)


def open_record(record: Record) -> Draft:
    """Decode a record, with whatever its claim started as `running`."""
    draft = decode(record)
    if not draft.leased:
        return draft
    try:
        draft.job_pauses = (mark := read_mark(record.mark)).pauses
        if draft.schedule.pinned:
            return draft
        _replay_claim(draft, mark, record.claimed_at)
    except (*UNDECODABLE, InvalidValue) as error:
        if draft.schedule.pinned:  # it says itself what was started
            return draft
        raise unreadable(record, error) from error
    running = draft.schedule.running
    if running is not None and running.crashes >= SUSPECT_AFTER:
        outcomes.withdraw(draft)  # a suspect may have been left waiting, so only a commit marks its start
    return draft


def unstarted(record: Record, op: str | None) -> Draft:
    """As `open_record`, for the claimer itself while it knows that it has started nothing."""
    return decode(record) if record.version == op and op in record.mark else open_record(record)


def _replay_claim(draft: Draft, mark: Mark, claimed_at: int) -> None:
    schedule, rules = draft.schedule, mark.rules
    needs_zone_data = schedule.owed or (schedule.timetable and not is_arithmetic(from_spec(schedule.timetable)))
    if not needs_zone_data or rules.edition == 1 or (rules.missed == "all" and rules.lookback is None):
        return begin(draft, mark, claimed_at)
    lateness = claimed_at - rules.spread_delay(draft.job, draft.record_key) - first_pending(schedule)
    if lateness < min(PROMPT, rules.lookback or PROMPT) and not rules.overlap:
        draft.presumed = True
        begin(draft, mark, claimed_at, stored_tick=True)


def take(
    record: Record, mark: Mark, now: int, died_alone: Callable[[Draft], bool] = lambda draft: True
) -> tuple[Draft, bool]:
    """Decide what the claimer of a record does with it, and whether it may start at once.

    If not, the draft is to be committed first, and then its `running` attempt, if any, started.
    """
    draft = open_record(record)
    if (
        draft.presumed
        and mark.op in record.mark
        and mark.rules.missed != "all"
        and next_tick_due(draft.schedule) <= now
    ):
        draft = decode(record)  # a later tick is due too, so the stored one is not the one to run
    draft.job_pauses = mark.pauses
    if (running := draft.schedule.running) is not None:
        if running.claim != mark.op:
            outcomes.recover(draft, mark.rules, now, died_alone)
        elif record.version == mark.op or running.aborted:
            return draft, True
        else:  # it has been edited since the claim, and nothing has started, so the edit comes first
            outcomes.withdraw(draft)
    begin(draft, mark, now)
    draft.releases = draft.schedule.running is None
    return draft, False


def begin(draft: Draft, mark: Mark, now: int, *, stored_tick: bool = False) -> None:
    """Make the next piece of due work the running attempt. With `stored_tick`, later ticks are not looked at."""
    schedule, rules = draft.schedule, mark.rules
    if schedule.timed_pause:
        lapse(schedule, now)
    if schedule.timetable:
        schedule.delay = rules.spread_delay(draft.job, draft.record_key)
    attempt = _choose(draft, mark, now, stored_tick)
    if attempt is None:
        return
    if (
        rules.overlap
        and attempt.cause in ("schedule", "trigger")
        and (schedule.steps or _repeats_by_the_clock(schedule))
    ):
        _spawn(draft, attempt, now)
        return
    attempt.claim = mark.op
    attempt.worker = mark.worker
    attempt.started_at = now
    attempt.at_most_once = rules.delivery == "at_most_once"
    schedule.running = attempt


def _choose(draft: Draft, mark: Mark, now: int, stored_tick: bool) -> Attempt | None:
    schedule = draft.schedule
    job_paused = is_paused(mark.pauses)
    if schedule.queue:
        paused = job_paused or is_paused(schedule.pauses)
        if not paused:
            _drop_overtaken_retries(draft, mark, now)
        for queued in startable(schedule, paused=paused):
            if queued.not_before <= now:
                schedule.queue = tuple(other for other in schedule.queue if other is not queued)
                return queued
            if queued.cause == "takeover":
                return None
    attempt = None
    backfilling = schedule.backfills and backfills_may_start(schedule)
    if not job_paused and not (schedule.backfill_next and backfilling) and ticks_may_start(schedule):
        if schedule.timetable or schedule.owed:
            attempt = take_tick(draft, mark, now, stored_tick)
        if attempt is None and not schedule.timetable and schedule.next is not None and schedule.next <= now:
            attempt = Attempt(schedule.next, schedule.args)  # a one-shot runs however late
            schedule.next = None
        if attempt is None and schedule.steps is not None and schedule.steps.waiting and not draft.is_letter:
            attempt, schedule.steps.waiting = schedule.steps.waiting[0], schedule.steps.waiting[1:]
    if backfilling:
        schedule.backfill_next = attempt is not None
        return attempt or _take_backfill(schedule)
    return attempt


def _drop_overtaken_retries(draft: Draft, mark: Mark, now: int) -> None:
    schedule = draft.schedule
    if mark.rules.missed == "all" or next_tick_due(schedule) > now:
        return
    for attempt in schedule.queue:
        if attempt.cause == "retry" and is_unfinished_tick(attempt):
            schedule.queue = tuple(other for other in schedule.queue if other is not attempt)
            if attempt.failures:
                give_up(draft, attempt, "failing", "The next tick fell due before the retry.", mark.rules, now)
            else:
                draft.log_dropped(attempt, "deferred", now)


def _take_backfill(schedule: Schedule) -> Attempt:
    span = schedule.backfills[0]
    schedule.backfills = drop_through((span,), span.first) + schedule.backfills[1:]
    previous = from_spec(span.timetable).at_or_before(span.first - 1, span.anchor)
    tz = zone_among([span], span.first, schedule.tz)
    return Attempt(span.first, schedule.args, previous, origin="backfill", cause="backfill", manual=True, tz=tz)


def _repeats_by_the_clock(schedule: Schedule) -> bool:
    """A last tick stays in its schedule's record, which would otherwise be gone before that tick could fail."""
    return bool(schedule.timetable) and schedule.next is not None and not from_spec(schedule.timetable).from_finish


def _spawn(draft: Draft, attempt: Attempt, now: int) -> None:
    """Give an overlapping tick a record of its own, in the commit that moves its schedule on."""
    parent = draft.schedule
    parent.overlaps = True
    attempt.previous = previous_tick(parent, attempt)
    attempt.not_before = now
    child = Schedule(tz=parent.tz, watermark=parent.watermark, state=parent.state, queue=(attempt,))
    draft.spawn += (Draft(draft.job, draft.tick_of(attempt).own_key, child).change(now),)
