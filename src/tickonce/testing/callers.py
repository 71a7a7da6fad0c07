"""How the harness calls handlers without threads: on the test's event loop, or on one of its own."""

import asyncio
from collections.abc import Callable, Sequence
from contextlib import AsyncExitStack
from contextvars import Context
from typing import Any

from tickonce.registry.definitions import Around
from tickonce.run import Run
from tickonce.worker.claim import Claim
from tickonce.worker.runners.calls import call_handler, drive
from tickonce.worker.runners.loop import resolve

Ending = tuple[bool, BaseException | None]
"""Whether the job's `when` let it run, and what it raised."""


async def _ending(claim: Claim, run: Run, arounds: Sequence[Around], *ways: Callable[..., Any]) -> Ending:
    assert claim.attempt is not None
    try:
        return await call_handler(claim.definition, claim.attempt.args, run, arounds, *ways), None
    except BaseException as error:
        return True, error.with_traceback(error.__traceback__ and error.__traceback__.tb_next)  # less this frame


class AsyncCaller:
    """For async tests. Each run is a task, so that one's context variables never reach the next."""

    async def call(self, claim: Claim, run: Run, arounds: Sequence[Around]) -> Ending:
        context = None if claim.definition.pool == "async" else Context()
        task = asyncio.create_task(_ending(claim, run, arounds, resolve), context=context)
        try:
            return await asyncio.shield(task)  # or cancelling the test would pass for a failure of the handler
        finally:
            task.cancel()

    async def wait_for(self, pending: Any) -> Any:
        return await resolve(pending)


class SyncCaller(AsyncCaller):
    """For plain tests. Its coroutines never suspend, and as on a worker's thread, no loop runs under a `def`."""

    def __init__(self) -> None:
        self._runner = asyncio.Runner(loop_factory=asyncio.new_event_loop)

    async def call(self, claim: Claim, run: Run, arounds: Sequence[Around]) -> Ending:
        if claim.definition.pool == "async":
            return self._runner.get_loop().run_until_complete(_ending(claim, run, arounds, resolve))
        return Context().run(drive, _ending(claim, run, arounds, self.wait_for, self._enter))

    async def wait_for(self, pending: Any) -> Any:
        return self._runner.get_loop().run_until_complete(super().wait_for(pending))

    def close(self) -> None:
        self._runner.close()

    async def _enter(self, stack: AsyncExitStack, context: Any) -> Any:
        """Hold an async context open, in one task, around a handler that runs while the loop stands still."""
        loop = self._runner.get_loop()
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
