"""A MongoDB store whose commands a test can see and interrupt."""

import uuid
from threading import RLock

import pymongo
from pymongo.monitoring import CommandListener

from tickonce.stores import ABSENT, Change, MongoStore, Want

LEASE = 600_000


class Crash(BaseException):
    """Stands for the death of the process: neither the driver nor the store catches it."""


class Tap(CommandListener):
    """A `store` on a client of its own, and the `commands` that it has sent."""

    def __init__(self, url, database=None):
        self.commands = []
        self._stop, self._lock = None, RLock()
        self.client = pymongo.MongoClient(url, event_listeners=[self], timeoutMS=120_000)
        self.database = self.client.get_database(database)
        self.store = MongoStore(self.database)

    def __enter__(self):
        self.store.now()
        self.commands.clear()
        return self

    def __exit__(self, *exc_info):
        self.client.close()

    def sent_by(self, call):
        """Give the commands that a call sends."""
        self.commands = []
        call()
        commands, self.commands = self.commands, []
        return commands

    def stop_after(self, count, meanwhile):
        """Let `count` more commands through, then call `meanwhile()` before sending the next."""
        self._stop = (len(self.commands) + count, meanwhile)

    def started(self, event):
        with self._lock:
            if self._stop and self._stop[0] == len(self.commands):
                meanwhile, self._stop = self._stop[1], None
                try:
                    meanwhile()
                except Exception as error:
                    raise Crash from error  # the driver would only print it
            self.commands.append(event.command)

    def succeeded(self, event):
        pass

    def failed(self, event):
        pass


def crash():
    raise Crash


def new_op():
    return uuid.uuid4().hex


def insert(key, job="job", lane="lane", due_at=1, **fields):
    return Change(job, key, ABSENT, "body", lane, due_at, **fields)


def delete(record, **fields):
    return Change(record.job, record.key, record.version, None, **fields)


def claim(store, namespace, lane="lane", limit=10):
    return store.claim(namespace, new_op(), [Want(lane, limit, "mark")], LEASE, ABSENT).records
