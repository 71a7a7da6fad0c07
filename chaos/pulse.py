"""A file that a worker touches for as long as its threads run. It stands for the answer to a liveness probe."""

import os
import threading
import time
from pathlib import Path

from chaos.journal import true_time


class Pulse:
    """The file holds the time of the first beat, and was modified at the last. Times are milliseconds."""

    def __init__(self, path: Path) -> None:
        self._path = path

    def start(self) -> None:
        """In the worker: beat ten times a second."""

        def beat_forever() -> None:
            while True:
                os.utime(self._path)
                time.sleep(0.1)

        draft = self._path.with_name(f"{self._path.name}.tmp")
        draft.write_text(str(true_time()))
        draft.rename(self._path)
        threading.Thread(target=beat_forever, daemon=True).start()

    @property
    def has_started(self) -> bool:
        return self._path.exists()

    @property
    def first(self) -> float:
        return float(self._path.read_text())

    @property
    def last(self) -> float:
        return self._path.stat().st_mtime * 1000
