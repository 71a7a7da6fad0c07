"""Running handlers as tasks on the event loop, or on threads."""

from collections import deque
from collections.abc import Callable, Iterator
from concurrent.futures import Future
from contextlib import ExitStack
from contextvars import Context
from functools import partial
from math import inf
from threading import Lock
from typing import TYPE_CHECKING, Any, Final

from tickonce.registry.definitions import Registry, running_under
from tickonce.stores.support import caller
from tickonce.values.signals import is_ctrl_c
from tickonce.values.threads import ThreadPool
from tickonce.values.tracing import mute_tracing
from tickonce.worker.claim import Claim
from tickonce.worker.run_control import Runs
from tickonce.worker.runners.calls import call_handler, drive
from tickonce.worker.runners.capture import capturing
from tickonce.worker.runners.executor import running_job
from tickonce.worker.runners.loop import Loop, enter_from_thread, resolve

if TYPE_CHECKING:
    from tickonce.worker.processes.pool import ProcessPool

TASKS_PER_TURN: Final = 100
"""A burst starts in slices, so that the app's own tasks get the loop in between."""


class TaskRunner:
    """Runs coroutines, with one thread hop for each batch of starts and each batch of ends."""

    def __init__(self, runs: Runs, loop: Loop, registry: Registry) -> None:
        self._runs = runs
        self._loop = loop
        self._registry = registry
        self._arounds = registry.arounds
        self._ended: list[Claim] = []

    def launch(self, claims: list[Claim]) -> None:
        self._loop.get().call_soon_threadsafe(self._spawn, claims, context=Context())

    def _spawn(self, claims: list[Claim]) -> None:
        running_under.set(self._registry)  # in this callback's own context, which the tasks copy
        loop, tasks = self._loop.get(), self._loop.tasks
        for claim in claims[:TASKS_PER_TURN]:
            if running_job.get() != claim.draft.job:
                running_job.set(claim.draft.job)
            tasks[claim] = loop.create_task(self._run(claim))
        if rest := claims[TASKS_PER_TURN:]:
            loop.call_soon(self._spawn, rest)

    async def _run(self, claim: Claim) -> None:
        runs = self._runs
        if (run := runs.begin(claim)) is not None:
            try:
                ran = await call_handler(claim.definition, claim.take_values(), run, self._arounds, resolve)
                runs.conclude(claim, ran, None)
            except BaseException as error:
                if isinstance(error, GeneratorExit) and not self._loop.is_current:
                    raise  # the task is being collected, along with its loop
                if (is_exit := is_ctrl_c(error)) or self._loop.is_closing:
                    runs.cancel(claim, "interrupted")
                runs.conclude(claim, True, error)
                if is_exit:
                    self._ended.append(claim)
                    self._flush()  # the loop may never run again
                    raise
        if not self._ended:
            self._loop.get().call_soon(self._flush)
        self._ended.append(claim)

    def _flush(self) -> None:
        ended, self._ended = self._ended, []
        for claim in ended:
            del self._loop.tasks[claim]
        self._runs.end(ended)


class ThreadRunner:
    """Runs plain functions, and waits for processes, on daemon threads, so that an exit waits for no hung handler.

    A thread takes one launched claim after another, and tells the table of their ends together. Any handler may take
    long, so before it calls one, it wakes a spare thread for whatever it leaves behind. The spare gets its turn as
    soon as the handler waits for anything. So quick handlers share a thread, and each slow one has its own.
    """

    def __init__(
        self, runs: Runs, loop: Loop, registry: Registry, on_refusal: Callable[[list[Claim], RuntimeError], None]
    ) -> None:
        """`on_refusal` gets the claims for which the system has refused a thread."""
        self._runs = runs
        self._loop = loop
        self._registry = registry
        self._arounds = registry.arounds
        self._processes: ProcessPool | None = None
        self._enter = partial(enter_from_thread, loop.get, Future.result)
        self._threads = ThreadPool("run", inf)
        self._on_refusal = on_refusal
        self._lock = Lock()
        self._launched: deque[Claim] = deque()
        self._ended: deque[Claim] = deque()
        self._spare_is_coming = False

    def launch(self, claims: list[Claim]) -> None:
        self._launched += claims
        if not self._spare_is_coming:
            self._wake_spare()

    def close(self) -> None:
        self._threads.close()
        if self._processes is not None:
            self._processes.close()

    def _wake_spare(self) -> None:
        self._spare_is_coming = True
        try:
            self._threads.start(self._serve)
        except RuntimeError as error:
            self._spare_is_coming = False
            self._report_ends()
            if unserved := list(_drain(self._launched)):
                self._on_refusal(unserved, error)

    def _serve(self) -> Callable[[], None]:
        self._spare_is_coming = False  # before it looks for work, or a launch in between would find no thread
        while True:
            self._report_ends()
            if not self._launched:
                return lambda: None
            for claim in _drain(self._launched):
                if not self._spare_is_coming and (self._launched or self._ended):
                    self._wake_spare()
                run = self._run_in_child if claim.definition.pool == "process" else self._run
                Context().run(run, claim)  # one run's context variables never reach the next
                self._ended.append(claim)

    def _report_ends(self) -> None:
        """Ticks that were claimed ahead get the slots. Under a shared limit, some may be another job's coroutines."""
        if ended := list(_drain(self._ended)):
            effects = self._runs.table.end(ended)
            self._launched += [claim for claim in effects.launch if claim.definition.pool != "async"]
            effects.launch = [claim for claim in effects.launch if claim.definition.pool == "async"]
            self._runs.carry_out(effects)

    def _run(self, claim: Claim) -> None:
        if (run := self._runs.begin(claim)) is None:
            return
        running_under.set(self._registry)
        if claim.definition.pool == "built_in":
            caller.set("run")
            mute_tracing()
        wait, enter = partial(self._block_on, claim), self._enter
        try:
            ran = drive(call_handler(claim.definition, claim.take_values(), run, self._arounds, wait, enter))
            self._runs.conclude(claim, ran, None)
        except BaseException as error:
            self._runs.conclude(claim, True, error)

    def _run_in_child(self, claim: Claim) -> None:
        running_under.set(self._registry)  # the child's log records are handled on this thread
        try:
            with self._pool().child_for(claim) as child, ExitStack() as wrappers:
                if (run := self._runs.begin(claim)) is None:
                    return
                for around in self._arounds:
                    if around.packed is None:
                        wrappers.enter_context(around.context(run))
                wrappers.enter_context(capturing(claim.definition.capture_logs, run.control.write))
                ran = child.run(claim, run)
            self._runs.conclude(claim, ran, None)
        except BaseException as error:
            if claim.started_at:
                self._runs.conclude(claim, True, error)
            else:
                self._runs.found_no_child(claim, error)

    def _pool(self) -> "ProcessPool":
        if self._processes is None:
            from tickonce.worker.processes.pool import ProcessPool

            with self._lock:
                self._processes = self._processes or ProcessPool(self._registry, self._runs.namespace.store)
        return self._processes

    async def _block_on(self, claim: Claim, pending: Any) -> Any:
        return self._loop.wait_for(pending, claim)


def _drain(claims: deque[Claim]) -> Iterator[Claim]:
    """Take claims from a queue that other threads take from too."""
    while claims:
        try:
            claim = claims.popleft()
        except IndexError:
            return
        yield claim
