from functools import partial

from benchmarks.bench import Workload
from benchmarks.contenders import OURS, ours
from benchmarks.drills import RATE
from benchmarks.results import Target
from benchmarks.workloads.burst import measure_bursts

STORES = ("postgres", "redis")
RELEASED = "tickonce, 0.2.0"
# The history must keep every run, for the check that each was recorded.
OPTIONS = {"zones": 50, "missed": "all", "settings": {"retention": 1_000_000}}

CONTENDERS = [
    *ours(OURS, STORES, runs=30_000, options=OPTIONS),
    *ours(RELEASED, STORES, runs=30_000, options=OPTIONS | {"release": "0.2.0"}),
]

WORKLOAD = Workload(
    '30,000 daily tenants in 50 time zones fall due at one instant, under `missed="all"`, so that each tick has a '
    "period. Release 0.2.0 has no periods.",
    partial(measure_bursts, CONTENDERS),
    [Target(store, RATE, 1, [RELEASED]) for store in STORES],
)
