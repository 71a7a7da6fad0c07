"""A `Run` for calling a handler as a plain function."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import UTC, datetime
from typing import Any, Final, Literal, get_args

from msgspec import Raw, json

from tickonce.api.jobs import StoredJob, zone_of
from tickonce.errors import LeaseLost
from tickonce.policy.draft import Draft
from tickonce.policy.formats import Attempt, Cause, Origin, Status, StoredProgress
from tickonce.policy.names import check_job_name, check_key
from tickonce.policy.records import Schedule
from tickonce.registry.handlers import encode_args
from tickonce.run import Run, RunControl
from tickonce.timetables import Period
from tickonce.values.checks import check_choice, check_count
from tickonce.values.payloads import encode_payload
from tickonce.values.times import from_ms, to_ms
from tickonce.views import Progress

Cancellation = Literal["aborted", "timed_out", "lost", "interrupted"]

START: Final = datetime(2024, 1, 1, tzinfo=UTC)
"""A Monday. Tests that name no time get this one, so that they do the same on every day."""


@dataclass
class _Recorder(RunControl):
    saved: list[Any]
    stopping: bool
    status: Status | None = None
    released: bool = False
    next_at: int | None = None
    reports: list[Progress] = field(default_factory=list)

    def report(self, progress: StoredProgress) -> None:
        self.reports.append(Progress(*progress))

    def is_stopping(self) -> bool:
        return self.stopping

    def cancellation(self) -> Status | None:
        return self.status

    def save(self, state: Raw) -> None:
        self._require_lease()
        self.saved.append(json.decode(state))

    def release(self, next_at: int | None) -> bool:
        if self.released or self.status is not None:
            return False
        self.released, self.next_at = True, next_at
        return True

    def complete_in(self, connection: object) -> None:
        self._require_lease()
        self.released = True

    def _require_lease(self) -> None:
        if self.released or self.status == "lost":
            raise LeaseLost("This run no longer holds its tick, so it cannot write.")


class RecordingRun(Run):
    """A `Run` with no worker behind it, which keeps what its handler did. `make_run` returns one."""

    __slots__ = ()
    control: _Recorder

    @property
    def saved(self) -> list[Any]:
        """Each state that was saved, oldest first, as it would come back from a store."""
        return self.control.saved

    @property
    def reported(self) -> list[Progress]:
        """Each call of `progress`, oldest first."""
        return self.control.reports

    @property
    def released(self) -> bool:
        """Whether the handler finished its tick, by `release` or `complete_in`."""
        return self.control.released

    @property
    def next_at(self) -> datetime | None:
        """The time that was given to `release`."""
        return None if self.control.next_at is None else from_ms(self.control.next_at)

    def cancel(self, why: Cancellation = "aborted") -> None:
        """Make `cancelled` true and `check()` raise. After `"lost"`, `save` is refused too."""
        self.control.status = check_choice(why, "why", get_args(Cancellation))

    def stop(self) -> None:
        """Make `stopping` true, as a shutdown does."""
        self.control.stopping = True


def make_run(
    job: str | StoredJob = "test",
    *,
    key: str = "",
    scheduled_at: datetime = START,
    period: Period | str | None = None,
    previous_at: datetime | None = None,
    last_success_at: datetime | None = None,
    attempt: int = 1,
    cause: Cause | None = None,
    args: Mapping[str, Any] | None = None,
    state: Any = None,
    token: int = 1,
    cancelled: bool | Cancellation = False,
    stopping: bool = False,
) -> RecordingRun:
    """Return a `Run` with these values, for a handler. `cause` is "retry" by default once `attempt` is over 1."""
    number = check_count(attempt, "attempt")
    cause = check_choice(cause or ("schedule" if number == 1 else "retry"), "cause", get_args(Cause))
    origin: Origin = "trigger" if cause == "trigger" else "schedule"
    tick = to_ms(scheduled_at, "scheduled_at")
    previous = None if previous_at is None else to_ms(previous_at, "previous_at")
    running = Attempt(tick, encode_args(args), previous, origin=origin, cause=cause, number=number, worker="test")
    running.period = "" if period is None else str(Period.parse(str(period)))
    schedule = Schedule(
        tz=zone_of(scheduled_at, "UTC"),
        watermark=None if last_success_at is None else to_ms(last_success_at, "last_success_at"),
        state=encode_payload(state, "The values in the state"),
    )
    name = job.name if isinstance(job, StoredJob) else check_job_name(job)
    run = RecordingRun(Draft(name, check_key(key), schedule, token=token), running, _Recorder([], stopping))
    if cancelled:
        run.cancel("aborted" if cancelled is True else cancelled)
    return run
