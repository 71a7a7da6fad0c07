"""Writing and deleting records by version."""

from collections import defaultdict
from collections.abc import Sequence
from typing import Final, NamedTuple

from bson import DatetimeMS

from tickonce.stores.contract import ABSENT, NEVER, Change, Committed, Record, RecordId
from tickonce.stores.mongodb import outbox
from tickonce.stores.mongodb.batching import ONE_REPLY, Batch, Pipeline, Update, batches, insert_new, run_updates
from tickonce.stores.mongodb.layout import Collections, Document, join, to_record, tombstone, written_fields

_BURIED: Final = {
    "_id": "$_id",
    "namespace": "$namespace",
    "version": ABSENT,
    "fence": {"$ifNull": ["$token", "$fence"]},
    "ops": "$ops",
    "outbox": "$outbox",
    "pending": "$pending",
    "touched": "$$NOW",
}


class _Write(NamedTuple):
    id: str
    change: Change
    entries: list[Document]


def commit(db: Collections, namespace: str, op: str, changes: Sequence[Change]) -> Committed:
    """Apply the changes and copy out their rows and spawn. Each document recognises a replay by itself."""
    now = db.now()
    writes = [_Write(join(namespace, change.job, change.key), change, outbox.pack(op, change)) for change in changes]
    inserts = [
        _new_document(namespace, op, write, now)
        for write in writes
        if write.change.expect == ABSENT and write.change.body is not None
    ]
    taken = insert_new(db.records, inserts)
    # An id may be taken by a mere tombstone, which an update brings back to life.
    updates = [write for write in writes if write.change.expect != ABSENT or write.id in taken]
    applied = len(inserts) - len(taken) + run_updates(db, _statements(db, op, updates, now))

    conflicts = {} if applied == len(writes) else _conflicts(db, op, writes)
    loaded = [outbox.Entry(id, change.rows, change.spawn) for id, change, entries in writes if entries]
    if applied == len(writes) and not any(entry.spawn for entry in loaded):
        outbox.deliver(db, namespace, {op: loaded}, now)
    elif loaded:
        outbox.drain(db, namespace, op=op, limit=len(loaded))
    return Committed(now, conflicts)


def purge(db: Collections, namespace: str, job: str | None, limit: int) -> int:
    """Delete up to `limit` records of a job, or of all jobs. Return how many were found."""
    condition = {"namespace": namespace, "job": {"$gte": ""} if job is None else job}
    found = db.records.find(condition, ["_id"], limit=limit, hint="keys", batch_size=ONE_REPLY)
    ids = [document["_id"] for document in found] if limit else []
    run_updates(db, [Update(ids, {}, [{"$replaceWith": _BURIED}])] if ids else [])
    return len(ids)


def _new_document(namespace: str, op: str, write: _Write, now: int) -> Document:
    return {
        "_id": write.id,
        **tombstone(namespace),
        **written_fields(op, write.change),
        "ops": [{"op": op, "at": DatetimeMS(NEVER)}],  # an insert cannot read the clock, and `now` may be stale
        "outbox": write.entries,
        "pending": now if write.entries else 0,
    }


def _statements(db: Collections, op: str, writes: Sequence[_Write], now: int) -> list[Update]:
    # The server's time goes into evaluating expressions, so each kind of write gets only those that it needs.
    kinds = defaultdict(list)
    for write in writes:
        kinds[write.change.body is None, write.change.release, bool(write.entries)].append(
            (write.id, write, _length(write))
        )
    statements = []
    for kind in kinds.values():
        for batch in batches(db, kind):
            versions = batch.with_versions([write.change.expect for write in batch.values])
            update: Pipeline = [{"$replaceWith": _replacement(op, batch, now)}]
            statements.append(Update(batch.ids, {**versions, "ops.op": {"$ne": op}}, update))
    return statements


def _replacement(op: str, batch: Batch, now: int) -> Document:
    """Return the expression for each document as its write leaves it. The batch's writes are of one kind."""
    _, typical, entries = batch.values[0]
    queued = outbox.append(batch.own([write.entries for write in batch.values]), now) if entries else {}
    if typical.body is None:
        return {**_BURIED, "ops": outbox.remember(op, "$ops"), **queued}
    parts = [
        "$$ROOT",
        batch.own([written_fields(op, write.change) for write in batch.values]),
        {"ops": outbox.remember(op, outbox.recent_ops(now)), **queued},
    ]
    if not typical.release:
        parts.append({"$cond": ["$lease_until", {"wake": "$lease_until"}, {}]})
    return {"$mergeObjects": parts}


def _length(write: _Write) -> int:
    return len(write.id) + len(write.change.body or "") + sum(len(entry["load"]) for entry in write.entries)


def _conflicts(db: Collections, op: str, writes: Sequence[_Write]) -> dict[RecordId, Record | None]:
    """A bulk write only counts its matches, so ask the documents which of them remember the op."""
    whole_unless_applied = {"$cond": [{"$in": [{"$literal": op}, "$ops.op"]}, {"_id": "$_id"}, "$$ROOT"]}
    pipeline: Pipeline = [
        {"$match": {"_id": {"$in": [write.id for write in writes]}}},
        {"$replaceWith": whole_unless_applied},
        {"$unset": ["ops", "outbox"]},
    ]
    found = {document["_id"]: document for document in db.records.aggregate(pipeline, batchSize=ONE_REPLY)}
    conflicts: dict[RecordId, Record | None] = {}
    for id, change, _ in writes:
        document = found.get(id, {"version": ABSENT})
        if "version" in document:
            conflicts[change.job, change.key] = None if document["version"] == ABSENT else to_record(document)
    return conflicts
