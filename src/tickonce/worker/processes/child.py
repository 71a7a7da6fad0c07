"""A child process: it imports jobs and runs their handlers, and asks its worker for everything else."""

import asyncio
import faulthandler
import os
import pickle
import signal
import sys
from collections.abc import Callable, Iterable
from contextlib import suppress
from multiprocessing.connection import Connection
from threading import Lock, Thread
from time import monotonic
from typing import Any, Final

from msgspec import Raw, json

from tickonce.cluster.connections import executor_for
from tickonce.errors import InvalidValue, LeaseLost, ProcessFailed
from tickonce.policy.codec import read_body
from tickonce.policy.draft import Draft
from tickonce.policy.formats import Attempt, Status, StoredProgress
from tickonce.registry import children
from tickonce.registry.definitions import Around, Definition
from tickonce.registry.handlers import Handler
from tickonce.registry.pickling import unpack
from tickonce.run import Run, RunControl
from tickonce.stores.contract import Store
from tickonce.values.linux import be_killed_first
from tickonce.worker.processes import logs
from tickonce.worker.processes.channel import Channel, Gone, Thrown
from tickonce.worker.processes.leftovers import Surroundings
from tickonce.worker.runners.calls import drive
from tickonce.worker.runners.inline import SyncCaller
from tickonce.worker.runners.loop import running_loop

FRESH_FOR: Final = 0.02
"""Seconds for which `run.cancelled` and `run.stopping` repeat the worker's last answer."""


def main(descriptor: int, crash_file: int, progress_file: int) -> None:
    for inherited in (descriptor, crash_file, progress_file):
        os.set_inheritable(inherited, False)
    faulthandler.enable(crash_file, all_threads=False)
    be_killed_first()
    connection = Connection(descriptor)
    # What a handler forks must end on SIGTERM, and must not keep the worker from seeing this process die.
    os.register_at_fork(after_in_child=lambda: signal.signal(signal.SIGTERM, signal.SIG_DFL))
    os.register_at_fork(after_in_child=connection.close)
    with suppress(Gone):
        Child(connection, progress_file).channel.serve()


class Child:
    """The worker calls its public methods. Handlers run on the main thread, and all coroutines on one loop."""

    def __init__(self, connection: Connection, progress_file: int) -> None:
        self.channel = Channel(connection, self)
        self._progress_file = progress_file
        self._caller = SyncCaller()
        self._jobs: dict[str, tuple[Definition, list[Around]]] = {}
        self._control: _Control | None = None
        self._surroundings = Surroundings()

    def set_up(self, script: children.Script, argv: list[str], before_imports: list[Callable[[], object]]) -> None:
        children.child.script, sys.argv = script, argv
        for function in before_imports:
            function()
        self._surroundings = Surroundings()

    def use_store(self, job: str, open_store: Callable[[], Store]) -> None:
        """Have the job's scheduler use the worker's store, which importing the app may not give it."""
        children.child.stores[job] = open_store

    def load(
        self, job: str, functions: list[bytes], parameters: list[str], picks_args: bool, arounds: list[bytes]
    ) -> None:
        """Import a job. `functions` has its handler, and its `when` if it has one."""
        self._surroundings.restore()
        handler, *when = (Handler(unpack(packed), f"Job {job!r}") for packed in functions)
        if handler.parameter_names != parameters:
            raise InvalidValue("The handler on disk has other parameters than the one that the worker imported.")
        handler.picks_args = picks_args
        definition = Definition(name=job, handler=handler, pool="process", when=when[0] if when else None)
        self._jobs[job] = definition, [Around(unpack(packed), ()) for packed in arounds]
        signal.signal(signal.SIGTERM, self._on_sigterm)  # after the imports, which may have set their own

    def forward_logs(self, levels: dict[str, int]) -> None:
        logs.forward(lambda fields: self.channel.tell("log", fields), levels)
        self._surroundings = Surroundings()  # this is the last step of importing a job

    def run(
        self, job: str, key: str, body: str, token: int, attempt_json: bytes, variables: Iterable[tuple[str, str]]
    ) -> tuple[bool, Thrown | None, bool]:
        """Return whether `when` let it run, what it raised, and whether it has left threads or processes."""
        self._surroundings.restore()
        os.environ.update(variables)
        definition, arounds = self._jobs[job]
        attempt = json.decode(attempt_json, type=Attempt)
        control = self._control = _Control(self.channel, self._progress_file)
        run = Run(Draft(job, key, read_body(key, body)[0], token=token), attempt, control)
        ran, error = drive(self._caller.call(definition, definition.handler.decode_args(attempt.args), run, arounds))
        if self.channel.is_in_fork:  # the handler has forked, and this copy has returned too
            os._exit(0)
        control.close()
        for stream in (sys.stdout, sys.stderr):
            with suppress(Exception):
                stream.flush()
        return ran, None if error is None else Thrown.of(error), self._surroundings.end_run()

    def execute(self, sql: str, values: dict[str, Any]) -> Any:
        """Run a statement of `complete_in` on the handler's connection."""
        assert self._control is not None
        try:
            return executor_for(self._control.connection)(sql, values)
        except Exception as error:  # a driver's error may lose its message or its cause in pickling
            self._control.sql_error = error
            raise ProcessFailed(str(error)) from None

    def _on_sigterm(self, number: int, frame: object) -> None:
        """The worker's way to say that the run is cancelled. A supervisor may also send it to every process."""
        if (control := self._control) is not None:
            control.answers = {}
            if (loop := running_loop()) is not None:
                Thread(target=self._cancel_tasks, args=(control, loop), daemon=True).start()

    def _cancel_tasks(self, control: "_Control", loop: asyncio.AbstractEventLoop) -> None:
        if control.cancellation() is not None and not control.is_closed:
            for task in asyncio.all_tasks(loop):
                loop.call_soon_threadsafe(task.cancel)


class _Control(RunControl):
    """Any of the handler's threads may call, one at a time."""

    def __init__(self, channel: Channel, progress_file: int) -> None:
        self._channel = channel
        self._progress_file = progress_file
        self._lock = Lock()
        self.answers: dict[str, tuple[Any, float]] = {}
        """What the worker last said to each frequent question, and until when that is fresh."""
        self.is_closed = False
        self.connection: object = None
        self.sql_error: Exception | None = None

    def close(self) -> None:
        with self._lock:
            self.is_closed = True

    def report(self, progress: StoredProgress) -> None:
        """It must never block, as a message would while the worker is slow to read."""
        if not self.is_closed:
            os.pwrite(self._progress_file, pickle.dumps(progress), 0)

    def is_stopping(self) -> bool:
        return bool(self._ask_now_and_then("is_stopping", False))

    def cancellation(self) -> Status | None:
        status: Status | None = self._ask_now_and_then("cancellation", "lost")
        return status

    def save(self, state: Raw) -> None:
        self._ask("control", "save", state)

    def release(self, next_at: int | None) -> bool:
        with suppress(LeaseLost):
            return bool(self._ask("control", "release", next_at))
        return False

    def complete_in(self, connection: object) -> None:
        self.connection, self.sql_error = connection, None
        try:
            self._ask("complete_in")
        except ProcessFailed as error:
            raise self.sql_error or error from None

    def _ask_now_and_then(self, method: str, once_closed: object) -> Any:
        answers = self.answers
        if method not in answers or answers[method][1] < monotonic():
            try:
                answers[method] = self._ask("control", method), monotonic() + FRESH_FOR
            except LeaseLost:
                return once_closed
        return answers[method][0]

    def _ask(self, method: str, *args: object) -> Any:
        with self._lock:
            if self.is_closed:
                raise LeaseLost("This run has ended, so it cannot write.")
            return self._channel.call(method, *args)
