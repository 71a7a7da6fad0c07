"""Connections from the app's own `psycopg_pool.ConnectionPool`."""

from typing import TYPE_CHECKING, Any
from urllib.parse import quote, urlencode

import psycopg
from psycopg.conninfo import conninfo_to_dict

from tickonce.stores.postgres.hosts import Hosts
from tickonce.stores.postgres.on_psycopg import PsycopgWire
from tickonce.stores.postgres.wire import Wire
from tickonce.stores.urls import scrub

if TYPE_CHECKING:
    from psycopg_pool import ConnectionPool


class PoolSource:
    """It lends the pool's connections, and opens others like them."""

    schema = role = None
    errors = PsycopgWire.errors

    def __init__(self, pool: "ConnectionPool[Any]") -> None:
        self._pool = pool
        self.name = f"the PostgreSQL pool {pool.name!r}"
        self.hosts = Hosts(self._connect, self.errors)
        self.lender = self
        self._tls: dict[str, str] | None = None

    def take(self, timeout: float) -> Wire:
        return self._wire(self._pool.getconn(timeout))

    def give_back(self, connection: Wire) -> None:
        assert isinstance(connection, PsycopgWire)
        self._pool.putconn(connection.connection)

    def connect(self) -> Wire:
        """Open a connection as the pool would, but outside it: for the worker, and in a forked child."""
        conninfo, options = self._settings()
        return self.hosts.connect({**conninfo_to_dict(conninfo), **options})

    def _connect(self, parameters: dict[str, Any]) -> Wire:
        connection = self._pool.connection_class.connect(**parameters)
        # It may set the role or the search path, and the pool has no public name for it.
        if configure := getattr(self._pool, "_configure", None):
            configure(connection)
        return self._wire(connection)

    def _wire(self, connection: psycopg.Connection[Any]) -> Wire:
        if self._tls is None:  # the pool's `connection_class` may add TLS settings, which `url` must not drop
            used = connection.info.get_parameters()
            self._tls = {name: used[name] for name in used if name.startswith(("ssl", "channel_binding"))}
        return PsycopgWire(connection)

    def scrub(self, text: str) -> str:
        """Mask the password in a driver's message. Only a connection string can be quoted there."""
        return scrub(text, self._pool.conninfo) if isinstance(self._pool.conninfo, str) else text

    @property
    def url(self) -> str:
        """The pool's connection settings, as far as a URL can say them."""
        conninfo, options = self._settings()
        known = {option.keyword.decode() for option in psycopg.pq.Conninfo.get_defaults()}
        parameters = conninfo_to_dict(conninfo, **{name: options[name] for name in options.keys() & known})
        return f"postgresql://?{urlencode(parameters | (self._tls or {}), quote_via=quote)}"

    def _settings(self) -> tuple[str, dict[str, Any]]:
        conninfo, options = self._pool.conninfo, self._pool.kwargs
        return conninfo() if callable(conninfo) else conninfo, (options() if callable(options) else options) or {}
