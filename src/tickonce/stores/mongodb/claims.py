"""Finding the records that have woken, and leasing them."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from itertools import groupby, islice
from operator import itemgetter
from typing import Final, NamedTuple
from uuid import uuid4

from tickonce.stores.contract import ABSENT, CONTROL, Claimed, Lanes, Record, RecordId, Want
from tickonce.stores.mongodb import outbox
from tickonce.stores.mongodb.batching import (
    NOW,
    ONE_REPLY,
    Batch,
    Pipeline,
    Update,
    batches,
    gather,
    run_updates,
    union,
)
from tickonce.stores.mongodb.layout import HELD, PENDING, WITHOUT_BOOKKEEPING, Collections, Document, join, to_record

_ROUNDS: Final = 3
"""How often a claim looks again when others took all that it saw."""

Unanswered = dict[str, list[Document]]
"""By op, the documents that a claim is leasing, until the server has said that it is done."""


class _Survey(NamedTuple):
    now: int
    control: str
    documents: list[Document]


def lanes(db: Collections, namespace: str) -> Lanes:
    """Return every lane's earliest wake time."""
    now, control, groups = _survey(db, namespace, _earliest(db, namespace, None, {}), hint="wakes")
    return Lanes(now, control, _wakes(groups))


def peek(db: Collections, namespace: str, lanes: Sequence[str], limit: int) -> list[Record]:
    """Return up to `limit` records of each lane, earliest first."""
    limits = dict.fromkeys(lanes, limit)
    if not (limits and limit):
        return []
    heads, unread = _split(gather(db.records, [_heads(namespace, limits, {})]), limits)
    heads += gather(db.records, [_heads(namespace, {lane: limit}, {}) for lane in unread])
    return [to_record(document) for document in heads]


def claim(
    db: Collections, namespace: str, op: str, wants: Sequence[Want], lease: int, control: str, unanswered: Unanswered
) -> Claimed:
    """Read the records that have woken, then lease those that have not changed meanwhile."""
    marks = {want.lane: want.mark for want in wants}
    for _ in range(_ROUNDS):
        now = db.now()
        current, woken, wakes = _find_woken(db, namespace, wants, now)
        chosen = _first_of_each(woken, {want.lane: want.limit for want in wants}) if current == control else []
        unanswered[op] = chosen
        won = _lease(db, op, chosen, marks, now, now + lease)
        del unanswered[op]
        if won or not chosen:
            break
    wakes |= _wakes([document for document in woken if document["_id"] not in won])
    return Claimed(now, current, _in_order(won.values()), wakes)


def call_off(db: Collections, op: str, unanswered: Unanswered) -> None:
    """Keep a claim whose answer was lost from leasing more, although its commands may still run, or have yet to arrive.

    They name the versions that were read, so each record that still has its own gets another.
    """
    statements = [
        Update(batch.ids, _as_read(batch), {"$set": {"version": uuid4().hex}})
        for batch in _batches_of(db, unanswered.get(op, []))
    ]
    run_updates(db, statements)
    unanswered.pop(op, None)


def reclaim(db: Collections, namespace: str, op: str, wants: Sequence[Want], lease: int) -> Claimed | None:
    """Return the records that a claim still holds, with fresh leases, or None if it holds none."""
    now = db.now()
    held = {"namespace": namespace, "claim": op, **HELD}
    ids = [document["_id"] for document in db.records.find(held, ["_id"], hint="held", batch_size=ONE_REPLY)]
    if not ids:
        return None
    run_updates(db, [Update(ids, held, {"$set": {"lease_until": now + lease, "wake": now + lease}})])
    documents = list(db.records.find(held, WITHOUT_BOOKKEEPING, hint="held", batch_size=ONE_REPLY))
    if not documents:
        return None
    others = [_heads(namespace, {want.lane: 1}, {"claim": {"$ne": op}}) for want in wants]
    _, control, heads = _survey(db, namespace, others)
    return Claimed(now, control, _in_order(documents), _wakes(heads))


def renew(db: Collections, namespace: str, leases: Sequence[tuple[str, str, int]], lease: int) -> list[RecordId]:
    """Extend the leases that are still held by their tokens, and return the others."""
    by_token: dict[int, list[str]] = defaultdict(list)  # the records of one claim nearly always share a token
    for job, key, token in leases:
        by_token[token].append(join(namespace, job, key))
    until = {"$add": [NOW, lease]}
    extend: Pipeline = [{"$set": {"lease_until": until, "wake": until}}]
    statements = [Update(ids, {"token": token, **HELD}, extend) for token, ids in by_token.items()]
    if run_updates(db, statements) == len(leases):
        return []
    named = {"_id": {"$in": [id for ids in by_token.values() for id in ids]}, **HELD}
    found = db.records.find(named, ["job", "key", "token"], hint="_id_", batch_size=ONE_REPLY)
    kept = {(document["job"], document["key"], document["token"]) for document in found}
    return [(job, key) for job, key, token in leases if (job, key, token) not in kept]


def _find_woken(
    db: Collections, namespace: str, wants: Sequence[Want], now: int
) -> tuple[str, list[Document], dict[str, int]]:
    """Return the control version, one more woken record of each lane than is wanted, and the lanes' later wakes."""
    limits = {want.lane: want.limit + 1 for want in wants}
    due = {"wake": {"$lte": now}}
    later = _earliest(db, namespace, list(limits), {"wake": {"$gt": now}})
    _, control, found = _survey(db, namespace, [*later, _heads(namespace, limits, due)] if limits else [])
    woken, unread = _split([document for document in found if "job" in document], limits)
    if unread:
        _, control, rest = _survey(db, namespace, [_heads(namespace, {lane: limits[lane]}, due) for lane in unread])
        woken += rest
    return control, woken, _wakes([group for group in found if "job" not in group])


def _earliest(db: Collections, namespace: str, lanes: list[str] | None, condition: Document) -> list[Pipeline]:
    """Return the pipelines for the earliest wake time of these lanes, or of all. They read one index entry a lane."""
    chosen = {"namespace": namespace, "lane": {"$gte": ""} if lanes is None else {"$in": lanes}}
    first: Pipeline = [{"$group": {"_id": "$lane", "wake": {"$first": "$wake"}}}, {"$set": {"lane": "$_id"}}]
    if not db.is_sharded:
        return [[{"$match": chosen | condition}, {"$sort": {"namespace": 1, "lane": 1, "wake": 1}}, *first]]
    # Shards cannot group what has been sorted, and would send every record to be merged. So each lane is asked alone.
    return [
        [{"$match": chosen | condition | {"lane": lane}}, {"$sort": {"wake": 1}}, {"$limit": 1}, *first]
        for lane in (db.records.distinct("lane", chosen) if lanes is None else lanes)
    ]


def _heads(namespace: str, limits: dict[str, int], condition: Document) -> Pipeline:
    """Return the pipeline that reads lane after lane, earliest first, up to the sum of their limits.

    One pipeline is far cheaper than one for each lane, but a long lane can crowd out those after it.
    """
    return [
        {"$match": {"namespace": namespace, "lane": {"$in": list(limits)}, **condition}},
        {"$sort": {"lane": 1, "wake": 1}},
        {"$limit": sum(limits.values())},
        {"$project": WITHOUT_BOOKKEEPING},
    ]


def _split(found: list[Document], limits: dict[str, int]) -> tuple[list[Document], list[str]]:
    """Turn what `_heads` found into the heads of the lanes that it read in full, and the lanes that it did not."""
    if not found or len(found) < sum(limits.values()):
        return _first_of_each(found, limits), []
    last = found[-1]["lane"]
    cut_short = sum(document["lane"] == last for document in found) < limits[last]
    read = {lane: limit for lane, limit in limits.items() if lane < last or (lane == last and not cut_short)}
    return _first_of_each(found, read), [lane for lane in limits if lane not in read]


def _first_of_each(documents: list[Document], limits: dict[str, int]) -> list[Document]:
    by_lane = groupby(documents, itemgetter("lane"))
    return [document for lane, of_lane in by_lane for document in islice(of_lane, limits.get(lane, 0))]


def _survey(db: Collections, namespace: str, pipelines: Sequence[Pipeline], **options: str) -> _Survey:
    """Run the pipelines, and in the same command read the time, the control version and the store's health."""
    # Read last, so that an unchanged control version vouches for the records.
    facts: list[Pipeline] = [
        [{"$match": {"_id": join(namespace, *CONTROL)}}, {"$project": {"_id": False, "control": "$version"}}],
        [
            {"$match": {"namespace": namespace, **PENDING}},
            {"$sort": {"pending": 1}},
            {"$limit": 1},
            {"$project": {"_id": False, "pending": True}},
            union(db.format, [{"$project": {"_id": False, "format": True, "now": NOW}}]),
        ],
    ]
    for may_drain in (True, False):
        documents = gather(db.records, [*pipelines, *facts], **options)
        known = {name: value for document in documents if "_id" not in document for name, value in document.items()}
        db.require_format(known if "format" in known else None)
        now = int(known.get("now") or db.now())
        if not may_drain or known.get("pending", now) > now - outbox.GRACE:
            break
        outbox.drain(db, namespace)
    return _Survey(now, known.get("control", ABSENT), [document for document in documents if "_id" in document])


def _lease(
    db: Collections, op: str, woken: list[Document], marks: dict[str, str], now: int, until: int
) -> dict[str, Document]:
    """Lease these documents where they are still as they were read. Return those, as they now are."""
    alike = defaultdict(list)
    for document in woken:
        token = max((document.get("token") or document.get("fence", 0)) + 1, now * 1000)
        expired = document.get("lease_until", 0)
        start = (document["claimed_at"], document["mark"]) if expired else (now, marks[document["lane"]])
        alike[token, expired, *start].append(document)
    leased: dict[str, Document] = {}
    statements = []
    for (token, expired, claimed_at, mark), documents in alike.items():
        fields = {"version": op, "claim": op, "lease_until": until, "wake": until}
        fields |= {"token": token, "expired": expired, "claimed_at": claimed_at, "mark": mark}
        leased |= {document["_id"]: document | fields for document in documents}
        for batch in _batches_of(db, documents):
            not_renewed = {"wake": {"$lte": now}}
            statements.append(Update(batch.ids, _as_read(batch) | not_renewed, {"$set": fields}))
    if run_updates(db, statements) == len(leased):
        return leased
    ours = db.records.find({"_id": {"$in": list(leased)}, "claim": op}, ["_id"], hint="_id_", batch_size=ONE_REPLY)
    return {document["_id"]: leased[document["_id"]] for document in ours}


def _batches_of(db: Collections, documents: list[Document]) -> Iterator[Batch]:
    return batches(db, [(document["_id"], document, len(document["_id"])) for document in documents])


def _as_read(batch: Batch) -> Document:
    return batch.with_versions([document["version"] for document in batch.values])


def _in_order(documents: Iterable[Document]) -> list[Record]:
    woke = sorted(documents, key=lambda document: (document["expired"] or document["due_at"], document["_id"]))
    return [to_record(document) for document in woke]


def _wakes(documents: list[Document]) -> dict[str, int]:
    return {document["lane"]: int(document["wake"]) for document in reversed(documents)}
