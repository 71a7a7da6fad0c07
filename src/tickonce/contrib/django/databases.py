"""An entry of `DATABASES`, as a store's URL."""

import os
from collections.abc import Mapping, Sequence
from ssl import SSLContext
from typing import Any, Final
from urllib.parse import quote, unquote, urlencode, urlsplit

from django.db import connections

from tickonce import ConfigurationError

# Django and psycopg read these from OPTIONS, and libpq would refuse them.
_NOT_FOR_LIBPQ: Final = {
    "assume_role",
    "cursor_factory",
    "isolation_level",
    "pool",
    "prepare_threshold",
    "row_factory",
    "server_side_binding",
}
_FIELDS: Final = ("USER", "PASSWORD", "HOST", "PORT", "NAME")
_MYSQL_SOCKETS: Final = ("/run/mysqld/mysqld.sock", "/var/lib/mysql/mysql.sock", "/tmp/mysql.sock")
_ADVICE: Final = 'Name a store in the settings, such as TICKONCE = {"store": "redis://localhost"}.'


def database_url(alias: str) -> str:
    """Return the URL of one of the project's databases."""
    if alias not in connections:
        raise ConfigurationError(f'TICKONCE["database"] is {alias!r}. Use one of DATABASES: {", ".join(connections)}.')
    database = connections[alias]
    if database.vendor == "postgresql":
        return postgres_url(database.settings_dict)
    if database.vendor == "mysql":
        return mysql_url(database.settings_dict, is_native=database.Database.__name__ == "MySQLdb")  # type: ignore[attr-defined]
    if database.vendor == "sqlite":
        return sqlite_url(database.settings_dict["NAME"])
    raise ConfigurationError(
        f"The database {alias!r} uses {database.settings_dict['ENGINE']}, not PostgreSQL, MySQL or SQLite. {_ADVICE}"
    )


def postgres_url(database: Mapping[str, Any]) -> str:
    """Return a URL that connects as Django does."""
    options = {name: value for name, value in database["OPTIONS"].items() if name not in _NOT_FOR_LIBPQ}
    options["role"] = database["OPTIONS"].get("assume_role")
    # As in Django, an entry's own fields win over its OPTIONS.
    fields = [database[field] or given for field in _FIELDS for given in [options.pop(field.lower(), None)]]
    return _url("postgresql", fields, options)


def mysql_url(database: Mapping[str, Any], *, is_native: bool) -> str:
    """The same for MySQL. `is_native` says that Django's driver is mysqlclient, and not PyMySQL in its place."""
    options = {name: value for name, value in database["OPTIONS"].items() if name not in ("conv", "cursorclass")}
    if isinstance(tls := options.get("ssl"), Mapping):
        options |= {f"ssl_{name.removeprefix('ssl_')}": value for name, value in tls.items()}
        # In both drivers, the dict asks for TLS only if no other option says whether to use it.
        options["ssl"] = None if options.get("ssl_mode") or options.get("ssl_disabled") else True
        if is_native and tls.get("ca") and "ssl_mode" not in options:  # that driver does not check the host's name
            options.setdefault("ssl_verify_cert", True)
    elif isinstance(tls, SSLContext):
        raise ConfigurationError(
            "The database's OPTIONS[\"ssl\"] is an SSLContext, which the worker's helper process cannot be given. "
            'Write it as a dict, such as {"ca": PATH}, or set TICKONCE["store"] to a URL with ssl_ca.'
        )
    # Here the OPTIONS win, as they do in a URL's query.
    user, password, host, port, name = (database[field] for field in _FIELDS)
    if host.startswith("/"):
        host, options = "", {"unix_socket": host} | options
    elif is_native and host in ("", "localhost") and not options.keys() & {"host", "read_default_file"}:
        sockets = (os.environ.get("MYSQL_UNIX_PORT", ""), *_MYSQL_SOCKETS)  # what "localhost" means to that driver
        options.setdefault("unix_socket", next(filter(os.path.exists, sockets), None))
    if ":" in host:
        host, options = "", {"host": host} | options
    return _url("mysql", [user, password, host, port, name], options)


def _url(scheme: str, fields: Sequence[object], options: Mapping[str, object]) -> str:
    user, password, host, port, name = (quote(str(field or ""), safe="") for field in fields)
    login = user + (password and f":{password}")
    query = urlencode({name: value for name, value in options.items() if value is not None}, quote_via=quote)
    return f"{scheme}://{login and f'{login}@'}{host}{port and f':{port}'}/{name}{query and f'?{query}'}"


def sqlite_url(name: str | os.PathLike[str]) -> str:
    """Return the URL of a file that is named by its path, or by a `file:` URI."""
    text = os.fspath(name)
    path = unquote(urlsplit(text).path) if text.startswith("file:") else text
    if path in ("", ":memory:") or "mode=memory" in text:
        raise ConfigurationError(f"The SQLite database {text!r} is no file, so processes cannot share it. {_ADVICE}")
    return f"sqlite:///{quote(os.path.abspath(path))}"
