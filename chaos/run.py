"""One chaos run: schedule, inflict the faults, let the workers catch up, and check."""

import math
import threading
import time
from collections import Counter
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, suppress
from pathlib import Path
from random import Random
from typing import Final, NamedTuple

from msgspec import json

from chaos import faults
from chaos.causes import Causes
from chaos.checker import Evidence, Tick, Violation, check, to_ms, unaccounted
from chaos.cluster import Cluster
from chaos.containment import Containment
from chaos.editor import Editor
from chaos.edits import Edits
from chaos.journal import true_time
from chaos.limits import Limits
from chaos.plan import Plan, choose_visits
from chaos.replica import Replica, supervising
from chaos.workload import LEDGER, MENDED, NAMESPACE, NEIGHBOURS, PARENTS, PUNCTUAL, jobs_for
from tickonce import RunRecord, Scheduler, StoreUnavailable

MOST_TICKS_A_SECOND: Final = 700
CATCH_UP_SECONDS: Final = 120


class Options(NamedTuple):
    """As the command's help describes them."""

    store: str
    ticks: int
    faults: int
    workers: int
    seed: int
    lease: float
    pause: float
    neighbours: int
    untimed: bool


class Result(NamedTuple):
    """What a run found."""

    summary: str
    violations: list[str]


def run(options: Options, directory: Path) -> Result:
    """Run until at least `ticks` have fallen due and every fault is over. The seed fixes the plan, not the timing."""
    store, ticks, fault_count, workers, seed, lease, pause, neighbours, untimed = options
    began, random = time.monotonic(), Random(seed)
    seconds = max(fault_count * pause, ticks / MOST_TICKS_A_SECOND)
    with ExitStack() as stack:
        cluster = Cluster(store, workers, lease, directory, stack)
        client, reader = (Scheduler(url, namespace=NAMESPACE) for url in (cluster.client_url, cluster.url))
        for scheduler in (client, reader):
            stack.enter_context(closing(scheduler.store))
        jobs = jobs_for(cluster.url) | (PUNCTUAL if neighbours else {})
        if LEDGER in jobs:
            cluster.server.sql("CREATE TABLE ledger (key text, tick timestamptz)")
        plan = Plan(client, jobs, ticks / seconds, lease, random)
        plan.schedule_intervals()
        editor, causes = Editor(client, round(lease * 1000), random), Causes(reader)
        edits = Edits(editor.reschedules, editor.debounces, round(lease * 1000), cluster.clock_steps)
        cluster.start_workers(before_store=fault_count > 0)
        editor.schedule()
        causes.schedule(seconds)

        chosen = faults.choose(fault_count, store, random)
        visits = choose_visits(neighbours, random)
        stack.enter_context(supervising(cluster.replicas))
        with ThreadPoolExecutor() as pool:
            calm = threading.Event()
            callers = [
                pool.submit(each, calm)
                for each in (plan.add_one_shots, editor.keep_rescheduling, editor.keep_debouncing)
            ]
            visiting = pool.submit(plan.add_visits, visits, workers, seconds)
            try:
                faults.inflict(cluster, chosen, seconds / max(1, fault_count), random)
                visiting.result()
                _wait_for_neighbours(reader)
                while sum(1 for _ in plan.due(int(true_time()))) < ticks:
                    time.sleep(0.5)
            finally:
                calm.set()
            for caller in callers:
                caller.result()
        horizon = max(int(true_time()), edits.last_due(), *(tick.at for tick in causes.due))

        def gather() -> Evidence:
            rows = cluster.server.sql("SELECT key, tick FROM ledger") if LEDGER in jobs else []
            booked = [Tick(LEDGER, key, to_ms(tick)) for key, tick in rows]
            journal, history = cluster.journal.read(), _history(reader)
            due = [*plan.due(horizon), *edits.due(horizon), *causes.due]
            uncertain = [*plan.uncertain, *edits.possible(horizon)]
            return Evidence(due, horizon, journal, history, uncertain, booked, cluster.clock_steps)

        evidence = _catch_up(plan, gather, edits.unfired)
        (directory / MENDED).touch()
        causes.deal_with(evidence)
        plan.fill_limit(horizon)  # only now, since a backlog would have its turns at the permits
        _catch_up(plan, gather, causes.waiting)
        causes.look_again()
        with ThreadPoolExecutor(workers) as pool:
            list(pool.map(Replica.retire, cluster.replicas))
        evidence = gather()

    timeline = cluster.timeline()
    containment = Containment(evidence, timeline, lease * 1000)
    limits = Limits(evidence, lease * 1000)
    found = check(evidence) + containment.check(timed=not untimed) + limits.check()
    found += edits.check(evidence) + causes.check(evidence)
    violations = [f"{rule}: {tick.job}/{tick.key}@{tick.at}: {detail}" for rule, tick, detail in found]
    violations += [f"traceback: see {each.log}" for each in cluster.replicas if "Traceback" in each.log.read_text()]
    if violations:  # the server is gone by now, so nothing else has these
        rows = [row for rows in evidence.rows.values() for row in rows]
        (directory / "history").write_bytes(json.Encoder().encode_lines(rows))
        calls = {"reschedules": editor.reschedules, "debounces": editor.debounces}
        (directory / "timeline").write_bytes(
            json.format(json.encode(timeline._asdict() | {"clock_steps": cluster.clock_steps} | calls))
        )
    broken = Counter(violation.partition(":")[0] for violation in violations)
    verdict = f"FAILED ({', '.join(f'{count} {rule}' for rule, count in broken.items())})" if broken else "ok"
    took = time.monotonic() - began
    clean = sum(shutdown.was_clean for shutdown in timeline.shutdowns)
    among = f"{len(timeline.shutdowns)} shutdowns, {clean} of them clean; {len(cluster.clock_steps)} clock steps"
    setting = f"{fault_count} faults ({among}), {neighbours} visits, {workers} workers, seed {seed}, {took:.0f} s"
    return Result(
        f"{store}: {verdict}: {_tally(evidence)}; {limits}; {edits}; {_timing(containment)}{setting}", violations
    )


def _catch_up(plan: Plan, gather: Callable[[], Evidence], also: Callable[[Evidence], Iterable[Violation]]) -> Evidence:
    """Wait until every tick is accounted for, and `also` finds nothing."""
    fewest, limit = math.inf, math.inf
    while True:
        evidence = gather()
        left = [violation.tick for violation in (*unaccounted(evidence), *also(evidence))]
        if not left or time.monotonic() >= limit:
            return evidence
        if len(left) < fewest:  # on a busy machine the backlog takes long, so only a standstill ends the wait
            fewest, limit = len(left), time.monotonic() + CATCH_UP_SECONDS
        with suppress(StoreUnavailable):
            plan.keep_only(left)
        time.sleep(0.5)


def _wait_for_neighbours(reader: Scheduler) -> None:
    """Ticks are judged up to the horizon, so that has to come after the neighbours' last runs."""
    limit = time.monotonic() + CATCH_UP_SECONDS
    while time.monotonic() < limit:
        with suppress(StoreUnavailable):
            if not any(job.running or job.next_at for job in reader.jobs(list(NEIGHBOURS), recent=0)):
                return
        time.sleep(0.2)


def _history(reader: Scheduler) -> list[RunRecord]:
    page = reader.history(limit=10_000)
    rows = list(page)
    while page.cursor:
        page = reader.history(limit=10_000, cursor=page.cursor)
        rows += page
    return rows


def _tally(evidence: Evidence) -> str:
    ends = Counter("hostile" if tick.job in NEIGHBOURS else rows[-1].status for tick, rows in evidence.rows.items())
    refused = sum(map(evidence.was_failed_by_handler, evidence.rows))
    causes = Counter(line.cause for line in evidence.lines if line.event == "start")
    counts = {
        "succeeded": ends["succeeded"],
        "skipped": len(evidence.skipped),
        "lost at most once": ends["lost"] + ends["interrupted"],
        "given up": ends["failed"] - refused,
        "ended by Fail": refused,
        "hostile": ends["hostile"],
    }
    outcomes = ", ".join(f"{count:,} {outcome}" for outcome, count in counts.items())
    ledger = f", {evidence.booked.total():,} ledger rows" if evidence.booked else ""
    repeats = f"{causes['takeover']:,} takeovers, {causes['retry']:,} retries"
    repeats += f", {sum(tick.job in PARENTS for tick in evidence.due):,} steps"
    return f"{len(evidence.due):,} ticks ({outcomes}), {repeats}{ledger}"


def _timing(containment: Containment) -> str:
    if not (waits := containment.waits):
        return ""
    strict = [wait.length for wait in waits if not wait.allowance]
    return (
        f"{len(waits):,} punctual ticks waited at most {max(wait.length for wait in waits):,.0f} ms, "
        f"and the {len(strict):,} with no allowance {max(strict, default=0):,.0f} ms; "
    )
