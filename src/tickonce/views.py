"""What reads return. Every time is an aware `datetime`."""

from collections.abc import Iterable
from datetime import datetime, timedelta
from typing import Any, Literal, TypeVar

from msgspec import Raw, Struct, json

from tickonce.policy import pauses
from tickonce.policy.codec import read_entry
from tickonce.policy.formats import NO_ARGS, Action, Cause, Control, Entry, Pause, SkipReason, Status
from tickonce.policy.names import Tick, is_built_in
from tickonce.policy.rules import Rules
from tickonce.stores.contract import Row
from tickonce.timetables import Period, Timetable
from tickonce.values.payloads import UNDECODABLE
from tickonce.values.times import END, from_ms

Item = TypeVar("Item")

ProblemKind = Literal["overdue", "stuck", "failing", "lost", "dormant", "unreadable"]
ScheduleStatus = Literal["scheduled", "running", "retrying", "paused", "held", "failing", "ended", "unreadable"]


class Page(list[Item]):
    """One page of a read. Pass its `cursor` to the same call for the next; it is None on the last page."""

    def __init__(self, items: Iterable[Item] = (), cursor: str | None = None) -> None:
        super().__init__(items)
        self.cursor = cursor


class Progress(Struct, frozen=True):
    """What a handler last gave `run.progress`."""

    done: float
    total: float | None
    message: str

    @property
    def fraction(self) -> float | None:
        """From 0 to 1, if there is a total."""
        return min(1, max(0, self.done / self.total)) if self.total else None

    def __str__(self) -> str:
        done, total = (f"{round(number or 0, 2):,}".removesuffix(".0") for number in (self.done, self.total))
        return done + f" of {total}" * (self.total is not None) + f": {self.message}" * bool(self.message)


class RunRecord(Struct, frozen=True, kw_only=True):
    """One attempt at a tick, or a stretch of skipped ticks, as the history holds it."""

    id: str
    job: str
    key: str
    scheduled_at: datetime
    period: Period | None = None
    """What the tick is for, under `missed="all"` or `once_per`."""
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
    """The end of a command's output, or of what `capture_logs` has kept, also while it runs."""
    progress: Progress | None = None

    @property
    def duration(self) -> timedelta | None:
        """How long it ran, once it has ended. Nobody saw a lost run end: `finished_at` is when it was found."""
        if self.started_at and self.finished_at and self.status != "lost":
            return self.finished_at - self.started_at
        return None


class PauseInfo(Struct, frozen=True, kw_only=True):
    """A pause that is in force."""

    scope: Literal["key", "job", "all"]
    """Which `resume` ends it: the key's, the job's, or `resume_all`."""
    at: datetime
    until: datetime | None
    """When it ends by itself."""
    reason: str


class AuditEntry(Struct, frozen=True, kw_only=True):
    """Something that a person or a program did to a job."""

    at: datetime
    by: str
    action: Action
    job: str | None
    """None for the whole namespace."""
    key: str | None
    """None for the whole job."""
    detail: str


class BackfillInfo(Struct, frozen=True, kw_only=True):
    """A backfill that has ticks left."""

    start: datetime
    end: datetime
    left: int


class ScheduleInfo(Struct, frozen=True, kw_only=True):
    """A stored schedule."""

    job: str
    key: str
    status: ScheduleStatus
    timetable: Timetable | None = None
    """None where only triggers, retries or the last run are left."""
    args: dict[str, Any] = {}
    next_at: datetime | None = None
    """When it next has work, `spread` and backoff included. None while it is held, or paused with no end."""
    next_tick_at: datetime | None = None
    """When its first tick that has not started falls due, whatever holds that back or comes before it."""
    counted_from: datetime | None = None
    """When its timetable was stored, if `times` counts from then."""
    last_success_at: datetime | None = None
    state: Any = None
    running: RunRecord | None = None
    queued: tuple[str, ...] = ()
    """The ids of the first 1,000 triggers, retries, takeovers and steps that wait."""
    queued_count: int = 0
    backfill_left: int = 0
    backfills: tuple[BackfillInfo, ...] = ()
    paused_at: datetime | None = None
    pause_reason: str | None = None
    pauses: tuple[PauseInfo, ...] = ()
    """Each pause that covers it, narrowest first, whatever its `status`."""
    held: bool = False
    """Its ticks wait until `failed_run_id` is retried or dismissed, whatever its `status`."""
    retrying: bool = False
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
    lingering: tuple[str, ...] = ()
    """The ids of runs that were aborted or timed out, and whose handlers go on all the same."""
    labels: tuple[str, ...] = ()


class Problem(Struct, frozen=True, kw_only=True):
    """Something about one job that needs a person."""

    job: str
    kind: ProblemKind
    cause: str | None = None
    """For ticks that failed or were lost: their error, with # for ids and numbers. Past ten causes, "others"."""
    message: str
    since: datetime
    count: int = 1
    """How many ticks have this cause. Otherwise, how many schedules have the problem, counted up to 1,000."""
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
    """Under `per`: whether any tenant's ticks wait for it."""
    per: str | None = None
    """With this, each tenant has its own counts, and those above are 0."""
    tenants_waiting: int = 0
    closed_until: datetime | None = None
    """Set while a handler's `Retry` holds back all who share it."""

    @property
    def terms(self) -> str:
        """Such as "'crm' (5 at once, 100/1m)"."""
        bounds = ", ".join(filter(None, (f"{self.running:,} at once" if self.running else None, self.rate)))
        bounds += f" per {self.per}" if self.per else ""
        return f"({bounds})" if self.name is None else f"{self.name!r} ({bounds})"

    def __str__(self) -> str:
        closed = (
            f", which a handler has closed until {self.closed_until:%Y-%m-%d %H:%M:%S} UTC" if self.closed_until else ""
        )
        return f"{'its' if self.name is None else 'the'} limit {self.terms}{closed}"


class JobInfo(Struct, frozen=True, kw_only=True):
    """A job at a glance."""

    name: str
    status: Literal["ok", "running", "paused", "idle"] | ProblemKind
    """Its worst problem, if it has one. `idle` has nothing scheduled."""
    description: str
    tags: tuple[str, ...]
    timetable: Timetable | None
    """The one declared in code, or the one that `reschedule` has put in its place."""
    overridden: Timetable | None = None
    """The one declared in code, while `reschedule` has put another in its place."""
    rules: Rules
    """Its options, with durations in milliseconds."""
    options: dict[str, str] = {}
    """The options that apply to it, as text."""
    max_per_worker: int | None
    uses_threads: bool
    isolation: Literal["process"] | None = None
    max_memory: int | None = None
    capture_logs: str | None = None
    limits: tuple[LimitInfo, ...] = ()
    limit: LimitInfo | None = None
    """The first of its limits that is full, or else the first."""
    wait_for: tuple[str, ...] = ()
    requires: tuple[str, ...] = ()
    after: str | None = None
    """The job that it runs after."""
    next_at: datetime | None
    """When the earliest of its schedules next has work."""
    running: int
    workers: int
    """How many live workers claim it."""
    paused_at: datetime | None
    pause_reason: str | None
    pauses: tuple[PauseInfo, ...] = ()
    """Its own pause, and that of `pause_all`, whatever its `status`."""
    problems: tuple[Problem, ...]
    last_success_at: datetime | None
    """When its last successful run ended."""
    recent: tuple[RunRecord, ...]
    """Its newest finished runs, newest first."""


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
        period=Period.parse(entry.period) if entry.period else None,
        attempt=entry.attempt,
        cause=entry.cause,
        worker=entry.worker,
        status=status,
        started_at=maybe_time(started_at),
        finished_at=maybe_time(finished_at),
        lateness=timedelta(milliseconds=(started_at or 0) - tick - entry.delay) if on_timetable else None,
        error=entry.error,
        args=None if entry.args == NO_ARGS else shown_args(entry.args),
        reason=entry.reason,  # type: ignore[arg-type]
        ticks=entry.ticks,
        last_tick_at=maybe_time(entry.last_tick) or scheduled_at,
        exit_code=entry.exit_code,
        output=entry.output,
        progress=entry.progress and Progress(*entry.progress),
    )


def pauses_in_force(control: Control, job: str, own: tuple[Pause, ...] = ()) -> tuple[PauseInfo, ...]:
    stored = {"key": own, "job": control.jobs.get(job, ()), "all": () if is_built_in(job) else control.everything}
    return tuple(
        PauseInfo(
            scope=scope,  # type: ignore[arg-type]
            at=from_ms(pause.since),
            until=from_ms(pause.ends_at) if pause.ends_at < END else None,
            reason=pause.reason,
        )
        for scope, each in stored.items()
        if each and (pause := pauses.current(each))
    )


def shown_args(args: Raw) -> dict[str, Any]:
    """One record's args must not keep a listing from showing the others."""
    try:
        return json.decode(args, type=dict[str, Any])
    except UNDECODABLE:
        return {"unreadable": bytes(args).decode(errors="replace")}


def maybe_time(ms: int | None) -> datetime | None:
    return None if ms is None else from_ms(ms)
