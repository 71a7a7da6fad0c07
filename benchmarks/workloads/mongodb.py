from functools import partial

from benchmarks.bench import Workload
from benchmarks.contenders import Contender
from benchmarks.workloads.burst import measure_bursts

CONTENDERS = [
    Contender("tickonce", "mongodb", runs=2000),
    Contender("apscheduler3", "mongodb", runs=500),
    Contender("tickonce, def", "mongodb", threads=True, runs=2000),
    Contender("apscheduler3, def", "mongodb", threads=True, runs=500),
]

WORKLOAD = Workload(
    "The burst on one MongoDB server: 2,000 runs for tickonce and 500 for APScheduler 3. Where `mongod` runs under "
    "emulation, the figures say little, so it has no target.",
    partial(measure_bursts, CONTENDERS),
    by_default=False,
)
