"""The awaitable form of calls."""

import asyncio
import os
import sqlite3
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from threading import Barrier, Event, current_thread

import pytest

from tests.servers.redis import RedisServer
from tests.support.waiting import wait_until
from tickonce import Scheduler
from tickonce.values import aio, threads
from tickonce.values.aio import Call

APP = """
import asyncio, atexit, os, sys, threading
from tickonce import Scheduler, every
scheduler = Scheduler(sys.argv[1])
job = scheduler.job("job")(lambda: None)
"""

OUTLIVES_THE_MAIN_THREAD = """
async def main():
    threading.main_thread().join()
    await job.once.aio(key="one", delay="1h")
    await job.schedule_many.aio(dict.fromkeys(map(str, range(1500)), every("1h")))
threading.Thread(target=asyncio.run, args=[main()]).start()
"""

EXITS_DURING_A_CALL = """
began, exiting, write = threading.Event(), threading.Event(), scheduler.store.commit_unless_posted
def slow_write(*arguments, **options):
    began.set()
    exiting.wait()
    return write(*arguments, **options)
async def main():
    asyncio.create_task(job.once.aio(key="one", delay="1h"))
    await asyncio.to_thread(began.wait)
scheduler.store.commit_unless_posted = slow_write
atexit.register(exiting.set)
asyncio.run(main())
"""

FORKS_AFTER_A_CALL = """
asyncio.run(scheduler.ping.aio())
if os.fork():
    os.wait()
else:
    asyncio.run(asyncio.wait_for(job.once.aio(key="one", delay="1h"), 30))
"""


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


@pytest.mark.parametrize(
    ("script", "count"),
    [(OUTLIVES_THE_MAIN_THREAD, 1501), (EXITS_DURING_A_CALL, 1), (FORKS_AFTER_A_CALL, 1)],
    ids=["the main thread ends", "exit", "fork"],
)
def test_calls_take_effect_whatever_becomes_of_the_process(tmp_path, script, count):
    if script is FORKS_AFTER_A_CALL and not hasattr(os, "fork"):
        pytest.skip("This system has no fork.")
    url = f"sqlite:///{tmp_path}/app.db"
    subprocess.run([sys.executable, "-c", APP + script, url], check=True, timeout=60)
    reader = Scheduler(url)
    assert len(reader.store.scan(reader.namespace, "job", limit=5000)) == count
    reader.store.close()


def test_calls_in_a_row_keep_to_one_thread():
    async def main():
        return {await Call(current_thread, None).aio() for _ in range(50)}

    assert len(asyncio.run(main())) == 1


def test_calls_beyond_the_most_threads_wait_for_one(monkeypatch):
    monkeypatch.setattr(aio, "MOST_CALLS", 3)
    monkeypatch.setattr(threads, "_pools", {})
    together = Barrier(3, timeout=30)

    def meet():
        together.wait()
        return current_thread()

    async def main():
        return await asyncio.gather(*(Call(meet, None).aio() for _ in range(30)))

    assert len(set(asyncio.run(main()))) == 3
    threads._finish_calls()


def test_a_slow_moment_of_redis_under_many_calls_takes_few_threads_and_connections(monkeypatch):
    monkeypatch.setattr(threads, "_pools", {})
    monkeypatch.setattr(threads, "IDLE_SECONDS", 0.2)
    with RedisServer() as server:
        job, used = Scheduler(server.url)["job"], set()

        def get():
            used.add(current_thread())
            return job.get("k")

        async def main():
            server.admin.client_pause(500)
            await asyncio.gather(*(Call(get, None).aio() for _ in range(400)))

        asyncio.run(main())
        assert len(used) <= 32 and len(server.admin.client_list()) <= 40
    wait_until(lambda: not any(thread.is_alive() for thread in used), "the idle threads to end")


def test_calls_that_wait_for_the_apps_transaction_leave_a_thread_for_its_owner(tmp_path):
    path = tmp_path / "app.db"
    scheduler = Scheduler(f"sqlite:///{path}")
    job = scheduler["job"]
    scheduler.ping()

    async def post():
        with closing(sqlite3.connect(path, timeout=60, check_same_thread=False)) as connection, connection:
            await job.once.aio(delay="1h", connection=connection)

    async def main():
        with closing(sqlite3.connect(path)) as connection, connection:
            connection.execute("BEGIN IMMEDIATE")
            others = asyncio.gather(*(post() for _ in range(aio.MOST_CALLS)))
            await asyncio.sleep(0)
            await asyncio.wait_for(job.get.aio("k"), 30)
        await others

    asyncio.run(main())
    assert len(scheduler.schedules("job")) == aio.MOST_CALLS
    scheduler.shutdown()
