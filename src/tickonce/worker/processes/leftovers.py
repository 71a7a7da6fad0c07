"""In a child: keeping what one run leaves behind from reaching the next."""

import os
import signal
import threading
from contextlib import suppress
from time import sleep
from typing import Final

import psutil

OVER_MAX_MEMORY: Final = 121
"""The status with which a child ends itself."""


class Surroundings:
    """The state of the process as the imports left it."""

    def __init__(self) -> None:
        self._folder, self._environment, self._threads = os.getcwd(), dict(os.environ), threading.active_count()

    def restore(self) -> None:
        with suppress(OSError):
            os.chdir(self._folder)
        if os.environ != self._environment:
            os.environ.clear()
            os.environ.update(self._environment)

    def end_run(self) -> bool:
        """Cancel the run's alarm, and return whether it has left threads or processes."""
        signal.alarm(0)
        if threading.active_count() > self._threads or not hasattr(os, "waitid"):
            return True
        with suppress(ChildProcessError):
            os.waitid(os.P_ALL, 0, os.WEXITED | os.WNOHANG | os.WNOWAIT)
            return True
        return False


class MemoryWatch(threading.Thread):
    """The worker watches a run's memory more closely, but cannot while another handler holds its GIL."""

    def __init__(self) -> None:
        super().__init__(name="tickonce-memory", daemon=True)
        self.limit: int | None = None

    def run(self) -> None:
        process = psutil.Process()
        while True:
            sleep(0.1)
            if (limit := self.limit) is not None and process.memory_info().rss > limit:
                os._exit(OVER_MAX_MEMORY)
