from functools import partial

from benchmarks.bench import Workload
from benchmarks.contenders import DEFAULTS, OURS, ours
from benchmarks.drills import RATE
from benchmarks.results import Target
from benchmarks.workloads.burst import measure_bursts

STORES = ("postgres", "redis")
FIRST, FIRST_DEFAULTS = "tickonce, 0.1.0", "tickonce, 0.1.0, defaults"

CONTENDERS = [
    *ours(OURS, STORES),
    *ours(FIRST, STORES, options={"release": "0.1.0"}),
    *ours(DEFAULTS, STORES, tuned=False),
    *ours(FIRST_DEFAULTS, STORES, tuned=False, options={"release": "0.1.0"}),
]

WORKLOAD = Workload(
    "The burst of 10,000 one-shots, beside release 0.1.0.",
    partial(measure_bursts, CONTENDERS),
    [
        Target("redis", RATE, 1.2, [FIRST]),
        Target("postgres", RATE, 1, [FIRST]),
        *(Target(store, RATE, 1, [FIRST_DEFAULTS], DEFAULTS) for store in STORES),
    ],
)
