from contextlib import ExitStack
from statistics import median
from time import monotonic, sleep

from benchmarks.bench import Bench, Workload
from benchmarks.contenders import NATIVE_STORES, OURS, Contender
from benchmarks.process import python
from benchmarks.results import Target
from benchmarks.workloads.lateness import CONTENDERS, start_together

CALLS, CPU, MEMORY, IMPORT = "store operations a second", "% of a core", "MB", "import ms"
TIME_THE_IMPORT = "from time import perf_counter as now; began = now(); import tickonce; print(now() - began)"


def measure(bench: Bench) -> None:
    with ExitStack() as stack:
        workers = start_together(bench, CONTENDERS, stack)
        sleep(1)
        marks = []
        for worker in workers:
            with bench.trial(worker.contender):
                if worker.contender.name == OURS:
                    worker.call("count_store_calls")
                marks.append((worker, monotonic(), worker.cpu_seconds))
        sleep(bench.size(15, 2) if marks else 0)
        for worker, began, used in marks:
            with bench.trial(worker.contender) as figures:
                seconds = monotonic() - began
                figures |= {CPU: (worker.cpu_seconds - used) / seconds * 100, MEMORY: worker.megabytes}
                if worker.contender.name == OURS:
                    figures[CALLS] = worker.call("store_call_count") / seconds
    for contender in bench.select([Contender(OURS, "")]):
        with bench.trial(contender) as figures:
            figures[IMPORT] = median(float(python(TIME_THE_IMPORT)) for _ in range(bench.size(9))) * 1000


WORKLOAD = Workload(
    "What a worker with nothing to do uses over 15 seconds, at the defaults, and how long `import tickonce` takes. "
    "CPU and resident memory are those of the whole process and its descendants, such as tickonce's helper.",
    measure,
    [
        *(Target(store, *bound) for store in NATIVE_STORES for bound in ((CALLS, 2), (CPU, 0.5), (MEMORY, 55))),
        Target("", IMPORT, 60),
    ],
    most_rounds=1,
)
