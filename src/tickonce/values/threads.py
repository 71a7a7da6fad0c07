"""The pool on which all calls that need a thread run: `.aio` calls, shared commits, handlers and `asyncio.to_thread`.

A `ThreadPoolExecutor` would not do. An exit waits for its threads, even for one with a hung handler. It refuses work
once the main thread has ended, while runs are still being handed back. And it never lets an idle thread go.
"""

import atexit
import os
import threading
from collections import deque
from collections.abc import Callable, Sequence
from concurrent.futures import Future
from contextlib import suppress
from contextvars import copy_context
from functools import partial
from queue import Empty, SimpleQueue
from threading import Lock, Thread, get_ident, main_thread
from types import BuiltinFunctionType
from typing import TYPE_CHECKING, Any, Final, TypeVar

if TYPE_CHECKING:
    from asyncio import AbstractEventLoop

Part = TypeVar("Part")
Result = TypeVar("Result")

IDLE_SECONDS: Final = 60.0

Errand = Callable[[], Callable[[], object]]
"""Does its work, and returns a function that announces its end. Neither may raise.

That function is called once the thread is idle, so that whatever follows from it can have the same thread.
"""

_Inbox = SimpleQueue[Errand | None]


class ThreadPool:
    """Does errands on up to `most` daemon threads, and keeps the others waiting in order."""

    def __init__(self, name: str, most: float) -> None:
        self._name = f"tickonce-{name}"
        self._most = most
        self._idle_seconds = IDLE_SECONDS
        self._lock = Lock()
        self._threads: dict[_Inbox, Thread] = {}
        self._idle: dict[_Inbox, None] = {}
        """The last to become idle gets the next errand, so that threads which are no longer needed time out."""
        self._waiting: deque[tuple[Errand, Future[Any] | None]] = deque()

    def start(self, errand: Errand, future: Future[Any] | None = None) -> None:
        """Raises `RuntimeError` if the system refuses a thread. The errand may be dropped if `future` is cancelled."""
        with self._lock:
            if self._idle:
                self._idle.popitem()[0].put(errand)
            elif len(self._threads) < self._most:
                (inbox := _Inbox()).put(errand)
                (thread := Thread(target=self._serve, args=[inbox], name=self._name, daemon=True)).start()
                self._threads[inbox] = thread
            else:
                while self._waiting and (first := self._waiting[0][1]) and first.cancelled():
                    self._waiting.popleft()  # or calls that time out would pile up behind hung ones
                self._waiting.append((errand, future))

    def submit(self, work: Callable[[], Result]) -> Future[Result]:
        future: Future[Result] = Future()

        def errand() -> Callable[[], object]:
            if not future.set_running_or_notify_cancel():
                return lambda: None
            try:
                return partial(future.set_result, work())
            except BaseException as error:
                return partial(future.set_exception, error)

        self.start(errand, future)
        return future

    def close(self, *, wait: bool = False) -> None:
        """End each thread as soon as it is idle."""
        with self._lock:
            self._idle_seconds, threads = 0, self._threads.copy()
        for inbox, thread in threads.items():
            inbox.put(None)
            if wait:
                thread.join()

    def _serve(self, inbox: _Inbox) -> None:
        while True:
            try:
                errand = inbox.get(timeout=self._idle_seconds)
            except Empty:
                errand = None
            if errand is None and self._retire(inbox):
                return
            while errand is not None:
                errand = self._do(errand, inbox)

    def _retire(self, inbox: _Inbox) -> bool:
        """Take a thread out of the pool, unless it has just been given an errand."""
        with self._lock:
            if is_free := inbox.empty():
                self._idle.pop(inbox, None)
                self._threads.pop(inbox, None)
            return is_free

    def _do(self, errand: Errand, inbox: _Inbox) -> Errand | None:
        """Do an errand, and return the next that waits."""
        announce = errand()
        with self._lock:
            following = self._waiting.popleft()[0] if self._waiting else None
            if following is None:
                self._idle[inbox] = None
        announce()
        return following


_pools: dict[tuple[int, str], ThreadPool] = {}
"""By process id and name, since a fork leaves the threads behind."""


def on_shared_pool(name: str, most: int, work: Callable[[], Result]) -> Future[Result]:
    """Call `work` in a copy of this context, on this process's pool of that name."""
    pool = _pools.get(key := (os.getpid(), name)) or _pools.setdefault(key, ThreadPool(name, most))
    return pool.submit(partial(copy_context().run, work))


@atexit.register
def _finish_calls() -> None:
    """A call goes on although its task is gone, and must not be cut off between two of its writes."""
    for (pid, _), pool in _pools.copy().items():
        if pid == os.getpid():
            pool.close(wait=True)


def call_when_done(future: Future[Any], loop: "AbstractEventLoop", callback: Callable[[], object]) -> None:
    def tell(_: object) -> None:
        with suppress(RuntimeError):  # the loop is closed
            loop.call_soon_threadsafe(callback)

    future.add_done_callback(tell)


def side_by_side(work: Callable[[Part], Result], parts: Sequence[Part], most: int) -> list[Result]:
    """Work on up to `most` parts at a time. After an error, the parts under way end and the others are dropped."""
    pool, calls = ThreadPool("part", most), []
    try:
        for part in parts:
            calls.append(pool.submit(partial(copy_context().run, work, part)))
        return [call.result() for call in calls]
    finally:
        for call in calls:
            call.cancel()
        pool.close(wait=True)


def is_main_thread() -> bool:
    """There alone, a signal's exception can strike at any point."""
    return get_ident() == main_thread().ident


def are_threads_green() -> bool:
    """Under gevent or eventlet, a timeout's exception can strike any thread while it waits."""
    return not isinstance(threading.get_ident, BuiltinFunctionType)
