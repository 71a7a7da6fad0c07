from collections.abc import Iterable
from functools import partial

from benchmarks.bench import Bench, Workload
from benchmarks.contenders import DEFAULTS, JOSK, Contender, ours
from benchmarks.drills import RATE, burst
from benchmarks.results import Target

CONTENDERS = [
    *ours(),
    *ours(DEFAULTS, tuned=False),
    Contender("pgqueuer", "postgres"),
    Contender(JOSK, "redis", runs=5000),
    Contender("apscheduler3", "redis", runs=3000),
    Contender("arq", "redis", runs=1500),
    Contender("pydocket", "redis", runs=1500),
    Contender("huey", "sqlite", runs=1500),
    Contender("huey, no fsync", "sqlite", runs=3000, options={"fsync": False}),
]


def measure_bursts(contenders: Iterable[Contender], bench: Bench) -> None:
    for contender in bench.select(contenders):
        with bench.trial(contender) as figures, bench.fresh(contender) as workers:
            figures |= burst(workers, bench.size(contender.runs)).figures


WORKLOAD = Workload(
    "10,000 one-shots fall due at one instant, for one worker with a coroutine that does nothing. The rate is counted "
    "from that instant to the last start. Slow peers get 1,500 to 5,000.",
    partial(measure_bursts, CONTENDERS),
    [
        Target("postgres", RATE, 3, ["pgqueuer"]),
        Target("redis", RATE, 10, ["apscheduler3", "arq", "pydocket"]),
        Target("sqlite", RATE, 8, ["huey"]),
    ],
)
