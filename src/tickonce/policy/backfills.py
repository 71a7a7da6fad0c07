"""Running a timetable's past ticks again, or for the first time."""

from collections import Counter
from collections.abc import Callable, Container, Iterable, Iterator, Sequence
from itertools import groupby, islice
from typing import Final, NamedTuple

from msgspec.structs import replace

from tickonce.errors import InvalidValue
from tickonce.policy import periods
from tickonce.policy.draft import Draft
from tickonce.policy.formats import Attempt, Failure, SkipReason, Span
from tickonce.policy.records import Body, Schedule
from tickonce.policy.rules import Rules
from tickonce.policy.ticks import (
    clipped,
    count_ticks,
    first_attempt,
    first_pending,
    log_skipped,
    outside,
    pending_spans,
    take_pending,
)
from tickonce.stores.contract import NEVER
from tickonce.timetables import Period, from_spec
from tickonce.timetables.tick_periods import first_tick_from, tick_for

MAX_BACKFILL: Final = 100_000
MAX_BACKFILL_SPANS: Final = 5_000


class Known(NamedTuple):
    """What the history and a key's other records say of its ticks."""

    succeeded: Container[str | int] | None
    """The purpose and the time of each tick that has, or None for a rerun. See `periods.purpose`."""
    failures: Sequence[Failure]
    """Those that are unresolved."""
    overlapping: Sequence[Attempt]


def time_range(draft: Draft, start: int | Period, end: int | Period) -> tuple[int, int]:
    """A period stands for the ticks that are for it, in the schedule's zone and wherever `roll` has moved them."""
    schedule = draft.schedule
    if not schedule.timetable or from_spec(schedule.timetable).from_finish:
        raise InvalidValue(f"Job {draft.job!r} has no fixed past ticks for key {draft.key!r}. Use trigger instead.")

    def first_tick(period: Period) -> int:
        tick = first_tick_from(from_spec(schedule.timetable), period, schedule.anchor)
        return NEVER if tick is None else tick

    first = first_tick(start) if isinstance(start, Period) else start
    last = first_tick(Period(end.unit, end.end)) - 1 if isinstance(end, Period) else end
    return first, last


def backfill(draft: Draft, start: int, end: int, known: Known, rules: Rules, now: int) -> list[int]:
    """Queue the timetable's past ticks from `start` to `end`, except those whose work is done or on its way."""
    schedule = draft.schedule
    end = min(end, now)
    asked = _not_pending(schedule, start, end)
    is_left_out = _done_or_coming(schedule, known, rules) if asked else lambda tick: False
    taken = take_pending(schedule, start, end) if _is_held_back(draft, rules, now) else []
    _check_backfill_size(sum(map(count_ticks, (*asked, *taken, *schedule.backfills))), MAX_BACKFILL, "ticks")
    spans = [part for span in asked for part in _stretches(span, is_left_out)]
    spans += (replace(span, was_owed=True) for span in taken)
    if not spans:
        return []
    spans.sort(key=lambda span: span.first)
    spans = [replace(span, backfill=(spans[0].first, spans[-1].last)) for span in spans]
    schedule.backfills += _past_the_hold(schedule, spans, now)
    _check_backfill_size(len(schedule.backfills), MAX_BACKFILL_SPANS, "separate gaps")
    periods.remember(schedule, periods.period_for(spans[-1], spans[-1].last, rules), spans[-1].last)
    return [tick for span in spans for tick in walk(span)]


def _not_pending(schedule: Schedule, start: int, end: int) -> list[Span]:
    """The timetable's ticks in a range, up to the last that has been started or skipped."""
    first = from_spec(schedule.timetable).after(start - 1, schedule.anchor)
    if first is None:
        return []
    whole, last = Span(schedule.timetable, schedule.anchor, first, NEVER), first_pending(schedule) - 1
    if schedule.owed:  # an earlier backfill may have taken later ticks from among them
        last = max(last, schedule.previous or 0)
    return list(clipped([whole], start, min(end, last)))


def _done_or_coming(schedule: Schedule, known: Known, rules: Rules) -> Callable[[int], bool]:
    timetable = from_spec(schedule.timetable)

    def purpose_of(each: Attempt | Failure) -> str | int:
        return periods.purpose(timetable, rules, each.tick, each.tz, each.period)

    attempts = filter(None, (schedule.running, *schedule.queue, *known.overlapping))
    coming = {value for each in attempts if each.origin != "trigger" for value in (each.tick, purpose_of(each))}
    for span in (*schedule.owed, *schedule.backfills):
        for tick in islice(walk(span), MAX_BACKFILL):
            period, tz = periods.period_for(span, tick, rules), from_spec(span.timetable).tz
            coming |= {tick, periods.purpose(timetable, rules, tick, tz or "", period)}
    failed = {each.tick: purpose_of(each) for each in known.failures if each.origin != "trigger"}
    to_be_retried = set(failed.values())

    def is_left_out(tick: int) -> bool:
        purpose = periods.purpose(timetable, rules, tick)
        has_id_of_another_failure = failed.get(tick, purpose) != purpose  # which its success would end
        if tick in coming or purpose in coming or has_id_of_another_failure:
            return True
        if (done := known.succeeded) is None:
            return False
        return tick in done or (tick not in failed and (purpose in done or purpose in to_be_retried))

    return is_left_out


def is_period_coming(body: Body, period: str) -> bool:
    """Whether a tick for this period runs, waits for an attempt, or waits in a backfill."""
    if any(attempt.period == period for attempt in (body.running, *body.queue) if attempt):
        return True
    for span in body.backfills if isinstance(body, Schedule) else ():
        if within([span], tick_for(from_spec(span.timetable), Period.parse(period), span.anchor) or 0):
            return True
    return False


def take_backfill(schedule: Schedule, rules: Rules) -> Attempt:
    span, tick = schedule.backfills[0], schedule.backfills[0].first
    schedule.backfills = (*clipped([span], tick + 1, NEVER), *schedule.backfills[1:])
    previous = from_spec(span.timetable).at_or_before(tick - 1, span.anchor)
    attempt = first_attempt(schedule, span, tick, rules)
    return replace(attempt, previous=previous, origin="backfill", cause="backfill", manual=True)


def drop_backfills(draft: Draft, start: int, end: int, reason: SkipReason, rules: Rules, now: int) -> int:
    """Take the ticks in a range out of the backfills, and return how many.

    A backfill's own range takes only that one.
    Ticks that were owed are owed again, and the others get a row for each stretch.
    """
    schedule = draft.schedule
    others = tuple(span for span in schedule.backfills if span.backfill != (start, end))
    if spans := [span for span in schedule.backfills if span.backfill == (start, end)]:
        schedule.backfills = others
    else:
        spans, schedule.backfills = list(clipped(others, start, end)), outside(others, start, end)
    for span in spans:
        if span.was_owed:
            owed = (*schedule.owed, replace(span, backfill=None, was_owed=False))
            schedule.owed = tuple(sorted(owed, key=lambda each: each.first))
        else:
            log_skipped(draft, [span], reason, rules, "", now, "backfill")
    return sum(map(count_ticks, spans))


def ticks_left(schedule: Schedule) -> dict[tuple[int, int], int]:
    """How many ticks each backfill has left, by its range. Those that an earlier release queued count as one."""
    left, spans = Counter[tuple[int, int]](), schedule.backfills
    whole = min((span.first for span in spans), default=0), max((span.last for span in spans), default=0)
    for span in spans:
        left[span.backfill or whole] += count_ticks(span)
    return left


def can_be_cancelled(attempt: Attempt) -> bool:
    """A takeover has half-done work to finish, and a retry that a person asked for is no part of the backfill."""
    is_asked_for = attempt.cause == "retry" and attempt.manual
    return attempt.origin == "backfill" and attempt.cause != "takeover" and not (is_asked_for or attempt.was_owed)


def within(spans: Iterable[Span], tick: int) -> bool:
    return any(span.first <= tick <= span.last for span in spans)


def _past_the_hold(schedule: Schedule, spans: list[Span], now: int) -> tuple[Span, ...]:
    """A tick that holds the backfills back would wait behind itself, so it goes in the queue. Returns the others."""
    failure = schedule.failure
    if failure is None or not failure.held or failure.origin != "backfill":
        return tuple(spans)
    if any(failure.tick in walk(span) for span in spans):
        again = Attempt(failure.tick, schedule.args, origin="backfill", cause="backfill", not_before=now, manual=True)
        schedule.queue += (replace(again, tz=failure.tz, period=failure.period),)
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
