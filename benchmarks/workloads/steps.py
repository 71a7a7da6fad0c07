from time import sleep, time

from benchmarks.backlogs import WORKERS
from benchmarks.bench import Bench, Workload
from benchmarks.contenders import NATIVE_STORES, ours
from benchmarks.drills import percentiles, wait_for_starts
from benchmarks.process import Failed
from benchmarks.results import Target


def measure(bench: Bench) -> None:
    keys = [str(number) for number in range(bench.size(100, 5))]
    for contender in bench.select(ours(tuned=False, options={"step": True})):
        with bench.trial(contender) as figures, bench.fresh(contender, WORKERS) as workers:
            sleep(0.2)
            for key in keys:
                workers[0].call("add_now", key)
                sleep(0.043)
            wait_for_starts(workers, 3 * len(keys), time() + 15)
            times = dict(events := [event for worker in workers for event in worker.call("take_starts")])
            if not len(times) == len(events) == 3 * len(keys):
                raise Failed("Not every parent and step ran exactly once.")
            figures |= percentiles([times[f"step {key}"] - times[f"commit {key}"] for key in keys])
            from_handler = percentiles([times[f"step {key}"] - times[key] for key in keys])
            figures["p50 ms from the parent's handler"] = from_handler["p50 ms"]


WORKLOAD = Workload(
    "From the store's answer to the commit of a parent's success to the start of its step, 100 times, with three "
    "workers at the defaults.",
    measure,
    [Target(store, figure, 10) for store in NATIVE_STORES for figure in ("p50 ms", "p99 ms")],
)
