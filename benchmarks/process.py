"""A contender's process, seen from the benchmark that drives it."""

import io
import select
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import IO, Any, Final, cast

import psutil
from msgspec import json

from benchmarks.contenders import Contender

ROOT: Final = Path(__file__).parent.parent
PATIENCE: Final = 120


class Failed(Exception):
    """A contender did not do what it was asked, so there is no figure."""


def python(code: str) -> str:
    """Run code in a new interpreter, and give what it prints."""
    return subprocess.check_output([sys.executable, "-c", code], text=True, timeout=PATIENCE)


class Process:
    def __init__(self, contender: Contender, popen: "subprocess.Popen[bytes]", log: IO[bytes]) -> None:
        self.contender = contender
        self._popen = popen
        self._replies = io.BufferedReader(cast(io.RawIOBase, popen.stdout))
        self._log = log

    def call(self, method: str, *args: object) -> Any:
        """Call a method of `child.Controls` or of the adapter."""
        requests, replies = self._popen.stdin, self._replies
        assert requests
        with suppress(BrokenPipeError):  # its log says why
            requests.write(json.encode([method, *args]) + b"\n")
        if select.select([replies], [], [], PATIENCE)[0] and (reply := replies.readline()):
            return json.decode(reply)
        raise self.failure(f"No answer to {method}.")

    def failure(self, message: str) -> Failed:
        self._log.seek(0)
        return Failed(f"{message}\n{self._log.read().decode(errors='replace')[-2000:]}".strip())

    @property
    def descendants(self) -> list[psutil.Process]:
        with suppress(psutil.NoSuchProcess):
            return list(psutil.Process(self._popen.pid).children(recursive=True))
        return []

    @property
    def megabytes(self) -> float:
        """Its resident size and its descendants'. Pages that they share count once for each."""
        return sum(each.memory_info().rss for each in (psutil.Process(self._popen.pid), *self.descendants)) / 1e6

    @property
    def cpu_seconds(self) -> float:
        """What it and its live descendants have used."""
        return float(self.call("cpu_seconds") + sum(sum(each.cpu_times()[:2]) for each in self.descendants))

    def kill(self) -> None:
        """End it and its descendants, since a peer's pool may outlive its parent."""
        descendants = self.descendants
        self._popen.kill()
        for each in descendants:
            with suppress(psutil.NoSuchProcess):
                each.kill()


@contextmanager
def _launch(contender: Contender, url: str) -> Iterator[Process]:
    script = ROOT / "benchmarks" / "adapters" / f"{contender.adapter}.js"
    program = ["node", str(script)] if script.exists() else [sys.executable, "-m", "benchmarks.child"]
    argv = [*program, json.encode(contender).decode(), url]
    with (
        tempfile.TemporaryFile() as log,
        subprocess.Popen(argv, bufsize=0, cwd=ROOT, stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=log) as popen,
    ):
        process = Process(contender, popen, log)
        try:
            yield process
        finally:
            process.kill()


@contextmanager
def spawn(contender: Contender, url: str, count: int = 1, *, working: bool = True) -> Iterator[list[Process]]:
    """Give fresh processes that are connected to the store, and by default are workers."""
    with ExitStack() as stack:
        processes = [stack.enter_context(_launch(contender, url)) for _ in range(count)]
        for process in processes:
            process.call("open")
            if working:
                process.call("work")
        yield processes
