from functools import partial

from benchmarks.bench import Workload
from benchmarks.contenders import DEFAULTS, Contender
from benchmarks.drills import RATE
from benchmarks.results import Target
from benchmarks.workloads.burst import measure_bursts

CONTENDERS = [
    Contender("tickonce", "mysql"),
    Contender(DEFAULTS, "mysql", tuned=False),
    Contender("apscheduler3", "mysql", runs=1500),
    Contender("tickonce, def", "mysql", threads=True),
    Contender("apscheduler3, def", "mysql", threads=True, runs=1500),
]

WORKLOAD = Workload(
    "The burst on one MariaDB server that syncs each commit: 10,000 runs for tickonce, and 1,500 for APScheduler 3 on "
    "mysqlclient.",
    partial(measure_bursts, CONTENDERS),
    [Target("mysql", RATE, 10, ["apscheduler3"])],
    by_default=False,
)
