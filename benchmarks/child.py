"""The process in which one contender lives. Each line of input is `[method, *args]`, and gets one line of JSON back."""

import asyncio
import gc
import os
import sys
import traceback
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from importlib import import_module
from time import perf_counter, process_time, time

from msgspec import json

from benchmarks.adapters.base import SPANS, STARTS, Adapter
from benchmarks.contenders import RELEASES, Contender


class Controls:
    """What is measured in the same way for every adapter."""

    def __init__(self, adapter: Adapter) -> None:
        self.adapter = adapter
        self.stalls: list[tuple[float, float]] = []

    async def timed_bulk(self, prefix: str, count: int, due: float) -> tuple[float, float]:
        """Schedule in bulk, and give the seconds that took and the stored due time."""
        keys = [f"{prefix}{number}" for number in range(count)]
        began = perf_counter()
        due = await self.adapter.add_many(keys, due)
        return perf_counter() - began, due

    async def timed_each(self, dues: dict[str, float]) -> float:
        """Schedule one at a time, and give the seconds that took."""
        began = perf_counter()
        for key, due in dues.items():
            await self.adapter.add(key, due)
        return perf_counter() - began

    async def timed_together(self, prefix: str, callers: int, each: int, due: float) -> float:
        """Have several callers schedule one at a time, and give the seconds that took."""

        async def call(caller: int) -> None:
            for number in range(each):
                await self.adapter.add(f"{prefix}{caller}-{number}", due)

        def call_on_thread(caller: int) -> None:
            with suppress(StopIteration):  # a blocking client never suspends
                call(caller).send(None)

        began = perf_counter()
        if self.adapter.contender.options.get("aio"):
            await asyncio.gather(*map(call, range(callers)))
        else:
            with ThreadPoolExecutor(callers) as threads:
                list(threads.map(call_on_thread, range(callers)))
        return perf_counter() - began

    async def add_now(self, key: str) -> float:
        """Ask for a run at once, and give the time just before asking."""
        began = time()
        await self.adapter.add(key, None)
        return began

    async def collect_garbage(self) -> None:
        gc.collect()

    async def wait(self, count: int, timeout: float) -> int:
        """Wait for this many starts, and give how many there are."""
        deadline = time() + timeout
        while len(self._starts()) < count and time() < deadline:
            for task in self.adapter.tasks:
                if task.done():
                    raise RuntimeError("The worker has stopped.") from task.exception()
            await asyncio.sleep(0.005)
        return len(self._starts())

    async def settle(self) -> float | None:
        """Wait until every run is reported to the store, and give the time, if the adapter can tell."""
        while busy := await self.adapter.busy():
            await asyncio.sleep(0.002)
        return None if busy is None else time()

    async def take_starts(self) -> list[tuple[str, float]]:
        taken = self._starts()[:]
        del STARTS[: len(taken)]
        return taken

    async def spans(self) -> list[tuple[str, float, float]]:
        return SPANS

    def _starts(self) -> list[tuple[str, float]]:
        if self.adapter.in_children:
            STARTS.extend(self.adapter.in_children.take())
        return STARTS

    async def cpu_seconds(self) -> float:
        return process_time()

    async def watch_loop(self) -> None:
        """Stand in for the app: sleep for a millisecond at a time, and note how late the loop is."""

        async def watch() -> None:
            while True:
                wanted = time() + 0.001
                await asyncio.sleep(0.001)
                self.stalls.append((wanted, time()))

        self.adapter.background(watch())

    async def loop_delays(self, since: float, until: float) -> list[float]:
        return [woke - wanted for wanted, woke in self.stalls if woke >= since and wanted <= until]


async def serve(contender: Contender, url: str) -> None:
    if release := contender.options.get("release"):
        if not (source := RELEASES / release / "src").is_dir():
            raise FileNotFoundError(f"{source} is missing. Run benchmarks/install in a clone with the whole history.")
        sys.path.insert(0, str(source))
    adapter = import_module(f"benchmarks.adapters.{contender.adapter}").Peer(contender, url)
    controls = Controls(adapter)
    requests = asyncio.StreamReader(limit=1 << 24)
    await asyncio.get_running_loop().connect_read_pipe(lambda: asyncio.StreamReaderProtocol(requests), sys.stdin)
    async for line in requests:
        name, *args = json.decode(line)
        method = getattr(controls, name, None) or getattr(adapter, name)
        sys.stdout.buffer.write(json.encode(await method(*args)) + b"\n")
        sys.stdout.flush()


if __name__ == "__main__":
    # Leave without a shutdown, which some peers cannot finish.
    try:
        asyncio.new_event_loop().run_until_complete(serve(json.decode(sys.argv[1], type=Contender), sys.argv[2]))
    except Exception:
        traceback.print_exc()
    os._exit(0)
