"""Doing the work of calls that come at about the same time in one go, from threads and coroutines alike."""

from collections.abc import Callable
from contextlib import suppress
from functools import partial
from threading import Lock
from typing import TYPE_CHECKING, Final, Generic, TypeVar

from tickonce.values.threads import are_threads_green, is_main_thread, on_a_thread

if TYPE_CHECKING:
    from asyncio import AbstractEventLoop, Future

Item = TypeVar("Item")

PATIENCE: Final = 0.02
"""Seconds that a batch waits for the one before it, which may be held up by something that concerns only itself."""


class _Batch(Generic[Item]):
    def __init__(self) -> None:
        self.items: list[Item] = []
        self.futures: dict[AbstractEventLoop, list[Future[None]]] = {}
        self.threads = 0
        """The one that does its work, and those that wait for that, until they leave."""
        self.under_way, self.occupied = Lock(), Lock()
        self.under_way.acquire()
        self.occupied.acquire()

    def wake_coroutines(self) -> None:
        for loop, futures in self.futures.items():
            with suppress(RuntimeError):  # the loop is closed
                loop.call_soon_threadsafe(_finish, futures)


class Batcher(Generic[Item]):
    """A batch stays open until all threads have left the one before it, so a lone caller never waits for company.

    Threads wake one by one. A batch that began when the first was back would be half the size, for the same cost.

    The first caller of each batch does its work. `work` leaves each item's result in the item.
    """

    def __init__(self, work: Callable[[list[Item]], None]) -> None:
        self._work = work
        self._lock = Lock()
        self._open: _Batch[Item] | None = None
        self._last_occupied = Lock()

    def wait(self, item: Item) -> None:
        if is_main_thread() or are_threads_green():  # an interrupt would strand those who wait for it
            self._work([item])
            return
        with self._lock:
            batch = self._open or _Batch()
            batch.items.append(item)
            batch.threads += 1
            is_first, self._open = self._open is None, batch
        if is_first:
            self._lead_here(batch)
            return
        try:
            with batch.under_way:
                pass
        finally:
            self._leave(batch)

    def start(self, item: Item, loop: "AbstractEventLoop") -> "tuple[Future[None], Lock]":
        """Return a future, whose cancelling leaves the item in its batch, and a lock that is held until that ends."""
        future: Future[None] = loop.create_future()
        try:
            with self._lock:
                batch = self._open or _Batch()
                batch.items.append(item)
                batch.futures.setdefault(loop, []).append(future)
                if self._open is None:
                    batch.threads += 1
                    on_a_thread(partial(self._lead, batch), batch.wake_coroutines, may_queue=False)
                    self._open = batch  # last, so that nobody can join a batch that has no thread
        except RuntimeError:  # the system has no more threads
            self._lead_here(batch)
        return future, batch.under_way

    def _leave(self, batch: _Batch[Item]) -> None:
        with self._lock:
            batch.threads -= 1
            if not batch.threads:
                batch.occupied.release()

    def _lead_here(self, batch: _Batch[Item]) -> None:
        try:
            self._lead(batch)
        finally:
            batch.wake_coroutines()

    def _lead(self, batch: _Batch[Item]) -> None:
        try:
            try:
                self._last_occupied.acquire(timeout=PATIENCE)
            finally:
                with self._lock:
                    self._open, self._last_occupied = None, batch.occupied
            self._work(batch.items)
        finally:
            batch.under_way.release()
            self._leave(batch)


def _finish(futures: "list[Future[None]]") -> None:
    for future in futures:
        if not future.done():
            future.set_result(None)
