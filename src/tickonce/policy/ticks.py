"""Which of a timetable's due ticks runs, and which are recorded as skipped."""

from collections.abc import Iterable, Iterator
from functools import lru_cache
from itertools import chain
from typing import Final, NamedTuple

from msgspec.structs import replace

from tickonce.policy.draft import Draft
from tickonce.policy.formats import Attempt, Control, Entry, Failure, Mark, Origin, Pause, SkipReason, Span
from tickonce.policy.pauses import current
from tickonce.policy.periods import period_for
from tickonce.policy.records import Runnable, Schedule
from tickonce.policy.rules import Rules
from tickonce.policy.zones import zone_in
from tickonce.stores.contract import NEVER
from tickonce.timetables import Timetable, from_spec
from tickonce.timetables.new_holidays import earlier_time, has_rolled_back, is_put_off
from tickonce.timetables.timetable import is_arithmetic

_SHIFTED_BY: Final = 2 * 3_600_000
_ROLLED_BY: Final = 7 * 86_400_000


class Obstacle(NamedTuple):
    """What kept the ticks that fell due after `since`, and up to `until`, from starting."""

    since: int
    until: int
    reason: SkipReason


def take_tick(draft: Draft, mark: Mark, now: int, stored_tick: bool) -> Attempt | None:
    """Apply the job's `missed` policy to the ticks that are due, and return the one to run."""
    schedule, rules = draft.schedule, mark.rules
    horizon = now - schedule.delay
    if rules.missed == "all":
        if rules.lookback is not None:
            skip_through(draft, schedule.due_by(now - rules.lookback - 1), "lookback", rules, mark.worker, now)
        if mark.pauses and mark.edition >= 3:
            _skip_suspended(draft, mark, now)
        tick = first_pending(schedule)
        if tick > horizon:
            return None
    else:
        if (oldest := first_pending(schedule)) > horizon:
            return None
        tick = oldest if stored_tick else _newest_pending(schedule, horizon)
        reason = _reason_to_skip(schedule, mark, tick, now)
        if reason or tick != oldest:
            obstacles = _pauses(mark.pauses + schedule.pauses) + _busy(schedule)
            obstacles += [Obstacle(mark.limited_since - 1, NEVER, "limited")] if mark.limited_since else []
            obstacles.sort(key=lambda each: each.reason == "held")  # a hold only delays a tick that a pause may skip
            otherwise: SkipReason = "lookback" if reason == "lookback" else "missed"
            _skip_explained(draft, tick if reason else tick - 1, obstacles, otherwise, rules, mark.worker, now)
        if reason:
            return None
    attempt = first_attempt(schedule, schedule.span_of(tick), tick, rules)
    if (schedule.previous or NEVER) < tick:  # a backfill may be ahead of it
        attempt.previous = schedule.previous
    if schedule.delay or schedule.owed:
        attempt.delay = schedule.falls_due(tick) - tick
    _consume(schedule, tick)
    return attempt


def first_attempt(schedule: Schedule, span: Span, tick: int, rules: Rules) -> Attempt:
    """One of a span's ticks, with its own args, zone and period."""
    attempt = Attempt(tick, schedule.args_for(span), period=period_for(span, tick, rules))
    if span.timetable != schedule.timetable or span.was_owed:
        attempt.tz, attempt.was_owed = zone_in(span, tick, schedule.tz), span.was_owed
    return attempt


def _skip_suspended(draft: Draft, mark: Mark, now: int) -> None:
    """Skip the next ticks if they fell in a pause of the whole job that was ended with `catch_up=False`."""
    schedule = draft.schedule
    for pause in sorted(mark.pauses, key=lambda pause: pause.since):
        if pause.skips_all and pause.since < schedule.falls_due(first_pending(schedule)):
            skip_through(draft, schedule.due_by(pause.until), "paused", mark.rules, mark.worker, now)


def skip_overtaken(draft: Draft, rules: Rules, obstacles: list[Obstacle], worker: str, now: int) -> None:
    """As a hold or a long run ends, record the ticks that it has cost, since nothing would say why later."""
    schedule, horizon = draft.schedule, now - draft.schedule.delay
    if rules.missed != "all" and first_pending(schedule) <= horizon:
        newest = _newest_pending(schedule, horizon)
        is_too_late = rules.missed == "skip" and now - schedule.falls_due(newest) > rules.grace
        obstacles = [*obstacles, *_busy(schedule), *_pauses(draft.job_pauses + schedule.pauses)]
        _skip_explained(draft, newest if is_too_late else newest - 1, obstacles, "missed", rules, worker, now)


def remember_hold(schedule: Schedule, failure: Failure | None, rules: Rules, now: int) -> None:
    """If this failure's hold has just ended, keep its times for the ticks that it leaves, which may yet be skipped."""
    if failure is None or not failure.held or schedule.is_held or rules.missed == "all":
        return
    if ticks_between(schedule, failure.at - 1, now):
        schedule.pauses = (Pause(failure.at - 1, now, is_downtime=True, is_hold=True), *schedule.pauses)


def _pauses(pauses: tuple[Pause, ...]) -> list[Obstacle]:
    return [Obstacle(pause.since, pause.until, "held" if pause.is_hold else "paused") for pause in pauses]


def _busy(schedule: Schedule) -> list[Obstacle]:
    return [Obstacle(schedule.busy[0], schedule.busy[1] - 1, "busy")] if schedule.busy else []


def _skip_explained(
    draft: Draft, through: int, obstacles: list[Obstacle], otherwise: SkipReason, rules: Rules, worker: str, now: int
) -> None:
    """Skip the pending ticks up to `through`, with a row for each stretch that has one reason.

    Where several obstacles were in a tick's way, the first in the list gives the reason.
    """
    schedule = draft.schedule
    while (tick := first_pending(schedule)) <= through:
        due, until, reason = schedule.falls_due(tick), NEVER, otherwise
        for each in obstacles:
            if each.since < due <= each.until:
                until, reason = min(until, each.until), each.reason
                break
            if each.since >= due:
                until = min(until, each.since)
        skip_through(draft, min(through, max(tick, schedule.due_by(until))), reason, rules, worker, now)


def wake_for_retry(body: Runnable, attempt: Attempt, rules: Rules) -> None:
    """Unless `missed="all"`, a retry gives way to the next tick, and so wakes for that if it comes first."""
    if attempt.cause == "retry" and attempt.blocks_later_ticks:
        wait_until = attempt.wait_until or attempt.not_before
        attempt.not_before = wait_until if rules.missed == "all" else min(wait_until, body.next_tick_due)
        attempt.wait_until = wait_until if attempt.not_before < wait_until else 0


def next_run_after_pauses(schedule: Schedule, control: Control, job: str, rules: Rules, now: int) -> int:
    """When a paused schedule will next run, if each of its pauses ends by itself."""
    resumed = replace(schedule, pauses=())
    skipping = [each for each in map(current, (schedule.pauses, control.jobs.get(job, ()))) if each is not None]
    ends = [each.ends_at for each in (*skipping, current(control.everything)) if each is not None]
    if skipping and rules.missed != "all" and schedule.timetable and not from_spec(schedule.timetable).from_finish:
        since, until = min(each.since for each in skipping), max(each.ends_at for each in skipping)
        if until < NEVER and ticks_between(schedule, since, until - 1):
            take_pending(resumed, 0, schedule.due_by(until - 1))
    return max(resumed.due_at(now), *ends)


def previous_tick(body: Runnable, attempt: Attempt) -> int | None:
    """The tick before this one. The first tick of a schedule has to ask the timetable."""
    if (
        attempt.previous is not None
        or attempt.origin == "trigger"
        or not (isinstance(body, Schedule) and body.timetable)
    ):
        return attempt.previous
    return from_spec(body.timetable).at_or_before(attempt.tick - 1, body.anchor)


def first_pending(schedule: Schedule) -> int:
    """The earliest tick of a repeating timetable that is neither started nor skipped."""
    if schedule.owed:
        return schedule.owed[0].first
    return schedule.next if schedule.timetable and schedule.next is not None else NEVER


def skip_through(draft: Draft, through: int, reason: SkipReason, rules: Rules, worker: str, now: int) -> None:
    """Record every pending tick up to `through` as skipped."""
    schedule = draft.schedule
    if spans := pending_spans(schedule, through):
        log_skipped(draft, spans, reason, rules, worker, now)
        _consume(schedule, spans[-1].last)
        count_from_finish(schedule, now)


def skip_between(draft: Draft, since: int, until: int, reason: SkipReason, rules: Rules, now: int) -> None:
    """The same for the ticks that fell due after `since`. Earlier ones stay owed."""
    schedule = draft.schedule
    start, end = schedule.due_by(since) + 1, schedule.due_by(until)
    if spans := list(clipped(pending_spans(schedule, end), start, end)):
        log_skipped(draft, spans, reason, rules, "", now)
        take_pending(schedule, start, end)
        count_from_finish(schedule, now)


def log_skipped(
    draft: Draft,
    spans: list[Span],
    reason: SkipReason,
    rules: Rules,
    worker: str,
    now: int,
    origin: Origin = "schedule",
) -> None:
    """Write a row for each span. A tick between two of them may have run, so one row for all would hide it."""
    for span in spans:
        entry = Entry(0, origin, worker, None, origin=origin, reason=reason, period=period_for(span, span.first, rules))
        entry.ticks, entry.last_tick, entry.tz = count_ticks(span), span.last, from_spec(span.timetable).tz or ""
        draft.log("skipped", span.first, now, entry)


def take_pending(schedule: Schedule, start: int, end: int) -> list[Span]:
    """Remove the pending ticks from `start` to `end`, and return them. Earlier ones stay owed."""
    if taken := list(clipped(pending_spans(schedule, end), start, end)):
        make_owed(schedule, end)
        schedule.owed = outside(schedule.owed, start, end)
        schedule.previous = max(schedule.previous or 0, taken[-1].last)
    return taken


def make_owed(schedule: Schedule, through: int) -> None:
    """Set the timetable's pending ticks up to a time apart from it, so that an edit leaves them as they are."""
    if schedule.timetable and schedule.next is not None and schedule.next <= through:
        timetable = from_spec(schedule.timetable)
        schedule.owed += (pending_spans(schedule, through)[-1],)
        schedule.next = None if timetable.from_finish else timetable.after(through, schedule.anchor)


def outside(spans: Iterable[Span], start: int, end: int) -> tuple[Span, ...]:
    """What is left of these spans without their ticks from `start` to `end`."""
    parts = ((*clipped([span], 0, start - 1), *clipped([span], end + 1, NEVER)) for span in spans)
    return tuple(chain.from_iterable(parts))


def clipped(spans: Iterable[Span], start: int, end: int) -> Iterator[Span]:
    """The parts of these spans from `start` to `end`."""
    for span in spans:
        if span.first <= end and start <= span.last:
            first = span.first if span.first >= start else from_spec(span.timetable).after(start - 1, span.anchor)
            if first is not None and first <= min(end, span.last):
                yield replace(span, first=first, last=max(first, _last_tick(span, end)))


def count_from_finish(schedule: Runnable, now: int) -> None:
    """Start the countdown of an `every(..., from_finish=True)` whose tick is over."""
    if not isinstance(schedule, Schedule) or schedule.next is not None or schedule.owed or not schedule.timetable:
        return
    if any(attempt is not None and attempt.blocks_later_ticks for attempt in (schedule.running, *schedule.queue)):
        return
    timetable = from_spec(schedule.timetable)
    if timetable.from_finish and (following := timetable.after(now, schedule.anchor)) is not None:
        schedule.next = max(following, (schedule.previous or 0) + 1)  # two ticks never share an id


def pending_spans(schedule: Schedule, through: int) -> list[Span]:
    """The pending ticks up to `through`, oldest first."""
    spans = [*schedule.owed]
    if schedule.timetable and schedule.next is not None:
        spans.append(Span(schedule.timetable, schedule.anchor, schedule.next, NEVER))
    return [replace(span, last=_last_tick(span, through)) for span in spans if span.first <= through]


def count_ticks(span: Span) -> int:
    return 1 if span.first == span.last else 1 + from_spec(span.timetable).count(span.first, span.last, span.anchor)


def ticks_between(schedule: Schedule, since: int, until: int) -> int:
    """How many pending ticks fell due after `since`, up to `until`."""
    through, before = (sum(map(count_ticks, pending_spans(schedule, schedule.due_by(time)))) for time in (until, since))
    return through - before


def _last_tick(span: Span, through: int) -> int:
    if span.last <= through:
        return span.last
    # `first` may lie off the timetable, where `release` named it.
    return max(span.first, from_spec(span.timetable).at_or_before(through, span.anchor) or 0)


def _newest_pending(schedule: Schedule, through: int) -> int:
    if not schedule.owed and schedule.next is not None:  # the usual case: one tick, on time
        following = from_spec(schedule.timetable).after(schedule.next, schedule.anchor)
        if following is None or following > through:
            return schedule.next
    return pending_spans(schedule, through)[-1].last


def _consume(schedule: Schedule, tick: int) -> None:
    schedule.previous = max(tick, schedule.previous or 0)
    if schedule.owed:
        schedule.owed = tuple(clipped(schedule.owed, tick + 1, NEVER))
    if schedule.timetable and schedule.next is not None and schedule.next <= tick:
        timetable = from_spec(schedule.timetable)
        if timetable.names_times and not timetable.search.counts_from_anchor and tick != schedule.anchor:
            schedule.next = _following_for_any_key(schedule.timetable, tick)
        else:
            schedule.next = None if timetable.from_finish else _following(timetable, tick, schedule.anchor)
    if schedule.pauses:
        schedule.pauses = tuple(pause for pause in schedule.pauses if pause.until > tick + schedule.delay)


def move_off_new_holiday(schedule: Schedule) -> bool:
    """Holidays that have since been announced may drop the stored tick, or move it later. Say whether they have."""
    timetable, tick = from_spec(schedule.timetable), schedule.next
    if tick is None or tick == schedule.anchor or not is_put_off(timetable, tick):  # `release` sets the anchor
        return False
    schedule.next = timetable.after(tick, schedule.anchor)
    return True


def bring_forward(schedule: Schedule, now: int) -> bool:
    """The same for holidays that move the stored tick earlier. It runs at once if its new time is past."""
    tick = schedule.next
    if not schedule.timetable or tick is None or tick <= now or tick == schedule.anchor:
        return False
    moved = earlier_time(from_spec(schedule.timetable), tick, schedule.anchor)
    taken = (schedule.previous or 0, schedule.remembered_through, *(span.last for span in schedule.owed))
    if moved is None or moved <= max(schedule.anchor, *taken):
        return False
    schedule.next = moved
    if moved <= now:
        make_owed(schedule, moved)
        schedule.owed[-1].moved_at = now
    return True


@lru_cache(maxsize=8192)
def _following_for_any_key(spec: str, tick: int) -> int | None:
    """Tenants that share a timetable ask the same thing, if the answer does not depend on when each was stored."""
    return _following(from_spec(spec), tick, 0)


def _following(timetable: Timetable, tick: int, anchor: int) -> int | None:
    """New zone rules or a new holiday may have moved a stored tick later, where it must not run a second time."""
    following = timetable.after(tick, anchor)
    if following is None or tick == anchor or not timetable.names_times:  # `release` sets the anchor to its tick
        return following
    if following - tick <= (_ROLLED_BY if timetable.filters.rolling else _SHIFTED_BY):
        before = timetable.at_or_before(tick, anchor)
        is_nearer = before is None or (
            before != tick and (timetable.filters.rolling or following - tick < tick - before)
        )
        if is_nearer and not is_arithmetic(timetable) and not has_rolled_back(timetable, tick):
            return timetable.after(following, anchor)
    return following


def _reason_to_skip(schedule: Schedule, mark: Mark, tick: int, now: int) -> SkipReason | None:
    rules, due = mark.rules, schedule.falls_due(tick)
    for pause in mark.pauses + schedule.pauses:
        if pause.since < due <= pause.until and not pause.is_downtime:
            return "paused"
    if rules.lookback is not None and now - due > rules.lookback:
        return "lookback"
    if rules.missed == "skip":
        if schedule.busy is not None and schedule.busy[0] < due < schedule.busy[1]:
            return "busy"
        if min(now, mark.limited_since or NEVER) - due > rules.grace:  # a limit uses up no grace
            return "missed"
    return None
