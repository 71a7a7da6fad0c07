from functools import partial

from benchmarks.bench import Workload
from benchmarks.contenders import Contender, ours
from benchmarks.drills import RATE
from benchmarks.results import Target
from benchmarks.workloads.burst import measure_bursts

TWO = {"processes": 2}
CONTENDERS = [*ours(tuned=False, options=TWO), Contender("celery", "redis", runs=5000, options=TWO)]

WORKLOAD = Workload(
    'The burst again, with `isolation="process"` and two child processes. The handler only appends its start to a '
    "file. Celery gets 5,000 runs, on a prefork pool of two with `acks_late`, a prefetch multiplier of 64 and no "
    "results.",
    partial(measure_bursts, CONTENDERS),
    [Target("redis", RATE, 3, ["celery"])],
)
