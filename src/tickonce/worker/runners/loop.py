"""The event loop on which coroutines run: the app's, or in a sync app one of the worker's own."""

import asyncio
from collections.abc import Awaitable, Callable
from concurrent.futures import Future
from contextlib import AsyncExitStack, suppress
from math import inf
from threading import Lock, Thread
from time import monotonic
from typing import Any, Final

from tickonce.errors import Cancelled
from tickonce.values.signals import is_ctrl_c
from tickonce.worker.claim import Claim
from tickonce.worker.runners.executor import ThreadsPerJob

BLOCKED_AFTER: Final = 1.0


class Loop:
    """Lets the worker's threads use an event loop."""

    def __init__(self, app_loop: asyncio.AbstractEventLoop | None, on_exit: Callable[[], None]) -> None:
        """`on_exit` is called when Ctrl-C interrupts a coroutine of the worker's."""
        self.on_exit = on_exit
        self._loop = app_loop
        self._lock = Lock()
        self._closed: asyncio.Event = asyncio.Event()
        self._beat_at = self._late_since = inf
        self._sentinel: asyncio.Task[Any] | None = None
        self.tasks: dict[Claim, asyncio.Task[Any]] = {}
        """What to cancel for each claim. Only the loop's thread changes it."""

    def on_closing(self, callback: Callable[[], object]) -> None:
        """Call back if the app cancels all of its tasks, as `asyncio.run` does at its end."""

        def post_sentinel() -> None:
            self._sentinel = asyncio.create_task(self._closed.wait(), name="tickonce")
            self._sentinel.add_done_callback(lambda task: task.cancelled() and callback())

        self._call_if_open(post_sentinel)

    def get(self) -> asyncio.AbstractEventLoop:
        if self._loop is not None:
            return self._loop
        with self._lock:
            if self._loop is None:
                runner = asyncio.Runner(loop_factory=asyncio.new_event_loop)
                self._loop = runner.get_loop()
                self._loop.set_default_executor(ThreadsPerJob())
                Thread(target=self._run_own, args=(runner,), name="tickonce-loop", daemon=True).start()
            return self._loop

    def _run_own(self, runner: asyncio.Runner) -> None:
        with runner:
            while not self._closed.is_set():
                with suppress(SystemExit, KeyboardInterrupt, RuntimeError):  # a stray task exits, or stops the loop
                    runner.run(self._closed.wait())

    def is_blocked(self) -> bool:
        """One thread calls this regularly."""
        now = monotonic()
        if self._beat_at == inf and self._loop is not None:
            self._beat_at = now
            self._call_if_open(self._beat)
        # The first look after a freeze of the whole process may come before the loop has had its turn.
        self._late_since = min(self._late_since, now) if now - self._beat_at > BLOCKED_AFTER else inf
        return now - self._late_since >= 0.1

    def _beat(self) -> None:
        self._beat_at = monotonic()
        if not self._closed.is_set():
            self.get().call_later(BLOCKED_AFTER / 2, self._beat)

    @property
    def is_closing(self) -> bool:
        return self._sentinel is not None and self._sentinel.cancelling() > 0

    @property
    def is_current(self) -> bool:
        return self._loop is not None and running_loop() is self._loop

    def cancel(self, claim: Claim) -> None:
        def cancel_task() -> None:
            if claim in self.tasks and self.tasks[claim].cancel():
                claim.noticed = True

        self._call_if_open(cancel_task)

    def wait_for(self, pending: Any, claim: Claim | None = None) -> Any:
        """From another thread, wait for an awaitable or a future. Cancelling the claim cancels it."""
        done: Future[Any] = Future()

        async def wait() -> None:
            try:
                if claim is not None and (task := asyncio.current_task()):
                    self.tasks[claim] = task
                    if claim.cancellation is not None:
                        self.cancel(claim)
                done.set_result(await resolve(pending))
            except BaseException as error:
                if is_ctrl_c(error):
                    self.on_exit()
                    done.set_exception(Cancelled("The process is exiting."))
                    raise
                done.set_exception(error)
            finally:
                if claim is not None and self.tasks.get(claim) is asyncio.current_task():
                    del self.tasks[claim]

        loop = pending.get_loop() if asyncio.isfuture(pending) else self.get()
        asyncio.run_coroutine_threadsafe(wait(), loop)
        return done.result()

    def close(self) -> None:
        self._call_if_open(self._closed.set)

    def _call_if_open(self, callback: Callable[[], object]) -> None:
        if self._loop is not None:
            with suppress(RuntimeError):
                self._loop.call_soon_threadsafe(callback)


async def enter_from_thread(
    get_loop: Callable[[], asyncio.AbstractEventLoop],
    result_of: Callable[[Future[Any]], Any],
    stack: AsyncExitStack,
    context: Any,
) -> Any:
    """Hold an async context open, in one task, around a handler that is a plain function. `result_of` blocks."""
    entered: Future[Any] = Future()
    leaving: Future[tuple[Any, ...]] = Future()

    async def hold() -> Any:
        try:
            entered.set_result(await context.__aenter__())
        except BaseException as error:
            return entered.set_exception(error)
        return await context.__aexit__(*await asyncio.wrap_future(leaving))

    held = asyncio.run_coroutine_threadsafe(hold(), get_loop())

    def leave(*failure: Any) -> Any:
        leaving.set_result(failure)
        return result_of(held)

    yielded = result_of(entered)
    stack.push(leave)
    return yielded


def resolve(pending: Any) -> Awaitable[Any]:
    """Make a thread's future awaitable too."""
    awaitable: Awaitable[Any] = asyncio.wrap_future(pending) if isinstance(pending, Future) else pending
    return awaitable


def running_loop() -> asyncio.AbstractEventLoop | None:
    try:
        return asyncio.get_running_loop()
    except RuntimeError:
        return None
