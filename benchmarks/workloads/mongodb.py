from functools import partial

from benchmarks.bench import Workload
from benchmarks.contenders import Contender
from benchmarks.drills import COMMITTED_RATE, RATE
from benchmarks.results import Target
from benchmarks.workloads.burst import measure_bursts

CONTENDERS = [
    Contender("tickonce", "mongodb", runs=2000),
    Contender("apscheduler3", "mongodb", runs=500),
    Contender("tickonce, def", "mongodb", threads=True, runs=2000),
    Contender("apscheduler3, def", "mongodb", threads=True, runs=500),
]

WORKLOAD = Workload(
    "The burst on one MongoDB server: 2,000 runs for tickonce and 500 for APScheduler 3. Where `mongod` runs under "
    "emulation, only the ratios mean anything.",
    partial(measure_bursts, CONTENDERS),
    [
        Target("mongodb", RATE, 3, ["apscheduler3"]),
        Target("mongodb", COMMITTED_RATE, 2, ["apscheduler3"], their_figure=RATE),
        Target("mongodb", RATE, 2, ["apscheduler3, def"], "tickonce, def"),
    ],
    by_default=False,
)
