"""The wire on psycopg 3. It uses libpq itself, so the app's autocommit, row and prepare settings do not apply."""

from collections.abc import Mapping
from typing import Any, Self

import psycopg
from psycopg import pq
from psycopg.conninfo import conninfo_to_dict

from tickonce.stores.postgres.wire import Refusal, Wire


class PsycopgWire(Wire):
    errors = (psycopg.Error, Refusal, OSError)

    def __init__(self, connection: psycopg.Connection[Any]) -> None:
        self.connection = connection
        self._libpq = connection.pgconn

    @staticmethod
    def parse(url: str) -> dict[str, Any]:
        return conninfo_to_dict(url)

    @classmethod
    def connect(cls, parameters: Mapping[str, Any]) -> Self:
        return cls(psycopg.connect(**parameters))

    def execute(self, statement: str, deadline: float, message: bytes | None = None) -> bytes:
        libpq = self._libpq
        if message is None:
            libpq.send_query(statement.encode())
        else:
            libpq.send_query_params(statement.encode(), [message], None, [pq.Format.BINARY], pq.Format.BINARY)
        while libpq.flush():
            self._await(deadline, write=True)
            self._consume()

        value, refusal = b"", None
        while True:
            while libpq.is_busy():
                self._await(deadline)
                self._consume()
            if (result := libpq.get_result()) is None:
                break
            if result.status == pq.ExecStatus.FATAL_ERROR:
                sqlstate = result.error_field(pq.DiagnosticField.SQLSTATE) or b"08006"
                said = result.error_field(pq.DiagnosticField.MESSAGE_PRIMARY) or result.error_message
                refusal = refusal or Refusal(sqlstate.decode(), said.decode(errors="replace"))
            elif result.ntuples:
                value = result.get_value(0, 0) or b""
        if refusal:
            raise refusal
        return value

    def notifications(self) -> list[bytes]:
        return [notification.extra for notification in iter(self._libpq.notifies, None)]

    @property
    def backend_pid(self) -> int:
        return self._libpq.backend_pid

    def fileno(self) -> int:
        return self._libpq.socket

    def is_idle(self) -> bool:
        return self._libpq.transaction_status == pq.TransactionStatus.IDLE

    def close(self) -> None:
        self._libpq.finish()  # the connection's own `close` may only hand it back to a pool

    def _consume(self) -> None:
        self._libpq.consume_input()
