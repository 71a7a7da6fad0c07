"""Short ways to put work through a PostgreSQL store, and to watch its server."""

import traceback
import uuid
from contextlib import closing, contextmanager

import psycopg
import pytest

from tests.support.waiting import wait_until
from tickonce.stores import ABSENT, Change, Want
from tickonce.stores.postgres import PostgresStore
from tickonce.stores.postgres.on_psycopg import PsycopgWire
from tickonce.stores.postgres.on_psycopg2 import Psycopg2Wire


@pytest.fixture(params=[PsycopgWire, Psycopg2Wire], ids=["psycopg", "psycopg2"], autouse=True)
def driver(request, monkeypatch):
    """A module that imports this runs each of its tests on both drivers."""
    monkeypatch.setattr("tickonce.stores.postgres.source.DRIVER", request.param)


def unique():
    return f"u{uuid.uuid4().hex}"


def opened(url_or_pool, **options):
    return closing(PostgresStore(url_or_pool, **options))


def create(store, namespace, *keys, body="body", lane="lane"):
    """Write records that are due, and give their version."""
    op = unique()
    assert not store.commit(namespace, op, [Change("job", key, ABSENT, body, lane, 1) for key in keys]).conflicts
    return op


def claim(store, namespace, limit=100, op=None, **options):
    return store.claim(namespace, op or unique(), [Want("lane", limit, "mark")], 60_000, ABSENT, **options).records


def run_one(store):
    """Take a record through its whole life."""
    namespace = unique()
    create(store, namespace, "clé ☃")
    [record] = claim(store, namespace)
    assert record.key == "clé ☃"
    assert not store.commit(namespace, unique(), [Change("job", record.key, record.version, None)]).conflicts
    assert store.lanes(namespace).wakes == {}


def everything_in(error):
    """Give the text of an error and of those chained to it, suppressed or not."""
    text = "".join(traceback.format_exception_only(error))
    return text + "".join(everything_in(link) for link in {error.__cause__, error.__context__} - {None})


def sessions(server, application, condition="true"):
    query = f"SELECT count(*) FROM pg_stat_activity WHERE application_name = %s AND {condition}"
    return server.sql(query, [application])[0][0]


def wait_for_blocked(server, application, count):
    wait_until(lambda: sessions(server, application, "wait_event_type = 'Lock'") == count, f"{count} blocked sessions")


@contextmanager
def locked(server, statement, parameters=None):
    """Hold this statement's locks for the length of the block."""
    with psycopg.connect(server.url) as connection:
        connection.execute(statement, parameters)
        yield
