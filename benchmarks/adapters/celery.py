"""Celery's prefork pool. Like tickonce, it keeps a task that its worker dies in; unlike it, it keeps no results."""

import asyncio
import subprocess
import sys
from collections.abc import Sequence
from time import time
from typing import Final

from celery import Celery
from redis import Redis

from benchmarks.adapters.base import Adapter
from benchmarks.adapters.children import ChildStarts, record_in_child

QUEUE: Final = "celery"
NOT_YET_DUE: Final = "not-yet-due"

app = Celery()
app.conf.update(task_acks_late=True, task_ignore_result=True, worker_prefetch_multiplier=64)
task = app.task(name="bench")(record_in_child)


class Peer(Adapter):
    """Options: how many `processes`."""

    async def open(self) -> None:
        app.conf.update(broker_url=self.url)
        self.redis = Redis.from_url(self.url)
        self.in_children = ChildStarts()

    async def work(self) -> None:
        pool = ["--pool=prefork", f"--concurrency={self.contender.options['processes']}"]
        alone = ["--without-gossip", "--without-mingle", "--without-heartbeat"]
        argv = [sys.executable, "-m", "celery", "--app", __name__, "--broker", self.url, "worker", *pool, *alone]
        subprocess.Popen(argv, stdin=subprocess.DEVNULL, stdout=sys.stderr)

    async def add(self, key: str, due: float | None) -> None:
        task.apply_async((key,), countdown=0 if due is None else due - time())

    async def add_many(self, keys: Sequence[str], due: float) -> float:
        """The tasks join the queue at their due time. With an `eta`, the worker would fetch them before it is timed."""

        async def release() -> None:
            await asyncio.sleep(due - time())
            self.redis.rename(NOT_YET_DUE, QUEUE)

        with app.producer_or_acquire() as producer:
            for key in keys:
                task.apply_async((key,), queue=NOT_YET_DUE, producer=producer)
        self._release = asyncio.create_task(release())
        return due
