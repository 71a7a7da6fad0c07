"""A store and its workers, all on loopback, each worker behind a proxy of its own."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from pathlib import Path
from typing import Any, Final

from chaos.journal import Journal, true_time
from chaos.replica import Replica
from chaos.timeline import Span, Strike, Timeline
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
        self.server: Any = None if store == "sqlite" else stack.enter_context(durable_server(store))
        self.url: str = self.server.url if self.server else f"sqlite:///{self.database}"
        self.journal = Journal(directory / "journal")
        self.client_proxy: Any = self._new_proxy()
        self.client_url: str = self.client_proxy.reroute(self.url) if self.client_proxy else self.url
        self.replicas = [
            Replica(directory / f"worker-{number}", self.url, self._new_proxy(), self.journal.path, lease)
            for number in range(workers)
        ]
        self._strikes: list[Strike] = []

    def start_workers(self) -> None:
        """Start every worker, and wait until the store has answered each."""
        for replica in self.replicas:
            replica.start()
            self._stack.callback(replica.close)
        for replica in self.replicas:
            wait_until(partial(replica.ask, "healthy"), "a worker to come up")

    @contextmanager
    def striking(self, victim: Replica | None) -> Iterator[None]:
        """Note for the checker that the block is a fault: of one worker, or with None, of the store."""
        worker, began = victim.worker_id if victim else None, true_time()
        yield
        self._strikes.append(Strike(worker, Span(began, true_time())))

    def timeline(self) -> Timeline:
        pulses = {worker: pulse for replica in self.replicas for worker, pulse in replica.pulses.items()}
        lives = {worker: Span(pulse.first, pulse.last) for worker, pulse in pulses.items() if pulse.has_started}
        return Timeline(lives, self._strikes)

    def _new_proxy(self) -> Proxy | None:
        return self._stack.enter_context(Proxy(self.server.port)) if self.server else None
