"""pgqueuer, on asyncpg."""

from collections.abc import Sequence
from datetime import timedelta
from time import time

import asyncpg
from pgqueuer import AsyncpgDriver, AsyncpgPoolDriver, Job, Queries, QueueManager

from benchmarks.adapters.base import Adapter


class Peer(Adapter):
    async def open(self) -> None:
        self.connection = await asyncpg.connect(self.url)
        self.queries = Queries(AsyncpgDriver(self.connection))
        if not await self.queries.has_table("pgqueuer"):
            await self.queries.install()
        if size := self.contender.options.get("pool"):
            self.queries = Queries(AsyncpgPoolDriver(await asyncpg.create_pool(self.url, min_size=size, max_size=size)))

    async def work(self) -> None:
        manager = QueueManager(Queries(AsyncpgDriver(await asyncpg.connect(self.url))))

        async def run(job: Job) -> None:
            await self.handle((job.payload or b"").decode())

        limit = self.contender.options.get("running", 0)
        manager.entrypoint("bench", concurrency_limit=limit)(run)
        if self.contender.tuned:
            manager.min_dequeue_poll_interval = timedelta(milliseconds=10)
        self.background(manager.run(batch_size=limit or 500) if self.contender.tuned else manager.run())

    async def add(self, key: str, due: float | None) -> None:
        await self.queries.enqueue("bench", key.encode(), 0, None if due is None else timedelta(seconds=due - time()))

    async def add_many(self, keys: Sequence[str], due: float) -> float:
        count, delay = len(keys), timedelta(seconds=due - time())
        ids = await self.queries.enqueue(
            ["bench"] * count, [key.encode() for key in keys], [0] * count, [delay] * count
        )
        # It takes a delay and not a time, so the runs fall due a little later than was asked.
        stored = await self.connection.fetchval("SELECT execute_after FROM pgqueuer WHERE id = $1", ids[0])
        return float(stored.timestamp()) if stored else due

    async def busy(self) -> bool:
        return bool(await self.connection.fetchval("SELECT EXISTS (SELECT FROM pgqueuer)"))
