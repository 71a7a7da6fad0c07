"""Calls into the app's code that wait for a thread of their own, so that a slow one delays no tick."""

from collections.abc import Callable
from queue import SimpleQueue
from threading import Event, Lock
from typing import Final

MOST_BYTES: Final = 100_000_000
CALL_BYTES: Final = 500
"""Roughly what a waiting call takes, besides its text."""


class Backlog:
    """Any thread may `put`, and one calls `serve`. Calls do not raise."""

    def __init__(self) -> None:
        self._queue: SimpleQueue[tuple[Callable[[], object], int] | None] = SimpleQueue()
        self._lock = Lock()
        self._bytes_put = self._bytes_done = 0

    @property
    def is_empty(self) -> bool:
        return self._bytes_put == self._bytes_done

    @property
    def is_full(self) -> bool:
        return self._bytes_put - self._bytes_done > MOST_BYTES

    def put(self, call: Callable[[], object], size: int = 0) -> None:
        with self._lock:
            self._bytes_put += size + CALL_BYTES
        self._queue.put((call, size + CALL_BYTES))

    def serve(self) -> None:
        while (item := self._queue.get()) is not None:
            item[0]()
            self._bytes_done += item[1]
            del item  # or a failed handler's locals would stay until the next call

    def flush(self, timeout: float) -> None:
        """Wait for the calls that have been put so far."""
        reached = Event()
        self._queue.put((reached.set, 0))
        reached.wait(timeout)

    def close(self) -> None:
        self._queue.put(None)
