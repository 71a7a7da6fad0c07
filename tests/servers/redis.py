"""Throwaway Redis servers on loopback: one alone, a primary and replica behind Sentinel, or a Cluster.

Set TICKONCE_TEST_REDIS_SERVER to test with another program, such as valkey-server.
"""

import contextlib
import os
import subprocess
from urllib.parse import quote, urlencode

import redis
from redis.backoff import NoBackoff
from redis.retry import Retry

from tests.servers.base import HOST, Server, free_port, require
from tests.support.waiting import wait_until
from tickonce.stores.redis.layout import key_prefix

SLOTS = 16384


def make_certificate(directory):
    """Write a self-signed certificate for the loopback address, and give its path and its key's."""
    certificate, key = directory / "tls.crt", directory / "tls.key"
    request = "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:prime256v1 -nodes -days 2 -subj /CN=tickonce"
    files = ["-addext", f"subjectAltName=IP:{HOST}", "-out", certificate, "-keyout", key]
    subprocess.run([require("openssl"), *request.split(), *files], check=True, capture_output=True)
    return certificate, key


class RedisServer(Server):
    """One server, which also listens on `unix_url`. It keeps nothing over a restart unless it is `persistent`.

    `tls` is True, or another server's `tls` to share its certificate. `config` holds more lines of redis.conf.
    """

    arguments = ()

    def __init__(self, *, persistent=False, password=None, tls=False, replica_of=None, config=()):
        self.program = require(os.environ.get("TICKONCE_TEST_REDIS_SERVER", "redis-server"))
        super().__init__()
        self.password = password
        self.tls = make_certificate(self.directory) if tls is True else tls
        self.socket_path = self.directory / "redis.sock"
        self.config = [f"bind {HOST}", *self.own_config(persistent, replica_of), *config]
        if self.tls:
            certificate, key = self.tls
            self.config += ["port 0", f"tls-port {self.port}", "tls-auth-clients no", "tls-replication yes"]
            self.config += [f"tls-cert-file {certificate}", f"tls-key-file {key}", f"tls-ca-cert-file {certificate}"]
        else:
            self.config.append(f"port {self.port}")
        if password:
            self.config.append(f'requirepass "{password}"')
        self.admin = self.client(decode_responses=True, retry=Retry(NoBackoff(), 1))

    def own_config(self, persistent, replica_of):
        lines = [f"unixsocket {self.socket_path}", 'save ""', "repl-diskless-sync-delay 0"]
        if persistent:
            lines += ["appendonly yes", "appendfsync always"]
        if replica_of:
            lines.append(f"replicaof {HOST} {replica_of.port}")
        if self.password:
            lines.append(f'masterauth "{self.password}"')
        return lines

    @property
    def url(self):
        return self.url_for("", [self], "/0")

    @property
    def unix_url(self):
        return f"unix://{self._login}{self.socket_path}"

    @property
    def _login(self):
        return f":{quote(self.password, safe='')}@" if self.password else ""

    def url_for(self, topology, servers, path="", **options):
        """Give a URL that lists these servers, with this one's password and certificate."""
        hosts = ",".join(f"{HOST}:{server.port}" for server in servers)
        query = urlencode(options | ({"ssl_ca_certs": self.tls[0]} if self.tls else {}))
        return f"redis{'s' if self.tls else ''}{topology}://{self._login}{hosts}{path}{'?' if query else ''}{query}"

    def client(self, **options):
        """Give a new client, for the caller to close. `admin` is one that is ready to use."""
        tls = {"ssl": True, "ssl_ca_certs": str(self.tls[0])} if self.tls else {}
        defaults = {"password": self.password, "protocol": 2, "socket_timeout": 60}
        return redis.Redis(HOST, self.port, **defaults | tls | options)

    def prepare(self):
        (self.directory / "redis.conf").write_text("\n".join(self.config) + "\n")

    def command(self):
        return [self.program, self.directory / "redis.conf", *self.arguments]

    def ready(self):
        try:
            return self.admin.ping()
        except redis.ConnectionError:
            return False

    def wait_for_replicas(self, count=1):
        """Wait until this many replicas have all that was written so far."""
        written = self.admin.info("replication")["master_repl_offset"]

        def caught_up():
            self.admin.execute_command("WAIT", count, 1)
            states = [state for state in self.admin.info("replication").values() if isinstance(state, dict)]
            return sum(state["state"] == "online" and state["offset"] >= written for state in states) >= count

        wait_until(caught_up, "the replicas to catch up", 60)

    def close(self):
        self.admin.close()
        super().close()


class _Watcher(RedisServer):
    arguments = ("--sentinel",)

    def own_config(self, persistent, replica_of):
        return []


class _Group:
    """Servers that start and stop together, in a `with`."""

    def __enter__(self):
        self._stack = contextlib.ExitStack()  # one stack throughout, since a test may add a server later
        try:
            self._start(self._stack.enter_context)
        except BaseException:
            self._stack.close()
            raise
        return self

    def __exit__(self, *exc_info):
        self._stack.close()


class RedisSentinel(_Group):
    """A `primary`, its `replica` and one `sentinel`. The options are those of `RedisServer`."""

    service = "tickonce"

    def __init__(self, *, sentinel_password=None, **options):
        self._options = options
        self._sentinel_password = sentinel_password

    def _start(self, start):
        self.primary = start(RedisServer(**self._options))
        self.replica = start(RedisServer(**self._options | {"tls": self.primary.tls, "replica_of": self.primary}))
        self.primary.wait_for_replicas()
        config = [
            f"sentinel monitor {self.service} {HOST} {self.primary.port} 1",
            f"sentinel down-after-milliseconds {self.service} 60000",  # a busy machine must not cause a failover
            f"sentinel failover-timeout {self.service} 5000",
        ]
        if self.primary.password:
            config.append(f'sentinel auth-pass {self.service} "{self.primary.password}"')
        self.sentinel = start(_Watcher(password=self._sentinel_password, tls=self.primary.tls, config=config))

    @property
    def url(self):
        login = {"sentinel_password": self._sentinel_password} if self._sentinel_password else {}
        return self.primary.url_for("+sentinel", [self.sentinel], f"/{self.service}/0", **login)

    def fail_over(self):
        """Promote the replica and swap the two attributes. Kill the primary first for a crash; else it is demoted."""

        def promoted():
            if self.sentinel.admin.sentinel_master(self.service)["port"] == self.replica.port:
                return True
            with contextlib.suppress(redis.ResponseError):  # one is in progress, or the replica is not known yet
                self.sentinel.admin.execute_command("SENTINEL", "FAILOVER", self.service)
            return False

        if self.primary.running:
            self.primary.wait_for_replicas()
        wait_until(promoted, "Sentinel to promote the replica", 90)
        self.primary, self.replica = self.replica, self.primary
        if self.replica.running:  # Sentinel would leave two primaries for some seconds
            self.replica.admin.replicaof(HOST, self.primary.port)


class RedisCluster(_Group):
    """Primaries that share the slots, in `nodes`. The options are those of `RedisServer`."""

    def __init__(self, primaries=3, **options):
        self._size = primaries
        self._options = options
        self.nodes = []

    def _start(self, start):
        self._start_server = start
        for number in range(self._size):
            share = range(SLOTS * number // self._size, SLOTS * (number + 1) // self._size)
            node = self._start_node()
            node.admin.execute_command("CLUSTER", "SET-CONFIG-EPOCH", number + 1)
            node.admin.execute_command("CLUSTER", "ADDSLOTS", *share)
        self._meet()

    def _start_node(self):
        bus_port = free_port()
        config = ["cluster-enabled yes", f"cluster-port {bus_port}", "cluster-node-timeout 60000"]
        options = self._options | ({"tls": self.nodes[0].tls} if self.nodes else {})
        node = self._start_server(
            RedisServer(**options, config=config + ["tls-cluster yes"] * bool(options.get("tls")))
        )
        node.bus_port = bus_port
        node.id = node.admin.execute_command("CLUSTER", "MYID")
        self.nodes.append(node)
        return node

    def _meet(self):
        def settled(node):
            ok = "cluster_state:ok" in node.admin.execute_command("CLUSTER", "INFO")
            known = node.admin.execute_command("CLUSTER", "NODES")
            return ok and all(other.id in known for other in self.nodes)

        running = [node for node in self.nodes if node.running]
        for number, node in enumerate(running):
            for other in running[:number]:
                node.admin.execute_command("CLUSTER", "MEET", HOST, other.port, other.bus_port)
        wait_until(lambda: all(map(settled, running)), "the Cluster to form", 90)

    @property
    def url(self):
        return self.nodes[0].url_for("+cluster", self.nodes)

    def slot_of(self, namespace):
        return redis.crc.key_slot(key_prefix(namespace).encode())

    def owner_of(self, namespace):
        """Give the primary that holds this namespace."""
        asked = next(node for node in self.nodes if node.running)
        for first, last, (_, port, *_), *_ in asked.admin.execute_command("CLUSTER", "SLOTS"):
            if first <= self.slot_of(namespace) <= last:
                return next(node for node in self.nodes if node.port == port)

    def add_replica(self, primary):
        """Start a node that replicates this one."""
        replica = self._start_node()
        self._meet()
        replica.admin.execute_command("CLUSTER", "REPLICATE", primary.id)
        primary.wait_for_replicas()
        return replica

    def promote(self, replica):
        """Make a replica the primary, as after the primary was killed."""
        replica.admin.execute_command("CLUSTER", "FAILOVER", "TAKEOVER")

    @contextlib.contextmanager
    def moving(self, namespace):
        """Move a namespace's slot to another primary. Inside the `with`, only some of its keys have moved."""
        slot, source = self.slot_of(namespace), self.owner_of(namespace)
        primaries = [node for node in self.nodes if node.running and node.admin.role()[0] == "master"]
        target = next(node for node in primaries if node is not source)

        def move(count):
            if keys := source.admin.execute_command("CLUSTER", "GETKEYSINSLOT", slot, count):
                source.admin.migrate(HOST, target.port, keys, 0, 60_000, auth=target.password)

        target.admin.execute_command("CLUSTER", "SETSLOT", slot, "IMPORTING", source.id)
        source.admin.execute_command("CLUSTER", "SETSLOT", slot, "MIGRATING", target.id)
        move(2)
        try:
            yield
        finally:
            move(1_000_000)
            for node in (target, source, *primaries):
                node.admin.execute_command("CLUSTER", "SETSLOT", slot, "NODE", target.id)
