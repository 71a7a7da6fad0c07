"""One server of each kind for the whole run, and an empty database on it for each trial."""

import shutil
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from itertools import count
from pathlib import Path
from typing import Any

REDIS_DATABASES = 64


class Servers(ExitStack):
    """Starts each server when it is first needed, with its stock settings."""

    def __init__(self) -> None:
        super().__init__()
        self.started: dict[str, Any] = {}
        self.versions: dict[str, str] = {}
        self._numbers = count(1)
        self._free_in_redis = list(range(REDIS_DATABASES))

    def server(self, store: str) -> Any:
        if store not in self.started:
            self.started[store] = self._start(store)
        return self.started[store]

    def _start(self, store: str) -> Any:
        server: Any
        if store == "postgres":
            from tests.servers.postgres import PostgresServer

            server = self.enter_context(PostgresServer(max_connections=400))
            self.versions["PostgreSQL"] = server.sql("SHOW server_version")[0][0].split()[0]
        elif store == "mysql":
            from tests.servers.mysql import MySQLServer

            server = self.enter_context(MySQLServer())
            version = server.sql("SELECT VERSION()")[0][0].partition("-")[0]
            self.versions["MariaDB" if server.is_mariadb else "MySQL"] = version
        elif store == "redis":
            from tests.servers.redis import RedisServer

            server = self.enter_context(RedisServer(config=[f"databases {REDIS_DATABASES}"]))
            self.versions["Redis"] = server.admin.info("server")["redis_version"]
        else:
            from tests.servers.mongodb import MongoServer

            server = self.enter_context(MongoServer())
            self.versions["MongoDB"] = server.admin("buildInfo")["version"]
        return server

    @contextmanager
    def database(self, store: str) -> Iterator[str]:
        """Give the URL of an empty database, and drop it afterwards."""
        with ExitStack() as cleanup:
            if store == "sqlite":
                directory = Path(tempfile.mkdtemp(prefix="tickonce-"))
                cleanup.callback(shutil.rmtree, directory)
                yield f"sqlite:///{directory / 'bench.db'}"
                return
            server = self.server(store)
            if store == "postgres":
                name = server.create_database()
                cleanup.callback(server.sql, f"DROP DATABASE {name} WITH (FORCE)")
                yield server.url_for(name)
            elif store == "mysql":
                name = server.create_database()
                cleanup.callback(server.sql, f"DROP DATABASE {name}")
                yield server.url_for(name)
            elif store == "redis":
                number = self._free_in_redis.pop()
                cleanup.callback(self._free_in_redis.append, number)
                client = cleanup.enter_context(server.client(db=number))
                cleanup.callback(client.flushdb)
                yield server.url_for("", [server], f"/{number}")
            else:  # too little is written to be worth dropping
                yield f"{server.url}{next(self._numbers)}"
