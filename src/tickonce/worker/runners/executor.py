"""The threads behind `asyncio.to_thread` and name lookups, on a loop of the worker's own.

asyncio's are few and shared, so one job's hung calls would starve all others, and the process could not exit.
"""

from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from contextvars import ContextVar
from functools import partial
from typing import Any, Final
from weakref import WeakValueDictionary

from tickonce.values.threads import ThreadPool

THREADS_PER_JOB: Final = 32

running_job: Final = ContextVar("running_job", default="")


class ThreadsPerJob(ThreadPoolExecutor):
    """A loop takes no other kind of executor. A job's pool is kept only while it has threads."""

    def __init__(self) -> None:
        super().__init__()
        self._pools: WeakValueDictionary[str, ThreadPool] = WeakValueDictionary()

    def submit(self, function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Future[Any]:
        pool = self._pools.setdefault(running_job.get(), ThreadPool("call", THREADS_PER_JOB))
        return pool.submit(partial(function, *args, **kwargs))

    def shutdown(self, wait: bool = True, *, cancel_futures: bool = False) -> None:
        for pool in list(self._pools.values()):
            pool.close()
