from benchmarks.bench import Bench, Workload
from benchmarks.contenders import Contender
from benchmarks.drills import COMMITTED_RATE, burst
from benchmarks.results import Target

ONE, TWO = "tickonce, 1 process", "tickonce, 2 processes"
CONTENDERS = [
    Contender(name, "redis", tuned=False, runs=60, options={"processes": processes, "work": 0.1})
    for name, processes in ((ONE, 1), (TWO, 2))
]


def measure(bench: Bench) -> None:
    for contender in bench.select(CONTENDERS):
        with bench.trial(contender) as figures, bench.fresh(contender) as workers:
            figures[COMMITTED_RATE] = burst(workers, bench.size(contender.runs)).figures[COMMITTED_RATE]


WORKLOAD = Workload(
    'A burst of 60 runs that each compute in pure Python for 100 ms of CPU time, with `isolation="process"` and one '
    "or two child processes.",
    measure,
    [Target("redis", COMMITTED_RATE, 1.8, [ONE], TWO)],
)
