"""The way back from an `.aio` call's thread to its task, for work on the app's connection.

A thread cannot be cancelled, and the app goes on to roll back and reuse its connection. So such work is done only while
the task waits for the call: once that wait has ended, none is under way and none begins.
"""

import asyncio
from collections.abc import Awaitable, Callable
from concurrent.futures import CancelledError, Future, wait
from contextlib import suppress
from functools import partial
from threading import Lock
from typing import Any, TypeVar

from tickonce.values.threads import call_when_done

Result = TypeVar("Result")


class AwaitingTask:
    """`serve` is for the task, and the others for the thread. Once the task has left, those raise."""

    def __init__(self) -> None:
        self.loop = asyncio.get_running_loop()
        self._errands: asyncio.Queue[tuple[Callable[[], Awaitable[Any]], Future[Any]] | None] = asyncio.Queue()
        self._lock = Lock()
        self._has_left = False
        self._latest: Future[Any] | None = None
        """The end of the latest work. It is running only if the thread is doing it."""

    def on_task(self, work: Callable[[], Awaitable[Result]]) -> Result:
        """Have the task await the work, so that cancelling the task cancels it."""
        with self._lock:
            answer: Future[Result] = self._begin()
            self.loop.call_soon_threadsafe(self._errands.put_nowait, (work, answer))
        while not answer.done() and not self.loop.is_closed():  # a loop may be closed under its tasks
            wait([answer], 1)
        answer.cancel()
        return answer.result()

    def on_thread(self, work: Callable[[], Result]) -> Result:
        """Do blocking work. A task that is cancelled meanwhile waits for its end."""
        with self._lock:
            (end := self._begin()).set_running_or_notify_cancel()
        try:
            return work()
        finally:
            end.set_result(None)

    async def serve(self, call: Future[Result]) -> Result:
        """Do the thread's errands until the call ends, and return its result."""
        call_when_done(call, self.loop, partial(self._errands.put_nowait, None))
        try:
            while errand := await self._errands.get():
                work, answer = errand
                try:
                    answer.set_result(await work())
                except Exception as error:
                    answer.set_exception(error)
        except BaseException:
            call.cancel()
            await self._leave()
            raise
        return call.result()

    def _begin(self) -> Future[Any]:
        if self._has_left:
            raise CancelledError
        self._latest = Future()
        return self._latest

    async def _leave(self) -> None:
        with self._lock:
            self._has_left = True
        if (latest := self._latest) is None or latest.done():
            return
        if not latest.running():
            latest.set_exception(CancelledError())
        while not latest.done():
            with suppress(asyncio.CancelledError):
                await asyncio.wrap_future(latest)
