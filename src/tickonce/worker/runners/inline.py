"""Calling one handler at a time with no threads, as a child process and the harness do."""

import asyncio
from collections.abc import Callable, Sequence
from concurrent.futures import Future
from contextvars import Context
from functools import partial
from typing import Any

from tickonce.registry.definitions import Around, Definition
from tickonce.run import Run
from tickonce.worker.runners.calls import call_handler, drive
from tickonce.worker.runners.loop import enter_from_thread, resolve

Ending = tuple[bool, BaseException | None]
"""Whether the job's `when` let it run, and what it raised."""


async def _ending(
    job: Definition, args: dict[str, Any], run: Run, arounds: Sequence[Around], *ways: Callable[..., Any]
) -> Ending:
    try:
        return await call_handler(job, args, run, arounds, *ways), None
    except BaseException as error:
        return True, error.with_traceback(error.__traceback__ and error.__traceback__.tb_next)  # less this frame


class AsyncCaller:
    """For use on a running loop. Each run is a task, so that one's context variables never reach the next."""

    async def call(self, job: Definition, args: dict[str, Any], run: Run, arounds: Sequence[Around]) -> Ending:
        context = None if job.handler.is_async else Context()
        task = asyncio.create_task(_ending(job, args, run, arounds, resolve), context=context)
        try:
            return await asyncio.shield(task)  # or cancelling the caller would pass for a failure of the handler
        finally:
            task.cancel()

    async def wait_for(self, pending: Any) -> Any:
        return await resolve(pending)


class SyncCaller(AsyncCaller):
    """For use with no loop. Its coroutines never suspend, and as on a worker's thread, no loop runs under a `def`."""

    def __init__(self) -> None:
        self._runner = asyncio.Runner(loop_factory=asyncio.new_event_loop)

    async def call(self, job: Definition, args: dict[str, Any], run: Run, arounds: Sequence[Around]) -> Ending:
        if job.handler.is_async:
            return self.loop.run_until_complete(_ending(job, args, run, arounds, resolve))
        enter = partial(enter_from_thread, self._runner.get_loop, self._result_of)
        return Context().run(drive, _ending(job, args, run, arounds, self.wait_for, enter))

    async def wait_for(self, pending: Any) -> Any:
        return self.loop.run_until_complete(super().wait_for(pending))

    @property
    def loop(self) -> asyncio.AbstractEventLoop:
        return self._runner.get_loop()

    def close(self) -> None:
        self._runner.close()

    def _result_of(self, future: Future[Any]) -> Any:
        return self.loop.run_until_complete(asyncio.wrap_future(future, loop=self.loop))
