"""The worker's side of its child processes. Each run has a thread in the worker, which serves that run's child."""

import os
import select
import signal
import socket
import subprocess
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from math import inf
from multiprocessing.connection import Connection
from threading import Lock
from time import monotonic
from typing import Any, Final

import psutil

from tickonce.errors import ProcessFailed
from tickonce.policy.codec import write_body
from tickonce.registry.children import own_script
from tickonce.registry.definitions import Definition, Registry
from tickonce.run import Run
from tickonce.stores.contract import Store
from tickonce.stores.memory import MemoryStore
from tickonce.values.sizes import format_size
from tickonce.verdicts import verdict_in
from tickonce.worker.claim import Claim
from tickonce.worker.processes import logs, messages
from tickonce.worker.processes.messages import Answer, Ask, Ended, Load, Logged, Reported, Setup, Start, Thrown
from tickonce.worker.run_control import ClaimControl
from tickonce.worker.runners.groups import ProcessGroup, python_calling

LONGEST_IMPORT: Final = 120.0
MEMORY_LOOK: Final = 0.02
"""Seconds between looks at a run's memory. Its descendants are searched for in every twenty-fifth."""

MOST_GROWTH: Final = 500_000_000
"""A child that has grown by this many bytes since its imports is replaced."""


class ProcessPool:
    """Children are started when needed, and used again. The table's slots are what bounds them."""

    def __init__(self, registry: Registry, store: Store) -> None:
        self._registry = registry
        self._open_store = store.opener() if registry.was_configured else None
        if isinstance(store, MemoryStore):
            self._open_store = messages.refuse_memory_store
        self._lock = Lock()
        self._idle: list[ChildProcess] = []
        self._is_closed = False

    @contextmanager
    def child_for(self, claim: Claim) -> Iterator["ChildProcess"]:
        """Lend a child that has imported the claim's job, so that starting it takes none of the run's timeout."""
        child = self._take(claim.definition)
        try:
            child.load(claim, self._registry, self._open_store)
            yield child
        finally:
            with self._lock:
                if is_kept := child.is_reusable and not self._is_closed:
                    self._idle.append(child)
            if not is_kept:
                child.close()

    def _take(self, job: Definition) -> "ChildProcess":
        with self._lock:
            self._idle.sort(key=lambda child: (child.kept_for == job.name, child.kept_for is None))
            child = self._idle.pop() if self._idle else None
        if child is not None and not child.suits(job):
            child.close()
            child = None
        return child or ChildProcess()

    def close(self) -> None:
        with self._lock:
            self._is_closed, idle, self._idle = True, self._idle, []
        for child in idle:
            child.hang_up()
        for child in idle:
            child.close()


def _resident_size(process: psutil.Process) -> int:
    return process.memory_info().rss


def _proportional_size(process: psutil.Process) -> int:
    with suppress(psutil.AccessDenied, AttributeError):  # only Linux has it, and only for the same user's processes
        return process.memory_full_info().pss
    return _resident_size(process)


class ChildProcess:
    """One thread uses it at a time."""

    def __init__(self) -> None:
        ours, theirs = socket.socketpair()
        self._crashes, crash_file = os.pipe()
        self._connection = Connection(ours.detach())
        try:
            argv = python_calling("tickonce.worker.processes.child", theirs.fileno())
            passed = (theirs.fileno(), crash_file)
            self._group = ProcessGroup(argv, follows_strays=True, stdin=subprocess.DEVNULL, pass_fds=passed)
        except BaseException:
            os.close(self._crashes)
            raise
        finally:
            theirs.close()
            os.close(crash_file)
        os.set_blocking(self._crashes, False)
        self._process = psutil.Process(self._group.process.pid)
        self._readable = select.poll()
        self._readable.register(self._connection, select.POLLIN)
        self._loaded: dict[str, tuple[Definition, int]] = {}
        self.kept_for: str | None = None
        """The job that has left threads or processes in it."""
        self._is_busy = False
        self._size_when_loaded = 0
        self._most: int | None = None
        self._control: ClaimControl | None = None
        self._next_look = self._next_search = 0.0
        self._descendants: list[psutil.Process] = []
        self._send(Setup(own_script(), sys.argv, crash_file))

    @property
    def is_reusable(self) -> bool:
        return not self._is_busy and not self._group.was_stopped

    def suits(self, job: Definition) -> bool:
        """What earlier runs have leaked must not fail this one."""
        if self._group.process.poll() is not None or self._group.was_stopped or self.kept_for not in (None, job.name):
            return False
        if job.max_memory is None and monotonic() < self._next_look:
            return True
        self._next_look = monotonic() + MEMORY_LOOK
        size = self._memory()
        if job.max_memory is not None and job.name not in self._loaded and size > job.max_memory / 2:
            return False  # another job's imports are large
        return size - self._size_when_loaded < min(MOST_GROWTH, ((job.max_memory or inf) - self._size_when_loaded) / 10)

    def load(self, claim: Claim, registry: Registry, open_store: Callable[[], Store] | None) -> None:
        job = claim.definition
        if self._loaded.get(job.name) == (version := (job, len(registry.arounds))):
            return
        functions = [function.pack() for function in job.portable]
        arounds = [around.packed for around in registry.arounds if around.wraps(job) and around.packed]
        before, self._is_busy, limit = self._memory(), True, monotonic() + LONGEST_IMPORT
        first, names, picks_args = registry.child_setup, job.handler.parameter_names, job.handler.picks_args
        self._send(Load(job.name, first, functions, names, picks_args, arounds, logs.levels(), open_store))
        while (ended := self._receive()) is None:
            if monotonic() > limit or claim.is_decided:
                raise ProcessFailed(f"A child process did not get job {job.name!r} imported in {LONGEST_IMPORT:g} s.")
        if ended.thrown is not None:
            raise ended.thrown.with_traceback()
        size = self._memory()
        self._size_when_loaded = self._size_when_loaded + size - before if self._loaded else size
        self._loaded[job.name], self._is_busy = version, False

    def call(self, claim: Claim, run: Run) -> bool:
        """Run the handler, and return False if the job's `when` said not to."""
        control, draft, most = run.control, claim.draft, claim.definition.max_memory
        assert isinstance(control, ClaimControl) and claim.attempt is not None
        self._is_busy, self._next_look = True, 0 if most is not None else self._next_look
        self._most, self._control = most, control
        body = write_body(draft.body, is_leased=True)
        control.adopt(self._group)
        try:
            self._send(Start(*draft.record_id, body, draft.token, claim.attempt))
            while not isinstance(message := self._receive(), Ended):
                if message is not None:
                    self._send(self._answer(control, message))
            self._is_busy, self.kept_for = False, run.job if message.has_leftovers else None
            if message.thrown is not None:
                raise message.thrown.with_traceback()
            return message.ran
        except BaseException as error:
            has_died = self._is_busy  # otherwise its handler raised this, and a cancellation or a verdict stands
            if has_died or not (self._group.was_stopped or verdict_in(error)):
                self._group.raise_if_stopped(run)
            raise
        finally:
            claim.group = self._most = self._control = None

    def _answer(self, control: ClaimControl, ask: Ask) -> Answer:
        def execute(sql: str, values: dict[str, Any]) -> Any:
            self._send(Ask("execute", (sql, values)))
            while (answer := self._receive()) is None:
                pass
            if answer.thrown is not None:
                raise ProcessFailed(answer.thrown.text)
            return answer.value

        try:
            if ask.method == "complete_in":
                control.complete_with(lambda: execute)
                return Answer()
            return Answer(getattr(control, ask.method)(*ask.args))
        except Exception as error:
            return Answer(thrown=Thrown.of(error))

    def _send(self, message: object) -> None:
        with suppress(OSError):  # the next read says why it has died
            messages.send(self._connection, message)

    def _receive(self) -> Any:
        """Return the child's next message, or None after a short wait. Raises `ProcessFailed` once it is gone."""
        if (most := self._most) is not None and monotonic() >= self._next_look:
            self._check_memory(most)
        if not self._readable.poll(1000 * (0.25 if most is None else MEMORY_LOOK)):
            if self._group.process.poll() is None:
                return None
            raise self._death()
        try:
            message = messages.receive(self._connection)
        except (EOFError, OSError):
            raise self._death() from None
        if isinstance(message, Logged):
            logs.handle(message)
        elif not isinstance(message, Reported):
            return message
        elif self._control is not None:
            self._control.report(message.progress)
        return None

    def _check_memory(self, most: int) -> None:
        """The proportional size counts a shared page once. It is slow to read, and never exceeds the resident size."""
        now = monotonic()
        if now >= self._next_search:
            self._descendants, self._next_search = self._group.descendants(), now + 25 * MEMORY_LOOK
        if self._memory() > most and (size := self._memory(_proportional_size)) > most:
            self._group.kill()
            raise ProcessFailed(
                f"The run passed its max_memory of {format_size(most)}, and was killed at {format_size(size)}."
            )
        self._next_look = now + max(MEMORY_LOOK, 5 * (monotonic() - now))  # slow looks take a fifth of the time at most

    def _memory(self, size_of: Callable[[psutil.Process], int] = _resident_size) -> int:
        size = 0
        for process in (self._process, *self._descendants):
            with suppress(psutil.Error):
                size += size_of(process)
        return size

    def _death(self) -> ProcessFailed:
        try:
            code = self._group.process.wait(1)
        except subprocess.TimeoutExpired:
            return ProcessFailed("The run's process closed its connection to the worker, so it was killed.")
        if code >= 0:
            return ProcessFailed(f"The run's process exited with status {code} before its handler had returned.")
        if code == -signal.SIGKILL:
            return ProcessFailed("The run's process was killed by SIGKILL, as by the system when it is out of memory.")
        where = ""
        with suppress(BlockingIOError):
            where = os.read(self._crashes, 8000).decode(errors="replace")
        name = signal.Signals(-code).name if -code in list(signal.Signals) else f"signal {-code}"
        return ProcessFailed(f"The run's process crashed with {name} ({signal.strsignal(-code)}).\n\n{where}")

    def hang_up(self) -> None:
        with suppress(OSError), socket.socket(fileno=os.dup(self._connection.fileno())) as own:
            own.shutdown(socket.SHUT_RDWR)  # a fork of the worker may have a copy

    def close(self) -> None:
        """Let an idle child exit by itself, for its `atexit` functions; then kill what is left of its group."""
        self.hang_up()
        if self.is_reusable:
            with suppress(subprocess.TimeoutExpired):
                self._group.process.wait(1)
        if self._group.process.poll() is None:
            self._group.kill()
        self._group.close()
        self._connection.close()
        os.close(self._crashes)
