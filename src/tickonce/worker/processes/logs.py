"""A child's log records go to its worker's handlers, so that there is one log, configured in one place."""

import logging
from collections.abc import Callable, Iterator
from typing import Any

from msgspec import to_builtins

Fields = dict[str, Any]
"""The attributes of a log record."""


def levels() -> dict[str, int]:
    return {logger.name: logger.level for logger in _loggers() if logger.level or logger is logging.root}


def forward(send: Callable[[Fields], None], levels: dict[str, int]) -> None:
    """In a child, replace the handlers that importing the app has added."""
    for logger in _loggers():
        logger.handlers, logger.filters, logger.propagate = [], [], True
    for name, level in levels.items():
        logging.getLogger(name).setLevel(level)
    logging.root.addHandler(_Forwarder(send))


def handle(fields: Fields) -> None:
    """In the worker, log what a child has sent."""
    record = logging.makeLogRecord(fields)
    if (logger := logging.getLogger(record.name)).isEnabledFor(record.levelno):
        logger.handle(record)


class _Forwarder(logging.Handler):
    def __init__(self, send: Callable[[Fields], None]) -> None:
        super().__init__()
        self._send = send

    def emit(self, record: logging.LogRecord) -> None:
        try:
            fields = vars(record) | {"args": (), "exc_info": None}
            if not isinstance(record.msg, dict):  # structlog's formatter needs its dict
                fields["msg"] = record.getMessage()
            if record.exc_info:
                fields["exc_text"] = logging.Formatter().formatException(record.exc_info)
            self._send({name: _plain(value) for name, value in fields.items()})
        except Exception:
            self.handleError(record)


def _plain(value: Any) -> Any:
    try:
        return to_builtins(value, enc_hook=repr)
    except Exception:
        return repr(value)


def _loggers() -> Iterator[logging.Logger]:
    yield logging.root
    yield from (each for each in list(logging.root.manager.loggerDict.values()) if isinstance(each, logging.Logger))
