"""One connection, whose requests have a deadline."""

import socket
import ssl
import time
from contextlib import suppress
from typing import Any, Final

import pymysql
from pymysql.constants import CLIENT, FIELD_TYPE

from tickonce.errors import ConfigurationError, StoreError
from tickonce.stores import pool
from tickonce.stores.mysql import failures, topology
from tickonce.stores.mysql.address import Address
from tickonce.stores.mysql.script import Script, queries

Rows = list[tuple[Any, ...]]

_BUFFER: Final = 2**18
_INTEGERS: Final = ("TINY", "SHORT", "INT24", "LONG", "LONGLONG", "NEWDECIMAL")
_STRINGS: Final = ("VARCHAR", "VAR_STRING", "STRING", "TINY_BLOB", "BLOB", "MEDIUM_BLOB", "LONG_BLOB", "JSON")


def _text(value: bytes) -> str:
    return value.decode(errors="replace")


_CONVERTERS: Final[dict[Any, Any]] = {
    **pymysql.converters.encoders,
    **{getattr(FIELD_TYPE, name): int for name in _INTEGERS},
    **{getattr(FIELD_TYPE, name): _text for name in _STRINGS},  # binary columns too
}


class Session:
    """A connection in one thread's hands."""

    def __init__(self, address: Address) -> None:
        self._name = address.name
        self._is_busy = False
        self._limit = address.timeout
        arguments = address.arguments()
        try:
            # PyMySQL has no public way to reach its socket, or to change its time limits. Tracing libraries wrap
            # `pymysql.connect`, and would export every poll, and jobs' args with the SQL.
            self._mysql: Any = pymysql.connections.Connection(
                **arguments,
                charset="utf8mb4",
                use_unicode=False,
                conv=_CONVERTERS,
                autocommit=True,
                client_flag=CLIENT.MULTI_STATEMENTS,
                read_timeout=address.timeout,  # connect_timeout does not cover the login
                write_timeout=address.timeout,
                program_name="tickonce",
            )
        except RuntimeError as error:  # the login needs a package that is missing
            raise ConfigurationError(f"Cannot log in to {self._name}: {error}. Install it.") from None
        try:
            self._begin(time.monotonic() + address.timeout, needs_tls="ssl" in arguments)
        except BaseException:
            self.close()
            raise

    def _begin(self, deadline: float, *, needs_tls: bool) -> None:
        if needs_tls and not isinstance(self._socket, ssl.SSLSocket):  # PyMySQL 1.1 goes on without
            raise StoreError(f"Cannot log in to {self._name}: the URL asks for TLS, which the server does not offer.")
        # Each refill of PyMySQL's 8 KB buffer gives up the GIL, which a busy app takes milliseconds to hand back.
        self._mysql._rfile = self._socket.makefile("rb", _BUFFER)  # noqa: SLF001
        self._largest = 2**20
        [(version, database, self._largest, is_read_only)], *shown = self.send(queries()["settings"], deadline)
        facts = {name.lower(): value for rows in shown for name, value in rows}
        if is_read_only:
            raise failures.explain(self._name, failures.READ_ONLY, "")
        if reason := topology.objection(version, facts):
            raise StoreError(f"Cannot use {self._name}: {reason}")
        if topology.is_galera(facts):
            self.send(queries()["galera_settings"], deadline)
        if database is None:
            raise ConfigurationError(f"Neither {self._name!r} nor its option file names a database. Add one.")

    def render(self, script: Script) -> str:
        return script.render(self._mysql.escape)

    def send(self, sql: str, deadline: float) -> list[Rows]:
        """Run statements as one request, and return the rows of each that has a result."""
        request = sql.encode()
        if len(request) + 8 > self._largest:  # the server would hang up, which looks like an outage
            raise StoreError(
                f"Cannot use {self._name}: a request of {len(request)} bytes is over its max_allowed_packet of "
                f"{self._largest}. Raise that to 16M or more."
            )
        self._is_busy = True
        try:
            results = self._exchange(request, deadline)
        except pymysql.MySQLError:
            if not self._mysql.open and time.monotonic() >= deadline:
                raise pool.no_answer() from None
            with suppress(pymysql.MySQLError):
                self._exchange(queries()["roll_back"].encode(), deadline)
                self._is_busy = False
            raise
        self._is_busy = False
        return results

    def _exchange(self, request: bytes, deadline: float) -> list[Rows]:
        results: list[Rows] = []
        cursor = self._mysql.cursor()
        self._limit_to(deadline)
        cursor.execute(request)
        while True:
            if cursor.description:
                results.append(list(cursor.fetchall()))
            self._limit_to(deadline)
            if not cursor.nextset():
                return results

    def _limit_to(self, deadline: float) -> None:
        # Once the time is up, as after a long hold on the GIL, an answer that has arrived is still read.
        left = max(deadline - time.monotonic(), 0.01)
        if abs(left - self._limit) > left / 10:  # setting it gives up the GIL too
            self._mysql._read_timeout = self._mysql._write_timeout = self._limit = left  # noqa: SLF001

    @property
    def _socket(self) -> socket.socket:
        found: socket.socket = self._mysql._sock  # noqa: SLF001
        return found

    def is_open(self) -> bool:
        return self._mysql.open and not pool.is_ready(self._socket.fileno(), 0)  # an idle server only says goodbye

    def is_idle(self) -> bool:
        return not self._is_busy

    def close(self) -> None:
        self._limit_to(0)
        with suppress(pymysql.MySQLError):
            self._mysql.close()
