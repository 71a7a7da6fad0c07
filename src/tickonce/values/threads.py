"""The threads on which `.aio` calls wait for the store.

They are not the loop's own: a call may wait for the loop, which would deadlock if the loop needed that thread. A
`ThreadPoolExecutor` has its threads take turns, which adds a quarter to a short call, and it refuses work at exit,
while runs are still being handed back.
"""

import atexit
import os
import threading
from collections import deque
from collections.abc import Callable
from contextvars import copy_context
from functools import partial
from queue import SimpleQueue
from threading import Lock, Thread, get_ident, main_thread
from types import BuiltinFunctionType
from typing import Final

MAX_THREADS: Final = 256

_Errand = tuple[Callable[[], None], Callable[[], None]]
_Inbox = SimpleQueue[_Errand | None]


class _Pool:
    def __init__(self) -> None:
        self._lock = Lock()
        self._threads: dict[_Inbox, Thread] = {}
        self._idle: list[_Inbox] = []
        self._backlog: deque[_Errand] = deque()

    def start(self, errand: _Errand, may_queue: bool) -> None:
        with self._lock:
            if self._idle:
                self._idle.pop().put(errand)
            elif len(self._threads) < MAX_THREADS or not may_queue:
                (inbox := _Inbox()).put(errand)
                (thread := Thread(target=self._serve, args=(inbox,), name="tickonce-aio", daemon=True)).start()
                self._threads[inbox] = thread
            else:
                self._backlog.append(errand)

    def finish(self) -> None:
        for inbox, thread in self._threads.copy().items():
            inbox.put(None)
            thread.join()

    def _serve(self, inbox: _Inbox) -> None:
        errand = None
        while errand := errand or inbox.get():
            errand = self._do(inbox, *errand)

    def _do(self, inbox: _Inbox, work: Callable[[], None], tell: Callable[[], None]) -> _Errand | None:
        try:
            work()
            with self._lock:
                if self._backlog:
                    return self._backlog.popleft()
                self._idle.append(inbox)
                return None
        finally:
            tell()  # only now, so that the caller's next call finds this thread idle


_pools: dict[int, _Pool] = {}
"""By process id, since a fork leaves the threads behind."""


def is_main_thread() -> bool:
    """There alone, a signal's exception can strike at any point."""
    return get_ident() == main_thread().ident


def are_threads_green() -> bool:
    """Under gevent or eventlet, a timeout's exception can strike any thread while it waits."""
    return not isinstance(threading.get_ident, BuiltinFunctionType)


def on_a_thread(work: Callable[[], None], tell: Callable[[], None], *, may_queue: bool = True) -> None:
    """Call `work` in a copy of this context, and then `tell`, which wakes the caller. Neither may raise.

    Work that other calls may wait for must not queue, since those calls may have every thread.
    """
    pool = _pools.get(pid := os.getpid()) or _pools.setdefault(pid, _Pool())
    pool.start((partial(copy_context().run, work), tell), may_queue)


@atexit.register
def _finish_calls() -> None:
    """A call goes on although its task is gone, and must not be cut off between two of its writes."""
    if pool := _pools.pop(os.getpid(), None):
        pool.finish()
