"""The jobs of a chaos run, and what the checker may expect of each."""

from typing import Final, NamedTuple

from tickonce.api.declaring import JobOptions

NAMESPACE: Final = "chaos"
ONE_SHOTS: Final = "one-shot"
LEDGER: Final = "ledger"


class Kind(NamedTuple):
    """One job of the workload."""

    handler: str
    share: int
    """Its weight among the ticks."""
    options: JobOptions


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
}


def jobs_for(url: str) -> dict[str, Kind]:
    """Give the jobs that run on this store. Only PostgreSQL can share a transaction with a handler."""
    return {name: kind for name, kind in JOBS.items() if name != LEDGER or url.startswith("postgres")}
