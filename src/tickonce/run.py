"""The `Run` that a handler gets."""

from contextlib import suppress
from datetime import datetime, tzinfo
from typing import Any, Protocol

from msgspec import Raw, json

from tickonce.errors import Cancelled, InvalidValue, LeaseLost
from tickonce.policy.draft import Draft
from tickonce.policy.formats import Attempt, Cause, Status, StoredProgress
from tickonce.policy.records import OwnTick
from tickonce.policy.ticks import previous_tick
from tickonce.timetables import Period
from tickonce.values.aio import blocking
from tickonce.values.payloads import encode_payload
from tickonce.values.times import from_ms, to_ms, zone

_WHY_CANCELLED = {
    "timed_out": "ran past its timeout",
    "aborted": "was aborted",
    "lost": "lost its lease",
    "interrupted": "was interrupted by a shutdown",
}


class RunControl(Protocol):
    """What a `Run` asks of whoever runs it."""

    __slots__ = ()

    def is_stopping(self) -> bool: ...

    def cancellation(self) -> Status | None:
        """The status with which the run was told to end, if it was."""

    def save(self, state: Raw) -> None: ...

    def release(self, next_at: int | None) -> bool: ...

    def complete_in(self, connection: object) -> None: ...

    def adopt(self, group: Any) -> None:
        """Take charge of the run's `ProcessGroup`, to stop it when the run is cancelled."""
        return

    def report(self, progress: StoredProgress) -> None:
        return

    def write(self, output: bytes, exit_code: int | None = None) -> None:
        """Add to the run's output."""
        return


class Run:
    """One attempt at a tick. A handler gets it by having a parameter named `run`."""

    __slots__ = ("_attempt", "_body", "_draft", "_state", "_watermark", "control")

    def __init__(self, draft: Draft, attempt: Attempt, control: RunControl) -> None:
        self._draft = draft
        self._body = body = draft.runnable
        self._attempt = attempt
        self.control = control
        self._state = body.state
        self._watermark = body.watermark

    @property
    def id(self) -> str:
        """Such as `reports:daily@2027-01-05T03:11:00Z`. The same for every attempt: use it as an idempotency key."""
        return self._draft.tick_of(self._attempt).id

    @property
    def job(self) -> str:
        """The job's name."""
        return self._draft.job

    @property
    def key(self) -> str:
        """The schedule's key; "" for the one declared in code."""
        return self._draft.key

    @property
    def cause(self) -> Cause:
        """Why this attempt began. After a `takeover`, the attempt before may have done any part of the work."""
        return self._attempt.cause

    @property
    def attempt(self) -> int:
        """Which attempt at the tick this is, from 1."""
        return self._attempt.number

    @property
    def token(self) -> int:
        """A fencing number, higher than that of any earlier run of the schedule, or under `overlap`, of the tick."""
        return self._draft.token

    @property
    def worker(self) -> str:
        """The id of the worker that runs it."""
        return self._attempt.worker

    @property
    def scheduled_at(self) -> datetime:
        """The tick, in the timetable's zone. A change of zone never moves it to another date."""
        return from_ms(self._attempt.tick, self._zone)

    @property
    def period(self) -> Period | None:
        """The day, week, month, quarter or year that the tick is for, under `missed="all"` or `once_per`."""
        return Period.parse(self._attempt.period) if self._attempt.period else None

    @property
    def traceparent(self) -> str | None:
        """The span in which `once` was called, as the W3C header spells it, if that scheduler was instrumented."""
        return self._attempt.traceparent or None

    @property
    def previous_at(self) -> datetime | None:
        """The timetable's tick before this one, whether or not it ran. None for a one-shot or a trigger."""
        return self._local(previous_tick(self._body, self._attempt))

    @property
    def last_success_at(self) -> datetime | None:
        """The latest tick that has succeeded: a watermark for work that covers everything since."""
        return self._local(self._watermark)

    @property
    def args(self) -> dict[str, Any]:
        """The args as they are stored, before conversion to the handler's types."""
        return json.decode(self._attempt.args, type=dict[str, Any])

    @property
    def state(self) -> Any:
        """A copy of what was last given to `save` for this schedule, or None."""
        return json.decode(self._state)

    @property
    def stopping(self) -> bool:
        """Whether the worker has begun to shut down. Raising `Cancelled` then hands the tick to another worker."""
        return self.control.is_stopping()

    @property
    def cancelled(self) -> bool:
        """Whether the run should end: it timed out, was aborted or interrupted by a shutdown, or lost its lease."""
        return self.control.cancellation() is not None

    def check(self) -> None:
        """Raise `Cancelled` if the run is cancelled. Call it between steps of long work."""
        if (status := self.control.cancellation()) is not None:
            raise (LeaseLost if status == "lost" else Cancelled)(f"Run {self.id} {_WHY_CANCELLED[status]}.")

    def progress(self, done: float, total: float | None = None, message: str = "") -> None:
        """Say how far the run has got. It never blocks or raises, and is stored at most once a second."""
        with suppress(Exception):
            text = str(message)[:200].encode(errors="replace").decode()
            self.control.report((_number(done), None if total is None else _number(total), text))

    @blocking
    def save(self, state: Any) -> None:
        """Store a JSON checkpoint for later attempts and ticks. Raises `LeaseLost` once the lease is lost."""
        encoded = encode_payload(state, "The values in the state")
        self.control.save(encoded)
        self._state = encoded

    @blocking
    def release(self, next_at: datetime | None = None) -> bool:
        """Finish the tick as a success now, while the handler goes on. Returns False if it was already finished.

        `next_at` names the schedule's next tick; a past time leaves that to the timetable.
        """
        if next_at is not None and isinstance(self._body, OwnTick):
            raise InvalidValue("next_at cannot move a schedule that has overlap=True, since it has already gone on.")
        return self.control.release(None if next_at is None else to_ms(next_at, "next_at"))

    @blocking
    def complete_in(self, connection: object) -> None:
        """Finish the tick inside this PostgreSQL connection's transaction, so that both commit or neither does.

        Call it last, then commit and return. Once the lease is lost it raises `LeaseLost`, and the transaction can
        only roll back.
        """
        self.control.complete_in(connection)

    @property
    def _zone(self) -> tzinfo:
        return zone(self._attempt.tz or self._body.tz)

    def _local(self, ms: int | None) -> datetime | None:
        return None if ms is None else from_ms(ms, self._zone)

    def __repr__(self) -> str:
        return f"<Run {self.id} attempt {self.attempt}>"


def _number(value: float) -> float:
    """Raises for what JSON has no number for."""
    number = float(value)
    return whole if (whole := int(number)) == number and abs(whole) < 2**53 else number
