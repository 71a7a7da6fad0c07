"""A worker's log."""

import logging
import sys
from datetime import datetime
from enum import StrEnum
from functools import lru_cache
from typing import Final

from rich.style import Style

from tickonce.cli.output import console, defuse
from tickonce.worker.lines import after_batch

_STYLES = {"DEBUG": "dim", "INFO": "green", "WARNING": "yellow"}

_ATOMIC_WRITE: Final = 4096
"""On Linux, a write of up to this many bytes is never mixed with other processes' writes to the same pipe."""


class Level(StrEnum):
    debug = "debug"
    info = "info"
    warning = "warning"
    error = "error"


class _Lines(logging.Formatter):
    """Time, level and message. Further lines are indented, so that stored text cannot pass for a record."""

    def __init__(self) -> None:
        super().__init__()
        screen = console(stderr=True)
        self._coloured = screen.color_system is not None and not screen.no_color

    def format(self, record: logging.LogRecord) -> str:
        text = super().format(record)
        if not text.isprintable():
            text = defuse(text).replace("\n", "\n  ")
        return _prefix(record.created, record.levelname, record.name, self._coloured) + text


@lru_cache(maxsize=16)  # the runs of one commit are logged with one time
def _prefix(created: float, level_name: str, logger_name: str, coloured: bool) -> str:
    time, level = datetime.fromtimestamp(created).astimezone().isoformat(timespec="milliseconds"), f"{level_name:<7}"
    if coloured:
        time, level = Style(dim=True).render(time), Style.parse(_STYLES.get(level_name, "red")).render(level)
    source = "" if logger_name.partition(".")[0] in ("tickonce", "root") else f"{logger_name}: "
    return f"{time} {level} {source}"


class _Stderr(logging.Handler):
    """Writes a batch of the worker's lines many at a time. After each write, its thread has to wait for the GIL."""

    def __init__(self) -> None:
        super().__init__()
        self.setFormatter(_Lines())
        self._stream = sys.stderr
        self._unwritten = ""

    def emit(self, record: logging.LogRecord) -> None:
        try:
            line = self.format(record) + "\n"
            if len(self._unwritten) + len(line) > _ATOMIC_WRITE:
                self.flush()
            self._unwritten += line
            if (flushes := after_batch.get()) is None:
                self.flush()
            else:
                flushes.add(self.flush)
        except Exception:
            self.handleError(record)

    def flush(self) -> None:
        assert self.lock is not None
        with self.lock:
            text, self._unwritten = self._unwritten, ""
            self._stream.write(text)
            self._stream.flush()


def set_up_logging(level: Level | None) -> None:
    """Log to stderr, unless the app has set up logging itself. Then only a level that was asked for is applied."""
    logger = logging.getLogger("tickonce")
    if not logger.hasHandlers():
        logging.basicConfig(handlers=[_Stderr()], level=(level or Level.info).upper())
        logging.getLogger("uvicorn").setLevel(logging.WARNING)  # its news of a server process would mislead
    if level is not None or logger.level == logging.NOTSET:
        logger.setLevel((level or Level.info).upper())
