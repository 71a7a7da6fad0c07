"""APScheduler 3. Replicas that share its store each run every job, so it is only ever given one worker."""

from collections.abc import Sequence
from importlib import import_module
from typing import Any

from apscheduler.executors.pool import ThreadPoolExecutor
from apscheduler.schedulers.asyncio import AsyncIOScheduler
from apscheduler.schedulers.base import STATE_RUNNING

from benchmarks.adapters.base import Adapter, record, utc


async def on_loop(key: str) -> None:
    record(key)


def job_store(store: str, url: str) -> Any:
    if store == "redis":
        pool = import_module("redis").ConnectionPool.from_url(url)
        return import_module("apscheduler.jobstores.redis").RedisJobStore(connection_pool=pool)
    if store == "mongodb":
        return import_module("apscheduler.jobstores.mongodb").MongoDBJobStore(url.rpartition("/")[2], host=url)
    url = url.replace("postgresql://", "postgresql+psycopg://")  # mysql:// means mysqlclient, the fastest driver
    return import_module("apscheduler.jobstores.sqlalchemy").SQLAlchemyJobStore(url)


class Peer(Adapter):
    async def open(self) -> None:
        self.scheduler = AsyncIOScheduler(
            jobstores={"default": job_store(self.contender.store, self.url)},
            executors={"default": ThreadPoolExecutor(1)} if self.contender.threads else {},
            job_defaults={"misfire_grace_time": None},
            timezone="UTC",
        )
        self.scheduler.start(paused=True)

    async def work(self) -> None:
        self.scheduler.resume()

    async def add(self, key: str, due: float | None) -> None:
        handler = record if self.contender.threads else on_loop
        self.scheduler.add_job(handler, "date", [key], id=key, run_date=None if due is None else utc(due))

    async def add_many(self, keys: Sequence[str], due: float) -> float:
        # Each job added to a running scheduler would queue a look at the store.
        was_running = self.scheduler.state == STATE_RUNNING
        self.scheduler.pause()
        await super().add_many(keys, due)
        if was_running:
            self.scheduler.resume()
        return due
