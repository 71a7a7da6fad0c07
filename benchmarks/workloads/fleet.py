from statistics import median
from time import sleep

from benchmarks.bench import Bench, Workload
from benchmarks.contenders import NATIVE_STORES, ours
from benchmarks.results import Target

CLAIMS = "claims for each tick"


def measure(bench: Bench) -> None:
    for contender in bench.select(ours(tuned=False)):
        with bench.trial(contender) as figures, bench.fresh(contender, bench.size(30, 2), working=False) as workers:
            for worker in workers:
                worker.call("work_every_second", 1)
            sleep(bench.size(11, 1))  # each learns of the others at its next heartbeat
            for worker in workers:
                worker.call("count_store_calls")
                worker.call("take_starts")
            sleep(bench.size(15, 2))
            claims = sum(worker.call("claim_count", "aligned") for worker in workers)
            starts = [start for worker in workers for start in worker.call("take_starts")]
            figures[CLAIMS] = claims / len(starts)
            figures["p50 ms"] = median(at - int(name.rpartition(":")[2]) for name, at in starts) * 1000


WORKLOAD = Workload(
    "30 workers at the defaults share one schedule that ticks every second: the claims that they make for each tick, "
    "and how late it starts.",
    measure,
    [Target(store, CLAIMS, 10) for store in NATIVE_STORES],
    most_rounds=1,
)
