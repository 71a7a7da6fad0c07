"""Make a redis-py client from a URL."""

import inspect
import os
import re
from typing import Any, Final, cast
from urllib.parse import unquote, urlsplit

from redis import Redis, RedisCluster, Sentinel
from redis.backoff import NoBackoff
from redis.cluster import ClusterNode
from redis.connection import parse_url, to_bool
from redis.retry import Retry

from tickonce.errors import ConfigurationError
from tickonce.stores.urls import redact

Client = Redis | RedisCluster

TIMEOUT: Final = 5
"""Seconds to wait for a connection or a reply, unless the URL sets `socket_timeout` or `socket_connect_timeout`."""

MANY: Final = 10_000

_URL: Final = re.compile(
    r"(?:(?:redis|valkey)(?P<tls>s)?(?:\+(?P<topology>unix|socket|sentinel|cluster))?|(?P<unix>unix))://(?P<rest>.*)",
    re.DOTALL,
)
_FORMS: Final = (
    "redis://:password@host:6379/0 (rediss:// for TLS), unix:///path/redis.sock, redis+cluster://host:6379 or "
    "redis+sentinel://host:26379,host:26379/service/0, with special characters in the password percent-encoded"
)
_PARAMETERS: Final = inspect.signature(Redis).parameters
_PATHS: Final = {"ssl_ca_certs", "ssl_ca_path", "ssl_certfile", "ssl_keyfile"}
_NUMBERS: Final = {"db", "protocol", "ssl_min_version"}
_TEXTS: Final = {
    *("username", "password", "sentinel_username", "sentinel_password", "client_name", "lib_name", "lib_version"),
    *("encoding", "encoding_errors", "ssl_password", "ssl_ca_data", "ssl_ciphers"),
}
_OPTIONS: Final = {*_PARAMETERS, "sentinel_username", "sentinel_password"} - {"host", "port"}


def own_options() -> dict[str, Any]:
    """What the store's own clients start from."""
    return {
        "protocol": 2,  # Redis 5 speaks no other
        "socket_timeout": TIMEOUT,
        "socket_connect_timeout": TIMEOUT,
        "max_connections": MANY,  # one for each calling thread: the pool raises rather than waits
        "retry": Retry(NoBackoff(), 0),  # the caller retries
    }


class Address:
    """A Redis URL, checked and taken apart."""

    def __init__(self, url: str) -> None:
        self._cluster_nodes: list[tuple[str, int]] = []
        problem = None
        try:
            self._parse(url)
        except _Unusable as error:
            problem = str(error)
        except ValueError:  # its text may quote a piece of the password
            problem = "a host, port, database number or option is malformed"
        if problem:
            raise ConfigurationError(f"{redact(url)!r} is not a usable Redis URL: {problem}. Write {_FORMS}.")

    def _parse(self, url: str) -> None:
        match = _URL.fullmatch(url)
        if not match:
            raise _Unusable("its scheme is unknown")
        self.topology: str = (match["topology"] or match["unix"] or "standalone").replace("socket", "unix")
        self._tls = bool(match["tls"])
        parts = urlsplit(f"//{match['rest']}")
        login, _, hosts = parts.netloc.rpartition("@")
        if parts.fragment or "@" in parts.query.partition("=")[0]:
            raise _Unusable("it has a bare # or ?")
        if login and ":" not in login:  # clients disagree on whether this is a user or a password
            raise _Unusable("a colon must come before the password")
        default_port = 26379 if self.topology == "sentinel" else 6379
        nodes = [urlsplit(f"//{host}") for host in hosts.split(",")]
        self._nodes = [(node.hostname or "localhost", node.port or default_port) for node in nodes]

        given: dict[str, Any] = parse_url(f"redis://{login}@?{parts.query}")  # type: ignore[no-untyped-call]
        if "virtual_host" in given:  # Celery's name for it
            given["db"] = given.pop("virtual_host")
        if unknown := given.keys() - _OPTIONS:
            raise _Unusable(
                "it has an option that redis-py does not know" if "@" in url else f"{min(unknown)!r} is not an option"
            )
        if not self._tls and any(name.startswith("ssl_") for name in given):
            raise _Unusable("it has TLS options, but its scheme does not ask for TLS")
        _convert(given)
        self._sentinel_login = {name: given.pop(f"sentinel_{name}", None) for name in ("username", "password")}

        self._path, database = unquote(parts.path), parts.path.strip("/")
        if self.topology == "unix":
            database = ""
            if hosts or not self._path or self._tls:
                raise _Unusable("a Unix socket takes an absolute path, with no host and no TLS")
        elif self.topology == "sentinel":
            service, _, database = database.partition("/")
            self._path = unquote(service)
            if not service:
                raise _Unusable("it does not name the Sentinel service")
        elif self.topology == "standalone" and len(nodes) > 1:
            raise _Unusable("only Sentinel and Cluster URLs list several hosts")
        self.database = int(given.pop("db", database or 0))
        if self.topology == "cluster" and self.database:
            raise _Unusable("a Cluster has only database 0")

        self._options = own_options()
        if self.topology != "unix":
            self._options["socket_keepalive"] = True
        if self._tls:
            self._options |= {"ssl": True, "ssl_check_hostname": given.get("ssl_cert_reqs") != "none"}
        self._options |= given

    @property
    def is_plain(self) -> bool:
        """Whether its client's pool only keeps connections: it follows no failover or notice, and has no limit."""
        options = self._options
        return self.topology != "sentinel" and options["protocol"] == 2 and options["max_connections"] == MANY

    def open(self) -> Client:
        """Return a new client. Only a Cluster's connects at once."""
        if self.topology == "cluster" or self._cluster_nodes:
            return self.open_cluster()
        if self.topology == "sentinel":
            watchers = Sentinel(self._nodes, sentinel_kwargs=self._options | self._sentinel_login, **self._options)
            return cast(Redis, watchers.master_for(self._path, db=self.database))
        if self.topology == "unix":
            return Redis(unix_socket_path=self._path, db=self.database, **self._options)
        return Redis(*self._nodes[0], db=self.database, **self._options)

    def open_cluster(self) -> RedisCluster:
        """Return a new client for the Cluster that these hosts belong to."""
        if self.database:
            raise ConfigurationError(f"The URL names database {self.database} of a Redis Cluster. Use database 0.")
        seeds = dict.fromkeys(self._nodes + self._cluster_nodes)  # the URL's hosts may be down by now
        nodes = [ClusterNode(host, port) for host, port in seeds]  # type: ignore[no-untyped-call]
        client: Any = RedisCluster(startup_nodes=nodes, require_full_coverage=False, **self._options)
        self._cluster_nodes = [(node.host, node.port) for node in client.get_nodes()]
        return cast(RedisCluster, client)


class _Unusable(Exception):
    """Says what is wrong with a URL, in words that quote no secret."""


def _convert(given: dict[str, Any]) -> None:
    """redis-py passes most options on as text, and a wrong one would then fail each connection, like an outage."""
    for name, value in given.items():
        if not isinstance(value, str) or name in _TEXTS:
            continue
        if name == "ssl_cert_reqs":  # also as Celery spells it
            given[name] = value.lower().removeprefix("ssl.").removeprefix("cert_")
            if given[name] not in ("none", "optional", "required"):
                raise _Unusable("ssl_cert_reqs is not none, optional or required")
        elif name in _PATHS:
            if not os.path.exists(value):
                raise _Unusable(f"{name} names a file that does not exist")
        elif isinstance(_PARAMETERS[name].default, bool):
            given[name] = to_bool(value)  # type: ignore[no-untyped-call]
        elif name in _NUMBERS:
            given[name] = int(value)
        else:
            raise _Unusable(f"{name} cannot be given as text; pass a redis.Redis that has it")
    if given.get("protocol", 2) not in (2, 3):
        raise _Unusable("protocol is neither 2 nor 3")
    if any(given.get(name, 1) <= 0 for name in ("socket_timeout", "socket_connect_timeout", "max_connections")):
        raise _Unusable("a timeout or max_connections is not above 0")


def disconnect(client: Client) -> None:
    """Close a client that `Address` opened, and its connections to the Sentinels."""
    client.close()
    if isinstance(client, Redis) and (watchers := getattr(client.connection_pool, "sentinel_manager", None)):
        for watcher in watchers.sentinels:
            watcher.close()
