"""The awaitable form of calls."""

import asyncio
from concurrent.futures import ThreadPoolExecutor
from threading import Event


def test_aio_calls_need_no_thread_of_the_loops_own_executor(make):
    scheduler, free = make(), Event()

    async def main():
        loop = asyncio.get_running_loop()
        loop.set_default_executor(ThreadPoolExecutor(1))
        busy = loop.run_in_executor(None, free.wait)
        try:
            await asyncio.wait_for(scheduler.start.aio(), 30)
            return await asyncio.wait_for(scheduler.shutdown.aio(), 30)
        finally:
            free.set()
            await busy

    assert asyncio.run(main())
