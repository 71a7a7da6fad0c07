import logging
from contextlib import closing
from functools import partial
from statistics import median

from benchmarks.adapters.tickonce import JOB
from benchmarks.bench import Bench, Workload
from benchmarks.contenders import NATIVE_STORES, ours
from benchmarks.drills import milliseconds
from benchmarks.process import PATIENCE, Failed
from benchmarks.results import Target
from benchmarks.workloads.dashboard import served
from tests.support.waiting import wait_until
from tickonce import Scheduler, every

RETRY, DISMISS = "`retry_failed()` ms", "`dismiss_failed()` ms"
PAGES = ["GET /", f"GET /jobs/{JOB}", f"GET /jobs/{JOB}?status=held", "GET /runs?show=failed"]


async def refuse() -> None:
    raise ConnectionError("The partner's API is down.")


def fail_for_good(url: str, keys: int) -> None:
    """Have a real worker fail one tick of each key, which holds them all."""
    logging.getLogger("tickonce").setLevel(logging.CRITICAL)
    with Scheduler(url, concurrency=1000) as worker:
        job = worker.job(JOB, on_failure="hold")(refuse)
        job.schedule_many({f"tenant-{number:05}": every("1s") for number in range(keys)})
        wait_until(lambda: not any(each.next_at or each.running for each in worker.jobs(recent=0)), "holds", PATIENCE)


def measure(bench: Bench) -> None:
    keys = bench.size(10_000)
    for contender in bench.select(ours()):
        with bench.trial(contender) as figures, bench.servers.database(contender.store) as url:
            fail_for_good(url, keys)
            with served(url) as ask:
                for page in PAGES:
                    figures[f"`{page}` ms"] = median(milliseconds(partial(ask, page)) for _ in range(3))
            client, done = Scheduler(url), list[str]()
            with closing(client.store):
                client.ping()
                for name, control in ((RETRY, client[JOB].retry_failed), (DISMISS, client[JOB].dismiss_failed)):
                    figures[name] = milliseconds(lambda: done.extend(control()))  # noqa: B023 (called at once)
            if len(done) != 2 * keys:
                raise Failed(f"{len(done):,} were retried or dismissed, and not {2 * keys:,}.")


WORKLOAD = Workload(
    "An outage has left 10,000 keys of one job held: the dashboard's pages then, queuing a retry of them all, and "
    "dismissing them all. No worker runs the retries.",
    measure,
    [
        *(Target(store, RETRY, 2000) for store in NATIVE_STORES),
        *(Target(store, f"`{page}` ms", 200) for store in NATIVE_STORES for page in PAGES),
    ],
)
