"""A store and its workers, all on loopback, each worker behind a proxy of its own."""

import os
import sqlite3
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, contextmanager
from functools import partial
from pathlib import Path
from typing import Any, Final

from chaos.journal import Journal, true_time
from chaos.process import Process
from chaos.replica import Replica
from chaos.store_clock import CAN_BE_SET, StoreClock
from chaos.timeline import ClockStep, Shutdown, Span, Strike, Timeline
from chaos.workload import HANDED_BACK
from tests.servers.base import Server
from tests.servers.proxy import Proxy
from tests.support.waiting import wait_until

STORES: Final = ("sqlite", "postgres", "mysql", "redis", "mongodb")
SHARDED: Final = "mongodb-sharded"


def durable_server(store: str) -> Server:
    """Give a server, not yet started, that keeps every acknowledged write over a crash."""
    if store == "postgres":
        from tests.servers.postgres import PostgresServer

        return PostgresServer()
    if store == "mysql":
        from tests.servers.mysql import MySQLServer

        return MySQLServer()
    if store == "redis":
        from tests.servers.redis import RedisServer

        return RedisServer(persistent=True)
    from tests.servers.mongodb import MongoServer, ShardedMongo

    return ShardedMongo() if store == SHARDED else MongoServer()


class Cluster:
    """Whatever it starts, `stack` ends."""

    def __init__(self, store: str, workers: int, lease: float, directory: Path, stack: ExitStack) -> None:
        self._stack = stack
        self.store = store
        self.lease = lease
        self.database = directory / "chaos.db"
        self.server: Any = None if store == "sqlite" else durable_server(store)
        self.clock = StoreClock(self.server.directory if self.server else directory) if store in CAN_BE_SET else None
        if self.server and self.clock:
            self.server.popen_options["env"] = os.environ | self.clock.environment
        if self.server:
            stack.enter_context(self.server)
        self.url: str = self.server.url if self.server else f"sqlite:///{self.database}"
        self.journal = Journal(directory / "journal")
        self.client_proxy: Any = self._new_proxy()
        self.client_url: str = self.client_proxy.reroute(self.url) if self.client_proxy else self.url
        environment = self.clock.environment if self.clock and not self.server else {}
        self.replicas = [
            Replica(directory / f"worker-{number}", self.url, self._new_proxy(), self.journal.path, lease, environment)
            for number in range(workers)
        ]
        self.clock_steps: list[ClockStep] = []
        self._strikes: list[Strike] = []
        self._shutdowns: list[Shutdown] = []
        self._setting_clock = threading.Lock()

    def start_workers(self, *, before_store: bool) -> None:
        """Start every worker, and wait until the store has answered each."""
        with self._store_down() if before_store else ExitStack():
            for replica in self.replicas:
                replica.start()
                self._stack.callback(replica.close)
            for replica in self.replicas:
                replica.ask("healthy")  # it answers once it has imported everything
            time.sleep(self.lease if before_store else 0)
        for replica in self.replicas:
            wait_until(partial(replica.ask, "healthy"), "a worker to come up")

    @contextmanager
    def _store_down(self) -> Iterator[None]:
        if self.server is None:
            with self.write_lock():
                yield
            return
        with self.striking(None):
            self.server.stop()
            yield
            self.server.start()

    @contextmanager
    def write_lock(self) -> Iterator[None]:
        """Hold SQLite's write lock, which is that store's outage."""
        with self.striking(None), self.connect(60) as connection:
            connection.execute("BEGIN IMMEDIATE")
            yield

    def connect(self, timeout: float) -> closing[sqlite3.Connection]:
        """Open SQLite's file, as another program would."""
        return closing(sqlite3.connect(self.database, timeout=timeout, isolation_level=None))

    def step_clock(self, offset: float, seconds: float) -> None:
        """Set the store's clock ahead by `offset` milliseconds, and put it right after a while."""
        assert self.clock is not None
        with self._setting_clock:
            before = true_time()
            self.clock.set(offset)
            set_at = true_time()
            time.sleep(seconds)
            reset_at = true_time()
            self.clock.set(0)
            # Each change took a moment. In doubt, the checker must assume the later reading.
            span = Span(before, true_time()) if offset > 0 else Span(set_at, reset_at)
            self.clock_steps.append(ClockStep(span, offset))
        # The history's times are the store's, and may be off by this much either way.
        self._strikes.append(Strike(None, Span(span.began - abs(offset), span.ended + abs(offset))))

    def replace(self, victim: Replica, end: Callable[[Process], object]) -> None:
        """End a worker, and start another in its place."""
        worker, began = victim.worker_id, true_time()
        status = victim.stop(end)
        self._strikes.append(Strike(worker, span := Span(began, true_time())))
        if status in (0, HANDED_BACK):
            self._shutdowns.append(Shutdown(worker, span, was_clean=status == 0))
        victim.start()

    @contextmanager
    def striking(self, victim: Replica | None) -> Iterator[None]:
        """Note for the checker that the block is a fault: of one worker, or with None, of the store."""
        worker, began = victim.worker_id if victim else None, true_time()
        yield
        self._strikes.append(Strike(worker, Span(began, true_time())))

    def timeline(self) -> Timeline:
        pulses = {worker: pulse for replica in self.replicas for worker, pulse in replica.pulses.items()}
        lives = {worker: Span(pulse.first, pulse.last) for worker, pulse in pulses.items() if pulse.has_started}
        return Timeline(lives, self._strikes, self._shutdowns)

    def _new_proxy(self) -> Proxy | None:
        return self._stack.enter_context(Proxy(self.server.port)) if self.server else None
