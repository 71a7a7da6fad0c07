"""Stores with 1,000 jobs, a million schedules and a million history rows, filled once for the whole run."""

from collections.abc import Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import closing, contextmanager
from datetime import UTC, datetime
from functools import cache
from itertools import count, islice
from typing import Final

from msgspec import json

from benchmarks.adapters.tickonce import JOB, job_names
from benchmarks.bench import Bench
from benchmarks.contenders import NATIVE_STORES, OURS, Contender
from benchmarks.process import Failed, spawn
from tickonce import Scheduler, cron
from tickonce.cluster.namespace import BATCH_RECORDS, new_op
from tickonce.policy.formats import Entry
from tickonce.stores import ABSENT, Change, Record, Row

HOUR: Final = 3_600_000
FULL: Final = "1,000 jobs, 1,000,000 schedules (half of them in one job) and 1,000,000 history rows"


def daily_in(hours: int) -> str:
    """A cron expression that does not fall due while the benchmarks run."""
    return f"0 {(datetime.now(UTC).hour + hours) % 24} * * *"


_DECLARED: Final = daily_in(12)


def declaring(name: str, store: str, jobs: int, *, tuned: bool = True) -> Contender:
    """tickonce with this many jobs declared in code."""
    return Contender(name, store, tuned, options={"jobs": jobs, "timetable": _DECLARED})


def job_count(bench: Bench) -> int:
    return bench.size(1000, 20)


def full_store(bench: Bench, store: str) -> str:
    """Give the URL of the full store of this kind."""
    return _fill_all(bench)[store].result()


@contextmanager
def full_store_with_worker(bench: Bench, store: str) -> Iterator[str]:
    url = full_store(bench, store)
    with spawn(declaring(OURS, store, job_count(bench)), url):
        yield url


@cache
def _fill_all(bench: Bench) -> dict[str, Future[str]]:
    """Fill the stores at the same time, and leave none of the work to disturb a measurement."""
    servers = bench.servers
    with ThreadPoolExecutor() as pool:
        stores = [store for store in NATIVE_STORES if store in bench.stores]
        return {
            store: pool.submit(_fill, bench, store, servers.enter_context(servers.database(store))) for store in stores
        }


def _fill(bench: Bench, store: str, url: str) -> str:
    scheduler = Scheduler(url)
    with closing(scheduler.store):
        changes = _changes(job_names(job_count(bench)), _samples(), int(scheduler.now().timestamp() * 1000))
        while batch := list(islice(changes, BATCH_RECORDS)):
            if scheduler.store.commit(scheduler.namespace, new_op(), batch).conflicts:
                raise Failed("The store refused part of the fill.")
    if store == "postgres":  # as autovacuum would have, had the rows come over weeks
        for statement in ("VACUUM ANALYZE", "CHECKPOINT"):
            bench.servers.server(store).sql(statement, url=url)
    return url


def _samples() -> list[Record]:
    """Real records to copy: daily schedules, for most hours of the day."""
    scheduler = Scheduler("memory://")
    scheduler[JOB].schedule_many({str(hours): cron(daily_in(hours)) for hours in range(3, 23)})
    return scheduler.store.scan(scheduler.namespace, JOB, limit=100)


def _changes(jobs: list[str], samples: list[Record], now: int) -> Iterator[Change]:
    """Each job has 500 schedules with two runs each. The first has half of all schedules, and 10,000 runs."""
    sequence = count()

    def row(job: str, key: str, number: int) -> Row:
        seq = next(sequence)
        tick = now - 2 * HOUR - (10_000 - number) * 60_000
        failed = number % 50 == 25
        entry = Entry(1, "schedule", "worker-1", tick + 3, error="ValueError: no such tenant" if failed else None)
        return Row(job, key, "failed" if failed else "succeeded", tick + 40, seq, tick, json.encode(entry).decode())

    for job in jobs:
        for number in range(500 * (len(jobs) + 1) if job == JOB else 500):
            key, sample = f"tenant-{number:06}", samples[number % len(samples)]
            runs = range(number, min(number + 1, 10_000)) if job == JOB else (9000 + 2 * number, 9001 + 2 * number)
            yield Change(job, key, ABSENT, sample.body, job, sample.due_at, rows=[row(job, key, run) for run in runs])
