"""Running a timetable's past ticks again, or for the first time."""

from collections.abc import Callable, Container, Iterable, Iterator
from itertools import groupby, islice
from typing import Final

from msgspec.structs import replace

from tickonce.errors import InvalidValue
from tickonce.policy.draft import Draft
from tickonce.policy.formats import Attempt, Entry, SkipReason, Span
from tickonce.policy.records import Schedule
from tickonce.policy.rules import Rules
from tickonce.policy.stand_ins import local_time, stand_ins
from tickonce.policy.ticks import count_ticks, first_pending, pending_spans
from tickonce.stores.contract import NEVER
from tickonce.timetables import from_spec

MAX_BACKFILL: Final = 100_000
MAX_BACKFILL_SPANS: Final = 5_000


def backfill(draft: Draft, start: int, end: int, left_out: Container[int], rules: Rules, now: int) -> list[int]:
    """Queue the timetable's past ticks from `start` to `end`, except those left out or already on their way."""
    schedule = draft.schedule
    if not schedule.timetable or from_spec(schedule.timetable).from_finish:
        raise InvalidValue(f"Job {draft.job!r} has no fixed past ticks for key {draft.key!r}. Use trigger instead.")
    first, end = from_spec(schedule.timetable).after(start - 1, schedule.anchor), min(end, now)
    past = min(end, first_pending(schedule) - 1)
    asked = [Span(schedule.timetable, schedule.anchor, first, past)] if first is not None and first <= past else []
    if (owed := schedule.owed) and first is not None:  # an earlier backfill may have left gaps in them
        older = max((span.last for span in owed if span.timetable != schedule.timetable), default=owed[0].first)
        onward = Span(schedule.timetable, schedule.anchor, first, NEVER)
        asked += _clipped([onward], older + 1, min(end, schedule.previous or 0))
    taken = _take_pending(schedule, start, end, now) if _is_held_back(draft, rules, now) else []
    _check_backfill_size(sum(map(count_ticks, (*asked, *taken, *schedule.backfills))), MAX_BACKFILL, "ticks")
    attempts = [each for each in (*schedule.queue, schedule.running) if each and each.origin != "trigger"]
    coming = {tick for span in schedule.backfills for tick in walk(span)} | {each.tick for each in attempts}
    if asked:
        coming |= _stood_in_for(schedule, attempts, (*owed, *taken, *schedule.backfills))
    coming.update(tick for span in (asked if owed else ()) for tick in walk(span) if within(owed, tick))
    spans = [part for span in asked for part in _stretches(span, lambda tick: tick in left_out or tick in coming)]
    spans = sorted(spans + taken, key=lambda span: span.first)
    schedule.backfills += _past_the_hold(schedule, spans, now)
    _check_backfill_size(len(schedule.backfills), MAX_BACKFILL_SPANS, "separate gaps")
    return [tick for span in spans for tick in walk(span)]


def _stood_in_for(schedule: Schedule, attempts: Iterable[Attempt], spans: Iterable[Span]) -> set[int]:
    timetable = from_spec(schedule.timetable)
    times = {each.tick: local_time(timetable, each.tick, each.tz) for each in attempts}
    for span in spans:
        if span.timetable != schedule.timetable or span.first == span.last:  # a lone one may have been put off
            times |= {tick: local_time(from_spec(span.timetable), tick) for tick in islice(walk(span), MAX_BACKFILL)}
    return stand_ins(timetable, schedule.anchor, times)


def drop_backfills(draft: Draft, now: int, reason: SkipReason) -> int:
    """Drop the ticks that have not started, with a row for each stretch of them, and return how many."""
    spans, draft.schedule.backfills = draft.schedule.backfills, ()
    for span in spans:
        entry = Entry(0, "backfill", "", None, origin="backfill", ticks=count_ticks(span), last_tick=span.last)
        draft.log("skipped", span.first, now, replace(entry, reason=reason))
    return sum(map(count_ticks, spans))


def can_be_cancelled(attempt: Attempt) -> bool:
    """A takeover has half-done work to finish, and a retry that a person asked for is no part of the backfill."""
    is_asked_for = attempt.cause == "retry" and attempt.manual
    return attempt.origin == "backfill" and attempt.cause != "takeover" and not is_asked_for


def within(spans: Iterable[Span], tick: int) -> bool:
    return any(span.first <= tick <= span.last for span in spans)


def _past_the_hold(schedule: Schedule, spans: list[Span], now: int) -> tuple[Span, ...]:
    """A tick that holds the backfills back would wait behind itself, so it goes in the queue. Returns the others."""
    failure = schedule.failure
    if failure is None or not failure.held or failure.origin != "backfill":
        return tuple(spans)
    if any(failure.tick in walk(span) for span in spans):
        again = Attempt(failure.tick, schedule.args, origin="backfill", cause="backfill", not_before=now, manual=True)
        schedule.queue += (replace(again, tz=failure.tz),)
    return tuple(part for span in spans for part in _stretches(span, lambda tick: tick == failure.tick))


def _is_held_back(draft: Draft, rules: Rules, now: int) -> bool:
    """Whether some of its pending ticks are not about to run."""
    schedule = draft.schedule
    pauses, due = schedule.pauses + draft.job_pauses, first_pending(schedule) + schedule.delay
    if schedule.is_held or any(due <= pause.until for pause in pauses):
        return True
    if rules.missed == "all":
        return rules.lookback is not None and due < now - rules.lookback
    return due < now - rules.grace or sum(map(count_ticks, pending_spans(schedule, now))) > 1


def _take_pending(schedule: Schedule, start: int, end: int, now: int) -> list[Span]:
    """Remove the pending ticks from `start` to `end`, so that they run as the backfill's alone."""
    due = pending_spans(schedule, now)
    if not (taken := list(_clipped(due, start, end))):
        return []
    if schedule.next is not None and schedule.next <= now:
        schedule.next = from_spec(schedule.timetable).after(now, schedule.anchor)
    earlier = tuple(_clipped(due, 0, start - 1))
    schedule.owed = (*earlier, *_clipped(due, end + 1, now))
    schedule.previous = max(schedule.previous or 0, taken[-1].last)
    return taken


def _clipped(spans: Iterable[Span], start: int, end: int) -> Iterator[Span]:
    for span in spans:
        timetable = from_spec(span.timetable)
        first = span.first if span.first >= start else timetable.after(start - 1, span.anchor)
        if first is not None and first <= min(end, span.last):
            last = span.last if span.last <= end else max(first, timetable.at_or_before(end, span.anchor) or 0)
            yield replace(span, first=first, last=last)


def _stretches(span: Span, is_left_out: Callable[[int], bool]) -> Iterator[Span]:
    for left_out, ticks in groupby(walk(span), is_left_out):
        if not left_out:
            stretch = list(ticks)
            yield replace(span, first=stretch[0], last=stretch[-1])


def _check_backfill_size(size: int, limit: int, what: str) -> None:
    if size > limit:
        raise InvalidValue(
            f"The backfill would queue {size:,} {what}, and the limit is {limit:,}. Use a shorter range."
        )


def walk(span: Span) -> Iterator[int]:
    timetable = from_spec(span.timetable)
    tick: int | None = span.first
    while tick is not None and tick <= span.last:
        yield tick
        tick = timetable.after(tick, span.anchor)
