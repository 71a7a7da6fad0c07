"""What one run shows of itself."""

from threading import RLock
from typing import Final

from tickonce.policy.formats import StoredProgress, Trace

MAX_OUTPUT_BYTES: Final = 16_384


class Tracer:
    """Any of a run's threads may write to it."""

    def __init__(self, worker: str) -> None:
        self.worker, self._lock = worker, RLock()
        self._output: bytes | None = None
        self.progress: StoredProgress | None = None
        self._exit_code: int | None = None

    def write(self, output: bytes, exit_code: int | None) -> None:
        with self._lock:
            self._output = ((self._output or b"") + output)[-MAX_OUTPUT_BYTES:]
            self._exit_code = self._exit_code if exit_code is None else exit_code

    def trace(self) -> Trace:
        output = None if self._output is None else self._output.decode(errors="replace")
        return Trace(self.worker, self.progress, output, self._exit_code)
