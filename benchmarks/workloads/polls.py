from time import monotonic, sleep

from benchmarks.bench import Bench, Workload
from benchmarks.contenders import NATIVE_STORES
from benchmarks.filled import declaring

POLLING, WHO = "ms a second", "tickonce, 10,000 jobs"


def measure(bench: Bench) -> None:
    for contender in bench.select(declaring(WHO, store, bench.size(10_000), tuned=False) for store in NATIVE_STORES):
        with bench.trial(contender) as figures, bench.fresh(contender) as (worker,):
            sleep(bench.size(3, 1))
            worker.call("count_store_calls")
            began = monotonic()
            sleep(bench.size(50, 1))
            figures[POLLING] = worker.call("store_call_seconds") * 1000 / (monotonic() - began)


WORKLOAD = Workload(
    "The time that an idle worker with 10,000 cron jobs spends in calls to the store, over 50 seconds at the defaults. "
    "That covers its polls and heartbeats, but not the clean-up that one worker of the fleet does each minute.",
    measure,
    most_rounds=1,
)
