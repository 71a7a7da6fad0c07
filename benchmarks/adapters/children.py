"""The handler that runs in child processes, and the file through which their starts reach the adapter."""

import os
import tempfile
from collections.abc import Iterable
from time import time
from typing import Final

PATH: Final = "BENCHMARK_STARTS"
"""The environment variable that names the file."""


def hand_over(starts: Iterable[tuple[str, float]]) -> None:
    descriptor = os.open(os.environ[PATH], os.O_WRONLY | os.O_APPEND)
    os.write(descriptor, "".join([f"{key} {at}\n" for key, at in starts]).encode())
    os.close(descriptor)


def record_in_child(key: str) -> None:
    hand_over([(key, time())])


class ChildStarts:
    """Make it before any child. The file has no name on disk, so a killed contender leaves nothing behind."""

    def __init__(self) -> None:
        self._file = tempfile.TemporaryFile(buffering=0)  # noqa: SIM115
        self._unfinished = b""
        os.environ[PATH] = f"/proc/{os.getpid()}/fd/{self._file.fileno()}"

    def take(self) -> list[tuple[str, float]]:
        *lines, self._unfinished = (self._unfinished + self._file.read()).split(b"\n")
        return [(key.decode(), float(at)) for key, at in map(bytes.split, lines)]
