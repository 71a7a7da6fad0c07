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
        self.under_way = Lock()
        self.under_way.acquire()

    def wake_coroutines(self) -> None:
        for loop, futures in self.futures.items():
            with suppress(RuntimeError):  # the loop is closed
                loop.call_soon_threadsafe(_finish, futures)


class Batcher(Generic[Item]):
    """A batch stays open while the one before it is worked on, so a lone caller never waits for company.

    The first caller of each batch does its work. `work` leaves each item's result in the item.
    """

    def __init__(self, work: Callable[[list[Item]], None]) -> None:
        self._work = work
        self._lock, self._turn = Lock(), Lock()
        self._open: _Batch[Item] | None = None

    def wait(self, item: Item) -> None:
        batch, is_first = self._join(item)
        if is_first:
            self._lead_here(batch)
        else:
            with batch.under_way:
                pass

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
            batch.items.append(item)
            if future is not None:
                batch.futures.setdefault(future.get_loop(), []).append(future)
            is_first, self._open = self._open is None, batch
        return batch, is_first

    def _lead_here(self, batch: _Batch[Item]) -> None:
        try:
            self._lead(batch)
        finally:
            batch.wake_coroutines()

    def _lead(self, batch: _Batch[Item]) -> None:
        has_turn = False
        try:
            try:
                has_turn = self._turn.acquire(timeout=PATIENCE)
            finally:
                with self._lock:
                    self._open = None
            self._work(batch.items)
        finally:
            if has_turn:
                self._turn.release()
            batch.under_way.release()


def _finish(futures: "list[Future[None]]") -> None:
    for future in futures:
        if not future.done():
            future.set_result(None)
