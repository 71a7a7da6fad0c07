"""Turn a URL or a client into a store, and keep a URL's passwords out of messages."""

import os
import re
from collections.abc import Callable
from importlib import import_module
from typing import Final, cast
from urllib.parse import quote, quote_plus, unquote, unquote_plus

from tickonce.errors import ConfigurationError
from tickonce.stores.contract import Store

STORE_MODULES: Final = {
    "MemoryStore": "memory",
    "SQLiteStore": "sqlite",
    "PostgresStore": "postgres",
    "MySQLStore": "mysql",
    "RedisStore": "redis",
    "MongoStore": "mongodb",
}
"""Each built-in store's module. Where it needs a driver, the extra has the same name."""

_SCHEMES: Final = {
    r"memory": "MemoryStore",
    r"sqlite(\+pysqlite|\+aiosqlite)?": "SQLiteStore",
    r"(postgres|postgresql|postgis|pgsql|psql|timescale|timescalegis|timescaledb)(\+\w+)?": "PostgresStore",
    r"(mysql|mysql2|mysqlgis|mariadb)(\+\w+)?": "MySQLStore",
    r"(redis|valkey)s?(\+unix|\+socket|\+sentinel|\+cluster)?|unix": "RedisStore",
    r"mongodb(\+srv)?": "MongoStore",
}
_CLIENT_PACKAGES: Final = {
    "psycopg": "PostgresStore",
    "psycopg_pool": "PostgresStore",
    "psycopg2": "PostgresStore",
    "asyncpg": "PostgresStore",
    "redis": "RedisStore",
    "pymongo": "MongoStore",
    "motor": "MongoStore",
}
_OTHER_PACKAGES: Final = {"bson": "MongoStore", "pymysql": "MySQLStore"}
_EXAMPLES: Final = "sqlite:///jobs.db, postgresql://host/db, mysql://host/db, redis://host or mongodb://host/db"
_MASK: Final = "***"

# A value runs to the next option rather than the next "&" or space, since people leave those unescaped.
_SECRET_OPTION: Final = (
    r"(?is)(?:password|passphrase|passwd|pwd|secret|token)\s*=\s*('(?:\\.|[^'])*'|.+?(?=[&\s]\w+=|\Z))"
)
# Node's drivers take an object, as in ssl={"passphrase":"..."}, which may hold a private key too.
_SECRET_IN_JSON: Final = r"(?is)(?:password|passphrase|key|pfx)(?:['\"\s+]|%2[027])*(?::|%3A)(.+?(?=&\w+=|\Z))"


def open_store(value: object, *, create: bool = True) -> Store:
    """Return the store for a URL, for the app's own client or pool, or a `Store` as it is. Nothing connects yet.

    Readers pass `create=False`, so that a mistyped path or database name is an error and not a new, empty store.
    """
    if isinstance(value, Store):
        return value
    if not isinstance(value, str):
        return store_class(_name_for_client(value))(value)
    url = value.strip()
    name = _name_for_url(url)
    if name == "MemoryStore":
        return store_class(name)()
    if name == "SQLiteStore":
        return store_class(name)(_sqlite_path(url, create), create=create)
    if name == "RedisStore":  # which has nothing to set up
        return store_class(name)(url)
    return store_class(name)(url, create=create)


def store_class(name: str) -> Callable[..., Store]:
    """Import a built-in store, naming the extra to install if its driver is missing."""
    module = STORE_MODULES[name]
    try:
        return cast("Callable[..., Store]", getattr(import_module(f"tickonce.stores.{module}"), name))
    except ModuleNotFoundError as error:
        if (_CLIENT_PACKAGES | _OTHER_PACKAGES).get((error.name or "").partition(".")[0]) != name:
            raise
        raise ConfigurationError(
            f"{name} needs the {error.name} package. Install it with: pip install 'tickonce[{module}]'"
        ) from None


def _name_for_url(url: str) -> str:
    scheme, separator, _ = url.partition("://")
    for pattern, name in _SCHEMES.items():
        if separator and re.fullmatch(pattern, scheme):
            return name
    raise ConfigurationError(f"{redact(url)!r} is not the URL of a store. Use one like {_EXAMPLES}.")


def _name_for_client(client: object) -> str:
    for ancestor in type(client).__mro__:
        if name := _CLIENT_PACKAGES.get(ancestor.__module__.partition(".")[0]):
            return name
    # Only the type is shown: a client's repr may hold a password.
    raise ConfigurationError(
        f"A {type(client).__module__}.{type(client).__qualname__} cannot be used as a store. Pass a URL as text "
        f"({_EXAMPLES}), a psycopg pool, a redis client, a pymongo database or a tickonce.stores.Store."
    )


def _sqlite_path(url: str, create: bool) -> str:
    host, _, rest = url.partition("://")[2].partition("/")
    path = unquote(rest.partition("?")[0])  # what follows "?" is meant for SQLAlchemy
    if host or not path:
        raise ConfigurationError(
            f"{redact(url)!r} names no file. Write sqlite:///jobs.db for a relative path, or "
            "sqlite:////var/lib/app/jobs.db, with four slashes, for an absolute one."
        )
    if not create and not os.path.isfile(os.path.expanduser(path)):
        raise ConfigurationError(
            f"There is no SQLite file at {os.path.abspath(path)}. Check the path, or start a worker to create it."
        )
    return path


def redact(url: str) -> str:
    """Return the URL with its passwords masked. It need not be well formed: in doubt, more is masked."""
    shown = []
    position = 0
    for start, end in sorted(_secret_spans(url)):
        if start >= position:
            shown += [url[position:start], _MASK]
        position = max(position, end)
    return "".join(shown) + url[position:]


def scrub(text: str, url: str) -> str:
    """Return the text, such as a driver's error message, with the URL's passwords masked in every spelling."""
    spellings = set()
    for start, end in _secret_spans(url):
        raw = url[start:end]
        for plain in (raw, raw.strip("'"), unquote(raw), unquote_plus(raw)):
            encoded = plain.encode(errors="replace")
            spellings |= {plain, quote(encoded, safe=""), quote_plus(encoded), repr(plain)[1:-1]}
        # A driver that splits the URL at an unescaped character quotes the pieces as a host, port or database.
        spellings.update(re.split(r"[@/?#:&=,\[\]\s]", raw), re.split(r"[@/?#:&=,\[\]\s]", unquote(raw)))
    patterns = [
        # A short password is masked only as a whole word, or no message would stay readable.
        re.escape(spelling) if len(spelling) >= 6 else rf"(?<![^\W_]){re.escape(spelling)}(?![^\W_])"
        for spelling in sorted(spellings - {""}, key=len, reverse=True)
    ]
    return re.sub("|".join(patterns), _MASK, text, flags=re.IGNORECASE) if patterns else text


def _secret_spans(url: str) -> list[tuple[int, int]]:
    spans = [option.span(1) for option in re.finditer(_SECRET_OPTION, url)]
    if brace := re.search(r"(?i)=(\{|%7B)", url):
        spans += [member.span(1) for member in re.compile(_SECRET_IN_JSON).finditer(url, brace.end())]
    scheme = re.match(r"\s*[\w+.:-]*?:/+", url)
    start = scheme.end() if scheme else 0
    end = url.rfind("@")
    colon = url.find(":", start, max(end, 0))
    if 0 <= colon < end - 1:
        spans.append((colon + 1, end))
    elif colon < 0 and url.lstrip().startswith(("redis", "valkey")):
        end = url.rfind("@", 0, spans[0][0] if spans else None)
        if start < end:
            spans.append((start, end))  # redis-cli reads a lone name as the password
    return spans
