"""The Redis store on a server that is full, was flushed, or has lost or garbled some of our data."""

from contextvars import copy_context

import pytest

from tests.servers.redis import RedisServer
from tests.support.redis_records import claim, finish, keys_of, new_op, put
from tests.support.waiting import wait_until
from tickonce import Scheduler
from tickonce.errors import IncompatibleStore, StoreUnavailable
from tickonce.stores import ABSENT, CONTROL, NEVER, REPLAY_WINDOW, Change, HistoryQuery, RedisStore, Row, Want
from tickonce.stores.redis.layout import key_prefix, pack
from tickonce.stores.support import caller

GARBAGE = [b"", b"not a record", b"\xff\x00\xc1", pack([1, 2, 3]), pack(["job", "bad", "v", "lane", 1, 2, 3])]


@pytest.fixture(scope="module")
def server():
    with RedisServer() as server:
        yield server


@pytest.fixture
def store(server):
    store = RedisStore(server.url)
    yield store
    store.close()


@pytest.fixture
def admin(server):
    yield server.admin
    server.admin.config_set("maxmemory", 0)
    server.admin.config_set("maxmemory-policy", "noeviction")


@pytest.fixture
def prefix(namespace):
    return key_prefix(namespace)


def test_script_flush(store, admin, namespace):
    put(store, namespace, "a")
    admin.script_flush()
    put(store, namespace, "b")
    assert keys_of(claim(store, namespace)) == ["a", "b"]


def test_after_flushall_leases_are_lost_and_tokens_still_grow(store, admin, namespace):
    put(store, namespace, "a")
    (before,) = claim(store, namespace)
    admin.flushall()
    assert store.renew(namespace, [("job", "a", before.token)], 1000) == [("job", "a")]
    put(store, namespace, "a")
    (after,) = claim(store, namespace)
    assert after.token > before.token


@pytest.mark.parametrize("write_first", [None, put])
@pytest.mark.parametrize("lost", ["meta", "ids", "lanes", "lane:lane", "receipts", "histories"])
def test_a_lost_index_costs_nothing(store, admin, namespace, prefix, lost, write_first):
    put(store, namespace, "done")
    finish(store, namespace, claim(store, namespace))
    put(store, namespace, "held")
    held = claim(store, namespace)
    put(store, namespace, "due")
    put(store, namespace, "later", lane="other", due_at=NEVER)

    assert admin.delete(prefix + lost) == 1
    if write_first:  # which makes the key exist again
        write_first(store, namespace, "new", due_at=NEVER)

    assert store.lanes(namespace).wakes == {"lane": 1, "other": NEVER}
    assert keys_of(claim(store, namespace)) == ["due"]
    assert store.read(namespace, [("job", "held")]) == held
    assert keys_of(store.scan(namespace, "job", limit=10)) == ["due", "held", "later", *["new"] * bool(write_first)]
    assert store.count(namespace, {"lane": NEVER - 1}, 10) == {"lane": 2}
    store.prune(namespace, "job", "succeeded", keep=10, before=0, limit=10)
    assert keys_of(store.history(namespace, HistoryQuery())) == ["done"]


def test_a_large_namespace_is_mended_in_steps(store, admin, namespace, prefix):
    put(store, namespace, *map(str, range(3500)))
    admin.delete(prefix + "lane:lane")
    counts = [store.count(namespace, {"lane": 1}, 10_000)["lane"] for _ in range(6)]
    assert 0 < counts[0] < 3500
    assert counts[-1] == 3500
    assert not admin.hexists(prefix + "meta", "mend")


def test_lost_records_leave_no_trace_and_can_be_made_again(store, admin, namespace, prefix):
    put(store, namespace, "held", "due")
    claim(store, namespace, limit=1)
    admin.delete(prefix + "records")
    assert store.lanes(namespace).wakes == {}
    put(store, namespace, "held", "due", lane="other")
    assert claim(store, namespace) == []
    assert keys_of(claim(store, namespace, lane="other")) == ["due", "held"]


def test_a_record_whose_lease_was_lost_wakes_no_sooner_than_the_lease_ends(store, admin, namespace, prefix):
    put(store, namespace, "a")
    (first,) = claim(store, namespace, lease=200)
    admin.delete(prefix + "leases")
    assert store.renew(namespace, [("job", "a", first.token)], 1000) == [("job", "a")]
    (second,) = wait_until(lambda: claim(store, namespace), "the record to wake")
    assert second.claimed_at >= first.lease_until
    assert second.token > first.token


def test_reading_a_record_puts_it_back_in_its_queue(store, admin, namespace, prefix):
    put(store, namespace, "a", "b")
    admin.zrem(prefix + "lane:lane", "job\0a")
    assert keys_of(store.read(namespace, [("job", "a")])) == ["a"]
    assert keys_of(claim(store, namespace)) == ["a", "b"]


def test_index_entries_without_a_record_are_dropped(store, admin, namespace, prefix):
    put(store, namespace, "a", "b", "c", "d")
    claim(store, namespace, limit=1)
    admin.hdel(prefix + "records", "job\0a", "job\0b", "job\0c")
    put(store, namespace, "a", "c", lane="other", due_at=NEVER)
    assert store.held(namespace, limit=10) == []
    assert keys_of(store.scan(namespace, "job", limit=2)) == ["a", "c"]
    assert keys_of(claim(store, namespace)) == ["d"]
    assert store.count(namespace, {"lane": 1}, 10) == {"lane": 0}


@pytest.mark.parametrize("garbage", GARBAGE)
def test_a_garbage_record_is_shown_kept_and_fails_no_other(store, admin, namespace, prefix, garbage):
    put(store, namespace, "a", "bad", "z")
    admin.hset(prefix + "records", "job\0bad", garbage)
    bodies = ["body of a", repr(garbage), "body of z"]
    assert [record.body for record in store.scan(namespace, "job", limit=10)] == bodies

    records = claim(store, namespace)
    assert [(record.body, record.lane) for record in records] == [(body, "lane") for body in bodies]
    assert admin.hstrlen(prefix + "records", "job\0bad") == len(garbage)
    parking = Change("job", "bad", records[1].version, records[1].body, "parked", NEVER, release=True)
    assert store.commit(namespace, new_op(), [parking]).conflicts == {}
    assert [record.body for record in store.peek(namespace, ["parked"], 10)] == [repr(garbage)]


@pytest.mark.parametrize("garbage", GARBAGE)
def test_a_garbage_record_can_be_deleted_by_the_version_that_it_shows(store, admin, namespace, prefix, garbage):
    put(store, namespace, "bad", "good")
    admin.hset(prefix + "records", "job\0bad", garbage)
    current = store.commit(namespace, new_op(), [Change("job", "bad", ABSENT, "new")]).conflicts["job", "bad"]
    assert store.commit(namespace, new_op(), [Change("job", "bad", current.version, None)]).conflicts == {}
    assert keys_of(claim(store, namespace)) == ["good"]


def test_a_garbage_control_record_stops_no_claim(store, admin, namespace, prefix):
    put(store, namespace, "a")
    admin.hset(prefix + "records", "\0".join(CONTROL), "garbage")
    (control,) = store.read(namespace, [CONTROL])
    assert keys_of(store.claim(namespace, new_op(), [Want("lane", 1, "")], 1000, control.version).records) == ["a"]


def test_garbage_leases_and_rows_are_passed_over(store, admin, namespace, prefix):
    put(store, namespace, "a")
    admin.hset(prefix + "leases", "job\0a", "garbage")
    assert store.held(namespace, limit=10) == []
    finish(store, namespace, claim(store, namespace))
    admin.zadd(prefix + "history:job\0succeeded", {b"\xff": 0})
    assert keys_of(store.history(namespace, HistoryQuery())) == ["a"]


def test_a_newer_format_is_refused_untouched(store, admin, namespace, prefix):
    put(store, namespace, "a")
    admin.hset(prefix + "meta", "format", 2)
    for call in (claim, lambda *where: put(*where, "b"), RedisStore.lanes):
        with pytest.raises(IncompatibleStore, match="format 2"):
            call(store, namespace)
    assert store.now() > 0
    admin.hset(prefix + "meta", "format", 1)
    assert keys_of(claim(store, namespace)) == ["a"]


def test_a_full_server_applies_a_commit_whole_or_not_at_all(store, admin, namespace):
    admin.config_set("maxmemory", admin.info("memory")["used_memory"] + 3_000_000)
    stored = 0
    with pytest.raises(StoreUnavailable, match="maxmemory"):
        while True:
            rows = [Row("job", str(n), "failed", 1, n, 1, "x" * 500) for n in range(stored, stored + 200)]
            changes = [Change("job", row.key, ABSENT, "x" * 500, "lane", 1, rows=[row]) for row in rows]
            store.commit(namespace, new_op(), changes)
            stored += 200
    assert stored > 0
    assert len(store.scan(namespace, "job", limit=100_000)) == stored
    assert store.count(namespace, {"lane": 1}, 100_000) == {"lane": stored}
    admin.config_set("maxmemory", 1)
    assert store.prune(namespace, "job", "failed", keep=0, before=0, limit=100_000).count == stored
    assert store.purge(namespace, None, 100_000) == stored


def test_a_full_server_refuses_the_apps_once_and_tells_a_run_that_it_is_full(store, admin, namespace):
    scheduler = Scheduler(store, namespace=namespace)
    admin.config_set("maxmemory", 1)
    with pytest.raises(StoreUnavailable, match="maxmemory"):
        put(store, namespace, "app")
    in_a_run = copy_context()
    in_a_run.run(caller.set, "run")
    in_a_run.run(scheduler["job"].once, key="run")
    assert scheduler.core.namespace.is_full
    assert keys_of(store.scan(namespace, "job", limit=9)) == ["run"]


def test_receipts_outlast_one_window_and_then_expire(store, admin, namespace, prefix):
    def let_a_window_pass():
        admin.hincrby(prefix + "meta", "rotated", -REPLAY_WINDOW - 1)
        store.lanes(namespace)

    creation = [Change("job", "a", ABSENT, "", "lane", 1)]
    store.commit(namespace, "create", creation)
    finish(store, namespace, claim(store, namespace))
    let_a_window_pass()
    assert store.commit(namespace, "create", creation, replay=True).conflicts == {}
    assert claim(store, namespace) == []
    let_a_window_pass()
    store.purge(namespace, None, 100)
    assert admin.keys(prefix + "*") == [prefix + "meta"]


def test_a_claim_that_arrives_after_its_replay_takes_nothing(store, namespace):
    arguments = (namespace, new_op(), [Want("lane", 10, "")], 60_000, ABSENT)
    store.claim(*arguments, replay=True)
    put(store, namespace, "a")
    assert store.claim(*arguments).records == []


@pytest.mark.parametrize(
    ("maxmemory", "policy", "reported"),
    [
        ("1gb", "allkeys-lru", True),
        ("1gb", "allkeys-random", True),
        ("1gb", "volatile-lru", False),
        ("1gb", "noeviction", False),
        ("0", "allkeys-lru", False),
    ],
)
def test_inspect_reports_a_policy_that_can_evict_our_keys(store, admin, namespace, maxmemory, policy, reported):
    put(store, namespace, "a")
    claim(store, namespace)
    assert admin.info("keyspace")["db0"]["expires"] == 0
    admin.config_set("maxmemory", maxmemory)
    admin.config_set("maxmemory-policy", policy)
    assert [policy in sentence for sentence in store.inspect()] == [True] * reported
