"""MongoDB as a replica set: hints, a secondary and a step-down."""

import contextlib
import threading
import time

import pymongo
import pytest
from pymongo.monitoring import CommandListener

from tests.servers.mongodb import MongoReplicaSet
from tests.support.mongodb import LEASE, Tap, claim, delete, insert, new_op
from tests.support.waiting import wait_until
from tickonce.errors import StoreError, StoreUnavailable
from tickonce.stores import ABSENT, NEVER, HistoryQuery, MongoStore, Row, Want
from tickonce.stores.support import caller


@pytest.fixture(scope="module")
def replica_set():
    with MongoReplicaSet() as replica_set:
        yield replica_set


@pytest.fixture
def tap(replica_set):
    with Tap(replica_set.url) as tap:
        yield tap


def next_hint(hints):
    return wait_until(lambda: hints.wait(1), "a hint")


def test_a_commit_is_one_hint_and_other_writes_are_none(tap, namespace):
    store = tap.store
    with contextlib.closing(store.subscribe(namespace)) as hints:
        store.commit(namespace, new_op(), [insert(str(number), due_at=number + 5) for number in range(50)])
        assert next_hint(hints) == {"lane": 5}

        row = Row("job", "0", "succeeded", 1, 1, 1, "")
        records = claim(store, namespace, limit=49)
        store.renew(namespace, [(record.job, record.key, record.token) for record in records], LEASE)
        store.commit(namespace, new_op(), [delete(records[0], rows=[row]), insert("49"), insert("far", due_at=NEVER)])
        store.commit("another", new_op(), [insert(namespace)])
        store.commit(namespace, new_op(), [delete(records[1], spawn=[insert("child", lane="$a.b", due_at=7)])])
        assert next_hint(hints) == {"$a.b": 7}
        assert store.history(namespace, HistoryQuery()) == [row]


def test_an_idle_subscriber_asks_once_a_second_however_often_it_waits(tap, namespace):
    started = time.monotonic()
    with contextlib.closing(tap.store.subscribe(namespace)) as hints:
        assert [hints.wait(0.02) for _ in range(50)] == [{}] * 50
    assert sum("getMore" in command for command in tap.commands) <= time.monotonic() - started + 2
    wait_until(lambda: all("hints" not in thread.name for thread in threading.enumerate()), "the reader to end")


def test_a_subscription_that_the_server_ends_says_so(tap, namespace):
    tap.store.commit(namespace, new_op(), [insert("key")])
    with contextlib.closing(tap.store.subscribe(namespace)) as hints:
        tap.database.tickonce_hints.drop()
        with pytest.raises(StoreUnavailable):
            hints.wait(60)


def test_a_client_that_prefers_secondaries_is_used_on_the_primary_alone(replica_set, namespace):
    class Places(CommandListener):
        def started(self, event):
            places.add(event.connection_id[1])

        succeeded = failed = started

    places = set()
    url = f"{replica_set.url}&readPreference=secondary&w=0&timeoutMS=120000"
    with pymongo.MongoClient(url, event_listeners=[Places()]) as client:
        for who in ("app", "worker"):
            with contextlib.closing(MongoStore(client.get_database())) as store:
                token = caller.set(who)
                with contextlib.closing(store.subscribe(namespace)):
                    store.commit(namespace, new_op(), [insert(who)])
                    [record] = claim(store, namespace)
                    store.commit(
                        namespace, new_op(), [delete(record, rows=[Row("job", who, "ok", 1, len(who), 1, "")])]
                    )
                    assert store.history(namespace, HistoryQuery())[0].key == who
                    assert store.lanes(namespace).wakes == {}
                seen = set(places)
                caller.reset(token)
            places.clear()  # closing may end its sessions on any member
            assert seen == {replica_set.primary.port}


def test_a_secondary_is_refused(replica_set):
    with contextlib.closing(MongoStore(f"{replica_set.secondary.url}?directConnection=true")) as store:
        with pytest.raises(StoreError, match=r"read-only secondary.*replicaSet=tickonce") as caught:
            store.now()
        assert not isinstance(caught.value, StoreUnavailable)


def test_a_write_that_a_majority_lacks_is_not_acknowledged_and_its_replay_is_whole(replica_set, tap, namespace):
    row = Row("job", "key", "succeeded", 1, 1, 1, "")
    changes = [insert("key", rows=[row])]
    secondary = replica_set.secondary
    with contextlib.closing(MongoStore(f"{replica_set.url}&timeoutMS=1000")) as hasty:
        secondary.admin("fsync", lock=True)
        try:
            for replay in (False, True):
                with pytest.raises(StoreUnavailable):
                    hasty.commit(namespace, "op", changes, replay=replay)
            assert tap.store.history(namespace, HistoryQuery()) == []
        finally:
            secondary.admin("fsyncUnlock")
    assert tap.store.commit(namespace, "op", changes, replay=True).conflicts == {}
    assert tap.store.history(namespace, HistoryQuery()) == [row]


def test_a_step_down_loses_nothing_and_the_store_follows_it(replica_set, tap, namespace):
    store, wants = tap.store, [Want("lane", 5, "mark")]
    store.commit(namespace, new_op(), [insert("key")])
    [record] = store.claim(namespace, "claim", wants, LEASE, ABSENT).records
    row = Row("job", "key", "succeeded", 1, 1, 1, "")
    changes = [delete(record, rows=[row], spawn=[insert("child", lane="children")])]

    with Tap(replica_set.url) as subscriber, contextlib.closing(subscriber.store.subscribe(namespace)) as hints:
        tap.stop_after(1, replica_set.step_down)
        with pytest.raises(StoreUnavailable):
            store.commit(namespace, "op", changes)
        [again] = store.claim(namespace, "claim", wants, LEASE, ABSENT, replay=True).records
        assert again.token == record.token
        assert store.commit(namespace, "op", changes, replay=True).conflicts == {}
        assert "children" in wait_until(lambda: hints.wait(1).keys() - {"lane"}, "a hint from the new primary")
    assert store.history(namespace, HistoryQuery()) == [row]
    assert [child.key for child in claim(store, namespace, "children")] == ["child"]
