"""tickonce. History, leases and fencing are always on."""

from collections import Counter
from collections.abc import Callable, Sequence
from functools import cache
from time import perf_counter, time
from typing import Any, Final
from zoneinfo import ZoneInfo, available_timezones

import tickonce  # release 0.1.0 has no `Limit` to import
from benchmarks.adapters.base import Adapter, record, utc
from benchmarks.adapters.children import ChildStarts, record_in_child
from tickonce import Job, Run, Scheduler, Store, at, cron
from tickonce.stores import Change, Committed, HistoryQuery

JOB: Final = "bench"
TUNED: Final = {"concurrency": 4000}
TUNED_FOR_THREADS: Final = {"concurrency": 2000, "threads": 16}


async def on_loop(run: Run) -> None:
    record(run.key)


def on_thread(run: Run) -> None:
    record(run.key)


def in_child(run: Run) -> None:
    record_in_child(run.key)


async def note_tick(run: Run) -> None:
    record(f"{run.key}:{run.scheduled_at.timestamp():.0f}")


async def on_step(run: Run) -> None:
    record(f"step {run.key}")


async def bystander() -> None:
    """The handler of the jobs that are only there to be many."""


def job_names(count: int) -> list[str]:
    return [JOB, *(f"job-{number:05}" for number in range(1, count))]


@cache
def some_zones(count: int) -> list[ZoneInfo]:
    names = sorted(name for name in available_timezones() if "/" in name)
    return [ZoneInfo(name) for name in names[:: len(names) // count][:count]]


class Peer(Adapter):
    """Options: `jobs` to declare, their `timetable`, `aio`, `settings`, and an earlier `release` to measure.

    With `processes`, the handler runs in that many children. With `sleep`, it has the limit of `running` and `rate`.
    `step` adds a job after it.
    """

    store_calls = 0
    store_seconds = 0.0

    async def open(self) -> None:
        contender, options = self.contender, self.contender.options
        tuning: dict[str, Any] = (TUNED_FOR_THREADS if contender.threads else TUNED) if contender.tuned else {}
        if "processes" in options:
            tuning = tuning | {"processes": options["processes"]}
        self.scheduler = Scheduler(self.url, **tuning | options.get("settings", {}))
        self.scheduler.ping()
        began = time()
        self.job = self._declare()
        for name in job_names(options.get("jobs", 1))[1:]:
            self.scheduler.job(name, cron(options["timetable"]))(bystander)
        self.declared_in = time() - began
        if "step" in options:
            self._declare_step()

    def _declare(self) -> Job[..., Any]:
        options = self.contender.options
        if "processes" in options:
            self.in_children = ChildStarts()
            return self.scheduler.job(JOB, isolation="process")(in_child)
        if "sleep" in options:
            limit = tickonce.Limit(
                running=options.get("running"), rate=f"{options['rate']}/s" if "rate" in options else None
            )
            return self.scheduler.job(JOB, limit=limit)(self._sleep)
        return self.scheduler.job(JOB)(on_thread if self.contender.threads else on_loop)

    async def _sleep(self, run: Run) -> None:
        await self.handle(run.key)

    def _declare_step(self) -> None:
        self.scheduler.job("step", after=JOB)(on_step)
        store, commit = self.scheduler.store, self.scheduler.store.commit

        def noting(namespace: str, op: str, changes: Sequence[Change], *, replay: bool = False) -> Committed:
            committed = commit(namespace, op, changes, replay=replay)
            for change in changes:
                if change.job == JOB and change.rows:
                    record(f"commit {change.key}")
            return committed

        store.commit = noting  # type: ignore[method-assign]

    async def declaring_seconds(self) -> float:
        return self.declared_in

    async def work(self) -> None:
        await self.scheduler.start.aio()

    async def add(self, key: str, due: float | None) -> None:
        when = None if due is None else utc(due)
        if self.contender.options.get("aio"):
            await self.job.once.aio(at=when, key=key)
        else:
            self.job.once(at=when, key=key)

    async def add_many(self, keys: Sequence[str], due: float) -> float:
        timetables = dict.fromkeys(keys, at(utc(due)))
        if self.contender.options.get("aio"):
            await self.job.schedule_many.aio(timetables)
        else:
            self.job.schedule_many(timetables)
        return due

    async def work_every_second(self, count: int) -> None:
        job = self.scheduler.job("aligned")(note_tick)
        await self.work()
        await job.schedule_many.aio(dict.fromkeys(map(str, range(count)), cron("* * * * * *")))

    async def busy(self) -> bool:
        first = self.scheduler.store.peek(self.scheduler.namespace, [JOB], 1)
        return any(each.lease_until or each.due_at <= time() * 1000 for each in first)

    async def history_size(self, since: float) -> int:
        query = HistoryQuery(job=JOB, statuses=["succeeded"], since=int(since * 1000) - 1, limit=1_000_000)
        return len(self.scheduler.store.history(self.scheduler.namespace, query))

    async def count_store_calls(self) -> None:
        """From now on, count each call of the store contract."""

        def counted(method: Callable[..., Any]) -> Callable[..., Any]:
            def call(*args: Any, **kwargs: Any) -> Any:
                self.store_calls += 1
                if method.__name__ == "claim":
                    self.claims.update(want.lane for want in args[2])
                began = perf_counter()
                answer = method(*args, **kwargs)
                self.store_seconds += perf_counter() - began
                return answer

            return call

        self.claims: Counter[str] = Counter()
        for name in Store.__abstractmethods__:
            setattr(self.scheduler.store, name, counted(getattr(self.scheduler.store, name)))

    async def store_call_count(self) -> int:
        return self.store_calls

    async def store_call_seconds(self) -> float:
        return self.store_seconds

    async def claim_count(self, lane: str) -> int:
        return self.claims[lane]
