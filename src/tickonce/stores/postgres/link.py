"""A store's way to its server: it connects, calls the procedure, sets the store up, and explains failures."""

import inspect
import time
from collections.abc import Callable
from contextlib import ExitStack
from typing import TYPE_CHECKING, Any, TypeVar

from msgspec import json

from tickonce.errors import ConfigurationError, StoreUnavailable, TickonceError
from tickonce.stores import pool
from tickonce.stores.postgres import failures
from tickonce.stores.postgres.listener import Listener
from tickonce.stores.postgres.schema import FORMAT, SUFFIX, check_schema, literal, migration_sql
from tickonce.stores.postgres.source import UrlSource
from tickonce.stores.postgres.wire import Refusal, Wire

if TYPE_CHECKING:
    from tickonce.stores.postgres.app_pool import PoolSource

Answer = TypeVar("Answer")

# The listener sends nothing, so the server would end it each time. The setting exists from PostgreSQL 14 on.
_STAY_OPEN = "SELECT set_config(name, '0', false) FROM pg_settings WHERE name = 'idle_session_timeout'"


class Link:
    """Everything that the store sends goes through here."""

    def __init__(self, url_or_pool: object, schema: str | None, create: bool) -> None:
        self.source = _source_for(url_or_pool)
        self.schema = check_schema(self.source.schema if schema is None else schema)
        self._create = create
        self._procedure = (f'"{self.schema}".' if self.schema else "") + f"tickonce_call{SUFFIX}"
        self._pool = pool.Pool(self._connect, self.source.lender)

    def call(self, operation: str, **request: object) -> bytes:
        """Run one operation of call.sql, and return its JSON."""
        message = self._encode(request)
        return self._on_connection(lambda wire, deadline: self._exchange(wire, deadline, operation, message))

    def migrate(self) -> None:
        self._on_connection(self._migrate)

    def listen(self, namespace: str) -> Listener | None:
        """Start listening, or return None behind a pooler, where LISTEN would land on a session that others share."""
        try:
            with ExitStack() as cleanup:
                wire = self._connect()
                cleanup.callback(wire.close)
                deadline = time.monotonic() + pool.TIMEOUT
                answer = self._exchange(wire, deadline, "channel", self._encode({"namespace": namespace}))
                channel, backend = json.decode(answer, type=tuple[str, int])
                if backend != wire.backend_pid:
                    return None
                wire.execute(f"{_STAY_OPEN}; LISTEN {channel}", deadline)
                cleanup.pop_all()
                return Listener(wire, self._explain)
        except self.source.errors as error:
            failure = self._explain(error)
        raise failure

    def close(self) -> None:
        self._pool.close()

    def _connect(self) -> Wire:
        wire = self.source.connect()
        if role := self.source.role:
            # Each call takes the role for its transaction. A session that is ours alone takes it for good, since
            # the login may not even reach the procedure without it.
            setting = f"SELECT set_config('role', {literal(role)}, pg_backend_pid() <> {wire.backend_pid})"
            try:
                wire.execute(setting, time.monotonic() + pool.TIMEOUT)
            except BaseException as error:
                wire.close()
                if isinstance(error, Refusal) and error.sqlstate in failures.BAD_ROLE:
                    raise Refusal("28000", str(error)) from None
                raise
        return wire

    def _encode(self, request: dict[str, object]) -> bytes:
        return json.encode(request | {"role": self.source.role} if self.source.role else request)

    def _exchange(self, wire: Wire, deadline: float, operation: str, message: bytes) -> bytes:
        statement = f"CALL {self._procedure}({FORMAT}, '{operation}', $1)"
        try:
            return wire.execute(statement, deadline, message)
        except Refusal as refusal:
            if refusal.sqlstate not in failures.NOT_SET_UP:
                raise
        self._migrate(wire, deadline, create=self._create)
        return wire.execute(statement, deadline, message)

    def _migrate(self, wire: Wire, deadline: float, *, create: bool = True) -> None:
        # At a stricter level, a process that waited for its turn would not see what the one before it did.
        script = "SET TRANSACTION ISOLATION LEVEL READ COMMITTED;"
        if self.source.role:
            script += f"SET LOCAL ROLE {literal(self.source.role)};"
        wire.execute(script + migration_sql(self.schema, create=create), deadline)

    def _on_connection(self, work: Callable[[Wire, float], Answer]) -> Answer:
        try:
            return self._pool.lend(work)
        except self.source.errors as error:
            failure, sqlstate = self._explain(error), getattr(error, "sqlstate", None)
        if sqlstate == failures.READ_ONLY or not isinstance(failure, StoreUnavailable):
            self.close()  # after a failover, these lead to a replica and new ones to the primary
        raise failure  # outside the handler, so that the driver's error and its password are not chained

    def _explain(self, error: Exception) -> TickonceError:
        source, sqlstate = self.source, getattr(error, "sqlstate", None)
        return failures.explain(source.name, sqlstate, source.scrub(str(error)), source.hosts.are_several)


def _source_for(given: Any) -> "UrlSource | PoolSource":
    if isinstance(given, str):
        return UrlSource(given)
    if not hasattr(given, "conninfo") or inspect.iscoroutinefunction(given.getconn):
        raise ConfigurationError(
            f"PostgresStore cannot use a {type(given).__module__}.{type(given).__qualname__}. Pass a URL or a "
            "psycopg_pool.ConnectionPool. That holds in an async app too: tickonce calls the store from its own "
            "threads, so it needs no async client."
        )
    from tickonce.stores.postgres.app_pool import PoolSource

    return PoolSource(given)
