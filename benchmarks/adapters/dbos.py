"""DBOS, with a queue. It joins only the workloads of limits, so every run is for now."""

import asyncio
import os

from dbos import DBOS, DBOSClient

from benchmarks.adapters.base import Adapter

QUEUE = "bench"


class Peer(Adapter):
    async def open(self) -> None:
        options = {"application_version": "1", "executor_id": str(os.getpid()), "log_level": "WARNING"}
        DBOS(config={"name": "bench", "system_database_url": self.url, **options})  # type: ignore[typeddict-item]

        @DBOS.workflow(name="run")
        async def run(key: str) -> None:
            await self.handle(key)

        DBOS.launch()
        self.client = await asyncio.to_thread(DBOSClient, system_database_url=self.url)

    async def work(self) -> None:
        options = self.contender.options
        await DBOS.register_queue_async(
            QUEUE,
            global_concurrency=options.get("running"),
            limiter={"limit": options["rate"], "period": 1} if "rate" in options else None,
            polling_interval_sec=0.01 if self.contender.tuned else 1,
        )

    async def add(self, key: str, due: float | None) -> None:
        await self.client.enqueue_async({"queue_name": QUEUE, "workflow_name": "run"}, key)
