from bisect import bisect_left

from msgspec.structs import replace

from benchmarks.backlogs import WARM_UP, behind_a_limit, runs_a_second, watch
from benchmarks.bench import Bench, Workload
from benchmarks.contenders import NATIVE_STORES, Contender, ours
from benchmarks.results import Target

RATES = {rate: (f"runs/s of {rate:,}", f"most in a second, of {rate:,}") for rate in (10, 1000)}


def measure(bench: Bench) -> None:
    seconds = bench.size(8, 3)
    for contender in bench.select([*ours(tuned=False), Contender("dbos", "postgres")]):
        for rate, (reached, most) in RATES.items():
            limited, ticks = replace(contender, options={"rate": rate, "sleep": 0}), rate * (seconds + WARM_UP + 4)
            with bench.trial(contender) as figures, behind_a_limit(bench, limited, ticks) as workers:
                spans = watch(workers, ticks, seconds)
                starts = [span.began for span in spans]
                figures[reached] = runs_a_second(spans, rate if len(spans) > rate else 1)
                figures[most] = max(bisect_left(starts, start + 1) - index for index, start in enumerate(starts))


WORKLOAD = Workload(
    "Three workers have a backlog, a limit of 10 or 1,000 starts a second, and a coroutine that does nothing. The "
    "busiest second may begin at any start. DBOS polls every 10 ms; pgqueuer has no such limit.",
    measure,
    [
        target
        for store in NATIVE_STORES
        for rate, (reached, most) in RATES.items()
        for target in (Target(store, reached, 0.95 * rate), Target(store, most, rate, every_round=True))
    ],
)
