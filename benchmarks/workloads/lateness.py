from contextlib import ExitStack
from time import sleep, time

from benchmarks.bench import Bench, Workload
from benchmarks.contenders import JOSK, NATIVE_STORES, Contender, ours
from benchmarks.drills import lateness, percentiles, schedule_singly, wait_for_starts
from benchmarks.process import Process
from benchmarks.results import Target

GAP = 0.173
"""Shares no rhythm with any peer's polling."""

REPLICA_SAFE = {
    "pgqueuer": "postgres",
    "apscheduler4": "postgres",
    "arq": "redis",
    "pydocket": "redis",
    JOSK: "redis",
    "huey": "sqlite",
}
CONTENDERS = [
    *ours(tuned=False),
    *(Contender(name, store, tuned=False) for name, store in {**REPLICA_SAFE, "apscheduler3": "redis"}.items()),
]


def start_together(bench: Bench, contenders: list[Contender], stack: ExitStack) -> list[Process]:
    """Start a worker for each contender. Workers that mostly sleep can share the time."""
    workers: list[Process] = []
    for contender in bench.select(contenders):
        with bench.trial(contender):
            workers += stack.enter_context(bench.fresh(contender))
    return workers


def measure(bench: Bench) -> None:
    count = bench.size(50, 5)
    with ExitStack() as stack:
        workers = start_together(bench, CONTENDERS, stack)
        first = time() + 1 + 0.25 * len(workers)
        scheduled = []
        for place, worker in enumerate(workers):
            with bench.trial(worker.contender):
                scheduled.append((worker, schedule_singly(worker, count, first + GAP * place / len(workers), GAP)))
        sleep(max(0, first + GAP * (count + 1) - time()))
        for worker, dues in scheduled:
            with bench.trial(worker.contender) as figures:
                wait_for_starts([worker], count, time() + 15)
                figures |= percentiles(lateness([worker], dues))


WORKLOAD = Workload(
    "How late an idle worker starts 50 one-shots that fall due 173 ms apart, with every scheduler at its defaults. "
    "APScheduler 3 is not safe with replicas, so it is shown but is no part of the targets.",
    measure,
    [
        target
        for store in NATIVE_STORES
        for figure, bound in (("p50 ms", 2), ("p99 ms", 10))
        for target in (Target(store, figure, bound), Target(store, figure, 0.2, list(REPLICA_SAFE), any_store=True))
    ],
)
