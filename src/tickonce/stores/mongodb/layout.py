"""The stored format: collections, indexes and documents.

Besides the fields of a `Record`, a record's document has:

- `wake`: its lease's end while it is held, and otherwise its due time.
- `claim`: the op of the claim that holds it, and `expired`: the end of the lease which that took over, or 0.
- `ops`: the recent commits that wrote it, each with its time.
- `outbox`: what has still to be copied out of it, and `pending`: since when, or 0.
- `touched`: when it was last deleted or spawned, or its outbox last shrank.

Deleting a record leaves a tombstone, whose version is `ABSENT`. It keeps `ops`, the outbox and, as `fence`, the
token, and has none of the fields by which records are found. The server removes it once its outbox is empty and
it has not been touched for `REPLAY_WINDOW`.
"""

import sys
from typing import Any, Final

from bson.codec_options import CodecOptions, DatetimeConversion
from pymongo import IndexModel, ReadPreference, WriteConcern
from pymongo.database import Database
from pymongo.read_concern import ReadConcern

from tickonce.errors import IncompatibleStore
from tickonce.stores.contract import ABSENT, REPLAY_WINDOW, Change, Record

Document = dict[str, Any]

FORMAT: Final = 1

HELD: Final = {"lease_until": {"$gt": 0}}
PENDING: Final = {"pending": {"$gt": 0}}
RELEASED: Final = {"lease_until": 0, "claimed_at": 0, "mark": "", "claim": ""}
WITHOUT_BOOKKEEPING: Final = {"ops": False, "outbox": False, "pending": False, "touched": False, "namespace": False}

# A `$unionWith` takes no hint, so each index's filter or first field leaves the planner only one choice.
_RECORD_INDEXES: Final = [
    IndexModel(["namespace", "lane", "wake"], name="wakes", partialFilterExpression={"lane": {"$exists": True}}),
    IndexModel(["namespace", "job", "key"], name="keys", partialFilterExpression={"job": {"$exists": True}}),
    IndexModel(["namespace", "claim"], name="held", partialFilterExpression=HELD),
    IndexModel(["namespace", "pending"], name="pending", partialFilterExpression=PENDING),
    IndexModel(
        "touched",
        name="tombstones",
        partialFilterExpression={"version": ABSENT, "pending": 0},
        expireAfterSeconds=REPLAY_WINDOW // 1000,
    ),
]
_HISTORY_INDEXES: Final = [
    IndexModel(["series", "_id", "key", "tick"], name="series"),
    IndexModel(["status", "_id"], name="statuses"),
]


class Collections:
    """tickonce's collections in one database, with none of the options that the app gave to it."""

    def __init__(self, database: Database[Any]) -> None:
        self.database: Database[Document] = database.with_options(
            codec_options=CodecOptions(datetime_conversion=DatetimeConversion.DATETIME_MS),
            read_preference=ReadPreference.PRIMARY,
            write_concern=WriteConcern("majority", j=True),
            read_concern=ReadConcern("local"),
        )
        self.records = self.database.tickonce_records
        self.durable_records = self.records.with_options(read_concern=ReadConcern("majority"))
        self.history = self.database.tickonce_history
        self.hints = self.database.tickonce_hints.with_options(read_concern=ReadConcern("majority"))
        self.format = self.database.tickonce_format
        self.has_change_streams = False
        self.is_sharded = False

    def hello(self) -> Document:
        """Ask the server for its role and its time."""
        return dict(self.database.command("hello", codec_options=self.database.codec_options))

    def now(self) -> int:
        """Return the server's time."""
        return int(self.hello()["localTime"])

    def require_format(self, stamp: Document | None) -> None:
        """Set up a database that has no format stamp, and refuse one that needs a newer release."""
        if stamp is None:
            self.create_indexes()
            self.format.update_one({"_id": "format"}, {"$setOnInsert": {"format": FORMAT}}, upsert=True)
        elif stamp["format"] > FORMAT:
            raise IncompatibleStore(
                f"The MongoDB database {self.database.name!r} holds tickonce's format {stamp['format']}, and this "
                f"release reads format {FORMAT}. Upgrade tickonce."
            )

    def create_indexes(self) -> None:
        """Create the indexes that are missing. Many processes may do so at once."""
        self.records.create_indexes(_RECORD_INDEXES)
        self.history.create_indexes(_HISTORY_INDEXES)


def join(*parts: str) -> str:
    """Make one text of names, which sorts as they would in turn, since no name holds a NUL."""
    return "\0".join(parts)


def starting_with(prefix: str) -> Document:
    """Return the condition, as an index range, that a text starts with `prefix`."""
    stem = prefix.rstrip(chr(sys.maxunicode))
    if not stem:
        return {"$gte": prefix}
    following = "\ue000" if stem[-1] == "\ud7ff" else chr(ord(stem[-1]) + 1)  # UTF-8 has no surrogates
    return {"$gte": prefix, "$lt": stem[:-1] + following}


def tombstone(namespace: str) -> Document:
    """Return the fields that every document has, as they are for a record that never existed."""
    return {"namespace": namespace, "version": ABSENT, "ops": [], "outbox": [], "pending": 0}


def written_fields(op: str, change: Change) -> Document:
    """Return the fields that a change sets. `wake` is right only if the record is not held."""
    return {
        "job": change.job,
        "key": change.key,
        "version": op,
        "lane": change.lane,
        "due_at": change.due_at,
        "wake": change.due_at,
        "body": change.body,
        **(RELEASED if change.release else {}),
    }


def to_record(document: Document) -> Record:
    """Read a record from its document."""
    # The driver gives large numbers as a subclass of int, which msgspec refuses to encode.
    return Record(
        document["job"],
        document["key"],
        document["version"],
        document["lane"],
        int(document["due_at"]),
        document["body"],
        int(document.get("token", 0)),
        int(document.get("lease_until", 0)),
        int(document.get("claimed_at", 0)),
        document.get("mark", ""),
    )
