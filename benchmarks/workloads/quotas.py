import threading
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import timedelta
from time import perf_counter, process_time, sleep

from benchmarks.bench import Bench, Figures, Workload
from benchmarks.contenders import NATIVE_STORES, Contender, ours
from benchmarks.results import Target
from tests.support.waiting import wait_until
from tickonce import Limit, Run, Scheduler, at

EACH = Limit(running=2, per="tenant")
SHARE = "runs/s with `per`, as a share"
BEHIND, BEHIND_NEW = "ms behind a backlog", "ms behind one that falls due with it"
AFTER_LAST = "`wait_for` ms after the last"


@contextmanager
def app(bench: Bench, contender: Contender) -> Iterator[Scheduler]:
    with bench.servers.database(contender.store) as url:
        scheduler = Scheduler(url)
        try:
            yield scheduler
        finally:
            scheduler.shutdown()
            # These two may be in a last call to the store, whose files are about to be deleted.
            last = ("tickonce-poll", "tickonce-listen")
            wait_until(lambda: not any(thread.name in last for thread in threading.enumerate()), "the worker's end")


def rate(scheduler: Scheduler, tenants: int, limit: Limit | None) -> float:
    starts: list[float] = []

    @scheduler.job("sync", limit=limit)
    def sync(tenant: int) -> None:
        starts.append(perf_counter())

    due = at(scheduler.now())
    sync.schedule_many({f"{turn}-{each}": (due, {"tenant": each}) for turn in range(3) for each in range(tenants)})
    scheduler.start()
    wait_until(lambda: len(starts) >= 3 * tenants, "the burst", timeout=300)
    return len(starts) / (starts[-1] - starts[0])


def behind_a_backlog(scheduler: Scheduler, backlog: int) -> Figures:
    started: dict[str, float] = {}

    @scheduler.job("sync", limit=EACH)
    def sync(tenant: str) -> None:
        started.setdefault(tenant, perf_counter())
        sleep(0.1)

    due = at(scheduler.now() - timedelta(seconds=1))
    sync.schedule_many(dict.fromkeys(map(str, range(backlog)), (due, {"tenant": "big"})))
    sync.once(args={"tenant": "first"})
    scheduler.start()
    wait_until(lambda: "first" in started, "the first other tenant", timeout=300)
    asked = perf_counter()
    sync.once(args={"tenant": "second"})
    wait_until(lambda: "second" in started, "the second other tenant", timeout=300)
    return {BEHIND: (started["second"] - asked) * 1000, BEHIND_NEW: (started["first"] - started["big"]) * 1000}


def waiting(scheduler: Scheduler, keys: int) -> Figures:
    last: dict[str, float] = {}

    def note(run: Run) -> None:
        last[run.job] = perf_counter()

    extract = scheduler.job("extract")(note)
    report = scheduler.job("report", wait_for=extract)(note)
    now = scheduler.now()
    extract.schedule_many(dict.fromkeys(map(str, range(keys)), at(now)))
    scheduler.start(exclude="extract")
    figures = {"idle, ms of CPU a second": cpu_while_idle()}
    report.once(at=now)
    figures["waiting, ms of CPU a second"] = cpu_while_idle()
    scheduler.shutdown()
    scheduler.start()
    wait_until(lambda: "report" in last, "the report", timeout=300)
    return figures | {AFTER_LAST: (last["report"] - last["extract"]) * 1000}


def cpu_while_idle(seconds: int = 3) -> float:
    sleep(1)
    before = process_time()
    sleep(seconds)
    return (process_time() - before) * 1000 / seconds


def measure(bench: Bench) -> None:
    for contender in bench.select(ours(tuned=False)):
        with bench.trial(contender) as figures:
            for name, limit in (("runs/s with no limit", None), ("runs/s with `per`", EACH)):
                with app(bench, contender) as scheduler:
                    figures[name] = rate(scheduler, bench.size(10_000), limit)
            figures[SHARE] = figures["runs/s with `per`"] / figures["runs/s with no limit"]
            for drill in (behind_a_backlog, waiting):
                with app(bench, contender) as scheduler:
                    figures |= drill(scheduler, bench.size(100_000))


WORKLOAD = Workload(
    "One worker at its defaults. 10,000 tenants have three ticks each of an empty `def`, with no limit and with "
    '`Limit(running=2, per="tenant")`. Then one tenant has 100,000, and others have one: the first as that backlog '
    "falls due, and the second afterwards. Last, a job waits for 100,000 keys of another.",
    measure,
    [
        Target(store, figure, bound)
        for store in NATIVE_STORES
        for figure, bound in ((SHARE, 0.5), (BEHIND, 1000), (BEHIND_NEW, 1000), (AFTER_LAST, 1000))
    ],
    most_rounds=1,
)
