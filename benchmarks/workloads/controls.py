import asyncio
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing
from datetime import timedelta
from functools import partial
from itertools import product
from typing import Any, NamedTuple
from urllib.parse import quote

from benchmarks.adapters.tickonce import JOB
from benchmarks.bench import Bench, Workload
from benchmarks.contenders import OURS, ours
from benchmarks.drills import milliseconds
from benchmarks.process import Failed
from benchmarks.workloads.commands import TICKONCE, run
from benchmarks.workloads.dashboard import served
from benchmarks.workloads.recovery import fail_for_good
from tickonce import Scheduler, every

INTERFACES = ("sync", ".aio", "command", "HTTP")


class Control(NamedTuple):
    """One control, in each of its spellings. A POST sends the call's keywords as its body."""

    call: partial[Any]
    command: str
    request: str


def controls(client: Scheduler, size: int) -> Iterator[Control]:
    job, now, path = client[JOB], client.now(), f"POST /api/jobs/{JOB}"
    job.schedule(every("1m"), key="new")
    failed, start = client.history(JOB, limit=1)[0].id, now - timedelta(minutes=size)
    listing = f"GET /api/jobs/{JOB}/schedules?status=held"
    yield Control(partial(client.schedules, JOB, status="held"), f"schedules {JOB} --status held", listing)
    yield Control(partial(client.dismiss, failed), f"dismiss {failed}", f"POST /api/runs/{quote(failed, '')}/dismiss")
    yield Control(partial(job.retry_failed), f"retry --job {JOB} --failing", f"{path}/retry_failed")
    yield Control(partial(job.dismiss_failed), f"dismiss --job {JOB} --failing", f"{path}/dismiss_failed")
    backfill = f"backfill {JOB} --key new --from {start.isoformat()} --to {now.isoformat()}"
    yield Control(partial(job.backfill, start=start, end=now, key="new"), backfill, f"{path}/backfill")
    cancel = f"backfill {JOB} --key new --cancel"
    yield Control(partial(job.cancel_backfill, key="new"), cancel, f"{path}/cancel_backfill")
    yield Control(partial(job.pause, until=now + timedelta(hours=1)), f"pause {JOB} --for 1h", f"{path}/pause")
    yield Control(partial(job.resume), f"resume {JOB}", f"{path}/resume")
    yield Control(partial(client.audit), "audit", "GET /api/audit")


def user_of(interface: str, url: str, stack: ExitStack) -> Callable[[Control], object]:
    if interface == "HTTP":
        (ask := stack.enter_context(served(url)))("GET /api/workers")
        return lambda control: ask(control.request, control.call.keywords)
    if interface == "command":
        return lambda control: run([TICKONCE, *control.command.split(), "--url", url], "")
    if interface == ".aio":
        wait = stack.enter_context(asyncio.Runner()).run
        return lambda control: wait(control.call.func.aio(*control.call.args, **control.call.keywords))  # type: ignore[attr-defined]
    return lambda control: control.call()


def measure(bench: Bench) -> None:
    for size, interface in product((bench.size(1000), bench.size(10_000)), INTERFACES):
        for contender in bench.select(ours(f"{OURS}, {interface}, {size:,}")):
            with (
                bench.trial(contender) as figures,
                bench.servers.database(contender.store) as url,
                ExitStack() as stack,
            ):
                fail_for_good(url, size)
                client, use = Scheduler(url), user_of(interface, url, stack)
                stack.enter_context(closing(client.store))
                for control in (used := list(controls(client, size))):
                    figures[f"`{control.call.func.__wrapped__.__name__}`"] = milliseconds(partial(use, control))  # type: ignore[attr-defined]
                if client.schedules(JOB, status="held") or len(client.audit()) < len(used) - 2:
                    raise Failed(f"The controls did not all take effect: {client.audit()}")


WORKLOAD = Workload(
    "Milliseconds for each control through each interface, on a job with 1,000 or 10,000 held keys. The backfill has "
    "as many ticks. A command is a new process, timed from its launch to its exit.",
    measure,
    most_rounds=1,
    by_default=False,
)
