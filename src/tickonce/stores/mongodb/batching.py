"""Ways to do in one command what would otherwise take one for each document or lane."""

from collections.abc import Iterator, Sequence
from typing import Any, Final, NamedTuple

from pymongo import UpdateMany, UpdateOne
from pymongo.collection import Collection
from pymongo.errors import BulkWriteError

from tickonce.stores.mongodb.layout import Collections, Document
from tickonce.stores.support import in_batches

Pipeline = list[Document]

NOW: Final = {"$toLong": "$$NOW"}
ONE_REPLY: Final = 1_000_000
"""A batch size that spares a cursor its second round trip."""

_DUPLICATE_KEY: Final = 11000
_IDS_PER_STATEMENT: Final = 100  # each document searches the ids for its own
_CHARACTERS_PER_STATEMENT: Final = 2_000_000  # at up to four bytes each, well within a document's 16 MB
_PIPELINES_PER_COMMAND: Final = 200  # the server allows 1,000 stages


class Batch:
    """Documents that one update statement changes, each with values of its own."""

    def __init__(self) -> None:
        self.ids: list[str] = []
        self.values: list[Any] = []

    def own(self, values: list[Any]) -> Document:
        """Return the expression for the current document's item of a list that is in the order of `ids`."""
        return {"$arrayElemAt": [{"$literal": values}, {"$indexOfArray": [{"$literal": self.ids}, "$_id"]}]}

    def with_versions(self, versions: list[str]) -> Document:
        """Return the condition that each document has its own one of these versions."""
        if len(set(versions)) == 1:
            return {"version": versions[0]}
        return {"$expr": {"$eq": ["$version", self.own(versions)]}}


def batches(db: Collections, items: Sequence[tuple[str, Any, int]]) -> Iterator[Batch]:
    """Split (id, value, length of the value's text) into batches that each fit a statement."""
    batch, length = Batch(), 0
    most = 1 if db.is_sharded else _IDS_PER_STATEMENT  # see run_updates
    for id, value, value_length in items:
        length += value_length
        if batch.ids and (len(batch.ids) == most or length > _CHARACTERS_PER_STATEMENT):
            yield batch
            batch, length = Batch(), value_length
        batch.ids.append(id)
        batch.values.append(value)
    if batch.ids:
        yield batch


class Update(NamedTuple):
    """A change to those of these records' documents that meet the condition, each atomically."""

    ids: list[str]
    condition: Document
    change: Pipeline | Document


def run_updates(db: Collections, updates: Sequence[Update]) -> int:
    """Send the updates in no set order, and return how many documents they matched."""
    statements: list[UpdateOne | UpdateMany] = []
    for ids, condition, change in updates:
        # An update of many goes to every shard, and silently misses a document that moves between two meanwhile.
        if db.is_sharded:
            statements += [UpdateOne({"_id": id, **condition}, change, hint="_id_") for id in ids]
        else:
            named = ({"_id": {"$in": some}, **condition} for some in in_batches(ids, _IDS_PER_STATEMENT))
            statements += [UpdateMany(each, change, hint="_id_") for each in named]
    return db.records.bulk_write(statements, ordered=False).matched_count if statements else 0


def insert_new(collection: Collection[Document], documents: Sequence[Document]) -> set[str]:
    """Insert the documents whose ids are free, and return the ids that were taken."""
    if not documents:
        return set()
    try:
        collection.insert_many(documents, ordered=False)
    except BulkWriteError as error:
        failures = error.details["writeErrors"]
        if error.details["writeConcernErrors"] or any(failure["code"] != _DUPLICATE_KEY for failure in failures):
            raise
        return {documents[failure["index"]]["_id"] for failure in failures}
    return set()


def union(collection: Collection[Document], pipeline: Pipeline) -> Document:
    """Return the stage that adds another pipeline's results."""
    return {"$unionWith": {"coll": collection.name, "pipeline": pipeline}}


def gather(collection: Collection[Document], pipelines: Sequence[Pipeline], **options: Any) -> list[Document]:
    """Return the results of all these pipelines. Each one's results keep their order."""
    documents: list[Document] = []
    for start in range(0, len(pipelines), _PIPELINES_PER_COMMAND):
        first, *others = pipelines[start : start + _PIPELINES_PER_COMMAND]
        stages = [*first, *(union(collection, pipeline) for pipeline in others)]
        documents += collection.aggregate(stages, batchSize=ONE_REPLY, **options)
    return documents
