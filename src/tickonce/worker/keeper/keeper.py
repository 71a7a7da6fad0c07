"""The worker's side: sharing the board, and starting and ending the helper."""

import logging
import os
import pickle
import signal
import subprocess
from collections.abc import Callable
from contextlib import closing, suppress
from mmap import mmap
from pathlib import Path
from time import monotonic
from typing import IO, Final, NamedTuple

from tickonce.cluster.namespace import Namespace
from tickonce.policy.formats import Fault
from tickonce.stores.contract import Store
from tickonce.stores.memory import MemoryStore
from tickonce.values.linux import nameless_file
from tickonce.values.machine import obstacle_to_processes, python_executable
from tickonce.worker.keeper.board import PULSE, Board, size_for
from tickonce.worker.reporter import Reporter
from tickonce.worker.runners.groups import lifelines, python_calling

SHORT_LEASE: Final = 5000
"""Under this, a lease could run out while the helper starts, so that runs all along in place of the watcher."""


class Brief(NamedTuple):
    """What the helper needs to know. It is pickled into the board's file, since it may hold a password."""

    open_store: Callable[[], Store]
    namespace: str
    worker_id: str
    pid: int
    born_at: float
    """The monotonic time before which the worker claimed nothing."""
    lease: int


def silence_for(lease: int) -> float:
    """Seconds without a pulse after which a worker counts as frozen."""
    return min(max(lease / 5000, 0.1), 2.0)


class Keeper:
    """A worker that can have no helper goes on without one, and says so in its log and its heartbeat."""

    def __init__(self, namespace: Namespace, lease: int, cells: int, reporter: Reporter) -> None:
        self._namespace = namespace
        self._lease = lease
        self._size = size_for(cells)
        self._reporter = reporter
        self._born_at = monotonic()
        self._file: IO[bytes] | None = None
        self._process: subprocess.Popen[bytes] | None = None
        self.fault: Fault | None = None
        try:
            (file := nameless_file()).truncate(self._size)
            self.board, self._file = Board(mmap(file.fileno(), self._size)), file
        except OSError:
            self.board = Board(bytearray(self._size))
        self.board.never_lapses = type(namespace.store) is MemoryStore
        self.board.times[PULSE] = self._born_at

    @property
    def exit_status(self) -> int | None:
        return process.poll() if (process := self._process) else None

    def ensure_helper(self) -> None:
        """Start a helper if there is none. Called at each heartbeat, once the store has answered."""
        if self.board.never_lapses or (self._process is not None and self.exit_status is None):
            return
        try:
            if (status := self.exit_status) is not None and status >= 0:  # one that was killed is replaced
                raise OSError(f"It ended with status {status}")
            self._end_helper()
            self._start_helper()
            self.fault = None
        except Exception as error:
            if self.fault is None:
                message = "it has no helper process, so a handler that holds the GIL may run twice"
                self.fault = Fault(message, stops_nothing=True)
                self._reporter.log(logging.WARNING, "Worker %s: %s. %s", self._reporter.worker_id, message, error)

    def _start_helper(self) -> None:
        if obstacle := obstacle_to_processes(of_python=True):
            raise OSError(f"A helper {obstacle}")
        if (file := self._file) is None:
            raise OSError("This system cannot share memory with one.")
        if (open_store := self._namespace.store.opener()) is None:
            raise LookupError("The store has no `opener`.")
        with closing(open_store()) as store:  # wrong settings would otherwise show only in a freeze
            store.now()
        worker = self._reporter.worker_id
        brief = pickle.dumps(Brief(open_store, self._namespace.name, worker, os.getpid(), self._born_at, self._lease))
        file.seek(self._size)
        file.write(brief + len(brief).to_bytes(4))
        file.truncate()
        argv = python_calling("tickonce.worker.keeper.helper", board := file.fileno())
        if self._lease >= SHORT_LEASE:
            watcher = str(Path(__file__).with_name("watcher.py"))
            argv = [python_executable(), "-I", "-S", watcher, str(board), str(silence_for(self._lease)), *argv]
        self._process = subprocess.Popen(argv, stdin=subprocess.PIPE, pass_fds=[board], start_new_session=True)
        assert self._process.stdin is not None
        lifelines.add(self._process.stdin)

    def close(self) -> None:
        self._end_helper()
        if self._file is not None:
            self._file.close()

    def _end_helper(self) -> None:
        process, self._process = self._process, None
        if process is not None and process.stdin is not None:
            lifelines.discard(process.stdin)
            process.stdin.close()
            if process.returncode is None:
                with suppress(OSError):
                    os.killpg(process.pid, signal.SIGKILL)
            process.wait()
