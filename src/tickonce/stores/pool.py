"""Lend a SQL store's connections to calls, a few at a time."""

import select
import threading
import time
from collections import deque
from collections.abc import Callable
from math import inf
from typing import Final, Generic, Protocol, TypeVar

from tickonce.stores.support import after_fork, caller, notice_fork
from tickonce.values.threads import is_main_thread

TIMEOUT: Final = 10.0
"""The seconds that a call may take, including its wait for a turn. Opening a connection has a limit of its own."""

MAX_CONNECTIONS: Final = 5
"""How many calls a store runs at once, besides those of the main thread and a worker's own. Others wait their turn."""

_IDLE_SECONDS: Final = 60.0


class Pooled(Protocol):
    """A connection, as the pool sees it."""

    def is_open(self) -> bool:
        """Say whether an idle connection is still open, as far as can be told without sending anything."""

    def is_idle(self) -> bool:
        """Say whether it is ready for another call."""

    def close(self) -> None: ...


Answer = TypeVar("Answer")
Connection = TypeVar("Connection", bound=Pooled)


class Lender(Protocol[Connection]):
    """The app's own pool."""

    def take(self, timeout: float) -> Connection: ...

    def give_back(self, connection: Connection) -> None: ...


class Turns:
    """A semaphore that serves in order of arrival, so that no call times out while later ones are served."""

    def __init__(self, count: int) -> None:
        self._free = count
        self._lock = threading.Lock()
        self._waiting: deque[threading.Event] = deque()

    def take(self, deadline: float) -> None:
        with self._lock:
            if self._free:
                self._free -= 1
                return
            self._waiting.append(turn := threading.Event())
        try:
            if not turn.wait(deadline - time.monotonic()):
                raise TimeoutError(f"no connection came free within {TIMEOUT:g} seconds")
        except BaseException:
            self.give_back(turn)
            raise

    def give_back(self, awaited: threading.Event | None = None) -> None:
        """Pass on a turn, or stop waiting for one."""
        with self._lock:
            if awaited and not awaited.is_set():
                self._waiting.remove(awaited)
            elif self._waiting:
                self._waiting.popleft().set()
            else:
                self._free += 1


class Pool(Generic[Connection]):
    """The store's own connections, opened as they are needed, or those of the app's pool."""

    def __init__(self, connect: Callable[[], Connection], lender: Lender[Connection] | None = None) -> None:
        self._connect = connect
        self._lender = lender
        self._start_afresh()
        after_fork(self, Pool._forget_parent)

    def _start_afresh(self) -> None:
        self._turns = Turns(MAX_CONNECTIONS)
        # It has no lock, which a signal's exception could leave held. Each step on a deque is atomic.
        self._idle: deque[tuple[Connection, float]] = deque()

    def lend(self, work: Callable[[Connection, float], Answer]) -> Answer:
        """Call `work` with an idle connection and the call's deadline."""
        notice_fork()
        deadline, who, turns = time.monotonic() + TIMEOUT, caller.get(), self._turns
        lender = self._lender if who == "app" else None
        # A call that waits for the app's pool takes no turn, or it would keep the runs' calls waiting too.
        # Nor does the main thread, where a signal's exception could strike before the turn is given back.
        if lender or who == "worker" or is_main_thread():
            return self._lend(work, lender, deadline)
        turns.take(deadline)
        try:
            return self._lend(work, lender, deadline)
        finally:
            turns.give_back()

    def _lend(
        self, work: Callable[[Connection, float], Answer], lender: Lender[Connection] | None, deadline: float
    ) -> Answer:
        idle = self._idle
        if (connection := self._take_open(lender, deadline)) is None:
            began = time.monotonic()
            connection = self._connect()
            deadline += time.monotonic() - began  # or hosts that are silent would use up the time for the next
        try:
            return work(connection, deadline)
        finally:
            if not connection.is_idle():
                _discard(lender, connection)
                self.close()  # whatever broke this one has probably broken the others
            elif lender:
                lender.give_back(connection)
            else:
                self._give_back(connection, idle)

    def close(self) -> None:
        """Close the store's own connections: the idle ones now, and the others as they come back."""
        notice_fork()
        idle, self._idle = self._idle, deque()
        _close_idle(idle, inf)

    def _take_open(self, lender: Lender[Connection] | None, deadline: float) -> Connection | None:
        while True:
            if lender:
                connection = lender.take(max(deadline - time.monotonic(), 0.001))
            else:
                try:
                    connection = self._idle.pop()[0]
                except IndexError:
                    return None
            if connection.is_open():
                return connection
            _discard(lender, connection)
            if time.monotonic() > deadline:
                raise ConnectionError("the server closes every connection")

    def _give_back(self, connection: Connection, idle: deque[tuple[Connection, float]]) -> None:
        idle.append((connection, now := time.monotonic()))
        _close_idle(idle, now - _IDLE_SECONDS if idle is self._idle else inf)

    def _forget_parent(self) -> None:
        # No driver says goodbye on a connection that another process drops. The app's pool is the parent's too.
        self._lender = None
        self._start_afresh()


def _close_idle(idle: deque[tuple[Connection, float]], since_before: float) -> None:
    try:
        while idle[0][1] < since_before:
            idle.popleft()[0].close()
    except IndexError:
        return


def _discard(lender: Lender[Connection] | None, connection: Connection) -> None:
    connection.close()
    if lender:
        lender.give_back(connection)


def is_ready(descriptor: int, timeout: float, *, read: bool = True, write: bool = False) -> bool:
    """Wait for a socket, and return False if the time ran out first."""
    if not hasattr(select, "poll"):  # on Windows, and under eventlet
        return any(select.select([descriptor] * read, [descriptor] * write, [descriptor], max(timeout, 0)))
    poll = select.poll()  # `selectors` would add a tenth to the CPU time of a call
    poll.register(descriptor, select.POLLIN * read | select.POLLOUT * write)
    return bool(poll.poll(max(timeout, 0) * 1000))


def no_answer() -> TimeoutError:
    return TimeoutError(f"no answer within {TIMEOUT:g} seconds")
