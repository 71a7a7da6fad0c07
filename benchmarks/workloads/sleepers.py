from time import monotonic, sleep, time

from benchmarks.bench import Bench, Workload
from benchmarks.contenders import ours
from benchmarks.process import Process
from benchmarks.workloads.idle import CPU


def sleeping(worker: Process) -> int:
    return sum(process.name() == "sleep" for process in worker.descendants)


def measure(bench: Bench) -> None:
    count = bench.size(100)
    for contender in bench.select(ours(tuned=False, options={"command": ["sleep", "600"]})):
        with bench.trial(contender) as figures, bench.fresh(contender) as (worker,):
            worker.call("timed_bulk", "", count, time())
            deadline = monotonic() + 60
            while sleeping(worker) < count and monotonic() < deadline:
                sleep(0.1)
            began, used = monotonic(), worker.cpu_seconds
            sleep(bench.size(15, 2))
            figures[CPU] = (worker.cpu_seconds - used) / (monotonic() - began) * 100
            if (left := sleeping(worker)) != count:
                raise worker.failure(f"{left} commands were running, of {count}.")


WORKLOAD = Workload(
    "The CPU that a worker and all its descendants use while 100 commands sleep, over the 15 seconds after the last "
    "has started, at the defaults.",
    measure,
    most_rounds=1,
)
