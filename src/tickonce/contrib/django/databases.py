"""An entry of `DATABASES`, as a store's URL."""

import os
from collections.abc import Mapping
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
_ADVICE: Final = 'Name a store in the settings, such as TICKONCE = {"store": "redis://localhost"}.'


def database_url(alias: str) -> str:
    """Return the URL of one of the project's databases."""
    if alias not in connections:
        raise ConfigurationError(f'TICKONCE["database"] is {alias!r}. Use one of DATABASES: {", ".join(connections)}.')
    database = connections[alias]
    if database.vendor == "postgresql":
        return postgres_url(database.settings_dict)
    if database.vendor == "sqlite":
        return sqlite_url(database.settings_dict["NAME"])
    raise ConfigurationError(
        f"The database {alias!r} uses {database.settings_dict['ENGINE']}, not PostgreSQL or SQLite. {_ADVICE}"
    )


def postgres_url(database: Mapping[str, Any]) -> str:
    """Return a URL that connects as Django does."""
    options = {name: value for name, value in database["OPTIONS"].items() if name not in _NOT_FOR_LIBPQ}
    if role := database["OPTIONS"].get("assume_role"):
        escaped = role.replace("\\", "\\\\").replace(" ", "\\ ")
        options["options"] = f"{options.get('options', '')} -c role={escaped}".strip()
    # As in Django, an entry's own fields win over its OPTIONS.
    user, password, host, port, name = (
        quote(str(database[field] or given or ""), safe="")
        for field in ("USER", "PASSWORD", "HOST", "PORT", "NAME")
        for given in [options.pop(field.lower(), None)]
    )
    login = user + (password and f":{password}")
    query = urlencode({name: value for name, value in options.items() if value is not None}, quote_via=quote)
    return f"postgresql://{login and f'{login}@'}{host}{port and f':{port}'}/{name}{query and f'?{query}'}"


def sqlite_url(name: str | os.PathLike[str]) -> str:
    """Return the URL of a file that is named by its path, or by a `file:` URI."""
    text = os.fspath(name)
    path = unquote(urlsplit(text).path) if text.startswith("file:") else text
    if path in ("", ":memory:") or "mode=memory" in text:
        raise ConfigurationError(f"The SQLite database {text!r} is no file, so processes cannot share it. {_ADVICE}")
    return f"sqlite:///{quote(os.path.abspath(path))}"
