"""The wire on psycopg2, whose asynchronous connections leave the waiting to their caller."""

import socket
import time
from collections.abc import Mapping
from typing import Any, Self

import psycopg2
from psycopg2 import extensions

from tickonce.stores.postgres.wire import Refusal, Wire


class Psycopg2Wire(Wire):
    errors = (psycopg2.Error, Refusal, OSError)

    def __init__(self, connection: extensions.connection) -> None:
        self._connection = connection

    @staticmethod
    def parse(url: str) -> dict[str, Any]:
        return extensions.parse_dsn(url)

    @classmethod
    def connect(cls, parameters: Mapping[str, Any]) -> Self:
        # While it is polled, libpq ignores connect_timeout and stays with a silent address.
        *first, last = _addresses(parameters)
        for address in first:
            try:
                return cls._connect({**parameters, **address})
            except cls.errors as error:
                if not isinstance(error, OSError) and "FATAL" in str(error):  # the server has answered
                    raise
        return cls._connect({**parameters, **last})

    @classmethod
    def _connect(cls, parameters: dict[str, Any]) -> Self:
        wire = cls(psycopg2.connect(**parameters, async_=True))
        try:
            wire._finish(time.monotonic() + int(parameters["connect_timeout"]))
        except BaseException as error:
            wire.close()
            if isinstance(error, TimeoutError):
                raise TimeoutError("connection timeout expired") from None
            raise
        return wire

    def execute(self, statement: str, deadline: float, message: bytes | None = None) -> bytes:
        cursor = self._connection.cursor()
        try:
            if message is None:
                cursor.execute(statement)
            else:
                cursor.execute(statement.replace("$1", "%s"), [psycopg2.Binary(message)])
            self._finish(deadline)
        except psycopg2.Error as error:
            if error.pgcode is None:
                raise
            raise Refusal(error.pgcode, error.diag.message_primary or str(error)) from None
        return b"" if message is None else bytes(cursor.fetchall()[0][0] or b"")

    def notifications(self) -> list[bytes]:
        received, self._connection.notifies = self._connection.notifies, []
        return [notification.payload.encode() for notification in received]

    @property
    def backend_pid(self) -> int:
        return self._connection.get_backend_pid()

    def fileno(self) -> int:
        return self._connection.fileno()

    def is_idle(self) -> bool:
        connection = self._connection
        is_free = not connection.closed and not connection.isexecuting()
        return is_free and connection.get_transaction_status() == extensions.TRANSACTION_STATUS_IDLE

    def close(self) -> None:
        self._connection.close()

    def _consume(self) -> None:
        self._connection.poll()

    def _finish(self, deadline: float) -> None:
        while (state := self._connection.poll()) != extensions.POLL_OK:
            self._await(deadline, read=state == extensions.POLL_READ, write=state == extensions.POLL_WRITE)


def _addresses(parameters: Mapping[str, Any]) -> list[dict[str, str]]:
    host = parameters.get("host", "")
    if not host or host.startswith(("/", "@")) or parameters.get("hostaddr"):
        return [{}]
    return [{"hostaddr": str(found[4][0])} for found in socket.getaddrinfo(host, None, type=socket.SOCK_STREAM)]
