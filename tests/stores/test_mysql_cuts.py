"""The server goes on with a request whose client has gone. Wherever it notices, the replay must find all or nothing."""

from contextlib import closing

import pytest

from tests.support.postgres import create, unique
from tests.support.waiting import wait_until
from tickonce.stores import ABSENT, NEVER, Change, HistoryQuery, Row, Want, open_store
from tickonce.stores.mysql import claims, writes
from tickonce.stores.mysql.address import Address
from tickonce.stores.mysql.script import Script
from tickonce.stores.mysql.session import Session

WANTS = [Want("lane", 9, "mark")]


@pytest.fixture
def store(mysql_server):
    with closing(open_store(mysql_server.url)) as store:
        store.migrate()
        yield store


@pytest.fixture
def cuts(mysql_server, store):
    """For each statement of a script, gives a namespace where its reply was the first not to get through."""

    def cut(script, place):
        gate = unique()
        with mysql_server.connect("app") as keeper, closing(Session(Address(mysql_server.url))) as session:
            statements = f"{session.render(Script().add('guard', created_at=NEVER))};\n{session.render(script)}".split(
                ";\n"
            )
            if place >= len(statements):
                return False
            keeper.cursor().execute("DO GET_LOCK(%s, 0)", [gate])
            # The gate's own reply still goes out, and is what tells the server that nobody is there.
            statements.insert(place, f"DO GET_LOCK('{gate}', 60)")
            cursor = session._mysql.cursor()
            cursor.execute(";\n".join(statements))
            for _ in range(place - 1):
                cursor.nextset()
            thread = session._mysql.thread_id()
            session._mysql._force_close()
        running = "SELECT 1 FROM information_schema.processlist WHERE id = %s"
        wait_until(lambda: not mysql_server.sql(running, [thread]), "the request to end")
        return True

    def each(prepare):
        for place in range(1, 100):
            namespace = unique()
            script, *made = prepare(namespace)
            if not cut(script, place):
                assert place > 8
                return
            yield namespace, *made

    return each


def bodies(store, namespace):
    return {record.key: record.body for record in store.scan(namespace, "job", limit=9)}


def changes_for(store, namespace, *, with_a_stale_one):
    version = create(store, namespace, "edited", "deleted", "stale", body="old")
    row, child = Row("job", "deleted", "succeeded", 1, 1, 1, "row"), Change("job", "child", ABSENT, "new", "lane", 1)
    return [
        Change("job", "created", ABSENT, "new", "lane", 1),
        Change("job", "deleted", version, None, rows=[row]),
        Change("job", "edited", version, "new", "lane", 1, spawn=[child]),
        *[Change("job", "stale", "another", "new", "lane", 1)] * with_a_stale_one,
    ]


APPLIED = {"child": "new", "created": "new", "edited": "new", "stale": "old"}


@pytest.mark.parametrize("unless_posted", [False, True])
def test_a_commit(store, cuts, unless_posted):
    def prepare(namespace):
        changes = changes_for(store, namespace, with_a_stale_one=True)
        return writes.commit(namespace, "op", changes, unless_posted=unless_posted), changes

    for namespace, changes in cuts(prepare):
        assert list(store.commit(namespace, "op", changes, replay=True).conflicts) == [("job", "stale")]
        assert bodies(store, namespace) == APPLIED
        assert len(store.history(namespace, HistoryQuery(job="job", limit=9))) == 1


@pytest.mark.parametrize("is_refused", [False, True])
def test_changes_that_go_together(store, cuts, is_refused):
    def prepare(namespace):
        changes = changes_for(store, namespace, with_a_stale_one=is_refused)
        return writes.commit(namespace, "op", changes, together=True), changes

    for namespace, changes in cuts(prepare):
        assert store.commit_together(namespace, "op", changes, replay=True) is not is_refused
        assert bodies(store, namespace) == (
            dict.fromkeys(["edited", "deleted", "stale"], "old") if is_refused else APPLIED
        )


def test_a_claim(store, cuts):
    def prepare(namespace):
        create(store, namespace, "a", "b")
        return [claims.usual_claim(namespace, "op", WANTS, 60_000, ABSENT)]

    for (namespace,) in cuts(prepare):
        claimed = store.claim(namespace, "op", WANTS, 60_000, ABSENT, replay=True).records
        assert sorted((record.key, record.version, record.mark) for record in claimed) == [
            ("a", "op", "mark"),
            ("b", "op", "mark"),
        ]
