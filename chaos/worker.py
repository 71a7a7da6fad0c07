"""One worker process of a chaos run. Its handlers ignore `run.cancelled`, so that only fencing stops a stale one."""

import asyncio
import logging
import sys
import time
from datetime import UTC, datetime
from functools import partial
from pathlib import Path
from random import uniform
from threading import Thread
from typing import Any
from uuid import uuid4

from chaos import neighbours
from chaos.journal import Journal, true_time
from chaos.process import serve, settings, skew_clock
from chaos.pulse import Pulse
from chaos.workload import (
    CAUSES,
    CONCURRENCY,
    HANDED_BACK,
    HAS_LABEL,
    LABEL,
    LEDGER,
    MENDED,
    NAMESPACE,
    NEIGHBOURS,
    PACE,
    PACED,
    PROCESSES,
    PUNCTUAL,
    RESCHEDULED,
    RUNNING,
    THREADS,
    UNSCHEDULED,
    cause_of,
    grid,
    jobs_for,
)
from tests.support.waiting import wait_until
from tickonce import Fail, Retention, Retry, Run, Scheduler, TickonceError

EVERYTHING = 10**9
MEETING_SECONDS = 60


class Handlers:
    """Most take a while, so that a fault finds runs under way."""

    def __init__(self, journal: Journal, url: str) -> None:
        self._write = journal.write
        self._directory = journal.path.parent
        self._url = url
        self._idle_connections: list[Any] = []

    async def blink(self, run: Run) -> None:
        await self._sleep(run, 0)

    def wink(self, run: Run) -> None:
        self._write("start", run)
        self._write("end", run)

    async def nap(self, run: Run) -> None:
        await self._sleep(run, uniform(0, 0.3))

    async def linger(self, run: Run) -> None:
        await self._sleep(run, uniform(0, 1.5))

    async def stumble(self, run: Run) -> None:
        if run.attempt == 1 and run.scheduled_at.second % 2:
            self._write("start", run)
            raise RuntimeError("The first attempt at this tick fails.")
        await self.nap(run)

    def doze(self, run: Run) -> None:
        self._write("start", run)
        time.sleep(uniform(0, 0.3))
        self._write("end", run)

    def checkpoint(self, run: Run) -> None:
        self._write("start", run, run.state)
        time.sleep(uniform(0, 0.4))
        try:
            run.save(run.token)
        except TickonceError:
            self._write("unsaved", run)
        else:
            self._write("saved", run)
        self._write("end", run)

    def book(self, run: Run) -> None:
        import psycopg

        self._write("start", run)
        try:
            connection = self._idle_connections.pop()
        except IndexError:
            connection = psycopg.connect(self._url, autocommit=True, connect_timeout=5)
        try:
            with connection.transaction():
                connection.execute("INSERT INTO ledger VALUES (%s, %s)", (run.key, run.scheduled_at))
                time.sleep(uniform(0, 0.1))
                self._write("end", run)
                run.complete_in(connection)
        except BaseException:
            connection.close()
            raise
        self._idle_connections.append(connection)

    async def call(self, run: Run, tenant: int = 0) -> None:
        self._write("start", run)
        await asyncio.sleep(uniform(0, 0.15))
        self._end_call(run)

    def call_on_thread(self, run: Run) -> None:
        self._write("start", run)
        time.sleep(uniform(0, 0.15))
        self._end_call(run)

    def _end_call(self, run: Run) -> None:
        """Only here is `run.cancelled` read: a run that has not been told to stop by now had its permit all along."""
        now = true_time()
        self._write("end", run, None if run.cancelled else now)

    async def meet(self, run: Run) -> None:
        self._write("start", run)
        (self._directory / f"{run.key}.met").touch()
        limit = time.monotonic() + MEETING_SECONDS
        while len(list(self._directory.glob("*.met"))) < RUNNING and time.monotonic() < limit:
            await asyncio.sleep(0.05)
        self._write("end", run)

    async def put_off(self, run: Run) -> None:
        """The failure between two deferrals needs the job's only retry."""
        if run.attempt > 3 or run.scheduled_at.second % 3:
            return await self.blink(run)
        self._write("start", run)
        if run.attempt == 2:
            raise RuntimeError("The second attempt at this tick fails.")
        until = round(true_time() + uniform(0, 300))
        self._write("retry", run, until)
        raise Retry(datetime.fromtimestamp(until / 1000, UTC), limit=PACE if run.job == PACED else None)

    async def give_up(self, run: Run) -> None:
        if run.scheduled_at.second % 4:
            return await self.nap(run)
        self._write("start", run)
        self._write("fail", run)
        raise Fail("This tick gets no retry.")

    async def show_args(self, run: Run, **args: int) -> None:
        self._write("args", run, args)
        await self.nap(run)

    async def fail_until_mended(self, run: Run) -> None:
        if (self._directory / MENDED).exists():
            return await self.blink(run)
        self._write("start", run)
        await asyncio.sleep(uniform(0, 0.3))
        self._write("fail", run)
        cause = cause_of(run.key, round(run.scheduled_at.timestamp() * 1000))
        raise CAUSES[cause](cause.partition(": ")[2].replace("#", str(uuid4()), 1).replace("#", str(run.token)))

    async def _sleep(self, run: Run, seconds: float) -> None:
        self._write("start", run)
        await asyncio.sleep(seconds)
        self._write("end", run)


def is_about_the_worker(record: logging.LogRecord) -> bool:
    """Keep the handlers' errors out of the log, so that any traceback in it is a fault."""
    return not hasattr(record, "run_id") and getattr(record, "job", None) != LEDGER


def begin_shutdown(scheduler: Scheduler, timeout: float) -> None:
    def shut_down() -> None:
        wait_until(lambda: scheduler.core.is_started, "the start")
        scheduler.shutdown(timeout)

    Thread(target=shut_down, daemon=True).start()


def main(url: str, journal: str, lease: float, worker_id: str, pulse: str) -> None:
    log = logging.StreamHandler()
    log.addFilter(is_about_the_worker)
    logging.basicConfig(handlers=[log, neighbours.slow_handler], format=f"{worker_id}: %(message)s")
    retention = Retention(successes=EVERYTHING, failures=EVERYTHING)
    scheduler = Scheduler(
        url,
        namespace=NAMESPACE,
        worker_id=worker_id,
        lease=lease,
        poll=lease,
        concurrency=CONCURRENCY,
        threads=THREADS,
        processes=PROCESSES,
        retention=retention,
    )
    for name, kind in (jobs_for(url) | PUNCTUAL | UNSCHEDULED).items():
        handlers = Handlers(Journal(Path(journal)), url)  # a child gets a copy, which another job's connections prevent
        timetable = grid(round(lease * 1000)) if name == RESCHEDULED else None
        scheduler.job(name, timetable, **kind.options)(getattr(handlers, kind.handler))
    setting = neighbours.Setting(Path(journal), lease)
    for name, neighbour in NEIGHBOURS.items():
        scheduler.job(name, **neighbour.options)(partial(getattr(neighbours, neighbour.handler), setting))
    Pulse(Path(pulse)).start()
    serve(healthy=lambda: scheduler.worker.healthy, skew=skew_clock, shut_down=partial(begin_shutdown, scheduler))
    if not scheduler.run(labels=[LABEL] if worker_id.startswith(HAS_LABEL) else [], timeout=0.2):
        sys.exit(HANDED_BACK)


if __name__ == "__main__":
    main(**settings())
