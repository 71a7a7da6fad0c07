"""Short ways to fill and drain a store, for the tests of the Redis store."""

import time
import traceback
import uuid

from tests.support.waiting import wait_until
from tickonce.errors import StoreUnavailable
from tickonce.stores import ABSENT, Change, Row, Want


def new_op():
    return uuid.uuid4().hex


def put(store, namespace, *keys, lane="lane", due_at=1):
    changes = [Change("job", key, ABSENT, f"body of {key}", lane, due_at) for key in keys]
    assert store.commit(namespace, new_op(), changes).conflicts == {}


def claim(store, namespace, *, lane="lane", lease=60_000, limit=100):
    return store.claim(namespace, new_op(), [Want(lane, limit, "mark")], lease, ABSENT).records


def keys_of(records):
    return sorted(record.key for record in records)


def finish(store, namespace, records):
    """Delete these records, each with a history row."""
    changes = [
        Change(
            record.job,
            record.key,
            record.version,
            None,
            rows=[Row(record.job, record.key, "succeeded", record.claimed_at, time.monotonic_ns() // 1000 + n, 1, "")],
        )
        for n, record in enumerate(records)
    ]
    assert store.commit(namespace, new_op(), changes).conflicts == {}


def once_available(call):
    """Give what `call` gives, after any number of `StoreUnavailable`. Another error fails the test."""
    results = []

    def attempt():
        try:
            results.append(call())
        except StoreUnavailable:
            return False
        return True

    wait_until(attempt, "the store to answer", 60)
    return results[0]


def all_text_of(error):
    """Give what a log or an error tracker could show of an exception, suppressed causes included."""
    texts = traceback.format_exception_only(error)
    return "".join(texts + [all_text_of(other) for other in (error.__cause__, error.__context__) if other])
