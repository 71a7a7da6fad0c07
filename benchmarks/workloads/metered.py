from statistics import median
from time import monotonic, sleep, time
from typing import Any

from redis import Redis

from benchmarks.bench import Bench, Workload
from benchmarks.contenders import Contender
from benchmarks.drills import lateness, wait_for_starts
from benchmarks.process import spawn
from benchmarks.results import Target

COMMANDS, WHO = "commands a month", 'tickonce, poll="50s"'
MONTH = 30 * 86_400
SENT = ("evalsha", "eval", "info", "ping", "hello", "subscribe", "client|setinfo")


def commands_sent(server: Any) -> int:
    """The server's totals also have the commands within scripts."""
    statistics = server.info("commandstats")
    return sum(statistics.get(f"cmdstat_{name}", {"calls": 0})["calls"] for name in SENT)


def measure(bench: Bench) -> None:
    for contender in bench.select([Contender(WHO, "redis", tuned=False, options={"settings": {"poll": "50s"}})]):
        with (
            bench.trial(contender) as figures,
            bench.servers.database("redis") as url,
            spawn(contender, url, 1) as workers,
            Redis.from_url(url) as server,
        ):
            sleep(bench.size(5, 1))
            before, began = commands_sent(server), monotonic()
            sleep(bench.size(1000, 1))
            figures[COMMANDS] = (commands_sent(server) - before - 1) / (monotonic() - began) * MONTH
            delays = (1, 30, 59, 61, 90) if not bench.quick else (1,)
            dues = {str(delay): round(time(), 3) + delay for delay in delays}
            with spawn(contender, url, 1, working=False) as (client,):
                client.call("timed_each", dues)
            wait_for_starts(workers, len(dues), time() + 200)
            late = lateness(workers, dues)
            figures |= {"p50 ms": median(late) * 1000, "worst ms": max(late) * 1000}


WORKLOAD = Workload(
    "The commands that an idle worker sends to Redis in 1,000 seconds, which take in one clean-up, scaled to 30 days. "
    "A script counts as one. Then, how late it starts ticks that another process stores 1 to 90 seconds ahead.",
    measure,
    [Target("redis", COMMANDS, 400_000, who=WHO)],
    most_rounds=1,
    by_default=False,
)
