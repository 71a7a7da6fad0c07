"""The threads behind `asyncio.to_thread` and name lookups, on a loop of the worker's own.

asyncio's are few and shared, so one job's hung calls would starve all others, and the process could not exit.
"""

from collections import Counter, defaultdict, deque
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from contextvars import ContextVar
from functools import partial
from threading import Lock, Thread
from typing import Any, Final

THREADS_PER_JOB: Final = 32

running_job: Final = ContextVar("running_job", default="")


class ThreadsPerJob(ThreadPoolExecutor):
    """A loop takes no other kind of executor. Its threads are daemons, and end when their job has no call waiting."""

    def __init__(self) -> None:
        super().__init__()
        self._lock = Lock()
        self._calls: defaultdict[str, deque[tuple[Future[Any], Callable[[], Any]]]] = defaultdict(deque)
        self._busy: Counter[str] = Counter()

    def submit(self, function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Future[Any]:
        job = running_job.get()
        future: Future[Any] = Future()
        with self._lock:
            calls = self._calls[job]
            while calls and calls[0][0].cancelled():
                calls.popleft()
            calls.append((future, partial(function, *args, **kwargs)))
            if self._busy[job] < THREADS_PER_JOB:
                Thread(target=self._serve, args=(job,), name="tickonce-call", daemon=True).start()
                self._busy[job] += 1
        return future

    def _serve(self, job: str) -> None:
        while True:
            with self._lock:
                if not self._calls[job]:
                    del self._calls[job]
                    self._busy -= Counter([job])
                    return
                future, call = self._calls[job].popleft()
            if future.set_running_or_notify_cancel():
                try:
                    future.set_result(call())
                except BaseException as error:
                    future.set_exception(error)
