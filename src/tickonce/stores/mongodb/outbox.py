"""How a change's rows and spawn become whole without a transaction.

They are written inside the record's document, as an entry of its outbox, and then copied out:

1. The rows are inserted. Their ids are fixed, so a second copy changes nothing.
2. Each spawned record is created unless it exists. Either way it gets a receipt in its own outbox, and a
   second copy that sees the receipt changes nothing.
3. The entry is removed.
4. Once no entry of that commit is left, its receipts move to `ops`.

The committer does this at once. If it dies, anybody may start again from the top. A receipt keeps the spawned
record's tombstone for as long as the entry could be read, and `ops` for `REPLAY_WINDOW` more. A copier that froze
after reading the entry has only `COPY_DEADLINE`, by the server's clock, so it cannot bring the record back.
"""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import Final, NamedTuple

import msgspec
from bson import DatetimeMS
from pymongo import UpdateOne

from tickonce.stores.contract import ABSENT, REPLAY_WINDOW, Change, Row
from tickonce.stores.mongodb import history
from tickonce.stores.mongodb.batching import NOW, ONE_REPLY, Pipeline, Update, batches, run_updates
from tickonce.stores.mongodb.layout import PENDING, Collections, Document, join, tombstone, written_fields

GRACE: Final = 2_000
"""The milliseconds for which claims and polls leave an entry to its committer."""

COPY_DEADLINE: Final = REPLAY_WINDOW // 2
DRAIN_LIMIT: Final = 5_000
OPS_LIMIT: Final = 1_000
"""How many commits a document remembers at most, so that a record in a tight loop stays cheap to write."""

_RECEIPT: Final = "spawn\0"
_decode_load: Final = msgspec.json.Decoder(tuple[list[Row], list[Change]]).decode


class Entry(NamedTuple):
    """What one change left in the outbox of the document `id`."""

    id: str
    rows: Sequence[Row]
    spawn: Sequence[Change]


def pack(op: str, change: Change) -> list[Document]:
    """Return what a change adds to its record's outbox: one entry or none."""
    if not (change.rows or change.spawn):
        return []
    return [{"op": op, "load": msgspec.json.encode((change.rows, change.spawn)).decode()}]


def append(items: Document, now: int) -> Document:
    """Return the fields of a document whose outbox has gained the items that an expression gives."""
    return {"outbox": {"$concatArrays": ["$outbox", items]}, "pending": {"$cond": ["$pending", "$pending", now]}}


def remember(op: str, earlier: Document | str) -> Document:
    """Return the expression for a document's `ops`: those that `earlier` gives, and this one."""
    return {"$concatArrays": [earlier, [{"op": {"$literal": op}, "at": "$$NOW"}]]}


def recent_ops(now: int) -> Document:
    """Return the expression for those of a document's `ops` that may still be replayed."""
    recent = {"$filter": {"input": "$ops", "cond": {"$gte": ["$$this.at", DatetimeMS(now - REPLAY_WINDOW)]}}}
    return {"$slice": [recent, 1 - OPS_LIMIT]}


def drain(db: Collections, namespace: str, *, op: str | None = None, limit: int = DRAIN_LIMIT) -> None:
    """Copy out the oldest outboxes of a namespace, or those that hold an entry of one commit."""
    pipeline: Pipeline = [
        {"$match": {"namespace": namespace, **PENDING, **({} if op is None else {"outbox.op": op})}},
        {"$sort": {"pending": 1}},
        {"$limit": limit},
        {"$project": {"outbox": True, "now": NOW}},
    ]
    # An entry that a failover could still undo must not be copied.
    documents = list(db.durable_records.aggregate(pipeline, hint="pending", batchSize=ONE_REPLY))
    if not documents:
        return
    entries: dict[str, list[Entry]] = defaultdict(list)
    receipts: dict[str, list[str]] = defaultdict(list)
    for document in documents:
        for item in document["outbox"]:
            if item["op"].startswith(_RECEIPT):
                receipts[item["op"].removeprefix(_RECEIPT)].append(document["_id"])
            else:
                entries[item["op"]].append(Entry(document["_id"], *_decode_load(item["load"])))
    now = documents[0]["now"]
    for spawner, ids in deliver(db, namespace, entries, now).items():
        receipts[spawner] += ids
    _retire_receipts(db, namespace, receipts, now)


def deliver(db: Collections, namespace: str, entries: Mapping[str, Sequence[Entry]], now: int) -> dict[str, list[str]]:
    """Take steps 1 to 3 for each commit's entries, as they were read at `now`. Return the ids that got its receipt."""
    history.insert(db, namespace, (row for of_op in entries.values() for entry in of_op for row in entry.rows))
    spawned = {}
    for op, of_op in entries.items():
        if spawn := {join(namespace, new.job, new.key): new for entry in reversed(of_op) for new in entry.spawn}:
            _spawn(db, namespace, op, spawn, now)
            spawned[op] = list(spawn)
    removals = [
        Update([entry.id for entry in of_op], {"outbox.op": op, **_in_time(now)}, [{"$set": _without(op)}])
        for op, of_op in entries.items()
        if of_op
    ]
    run_updates(db, removals)
    return spawned


def _spawn(db: Collections, namespace: str, op: str, spawn: dict[str, Change], now: int) -> None:
    # An upsert cannot test the clock, so it only makes sure of a document for the update that can.
    reserve = {"$setOnInsert": tombstone(namespace), "$currentDate": {"touched": True}}
    db.records.bulk_write([UpdateOne({"_id": id}, reserve, upsert=True) for id in spawn], ordered=False)
    receipt = _RECEIPT + op
    first_copy = {"outbox.op": {"$ne": receipt}, "ops.op": {"$ne": receipt}, **_in_time(now)}
    statements = []
    for batch in batches(db, [(id, written_fields(op, new), len(new.body or "")) for id, new in spawn.items()]):
        unless_it_exists = {"$cond": [{"$eq": ["$version", ABSENT]}, batch.own(batch.values), {}]}
        fields = ["$$ROOT", unless_it_exists, append({"$literal": [{"op": receipt}]}, now)]
        update: Pipeline = [{"$replaceWith": {"$mergeObjects": fields}}]
        statements.append(Update(batch.ids, first_copy, update))
    run_updates(db, statements)


def _retire_receipts(db: Collections, namespace: str, receipts: dict[str, list[str]], now: int) -> None:
    if not receipts:
        return
    pipeline: Pipeline = [
        {"$match": {"namespace": namespace, **PENDING, "outbox.op": {"$in": list(receipts)}}},
        {"$unwind": "$outbox"},
        {"$group": {"_id": "$outbox.op"}},
    ]
    unfinished = {group["_id"] for group in db.durable_records.aggregate(pipeline, hint="pending")}
    statements = []
    for op in receipts.keys() - unfinished:
        receipt = _RECEIPT + op
        update: Pipeline = [{"$set": {**_without(receipt), "ops": remember(receipt, recent_ops(now))}}]
        statements.append(Update(receipts[op], {"outbox.op": receipt}, update))
    run_updates(db, statements)


def _in_time(read_at: int) -> Document:
    return {"$expr": {"$lt": ["$$NOW", DatetimeMS(read_at + COPY_DEADLINE)]}}


def _without(op: str) -> Document:
    """Return the fields of a document whose outbox has lost the item of this op, which it holds once."""
    others = {"$filter": {"input": "$outbox", "cond": {"$ne": ["$$this.op", {"$literal": op}]}}}
    pending = {"$cond": [{"$eq": [{"$size": "$outbox"}, 1]}, 0, "$pending"]}
    return {"outbox": others, "pending": pending, "touched": "$$NOW"}
