from benchmarks.backlogs import WORKERS
from benchmarks.bench import Bench, Workload
from benchmarks.contenders import NATIVE_STORES, OURS, ours
from benchmarks.drills import RATE, burst
from benchmarks.results import Target

BESIDE = "tickonce, beside a limit"
CONTENDERS = [*ours(options={"neighbour": 0}), *ours(BESIDE, options={"neighbour": 1000})]


def measure(bench: Bench) -> None:
    for contender in bench.select(CONTENDERS):
        with bench.trial(contender) as figures, bench.fresh(contender, WORKERS) as workers:
            figures[RATE] = burst(workers, bench.size(30_000)).figures[RATE]


WORKLOAD = Workload(
    "A burst of 30,000 runs of a job with no limit, on three workers. They have a second job, which is either idle, or "
    "has a limit of 10 a second, a backlog and a step. The target allows for noise.",
    measure,
    [Target(store, RATE, 0.9, [OURS], BESIDE) for store in NATIVE_STORES],
)
