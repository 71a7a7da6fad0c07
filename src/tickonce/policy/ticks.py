"""Which of a timetable's due ticks runs, and which are recorded as skipped."""

from typing import Final, NamedTuple

from msgspec.structs import replace

from tickonce.policy.draft import Draft
from tickonce.policy.formats import Attempt, Entry, Mark, Pause, SkipReason, Span
from tickonce.policy.records import Runnable, Schedule
from tickonce.policy.rules import Rules
from tickonce.policy.zones import zone_among
from tickonce.stores.contract import NEVER
from tickonce.timetables import Timetable, from_spec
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
    if first_pending(schedule) > horizon:
        return None
    if rules.missed == "all":
        if rules.lookback is not None:
            skip_through(draft, horizon - rules.lookback - 1, "lookback", mark.worker, now)
        tick = first_pending(schedule)
        if tick > horizon:
            return None
    else:
        tick = first_pending(schedule) if stored_tick else _newest_pending(schedule, horizon)
        reason = _reason_to_skip(schedule, mark, tick, horizon)
        if reason or tick != first_pending(schedule):
            obstacles = _pauses(mark.pauses + schedule.pauses) + _busy(schedule)
            obstacles += [Obstacle(mark.limited_since - 1, NEVER, "limited")] if mark.limited_since else []
            otherwise: SkipReason = "lookback" if reason == "lookback" else "missed"
            _skip_explained(draft, tick if reason else tick - 1, obstacles, otherwise, mark.worker, now)
        if reason:
            return None
    previous = schedule.previous if (schedule.previous or 0) < tick else None  # a backfill may have taken later ticks
    attempt = Attempt(tick, schedule.args, previous, schedule.delay)
    if schedule.owed:
        attempt.tz = zone_among(schedule.owed, tick, schedule.tz)
    _consume(schedule, tick)
    return attempt


def skip_overtaken(draft: Draft, rules: Rules, obstacles: list[Obstacle], worker: str, now: int) -> None:
    """As a hold or a long run ends, record the ticks that it has cost, since nothing would say why later."""
    schedule, horizon = draft.schedule, now - draft.schedule.delay
    if rules.missed != "all" and first_pending(schedule) <= horizon:
        newest = _newest_pending(schedule, horizon)
        is_too_late = rules.missed == "skip" and horizon - newest > rules.grace
        obstacles = [*obstacles, *_busy(schedule), *_pauses(draft.job_pauses + schedule.pauses)]
        _skip_explained(draft, newest if is_too_late else newest - 1, obstacles, "missed", worker, now)


def _pauses(pauses: tuple[Pause, ...]) -> list[Obstacle]:
    return [Obstacle(pause.since, pause.until, "paused") for pause in pauses]


def _busy(schedule: Schedule) -> list[Obstacle]:
    return [Obstacle(schedule.busy[0], schedule.busy[1] - 1, "busy")] if schedule.busy else []


def _skip_explained(
    draft: Draft, through: int, obstacles: list[Obstacle], otherwise: SkipReason, worker: str, now: int
) -> None:
    """Skip the pending ticks up to `through`, with a row for each stretch that has one reason."""
    delay = draft.schedule.delay
    while (due := first_pending(draft.schedule) + delay) <= through + delay:
        clear_until = min((each.since for each in obstacles if each.since >= due), default=NEVER)
        met = next((each for each in obstacles if each.since < due <= each.until), Obstacle(0, clear_until, otherwise))
        skip_through(draft, min(through, met.until - delay), met.reason, worker, now)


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


def skip_through(draft: Draft, through: int, reason: SkipReason, worker: str, now: int) -> None:
    """Record every pending tick up to `through` in one history row."""
    schedule = draft.schedule
    first = first_pending(schedule)
    if first > through:
        return
    count = sum(count_ticks(span) for span in pending_spans(schedule, through))
    last = _newest_pending(schedule, through)
    _consume(schedule, last)
    draft.log("skipped", first, now, Entry(0, "schedule", worker, None, ticks=count, last_tick=last, reason=reason))
    count_from_finish(schedule, now)


def count_from_finish(schedule: Runnable, now: int) -> None:
    """Start the countdown of an `every(..., from_finish=True)` whose tick is over."""
    if not isinstance(schedule, Schedule) or schedule.next is not None or not schedule.timetable:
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
    through, before = (sum(map(count_ticks, pending_spans(schedule, time - schedule.delay))) for time in (until, since))
    return through - before


def drop_through(spans: tuple[Span, ...], tick: int) -> tuple[Span, ...]:
    """What is left of these spans after `tick`."""
    left = []
    for span in spans:
        if span.first > tick:
            left.append(span)
        elif span.last > tick and (following := from_spec(span.timetable).after(tick, span.anchor)) is not None:
            left.append(replace(span, first=following))
    return tuple(left)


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
        schedule.owed = drop_through(schedule.owed, tick)
    if schedule.timetable and schedule.next is not None and schedule.next <= tick:
        timetable = from_spec(schedule.timetable)
        schedule.next = None if timetable.from_finish else _following(timetable, tick, schedule.anchor)
    if schedule.pauses:
        schedule.pauses = tuple(pause for pause in schedule.pauses if pause.until > tick + schedule.delay)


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
        if is_nearer and not is_arithmetic(timetable):
            return timetable.after(following, anchor)
    return following


def _reason_to_skip(schedule: Schedule, mark: Mark, tick: int, horizon: int) -> SkipReason | None:
    rules, due = mark.rules, tick + schedule.delay
    for pause in mark.pauses + schedule.pauses:
        if pause.since < due <= pause.until and not pause.is_downtime:
            return "paused"
    if rules.lookback is not None and horizon - tick > rules.lookback:
        return "lookback"
    if rules.missed == "skip":
        if schedule.busy is not None and schedule.busy[0] < due < schedule.busy[1]:
            return "busy"
        if min(horizon + schedule.delay, mark.limited_since or NEVER) - due > rules.grace:  # a limit uses up no grace
            return "missed"
    return None
