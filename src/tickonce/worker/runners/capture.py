"""Keeping a run's own log records, for `capture_logs`.

It wraps two methods of `logging.Logger`, once a job asks for it. A handler on the root logger would not do: it would
turn off `basicConfig` and the default output, and get nothing below the root's level.
"""

import logging
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from functools import cache
from threading import Lock
from typing import Final

_capture: Final[ContextVar[tuple[int, Callable[[bytes], None]] | None]] = ContextVar("capture", default=None)
_format: Final = logging.Formatter("%(asctime)s %(levelname)s %(name)s: %(message)s").format
_wrapping: Final = Lock()


@contextmanager
def capturing(level: int | None, write: Callable[[bytes], None]) -> Iterator[None]:
    """Also give `write` the records of this context from `level` up. What the app's handlers get does not change."""
    if level is not None:
        with _wrapping:
            _wrap_loggers()
    token = _capture.set(None if level is None else (level, write))
    try:
        yield
    finally:
        _capture.reset(token)


@cache
def _wrap_loggers() -> None:
    was_enabled, call_handlers = logging.Logger.isEnabledFor, logging.Logger.callHandlers

    def is_enabled(logger: logging.Logger, level: int) -> bool:
        return was_enabled(logger, level) or _is_wanted(logger, level)

    def call(logger: logging.Logger, record: logging.LogRecord) -> None:
        if (capture := _capture.get()) is not None and record.levelno >= capture[0]:
            with suppress(Exception):  # logging reports a bad record itself
                capture[1](f"{_format(record)}\n".encode(errors="backslashreplace"))
            if not was_enabled(logger, record.levelno) and _is_wanted(logger, record.levelno):
                return
        call_handlers(logger, record)

    logging.Logger.isEnabledFor, logging.Logger.callHandlers = is_enabled, call  # type: ignore[method-assign, assignment]


def _is_wanted(logger: logging.Logger, level: int) -> bool:
    """A logger that the app has given a level of its own stays as quiet as that."""
    if (capture := _capture.get()) is None or level < capture[0] or logger.manager.disable >= level:
        return False
    while not logger.level and logger.parent is not None:
        logger = logger.parent
    return logger is logging.root
