"""A process with all that it starts, which can be stopped together and does not outlive its worker."""

import os
import signal
import subprocess
import sys
from collections.abc import Sequence
from contextlib import suppress
from threading import Event, Lock, Thread
from time import monotonic, sleep
from typing import IO, Any, Final, Self

from tickonce.errors import Cancelled
from tickonce.policy.formats import Status
from tickonce.run import Run
from tickonce.values.machine import python_executable

KILL_AFTER: Final = 2.0
"""Seconds between SIGTERM and SIGKILL."""

_HURRIED: Final[dict[Status, float]] = {"lost": 0, "interrupted": 0.5}  # another worker is about to start the same

SHUTDOWN_LAG: Final = 5.0
"""Seconds that a worker may take to begin its shutdown, after a supervisor has sent every process SIGTERM."""

# The guard leads the group. It answers each line with whether it has had SIGTERM. When our end of its pipe closes, as
# when this process is killed, it kills the group. A signal can cut a shell's `read` short, so that is tried twice.
_SHELL_GUARD: Final = """
trap '' HUP INT; trap 'trap "" TERM; signalled=True' TERM; signalled=False
while read line || read line; do echo $signalled; done
kill -s KILL 0"""
_PYTHON_GUARD: Final = """
import os, signal, sys
signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGHUP, signal.SIGINT, signal.SIGTERM])
for line in sys.stdin: print(signal.SIGTERM in signal.sigpending(), flush=True)
os.killpg(0, signal.SIGKILL)"""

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


def python_calling(module: str, *descriptors: int) -> list[str]:
    """The command for a new interpreter that has this one's path, and calls `module.main(*descriptors)`."""
    code = f"import sys; sys.path[:] = sys.argv[1:]; from {module} import main; main(*{descriptors})"
    return [python_executable(), "-c", code, *map(os.fspath, sys.path)]


def shell_or_python(shell: str, python: str) -> list[str]:
    """The command for a small script. A shell is far lighter than Python, but some container images have none."""
    if os.access("/bin/sh", os.X_OK):
        return ["/bin/sh", "-c", shell]
    return [python_executable(), "-I", "-S", "-c", python]


class ProcessGroup:
    """Leaving its block by an exception kills what is left. Otherwise that lives on, as under cron."""

    def __init__(self, argv: Sequence[str], *, follows_strays: bool = False, **options: Any) -> None:
        """With `follows_strays`, `stop` also kills descendants that have left the group."""
        self._follows_strays = follows_strays
        self._lock, self._closed = Lock(), Event()
        self.was_stopped = False
        guard = shell_or_python(_SHELL_GUARD, _PYTHON_GUARD)
        self._guard = subprocess.Popen(guard, stdin=subprocess.PIPE, stdout=subprocess.PIPE, bufsize=0, process_group=0)
        assert self._guard.stdin is not None and self._guard.stdout is not None
        self.id, self._lifeline, self._answers = self._guard.pid, self._guard.stdin, self._guard.stdout
        lifelines.add(self._lifeline)
        try:
            self._has_had_sigterm()  # once the guard has answered, it survives one
            self.process: subprocess.Popen[bytes] = subprocess.Popen(argv, process_group=self.id, **options)
        except BaseException:
            self._end_guard()
            raise

    def __enter__(self) -> Self:
        return self

    def __exit__(self, error: object, *_: object) -> None:
        self.close(spare=error is None)

    def raise_if_stopped(self, run: Run) -> None:
        """Call this when the process has failed. It raises `Cancelled` if the failure was not the job's fault.

        By default, systemd stops a service by sending SIGTERM to all of its processes. The exit status does not show
        that, since a program such as pg_dump then exits with 1. The run may also fail before its worker has reacted.
        """
        if self.was_stopped or (self.process.poll() == -signal.SIGKILL and run.cancelled):  # as by the helper
            run.check()
        elif self._has_had_sigterm():
            limit = monotonic() + SHUTDOWN_LAG
            while not (run.stopping or run.cancelled) and monotonic() < limit:
                sleep(0.02)
            if run.stopping:
                raise Cancelled

    def _has_had_sigterm(self) -> bool:
        with suppress(BrokenPipeError):
            self._lifeline.write(b"\n")
        return self._answers.readline() == b"True\n"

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
        if not spare:
            self._signal(signal.SIGKILL)
        self._end_guard()
        self.process.wait()
        if os.getpid() == 1:
            with suppress(RuntimeError):  # the interpreter is exiting
                Thread(target=self._collect_orphans, name="tickonce-orphans", daemon=True).start()

    def _end_guard(self) -> None:
        with self._lock:
            self._closed.set()
        lifelines.discard(self._lifeline)
        with self._guard:
            self._guard.kill()

    def _collect_orphans(self) -> None:
        """A container's first process inherits every orphan, which stays a zombie until it is waited for.

        Only this group is waited for, since a wait for any child would take exit statuses from the app's own code.
        """
        with suppress(ChildProcessError):
            while True:
                os.waitpid(-self.id, 0)
