"""Calling one handler at a time with no threads, as a child process and the harness do."""

import asyncio
from collections.abc import Callable, Sequence
from contextlib import AsyncExitStack
from contextvars import Context
from typing import Any

from tickonce.registry.definitions import Around, Definition
from tickonce.run import Run
from tickonce.worker.runners.calls import call_handler, drive
from tickonce.worker.runners.loop import resolve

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
        return Context().run(drive, _ending(job, args, run, arounds, self.wait_for, self._enter))

    async def wait_for(self, pending: Any) -> Any:
        return self.loop.run_until_complete(super().wait_for(pending))

    @property
    def loop(self) -> asyncio.AbstractEventLoop:
        return self._runner.get_loop()

    def close(self) -> None:
        self._runner.close()

    async def _enter(self, stack: AsyncExitStack, context: Any) -> Any:
        """Hold an async context open, in one task, around a handler that runs while the loop stands still."""
        loop = self.loop
        entered, leaving = loop.create_future(), loop.create_future()

        async def hold() -> Any:
            entered.set_result(await context.__aenter__())
            return await context.__aexit__(*await leaving)

        def leave(*failure: Any) -> Any:
            leaving.set_result(failure)
            return loop.run_until_complete(held)

        held = loop.create_task(hold())
        loop.run_until_complete(asyncio.wait((entered, held), return_when=asyncio.FIRST_COMPLETED))
        if held.done():
            held.result()  # raises what kept it from being entered
        stack.push(leave)
        return entered.result()
