from contextlib import closing
from functools import partial

from benchmarks.adapters.tickonce import JOB
from benchmarks.bench import Bench, Workload
from benchmarks.contenders import ours
from benchmarks.drills import milliseconds
from benchmarks.process import Failed
from benchmarks.workloads.recovery import fail_for_good
from tickonce import Scheduler


def measure(bench: Bench) -> None:
    keys = bench.size(100_000)
    for contender in bench.select(ours()):
        with bench.trial(contender) as figures, bench.servers.database(contender.store) as url:
            fail_for_good(url, keys)
            client = Scheduler(url)
            with closing(client.store):
                client.ping()
                figures["first `problems()` ms"] = milliseconds(client.problems)
                figures["next `problems()` ms"] = milliseconds(client.problems)
                [problem] = (each for each in client.problems() if each.cause)
                preview = partial(client[JOB].retry_failed, dry_run=True, cause=problem.cause)
                figures["preview of `retry_failed(cause=)` ms"] = milliseconds(preview)
            if problem.count != keys:
                raise Failed(f"{problem.count:,} failures were counted, and not {keys:,}.")


WORKLOAD = Workload(
    "An outage has left 100,000 keys of one job held: counting them by cause, and then reusing that count.",
    measure,
    most_rounds=1,
    by_default=False,
)
