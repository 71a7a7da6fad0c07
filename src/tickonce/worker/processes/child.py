"""A child process: it imports jobs and runs their handlers, and asks its worker for everything else."""

import asyncio
import faulthandler
import os
import signal
import sys
from collections.abc import Callable
from contextlib import suppress
from multiprocessing.connection import Connection
from pathlib import Path
from threading import Event, Lock, RLock, Thread
from time import monotonic
from typing import Any, Final

from msgspec import Raw

from tickonce.cluster.connections import executor_for
from tickonce.errors import InvalidValue, LeaseLost
from tickonce.policy.codec import read_body
from tickonce.policy.draft import Draft
from tickonce.policy.formats import Status, StoredProgress
from tickonce.registry import children
from tickonce.registry.definitions import Around, Definition
from tickonce.registry.handlers import Handler
from tickonce.registry.pickling import unpack
from tickonce.run import Run, RunControl
from tickonce.stores.transactions import Execute
from tickonce.worker.processes import logs, messages
from tickonce.worker.processes.leftovers import Surroundings
from tickonce.worker.processes.messages import Answer, Ask, Ended, Load, Reported, Setup, Start, Thrown
from tickonce.worker.runners.calls import drive
from tickonce.worker.runners.inline import SyncCaller
from tickonce.worker.runners.loop import running_loop

FRESH_FOR: Final = 0.02
"""Seconds for which `run.cancelled` and `run.stopping` repeat the worker's last answer."""


def main(descriptor: int) -> None:
    os.set_inheritable(descriptor, False)
    connection = Connection(descriptor)
    setup: Setup = connection.recv()
    children.child.script, sys.argv = setup.script, setup.argv
    os.set_inheritable(setup.crash_file, False)
    faulthandler.enable(setup.crash_file, all_threads=False)
    with suppress(OSError):  # when memory runs out, Linux should kill this process and not the worker
        Path("/proc/self/oom_score_adj").write_text("1000", "ascii")
    Child(connection).serve()


class Child:
    """Handlers run on the main thread, and coroutines on one loop that lasts as long as the process."""

    def __init__(self, connection: Connection) -> None:
        self._connection = connection
        self._sending = RLock()
        self._pid = os.getpid()
        self._caller = SyncCaller()
        self._jobs: dict[str, tuple[Definition, list[Around]]] = {}
        self._done_first: set[Callable[[], object]] = set()
        self._control: _Control | None = None
        self._surroundings = Surroundings()
        os.register_at_fork(after_in_child=self._after_fork)

    def _after_fork(self) -> None:
        """What a handler forks must end on SIGTERM, and must not keep the worker from seeing this process die."""
        signal.signal(signal.SIGTERM, signal.SIG_DFL)
        self._connection.close()

    def serve(self) -> None:
        with suppress(EOFError, ConnectionError):
            while True:
                message = self.receive()
                self._surroundings.restore()
                ended = self._load(message) if isinstance(message, Load) else self._run(message)
                if os.getpid() != self._pid:  # a handler has forked, and this copy has returned too
                    os._exit(0)
                for stream in (sys.stdout, sys.stderr):
                    with suppress(Exception):
                        stream.flush()
                self.send(ended)

    def send(self, message: object) -> None:
        if os.getpid() == self._pid:
            with self._sending:
                messages.send(self._connection, message)

    def receive(self) -> Any:
        return messages.receive(self._connection)

    def _load(self, load: Load) -> Ended:
        if load.open_store is not None:
            children.child.stores[load.job] = load.open_store
        try:
            for function in load.first:
                if function not in self._done_first:
                    self._done_first.add(function)
                    function()
            handler, *when = (Handler(unpack(packed), f"Job {load.job!r}") for packed in load.functions)
            if handler.parameter_names != load.parameter_names:
                raise InvalidValue("The handler on disk has other parameters than the one that the worker imported.")
            handler.picks_args = load.picks_args
            job = Definition(name=load.job, handler=handler, pool="process", when=when[0] if when else None)
            self._jobs[load.job] = job, [Around(unpack(packed), ()) for packed in load.arounds]
        except BaseException as error:
            return Ended(thrown=Thrown.of(error))
        logs.forward(self.send, load.log_levels)
        signal.signal(signal.SIGTERM, self._on_sigterm)  # after the imports, which may have set their own
        self._surroundings = Surroundings()
        return Ended()

    def _run(self, start: Start) -> Ended:
        job, arounds = self._jobs[start.job]
        control = self._control = _Control(self)
        draft = Draft(start.job, start.record_key, read_body(start.record_key, start.body)[0], token=start.token)
        args, run = job.handler.decode_args(start.attempt.args), Run(draft, start.attempt, control)
        ran, error = drive(self._caller.call(job, args, run, arounds))
        control.close()
        return Ended(ran, None if error is None else Thrown.of(error), self._surroundings.end_run())

    def _on_sigterm(self, number: int, frame: object) -> None:
        """The worker's way to say that the run is cancelled. A supervisor may also send it to every process."""
        if (control := self._control) is not None:
            control.forget_answers()
            if running_loop() is not None:
                Thread(target=self._cancel_tasks, args=(control,), daemon=True).start()

    def _cancel_tasks(self, control: "_Control") -> None:
        def cancel() -> None:
            for task in asyncio.all_tasks():
                task.cancel()

        if control.cancellation() is not None and control is self._control and not control.is_closed:
            self._caller.loop.call_soon_threadsafe(cancel)


class _Control(RunControl):
    """Any of the handler's threads may call, one at a time."""

    def __init__(self, child: Child) -> None:
        self._child = child
        self._lock = Lock()
        self._answers: dict[str, tuple[Any, float]] = {}
        self.is_closed = False
        self._progress: StoredProgress | None = None
        self._reporter: Thread | None = None
        self._ended = Event()

    def close(self) -> None:
        with self._lock:
            self.is_closed = True
        self._ended.set()
        if self._reporter is not None:
            self._reporter.join()

    def report(self, progress: StoredProgress) -> None:
        self._progress = progress
        if self._reporter is None and not self.is_closed:
            (reporter := Thread(target=self._pass_on_progress, daemon=True)).start()
            self._reporter = reporter

    def _pass_on_progress(self) -> None:
        """On a thread of its own, since the worker may be slow to read."""
        sent, is_last = None, False
        while not is_last:
            is_last = self._ended.wait(0.2)
            if sent is not (sent := self._progress) and sent is not None:
                self._child.send(Reported(sent))

    def forget_answers(self) -> None:
        self._answers = {}

    def is_stopping(self) -> bool:
        return bool(self._ask_now_and_then("is_stopping", False))

    def cancellation(self) -> Status | None:
        status: Status | None = self._ask_now_and_then("cancellation", "lost")
        return status

    def save(self, state: Raw) -> None:
        self._ask(Ask("save", (state,)))

    def release(self, next_at: int | None) -> bool:
        with suppress(LeaseLost):
            return bool(self._ask(Ask("release", (next_at,))))
        return False

    def complete_in(self, connection: object) -> None:
        self._ask(Ask("complete_in", ()), lambda: executor_for(connection))

    def _ask_now_and_then(self, method: str, once_closed: object) -> Any:
        answers = self._answers
        if method not in answers or answers[method][1] < monotonic():
            try:
                answers[method] = self._ask(Ask(method, ())), monotonic() + FRESH_FOR
            except LeaseLost:
                return once_closed
        return answers[method][0]

    def _ask(self, ask: Ask, executor: Callable[[], Execute] | None = None) -> Any:
        own_error = None
        with self._lock:
            if self.is_closed:
                raise LeaseLost("This run has ended, so it cannot write.")
            self._child.send(ask)
            while isinstance(reply := self._child.receive(), Ask):
                assert executor is not None
                try:
                    answer = Answer(executor()(*reply.args))
                except Exception as error:
                    own_error, answer = error, Answer(thrown=Thrown.of(error))
                self._child.send(answer)
        if reply.thrown is not None:
            raised = reply.thrown.rebuilt()
            raise raised if own_error is None or isinstance(raised, LeaseLost) else own_error
        return reply.value
