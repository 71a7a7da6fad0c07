"""Lend connections to calls, a few at a time."""

import threading
import time
from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from typing import Any, Final

from psycopg import OperationalError
from psycopg.pq.abc import PGconn

from tickonce.stores.postgres import wire
from tickonce.stores.postgres.source import Connection, PoolSource, UrlSource
from tickonce.stores.support import after_fork, caller

MAX_CONNECTIONS: Final = 5
"""How many calls a store runs at once, besides those of a worker's four threads. Others wait their turn."""

_IDLE_SECONDS: Final = 60.0


class Turns:
    """A semaphore that serves in order of arrival, so that no call times out while later ones are served."""

    def __init__(self, count: int) -> None:
        self._free = count
        self._lock = threading.Lock()
        self._waiting: deque[threading.Event] = deque()

    @contextmanager
    def take(self, deadline: float) -> Iterator[None]:
        """Hold a turn for the length of the block."""
        turn = None
        with self._lock:
            if self._free:
                self._free -= 1
            else:
                self._waiting.append(turn := threading.Event())
        try:
            if turn and not turn.wait(deadline - time.monotonic()):
                raise OperationalError(f"no connection came free within {wire.TIMEOUT:g} seconds")
            yield
        finally:
            with self._lock:
                if turn and not turn.is_set():
                    self._waiting.remove(turn)
                elif self._waiting:
                    self._waiting.popleft().set()
                else:
                    self._free += 1


class Connections:
    """The store's own connections, opened as they are needed, or those of the app's pool."""

    def __init__(self, source: UrlSource | PoolSource) -> None:
        self._source = source
        self._pool = source.pool
        self._start_afresh()
        after_fork(self, Connections._forget_parent)

    def _start_afresh(self) -> None:
        self._turns = Turns(MAX_CONNECTIONS)
        self._lock = threading.Lock()
        self._idle: deque[tuple[Connection, float]] = deque()
        self._generation = 0

    @contextmanager
    def borrow(self, deadline: float) -> Iterator[PGconn]:
        """Lend an idle connection for the length of the block."""
        pool = self._pool if caller.get() == "app" else None
        # A call that waits for the app's pool takes no turn, or it would keep the runs' calls waiting too.
        with nullcontext() if pool or caller.get() == "worker" else self._turns.take(deadline):
            generation = self._generation
            while not wire.is_open((connection := self._take(pool, deadline)).pgconn):
                _discard(pool, connection)
                if time.monotonic() > deadline:
                    raise OperationalError("the server closes every connection")
            try:
                yield connection.pgconn
            finally:
                if not wire.is_idle(connection.pgconn):
                    _discard(pool, connection)
                    self.close()  # whatever broke this one has probably broken the others
                elif pool:
                    pool.putconn(connection)
                else:
                    self._give_back(connection, generation)

    def close(self) -> None:
        """Close the store's own connections: the idle ones now, and the others as they come back."""
        with self._lock:
            idle, self._idle = self._idle, deque()
            self._generation += 1
        for connection, _ in idle:
            connection.close()

    def _take(self, pool: Any, deadline: float) -> Connection:
        if pool:
            connection: Connection = pool.getconn(max(deadline - time.monotonic(), 0.001))
            return connection
        with self._lock:
            if self._idle:
                return self._idle.pop()[0]
        return self._source.connect()

    def _give_back(self, connection: Connection, generation: int) -> None:
        now = time.monotonic()
        with self._lock:
            if generation != self._generation:
                connection.close()
                return
            self._idle.append((connection, now))
            while self._idle[0][1] < now - _IDLE_SECONDS:
                self._idle.popleft()[0].close()

    def _forget_parent(self) -> None:
        # psycopg closes a dropped connection only in the process that opened it. The app's pool is the parent's too.
        self._pool = None
        self._start_afresh()


def _discard(pool: Any, connection: Connection) -> None:
    connection.pgconn.finish()  # `close` may only hand a pool's connection back
    if pool:
        pool.putconn(connection)
