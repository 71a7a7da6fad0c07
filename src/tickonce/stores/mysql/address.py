"""A MySQL URL, in the spellings of SQLAlchemy's drivers and of hosts, as PyMySQL's arguments."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, Final
from urllib.parse import unquote, urlsplit

from tickonce.errors import ConfigurationError
from tickonce.stores.mysql import tls
from tickonce.stores.mysql.option_files import read_options
from tickonce.stores.mysql.tls import Unusable
from tickonce.stores.urls import redact, scrub
from tickonce.values.checks import suggest

CONNECT_TIMEOUT: Final = 5

_PASSED_ON: Final = {"user", "password", "host", "database", "unix_socket", "bind_address"}
_NAMING_A_FILE: Final = {"read_default_file", "read_default_group"}
_KNOWN: Final = _PASSED_ON | _NAMING_A_FILE | tls.OPTIONS | {"port", "connect_timeout"}
_ALIASES: Final = {
    "db": "database",
    "passwd": "password",
    "socket": "unix_socket",
    "connection_timeout": "connect_timeout",
    **tls.ALIASES,
}
# These tune the app's own sessions or pool. The store sets up its sessions itself.
IGNORED: Final = {
    *("charset", "collation", "use_unicode", "binary_prefix", "init_command", "sql_mode", "autocommit", "client_flag"),
    *("read_timeout", "write_timeout", "local_infile", "compress", "max_allowed_packet", "program_name", "auth_plugin"),
    *("multi_statements", "buffered", "use_pure", "raise_on_warnings", "async_fallback", "isolation_level"),
    *("reconnect", "connection_limit", "pool_timeout", "socket_timeout", "pool_size", "pool_name"),
    *("allowpublickeyretrieval", "servertimezone", "characterencoding", "useunicode", "parsetime", "timezone"),
}


class Address:
    """A URL, checked and taken apart. Its option file is read for each connection."""

    def __init__(self, url: str) -> None:
        self.url = url
        self.name = redact(url)
        form = " Write mysql://user:password@host:3306/database, with any of @ / ? # % in the password percent-encoded."
        with self._explaining("is not a usable MySQL URL", form):
            self._given = _parse(url)
            self.timeout = float(self._given.get("connect_timeout", CONNECT_TIMEOUT))
            if not 0 < self.timeout <= 3600:
                raise ValueError
            _port(self._given)
            self._own_mode = tls.mode_of(self._given)

    def arguments(self) -> dict[str, Any]:
        """They have `ssl` if the connection must use TLS."""
        with self._explaining("cannot be used"):
            given = tls.combine([*_from_option_file(self._given).items(), *self._given.items()])
            arguments: dict[str, Any] = {name: given[name] for name in given.keys() & _PASSED_ON}
            if "password" in given:  # PyMySQL would use Latin-1, unlike every other client
                arguments["password"] = given["password"].encode(errors="surrogateescape")
            mode = tls.mode_of(given)
            if (strictest := max(mode, self._own_mode)) >= tls.Mode.REQUIRED:
                arguments["ssl"] = tls.context_for(given, strictest)
            else:
                arguments["ssl_disabled"] = mode is tls.Mode.DISABLED
            return arguments | {"port": _port(given), "connect_timeout": self.timeout}

    @contextmanager
    def _explaining(self, verdict: str, advice: str = "") -> Iterator[None]:
        try:
            yield
        except (Unusable, ValueError) as error:
            # A ValueError's text may quote a piece of the password.
            problem = str(error) if isinstance(error, Unusable) else "its host, port or connect_timeout is malformed."
            failure = ConfigurationError(f"{self.name!r} {verdict}: {scrub(problem, self.url)}{advice}")
            try:
                raise failure from None
            finally:
                failure.__context__ = None


def _parse(url: str) -> dict[str, str]:
    parts = urlsplit(f"//{url.partition('://')[2]}")
    if parts.fragment or "@" in parts.path + parts.query.partition("=")[0]:
        raise Unusable("it has a bare #, / or ?.")
    own = {"user": parts.username, "password": parts.password, "host": parts.hostname, "database": parts.path[1:]}
    options = [(name, unquote(str(value))) for name, value in (own | {"port": parts.port}).items() if value]
    for name, value in _options(parts.query):
        if (plain := _plain(name)) in _KNOWN:
            options.append((plain, value))
        elif plain not in IGNORED:
            raise Unusable(f"{name!r} is not an option.{suggest(plain, sorted(_KNOWN))}")
    given = tls.combine(options)
    if "," in given.get("host", ""):
        raise Unusable("it lists several hosts. Name the one that leads to the primary.")
    if not given.get("database") and not given.keys() & _NAMING_A_FILE:
        raise Unusable("it names no database.")
    return given


def _options(query: str) -> Iterator[tuple[str, str]]:
    for option in filter(None, query.split("&")):
        name, _, value = map(unquote, option.partition("="))
        if name == "ssl" and value.startswith("{"):
            yield from tls.spread(value)
        else:
            yield name, value


def _plain(name: str) -> str:
    name = name.replace("-", "_").lower()
    return _ALIASES.get(name, name)


def _port(given: dict[str, str]) -> int:
    if not 0 <= (port := int(given.get("port") or 0)) < 2**16:
        raise ValueError
    return port


def _from_option_file(given: dict[str, str]) -> dict[str, str]:
    if not given.keys() & _NAMING_A_FILE:
        return {}
    try:
        written = read_options(given.get("read_default_file"), given.get("read_default_group"))
    except OSError as error:
        raise Unusable(f"its option file cannot be read: {error}.") from None
    options = tls.combine((_plain(name), value) for name, value in written.items())
    if unmet := [name for name in options if name.startswith(("ssl", "tls")) and name not in _KNOWN]:
        raise Unusable(f"its option file has {unmet[0]}, which tickonce cannot honour. Remove it, or use another file.")
    # The file's socket is for the local server. PyMySQL would use it whatever the host is.
    if (options | given).get("host", "localhost") != "localhost" or options.get("protocol", "").lower() == "tcp":
        options.pop("unix_socket", None)
    return options
