from time import time

from benchmarks.bench import Bench, Workload
from benchmarks.contenders import NATIVE_STORES, OURS, Contender, ours
from benchmarks.results import Target

RATE, CALLERS = "schedules/s", 50
AIO = "tickonce, .aio"
PEERS = [
    Contender("pgqueuer", "postgres", options={"aio": True, "pool": 10}),
    Contender("apscheduler3", "redis"),
    Contender("arq", "redis", options={"aio": True}),
    Contender("huey", "redis"),
    Contender("huey", "sqlite"),
]


def measure(bench: Bench) -> None:
    for contender in bench.select([*ours(), *ours(AIO, options={"aio": True}), *PEERS]):
        with bench.trial(contender) as figures, bench.fresh(contender, working=False) as (client,):
            due, each = time() + 3600, bench.size(100)
            client.call("timed_together", "warm-", CALLERS, 2, due)
            figures[RATE] = CALLERS * each / client.call("timed_together", "", CALLERS, each, due)


WORKLOAD = Workload(
    "50 callers in one process each store 100 keyed one-shots, one at a time. They are coroutines for `.aio`, arq and "
    "pgqueuer, which has a pool of 10 connections, and threads for the others.",
    measure,
    [
        Target(store, RATE, 3, [peer.name for peer in PEERS if peer.store == store], who)
        for store in NATIVE_STORES
        for who in (OURS, AIO)
    ],
)
