"""A MySQL URL, in the spellings of SQLAlchemy's drivers and of hosts, as PyMySQL's arguments."""

import ssl
from typing import Any, Final
from urllib.parse import unquote, urlsplit

from tickonce.errors import ConfigurationError
from tickonce.stores.urls import redact, scrub
from tickonce.values.checks import suggest

CONNECT_TIMEOUT: Final = 5

_PASSED_ON: Final = {"user", "password", "host", "database", "unix_socket", "read_default_file", "read_default_group"}
_TLS_FILES: Final = {"ssl_ca", "ssl_capath", "ssl_cert", "ssl_key", "ssl_key_password", "ssl_cipher"}
_TLS_MODES: Final = ("DISABLED", "PREFERRED", "REQUIRED", "VERIFY_CA", "VERIFY_IDENTITY")
_TLS_FLAGS: Final = {"ssl", "ssl_disabled", "ssl_verify_cert", "ssl_verify_identity"}
_KNOWN: Final = _PASSED_ON | _TLS_FILES | _TLS_FLAGS | {"port", "connect_timeout", "ssl_mode", "sslaccept"}
_ALIASES: Final = {
    "db": "database",
    "passwd": "password",
    "socket": "unix_socket",
    "sslmode": "ssl_mode",
    "ssl_check_hostname": "ssl_verify_identity",
    "connection_timeout": "connect_timeout",
}
# These tune the app's own sessions or pool. The store sets up its sessions itself.
IGNORED: Final = {
    *("charset", "collation", "use_unicode", "binary_prefix", "init_command", "sql_mode", "autocommit", "client_flag"),
    *("read_timeout", "write_timeout", "local_infile", "compress", "max_allowed_packet", "program_name", "auth_plugin"),
    *("multi_statements", "buffered", "use_pure", "raise_on_warnings", "async_fallback", "isolation_level"),
    *("reconnect", "connection_limit", "pool_timeout", "socket_timeout", "pool_size", "pool_name"),
}


class _Unusable(Exception):
    """Says what is wrong with a URL."""


class Address:
    """A URL, checked and taken apart."""

    def __init__(self, url: str) -> None:
        self.url = url
        self.name = redact(url)
        try:
            self._parse(url)
        except _Unusable as error:
            problem = scrub(str(error), url)
        except ValueError:  # its text may quote a piece of the password
            problem = "its host, port or connect_timeout is malformed."
        else:
            return
        raise ConfigurationError(
            f"{self.name!r} is not a usable MySQL URL: {problem} Write mysql://user:password@host:3306/database, "
            "with any of @ / ? # % in the password percent-encoded."
        )

    def _parse(self, url: str) -> None:
        parts = urlsplit(f"//{url.partition('://')[2]}")
        if parts.fragment or "@" in parts.path + parts.query.partition("=")[0]:
            raise _Unusable("it has a bare #, / or ?.")
        own = {"user": parts.username, "password": parts.password, "host": parts.hostname, "database": parts.path[1:]}
        given = {name: unquote(value) for name, value in own.items() if value}
        for name, _, value in (option.partition("=") for option in filter(None, parts.query.split("&"))):
            plain = name.replace("-", "_").lower()
            if (plain := _ALIASES.get(plain, plain)) in _KNOWN:
                given[plain] = unquote(value)
            elif plain not in IGNORED:
                raise _Unusable(f"{name!r} is not an option.{suggest(plain, sorted(_KNOWN))}")
        if "," in given.get("host", ""):
            raise _Unusable("it lists several hosts. Name the one that leads to the primary.")
        if not given.get("database") and not given.keys() & {"read_default_file", "read_default_group"}:
            raise _Unusable("it names no database.")
        self._arguments: dict[str, Any] = {name: given[name] for name in given.keys() & _PASSED_ON}
        if "password" in given:  # PyMySQL would use Latin-1, unlike every other client
            self._arguments["password"] = given["password"].encode()
        self._arguments["port"] = int(given.get("port") or parts.port or 0)
        self.timeout = float(given.get("connect_timeout", CONNECT_TIMEOUT))
        if not 0 < self.timeout <= 3600 or not 0 <= self._arguments["port"] < 2**16:
            raise ValueError
        self._files = {name: given[name] for name in given.keys() & _TLS_FILES}
        self._tls = _tls_mode(given)

    @property
    def needs_tls(self) -> bool:
        return self._tls not in ("DISABLED", "PREFERRED")

    def arguments(self) -> dict[str, Any]:
        tls = {"ssl": self._context()} if self.needs_tls else {"ssl_disabled": self._tls == "DISABLED"}
        return {**self._arguments, **tls, "connect_timeout": self.timeout}

    def _context(self) -> ssl.SSLContext:
        files = self._files
        try:
            context = ssl.create_default_context(cafile=files.get("ssl_ca"), capath=files.get("ssl_capath"))
            if "ssl_cert" in files:
                context.load_cert_chain(files["ssl_cert"], files.get("ssl_key"), files.get("ssl_key_password", ""))
            if "ssl_cipher" in files:
                context.set_ciphers(files["ssl_cipher"])
        except OSError as error:
            named = ", ".join(sorted(files))
            raise ConfigurationError(f"{self.name!r} cannot be used: {error}. Check its {named}.") from None
        context.verify_flags &= ~ssl.VERIFY_X509_STRICT  # which the certificates that MySQL makes for itself fail
        context.check_hostname = self._tls == "VERIFY_IDENTITY"
        context.verify_mode = ssl.CERT_NONE if self._tls == "REQUIRED" else ssl.CERT_REQUIRED
        return context


def _tls_mode(given: dict[str, str]) -> str:
    flags = {name: _flag(name, given[name]) for name in given.keys() & _TLS_FLAGS}
    if mode := given.get("ssl_mode"):
        if mode.upper() not in _TLS_MODES:
            raise _Unusable(f"ssl_mode={mode} is none of {', '.join(_TLS_MODES)}.")
        return mode.upper()
    if accept := given.get("sslaccept"):
        return "REQUIRED" if accept == "accept_invalid_certs" else "VERIFY_IDENTITY"
    if flags.get("ssl_disabled") or flags.get("ssl") is False:
        return "DISABLED"
    has_authority = bool(given.keys() & {"ssl_ca", "ssl_capath"})
    if flags.get("ssl_verify_identity", has_authority and "ssl_verify_cert" not in flags):
        return "VERIFY_IDENTITY"
    if flags.get("ssl_verify_cert", has_authority):
        return "VERIFY_CA"
    return "REQUIRED" if flags.get("ssl") or given.keys() & _TLS_FILES else "PREFERRED"


def _flag(name: str, value: str) -> bool:
    if value.lower() not in ("true", "1", "yes", "on", "false", "0", "no", "off"):
        raise _Unusable(f"{name}={value} is neither true nor false.")
    return value.lower() in ("true", "1", "yes", "on")
