"""What the PostgreSQL store costs the app's other sessions, and what they cost it."""

from contextlib import closing

import psycopg
import pytest
from msgspec import json

from tests.servers.postgres import PostgresServer
from tests.support.postgres import claim, create, opened, unique
from tests.support.waiting import wait_until
from tickonce import Scheduler, SchedulerError
from tickonce.stores import ABSENT, Change
from tickonce.stores.postgres import polls
from tickonce.stores.postgres.schema import MANY_DEAD_ROWS
from tickonce.stores.support import caller


@pytest.fixture(scope="module")
def server():
    """Its own, since any session's snapshot counts."""
    with PostgresServer(max_prepared_transactions=1) as server:
        yield server


def test_the_apps_transaction_sends_no_notification_and_its_commit_is_still_announced(server, namespace):
    scheduler = Scheduler(server.url, namespace=namespace)
    with closing(scheduler.store), closing(scheduler.store.subscribe(namespace)) as hints:
        with psycopg.connect(server.url, autocommit=True) as connection:
            connection.execute("BEGIN")
            scheduler["mail"].once(connection=connection)
            connection.execute("PREPARE TRANSACTION 'posted'")  # which refuses one that would take NOTIFY's lock
            assert hints.wait(0.05) == {}
            connection.execute("COMMIT PREPARED 'posted'")
        assert hints.wait(30) == {"tickonce:inbox": 0}


@pytest.fixture
def store(server):
    with opened(server.url_for(server.create_database())) as store:
        store.migrate()
        yield store


def open_a_snapshot(store):
    connection = psycopg.connect(store._link.source.url)
    connection.isolation_level = psycopg.IsolationLevel.REPEATABLE_READ
    connection.execute("SELECT 1")
    return connection


def finish_many_runs(store, namespace):
    create(store, namespace, *map(str, range(MANY_DEAD_ROWS + 100)))
    records = claim(store, namespace, 2 * MANY_DEAD_ROWS)
    store.commit(namespace, unique(), [Change("job", record.key, record.version, None) for record in records])


def test_an_old_snapshot_is_reported_by_a_running_worker(store, namespace, monkeypatch):
    monkeypatch.setattr("tickonce.worker.registration.INSPECT_EVERY", 0)
    finish_many_runs(store, namespace)
    wait_until(lambda: store.inspect() == [], "dead rows alone to be no cause for a report")
    scheduler, errors = Scheduler(store, lease=3), []
    scheduler.on(SchedulerError)(errors.append)
    with scheduler, open_a_snapshot(store) as old:
        wait_until(scheduler.workers, "the worker")
        finish_many_runs(store, namespace)
        wait_until(lambda: any(f"pid {old.info.backend_pid}," in error.message for error in errors), "the report")
    wait_until(lambda: store.inspect() == [], "the report to end")


def test_under_an_old_snapshot_most_polls_skip_the_dead_rows(store, namespace, monkeypatch):
    passed, call = [], store._polls._call

    def counting(*arguments, **request):
        passed.append(json.decode(answer := call(*arguments, **request))["passed"])
        return answer

    def poll():
        token = caller.set("worker")
        try:
            return store.lanes(namespace).wakes
        finally:
            caller.reset(token)

    def write(lane, due_at):
        store.commit(namespace, unique(), [Change("job", lane, ABSENT, "", lane, due_at)])

    monkeypatch.setattr(store._polls, "_call", counting)
    monkeypatch.setattr(polls, "WHOLE_POLL_EVERY", 600_000)
    with open_a_snapshot(store):
        create(store, namespace, *map(str, range(MANY_DEAD_ROWS + 100)))
        store.purge(namespace, None, 2 * MANY_DEAD_ROWS)
        write("overdue", 5)
        assert poll() == poll() == poll() == {"overdue": 5}
        assert passed[0] > MANY_DEAD_ROWS and passed[2] == 0

        write("lane", now := store.now())
        write("tickonce:inbox", 7)
        write("backdated", 9)
        everything = {"overdue": 5, "lane": now, "tickonce:inbox": 7, "backdated": 9}
        assert store.lanes(namespace).wakes == everything  # a client's look is always whole
        assert poll() | {"backdated": 9} == everything
        floors = store._polls._floors
        floors[namespace] = floors[namespace]._replace(until=0)
        poll()
        assert poll() == everything
