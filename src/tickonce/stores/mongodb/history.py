"""History rows. A row's id sorts by time within its namespace, and its series is its job and status."""

from collections.abc import Iterable, Sequence

from tickonce.stores.contract import HistoryQuery, Pruned, Row
from tickonce.stores.mongodb.batching import ONE_REPLY, gather, insert_new
from tickonce.stores.mongodb.layout import Collections, Document, join, starting_with


def insert(db: Collections, namespace: str, rows: Iterable[Row]) -> None:
    """Store the rows that are not stored yet."""
    documents = [
        {
            "_id": _row_id(namespace, row.at, row.seq),
            "series": join(namespace, row.job, row.status),
            "key": row.key,
            "status": row.status,
            "tick": row.tick,
            "body": row.body,
        }
        for row in rows
    ]
    insert_new(db.history, documents)


def search(db: Collections, namespace: str, query: HistoryQuery) -> list[Row]:
    """Return the matching rows, newest first."""
    ids = starting_with(join(namespace, ""))
    if query.since is not None:
        ids["$gte"] = _row_id(namespace, query.since, 0)
    if query.before is not None:
        ids["$lt"] = _row_id(namespace, *query.before)
    condition: Document = {"_id": ids}
    index = "_id_"
    if query.job is not None:
        index = "series"
        condition["series"] = {"$in": _series(db, namespace, query.job, query.statuses)}
        condition |= {name: value for name, value in (("key", query.key), ("tick", query.tick)) if value is not None}
    elif query.statuses is not None:
        index = "statuses"
        condition["status"] = {"$in": list(query.statuses)}
    found = db.history.find(condition, sort=[("_id", -1)], limit=query.limit, hint=index, batch_size=ONE_REPLY)
    return [_to_row(document) for document in found] if query.limit else []


def latest(db: Collections, namespace: str, jobs: Sequence[str], statuses: Sequence[str], limit: int) -> list[Row]:
    """Return each job's newest rows that have one of these statuses."""
    pipelines: list[list[Document]] = [
        [
            {"$match": {"series": {"$in": _series(db, namespace, job, statuses)}}},
            {"$sort": {"_id": -1}},
            {"$limit": limit},
        ]
        for job in dict.fromkeys(jobs)
        if statuses and limit
    ]
    return [_to_row(document) for document in gather(db.history, pipelines)]


def prune(db: Collections, namespace: str, series: str, keep: int, before: int, limit: int) -> Pruned:
    """Delete a series' oldest rows, as far as they are beyond the newest `keep` or earlier than `before`."""
    ids = {"$lt": _row_id(namespace, before, 0)}
    surplus = db.history.find_one({"series": series}, ["_id"], sort=[("_id", -1)], skip=keep, hint="series")
    if surplus and surplus["_id"] >= ids["$lt"]:
        ids = {"$lte": surplus["_id"]}
    doomed = _first_ids(db, {"series": series, "_id": ids}, limit)
    count = _delete(db, doomed)
    return Pruned(count, _position(doomed[-1])[0] if count else 0)


def delete_rows(db: Collections, namespace: str, series: str, rows: Sequence[tuple[int, int]]) -> None:
    """Delete those of a series' rows that have these `(at, seq)`."""
    db.history.delete_many({"_id": {"$in": [_row_id(namespace, *row) for row in rows]}, "series": series}, hint="_id_")


def purge(db: Collections, namespace: str, job: str | None, limit: int) -> int:
    """Delete up to `limit` rows of a job, or of all jobs. Return how many were found."""
    prefix = join(namespace, "") if job is None else join(namespace, job, "")
    doomed = _first_ids(db, {"series": starting_with(prefix)}, limit)
    _delete(db, doomed)
    return len(doomed)


def _series(db: Collections, namespace: str, job: str, statuses: Sequence[str] | None) -> list[str]:
    """Name a job's series one by one, so that the server merges them in order instead of sorting their rows."""
    if statuses is not None:
        return [join(namespace, job, status) for status in statuses]
    of_job = {"series": starting_with(join(namespace, job, ""))}
    return [group["_id"] for group in db.history.aggregate([{"$match": of_job}, {"$group": {"_id": "$series"}}])]


def _first_ids(db: Collections, condition: Document, limit: int) -> list[str]:
    order = [("series", 1), ("_id", 1)]
    found = db.history.find(condition, ["_id"], sort=order, limit=limit, hint="series", batch_size=ONE_REPLY)
    return [document["_id"] for document in found] if limit else []


def _delete(db: Collections, ids: list[str]) -> int:
    return db.history.delete_many({"_id": {"$in": ids}}).deleted_count if ids else 0


def _row_id(namespace: str, at: int, seq: int) -> str:
    return join(namespace, f"{at + 2**63:016x}{seq:014x}")  # the offset keeps times before 1970 in order


def _position(row_id: str) -> tuple[int, int]:
    return int(row_id[-30:-14], 16) - 2**63, int(row_id[-14:], 16)


def _to_row(document: Document) -> Row:
    _, job, status = document["series"].split("\0")
    return Row(job, document["key"], status, *_position(document["_id"]), int(document["tick"]), document["body"])
