"""The store contract, on MongoDB."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

from pymongo.database import Database

from tickonce.stores.contract import (
    ABSENT,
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
from tickonce.stores.mongodb import claims, commits, hints, history, outbox
from tickonce.stores.mongodb.batching import ONE_REPLY, Pipeline, gather
from tickonce.stores.mongodb.connection import Connection
from tickonce.stores.mongodb.layout import HELD, WITHOUT_BOOKKEEPING, Document, join, starting_with, to_record
from tickonce.stores.support import caller, hints_for


class MongoStore(Store):
    """Keeps schedules in MongoDB 4.4 or later, alone, replicated or sharded, in collections named `tickonce_*`.

    Give it a URL, whose database is `tickonce` if it names none, or the app's own pymongo database, which it never
    closes. Either way it reads from the primary and waits for a majority to journal each write. A call takes at
    most ten seconds, or the client's `timeoutMS`. With `create=False`, a database that is not set up is an error.
    """

    def __init__(self, url_or_database: "str | Database[Any]", *, create: bool = True) -> None:
        self._for_app = Connection(url_or_database, create)
        self._for_worker = Connection(url_or_database, create, twin=True)
        self._unanswered: claims.Unanswered = {}

    @property
    def _connection(self) -> Connection:
        """A worker has a client of its own, since the app's calls may take every connection of theirs."""
        return self._for_app if caller.get() == "app" else self._for_worker

    def now(self) -> int:
        with self._connection.call() as db:
            return db.now()

    def claim(
        self, namespace: str, op: str, wants: Sequence[Want], lease: int, control: str, *, replay: bool = False
    ) -> Claimed:
        with self._connection.call() as db:
            if replay:
                claims.call_off(db, op, self._unanswered)
                if earlier := claims.reclaim(db, namespace, op, wants, lease):
                    return earlier
            return claims.claim(db, namespace, op, wants, lease, control, self._unanswered)

    def commit(self, namespace: str, op: str, changes: Sequence[Change], *, replay: bool = False) -> Committed:
        with self._connection.call() as db:
            committed = commits.commit(db, namespace, op, changes)
            applied = (change for change in changes if (change.job, change.key) not in committed.conflicts)
            if db.has_change_streams and (wakes := hints_for(applied, committed.now)):
                hints.publish(db, namespace, op, wakes)
            return committed

    def renew(self, namespace: str, leases: Sequence[tuple[str, str, int]], lease: int) -> list[RecordId]:
        with self._connection.call() as db:
            return claims.renew(db, namespace, leases, lease)

    def lanes(self, namespace: str) -> Lanes:
        with self._connection.call() as db:
            return claims.lanes(db, namespace)

    def read(self, namespace: str, ids: Sequence[RecordId]) -> list[Record]:
        named = {"_id": {"$in": [join(namespace, *id) for id in ids]}, "version": {"$ne": ABSENT}}
        return self._find(named, "_id_", len(ids))

    def scan(self, namespace: str, job: str, *, prefix: str = "", after: str | None = None, limit: int) -> list[Record]:
        keys = starting_with(prefix) | ({} if after is None else {"$gt": after})
        return self._find({"namespace": namespace, "job": job, "key": keys}, "keys", limit, sort=[("key", 1)])

    def held(self, namespace: str, *, job: str | None = None, limit: int) -> list[Record]:
        return self._find({"namespace": namespace, **HELD, **({} if job is None else {"job": job})}, "held", limit)

    def peek(self, namespace: str, lanes: Sequence[str], limit: int) -> list[Record]:
        with self._connection.call() as db:
            return claims.peek(db, namespace, lanes, limit)

    def count(self, namespace: str, lanes: dict[str, int], limit: int) -> dict[str, int]:
        pipelines: list[Pipeline] = [
            [
                {"$match": {"namespace": namespace, "lane": lane, "wake": {"$lte": until}}},
                {"$limit": limit},
                {"$group": {"_id": "$lane", "count": {"$sum": 1}}},
            ]
            for lane, until in lanes.items()
            if limit
        ]
        with self._connection.call() as db:
            return dict.fromkeys(lanes, 0) | {group["_id"]: group["count"] for group in gather(db.records, pipelines)}

    def history(self, namespace: str, query: HistoryQuery) -> list[Row]:
        with self._connection.call() as db:
            outbox.drain(db, namespace)
            return history.search(db, namespace, query)

    def latest(self, namespace: str, jobs: Sequence[str], statuses: Sequence[str], limit: int) -> list[Row]:
        with self._connection.call() as db:
            outbox.drain(db, namespace)
            return history.latest(db, namespace, jobs, statuses, limit)

    def prune(self, namespace: str, job: str, status: str, *, keep: int, before: int, limit: int) -> Pruned:
        with self._connection.call() as db:
            return history.prune(db, namespace, join(namespace, job, status), keep, before, limit)

    def delete_rows(self, namespace: str, job: str, status: str, rows: Sequence[tuple[int, int]]) -> None:
        with self._connection.call() as db:
            history.delete_rows(db, namespace, join(namespace, job, status), rows)

    def purge(self, namespace: str, job: str | None, limit: int) -> int:
        with self._connection.call() as db:
            outbox.drain(db, namespace)
            records = commits.purge(db, namespace, job, limit)
            return records + history.purge(db, namespace, job, limit - records)

    def subscribe(self, namespace: str) -> Hints | None:
        with self._connection.call() as db:
            return hints.ChangeStreamHints(self._connection, db, namespace) if db.has_change_streams else None

    def opener(self) -> Callable[[], Store]:
        return partial(_reopen, self._for_worker.open_own)

    def close(self) -> None:
        self._for_app.close()
        self._for_worker.close()

    def _find(self, condition: Document, index: str, limit: int, **options: Any) -> list[Record]:
        with self._connection.call() as db:
            found = db.records.find(
                condition, WITHOUT_BOOKKEEPING, limit=limit, hint=index, batch_size=ONE_REPLY, **options
            )
            return [to_record(document) for document in found] if limit else []  # to MongoDB, 0 is no limit


def _reopen(open_database: Callable[[], Database[Any]]) -> Store:
    return MongoStore(open_database(), create=False)
