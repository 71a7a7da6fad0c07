"""Calls between a worker and its child. Each side serves the other's calls while it waits for an answer of its own."""

import os
import pickle
from collections.abc import Callable
from contextlib import suppress
from itertools import count
from multiprocessing.connection import Connection
from threading import RLock
from typing import Any

from msgspec import Struct
from msgspec.structs import astuple

from tickonce.errors import ProcessFailed
from tickonce.values.tracebacks import describe, headline


class Gone(Exception):
    """The other side has ended, or has closed the connection."""


class Thrown(Struct):
    """An exception, which may not survive pickling."""

    text: str
    pickled: bytes = b""

    @staticmethod
    def of(error: BaseException) -> "Thrown":
        thrown = Thrown(describe(error))
        with suppress(Exception):
            thrown.pickled = pickle.dumps(error)
        return thrown

    def rebuilt(self) -> BaseException:
        error: BaseException = ProcessFailed(headline(self.text))
        with suppress(Exception):
            error = pickle.loads(self.pickled)
        return error


class _Call(Struct):
    method: str
    args: tuple[Any, ...]
    number: int = 0
    """0 if it needs no answer."""


class _Answer(Struct):
    number: int
    value: Any = None
    thrown: Thrown | None = None


class Channel:
    """The other side calls the methods of `served`. Any thread may `tell`, and one at a time may `call` or `serve`."""

    def __init__(self, connection: Connection, served: object, before_read: Callable[[], None] = lambda: None) -> None:
        self._connection = connection
        self._served = served
        self._before_read = before_read
        self._sending = RLock()
        self._pid = os.getpid()
        self._numbers = count(1)

    @property
    def is_in_fork(self) -> bool:
        return os.getpid() != self._pid

    def tell(self, method: str, *args: object) -> None:
        """Make a call without waiting for it."""
        self._send(_Call(method, args))

    def call(self, method: str, *args: object) -> Any:
        self._send(call := _Call(method, args, next(self._numbers)))
        # A signal's exception may have cut an earlier call short, whose answer then comes first.
        while (answer := self.serve()).number != call.number:
            pass
        if answer.thrown is not None:
            raise answer.thrown.rebuilt()
        return answer.value

    def serve(self) -> _Answer:
        """Serve calls until an answer comes."""
        while isinstance(message := self._receive(), _Call):
            try:
                answer = _Answer(message.number, getattr(self._served, message.method)(*message.args))
            except BaseException as error:
                answer = _Answer(message.number, thrown=Thrown.of(error))
            if message.number:
                self._send(answer)
        return message

    def _send(self, message: _Call | _Answer) -> None:
        """Only the fields are sent. Pickle imports a class each time it meets one, which would slow quick runs."""
        if not self.is_in_fork:
            with self._sending, suppress(OSError):  # if the other side is gone, the next read says so
                self._connection.send_bytes(pickle.dumps((isinstance(message, _Call), astuple(message))))

    def _receive(self) -> _Call | _Answer:
        self._before_read()
        try:
            is_call, fields = self._connection.recv()
        except (EOFError, OSError):
            raise Gone from None
        return _Call(*fields) if is_call else _Answer(*fields)
