"""Doing the work of calls that come at about the same time in one go, from threads and coroutines alike."""

from collections.abc import Callable
from contextlib import suppress
from functools import partial
from threading import Lock
from typing import TYPE_CHECKING, Final, Generic, TypeVar

from tickonce.values.threads import on_a_thread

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
        batch, is_first = self._join(item)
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
        batch, is_first = self._join(item, future)
        if is_first:
            try:
                on_a_thread(partial(self._lead, batch), batch.wake_coroutines)
            except RuntimeError:  # there are no more threads, and the others must not wait for ever
                self._lead_here(batch)
        return future, batch.under_way

    def _join(self, item: Item, future: "Future[None] | None" = None) -> tuple[_Batch[Item], bool]:
        with self._lock:
            batch = self._open or _Batch()
            is_first, self._open = self._open is None, batch
            batch.items.append(item)
            if is_first or future is None:
                batch.threads += 1
            if future is not None:
                batch.futures.setdefault(future.get_loop(), []).append(future)
        return batch, is_first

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
