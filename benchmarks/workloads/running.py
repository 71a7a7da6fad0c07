from itertools import accumulate
from statistics import mean

from benchmarks.backlogs import WARM_UP, behind_a_limit, runs_a_second, watch
from benchmarks.bench import Bench, Workload
from benchmarks.contenders import NATIVE_STORES, Contender, ours
from benchmarks.drills import RATE
from benchmarks.results import Target

AT_ONCE = "most at once"
OPTIONS = {"running": 5, "sleep": 0.02}
CONTENDERS = [
    *ours(tuned=False, options=OPTIONS),
    *(Contender(name, "postgres", options=OPTIONS) for name in ("pgqueuer", "dbos")),
]


def measure(bench: Bench) -> None:
    seconds = bench.size(8, 2)
    ticks = 250 * (seconds + WARM_UP + 4)
    for contender in bench.select(CONTENDERS):
        with bench.trial(contender) as figures, behind_a_limit(bench, contender, ticks) as workers:
            spans = watch(workers, ticks, seconds)
            changes = sorted(change for began, ended in spans for change in ((began, 1), (ended, -1)))
            figures[RATE] = runs_a_second(spans, 5)
            figures[AT_ONCE] = max(accumulate(change for _, change in changes))
            figures["handler ms"] = mean(ended - began for began, ended in spans) * 1000


WORKLOAD = Workload(
    "Three workers have a backlog, a limit of 5 runs at once, and a coroutine that sleeps for 20 ms, so 250 runs a "
    "second is the most there can be. pgqueuer takes batches of 5, and both peers poll every 10 ms.",
    measure,
    [
        *(Target(store, RATE, 225) for store in NATIVE_STORES),
        *(Target(store, AT_ONCE, 5, every_round=True) for store in NATIVE_STORES),
        Target("postgres", RATE, 1, ["pgqueuer", "dbos"]),
    ],
)
