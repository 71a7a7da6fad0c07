"""How policy's types are spelt in the store.

Released workers read and write the same records, so some spellings are odd. They are all here, and no other module
tells a record's kind from its key. Read "Stored formats" in docs/architecture.md before changing one.
"""

from collections.abc import Callable
from functools import lru_cache
from operator import attrgetter
from typing import Final

from msgspec import Raw, Struct, field, json
from msgspec.structs import asdict, replace

from tickonce.errors import InvalidValue
from tickonce.policy import pauses
from tickonce.policy.formats import (
    NEWEST_ARGS,
    NO_STATE,
    Attempt,
    Control,
    Entry,
    Failure,
    Mark,
    Pause,
    Plan,
    Request,
    Span,
    Stored,
)
from tickonce.policy.names import SEPARATOR, TRIGGER, Tick
from tickonce.policy.records import Body, EarlierFailure, Erased, Letter, OwnTick, Report, Runnable, Schedule, Steps
from tickonce.policy.rules import Rules
from tickonce.stores.contract import NEVER, Record, Row
from tickonce.values.payloads import UNDECODABLE

FORMAT: Final = 1

_encode: Final = json.Encoder().encode

# Keys. A schedule's other records have its key, a tab and then a sign of their kind, so they sort just after it.

_LETTER: Final = " "
_FAILURE: Final = "!"


def schedule_key(record_key: str) -> str:
    """The key as users know it, which all records of one schedule share."""
    return record_key.partition(SEPARATOR)[0]


def is_schedule(record: Record) -> bool:
    return SEPARATOR not in record.key


def others_prefix(key: str) -> str:
    return key + SEPARATOR


def letters_prefix(key: str) -> str:
    return key + SEPARATOR + _LETTER


def failures_prefix(key: str) -> str:
    return key + SEPARATOR + _FAILURE


def before_own_ticks(key: str) -> str:
    """Sorts after a schedule's letters and earlier failures, and before its ticks' own records."""
    return key + SEPARATOR + chr(ord(_FAILURE) + 1)


def letter_key(key: str, token: int, tick: int) -> str:
    """Letters sort by their runs' tokens. A token is a time in microseconds, and grows even if the clock goes back."""
    return f"{letters_prefix(key)}{token // 1000:015}.{token}.{tick}"


def own_key(tick: Tick) -> str:
    """The key of a tick's own record, and of its report."""
    return f"{others_prefix(tick.key)}{tick.at}{TRIGGER if tick.triggered else ''}"


def failure_key(tick: Tick) -> str:
    return f"{failures_prefix(tick.key)}{tick.at}{TRIGGER if tick.triggered else ''}"


# Bodies. Every kind of record is stored in the shape of a schedule.


class _Stored(Schedule):
    failure: Failure | None = field(default=None, name="trouble")
    has_other_records: bool = field(default=False, name="overlaps")
    saved: bool = False
    pinned: bool = False
    timed_pause: bool = False
    """Release 0.2.0 looks for the end of a pause only where this is set."""
    format: int = FORMAT


_decode_stored: Final = json.Decoder(_Stored).decode

SIGNS_OF_STATUS: Final = {"paused": '"pauses"', "held": '"held"', "retrying": '"retry"'}
"""Text that the body of a schedule with this status must have, which spares a search from decoding the others."""

SIGN_OF_HOLIDAYS: Final = "holidays="
"""The same for a schedule whose timetable has holidays."""


def new_schedule() -> Schedule:
    """An empty schedule that can be written without being copied first."""
    return _Stored()


def read_body(record_key: str, text: str) -> tuple[Body, bool]:
    """Return the body, and whether it was written under the present lease and so says itself what is running."""
    stored = _decode_stored(text)
    if stored.format != FORMAT:
        raise InvalidValue(f"it has format {stored.format}, and this release reads format {FORMAT}")
    if stored.pauses:
        stored = _with_newer_fields_read(stored)
        stored.pauses = _read_pauses(stored.pauses)
    if stored.failure:
        error, _, period = stored.failure.error.partition(_BEFORE_PERIOD)
        stored.failure.error, stored.failure.period = error, period
    if stored.running or stored.queue or stored.steps:
        stored = _with_attempts(stored, _read_attempt)
    return _as_its_kind(record_key, stored) if SEPARATOR in record_key else stored, stored.pinned


def _as_its_kind(record_key: str, stored: _Stored) -> Body:
    suffix, steps = record_key.partition(SEPARATOR)[2], stored.steps
    if suffix.startswith(_LETTER):
        return Letter(steps.waiting[0], stored.tz, steps.keep_until, steps.has_letters) if steps else Erased()
    if suffix.startswith(_FAILURE):
        if stored.failure is None:
            return Erased()
        keep_until = steps.keep_until if steps else None
        return EarlierFailure(stored.failure, stored.args, stored.tz, stored.timetable, keep_until)
    if stored.previous is None or stored.has_work:
        return OwnTick(**{name: getattr(stored, name) for name in Runnable.__struct_fields__}, has_saved=stored.saved)
    attempt = Attempt(stored.previous, stored.args, origin="trigger" if suffix.endswith(TRIGGER) else "schedule")
    has_succeeded = stored.watermark == stored.previous
    return Report(attempt, stored.tz, has_succeeded, stored.failure, stored.state if stored.saved else None)


def write_body(body: Body, *, is_leased: bool) -> str:
    stored = body if type(body) is _Stored else _as_stored(body)
    if is_leased or stored.pinned or stored.timed_pause:
        stored.pinned, stored.timed_pause = is_leased, False
    if stored.pauses:
        has_an_end = pauses.ends_at(stored.pauses) < NEVER
        stored = replace(stored, pauses=_stored_pauses(stored.pauses), timed_pause=has_an_end)
    if (
        stored.owed
        or stored.backfills
        or stored.last_periods
        or stored.remembered_through
        or stored.last_once is not None
        or stored.traceparent
    ):
        stored = _with_newer_fields_stored(stored)
    if (failure := stored.failure) and failure.period:
        stored = replace(
            stored, failure=replace(failure, error=failure.error + _BEFORE_PERIOD + failure.period, period="")
        )
    if stored.running or stored.queue or stored.steps:
        stored = _with_attempts(stored, _stored_attempt)
    return _encode(stored).decode()


def _as_stored(body: Body) -> _Stored:
    match body:
        case Schedule():
            return _Stored(**asdict(body))
        case OwnTick():
            return _Stored(**{name: getattr(body, name) for name in Runnable.__struct_fields__}, saved=body.has_saved)
        case EarlierFailure():
            steps = None if body.keep_until is None else Steps(keep_until=body.keep_until)
            return _Stored(failure=body.failure, args=body.args, tz=body.tz, timetable=body.timetable, steps=steps)
        case Letter():
            return _Stored(tz=body.tz, steps=Steps((body.step,), (), body.has_to_wait, body.keep_until))
        case Report():
            stored = _Stored(previous=body.attempt.tick, args=body.attempt.args, tz=body.tz, failure=body.failure)
            stored.watermark = body.attempt.tick if body.has_succeeded else None
            stored.saved, stored.state = body.state is not None, NO_STATE if body.state is None else body.state
            return stored
        case Erased():
            return _Stored()


# Release 0.2.0 refuses a record that has a field which it does not know, and would leave it unrun after a rollback. So
# newer fields travel inside older ones that it carries along:
# - A schedule's are JSON in the reason of a pause that began and ended in 1970. That release drops it at the next tick.
# - An attempt's are JSON in one more pair of its route, after a tab.
# - A failure's period is a second line of its error.


class _NewerInSpan(Struct, omit_defaults=True):
    args: Raw = NEWEST_ARGS
    moved_at: int = 0
    period: str = ""
    backfill: tuple[int, int] | None = None
    was_owed: bool = False


class _NewerInSchedule(Struct, omit_defaults=True):
    last_periods: tuple[str, ...] = ()
    remembered_through: int = 0
    last_once: int | None = None
    traceparent: str = ""
    spans: dict[int, _NewerInSpan] = {}
    """By their last ticks."""


class _NewerInAttempt(Struct, omit_defaults=True):
    period: str = ""
    wait_until: int = 0
    was_owed: bool = False
    failed_before: bool = False
    first_call: int = 0
    traceparent: str = ""


_BEFORE_PERIOD: Final = "\n"
_newer_in_span: Final = attrgetter(*_NewerInSpan.__struct_fields__)
_newer_in_attempt: Final = attrgetter(*_NewerInAttempt.__struct_fields__)


def _with_newer_fields_read(stored: _Stored) -> _Stored:
    if stored.pauses[0].until:
        return stored
    newer = json.decode(stored.pauses[0].reason, type=_NewerInSchedule)
    return _with_newer_fields(replace(stored, pauses=stored.pauses[1:]), newer)


def _with_newer_fields_stored(stored: _Stored) -> _Stored:
    spans = {span.last: _NewerInSpan(*_newer_in_span(span)) for span in (*stored.owed, *stored.backfills)}
    spans = {last: fields for last, fields in spans.items() if fields != _NewerInSpan()}
    newer = _NewerInSchedule(
        stored.last_periods, stored.remembered_through, stored.last_once, stored.traceparent, spans
    )
    if newer == _NewerInSchedule():
        return stored
    carrier = Pause(0, 0, _encode(newer).decode())
    return _with_newer_fields(replace(stored, pauses=(carrier, *stored.pauses)), _NewerInSchedule())


def _with_newer_fields(stored: _Stored, newer: _NewerInSchedule) -> _Stored:
    def filled(spans: tuple[Span, ...]) -> tuple[Span, ...]:
        return tuple(replace(span, **asdict(newer.spans.get(span.last, _NewerInSpan()))) for span in spans)

    own = {name: value for name, value in asdict(newer).items() if name != "spans"}
    return replace(stored, owed=filled(stored.owed), backfills=filled(stored.backfills), **own)


def _with_attempts(stored: _Stored, convert: Callable[[Attempt], Attempt]) -> _Stored:
    steps = stored.steps and replace(stored.steps, waiting=tuple(map(convert, stored.steps.waiting)))
    running = stored.running and convert(stored.running)
    return replace(stored, running=running, queue=tuple(map(convert, stored.queue)), steps=steps)


def _read_attempt(stored: Attempt) -> Attempt:
    route = dict(stored.route)
    if (newer := route.pop(SEPARATOR, None)) is None:
        return stored
    return replace(stored, route=tuple(route.items()), **_read_newer_in_attempt(newer))


@lru_cache(maxsize=1024)
def _read_newer_in_attempt(text: str) -> dict[str, object]:
    return asdict(json.decode(text, type=_NewerInAttempt))


def _stored_attempt(attempt: Attempt) -> Attempt:
    if not any(values := _newer_in_attempt(attempt)):
        return attempt
    pair = SEPARATOR, _encode(_NewerInAttempt(*values)).decode()
    return replace(attempt, route=(*attempt.route, pair), **asdict(_NewerInAttempt()))


# Pauses have only `since`, `until` and `reason` in the store. One that ends by itself has its end between two tabs,
# before its reason. One that counts as downtime has no length, and its true start as its reason. One whose
# ticks are all skipped has a tab as its reason.


def _read_pauses(stored: tuple[Pause, ...]) -> tuple[Pause, ...]:
    return tuple(map(_read_pause, stored))


def _read_pause(stored: Pause) -> Pause:
    if stored.since == stored.until and stored.reason.isdecimal():
        return Pause(int(stored.reason), stored.until, is_downtime=True)
    match stored.reason.split(SEPARATOR):
        case ["", ""]:
            return Pause(stored.since, stored.until, skips_all=True)
        case ["held", since] if since.isdecimal():
            return Pause(int(since), stored.until, is_downtime=True, is_hold=True)
        case ["", end, reason] if end.isdecimal():
            return Pause(stored.since, stored.until, reason, ends_at=int(end))
    return stored


def _stored_pauses(own: tuple[Pause, ...]) -> tuple[Pause, ...]:
    return tuple(map(_stored_pause, own))


def _stored_pause(pause: Pause) -> Pause:
    if pause.is_downtime:
        return Pause(pause.until, pause.until, f"held{SEPARATOR}{pause.since}" if pause.is_hold else str(pause.since))
    if pause.skips_all:
        return Pause(pause.since, pause.until, SEPARATOR)
    if pause.ends_at < NEVER:
        return Pause(pause.since, pause.until, SEPARATOR.join(("", str(pause.ends_at), pause.reason)))
    return pause


def read_control(text: str) -> Control:
    stored = json.decode(text, type=Control)
    return Control(_read_pauses(stored.everything), {job: _read_pauses(own) for job, own in stored.jobs.items()})


def stored_control(control: Control) -> Control:
    return Control(_stored_pauses(control.everything), {job: _stored_pauses(own) for job, own in control.jobs.items()})


# Marks keep their newer fields among the rules, the one part of a mark where a reader ignores unknown fields.


class _MarkedRules(Rules, frozen=True):
    edition: int = 1
    limited_since: int | None = None


class _StoredMark(Stored):
    op: str
    worker: str
    rules: _MarkedRules = _MarkedRules()
    pauses: tuple[Pause, ...] = ()


@lru_cache(maxsize=1024)
def read_mark(text: str) -> Mark:
    stored = json.decode(text, type=_StoredMark)
    rules = stored.rules
    return Mark(stored.op, stored.worker, rules, _read_pauses(stored.pauses), rules.limited_since, rules.edition)


def write_mark(mark: Mark) -> str:
    rules = _MarkedRules(**asdict(mark.rules), edition=mark.edition, limited_since=mark.limited_since)
    return _encode(_StoredMark(mark.op, mark.worker, rules, _stored_pauses(mark.pauses))).decode()


# A request that comes from `once` has a `spread` of -1, or a delay. With a delay and a new key, it is -2.
# Its traceparent is the bytes of one large number, in the only field that release 0.2.0 accepts and never looks at.


class _StoredPlan(Plan):
    edition: int = 1
    """Release 0.2.0 wrote small numbers here, which mean nothing now."""


class _StoredRequest(Request):
    plan: _StoredPlan | None = None


def read_request(text: str) -> Request:
    stored = json.decode(text, type=_StoredRequest)
    if stored.plan is not None:
        stored.plan.has_new_key = stored.spread == -2
        if (number := stored.plan.edition) > 255:
            stored.plan.traceparent = number.to_bytes((number.bit_length() + 7) // 8).decode()
    return replace(stored, spread=max(stored.spread, 0), from_once=stored.spread < 0 or stored.delay is not None)


def write_request(request: Request) -> str:
    if request.from_once and request.plan is not None:
        spread = -2 if request.plan.has_new_key and request.delay is not None else -1
        plan = _StoredPlan(**asdict(request.plan), edition=int.from_bytes(request.plan.traceparent.encode()) or 1)
        plan.has_new_key, plan.traceparent = False, ""
        request = replace(request, plan=plan, spread=spread, from_once=False)
    return _encode(request).decode()


# History rows

_decode_entry: Final = json.Decoder(Entry).decode


def read_entry(row: Row) -> Entry:
    try:
        entry = _decode_entry(row.body)
    except UNDECODABLE as error:
        return Entry(0, "schedule", "", None, error=f"This history row cannot be read: {error}")
    entry.reason = entry.reason or entry.released_reason
    return entry


def write_entry(entry: Entry) -> str:
    """Most rows need only their first four fields, which makes them a third as long."""
    usual = entry.attempt, entry.cause, entry.worker, entry.started_at
    return _encode(usual if entry == Entry(*usual) else entry).decode()
