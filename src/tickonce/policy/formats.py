"""The parts of records, and the bookkeeping. Read "Stored formats" in docs/architecture.md before changing one."""

from typing import Final, Literal

from msgspec import Raw, Struct, field

from tickonce.policy.rules import Rules
from tickonce.stores.contract import NEVER

NO_ARGS: Final = Raw(b"{}")
NO_STATE: Final = Raw(b"null")
NEWEST_ARGS: Final = Raw(b"null")
"""In place of a span's own args: whichever its schedule has when a tick starts."""

Status = Literal["running", "succeeded", "failed", "timed_out", "aborted", "interrupted", "lost", "skipped", "deferred"]
Origin = Literal["schedule", "trigger", "backfill"]
Cause = Literal["schedule", "trigger", "backfill", "retry", "takeover"]
SkipReason = Literal[
    "missed", "lookback", "busy", "paused", "when", "released", "held",
    "dismissed", "unscheduled", "replaced", "cancelled", "limited", "deferred",
]  # fmt: skip
Action = Literal[
    "pause", "resume", "trigger", "retry", "dismiss", "abort", "backfill", "reschedule", "remove", "rename", "import"
]
Route = tuple[tuple[str, str], ...]
"""Each job that comes after a job, at any depth, with the one that it follows."""

StoredProgress = tuple[int | float, int | float | None, str]
"""What a handler last gave `run.progress`."""


class Stored(Struct, omit_defaults=True, forbid_unknown_fields=True, gc=False):
    """An older release would drop a newer one's field when it writes the body back, so it refuses to read it."""


class Pause(Stored):
    since: int
    until: int = NEVER
    """When it ended."""
    reason: str = ""
    ends_at: int = NEVER
    """When it is to end by itself."""
    is_downtime: bool = False
    """It has ended, and no tick is skipped merely for having fallen in it."""
    skips_all: bool = False
    """It has ended, and its ticks are skipped even under `missed="all"`."""
    is_hold: bool = False
    """It stands for a hold that has ended, and counts as downtime too."""


class Attempt(Stored):
    """A run of one tick, waiting or under way."""

    tick: int
    args: Raw = NO_ARGS
    previous: int | None = None
    delay: int = 0
    """How far `spread` moved the tick."""
    origin: Origin = "schedule"
    cause: Cause = "schedule"
    number: int = 1
    failures: int = 0
    crashes: int = 0
    not_before: int = 0
    manual: bool = False
    """A person asked for it, so no pause holds it back."""
    final: bool = False
    """Its schedule was removed, so it is not retried, and leaves nothing to a new schedule with its key."""
    aborted: bool = False
    claim: str = ""
    worker: str = ""
    started_at: int = 0
    at_most_once: bool = False
    route: Route = ()
    """For a step: the steps as they were when its first job started, so that moving one drops or doubles no tick."""
    tz: str = ""
    """The zone in which it fell due, if its schedule's would give it another date. See `policy.zones`."""
    period: str = ""
    """What the tick is for. See `policy.periods`."""
    wait_until: int = 0
    """For a retry that gives way to the next tick, and so wakes for that: when it may run itself."""
    was_owed: bool = False
    """A backfill took the tick from behind a pause or a hold, so cancelling that backfill does not drop it."""
    failed_before: bool = False
    """The tick has an `EarlierFailure`."""
    traceparent: str = ""
    first_call: int = 0
    """For a claimed one-shot that a call with `max_delay` follows: the first call that it stands for itself."""

    @property
    def is_step(self) -> bool:
        """Whether the tick has come from the success of another job."""
        return bool(self.route)

    @property
    def may_have_failed_before(self) -> bool:
        """A backfill does not know which of its ticks have."""
        return self.failed_before or self.origin == "backfill"

    @property
    def blocks_later_ticks(self) -> bool:
        """A timetable's ticks keep their order. What a person has asked for is outside it."""
        return self.origin == "schedule" and not self.manual


class Span(Stored):
    """The ticks of a timetable from `first` to `last`, both included."""

    timetable: str
    anchor: int
    first: int
    last: int
    args: Raw = NEWEST_ARGS
    """Those that the ticks fell due with, once the schedule has others."""
    moved_at: int = 0
    """For a single tick that an edit has put in the past: it counts as having fallen due at that edit."""
    period: str = ""
    """The period of such a tick, which its time no longer tells."""
    backfill: tuple[int, int] | None = None
    """The first and last ticks of the backfill that it belongs to."""
    was_owed: bool = False
    """That backfill took it from behind a pause or a hold, so it is owed again if the backfill is cancelled."""


class Failure(Stored):
    """A tick ended badly, and nothing will try it again. A schedule has its latest, and see `policy.failures`."""

    kind: Literal["failing", "lost"]
    at: int
    tick: int
    origin: Origin
    error: str
    held: bool = False
    tz: str = ""
    period: str = ""


def same_tick(one: Attempt | Failure, other: Attempt | Failure) -> bool:
    """A trigger is a tick of its own, even at the time of one on the timetable."""
    return one.tick == other.tick and (one.origin == "trigger") == (other.origin == "trigger")


class Mark(Struct, gc=False):
    """Left on a record by a claim. With the record and the claim's time, it tells anyone what was started."""

    op: str
    worker: str
    rules: Rules = Rules()
    pauses: tuple[Pause, ...] = ()
    limited_since: int | None = None
    """Since when the job's limit has kept this worker's ticks waiting."""
    edition: int = 3
    """Which starts the claim marks by itself. See `policy.starts`."""


class Entry(Struct, array_like=True, omit_defaults=True, gc=False):
    """The body of a history row. Rare fields come last, so that a usual row can leave them out."""

    attempt: int
    cause: Cause
    worker: str
    started_at: int | None
    delay: int = 0
    origin: Origin = "schedule"
    error: str | None = None
    args: Raw = NO_ARGS
    """Kept where the tick may be retried."""
    released_reason: SkipReason | None = None
    """Where earlier releases put some reasons. The codec reads it into `reason`."""
    ticks: int = 1
    last_tick: int | None = None
    exit_code: int | None = None
    output: str | None = None
    reason: str | None = None
    progress: StoredProgress | None = None
    traceback: tuple[str, int] | None = None
    """Set where `error` is only the first line: the key and the size of the shared record that has the rest."""
    tz: str = ""
    """The tick's zone. Kept where it may be retried, or a backfill may have to tell which period it was for."""
    unrolled: int | None = None
    """Under `roll`, the time on the wall clock that the tick stood for."""
    period: str = ""


class Trace(Struct, omit_defaults=True, gc=False):
    """What a run has shown of itself: in a record of its own while it lasts, and then in its row."""

    worker: str
    progress: StoredProgress | None = None
    output: str | None = None
    exit_code: int | None = None


class AuditBody(Struct, omit_defaults=True, gc=False):
    """The body of an audit entry's row, whose key is the job and whose status is the action."""

    by: str
    key: str | None = None
    detail: str = ""
    key_digests: tuple[int, ...] = ()
    """For an action on many keys: the CRC-32 of each, unless they are too many."""
    prefix: str = ""
    """What all of those keys start with."""


class Control(Stored):
    """The one record per namespace that every claim checks, so that a pause holds from the moment it is written."""

    everything: tuple[Pause, ...] = ()
    jobs: dict[str, tuple[Pause, ...]] = {}


class Plan(Stored):
    """When a schedule is to run, and with what."""

    timetable: str = ""
    """Empty for a one-shot, which runs `at`."""
    at: int | None = None
    tz: str = "UTC"
    args: Raw = NO_ARGS
    keep: bool = False
    """Leave an existing schedule as it is."""
    counted: bool = False
    """`at` was counted from now, so it is a new tick even if it falls on the millisecond of the one before."""
    has_new_key: bool = False
    """Its key was made up for it, so no other call can concern it."""
    traceparent: str = ""
    """The span in which `once` was called, in the W3C's form."""
    max_delay: int | None = None
    """`at` gives way, so that it is at most this long after the first call that the pending one-shot stands for."""


class Request(Stored):
    """An edit that waits in the inbox."""

    job: str
    key: str
    plan: Plan | None = None
    """None unschedules."""
    delay: int | None = None
    """For a one-shot: how long after the request it runs."""
    spread: int = 0
    from_once: bool = False
    """It comes from `once`, which may not replace a timetable."""


class StoredRetention(Struct, frozen=True, omit_defaults=True, gc=False):
    """A `Retention`, with its ages in milliseconds."""

    successes: int
    failures: int
    success_age: int | None = None
    failure_age: int | None = None


class StoredLimit(Struct, frozen=True, omit_defaults=True, gc=False):
    """A `Limit`, with the key of its record and its window in milliseconds."""

    key: str
    running: int | None = None
    starts: int | None = None
    window: int = 0
    per: str = ""


class Allowance(Struct, omit_defaults=True, gc=False):
    """One worker's part of a limit."""

    until: int
    permits: int = 0
    """How many handlers it may have under way."""
    tokens: int = 0
    """How many it may start, up to `tokens_until`."""
    tokens_until: int = 0
    jobs: tuple[str, ...] = ()
    """Those that it has due work of."""
    waiting_until: int = field(default=0, name="hungry_until")
    """Until then it counts as wanting more."""
    served_at: int = 0
    life: str = ""
    """Tells its worker from an earlier one with the same id."""

    @property
    def holds_any(self) -> bool:
        return bool(self.permits or self.tokens)


class Usage(Struct, omit_defaults=True, gc=False):
    """The body of a limit's record."""

    workers: dict[str, Allowance] = {}
    starts: list[tuple[int, int]] = []
    """Times, oldest first, and how many runs started at or before each."""
    window: int = 0
    """The longest that any worker counts, which may differ during a deploy."""
    closed_until: int = 0
    """Nothing may start before this, since a handler has raised `Retry` with this limit."""


class Options(Struct, kw_only=True, omit_defaults=True):
    """A job's options, once they are checked. `registry.options` says how each is written and shown."""

    rules: Rules = Rules()
    tags: tuple[str, ...] = ()
    description: str = ""
    max_per_worker: int | None = None
    pool: str = "thread"
    """Where it runs: see `Pool`. It is plain text here, since a newer release may have other kinds."""
    is_timer: bool = False
    max_memory: int | None = None
    retention: StoredRetention | None = None
    limit: StoredLimit | None = None
    other_limits: tuple[StoredLimit, ...] = ()
    """Those after the first. Release 0.2.0 reads only one."""
    wait_for: tuple[str, ...] = ()
    requires: tuple[str, ...] = ()
    after: str | None = None
    capture_logs: int | None = None

    @property
    def limits(self) -> tuple[StoredLimit, ...]:
        return () if self.limit is None else (self.limit, *self.other_limits)

    @property
    def isolation(self) -> Literal["process"] | None:
        return "process" if self.pool == "process" else None


class Declaration(Options):
    """What code says about a job, for readers that do not have the code."""

    timetable: str = ""


class Registration(Struct, omit_defaults=True, gc=False):
    """A job's stored declaration."""

    declaration: Declaration
    digest: str
    replaced: tuple[str, ...] = ()
    """The digests that ruled before this one, which tell an old replica's restart from a new release."""
    dormant_since: int | None = None
    pruned_through: int = 0
    """Successes up to this time may have been pruned from the history."""


class Series(Struct, omit_defaults=True, gc=False):
    """The size of a job's history of one status, as its last sweep left it, and what has come since."""

    rows: int = 0
    size: int = 0
    new_rows: int = 0
    new_size: int = 0
    counted_through: int = 0


class Tally(Struct, omit_defaults=True, gc=False):
    """What pruning knows of one job's history."""

    kept: StoredRetention | None = None
    series: dict[str, Series] = {}
    pruned_through: int = 0
    """As it last wrote it to the registration. Where that has a later time, nothing is known of what was dropped."""
    dropped_through: int = 0
    """Later successes are gone only where their key has `key_rows` newer ones."""
    key_rows: int = 0
    holidays: tuple[str, ...] = ()
    """In the cleanup's own tally: the last releases of the `holidays` package that stored ticks were checked with."""


class Bookmark(Struct, omit_defaults=True, gc=False):
    """How far an import or a rename has got."""

    seq: int
    """The number for the next history row. They come newest first, so it counts down."""
    line: int = 0
    before: tuple[int, int] | None = None
    is_done: bool = False
    began_at: int = 0


class Receipt(Struct, omit_defaults=True, gc=False):
    """A request to the HTTP API that had an `Idempotency-Key`."""

    request: str
    """A digest of what it asked for."""
    op: str
    at: int
    answer: str | None = None


class Manifest(Struct, omit_defaults=True, gc=False):
    """A worker's jobs. It is written only when they change, since there may be thousands."""

    digests: dict[str, str]
    excluded: frozenset[str] = frozenset()


class Fault(Struct, frozen=True, omit_defaults=True, gc=False):
    """Something that keeps a live worker from its work."""

    message: str
    """A clause about the worker, such as "its event loop is blocked"."""
    jobs: tuple[str, ...] = ()
    """The jobs that it affects. Empty for all of them."""
    stuck_since: int | None = None
    """Set if their ticks wait for this worker, and no other can take them."""
    stops_nothing: bool = False
    """Set if the worker only lacks a protection, and still runs every job."""

    def stopped_among(self, jobs: tuple[str, ...]) -> tuple[str, ...]:
        return () if self.stops_nothing else self.jobs or jobs


class Heartbeat(Struct, omit_defaults=True, gc=False):
    """A worker's sign of life."""

    host: str
    pid: int
    release: str
    started_at: int
    seen_at: int
    expires_at: int
    manifest: str
    concurrency: int
    threads: int
    paused: bool = False
    paused_jobs: tuple[str, ...] = ()
    stopping: bool = False
    processes: int = 0
    faults: tuple[Fault, ...] = ()
    lingering: tuple[str, ...] = ()
    labels: tuple[str, ...] = ()
