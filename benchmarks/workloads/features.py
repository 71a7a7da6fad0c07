from itertools import product

from msgspec.structs import replace

from benchmarks.adapters.features import FEATURES
from benchmarks.bench import Bench, Workload
from benchmarks.contenders import OURS, ours
from benchmarks.drills import RATE, burst


def measure(bench: Bench) -> None:
    for size, kind in product((bench.size(1000), bench.size(10_000)), ("async def", "def")):
        for contender in bench.select(ours(f"{OURS}, {kind}, {size:,}", tuned=False, threads=kind == "def")):
            with bench.trial(contender) as figures:
                for feature in FEATURES:
                    with bench.fresh(replace(contender, name="features", options={"feature": feature})) as workers:
                        figures[feature] = burst(workers, size).figures[RATE]


WORKLOAD = Workload(
    "Ticks a second in a burst of 1,000 or 10,000 at the defaults, for a job that uses one feature. With `Retry`, each "
    "tick is put off once. With `after`, it counts when its step starts.",
    measure,
    most_rounds=1,
    by_default=False,
)
