"""What the PostgreSQL store's statements do when they overlap, and how many rows they visit."""

import json
import random
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import psycopg
import pytest

from tests.support.postgres import claim, create, locked, opened, unique, wait_for_blocked
from tickonce.stores import ABSENT, Change, HistoryQuery, Row
from tickonce.stores.postgres.schema import SUFFIX


@pytest.fixture
def store(postgres_server, namespace):
    with opened(f"{postgres_server.url}?application_name={namespace}") as store:
        yield store


def test_a_replayed_commit_waits_for_its_original(postgres_server, store, namespace):
    version = create(store, namespace, "a")
    changes = [Change("job", "a", version, None, rows=[Row("job", "a", "succeeded", 1, 1, 1, "")])]
    with ThreadPoolExecutor(2) as threads:
        with locked(postgres_server, "SELECT FROM tickonce_records WHERE namespace = %s FOR UPDATE", [namespace]):
            original = threads.submit(store.commit, namespace, "op", changes)
            wait_for_blocked(postgres_server, namespace, 1)
            replay = threads.submit(store.commit, namespace, "op", changes, replay=True)
            wait_for_blocked(postgres_server, namespace, 2)
        assert original.result().conflicts == replay.result().conflicts == {}
    assert len(store.history(namespace, HistoryQuery())) == 1


def test_a_replayed_claim_waits_for_its_original(postgres_server, store, namespace):
    create(store, namespace, "a", "b")
    with ThreadPoolExecutor(2) as threads:
        with locked(postgres_server, "LOCK tickonce_records IN SHARE MODE"):
            original = threads.submit(claim, store, namespace, 1, "op")
            wait_for_blocked(postgres_server, namespace, 1)
            replay = threads.submit(claim, store, namespace, 1, "op", replay=True)
            wait_for_blocked(postgres_server, namespace, 2)
        [first], [second] = original.result(), replay.result()
    assert (first.key, first.token) == (second.key, second.token)
    assert len(store.held(namespace, limit=9)) == 1


def test_an_original_that_arrives_behind_its_replay_does_nothing(store, namespace):
    changes = [Change("job", key, ABSENT, "body", "lane", 1) for key in "abc"]
    store.commit(namespace, "create", changes, replay=True)
    store.commit(namespace, "delete", [Change("job", "c", "create", None)])
    store.commit(namespace, "create", changes)
    assert [record.key for record in store.scan(namespace, "job", limit=9)] == ["a", "b"]

    assert len(claim(store, namespace, 1, "claim", replay=True)) == 1
    assert claim(store, namespace, 1, "claim") == []


def test_commits_clear_expired_receipts_only(postgres_server, store, namespace):
    store.commit(namespace, "old", [])
    postgres_server.sql("UPDATE tickonce_receipts SET expires_at = 1 WHERE namespace = %s", [namespace])
    ops = [f"op-{number}" for number in range(200)]  # enough that one of them clears up
    for op in ops:
        store.commit(namespace, op, [Change("job", op, ABSENT, "body")])
    kept = postgres_server.sql("SELECT op FROM tickonce_receipts WHERE namespace = %s", [namespace])
    assert sorted(op for (op,) in kept) == sorted(ops)


def test_a_commit_behind_a_renewal_is_applied(postgres_server, store, namespace):
    version = create(store, namespace, "a", "b")
    changes = [Change("job", "a", version, None), Change("job", "b", version, "edited")]
    with ThreadPoolExecutor(1) as threads:
        with locked(postgres_server, "UPDATE tickonce_records SET token = 5 WHERE namespace = %s", [namespace]):
            commit = threads.submit(store.commit, namespace, "op", changes)
            wait_for_blocked(postgres_server, namespace, 1)
        assert commit.result().conflicts == {}
    assert [(record.key, record.body) for record in store.scan(namespace, "job", limit=9)] == [("b", "edited")]


def test_overlapping_batches_do_not_deadlock(store, namespace):
    create(store, namespace, *map(str, range(300)))
    leases = [(record.job, record.key, record.token) for record in claim(store, namespace, 300)]

    def renew(shuffle):
        for _ in range(30):
            store.renew(namespace, shuffle.sample(leases, len(leases)), 60_000)

    def edit(shuffle):
        for _ in range(30):
            versions = {record.key: record.version for record in store.scan(namespace, "job", limit=999)}
            changes = [
                Change("job", key, versions.get(key, ABSENT), None if key in versions and int(key) >= 300 else "body")
                for key in map(str, shuffle.sample(range(400), 200))
            ]
            store.commit(namespace, unique(), changes)

    with ThreadPoolExecutor(5) as threads:
        work = [threads.submit(task, random.Random(seed)) for seed, task in enumerate([renew, renew, edit, edit, edit])]
    assert [task.exception() for task in work] == [None] * 5
    assert store.renew(namespace, leases, 60_000) == []


def test_more_lanes_than_a_notification_holds_still_wake_a_listener(store, namespace):
    with closing(store.subscribe(namespace)) as hints:
        store.commit(namespace, "op", [Change("job", str(n), ABSENT, "", f"lane-{n}", 1) for n in range(1000)])
        assert hints.wait(30) is None


@pytest.mark.parametrize("statistics", ["none", "of empty tables", "fresh"])
def test_no_operation_visits_rows_that_it_does_not_need(postgres_server, statistics):
    schema = unique()
    analyze = f"VACUUM ANALYZE {schema}.tickonce_records, {schema}.tickonce_history, {schema}.tickonce_receipts"
    with opened(postgres_server.url, schema=schema) as store:
        store.migrate()
        if statistics == "of empty tables":
            postgres_server.sql(analyze)
        rows = [Row("job", str(n), "ok", n, n, n, "") for n in range(3000)]
        store.commit("app", "fill", [Change("job", row.key, ABSENT, "", "lane", 1, rows=[row]) for row in rows])
        token = claim(store, "app", 1000)[0].token
        if statistics == "fresh":
            postgres_server.sql(analyze)

    requests = {
        "claim": {"op": "c", "wants": [["lane", 5, ""], ["idle", 5, ""]], "lease": 9, "control": "", "replay": False},
        "commit": {"op": "w", "edits": [["job", "998", "fill"], ["job", "999", "fill", "", "lane", 1, True]]},
        "renew": {"leases": [["job", "0", token]], "lease": 9},
        "lanes": {},
        "read": {"ids": [["job", "7"]]},
        "scan": {"prefix": "", "first": "2"},
        "held": {},
        "peek": {"lanes": ["lane", "idle"]},
        "count": {"lanes": {"lane": 1, "idle": 1}},
        "history": {"key": "7", "statuses": None},
        "latest": {"jobs": ["job", "idle"], "statuses": ["ok", "failed"]},
        "prune": {"status": "ok", "keep": 5, "before": 0},
        "purge": {"job": None},
    }
    visited = "SELECT sum(seq_tup_read + idx_tup_fetch) FROM pg_stat_xact_user_tables WHERE schemaname = %s"
    with psycopg.connect(postgres_server.url) as connection:
        for operation, request in requests.items():
            [before] = connection.execute(visited, [schema]).fetchone()
            message = json.dumps({"namespace": "app", "job": "job", "limit": 5, **request})
            connection.execute(f"SELECT {schema}.tickonce_dispatch{SUFFIX}(1, %s, %s)", [operation, message])
            [after] = connection.execute(visited, [schema]).fetchone()
            assert 0 < after - before < 50, operation
