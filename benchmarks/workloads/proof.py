import tracemalloc
from collections.abc import Callable, Iterator
from contextlib import closing
from datetime import UTC, datetime
from functools import partial
from itertools import count, islice
from statistics import median
from time import monotonic, process_time, sleep
from typing import Final

from benchmarks.bench import Bench, Figures, Workload
from benchmarks.contenders import NATIVE_STORES, ours
from benchmarks.drills import milliseconds
from benchmarks.process import PATIENCE, Failed
from benchmarks.results import Target
from benchmarks.workloads.dashboard import served
from tickonce import Period, Scheduler, monthly
from tickonce.cluster.namespace import BATCH_RECORDS, new_op
from tickonce.policy.codec import write_entry
from tickonce.policy.deploys import REGISTRATIONS
from tickonce.policy.formats import Entry
from tickonce.proof import stats
from tickonce.proof.placing import period_before
from tickonce.stores import ABSENT, Change, Record, Row
from tickonce.testing import Harness
from tickonce.values.times import DAY, to_ms

ZONES: Final = ("UTC", "Asia/Tokyo", "Europe/Berlin", "America/New_York")
PAGES: Final = [
    "GET /",
    "GET /jobs/billing",
    "GET /jobs/billing?state=succeeded&page=2",
    "GET /jobs/crowd",
    "GET /jobs/sync?over=day",
    "GET /jobs/sync?over=month",
    "GET /jobs/sync?over=year",
    "GET /api/jobs/sync/stats",
]
COVERAGE: Final = "coverage ms"
OLDER_COVERAGE: Final = "coverage of a year ago ms"
MONTHS_KEPT: Final = 14


def samples(now: datetime) -> tuple[list[Record], list[Record], list[Row]]:
    """Real registrations, and to copy, the records and the rows that are kept of a few monthly keys."""
    scheduler = Scheduler()
    jobs = [scheduler.job(name, missed="all")(lambda tenant="": None) for name in ("billing", "crowd", "sync")]
    with Harness(
        scheduler, start=datetime.fromtimestamp(now.timestamp() - (MONTHS_KEPT + 1) * 31 * 86_400, UTC)
    ) as harness:
        jobs[0].schedule_many({tz: (monthly(1, tz=tz), {"tenant": "tenant-000000"}) for tz in ZONES})
        harness.advance(now)
        namespace = scheduler.core.namespace
        rows = namespace.ask(namespace.store.latest, ["billing"], ["succeeded"], MONTHS_KEPT * len(ZONES))
        return list(namespace.scan(REGISTRATIONS)), list(namespace.scan("billing")), rows


def changes(now: datetime, keys: int, schedules: int, runs_a_day: int) -> Iterator[Change]:
    (registrations, records, rows), sequence = samples(now), count(1)
    yield from (Change(each.job, each.key, ABSENT, each.body, each.lane) for each in registrations)
    history = (  # oldest first, as workers write it. Any record's change can bring a row
        Row("billing", f"tenant-{number:06}", row.status, row.at, next(sequence), row.tick, row.body)
        for row in reversed(rows)
        for number in range([each.key for each in records].index(row.key), keys, len(ZONES))
    )
    for number in range(schedules):
        job, key, sample = "billing" if number < keys else "crowd", f"tenant-{number:06}", records[number % len(ZONES)]
        yield Change(job, key, ABSENT, sample.body, job, sample.due_at, rows=list(islice(history, 2)))
    for day in range(1, 366):
        year_of_runs = []
        for number in range(runs_a_day):
            tick = to_ms(now, "now") - day * DAY + number * DAY // (runs_a_day + 1)
            started_at = tick + number * 37 % 900
            body = write_entry(Entry(1, "schedule", "worker-1", started_at))
            year_of_runs.append(Row("sync", "", "succeeded", started_at + number**2 % 9000, next(sequence), tick, body))
        yield Change("sync", f"day-{day}", ABSENT, records[0].body, "sync", records[0].due_at, rows=year_of_runs)


def measure_coverage(scheduler: Scheduler, keys: int, figures: Figures) -> None:
    month = period_before(Period.holding("month", scheduler.now().date()))
    if not scheduler["billing"].coverage(latest := Period("month", month.end)).ok:  # some zone's month has not begun
        latest = month
    older = Period("month", latest.start.replace(year=latest.start.year - 1))
    for figure, period in ((COVERAGE, latest), (OLDER_COVERAGE, older)):
        cover, cpu = partial(scheduler["billing"].coverage, period), process_time()
        figures[figure] = milliseconds(cover)
        figures[figure.replace(" ms", " CPU ms")] = 1000 * (process_time() - cpu)
        tracemalloc.start()
        report = cover()
        figures[figure.replace(" ms", " peak MB")] = tracemalloc.get_traced_memory()[1] / 1e6
        tracemalloc.stop()
        if report.counts["succeeded"] != keys:
            raise Failed(f"{report} has not {keys:,} keys that succeeded.")


def measure_pages(ask: Callable[[str], bytes], figures: Figures) -> None:
    ask("GET /jobs/sync?over=runs")  # the first page compiles the templates
    began = monotonic()
    while b"keys succeeded" not in ask("GET /jobs/billing"):
        if monotonic() > began + PATIENCE:
            raise Failed("The page's count did not finish.")
        sleep(0.5)
    figures["seconds until the page has counted"] = monotonic() - began
    for request in PAGES:
        figures[f"`{request}`"] = median(milliseconds(partial(ask, request)) for _ in range(5))


def measure(bench: Bench) -> None:
    keys = bench.size(100_000)
    for contender in bench.select(ours()):
        with bench.trial(contender) as figures, bench.servers.database(contender.store) as url:
            scheduler = Scheduler(url)
            with closing(scheduler.store):
                waiting = changes(scheduler.now(), keys, bench.size(1_000_000), bench.size(100))
                while batch := list(islice(waiting, BATCH_RECORDS)):
                    scheduler.store.commit(scheduler.namespace, new_op(), batch)
                if contender.store == "postgres":  # as autovacuum would have
                    bench.servers.server("postgres").sql("ANALYZE", url=url)
                for job in ("billing", "sync"):  # as the cleanup would have
                    stats.count_through(scheduler.core.namespace, job, scheduler.core.namespace.now())
                measure_coverage(scheduler, keys, figures)
            with served(url) as ask:
                measure_pages(ask, figures)


WORKLOAD = Workload(
    "The coverage of 100,000 monthly keys in four zones for their latest month and for a year before, and "
    "milliseconds for the pages that count, while they do so in the background. The store has 14 months of those keys, "
    "1,000,000 schedules, and a job with a year of stats.",
    measure,
    [
        Target(store, figure, bound)
        for store in NATIVE_STORES
        for figure, bound in ((COVERAGE, 2000), (OLDER_COVERAGE, 2000), *((f"`{request}`", 200) for request in PAGES))
    ],
    most_rounds=1,
)
