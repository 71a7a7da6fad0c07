"""A worker process, seen from both sides: its parent sends it one JSON request a line, and it answers each."""

import json
import os
import select
import signal
import subprocess
import sys
import threading
import time
from collections.abc import Callable, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

import psutil

ROOT = Path(__file__).parent.parent
PATIENCE = 90


class Process:
    """Runs `python -m module` with settings, which the module gets from `settings()`."""

    def __init__(self, module: str, log: Path, environment: Mapping[str, str] = {}, /, **settings: Any) -> None:
        self.log = log
        with log.open("ab") as errors:
            self._popen = subprocess.Popen(
                [sys.executable, "-m", module, json.dumps(settings, default=str)],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=errors,
                cwd=ROOT,
                env={**os.environ, **environment},
                bufsize=0,
            )

    @property
    def exit_code(self) -> int | None:
        """None while it lives."""
        return self._popen.poll()

    def ask(self, request: str, *arguments: Any) -> Any:
        """Call one of the functions that the process gave to `serve`."""
        assert self._popen.stdin and self._popen.stdout
        self._popen.stdin.write(json.dumps([request, *arguments]).encode() + b"\n")
        if select.select([self._popen.stdout], [], [], PATIENCE)[0] and (answer := self._popen.stdout.readline()):
            return json.loads(answer)
        raise RuntimeError(f"A worker did not answer {request!r}. Its log ends:\n{self.log.read_text()[-2000:]}")

    def send(self, number: signal.Signals) -> None:
        """Send it a signal."""
        self._popen.send_signal(number)

    def terminate_all(self) -> None:
        """Send SIGTERM to it and to all of its descendants."""
        family = []
        with suppress(psutil.NoSuchProcess):
            family = psutil.Process(self._popen.pid).children(recursive=True) if self.exit_code is None else []
        self.send(signal.SIGTERM)
        for process in family:
            with suppress(psutil.NoSuchProcess):
                process.terminate()

    def freeze(self) -> None:
        """Stop it with SIGSTOP, and wait until it has stopped or died. SIGCONT thaws it."""
        self.send(signal.SIGSTOP)
        with suppress(ChildProcessError):
            _, status = os.waitpid(self._popen.pid, os.WUNTRACED)
            if not os.WIFSTOPPED(status):
                self._popen.returncode = os.waitstatus_to_exitcode(status)

    def wait(self) -> int:
        """Wait for it to exit, and give its status."""
        return self._popen.wait(PATIENCE)

    def kill(self) -> None:
        """End it with SIGKILL, if it lives."""
        with self._popen:
            self._popen.kill()


def settings() -> dict[str, Any]:
    """In the child: give what the parent passed to `Process`."""
    given: dict[str, Any] = json.loads(sys.argv[1])
    return given


def serve(**requests: Callable[..., Any]) -> None:
    """In the child: answer the parent's requests in the background, and die if the parent does."""

    def answer_forever() -> None:
        try:
            # Unbuffered, since a daemon thread that holds the lock of sys.stdin aborts the interpreter's exit.
            for line in open(0, "rb", buffering=0):  # noqa: SIM115
                name, *arguments = json.loads(line)
                os.write(1, json.dumps(requests[name](*arguments)).encode() + b"\n")
        except BaseException:
            sys.excepthook(*sys.exc_info())
        os._exit(1)

    threading.Thread(target=answer_forever, daemon=True).start()


def skew_clock(seconds: float) -> float:
    """In the child: set this process's wall clock forward or back, and give what it then reads."""
    import time_machine

    time_machine.travel(time.time() + seconds).start()
    return time.time()
