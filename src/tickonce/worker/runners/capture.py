"""Keeping a run's own log records, for `capture_logs`."""

import logging
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from threading import Lock
from typing import Final

_capture: Final[ContextVar[tuple[int, Callable[[bytes], None]] | None]] = ContextVar("capture", default=None)
_format: Final = logging.Formatter("%(asctime)s %(levelname)s %(name)s: %(message)s").format


class _Capturer(logging.Handler):
    """It is on the root logger only while such runs are under way, since any handler there turns `basicConfig` off."""

    runs = 0

    def handle(self, record: logging.LogRecord) -> bool:
        if (capture := _capture.get()) is not None and record.levelno >= capture[0]:
            with suppress(Exception):  # the other handlers report a bad record
                capture[1](f"{_format(record)}\n".encode(errors="backslashreplace"))
        # Where the app has no handlers, Python prints warnings itself. It stops that once it finds this one.
        if (fallback := logging.lastResort) and record.levelno >= fallback.level and self._is_only_handler(record):
            fallback.handle(record)
        return True

    def _is_only_handler(self, record: logging.LogRecord) -> bool:
        logger = logging.getLogger(record.name)
        while not logger.handlers and logger.parent is not None:
            logger = logger.parent
        return all(handler is self for handler in logger.handlers)


_capturer: Final = _Capturer()
_counting: Final = Lock()


@contextmanager
def capturing(level: int | None, write: Callable[[bytes], None]) -> Iterator[None]:
    """Also give `write` the records of this context that reach the root logger, from `level` up."""
    if level is None:
        yield
        return
    with _counting:
        _capturer.runs += 1
        logging.root.addHandler(_capturer)
    token = _capture.set((level, write))
    try:
        yield
    finally:
        with _counting:
            _capturer.runs -= 1
            if not _capturer.runs:
                logging.root.removeHandler(_capturer)
        _capture.reset(token)
