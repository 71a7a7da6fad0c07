"""The demo's worker processes, from the outside."""

import os
import subprocess
import sys
from contextlib import suppress
from pathlib import Path
from typing import Final

from msgspec import json

from tickonce import TickonceError
from tickonce.cli.demo import worker

NAMES: Final = ("worker-1", "worker-2", "worker-3")
STOP_WAIT: Final = 15


class Crew:
    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._alive: dict[str, subprocess.Popen[bytes]] = {}
        self.pids: dict[str, int] = {}

    def start(self, url: str, namespace: str) -> None:
        for name in NAMES:
            with (self._folder / f"{name}.log").open("wb") as log:
                self._alive[name] = subprocess.Popen(
                    [sys.executable, "-P", "-m", worker.__name__, name, namespace, self._folder],
                    env=os.environ | {"TICKONCE_URL": url},  # not an argument, where `ps` would show its password
                    bufsize=0,
                    stdin=subprocess.PIPE,
                    stdout=log,
                    stderr=log,
                    start_new_session=True,  # Ctrl-C is for the demo, which then stops them in good order
                )
            self.pids[name] = self._alive[name].pid

    def tell(self, cue: worker.Cue) -> None:
        for process in self._alive.values():
            assert process.stdin is not None
            with suppress(OSError):  # it has ended, which `check` reports
                process.stdin.write(json.encode(cue) + b"\n")

    def check(self) -> None:
        for name, process in self._alive.items():
            if process.poll() is not None:
                raise TickonceError(f"{name} ended with status {process.returncode}. {self.last_words()}")

    def last_words(self) -> str:
        logs = ((self._folder / f"{name}.log").read_text(errors="replace").splitlines() for name in NAMES)
        return " ".join(dict.fromkeys(lines[-1] for lines in logs if lines))

    def kill(self, name: str) -> None:
        with self._alive.pop(name) as process:
            process.kill()

    def stop(self) -> None:
        for process in self._alive.values():
            assert process.stdin is not None
            process.stdin.close()
        for name in list(self._alive):
            with suppress(subprocess.TimeoutExpired):
                self._alive[name].wait(STOP_WAIT)
            self.kill(name)
