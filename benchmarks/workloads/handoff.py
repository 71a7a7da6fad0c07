from time import sleep, time

from benchmarks.bench import Bench, Workload
from benchmarks.contenders import Contender, ours
from benchmarks.drills import lateness, percentiles, wait_for_starts
from benchmarks.results import Target


def measure(bench: Bench) -> None:
    for contender in bench.select([*ours(tuned=False), Contender("pgqueuer", "postgres", tuned=False)]):
        with bench.trial(contender) as figures, bench.fresh(contender, 2, working=False) as (client, worker):
            worker.call("work")
            sleep(0.2)
            asked = {}
            for key in map(str, range(bench.size(40, 5))):
                asked[key] = client.call("add_now", key)
                sleep(0.023)
            wait_for_starts([worker], len(asked), time() + 15)
            figures |= percentiles(lateness([worker], asked))


WORKLOAD = Workload(
    "From calling `once()` in one process to the start of the run in another, 40 times, at the defaults.",
    measure,
    [Target("postgres", "p50 ms", 5), Target("redis", "p50 ms", 5), Target("sqlite", "p50 ms", 15)],
)
