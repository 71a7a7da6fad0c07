"""Turn other libraries' spellings of a PostgreSQL URL into libpq's."""

import re
from typing import Final
from urllib.parse import quote, unquote

_OWN_OPTIONS: Final = {"schema": "schema", "currentSchema": "schema", "role": "role"}
# Options that tune another client, or that a host adds for its own statistics. libpq would refuse them.
_FOREIGN_OPTIONS: Final = {
    *("async_fallback", "prepared_statement_cache_size", "statement_cache_size", "prepare_threshold"),  # SQLAlchemy
    *("pgbouncer", "connection_limit", "pool_timeout", "socket_timeout"),  # Prisma
    *("max_connection_lifetime", "max_idle_connection_lifetime"),
    *("supa", "workaround"),  # Supabase and Vercel
    *("conn_max_age", "conn_health_checks", "atomic_requests"),  # django-environ
}
# A value that is not listed is taken as an sslmode, which libpq then checks.
_TLS_OPTIONS: Final = {
    "ssl": {"true": "require", "false": "disable"},  # asyncpg and JDBC
    "sslaccept": {"strict": "verify-full", "accept_invalid_certs": ""},  # Prisma
}


def respell(url: str) -> tuple[str, dict[str, str]]:
    """Return the URL as libpq reads it, and its `schema` and `role`, which are tickonce's."""
    address, _, query = re.sub(r"^[\w+]+://", "postgresql://", url).partition("?")
    own: dict[str, str] = {}
    places: dict[str, list[str]] = {"host": [], "port": []}
    options, tls = [], []
    for option in filter(None, query.split("&")):
        name, _, value = option.partition("=")
        if name in _OWN_OPTIONS:
            own[_OWN_OPTIONS[name]] = unquote(value)
        elif name in places:
            places[name] += unquote(value).split(",")
        elif name in _TLS_OPTIONS:
            if mode := _TLS_OPTIONS[name].get(value, value):
                tls.append(f"sslmode={mode}")
        elif option == "sslmode=no-verify":  # node-postgres
            options.append("sslmode=require")
        elif name == "sslcert" and "sslaccept=" in query:  # Prisma means the authority's certificate
            options.append(f"sslrootcert={value}")
        elif name not in _FOREIGN_OPTIONS:
            options.append(option.replace("+", "%20") if name == "options" else option)
    if "sslmode=verify-full" in tls:  # the last value counts, and a weaker sslmode must not undo this one
        options.append("sslmode=verify-full")
    query = "&".join([*tls, *options, *_listed(places["host"], places["port"])])
    return f"{address}?{query}" if query else address, own


def _listed(hosts: list[str], ports: list[str]) -> list[str]:
    """SQLAlchemy repeats `host=a:5432`, where libpq takes one list of hosts and one of ports."""
    pairs = [re.fullmatch(r"([^:/@]*|\[.*\]):(\d+)", host) for host in hosts]
    if any(pairs):
        hosts = [pair[1].strip("[]") if pair else host for pair, host in zip(pairs, hosts, strict=True)]
        ports = [pair[2] if pair else "".join(ports[:1]) for pair in pairs]
    lists = {"host": hosts, "port": ports}
    return [f"{name}={quote(','.join(values), safe='')}" for name, values in lists.items() if values]
