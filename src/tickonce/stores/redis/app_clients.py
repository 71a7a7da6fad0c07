"""The app's own redis-py client: checking it, and reaching the same server without its connections."""

import inspect
from copy import copy
from ssl import VerifyMode
from typing import Any, Final
from urllib.parse import quote, urlencode

from redis import Redis, RedisCluster
from redis.cluster import ClusterNode
from redis.connection import AbstractConnection, SSLConnection

from tickonce.errors import ConfigurationError
from tickonce.stores.redis.clients import MANY, TIMEOUT, Client

_DRIVER_TIMEOUT: Final = inspect.signature(AbstractConnection.__init__).parameters["socket_timeout"].default
_TLS_OPTIONS: Final = ("ca_certs", "ca_path", "ca_data", "certfile", "keyfile", "password", "ciphers")


def check_client(client: object) -> Client:
    """Return the app's own client back, if a store can use it."""
    kind = f"{type(client).__module__}.{type(client).__qualname__}"  # its repr may hold a password
    if any(ancestor.__module__.startswith("redis.asyncio") for ancestor in type(client).__mro__):
        raise ConfigurationError(
            f"A {kind} is an async client, and tickonce talks to Redis from its own threads. "
            "Pass the URL, or a redis.Redis; async handlers work with both."
        )
    if not isinstance(client, Client):
        raise ConfigurationError(
            f"A {kind} is not a Redis client. Pass a URL, a redis.Redis, a redis.RedisCluster, "
            "or what Sentinel.master_for() gives."
        )
    if client.get_connection_kwargs().get("socket_timeout", _DRIVER_TIMEOUT) is None:
        raise ConfigurationError(
            f"This {kind} has no socket_timeout, so a silent server would hang the scheduler. "
            f"Create it with socket_timeout={TIMEOUT}, or pass the URL."
        )
    return client


def twin_of(client: Any) -> Client:
    """Return a client with the same settings and a pool of its own, which the app cannot use up."""
    if isinstance(client, RedisCluster):
        cluster: Any = client
        nodes = [ClusterNode(node.host, node.port) for node in cluster.get_nodes()]  # type: ignore[no-untyped-call]
        settings = cluster.get_connection_kwargs() | {"redis_connect_func": cluster.user_on_connect_func}
        settings |= {"max_connections": MANY, "address_remap": cluster.nodes_manager.address_remap}
        return RedisCluster(startup_nodes=nodes, require_full_coverage=False, **settings)
    pool = copy(client.connection_pool)
    pool.max_connections = MANY
    pool.reset()
    return Redis.from_pool(pool)


def url_of(client: Any) -> str | None:
    """Return the URL that reaches the same server, or None if logging in takes code of the app's."""
    settings = client.get_connection_kwargs()
    if settings.get("credential_provider"):
        return None
    pool = getattr(client, "connection_pool", None)
    options = {name: settings.get(name) for name in ("username", "password", "db")}
    kind = getattr(pool, "connection_class", object)
    if is_tls := bool(settings.get("ssl") or issubclass(kind, SSLConnection)):
        options |= {f"ssl_{name}": settings.get(f"ssl_{name}") for name in _TLS_OPTIONS}
        reqs = settings.get("ssl_cert_reqs", "required") or "none"  # a word, a constant of `ssl`'s, or None
        options["ssl_cert_reqs"] = reqs if isinstance(reqs, str) else VerifyMode(reqs).name
        if reqs != "none" and "ssl_check_hostname" in settings:
            options["ssl_check_hostname"] = str(bool(settings["ssl_check_hostname"]))
    if pool is None:
        address = "+cluster://" + ",".join(_place(vars(node)) for node in client.get_nodes())
    elif watchers := getattr(pool, "sentinel_manager", None):
        places = ",".join(_place(each.get_connection_kwargs()) for each in watchers.sentinels)
        options |= {f"sentinel_{name}": watchers.sentinel_kwargs.get(name) for name in ("username", "password")}
        address = f"+sentinel://{places}/{quote(pool.service_name, safe='')}"
    else:
        address = f"+unix://{quote(settings['path'])}" if settings.get("path") else f"://{_place(settings)}"
    return f"redis{'s' * is_tls}{address}?{urlencode({name: value for name, value in options.items() if value})}"


def _place(settings: dict[str, Any]) -> str:
    host = settings.get("host", "localhost")
    return f"{f'[{host}]' if ':' in host else host}:{settings.get('port', 6379)}"
