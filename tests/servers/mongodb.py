"""MongoDB servers: standalone, with or without a login, a replica set, and a sharded cluster."""

import contextlib
from concurrent.futures import ThreadPoolExecutor
from urllib.parse import quote_plus

import pymongo
from pymongo.errors import ConnectionFailure, OperationFailure

from tests.servers.base import HOST, Server, require
from tests.support.waiting import wait_until

DATABASE = "app"


class MongoServer(Server):
    """One mongod. With a `password`, `url` logs in as `app`, who has the readWrite role on one database."""

    def __init__(self, *, password=None, replica_set=None, options=()):
        self.binary = require("mongod", hint="Run .ci/install-mongod.")
        super().__init__()
        self.password = password
        self.replica_set = replica_set
        self.options = options
        self.address = f"{HOST}:{self.port}"

    @property
    def url(self):
        login = f"app:{quote_plus(self.password)}@" if self.password else ""
        return f"mongodb://{login}{self.address}/{DATABASE}"

    def command(self):
        return [
            self.binary,
            *("--bind_ip", HOST, "--port", self.port, "--dbpath", self.directory),
            *("--nounixsocket", "--quiet", "--wiredTigerCacheSizeGB", "0.25"),
            *("--setParameter", "diagnosticDataCollectionEnabled=false"),
            *(["--auth"] if self.password else []),
            *(["--replSet", self.replica_set, "--oplogSize", "50"] if self.replica_set else []),
            *self.options,
        ]

    def admin(self, *command, **options):
        """Run a command on this very server, whatever its role, without logging in."""
        with pymongo.MongoClient(self.address, directConnection=True, serverSelectionTimeoutMS=60_000) as client:
            return client.admin.command(*command, **options)

    def start(self):
        is_new = not self._prepared
        super().start()
        if is_new and self.password:
            # A server without users lets localhost create one administrator, who then creates the app's user.
            self.admin("createUser", "admin", pwd=self.password, roles=["userAdminAnyDatabase"])
            with pymongo.MongoClient(self.address, username="admin", password=self.password) as client:
                client[DATABASE].command("createUser", "app", pwd=self.password, roles=["readWrite"])
        return self

    def close(self):
        self.kill()  # the data goes anyway, and a member of a replica set takes 15 s to leave politely
        super().close()


class MongoReplicaSet:
    """Two members, either of which can be the primary. A majority is both, so each has every acknowledged write."""

    def __init__(self):
        self.members = [MongoServer(replica_set="tickonce") for _ in range(2)]
        self.url = f"mongodb://{','.join(member.address for member in self.members)}/{DATABASE}?replicaSet=tickonce"

    def __enter__(self):
        try:
            with ThreadPoolExecutor() as pool:
                list(pool.map(MongoServer.start, self.members))
            members = [{"_id": number, "host": member.address} for number, member in enumerate(self.members)]
            # Elections happen only on request, so that a slow machine does not cause one.
            settings = {"electionTimeoutMillis": 600_000, "heartbeatIntervalMillis": 500}
            self.members[0].admin("replSetInitiate", {"_id": "tickonce", "members": members, "settings": settings})
            wait_until(lambda: all(self._roles()), "both members to join", 120)
            self._elect(self.members[0])
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *exc_info):
        for member in self.members:
            member.close()

    @property
    def primary(self):
        return self.members[self._roles().index("primary")]

    @property
    def secondary(self):
        return self.members[self._roles().index("secondary")]

    def step_down(self):
        """Make the primary hand over to the other member, and wait until that one takes writes."""
        successor = self.secondary
        successor.admin("replSetFreeze", 0)
        self.primary.admin("replSetStepDown", 60, secondaryCatchUpPeriodSecs=60)
        self._elect(successor)

    def _roles(self):
        hellos = [member.admin("hello") for member in self.members]
        return ["primary" if hello["isWritablePrimary"] else hello["secondary"] and "secondary" for hello in hellos]

    def _elect(self, member):
        def is_elected():
            with contextlib.suppress(OperationFailure, ConnectionFailure):
                member.admin("replSetStepUp")
            return member.admin("hello")["isWritablePrimary"]

        wait_until(is_elected, "a primary", 120)


class ShardedMongo(MongoServer):
    """A mongos, whose `members` are a config server and two shards. The collections are sharded as the manual says."""

    def __init__(self):
        router = require("mongos", hint="Run .ci/install-mongod.")
        super().__init__()
        self.binary = router
        # A chunk cannot move back until its copy is deleted, by default after a quarter of an hour.
        shard = ("--shardsvr", "--setParameter", "orphanCleanupDelaySecs=10")
        roles = {"config": ("--configsvr",), "first": shard, "second": shard}
        self.members = [MongoServer(replica_set=name, options=options) for name, options in roles.items()]

    def prepare(self):
        def start_alone(member):
            member.start().admin(
                "replSetInitiate", {"_id": member.replica_set, "members": [{"_id": 0, "host": member.address}]}
            )
            wait_until(lambda: member.admin("hello")["isWritablePrimary"], "a primary", 120)

        with ThreadPoolExecutor() as pool:
            list(pool.map(start_alone, self.members))

    def command(self):
        return [
            self.binary,
            *("--bind_ip", HOST, "--port", self.port, "--nounixsocket", "--quiet"),
            *("--configdb", f"config/{self.members[0].address}"),
            *("--setParameter", "diagnosticDataCollectionEnabled=false"),
            *("--setParameter", "mongosShutdownTimeoutMillisForSignaledShutdown=0"),
        ]

    def start(self):
        is_new = not self._prepared
        super().start()
        if is_new:
            for shard in self.members[1:]:
                self.admin("addShard", f"{shard.replica_set}/{shard.address}")
            for name in ("tickonce_records", "tickonce_history"):
                self.admin("shardCollection", f"{DATABASE}.{name}", key={"_id": "hashed"})
        return self

    def move_chunk(self, name, random):
        """Move one of a collection's chunks to the other shard, as the balancer would."""

        def has_moved():
            # It fails beside another move or a restart, and while the chunk's last copy is still there.
            with contextlib.suppress(OperationFailure, ConnectionFailure), pymongo.MongoClient(self.address) as client:
                uuid = client.config.collections.find_one(f"{DATABASE}.{name}")["uuid"]
                chunk = random.choice(list(client.config.chunks.find({"uuid": uuid})))
                other = "first" if chunk["shard"] == "second" else "second"
                bounds = [chunk["min"], chunk["max"]]
                return client.admin.command("moveChunk", f"{DATABASE}.{name}", bounds=bounds, to=other)
            return False

        wait_until(has_moved, "a chunk to move", 600)

    def close(self):
        for member in self.members:
            member.close()
        super().close()
