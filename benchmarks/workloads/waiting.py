from collections.abc import Sequence
from contextlib import suppress
from time import monotonic

import psutil

from benchmarks.backlogs import behind_a_limit, watch
from benchmarks.bench import Bench, Figures, Workload
from benchmarks.contenders import NATIVE_STORES, OURS, Contender, ours
from benchmarks.process import Process
from benchmarks.results import Target
from benchmarks.workloads.idle import CALLS, MEMORY

WORKERS_CPU, SERVERS_CPU = "workers' % of a core", "server's % of a core"
FEW = ", 100 waiting"
OPTIONS = {"running": 5, "sleep": 1.5}
CONTENDERS = [
    contender
    for suffix in ("", FEW)
    for contender in (
        *ours(OURS + suffix, tuned=False, options=OPTIONS),
        Contender("pgqueuer" + suffix, "postgres", tuned=False, options=OPTIONS),
    )
]


def cpu_seconds(pid: int) -> float:
    """What a server has used, with its children, live or dead."""
    server = psutil.Process(pid)
    used = sum(server.cpu_times()[:4])
    for child in server.children():
        with suppress(psutil.NoSuchProcess):
            used += sum(child.cpu_times()[:2])
    return used


def totals(bench: Bench, workers: Sequence[Process]) -> Figures:
    contender, used = workers[0].contender, {WORKERS_CPU: 100 * sum(worker.cpu_seconds for worker in workers)}
    if contender.store != "sqlite":
        used[SERVERS_CPU] = 100 * cpu_seconds(bench.servers.server(contender.store).process.pid)
    if contender.adapter == OURS:
        used[CALLS] = sum(worker.call("store_call_count") for worker in workers)
    return used


def measure(bench: Bench) -> None:
    for contender in bench.select(CONTENDERS):
        ticks = 100 if contender.name.endswith(FEW) else bench.size(100_000)
        with bench.trial(contender) as figures, behind_a_limit(bench, contender, ticks) as workers:
            for worker in workers if contender.adapter == OURS else ():
                worker.call("count_store_calls")
            before, began = totals(bench, workers), monotonic()
            watch(workers, ticks, bench.size(20, 2))
            figures |= {
                name: (total - before[name]) / (monotonic() - began) for name, total in totals(bench, workers).items()
            }
            figures[MEMORY] = max(worker.megabytes for worker in workers[1:])  # the first has made the backlog


WORKLOAD = Workload(
    "What three workers and their store use over 20 seconds while 100,000 ticks, or 100, wait behind a limit of 5 runs "
    "at once. Each run sleeps for 1.5 s. Memory is one worker's. The targets allow for noise.",
    measure,
    [
        Target(store, figure, bound, [OURS + FEW])
        for store in NATIVE_STORES
        for figure, bound in ((CALLS, 1.1), (MEMORY, 1.1), (WORKERS_CPU, 1.25), (SERVERS_CPU, 1.25))
        if (store, figure) != ("sqlite", SERVERS_CPU)
    ],
    most_rounds=2,
)
