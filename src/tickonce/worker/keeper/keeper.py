"""The worker's side: sharing the board, and starting and ending the helper."""

import logging
import os
import pickle
import signal
import subprocess
from collections.abc import Callable
from contextlib import suppress
from mmap import mmap
from pathlib import Path
from time import monotonic
from typing import IO, Final, NamedTuple

from tickonce.cluster.namespace import Namespace
from tickonce.stores.contract import Store
from tickonce.stores.memory import MemoryStore
from tickonce.values.machine import python_executable
from tickonce.worker.keeper.board import Board, size_for
from tickonce.worker.reporter import Reporter
from tickonce.worker.runners.groups import lifelines, python_calling

SHORT_LEASE: Final = 5000
"""Under this, a lease could run out while the stand-in starts, so that runs all along in place of the watcher."""

RESTART_AFTER: Final = 1.0


class Brief(NamedTuple):
    """What the stand-in needs to know. It is pickled into the board's file, since it may hold a password."""

    open_store: Callable[[], Store]
    namespace: str
    worker_id: str
    pid: int
    born_at: float
    """The monotonic time before which the worker claimed nothing."""
    lease: int
    board_size: int


def silence_for(lease: int) -> float:
    """Seconds without a pulse after which a worker counts as frozen."""
    return min(max(lease / 5000, 0.1), 2.0)


class Keeper:
    """Where no helper can be had, it says so once, and the worker goes on without."""

    def __init__(self, namespace: Namespace, lease: int, cells: int, reporter: Reporter) -> None:
        self._namespace = namespace
        self._lease = lease
        self._size = size_for(cells)
        self._reporter = reporter
        self._file: IO[bytes] | None = None
        self._helper: subprocess.Popen[bytes] | None = None
        self._born_at = self._started_at = monotonic()
        self._trouble = ""
        try:
            self._file = _nameless_file()
            self._file.truncate(self._size)
            self.board = Board(mmap(self._file.fileno(), self._size))
        except OSError as error:
            self.board, self._trouble = Board(bytearray(self._size)), str(error)

    def start(self) -> None:
        self.board.pulse = self._started_at = monotonic()
        if type(self._namespace.store) is MemoryStore:
            self.board.is_always_covered = True
            return
        try:
            if self._trouble or self._file is None or os.name != "posix":
                raise OSError(self._trouble or "This system is not supported")
            if (open_store := self._namespace.store.opener()) is None:
                raise LookupError("The store has no `opener`")
            brief = Brief(
                open_store,
                self._namespace.name,
                self._reporter.worker_id,
                os.getpid(),
                self._born_at,
                self._lease,
                self._size,
            )
            self._file.seek(self._size)
            self._file.write(pickled := pickle.dumps(brief))
            self._file.write(len(pickled).to_bytes(4))
            self._file.truncate()
            self._helper = self._spawn(self._file.fileno())
        except Exception as error:
            self._go_without(f"{error}")

    def _spawn(self, board: int) -> "subprocess.Popen[bytes]":
        argv = python_calling("tickonce.worker.keeper.stand_in", board)
        if self._lease >= SHORT_LEASE:
            watcher = str(Path(__file__).with_name("watcher.py"))
            argv = [python_executable(), "-I", "-S", watcher, str(board), str(silence_for(self._lease)), *argv]
        helper = subprocess.Popen(argv, stdin=subprocess.PIPE, pass_fds=[board], start_new_session=True)
        assert helper.stdin is not None
        lifelines.add(helper.stdin)
        return helper

    def tend(self) -> None:
        """Called regularly, from one thread."""
        status = None if self._helper is None else self._helper.poll()
        if status is not None and status >= 0:
            self._end_helper()
            self._go_without(f"It ended with status {status}")
        elif status is not None and monotonic() - self._started_at > RESTART_AFTER:
            self._end_helper()
            self.start()

    def close(self) -> None:
        self._end_helper()
        if self._file is not None:
            self._file.close()

    def _end_helper(self) -> None:
        helper, self._helper = self._helper, None
        if helper is not None and helper.stdin is not None:
            lifelines.discard(helper.stdin)
            helper.stdin.close()
            if helper.returncode is None:
                with suppress(OSError):
                    os.killpg(helper.pid, signal.SIGKILL)
            helper.wait()

    def _go_without(self, why: str) -> None:
        message = "No helper process keeps this worker's leases, so a handler that holds the GIL may run twice. %s."
        self._reporter.log(logging.WARNING, message, why.rstrip("."))


def _nameless_file() -> IO[bytes]:
    if hasattr(os, "memfd_create"):  # it works on a read-only file system too
        return open(os.memfd_create("tickonce"), "r+b", buffering=0)
    from tempfile import TemporaryFile

    return TemporaryFile(buffering=0)
