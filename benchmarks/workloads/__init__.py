"""One module for each workload, in the order in which they run."""

from importlib import import_module
from typing import Final

from benchmarks.bench import Workload

_NAMES: Final = (
    "tenants",
    "burst",
    "threads",
    "processes",
    "aligned",
    "lateness",
    "handoff",
    "idle",
    "scheduling",
    "callers",
    "jobs",
    "polls",
    "fleet",
    "releases",
    "calendars",
    "running",
    "rates",
    "waiting",
    "quotas",
    "steps",
    "loop",
    "scale",
    "calls",
    "commands",
    "dashboard",
    "proof",
    "moves",
    "recovery",
    "causes",
    "controls",
    "features",
    "steady",
    "metered",
    "mysql",
    "mongodb",
)

WORKLOADS: Final[dict[str, Workload]] = {name: import_module(f"{__name__}.{name}").WORKLOAD for name in _NAMES}
