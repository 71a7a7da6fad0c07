"""Where connections come from: a URL, or the app's own pool."""

import inspect
import re
from typing import TYPE_CHECKING, Any, Final
from urllib.parse import quote, unquote, urlencode

import psycopg
from psycopg.conninfo import conninfo_to_dict

from tickonce.errors import ConfigurationError
from tickonce.stores.urls import redact, scrub

if TYPE_CHECKING:
    from psycopg_pool import ConnectionPool

Connection = psycopg.Connection[Any]

_DEFAULTS: Final = {
    "connect_timeout": 5,  # for each address, and a name often has two
    "fallback_application_name": "tickonce",
    "keepalives_idle": 30,  # how the listener, which sends nothing, learns that its server is gone
    "keepalives_interval": 5,
    "keepalives_count": 3,
}
# Options that SQLAlchemy's drivers and Prisma read from a URL, and libpq would refuse.
_FOREIGN_OPTIONS: Final = {"async_fallback", "pgbouncer", "prepared_statement_cache_size", "statement_cache_size"}


class UrlSource:
    """A libpq URL, also as SQLAlchemy spells it, with an optional `?schema=`."""

    pool = None

    def __init__(self, url: str) -> None:
        self.url = url
        self.name = redact(url)
        self.schema: str | None = None
        address, _, query = re.sub(r"^(postgres(?:ql)?)\+\w+://", r"\1://", url).partition("?")
        options = []
        for option in filter(None, query.split("&")):
            name, _, value = option.partition("=")
            if name == "schema":
                self.schema = unquote(value)
            elif name == "ssl" and value != "true":  # asyncpg's name for it
                options.append(f"sslmode={'disable' if value == 'false' else value}")
            elif name not in _FOREIGN_OPTIONS:
                options.append(option.replace("+", "%20") if name == "options" else option)
        self._parameters = self._parse(f"{address}?{'&'.join(options)}" if options else address)

    def _parse(self, url: str) -> dict[str, Any]:
        try:
            parameters = conninfo_to_dict(url)
        except (psycopg.Error, UnicodeError) as error:
            fault = self.scrub(str(error)).strip()
        else:
            host, port = str(parameters.get("host", "")), str(parameters.get("port", ""))
            if "@" not in host[1:] and re.fullmatch(r"[\d,]*", port):
                return parameters
            fault = "its host or port is malformed"
        raise ConfigurationError(
            f"{self.name!r} is not a PostgreSQL URL: {fault}. Write postgresql://user:password@host:5432/database, "
            "with any of @ / ? % in the password percent-encoded."
        )

    def connect(self) -> Connection:
        """Open a connection."""
        parameters: dict[str, Any] = {**_DEFAULTS, **self._parameters, "client_encoding": "UTF8"}
        return psycopg.connect(**parameters)

    def scrub(self, text: str) -> str:
        """Mask the password in a driver's message."""
        return scrub(text, self.url)


class PoolSource:
    """The app's `psycopg_pool.ConnectionPool`."""

    schema = None

    def __init__(self, pool: "ConnectionPool[Any]") -> None:
        if not hasattr(pool, "conninfo") or inspect.iscoroutinefunction(pool.getconn):
            raise ConfigurationError(
                f"PostgresStore cannot use a {type(pool).__module__}.{type(pool).__qualname__}. Pass a URL or a "
                "psycopg_pool.ConnectionPool. That holds in an async app too: tickonce calls the store from its own "
                "threads, so it needs no async client."
            )
        self.pool = pool
        self.name = f"the PostgreSQL pool {pool.name!r}"

    def connect(self) -> Connection:
        """Open a connection as the pool would, but outside it: for the worker, and in a forked child."""
        conninfo, options = self._settings()
        parameters = {**_DEFAULTS, **conninfo_to_dict(conninfo), **options, "client_encoding": "UTF8"}
        connection: Connection = self.pool.connection_class.connect(**parameters)
        # It may set the role or the search path, and the pool has no public name for it.
        if configure := getattr(self.pool, "_configure", None):
            configure(connection)
        return connection

    def scrub(self, text: str) -> str:
        """Mask the password in a driver's message. Only a connection string can be quoted there."""
        return scrub(text, self.pool.conninfo) if isinstance(self.pool.conninfo, str) else text

    @property
    def url(self) -> str:
        """The pool's connection settings, as far as a URL can say them."""
        conninfo, options = self._settings()
        known = {option.keyword.decode() for option in psycopg.pq.Conninfo.get_defaults()}
        parameters = conninfo_to_dict(conninfo, **{name: options[name] for name in options.keys() & known})
        return f"postgresql://?{urlencode(parameters, quote_via=quote)}"

    def _settings(self) -> tuple[str, dict[str, Any]]:
        conninfo, options = self.pool.conninfo, self.pool.kwargs
        return conninfo() if callable(conninfo) else conninfo, (options() if callable(options) else options) or {}
