"""One worker process of a chaos run. Its handlers ignore `run.cancelled`, so that only fencing stops a stale one."""

import asyncio
import logging
import time
from functools import partial
from pathlib import Path
from random import uniform
from typing import Any

from chaos import neighbours
from chaos.journal import Journal
from chaos.process import serve, settings, skew_clock
from chaos.pulse import Pulse
from chaos.workload import CONCURRENCY, LEDGER, NAMESPACE, NEIGHBOURS, PUNCTUAL, THREADS, jobs_for
from tickonce import Retention, Run, Scheduler, TickonceError

EVERYTHING = 10**9


class Handlers:
    """Most take a while, so that a fault finds runs under way."""

    def __init__(self, journal: Journal, url: str) -> None:
        self._write = journal.write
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

    async def _sleep(self, run: Run, seconds: float) -> None:
        self._write("start", run)
        await asyncio.sleep(seconds)
        self._write("end", run)


def is_about_the_worker(record: logging.LogRecord) -> bool:
    """Keep the handlers' errors out of the log, so that any traceback in it is a fault."""
    return not hasattr(record, "run_id") and getattr(record, "job", None) != LEDGER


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
        retention=retention,
    )
    handlers = Handlers(Journal(Path(journal)), url)
    for name, kind in (jobs_for(url) | PUNCTUAL).items():
        scheduler.job(name, **kind.options)(getattr(handlers, kind.handler))
    setting = neighbours.Setting(Path(journal), lease)
    for name, neighbour in NEIGHBOURS.items():
        scheduler.job(name, **neighbour.options)(partial(getattr(neighbours, neighbour.handler), setting))
    Pulse(Path(pulse)).start()
    serve(healthy=lambda: scheduler.worker.healthy, skew=skew_clock)
    scheduler.run(timeout=0.2)


if __name__ == "__main__":
    main(**settings())
