"""The jobs of a chaos run, and what the checker may expect of each."""

from datetime import UTC, datetime
from math import inf
from typing import Final, NamedTuple
from zlib import crc32

from tickonce import Limit, Timetable, every
from tickonce.api.declaring import JobOptions

NAMESPACE: Final = "chaos"
ONE_SHOTS: Final = "one-shot"
LEDGER: Final = "ledger"
PUNCTUAL_ASYNC: Final = "punctual-async"
BLOCKS_LOOP: Final = "blocks-loop"
HOLDS_GIL: Final = "holds-gil"
KEEPS_GIL: Final = "holds-gil-for-ever"
KILLS: Final = "kills-worker"
KILLS_ONCE: Final = "kills-worker-once"
SLOW_LOG: Final = "logs-slowly"
PACED: Final = "limited-rate"
FILLS_LIMIT: Final = "fills-limit"
GIVES_UP: Final = "gives-up"
PER_TENANT: Final = "limited-tenant"
WAITS, AWAITED = "waits", "step-of-step"
LABELLED: Final = "labelled"
RESCHEDULED: Final = "rescheduled"
DEBOUNCED: Final = "debounced"
FAILS: Final = "fails"

RUNNING: Final = 3
SHARED: Final = Limit(running=RUNNING, name="shared")
STARTS: Final = 5
WINDOW: Final = 250
PACE: Final = Limit(rate=f"{STARTS}/{WINDOW}ms")
TENANTS: Final = 2
LABEL, HAS_LABEL = "big", ("worker-0.", "worker-1.")
DELAY_LEASES, MAX_DELAY_LEASES = 0.75, 2
CAUSES: Final[dict[str, type[Exception]]] = {
    "PermissionError: key # was revoked": PermissionError,
    "PermissionError: card # was declined": PermissionError,
    "LookupError: key # was revoked": LookupError,
    "ConnectionError: host # did not answer request #": ConnectionError,
}
"""Some share a type, and some a message. The handler puts an id in place of each #."""
MENDED: Final = "mended"
"""Once there is a file of this name beside the journal, the job that fails succeeds."""

CONCURRENCY: Final = 300
THREADS: Final = 32
PROCESSES: Final = 2
GIL_LEASES: Final = 3
KILLED_BY_A_JOB: Final = 86
"""The exit status of a worker that a neighbour has ended."""
HANDED_BACK: Final = 87
"""The exit status of a worker whose shutdown could not wait for every run."""


class Kind(NamedTuple):
    """One job of the workload."""

    handler: str
    share: int
    """Its weight among the ticks."""
    options: JobOptions
    most: float = inf
    """The most ticks a second, for a job whose limit or child processes would otherwise never let it catch up."""


JOBS: Final = {
    "all-async": Kind("nap", 6, {"missed": "all"}),
    "all-def": Kind("doze", 2, {"missed": "all"}),
    "latest": Kind("nap", 2, {"missed": "latest"}),
    "skip": Kind("doze", 1, {"missed": "skip", "grace": "300ms"}),
    "at-most-once-async": Kind("nap", 2, {"missed": "all", "delivery": "at_most_once"}),
    "at-most-once-def": Kind("doze", 1, {"missed": "all", "delivery": "at_most_once"}),
    "overlap": Kind("linger", 1, {"missed": "all", "overlap": True}),
    "retries": Kind("stumble", 1, {"missed": "all", "retries": 1, "backoff": "50ms"}),
    "save": Kind("checkpoint", 1, {"missed": "all"}),
    ONE_SHOTS: Kind("blink", 2, {}),
    LEDGER: Kind("book", 1, {"missed": "all", "retries": 1000, "backoff": ["100ms"], "max_per_worker": 4}),
    "limited-async": Kind("call", 1, {"missed": "all", "limit": SHARED}, most=8),
    "limited-def": Kind("call_on_thread", 1, {"missed": "all", "limit": SHARED}, most=8),
    "limited-child": Kind("call_on_thread", 1, {"missed": "all", "limit": SHARED, "isolation": "process"}, most=2),
    "save-child": Kind("checkpoint", 1, {"missed": "all", "isolation": "process"}, most=3),
    "at-most-once-child": Kind("nap", 1, {"missed": "all", "delivery": "at_most_once", "isolation": "process"}, 2),
    PACED: Kind("put_off", 1, {"missed": "all", "retries": 1, "backoff": 0, "limit": PACE}, 5),
    PER_TENANT: Kind("call", 1, {"missed": "all", "limit": [SHARED, Limit(running=1, per="tenant")]}, most=4),
    WAITS: Kind("blink", 1, {"missed": "all", "wait_for": AWAITED}, most=2),
    LABELLED: Kind("blink", 1, {"missed": "all", "requires": LABEL}, most=2),
    "puts-off": Kind("put_off", 1, {"missed": "all", "retries": 1, "backoff": "50ms"}),
    GIVES_UP: Kind("give_up", 1, {"missed": "all", "retries": 3, "backoff": "50ms"}),
}

UNSCHEDULED: Final = {
    "step": Kind("blink", 0, {"after": GIVES_UP}),
    "step-of-step": Kind("doze", 0, {"after": "step"}),
    "step-overlap": Kind("nap", 0, {"after": GIVES_UP, "overlap": True}),
    "step-of-one-shot": Kind("blink", 0, {"after": ONE_SHOTS}),
    "step-of-ledger": Kind("blink", 0, {"after": LEDGER}),
    "step-limited": Kind("call", 0, {"after": PACED, "limit": SHARED}),
    FILLS_LIMIT: Kind("meet", 0, {"limit": SHARED}),
    RESCHEDULED: Kind("show_args", 0, {"missed": "all"}),
    DEBOUNCED: Kind("show_args", 0, {}),
    FAILS: Kind("fail_until_mended", 0, {"missed": "all"}),
}
"""The steps, each after its parent, and the jobs that are scheduled in ways of their own."""

PUNCTUAL: Final = {
    PUNCTUAL_ASYNC: Kind("blink", 1, {"missed": "all"}),
    "punctual-def": Kind("wink", 1, {"missed": "all"}),
}
"""The well-behaved jobs whose starts are timed."""


class Neighbour(NamedTuple):
    """A hostile job. A visit from it is some one-shots that fall due together."""

    handler: str
    options: JobOptions
    ends: str = "succeeded"
    """The status with which its ticks end, unless their workers keep dying."""
    per_worker: int = 0
    """The ticks of a visit, for each worker. With none, a visit is one tick."""


# Those that take longest to be over come last, so that a short run can leave them out.
NEIGHBOURS: Final = {
    "hangs-async": Neighbour("hang", {}, per_worker=CONCURRENCY),
    "hangs-def": Neighbour("hang_on_thread", {}, per_worker=THREADS),
    "floods": Neighbour("fail", {}, "failed", per_worker=200),
    SLOW_LOG: Neighbour("log_slowly", {}, "failed", per_worker=2),
    BLOCKS_LOOP: Neighbour("block_loop", {}),
    "times-out-async": Neighbour("hang_for_ever", {"timeout": "500ms"}, "timed_out", per_worker=10),
    "times-out-def": Neighbour("hang_for_ever_on_thread", {"timeout": "500ms"}, "timed_out", per_worker=2),
    "crashes-child": Neighbour("segfault", {"isolation": "process"}, "failed"),
    KILLS_ONCE: Neighbour("kill_worker_once", {}),
    HOLDS_GIL: Neighbour("hold_gil", {}),
    KEEPS_GIL: Neighbour("hold_gil_for_ever", {"timeout": "500ms"}, "timed_out"),
    "times-out-child": Neighbour("hang_for_ever_on_thread", {"timeout": "500ms", "isolation": "process"}, "timed_out"),
    KILLS: Neighbour("kill_worker", {}),
}

OPTIONS: Final = {name: job.options for jobs in (JOBS, PUNCTUAL, NEIGHBOURS, UNSCHEDULED) for name, job in jobs.items()}
PARENTS: Final = {name: str(options["after"]) for name, options in OPTIONS.items() if "after" in options}


def args_of(job: str, key: str) -> dict[str, int] | None:
    return {"tenant": int(key) % TENANTS} if key and job in (PER_TENANT, RESCHEDULED) else None


def grid(period: int, phase: int = 0) -> Timetable:
    """Give a timetable whose ticks leave `phase` when divided by `period`, whenever it is stored."""
    long_ago = 1_700_000_000_000 // period * period
    return every(f"{period}ms").starting(datetime.fromtimestamp((long_ago + phase) / 1000, UTC))


def cause_of(key: str, tick: int) -> str:
    """Give the cause with which a tick of the job that fails does so."""
    return list(CAUSES)[crc32(f"{key}@{tick}".encode()) % len(CAUSES)]


def jobs_for(url: str) -> dict[str, Kind]:
    """Give the ordinary jobs that run on this store. Only PostgreSQL can share a transaction with a handler."""
    return {name: kind for name, kind in JOBS.items() if name != LEDGER or url.startswith("postgres")}
