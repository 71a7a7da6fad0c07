"""The PostgreSQL store behind a pooler, and when its server, network or client misbehaves."""

import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, nullcontext
from functools import partial

import psycopg
import psycopg_pool
import pytest

from tests.servers.postgres import PASSWORD, PgBouncer, PostgresReplica, PostgresServer
from tests.servers.proxy import Proxy
from tests.support.postgres import (
    claim,
    create,
    driver,  # noqa: F401
    everything_in,
    locked,
    opened,
    run_one,
    sessions,
    unique,
    wait_for_blocked,
)
from tests.support.waiting import wait_until
from tickonce.errors import StoreError, StoreUnavailable
from tickonce.stores import pool
from tickonce.stores.pool import MAX_CONNECTIONS
from tickonce.stores.postgres.schema import SUFFIX


@pytest.fixture(scope="module")
def own_server():
    with PostgresServer() as server:
        yield server


def open_every_connection(server, store, application, calls=MAX_CONNECTIONS):
    store.now()
    with ThreadPoolExecutor(calls) as threads:
        with locked(server, "LOCK tickonce_format"):
            answers = [threads.submit(store.now) for _ in range(calls)]
            wait_for_blocked(server, application, MAX_CONNECTIONS)
        assert all(answer.result() for answer in answers)


def test_behind_pgbouncer_in_transaction_mode(postgres_server, namespace):
    keys = [f"{number:03}" for number in range(200)]

    def drain(store):
        return [record.key for batch in iter(lambda: claim(store, namespace, 3), []) for record in batch]

    with (
        PgBouncer(postgres_server) as bouncer,
        opened(bouncer.url, schema=unique()) as store,
        ThreadPoolExecutor(8) as threads,
    ):
        list(threads.map(run_one, [store] * 16))
        create(store, namespace, *keys)
        assert sorted(key for claimed in threads.map(drain, [store] * 8) for key in claimed) == keys
        assert store.subscribe(namespace) is None
        settings = "SELECT name, setting FROM pg_settings WHERE name ~ 'enable_|search_path|lock_timeout|isolation'"
        for _ in range(bouncer.pool_size):
            assert bouncer.sql(settings) == postgres_server.sql(settings)


def test_a_replica_is_refused_until_it_is_promoted(own_server, namespace):
    with opened(own_server.url) as primary:
        create(primary, namespace, "a")
    with PostgresReplica(own_server) as replica, opened(replica.url) as store:
        with opened(replica.url, schema="not_set_up") as fresh:
            for call in (store.now, fresh.now, lambda: claim(store, namespace), lambda: store.subscribe(namespace)):
                with pytest.raises(StoreError, match=r"read-only.*Connect to the primary") as caught:
                    call()
                assert not isinstance(caught.value, StoreUnavailable)
                assert PASSWORD not in everything_in(caught.value)
        replica.promote()
        assert [record.key for record in claim(store, namespace)] == ["a"]


def test_a_logical_replica_is_refused_until_its_subscription_is_disabled(namespace):
    with PostgresServer(wal_level="logical") as server:
        server.sql(f"CREATE ROLE app LOGIN PASSWORD '{PASSWORD}'")
        server.sql("CREATE DATABASE copy OWNER app")
        with opened(server.url) as publisher, opened(server.url_for("copy", "app")) as replica:
            create(publisher, namespace, "a")
            replica.migrate()
            server.sql("CREATE PUBLICATION jobs FOR TABLE tickonce_records")
            server.sql("SELECT pg_create_logical_replication_slot('jobs', 'pgoutput')")
            on_copy = partial(server.sql, url=server.url_for("copy"))
            on_copy(f"CREATE SUBSCRIPTION jobs CONNECTION '{server.url}' PUBLICATION jobs WITH (create_slot = false)")
            wait_until(lambda: on_copy("SELECT 1 FROM tickonce_records"), "the copy")
            with pytest.raises(StoreError, match=r"ticks would run twice\. Connect to the publisher") as caught:
                claim(replica, namespace)
            assert not isinstance(caught.value, StoreUnavailable)
            on_copy("ALTER SUBSCRIPTION jobs DISABLE")
            wait_until(lambda: not on_copy("SELECT 1 FROM pg_stat_subscription WHERE pid > 0"), "its end")
            assert [record.key for record in claim(replica, namespace)] == ["a"]


@pytest.mark.parametrize("pooled", [False, True])
def test_a_crash_and_restart_cost_no_call_and_no_record(own_server, namespace, pooled):
    url = f"{own_server.url}?application_name={namespace}"
    source = psycopg_pool.ConnectionPool(url, min_size=MAX_CONNECTIONS, open=False) if pooled else nullcontext(url)
    with source as url_or_pool, opened(url_or_pool) as store:
        create(store, namespace, "a")
        open_every_connection(own_server, store, namespace)
        with closing(store.subscribe(namespace)) as hints:
            own_server.kill()
            own_server.start()
            with pytest.raises(StoreUnavailable):
                hints.wait(30)
        assert [record.key for record in claim(store, namespace)] == ["a"]


def test_a_silent_server_fails_one_call_and_loses_every_connection(postgres_server, namespace, monkeypatch):
    with Proxy(postgres_server.port) as proxy:
        url = f"{proxy.reroute(postgres_server.url)}?application_name={namespace}"
        with opened(url) as store, opened(f"{url}&connect_timeout=2") as unconnected:
            open_every_connection(postgres_server, store, namespace)
            proxy.black_hole()
            with monkeypatch.context() as patch:
                patch.setattr(pool, "TIMEOUT", 0.3)
                with pytest.raises(StoreUnavailable, match="no answer within"):
                    create(store, namespace, "a", body="x" * 20_000_000)  # more than the sockets will take
            with pytest.raises(StoreUnavailable, match="timeout"):
                unconnected.now()
            proxy.heal()
            wait_until(lambda: proxy.connections == 0, "the stale connections to close")
            run_one(store)


def test_a_client_that_stops_reading_holds_no_locks(postgres_server, namespace):
    request = (
        f'{{"namespace": "{namespace}", "op": "frozen", "wants": [["lane", 9, ""]], "lease": 9, "control": "", '
        '"replay": false}'
    )
    with opened(postgres_server.url) as store:
        create(store, namespace, "a", body="x" * 20_000_000)
        with closing(psycopg.connect(postgres_server.url, application_name=namespace)) as frozen:
            frozen.pgconn.send_query_params(f"CALL tickonce_call{SUFFIX}(1, 'claim', $1)".encode(), [request.encode()])
            wait_until(lambda: sessions(postgres_server, namespace, "wait_event = 'ClientWrite'"), "a blocked answer")
            query = "SELECT version FROM tickonce_records WHERE namespace = %s FOR UPDATE NOWAIT"
            assert postgres_server.sql(query, [namespace]) == [("frozen",)]


def test_many_threads_share_a_few_connections(postgres_server, namespace):
    with opened(f"{postgres_server.url}?application_name={namespace}") as store:
        open_every_connection(postgres_server, store, namespace, calls=30)
        assert sessions(postgres_server, namespace) == MAX_CONNECTIONS
        store.close()
        wait_until(lambda: sessions(postgres_server, namespace) == 0, "the connections to close")
        run_one(store)


def test_a_call_gives_up_waiting_for_a_connection(postgres_server, namespace, monkeypatch):
    with opened(f"{postgres_server.url}?application_name={namespace}") as store, ThreadPoolExecutor(9) as threads:
        store.now()
        with locked(postgres_server, "LOCK tickonce_format"), monkeypatch.context() as patch:
            answers = [threads.submit(store.now) for _ in range(MAX_CONNECTIONS)]
            wait_for_blocked(postgres_server, namespace, MAX_CONNECTIONS)
            patch.setattr(pool, "TIMEOUT", 0.05)
            with pytest.raises(StoreUnavailable, match="no connection came free"):
                threads.submit(store.now).result()
        assert all(answer.result() for answer in answers)
        open_every_connection(postgres_server, store, namespace)


def test_closing_a_subscription_ends_another_threads_wait(postgres_server, namespace):
    with opened(postgres_server.url) as store, ThreadPoolExecutor(1) as threads:
        hints = store.subscribe(namespace)
        started = threading.Event()
        waiting = threads.submit(lambda: (started.set(), hints.wait(120)))
        started.wait()
        hints.close()
        assert isinstance(waiting.exception(60), StoreUnavailable)


@pytest.mark.parametrize("source", ["url", "pool"])
def test_a_forked_child_leaves_the_parents_connections_alone(postgres_server, namespace, source):
    script = """
import gc, os, sys
from psycopg_pool import ConnectionPool
from tickonce.stores import Change, PostgresStore

url, namespace, source = sys.argv[1:]
store = PostgresStore(url if source == "url" else ConnectionPool(url, min_size=1, open=True))
backend = lambda: store._call("channel", namespace=namespace)
parents, hints = backend(), store.subscribe(namespace)
if not os.fork():
    assert backend() != parents
    store.commit(namespace, "op", [Change("job", "", "", "body", "lane", 1)])
    hints.close()
    store.close()
    gc.collect()
    os._exit(0)
assert os.wait()[1] == 0
assert backend() == parents
assert hints.wait(30) == {"lane": 1}
os._exit(0)
"""
    subprocess.run([sys.executable, "-c", script, postgres_server.url, namespace, source], check=True)
