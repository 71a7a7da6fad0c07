"""Statements with a deadline, sent through libpq itself.

Cursors would wait without limit for a silent server, and would obey the autocommit, row factory and prepare
settings of an app's own connections. Nothing here is prepared or left in the session, which suits PgBouncer.
"""

import selectors
import time
from collections.abc import Sequence
from typing import Final

from psycopg import OperationalError, pq
from psycopg.pq.abc import PGconn

TIMEOUT: Final = 10.0
"""The seconds that a call may take, including its wait for a connection."""

_Selector: Final = getattr(selectors, "PollSelector", selectors.SelectSelector)


class Refusal(Exception):
    """The server answered a statement with an error."""

    def __init__(self, sqlstate: str, message: str) -> None:
        super().__init__(message)
        self.sqlstate = sqlstate


def execute(connection: PGconn, statement: str, deadline: float, parameters: Sequence[bytes] = ()) -> bytes:
    """Run SQL outside any transaction, and return its first value, if any. Parameters and the value are binary."""
    if parameters:
        formats = [pq.Format.BINARY] * len(parameters)
        connection.send_query_params(statement.encode(), parameters, None, formats, pq.Format.BINARY)
    else:
        connection.send_query(statement.encode())
    while connection.flush():
        _await(connection, selectors.EVENT_READ | selectors.EVENT_WRITE, deadline)

    value, refusal = b"", None
    while True:
        while connection.is_busy():
            _await(connection, selectors.EVENT_READ, deadline)
        if (result := connection.get_result()) is None:
            break
        if result.status == pq.ExecStatus.FATAL_ERROR:
            sqlstate = result.error_field(pq.DiagnosticField.SQLSTATE) or b"08006"
            message = result.error_field(pq.DiagnosticField.MESSAGE_PRIMARY) or result.error_message
            refusal = refusal or Refusal(sqlstate.decode(), message.decode(errors="replace"))
        elif result.ntuples:
            value = result.get_value(0, 0) or b""
    if refusal:
        raise refusal
    return value


def receive(connection: PGconn, timeout: float, events: int = selectors.EVENT_READ) -> bool:
    """Wait for the socket and take in what has arrived. Return False if the time ran out first."""
    with _Selector() as selector:
        selector.register(connection.socket, events)
        if not selector.select(timeout):
            return False
    connection.consume_input()
    return True


def is_open(connection: PGconn) -> bool:
    """Say whether an idle connection is still open, as far as can be told without sending anything."""
    try:
        while receive(connection, 0):
            pass
    except OperationalError:
        return False
    return True


def is_idle(connection: PGconn) -> bool:
    """Say whether the connection is ready for another statement."""
    return connection.transaction_status == pq.TransactionStatus.IDLE


def _await(connection: PGconn, events: int, deadline: float) -> None:
    if not receive(connection, deadline - time.monotonic(), events):
        raise OperationalError(f"no answer within {TIMEOUT:g} seconds")
