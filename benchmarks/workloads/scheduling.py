from time import time

from benchmarks.bench import Bench, Workload
from benchmarks.contenders import OURS, Contender, ours
from benchmarks.results import Target

BULK, SINGLY = "schedules/s in bulk", "schedules/s one at a time"
AIO = "tickonce, .aio"
PEERS = [
    Contender("pgqueuer", "postgres"),
    Contender("apscheduler3", "redis"),
    Contender("arq", "redis"),
    Contender("huey", "redis"),
    Contender("huey", "sqlite"),
]


def measure(bench: Bench) -> None:
    for contender in bench.select([*ours(), *ours(AIO, options={"aio": True}), *PEERS]):
        with bench.trial(contender) as figures, bench.fresh(contender, working=False) as (client,):
            due, count = time() + 3600, bench.size(500)
            client.call("timed_bulk", "warm-", 20, due)
            client.call("timed_each", {f"warm-singly-{number}": due for number in range(20)})
            figures[SINGLY] = count / client.call("timed_each", dict.fromkeys(map(str, range(count)), due))
            if contender.adapter in (OURS, "pgqueuer"):
                count = bench.size(contender.runs)
                figures[BULK] = count / client.call("timed_bulk", "bulk-", count, due)[0]


WORKLOAD = Workload(
    "Storing one-shots that are due in an hour: 500 one at a time, and 10,000 in one call, after a warm-up.",
    measure,
    [Target("postgres", BULK, 2, ["pgqueuer"], who) for who in (OURS, AIO)],
)
