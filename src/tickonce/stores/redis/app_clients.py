"""The app's own redis-py client: checking it, and reaching the same server without its connections."""

import inspect
from collections.abc import Callable
from copy import copy
from functools import partial
from typing import Any, Final, cast

from redis import Redis, RedisCluster, Sentinel
from redis.cluster import ClusterNode
from redis.connection import AbstractConnection, SSLConnection

from tickonce.errors import ConfigurationError
from tickonce.stores.redis.clients import MANY, TIMEOUT, Client, own_options

Settings = dict[str, Any]

_DRIVER_TIMEOUT: Final = inspect.signature(AbstractConnection.__init__).parameters["socket_timeout"].default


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
    if not getattr(getattr(client, "connection_pool", None), "is_master", True):
        raise ConfigurationError("This client is from Sentinel.slave_for(), so it leads to replicas. Use master_for().")
    return client


def twin_of(client: Any) -> Client:
    """Return a client with the same settings and a pool of its own, which the app cannot use up."""
    if isinstance(client, RedisCluster):
        cluster: Any = client
        nodes = [ClusterNode(node.host, node.port) for node in cluster.get_nodes()]  # type: ignore[no-untyped-call]
        settings = cluster.get_connection_kwargs() | {"redis_connect_func": cluster.user_on_connect_func}
        settings |= {"max_connections": MANY, "address_remap": cluster.nodes_manager.address_remap}
        settings.pop("db", None)  # `from_url` leaves this and the class, which only it accepts
        if settings.get("connection_class") is SSLConnection:
            del settings["connection_class"]
            settings["ssl"] = True
        return RedisCluster(startup_nodes=nodes, require_full_coverage=False, **settings)
    pool = copy(client.connection_pool)
    pool.max_connections = MANY
    pool.reset()
    return Redis.from_pool(pool)


def recipe_for(client: Any) -> Callable[[], Client] | None:
    """Return what makes a client like this one in another process, or None if connecting takes code of the app's."""
    given = client.get_connection_kwargs()
    if given.get("credential_provider") or given.get("ssl_ocsp_context"):
        return None
    if isinstance(client, RedisCluster):
        cluster: Any = client
        return partial(_of_cluster, [(node.host, node.port) for node in cluster.get_nodes()], _settings(client))
    if watchers := getattr(client.connection_pool, "sentinel_manager", None):
        each = [_place(watcher) | _settings(watcher) for watcher in watchers.sentinels]
        return partial(_through_sentinels, each, client.connection_pool.service_name, _settings(client))
    return partial(_of_one_server, _place(client) | _settings(client))


def _place(client: Any) -> Settings:
    given = client.get_connection_kwargs()
    if "path" in given:
        return {"unix_socket_path": given["path"]}
    return {name: given[name] for name in given.keys() & {"host", "port"}}


def _settings(client: Any) -> Settings:
    """The login, the database and every TLS setting."""
    given = client.get_connection_kwargs()
    settings = {name: given[name] for name in ("username", "password", "db") if given.get(name)}
    kind = given.get("connection_class") or getattr(
        getattr(client, "connection_pool", None), "connection_class", object
    )
    if given.get("ssl") or issubclass(kind, SSLConnection):
        settings |= {name: value for name, value in given.items() if name.startswith("ssl_")} | {"ssl": True}
    return settings


def _of_one_server(settings: Settings) -> Redis:
    return Redis(**own_options(), **settings)


def _of_cluster(places: list[tuple[str, int]], settings: Settings) -> RedisCluster:
    nodes = [ClusterNode(*place) for place in places]  # type: ignore[no-untyped-call]
    return RedisCluster(startup_nodes=nodes, require_full_coverage=False, **own_options(), **settings)


def _through_sentinels(each: list[Settings], service: str, settings: Settings) -> Redis:
    watchers = Sentinel([], **own_options(), **settings)
    watchers.sentinels = list(map(_of_one_server, each))  # their login and TLS may differ from the primary's
    return cast(Redis, watchers.master_for(service))
