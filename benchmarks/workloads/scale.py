from contextlib import nullcontext
from time import sleep, time

from benchmarks.bench import Bench, Workload
from benchmarks.contenders import NATIVE_STORES
from benchmarks.drills import RATE, burst, lateness, percentiles, schedule_singly, wait_for_starts
from benchmarks.filled import FULL, declaring, full_store, job_count
from benchmarks.process import spawn
from benchmarks.results import Target

ON_FULL, ON_EMPTY = "tickonce, full", "tickonce, empty"


def measure(bench: Bench) -> None:
    contenders = [declaring(name, store, job_count(bench)) for store in NATIVE_STORES for name in (ON_FULL, ON_EMPTY)]
    for contender in bench.select(contenders):
        store, is_full = contender.store, contender.name == ON_FULL
        with (
            bench.trial(contender) as figures,
            nullcontext(full_store(bench, store)) if is_full else bench.servers.database(store) as url,
            spawn(contender, url) as workers,
        ):
            figures[RATE] = burst(workers, bench.size(contender.runs)).figures[RATE]
            dues = schedule_singly(workers[0], bench.size(30, 5), time() + 0.6, 0.03)
            sleep(max(0, max(dues.values()) + 0.03 - time()))
            wait_for_starts(workers, len(dues), time() + 15)
            figures |= percentiles(lateness(workers, dues)) | {"MB": workers[0].megabytes}


WORKLOAD = Workload(
    f"The burst, then the lateness of 30 single runs, then the worker's memory: on a store with {FULL}, and on an "
    "empty one. The runs belong to the biggest job. Memory should be the same; the target allows 5% for noise. "
    "A round may coincide with `tickonce:cleanup`, whose first pass reads all of the history and slows that worker.",
    measure,
    [
        Target(store, figure, bound, [ON_EMPTY], ON_FULL)
        for store in NATIVE_STORES
        for figure, bound in ((RATE, 0.8), ("p50 ms", 1.2), ("MB", 1.05))
    ],
)
