"""The store's operations. Each is one call of a procedure, with one JSON value each way."""

from collections.abc import Callable, Sequence
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any, Final

from msgspec import json, structs

from tickonce.errors import LeaseLost
from tickonce.stores.contract import (
    ABSENT,
    NEVER,
    Change,
    Claimed,
    Committed,
    Hints,
    HistoryQuery,
    Lanes,
    Pruned,
    Record,
    RecordId,
    Row,
    Store,
    Want,
)
from tickonce.stores.losses import report_loss
from tickonce.stores.postgres.announcer import Announcer
from tickonce.stores.postgres.claims import read_claim
from tickonce.stores.postgres.link import Link
from tickonce.stores.postgres.polls import Polls
from tickonce.stores.postgres.schema import SUFFIX, migration_sql
from tickonce.stores.support import hints_for
from tickonce.stores.transactions import CompletingStore, Execute

if TYPE_CHECKING:
    from psycopg_pool import ConnectionPool

_RECORDS: Final = json.Decoder(list[Record])
_ROWS: Final = json.Decoder(list[Row])
_IDS: Final = json.Decoder(list[RecordId])
_COMMITTED: Final = json.Decoder(tuple[int, list[RecordId], list[Record]])


class PostgresStore(CompletingStore):
    """Keeps schedules and history in PostgreSQL 12 or later, directly or behind PgBouncer.

    Give it a URL or the app's own `psycopg_pool.ConnectionPool`, which it neither changes nor closes. Its tables and
    functions are named `tickonce_*`. They go in `schema`, or the URL's `?schema=`, or else the role's default schema.
    With `create=False`, a database that lacks them is an error.
    """

    def __init__(
        self, url_or_pool: "str | ConnectionPool[Any]", *, schema: str | None = None, create: bool = True
    ) -> None:
        self._link = Link(url_or_pool, schema, create)
        self._call = self._link.call
        self._polls = Polls(self._call)
        self._announcer = Announcer(self._call)

    def __repr__(self) -> str:
        return f"<PostgresStore {self._link.source.name}>"

    def migrate(self) -> None:
        """Create or update the tables and functions. Any other call does this as needed, if its role may."""
        self._link.migrate()

    def migration_sql(self) -> str:
        """Return the SQL that `migrate` runs, without connecting. It is one statement, and safe to repeat."""
        return migration_sql(self._link.schema)

    def now(self) -> int:
        return int(self._call("now"))

    def claim(
        self, namespace: str, op: str, wants: Sequence[Want], lease: int, control: str, *, replay: bool = False
    ) -> Claimed:
        terms = {"namespace": namespace, "op": op, "wants": wants, "lease": lease, "control": control, "replay": replay}
        return read_claim(self._call("claim", **terms), op, wants, lease)

    def commit(self, namespace: str, op: str, changes: Sequence[Change], *, replay: bool = False) -> Committed:
        return _committed(self._commit("commit", namespace, op, changes))

    def commit_unless_posted(self, namespace: str, op: str, changes: Sequence[Change]) -> Committed | None:
        return _committed_if_any(self._commit("commit_unless_posted", namespace, op, changes))

    def commit_unless_locked(self, namespace: str, op: str, changes: Sequence[Change]) -> Committed | None:
        return _committed_if_any(self._commit("commit_unless_locked", namespace, op, changes))

    def commit_together(self, namespace: str, op: str, changes: Sequence[Change], *, replay: bool = False) -> bool:
        return self._commit("commit_together", namespace, op, changes) == b"true"

    def _commit(self, operation: str, namespace: str, op: str, changes: Sequence[Change]) -> bytes:
        # The server cannot be told its own time, so it gets every lane's wake and keeps the near ones.
        return self._call(operation, namespace=namespace, op=op, wakes=hints_for(changes, NEVER), **_flatten(changes))

    def post(self, execute: Execute, namespace: str, suffix: str, body: str) -> None:
        schema, database = self._home
        values = {"database": database, "namespace": namespace, "suffix": suffix, "body": body}
        transaction = execute(f"SELECT {schema}.tickonce_post{SUFFIX}(:database, :namespace, :suffix, :body)", values)
        if isinstance(transaction, int):  # a row factory of the app's may hide it, which costs only the hint
            self._announcer.watch(namespace, transaction)

    def commit_in(self, execute: Execute, namespace: str, op: str, change: Change, token: int, lease: int) -> bool:
        schema, database = self._home
        request = json.encode({"namespace": namespace, "op": op, "token": token, "lease": lease, **_flatten([change])})
        values = {"database": database, "request": request.decode()}
        try:
            return bool(execute(f"SELECT {schema}.tickonce_complete{SUFFIX}(:database, :request)", values))
        except Exception as error:  # each of the app's libraries wraps the server's error in its own way
            if "tickonce: the lease is lost" in str(error):
                raise LeaseLost("The run no longer holds its tick, so its transaction cannot commit.") from None
            raise

    def locked(self, namespace: str, ids: Sequence[RecordId]) -> list[RecordId]:
        return _IDS.decode(self._call("locked", namespace=namespace, ids=ids))

    @cached_property
    def _home(self) -> tuple[str, str]:
        """Our schema, quoted, and our database: the app's connection may search elsewhere."""
        return json.decode(self._call("home"), type=tuple[str, str])

    def renew(self, namespace: str, leases: Sequence[tuple[str, str, int]], lease: int) -> list[RecordId]:
        return _IDS.decode(self._call("renew", namespace=namespace, leases=sorted(leases), lease=lease))

    def lanes(self, namespace: str) -> Lanes:
        return self._polls.lanes(namespace)

    def read(self, namespace: str, ids: Sequence[RecordId]) -> list[Record]:
        return _RECORDS.decode(self._call("read", namespace=namespace, ids=set(ids)))

    def scan(self, namespace: str, job: str, *, prefix: str = "", after: str | None = None, limit: int) -> list[Record]:
        first = prefix if after is None else max(prefix, after + "\x01")  # keys hold no NUL
        return _RECORDS.decode(
            self._call("scan", namespace=namespace, job=job, prefix=prefix, first=first, limit=limit)
        )

    def held(self, namespace: str, *, job: str | None = None, limit: int) -> list[Record]:
        return _RECORDS.decode(self._call("held", namespace=namespace, job=job, limit=limit))

    def peek(self, namespace: str, lanes: Sequence[str], limit: int) -> list[Record]:
        return _RECORDS.decode(self._call("peek", namespace=namespace, lanes=lanes, limit=limit))

    def count(self, namespace: str, lanes: dict[str, int], limit: int) -> dict[str, int]:
        return json.decode(self._call("count", namespace=namespace, lanes=lanes, limit=limit), type=dict[str, int])

    def history(self, namespace: str, query: HistoryQuery) -> list[Row]:
        return _ROWS.decode(self._call("history", namespace=namespace, **structs.asdict(query)))

    def latest(self, namespace: str, jobs: Sequence[str], statuses: Sequence[str], limit: int) -> list[Row]:
        return _ROWS.decode(self._call("latest", namespace=namespace, jobs=jobs, statuses=statuses, limit=limit))

    def prune(self, namespace: str, job: str, status: str, *, keep: int, before: int, limit: int) -> Pruned:
        answer = self._call("prune", namespace=namespace, job=job, status=status, keep=keep, before=before, limit=limit)
        return json.decode(answer, type=Pruned)

    def delete_rows(self, namespace: str, job: str, status: str, rows: Sequence[tuple[int, int]]) -> None:
        self._call("delete_rows", namespace=namespace, job=job, status=status, rows=rows)

    def purge(self, namespace: str, job: str | None, limit: int) -> int:
        return int(self._call("purge", namespace=namespace, job=job, limit=limit))

    def subscribe(self, namespace: str) -> Hints | None:
        return self._link.listen(namespace)

    def inspect(self) -> list[str]:
        return json.decode(self._call("inspect"), type=list[str]) + report_loss(self)

    def opener(self) -> Callable[[], Store]:
        # A pool may set the search path in a function of the app's, so the schema is named.
        schema = self._home[0].strip('"')
        return partial(PostgresStore, self._link.source.url, schema=schema, create=False)

    def close(self) -> None:
        self._announcer.close()
        self._link.close()


def _committed(answer: bytes) -> Committed:
    now, refused, records = _COMMITTED.decode(answer)
    current = {(record.job, record.key): record for record in records}
    return Committed(now, {record_id: current.get(record_id) for record_id in refused})


def _committed_if_any(answer: bytes) -> Committed | None:
    return None if answer == b"null" else _committed(answer)


def _flatten(changes: Sequence[Change]) -> dict[str, list[tuple[object, ...]]]:
    """Return the lists that commit.sql describes."""
    edits: list[tuple[object, ...]] = []
    creates: list[tuple[object, ...]] = []
    spawn: list[tuple[object, ...]] = []
    rows: list[tuple[object, ...]] = []
    for place, change in enumerate(sorted(changes, key=_write_order), 1):
        if change.body is None:
            edits.append((change.job, change.key, change.expect))
        elif change.expect == ABSENT:
            creates.append((change.job, change.key, change.body, change.lane, change.due_at, place))
        else:
            edits.append(
                (change.job, change.key, change.expect, change.body, change.lane, change.due_at, change.release)
            )
        for row in change.rows:
            rows.append((row.job, row.key, row.status, row.at, row.seq, row.tick, row.body, place))
        for child in change.spawn:
            spawn.append((child.job, child.key, child.body, child.lane, child.due_at, place))
    return {"edits": edits, "creates": creates, "spawn": sorted(spawn), "rows": rows}


def _write_order(change: Change) -> tuple[bool, str, str]:
    return change.expect == ABSENT and change.body is not None, change.job, change.key
