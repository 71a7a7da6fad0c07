"""What reads return. Every time is an aware `datetime`."""

from collections.abc import Iterable
from datetime import datetime, timedelta
from typing import Any, Literal, TypeVar

from msgspec import Raw, Struct, json

from tickonce.policy.formats import NO_ARGS, Cause, Entry, SkipReason, Status
from tickonce.policy.names import Tick
from tickonce.policy.rules import Rules
from tickonce.stores.contract import Row
from tickonce.timetables import Timetable
from tickonce.values.payloads import UNDECODABLE
from tickonce.values.times import from_ms

Item = TypeVar("Item")

ProblemKind = Literal["overdue", "stuck", "failing", "lost", "dormant", "unreadable"]
ScheduleStatus = Literal["scheduled", "running", "retrying", "paused", "held", "unreadable"]

_decode_entry = json.Decoder(Entry).decode


class Page(list[Item]):
    """One page of a read. Pass its `cursor` to the same call for the next; it is None on the last page."""

    def __init__(self, items: Iterable[Item] = (), cursor: str | None = None) -> None:
        super().__init__(items)
        self.cursor = cursor


class RunRecord(Struct, frozen=True, kw_only=True):
    """One attempt at a tick, or a stretch of skipped ticks, as the history holds it."""

    id: str
    job: str
    key: str
    scheduled_at: datetime
    attempt: int
    """From 1; 0 for ticks that were skipped without a start."""
    cause: Cause
    worker: str
    status: Status
    started_at: datetime | None
    finished_at: datetime | None
    lateness: timedelta | None = None
    """From the time the tick was due, `spread` included, to its start. None unless the timetable started it."""
    error: str | None = None
    """One line that sums it up, and then its traceback."""
    args: dict[str, Any] | None = None
    """Kept for runs that did not succeed."""
    reason: SkipReason | None = None
    """Why it was skipped."""
    ticks: int = 1
    """How many ticks were skipped, from `scheduled_at` to `last_tick_at`."""
    last_tick_at: datetime
    exit_code: int | None = None
    output: str | None = None
    """The end of a command's output."""

    @property
    def duration(self) -> timedelta | None:
        """How long it ran, once it has ended."""
        return self.finished_at - self.started_at if self.started_at and self.finished_at else None


class ScheduleInfo(Struct, frozen=True, kw_only=True):
    """A stored schedule."""

    job: str
    key: str
    status: ScheduleStatus
    timetable: Timetable | None = None
    """None where only triggers, retries or the last run are left."""
    args: dict[str, Any] = {}
    next_at: datetime | None = None
    """When it next has work, `spread` and backoff included. None while it is paused or held."""
    counted_from: datetime | None = None
    """When its timetable was stored, if `times` counts from then."""
    last_success_at: datetime | None = None
    state: Any = None
    running: RunRecord | None = None
    queued: tuple[str, ...] = ()
    """The ids of triggers, retries and takeovers that wait."""
    backfill_left: int = 0
    paused_at: datetime | None = None
    pause_reason: str | None = None
    failed_run_id: str | None = None
    """Its latest tick that has failed for good and is not resolved."""
    error: str | None = None
    """The first line of the error with which its last tick failed for good, or why it cannot be read."""


class WorkerInfo(Struct, frozen=True, kw_only=True):
    """A live worker."""

    id: str
    host: str
    pid: int
    version: str
    started_at: datetime
    seen_at: datetime
    concurrency: int
    threads: int
    processes: int = 0
    jobs: tuple[str, ...]
    """The jobs that it claims."""
    running: tuple[RunRecord, ...]
    paused: bool
    paused_jobs: tuple[str, ...]
    stopping: bool
    faults: dict[str, tuple[str, ...]] = {}
    """What keeps it from its work, such as a blocked event loop, with the jobs that each fault affects."""


class Problem(Struct, frozen=True, kw_only=True):
    """Something about one job that needs a person."""

    job: str
    kind: ProblemKind
    message: str
    since: datetime
    count: int = 1
    """How many of the job's schedules have it, counted up to 1,000."""
    key: str = ""
    """One of those schedules."""
    run_id: str | None = None
    """The run to look at, retry or abort."""


class LimitInfo(Struct, frozen=True, kw_only=True):
    """A job's `Limit`, and how much of it the cluster uses now."""

    name: str | None
    running: int | None
    rate: str | None
    in_use: int
    """How much of `running` workers have taken."""
    started: int
    """How many runs have started, or are about to, within the rate's length of time."""
    is_full: bool

    def __str__(self) -> str:
        bounds = ", ".join(filter(None, (f"{self.running:,} running" if self.running else None, self.rate)))
        return f"its limit ({bounds})" if self.name is None else f"the limit {self.name!r} ({bounds})"


class JobInfo(Struct, frozen=True, kw_only=True):
    """A job at a glance."""

    name: str
    status: Literal["ok", "running", "paused", "idle"] | ProblemKind
    """Its worst problem, if it has one. `idle` has nothing scheduled."""
    description: str
    tags: tuple[str, ...]
    timetable: Timetable | None
    """The one declared in code."""
    rules: Rules
    """Its options, with durations in milliseconds."""
    max_per_worker: int | None
    uses_threads: bool
    isolation: Literal["process"] | None = None
    max_memory: int | None = None
    limit: LimitInfo | None = None
    after: str | None = None
    """The job that it runs after."""
    next_at: datetime | None
    """When the earliest of its schedules next has work."""
    running: int
    workers: int
    """How many live workers claim it."""
    paused_at: datetime | None
    pause_reason: str | None
    problems: tuple[Problem, ...]
    last_success_at: datetime | None
    """When its last successful run ended."""
    recent: tuple[RunRecord, ...]
    """Its newest finished runs, newest first."""


def read_entry(row: Row) -> Entry:
    try:
        return _decode_entry(row.body)
    except UNDECODABLE as error:
        return Entry(0, "schedule", "", None, error=f"This history row cannot be read: {error}")


def stored_run(row: Row) -> RunRecord:
    return run_record(row.job, row.key, row.tick, row.status, row.at, read_entry(row))  # type: ignore[arg-type]


def run_record(job: str, key: str, tick: int, status: Status, finished_at: int | None, entry: Entry) -> RunRecord:
    scheduled_at, started_at = from_ms(tick), entry.started_at
    on_timetable = started_at is not None and entry.cause == "schedule"
    return RunRecord(
        id=Tick(job, key, tick, entry.origin == "trigger").id,
        job=job,
        key=key,
        scheduled_at=scheduled_at,
        attempt=entry.attempt,
        cause=entry.cause,
        worker=entry.worker,
        status=status,
        started_at=maybe_time(started_at),
        finished_at=maybe_time(finished_at),
        lateness=timedelta(milliseconds=(started_at or 0) - tick - entry.delay) if on_timetable else None,
        error=entry.error,
        args=None if entry.args == NO_ARGS else shown_args(entry.args),
        reason=entry.newer_reason or entry.reason,  # type: ignore[arg-type]
        ticks=entry.ticks,
        last_tick_at=maybe_time(entry.last_tick) or scheduled_at,
        exit_code=entry.exit_code,
        output=entry.output,
    )


def shown_args(args: Raw) -> dict[str, Any]:
    """One record's args must not keep a listing from showing the others."""
    try:
        return json.decode(args, type=dict[str, Any])
    except UNDECODABLE:
        return {"unreadable": bytes(args).decode(errors="replace")}


def maybe_time(ms: int | None) -> datetime | None:
    return None if ms is None else from_ms(ms)
