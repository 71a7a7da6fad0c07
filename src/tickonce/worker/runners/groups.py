"""A process with all that it starts, which can be stopped together and does not outlive its worker."""

import os
import signal
import subprocess
import sys
from collections.abc import Sequence
from contextlib import suppress
from threading import Event, Lock, Thread
from typing import IO, Any, Final, Self

from tickonce.policy.formats import Status
from tickonce.values.machine import python_executable

KILL_AFTER: Final = 2.0
"""Seconds between SIGTERM and SIGKILL."""

_HURRIED: Final[dict[Status, float]] = {"lost": 0, "interrupted": 0.5}  # another worker is about to start the same

# The guard leads the group. If our end of its pipe closes without a line, as when this process is killed, it kills the
# group.
_GUARD: Final = ("/bin/sh", "-c", "trap '' HUP INT TERM; echo; read line || kill -s KILL 0")

lifelines: Final[set[IO[bytes]]] = set()
"""Pipes whose closing tells another process that this one has died."""


def _drop_lifelines() -> None:
    """A forked child's copy of a pipe would keep it open."""
    null = os.open(os.devnull, os.O_WRONLY)
    for lifeline in lifelines:
        os.dup2(null, lifeline.fileno(), inheritable=False)
    os.close(null)
    lifelines.clear()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_drop_lifelines)


def python_calling(module: str, descriptor: int) -> list[str]:
    """The command for a new interpreter that has this one's path, and calls `module.main(descriptor)`."""
    code = f"import sys; sys.path[:] = sys.argv[1:]; from {module} import main; main({descriptor})"
    return [python_executable(), "-c", code, *map(os.fspath, sys.path)]


class ProcessGroup:
    """Leaving its block by an exception kills what is left. Otherwise that lives on, as under cron."""

    def __init__(self, argv: Sequence[str], *, follows_strays: bool = False, **options: Any) -> None:
        """With `follows_strays`, `stop` also kills descendants that have left the group."""
        self._follows_strays = follows_strays
        self._lock, self._closed = Lock(), Event()
        self.was_stopped = False
        self._guard = subprocess.Popen(
            _GUARD, stdin=subprocess.PIPE, stdout=subprocess.PIPE, bufsize=0, process_group=0
        )
        self.id = self._guard.pid
        assert self._guard.stdin is not None and self._guard.stdout is not None
        lifelines.add(self._guard.stdin)
        try:
            with self._guard.stdout as ready:
                ready.read(1)  # from here on it ignores SIGTERM
            self.process: subprocess.Popen[bytes] = subprocess.Popen(argv, process_group=self.id, **options)
        except BaseException:
            self.close()
            raise

    def __enter__(self) -> Self:
        return self

    def __exit__(self, error: object, *_: object) -> None:
        self.close(spare=error is None)
        self.process.wait()

    def stop(self, why: Status) -> None:
        """Ask it to end, and kill it after a grace. This does not block."""
        if self.was_stopped or self.process.poll() is not None:
            return
        self.was_stopped = True
        try:
            Thread(target=self.kill, args=(_HURRIED.get(why, KILL_AFTER),), name="tickonce-kill", daemon=True).start()
        except RuntimeError:  # the interpreter is exiting
            self.kill()

    def kill(self, grace: float = 0) -> None:
        strays = self.descendants() if self._follows_strays else []
        if grace:
            self._signal(signal.SIGTERM)
            self._closed.wait(grace)
        self._signal(signal.SIGKILL)
        self.process.kill()  # in case it has left the group
        for stray in strays:
            with suppress(Exception):
                stray.kill()

    def descendants(self) -> list[Any]:
        import psutil

        with suppress(psutil.Error):
            return psutil.Process(self.process.pid).children(recursive=True)
        return []

    def _signal(self, number: int) -> None:
        with self._lock, suppress(ProcessLookupError, PermissionError):
            if not self._closed.is_set():  # once the guard is gone, another group may have its number
                os.killpg(self.id, number)

    def close(self, *, spare: bool = False) -> None:
        with self._lock:
            self._closed.set()
        lifeline = self._guard.stdin
        assert lifeline is not None
        lifelines.discard(lifeline)
        with suppress(BrokenPipeError), lifeline:
            lifeline.write(b"\n" if spare else b"")
        self._guard.wait()
