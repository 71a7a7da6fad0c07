"""Hints, through a change stream.

A commit overwrites its namespace's one document in a collection of their own. So a subscriber gets one event for
a commit of any size and none for a claim, and the server drops the rest without unpacking it.
"""

import contextlib
import threading
from functools import partial
from typing import Final

import pymongo
from pymongo.change_stream import CollectionChangeStream
from pymongo.errors import PyMongoError

from tickonce.errors import StoreUnavailable, TickonceError
from tickonce.stores.mongodb.connection import FAREWELL, Connection
from tickonce.stores.mongodb.layout import Collections, Document
from tickonce.stores.support import merge_hints

_IDLE_WAIT_MS: Final = 1_000


def publish(db: Collections, namespace: str, op: str, wakes: dict[str, int]) -> None:
    """Tell the namespace's subscribers of these wake times."""
    # Without the op, the same times twice would be no write, and so no event.
    db.hints.replace_one({"_id": namespace}, {"op": op, "wakes": list(wakes.items())}, upsert=True)


class ChangeStreamHints:
    """A subscription. A thread reads the stream, because a stream's wait is fixed and each caller's is its own."""

    def __init__(self, connection: Connection, db: Collections, namespace: str) -> None:
        self._guard = partial(connection.guard, db.database, extra=_IDLE_WAIT_MS / 1000)
        self._arrived = threading.Condition()
        self._wakes: dict[str, int] = {}
        self._failure: TickonceError | None = None
        self._stream: CollectionChangeStream[Document] = db.hints.watch(
            [{"$match": {"documentKey._id": namespace}}], max_await_time_ms=_IDLE_WAIT_MS
        )
        threading.Thread(target=self._read, name="tickonce-mongodb-hints", daemon=True).start()

    def wait(self, timeout: float) -> dict[str, int]:
        """Wait up to `timeout` seconds, and return the earliest wake time written to each lane."""
        with self._arrived:
            self._arrived.wait_for(lambda: self._wakes or self._failure, timeout)
            if self._failure and not self._wakes:
                raise self._failure
            wakes, self._wakes = self._wakes, {}
            return wakes

    def close(self) -> None:
        """Close the stream, which also ends the thread's wait."""
        with contextlib.suppress(PyMongoError), pymongo.timeout(FAREWELL):
            self._stream.close()

    def _read(self) -> None:
        failure: TickonceError = StoreUnavailable("MongoDB's change stream has ended.")
        try:
            while self._stream.alive:
                with self._guard():
                    event = self._stream.try_next()
                if event and "fullDocument" in event:
                    with self._arrived:
                        merge_hints(self._wakes, {lane: int(wake) for lane, wake in event["fullDocument"]["wakes"]})
                        self._arrived.notify_all()
        except TickonceError as error:
            failure = error
        finally:
            with self._arrived:
                self._failure = failure
                self._arrived.notify_all()
            self.close()
