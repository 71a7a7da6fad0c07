from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

from msgspec.structs import replace

from benchmarks.bench import Bench, Workload
from benchmarks.contenders import OURS, Contender, ours
from benchmarks.drills import RATE, burst
from benchmarks.process import Process, spawn
from benchmarks.results import Target
from tests.servers.proxy import Proxy

TENANTS = 50_000
LOGGED_RATE, STORING = "runs/s to the last log line", "schedules/s"
STEP, OWN_STARTS, FAR, FAR_PEER = f"{OURS}, a step", f"{OURS}, own starts", f"{OURS}, 1 ms away", "pgqueuer, 1 ms away"

CONTENDERS = [
    *ours(runs=TENANTS),
    Contender("pgqueuer", "postgres"),
    Contender(STEP, "postgres", runs=TENANTS, options={"step": True}),
    Contender(OWN_STARTS, "postgres", runs=TENANTS, options={"own_starts": True}),
    Contender(FAR, "postgres", runs=TENANTS, options={"delay": 0.001}),
    Contender(FAR_PEER, "postgres", options={"delay": 0.001}),
]


@contextmanager
def _worker(bench: Bench, contender: Contender) -> Iterator[Process]:
    with ExitStack() as stack:
        url = stack.enter_context(bench.servers.database(contender.store))
        if delay := contender.options.get("delay"):
            proxy = stack.enter_context(Proxy(bench.servers.server(contender.store).port))
            proxy.delay(delay)
            url = proxy.reroute(url)
        adapter = "tenants" if contender.adapter == OURS else contender.adapter
        yield stack.enter_context(spawn(replace(contender, name=adapter), url))[0]


def measure(bench: Bench) -> None:
    for contender in bench.select(CONTENDERS):
        with bench.trial(contender) as figures, _worker(bench, contender) as worker:
            done = burst([worker], bench.size(contender.runs, 500))
            figures |= done.figures
            if contender.adapter == OURS:
                figures[LOGGED_RATE] = done.runs / (worker.call("logged_at") - done.due)
                figures[STORING] = done.runs / done.scheduling_seconds


WORKLOAD = Workload(
    "50,000 daily tenants in 10 time zones fall due at one instant. The job is a `def` with typed args, under "
    '`missed="all"`. One `tickonce run` with no option runs them, and logs to a file. With a step, a tenant counts '
    "when its step starts. With own starts, no two tenants share a timetable. pgqueuer has its tuned burst of 10,000 "
    "coroutines, with no log.",
    measure,
    [
        Target("postgres", RATE, 2, ["pgqueuer"]),
        *(Target("postgres", figure, 0.5, [OURS], OWN_STARTS) for figure in (RATE, STORING)),
    ],
)
