"""The worker's side of its child processes. Each run has a thread in the worker, which serves that run's child."""

import os
import pickle
import select
import signal
import socket
import subprocess
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import partial
from math import inf
from mmap import mmap
from multiprocessing.connection import Connection
from threading import Lock
from time import monotonic
from typing import Any, Final

import psutil
from msgspec import json

from tickonce.errors import ConfigurationError, ProcessFailed
from tickonce.policy.codec import write_body
from tickonce.registry.children import own_script, run_variables
from tickonce.registry.definitions import Definition, Registry
from tickonce.run import Run
from tickonce.stores.contract import Store
from tickonce.stores.memory import MemoryStore
from tickonce.values.linux import nameless_file, proportional_size
from tickonce.values.sizes import format_size
from tickonce.values.tracebacks import ChildTraceback
from tickonce.verdicts import verdict_in
from tickonce.worker.claim import Claim
from tickonce.worker.processes import logs
from tickonce.worker.processes.channel import Channel, Gone
from tickonce.worker.run_control import ClaimControl
from tickonce.worker.runners.groups import ProcessGroup, python_calling

LONGEST_IMPORT: Final = 120.0
LOOK_EVERY: Final = 0.02
"""Seconds between looks at a run's progress and memory. Its descendants are searched for in every twenty-fifth."""

MOST_PROGRESS: Final = 2000
"""The bytes that hold a run's progress, pickled. The first is 0 until the child has written any."""

MOST_GROWTH: Final = 500_000_000
"""A child that has grown by this many bytes since its imports is replaced."""


class ProcessPool:
    """Children are started when needed, and used again. The table's slots are what bounds them."""

    def __init__(self, registry: Registry, store: Store) -> None:
        self._registry = registry
        self._open_store = store.opener() if registry.was_configured else None
        if isinstance(store, MemoryStore):
            self._open_store = _refuse_memory_store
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


def _refuse_memory_store() -> Store:
    raise ConfigurationError("A child process cannot reach its worker's memory:// store. Use SQLite or a server.")


def _resident_size(process: psutil.Process) -> int:
    return process.memory_info().rss


class ChildProcess:
    """One thread uses it at a time. The child calls `log`, `control` and `complete_in`."""

    def __init__(self) -> None:
        ours, theirs = socket.socketpair()
        self._connection = Connection(ours.detach())
        self._channel = Channel(self._connection, self, self._wait_for_message)
        self._crash_file, self._progress_file = nameless_file(), nameless_file()
        self._progress_file.truncate(MOST_PROGRESS)
        self._progress = mmap(self._progress_file.fileno(), MOST_PROGRESS)
        with theirs:
            passed = (theirs.fileno(), self._crash_file.fileno(), self._progress_file.fileno())
            argv = python_calling("tickonce.worker.processes.child", *passed)
            self._group = ProcessGroup(argv, follows_strays=True, stdin=subprocess.DEVNULL, pass_fds=passed)
        self._process = psutil.Process(self._group.process.pid)
        self._readable = select.poll()
        self._readable.register(self._connection, select.POLLIN)
        self._loaded: dict[str, tuple[Definition, int]] = {}
        self.kept_for: str | None = None
        """The job that has left threads or processes in it."""
        self._check: Callable[[], None] | None = None
        """Called now and then during an import or a run. It stays set if that did not end properly."""
        self._control: ClaimControl | None = None
        self._size_when_loaded = 0
        self._next_look = self._next_search = self._next_weighing = 0.0
        self._descendants: list[psutil.Process] = []

    @property
    def is_reusable(self) -> bool:
        return self._check is None and not self._group.was_stopped

    def suits(self, job: Definition) -> bool:
        """What earlier runs have leaked must not fail this one."""
        if self._group.process.poll() is not None or self._group.was_stopped or self.kept_for not in (None, job.name):
            return False
        if job.max_memory is None and monotonic() < self._next_weighing:
            return True  # reading its size before each quick run would slow those by a fifth
        self._next_weighing = monotonic() + LOOK_EVERY
        size, most = self._memory(), job.max_memory or inf
        if job.name not in self._loaded and size > most / 2:
            return False  # another job's imports are large
        return size - self._size_when_loaded < min(MOST_GROWTH, (most - self._size_when_loaded) / 10)

    def load(self, claim: Claim, registry: Registry, open_store: Callable[[], Store] | None) -> None:
        job, limit = claim.definition, monotonic() + LONGEST_IMPORT
        if self._loaded.get(job.name) == (version := (job, len(registry.arounds))):
            return

        def check_time() -> None:
            if monotonic() > limit or claim.is_decided:
                raise ProcessFailed(f"A child process did not get job {job.name!r} imported in {LONGEST_IMPORT:g} s.")

        functions = [function.pack() for function in job.portable]
        arounds = [around.packed for around in registry.arounds if around.wraps(job) and around.packed]
        before, self._check = self._memory() if self._loaded else 0, check_time
        if open_store is not None:
            self._call("use_store", job.name, open_store)
        if not self._loaded:
            self._call("set_up", own_script(), sys.argv, registry.child_setup)
        self._call("load", job.name, functions, job.handler.parameter_names, job.handler.picks_args, arounds)
        self._call("forward_logs", logs.levels())
        self._size_when_loaded += self._memory() - before
        self._loaded[job.name], self._check = version, None

    def run(self, claim: Claim, run: Run) -> bool:
        """Run the handler, and return False if the job's `when` said not to."""
        assert isinstance(run.control, ClaimControl)
        draft, self._control = claim.draft, run.control
        self._check, self._next_look = partial(self._check_run, run, claim.definition.max_memory), 0
        self._progress[0] = 0
        run.control.adopt(self._group)
        try:
            body, attempt = write_body(draft.body, is_leased=True), json.encode(claim.attempt)
            ran, thrown, has_leftovers = self._call(
                "run", *draft.record_id, body, draft.token, attempt, run_variables.get()
            )
            self._check, self.kept_for = None, run.job if has_leftovers else None
            if thrown is not None:
                raise thrown.rebuilt() from ChildTraceback(thrown.text)
            return bool(ran)
        except BaseException as error:
            has_died = (
                self._check is not None
            )  # otherwise this is the handler's, and a cancellation or a verdict stands
            if has_died or not (self._group.was_stopped or verdict_in(error)):
                self._group.raise_if_stopped(run)
            raise
        finally:
            self._pass_on_progress(run)
            claim.group = self._control = None

    def log(self, fields: logs.Fields) -> None:
        logs.handle(fields)

    def control(self, method: str, *args: object) -> Any:
        return getattr(self._control, method)(*args)

    def complete_in(self) -> None:
        self.control("complete_with", lambda: partial(self._call, "execute"))

    def _call(self, method: str, *args: object) -> Any:
        try:
            return self._channel.call(method, *args)
        except Gone:
            raise self._death() from None

    def _wait_for_message(self) -> None:
        assert self._check is not None
        self._check()
        while not self._readable.poll(1000 * LOOK_EVERY):
            if self._group.process.poll() is not None:  # something that it started has the socket open
                raise Gone
            self._check()

    def _check_run(self, run: Run, max_memory: int | None) -> None:
        self._pass_on_progress(run)
        if max_memory is not None and monotonic() >= self._next_look:
            self._check_memory(max_memory)

    def _pass_on_progress(self, run: Run) -> None:
        if self._progress[0]:
            with suppress(Exception):  # the child is in the middle of writing it
                run.control.report(pickle.loads(self._progress[:]))

    def _check_memory(self, most: int) -> None:
        """The proportional size counts a shared page once. It is slow to read, and never exceeds the resident size."""
        now = monotonic()
        if now >= self._next_search:
            self._descendants, self._next_search = self._group.descendants(), now + 25 * LOOK_EVERY
        if self._memory() > most and (size := self._memory(proportional_size)) > most:
            self._group.kill()
            raise ProcessFailed(
                f"The run passed its max_memory of {format_size(most)}, and was killed at {format_size(size)}."
            )
        self._next_look = now + max(LOOK_EVERY, 5 * (monotonic() - now))  # slow looks take a fifth of the time at most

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
        where = os.pread(self._crash_file.fileno(), 8000, 0).decode(errors="replace")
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
        for file in (self._connection, self._crash_file, self._progress, self._progress_file):
            file.close()
