"""Doing the work of calls that come at about the same time in one go, from threads and coroutines alike."""

from collections.abc import Callable
from concurrent.futures import Future
from functools import partial
from threading import Lock
from typing import TYPE_CHECKING, Final, Generic, TypeVar

from tickonce.values.threads import are_threads_green, call_when_done, is_main_thread, on_shared_pool

if TYPE_CHECKING:
    import asyncio

Item = TypeVar("Item")

PATIENCE: Final = 0.02
"""Seconds that a batch waits for the one before it, which may be held up by something that concerns only itself."""

MOST_BATCHES: Final = 8
"""Batches that coroutines begin have a pool of this size to themselves, since `.aio` calls may wait for them."""


class _Batch(Generic[Item]):
    def __init__(self) -> None:
        self.items: list[Item] = []
        self.end_on: dict[asyncio.AbstractEventLoop, asyncio.Event] = {}
        self.threads = 1
        """The one that does its work, and those that wait for that, until they leave."""
        self.end: Future[None] = Future()
        self.under_way, self.occupied = Lock(), Lock()
        self.under_way.acquire()
        self.occupied.acquire()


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
            is_first, self._open = self._open is None, batch
            if not is_first:
                batch.threads += 1
        if is_first:
            self._lead(batch)
            return
        try:
            with batch.under_way:
                pass
        finally:
            self._leave(batch)

    def start(self, item: Item, loop: "asyncio.AbstractEventLoop") -> "tuple[asyncio.Event, Future[None]]":
        """Return the end of the item's batch, for this loop and for threads."""
        import asyncio

        with self._lock:
            if (batch := self._open) is None:
                batch = _Batch()
                on_shared_pool("batch", MOST_BATCHES, partial(self._lead, batch))
                self._open = batch  # last, so that nobody can join a batch that has no thread
            if loop not in batch.end_on:
                batch.end_on[loop] = asyncio.Event()
                call_when_done(batch.end, loop, batch.end_on[loop].set)
            batch.items.append(item)
        return batch.end_on[loop], batch.end

    def _leave(self, batch: _Batch[Item]) -> None:
        with self._lock:
            batch.threads -= 1
            if not batch.threads:
                batch.occupied.release()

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
            batch.end.set_result(None)
