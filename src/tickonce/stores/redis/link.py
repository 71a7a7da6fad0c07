"""A store's way to its server: it connects, runs scripts, and turns the driver's errors into ours."""

import re
from collections.abc import Callable
from contextlib import suppress
from functools import cache, partial
from threading import Lock, Thread
from typing import Any, Final, Literal, TypeVar

from redis import Redis, exceptions
from redis.utils import str_if_bytes

from tickonce.errors import ConfigurationError, IncompatibleStore, StoreError, StoreUnavailable
from tickonce.stores.redis import scripts
from tickonce.stores.redis.app_clients import check_client, recipe_for, twin_of
from tickonce.stores.redis.clients import Address, Client, disconnect
from tickonce.stores.redis.layout import key_prefix, pack
from tickonce.stores.redis.scripts import RAW, DirectSender, Sender
from tickonce.stores.support import after_fork, caller, notice_fork
from tickonce.stores.urls import redact, scrub
from tickonce.values.threads import is_main_thread

Result = TypeVar("Result")

_Owner = Literal["app", "main thread", "other threads"]
"""Whose client it is. The main thread has its own, since a signal's exception there can leave one broken."""

REPLICA_WAIT: Final = 500

_DRIVER_ERRORS: Final = (exceptions.RedisError, exceptions.RedisClusterException, OSError)

# Errors are told apart by their text: their class depends on the versions of the server and the driver, on whether
# a script raised them, and on whether a Sentinel or Cluster client wrapped them.
_WRONG_LOGIN: Final = re.compile(r"(?i)Authentication(Wrong\w+|Error)|WRONGPASS|NOAUTH|invalid (username-)?password")
_CLIENT_REPR: Final = re.compile(r"<redis\.client\..*?> - ")  # Sentinel lists these, with every setting
_REPLICA: Final = re.compile(r"read.only (replica|slave)")
_PASSING: Final = re.compile(
    r"\b(BUSY|OOM|MISCONF|NOREPLICAS|MASTERDOWN|CLUSTERDOWN|TRYAGAIN)\b|maxmemory|non local key"
)


@cache
def _keys(namespace: str, may_overfill: bool) -> tuple[bytes, ...]:
    """Return the number of a script's keys, and then those."""
    # The second key never exists. While a Cluster moves the slot, that makes it refuse the script as a whole,
    # rather than midway, at a key that has already moved.
    # namespace.lua says what a third key is for.
    prefix = key_prefix(namespace).encode()
    return b"%d" % (2 + may_overfill), prefix + b"meta", *[prefix + b"absent"] * (1 + may_overfill)


class Link:
    """Holds the client, which it makes at first use unless the app gave its own."""

    def __init__(self, url_or_client: object) -> None:
        self._source: Address | Client
        if isinstance(url_or_client, str):
            self._source = Address(url_or_client)
            self._secrets = url_or_client
            self.name = redact(url_or_client)
            self.database = self._source.database
        else:
            self._source = check_client(url_or_client)
            settings = self._source.get_connection_kwargs()
            self._secrets = f"password={settings.get('password') or ''}"
            place = f"{settings['host']}:{settings.get('port')}" if "host" in settings else settings.get("path")
            service = getattr(settings.get("connection_pool"), "service_name", None)
            self.name = f"Sentinel service {service!r}" if service else place or "the address in the app's client"
            self.database = int(settings.get("db") or 0)
        self._was_primary = False
        self._senders: dict[_Owner, Sender] = {}
        self._lock = Lock()
        self._inherited: list[Sender] = []
        after_fork(self, Link._start_afresh)

    def _start_afresh(self) -> None:
        # Collecting the parent's client would take its pool's lock, which a thread may have held at the fork.
        self._inherited += self._senders.values()
        self._senders = {}
        self._lock = Lock()

    def run(self, script: str, namespace: str | None, arguments: tuple[object, ...], *binaries: bytes) -> Any:
        """Run a script on a namespace, and return its reply with all text left as bytes."""
        keys = (b"0",) if namespace is None else _keys(namespace, caller.get() != "app")
        return self._use(Sender.evaluate, scripts.load(script), (*keys, pack(arguments), *binaries))

    def wait_for_a_replica(self, namespace: str) -> bool:
        """Return whether a replica has all that was written so far, or there is none."""

        def wait(client: Any) -> bool:
            meta = _keys(namespace, False)[1]
            node = client if isinstance(client, Redis) else client.get_redis_connection(client.get_node_from_key(meta))
            try:
                if not node.info("replication").get("connected_slaves"):
                    return True
                # WAIT counts from its own connection's last write.
                pipeline = node.pipeline(transaction=False)
                pipeline.hincrby(meta, "waits")
                pipeline.wait(1, REPLICA_WAIT)
                return bool(pipeline.execute()[1])
            except exceptions.ResponseError:  # a hosted server or an ACL may not allow these
                return True

        return self.use(wait)

    def use(self, action: Callable[[Client], Result]) -> Result:
        """Call `action` with the client. Errors are raised outside `except`, so none is chained with a password."""
        return self._use(lambda sender: action(sender.client))

    def _use(self, action: Callable[..., Result], *arguments: object) -> Result:
        notice_fork()
        is_apps = caller.get() == "app" and not isinstance(self._source, Address)
        owner: _Owner = "main thread" if is_main_thread() else "app" if is_apps else "other threads"
        sender = self._senders.get(owner)
        try:
            sender = sender or self._connect(owner)
            return action(sender, *arguments)
        except _DRIVER_ERRORS as error:
            # The driver takes a signal handler's `TimeoutError` for the socket's, so this may have been an interrupt.
            if owner == "main thread" and not isinstance(error, exceptions.ResponseError):
                self._abandon(owner)
            failure = self._translate(error)
            # A new client resolves the host's name again, and knows the seeds that a Cluster's client gives up on.
            if isinstance(error, exceptions.RedisClusterException) or _REPLICA.search(str(error)):
                self._senders = {}  # not closed, as other threads may be using them: they close when collected
        except (AttributeError, ValueError):  # how the driver fails when another thread closes its socket
            if sender is self._senders.get(owner):
                self._abandon(owner)
                raise
            failure = StoreUnavailable(f"The connection to Redis at {self.name} was closed during the call.")
        except BaseException:
            self._abandon(owner)
            raise
        raise failure

    def _abandon(self, owner: _Owner) -> None:
        """After an interrupt, redis-py may keep a connection that has a reply to come, or has selected no database."""
        if (sender := self._senders.pop(owner, None)) is not None and owner == "main thread":
            with suppress(RuntimeError):  # the process is exiting
                # Its pool's lock may be held for good, too.
                Thread(target=self._disconnect, args=(sender.client,), name="tickonce-close", daemon=True).start()

    def close(self) -> None:
        """Close the client, unless it is the app's."""
        notice_fork()
        with self._lock:
            senders, self._senders = self._senders, {}
        for owner in senders.keys() - {"app"}:
            self._disconnect(senders[owner].client)

    def recipe(self) -> Callable[[], str | Client] | None:
        """Return what gives another process the URL, or a client like the app's."""
        return partial(str, self._secrets) if isinstance(self._source, Address) else recipe_for(self._source)

    def _connect(self, owner: _Owner) -> Sender:
        # The lock is not held while connecting, or threads would wait out one another's timeouts.
        if isinstance(self._source, Address):
            client = self._open(self._source)
        else:
            client = self._source if owner == "app" else twin_of(self._source)
            _is_stray_cluster_node(client)  # a proxy in front of a Cluster looks the same, and works
        self._was_primary = True
        is_plain = isinstance(self._source, Address) and self._source.is_plain and isinstance(client, Redis)
        with self._lock:
            chosen = self._senders.setdefault(owner, DirectSender(client) if is_plain else Sender(client))
        if chosen.client is not client:
            self._disconnect(client)
        return chosen

    def _disconnect(self, client: Client) -> None:
        if isinstance(self._source, Address):
            disconnect(client)
        else:
            client.close()  # a twin shares the app's connections to the Sentinels

    @staticmethod
    def _open(address: Address) -> Client:
        client = address.open()
        try:
            if not _is_stray_cluster_node(client):
                return client
        except BaseException:
            disconnect(client)
            raise
        disconnect(client)
        return address.open_cluster()

    def _translate(self, error: Exception) -> Exception:
        chain = " ".join(f"{type(cause).__name__}: {cause}" for cause in (error, error.__cause__) if cause)
        said = scrub(_CLIENT_REPR.sub("", str(error)).rstrip(".? ") or type(error).__name__, self._secrets)
        server = f"Redis at {self.name}"
        if found := re.search(r"TICKONCE_FORMAT (\S+)", chain):
            return IncompatibleStore(
                f"{server} holds this namespace in format {found[1]}, which this release cannot read. Upgrade tickonce."
            )
        if _WRONG_LOGIN.search(chain):
            return StoreError(f"{server} refused the login: {said}. Check the user name and password.")
        if "CERTIFICATE_VERIFY_FAILED" in chain:
            return StoreError(
                f"{server} has a certificate that is not trusted: {said}. Check the host and ssl_ca_certs."
            )
        if isinstance(error, exceptions.NoPermissionError) or "NOPERM" in chain:
            return StoreError(f"{server} refused an operation: {said}. Allow this user ~tickonce:{{NAMESPACE}}:*.")
        if _REPLICA.search(chain):
            if not self._was_primary and getattr(self._source, "topology", "") != "sentinel":
                return StoreError(f"{server} is a replica. Connect to the primary, or through Sentinel.")
            return StoreUnavailable(f"{server} was the primary and is now a replica, as in a failover.")
        if "Cluster mode is not enabled" in chain:
            return ConfigurationError(f"{server} is not a Cluster. Use a redis:// URL.")
        if isinstance(error, exceptions.AskError) or str(error).startswith("MOVED "):
            return ConfigurationError(f"{server} is one node of a Cluster. Pass the URL, or a redis.RedisCluster.")
        refusal = isinstance(error, exceptions.ResponseError | exceptions.DataError)
        if (
            refusal
            and not isinstance(error, exceptions.ClusterError | exceptions.TryAgainError)
            and not _PASSING.search(chain)
        ):
            return StoreError(f"{server} refused an operation: {said}.")
        return StoreUnavailable(f"{server} is unavailable: {said}.")


def _is_stray_cluster_node(client: Client) -> bool:
    """Say whether a plain client reaches a Cluster's node, and raise on a replica.

    A restricted user may neither run INFO nor touch a key outside its namespace, but anyone may say HELLO.
    """
    if not isinstance(client, Redis):
        return False
    facts: dict[str, str] = {}
    with suppress(exceptions.ResponseError):  # before Redis 6.2, and behind some proxies
        said = client.execute_command("HELLO", **RAW)  # type: ignore[no-untyped-call]
        pairs = said.items() if isinstance(said, dict) else zip(said[::2], said[1::2], strict=False)
        facts = {str_if_bytes(name): str_if_bytes(value) for name, value in pairs}
    if facts.get("mode") == "cluster" or facts.get("role") == "master":
        return facts.get("mode") == "cluster"
    if "role" in facts:  # one that takes writes would give out its primary's ticks again
        raise exceptions.ReadOnlyError("it is a read-only replica")
    try:
        with suppress(exceptions.NoPermissionError):
            client.delete("tickonce:probe:1", "tickonce:probe:2")  # a write that changes nothing
    except exceptions.ResponseError as error:
        if "same slot" not in str(error):
            raise
        return True
    return False
