"""The MySQL store's locks and costs, when its server, network or client misbehaves."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager

import pymysql
import pytest

from tests.servers.proxy import Proxy
from tests.support.postgres import claim, create, run_one, unique
from tests.support.waiting import wait_until
from tickonce import StoreUnavailable
from tickonce.stores import ABSENT, NEVER, Change, HistoryQuery, Row, Want, open_store, pool
from tickonce.stores.mysql import claims, writes
from tickonce.stores.mysql.address import Address
from tickonce.stores.mysql.script import Script, queries
from tickonce.stores.mysql.session import Session
from tickonce.stores.support import caller


@pytest.fixture
def database(mysql_server):
    return mysql_server.create_database()


@pytest.fixture
def store(mysql_server, database):
    with closing(open_store(mysql_server.url_for(database))) as store:
        store.migrate()
        yield store


@pytest.fixture
def locking(mysql_server, database):
    @contextmanager
    def lock(key):
        with mysql_server.connect(database) as connection:
            query = "SELECT 1 FROM tickonce_records WHERE namespace = 'app' AND job = 'job' AND `key` = %s FOR UPDATE"
            assert connection.cursor().execute(query, [key])
            yield connection

    return lock


@pytest.fixture
def waiting(mysql_server, database):
    """Waits until this many statements of the store's are stuck."""
    query = "SELECT count(*) FROM information_schema.processlist WHERE db = %s AND info LIKE '%%FOR UPDATE%%'"
    return lambda count: wait_until(lambda: mysql_server.sql(query, [database]) == [(count,)], "the statements")


@contextmanager
def sent_and_never_read(store, script):
    """As by a worker that is frozen from then on."""
    with closing(Session(Address(store._link.address.url))) as session:
        request = f"{session.render(Script().add('guard', created_at=NEVER))};\n{session.render(script)}"
        session._mysql._execute_command(pymysql.constants.COMMAND.COM_QUERY, request)
        yield


def is_free(mysql_server, database):
    try:
        mysql_server.sql("SELECT count(version) FROM tickonce_records FOR UPDATE NOWAIT", database=database)
    except pymysql.OperationalError:
        return False
    return True


def test_a_client_that_reads_nothing_holds_no_locks(store, mysql_server, database):
    for key in "abcdefgh":
        create(store, "app", key, body="x" * 2_000_000)  # more than the sockets will take
    wants = [Want("lane", 9, ""), *(Want(f"lane {number}", 1, "") for number in range(1000))]
    with sent_and_never_read(store, claims.usual_claim("app", "frozen", wants, 60_000, ABSENT)):
        held = wait_until(lambda: store.held("app", limit=9), "the claim to commit")
        assert is_free(mysql_server, database)
        assert store.renew("app", [(record.job, record.key, record.token) for record in held], 60_000) == []


def test_a_transaction_that_fails_behind_a_frozen_client_is_ended_by_the_server(store, mysql_server, database, locking):
    version = create(store, "app", "a", "b")
    changes = [Change("job", key, version, "edited", rows=[Row("job", key, "ok", 1, 1, 1, None)]) for key in "ab"]
    with locking("b") as app, sent_and_never_read(store, writes.commit("app", "frozen", changes)):
        probe = "SELECT `key` FROM tickonce_records FORCE INDEX (PRIMARY) WHERE job = 'job' FOR UPDATE SKIP LOCKED"
        wait_until(lambda: mysql_server.sql(probe, database=database) == [], "it to lock the first record")
        app.rollback()  # it goes on, and fails at the row that has no body
        wait_until(lambda: is_free(mysql_server, database), "its locks to go")
    assert {record.version for record in store.scan("app", "job", limit=9)} == {version}


def test_a_locked_record_stops_no_claim_or_read(store, locking):
    create(store, "app", "a", "b")
    with locking("a"):
        assert [record.key for record in claim(store, "app")] == ["b"]
        assert store.lanes("app").wakes == {"lane": 1}
        assert len(store.peek("app", ["lane"], 9)) == len(store.scan("app", "job", limit=9)) == 2


def test_the_worker_waits_behind_none_of_the_apps_calls(store, locking, waiting):
    version = create(store, "app", "a", "b")

    def as_the_worker():
        caller.set("worker")
        return claim(store, "app")

    with ThreadPoolExecutor(20) as threads, locking("a") as app:
        edit = [Change("job", "a", version, "edited", "lane", NEVER)]
        edits = [threads.submit(store.commit, "app", unique(), edit) for _ in range(pool.MAX_CONNECTIONS + 3)]
        waiting(pool.MAX_CONNECTIONS)
        assert [record.key for record in threads.submit(as_the_worker).result()] == ["b"]
        app.rollback()
        assert sum(not each.result().conflicts for each in edits) == 1


def test_an_original_that_arrives_after_its_replay_does_nothing(store):
    create(store, "app", "a")
    assert store.claim("app", "late", [Want("lane", 9, "")], 60_000, "?", replay=True).records == []
    assert claim(store, "app", op="late") == []
    change = Change("job", "b", ABSENT, "", "lane", 1)
    store.commit("app", "delayed", [change], replay=True)
    store.commit("app", unique(), [Change("job", "b", "delayed", None)])
    assert store.commit("app", "delayed", [change]).conflicts == {}
    assert store.read("app", [("job", "b")]) == []


def test_a_deadlock_is_tried_again(store, locking, waiting):
    version = create(store, "app", "a", "b", *map(str, range(50)))
    with ThreadPoolExecutor(1) as threads, locking("b") as app:
        heavy = "UPDATE tickonce_records SET body = '' WHERE namespace = 'app' AND job = 'job' AND `key` = %s"
        app.cursor().executemany(heavy, [[str(number)] for number in range(50)])  # InnoDB undoes the lighter one
        commit = threads.submit(store.commit, "app", unique(), [Change("job", key, version, None) for key in "ab"])
        waiting(1)
        app.cursor().execute(heavy, ["a"])
        app.rollback()
        assert commit.result().conflicts == {}


def test_every_call_has_a_deadline(mysql_server, namespace, monkeypatch):
    with Proxy(mysql_server.port) as proxy, closing(open_store(proxy.reroute(mysql_server.url))) as store:
        for call in (store.now, lambda: create(store, namespace, "a", body="x" * 15_000_000)):
            store.now()
            proxy.black_hole()
            with monkeypatch.context() as patch, pytest.raises(StoreUnavailable, match=r"no answer within|timed out"):
                patch.setattr(pool, "TIMEOUT", 0.3)
                call()
            with pytest.raises(StoreUnavailable, match="timed out"):
                open_store(f"{proxy.reroute(mysql_server.url)}?connect_timeout=0.3").now()
            proxy.heal()
        run_one(store)


def test_a_connection_that_the_server_has_ended_costs_no_call(store, mysql_server, database):
    query = "SELECT id FROM information_schema.processlist WHERE db = %s"
    for (session,) in mysql_server.sql(query, [database]):
        mysql_server.sql(f"KILL {session}")
    wait_until(lambda: not mysql_server.sql(query, [database]), "the session to end")
    run_one(store)


def test_old_receipts_are_cleared_away(store, mysql_server, database):
    create(store, "app", "a")
    mysql_server.sql("UPDATE tickonce_receipts SET expires_at = 1", database=database)
    for number in range(100):
        store.commit("app", f"op {number}", [])
    assert mysql_server.sql("SELECT count(*), min(expires_at) > 1 FROM tickonce_receipts", database=database) == [
        (100, 1)
    ]


def test_no_call_reads_records_or_rows_that_it_does_not_touch(store, mysql_server, database, monkeypatch):
    """The planner's statistics are those of empty tables, as they are for some seconds after a first burst."""
    for table in ("tickonce_records", "tickonce_history"):
        mysql_server.sql(f"ALTER TABLE {table} STATS_AUTO_RECALC = 0", database=database)
    monkeypatch.setattr(pool, "TIMEOUT", 120)
    for batch in range(10):
        numbers = range(batch * 1000, batch * 1000 + 1000)
        rows = {n: [Row("job", str(n), ("ok", "failed")[n % 2], n, n, n, "")] for n in numbers}
        store.commit(
            "app", unique(), [Change("job", str(n), ABSENT, "", "xy"[n % 2], n, rows=rows[n]) for n in numbers]
        )
    [record] = store.claim("app", unique(), [Want("x", 1, "")], 60_000, ABSENT).records
    monkeypatch.setitem(queries(), "reads", "SHOW SESSION STATUS LIKE 'Handler_read%'")
    calls = {
        "claim": lambda: store.claim("app", unique(), [Want("x", 2, ""), Want("y", 0, "")], 60_000, ABSENT),
        "replay": lambda: store.claim("app", record.version, [Want("x", 2, "")], 60_000, ABSENT, replay=True),
        "renew": lambda: store.renew("app", [("job", record.key, record.token)], 60_000),
        "held": lambda: store.held("app", job="job", limit=100),
        "commit": lambda: store.commit("app", unique(), [Change("job", record.key, record.version, "", release=True)]),
        "read": lambda: store.read("app", [("job", "5000")]),
        "scan": lambda: store.scan("app", "job", prefix="500", after="5001", limit=100),
        "peek": lambda: store.peek("app", ["x", "y"], 3),
        "count": lambda: store.count("app", {"x": NEVER, "y": 3}, 5),
        "history": lambda: history(before=(5000, 0), limit=3),
        "a job's history": lambda: history(job="job", before=(5000, 0), limit=3),
        "a recent tick": lambda: history(job="job", key="9995", tick=9995, since=9995),
        "latest": lambda: store.latest("app", ["job"], ["ok", "failed"], 3),
        "prune": lambda: store.prune("app", "job", "ok", keep=5, before=0, limit=3),
        "delete_rows": lambda: store.delete_rows("app", "job", "ok", [(5000, 5000)]),
        "purge": lambda: store.purge("app", "job", 3),
    }

    def history(**query):
        return store.history("app", HistoryQuery(statuses=["ok", "failed"], **query))

    def reads():
        return sum(int(count) for _, count in store._link.rows(Script().add("reads")))

    def cost_of(call):
        before = reads()
        call()
        return reads() - before

    assert {name: cost for name, call in calls.items() if (cost := cost_of(call)) > 200} == {}

    # No hint can force the server to skip from group to group, so these two need the statistics.
    mysql_server.sql("ANALYZE TABLE tickonce_records, tickonce_history", database=database)
    assert cost_of(lambda: store.lanes("app")) <= 200
    assert cost_of(lambda: store.history("app", HistoryQuery(limit=3))) <= 200


def test_a_claim_is_whole_if_a_record_is_edited_before_the_answer(store, monkeypatch):
    create(store, "app", "a", "b")
    render, edit = Session.render, "UPDATE tickonce_records SET lane = 'other', version = 'edit' WHERE `key` = 'a'"
    monkeypatch.setattr(Session, "render", lambda *args: render(*args).replace("COMMIT;", f"COMMIT; {edit};"))
    claimed = store.claim("app", unique(), [Want("lane", 9, "mark")], 60_000, ABSENT).records
    assert sorted((each.key, each.lane) for each in claimed) == [("a", "other"), ("b", "lane")]


@pytest.mark.parametrize("mark", ["", "ends in a space ", "\u2603" * 500])
def test_a_mark_comes_back_without_its_padding_and_goes_with_its_lease(store, mark):
    create(store, "app", "a")
    [record] = store.claim("app", unique(), [Want("lane", 9, mark)], 60_000, ABSENT).records
    assert (record.mark, store.held("app", limit=9)) == (mark, [record])
    store.commit("app", unique(), [Change("job", "a", record.version, "", "lane", 1, release=True)])
    assert [each.mark for each in store.read("app", [("job", "a")])] == [""]


def test_a_lanes_leased_and_waiting_records_are_one_queue(store):
    create(store, "app", "lapsed")
    lapsed = store.claim("app", unique(), [Want("lane", 9, "first")], 1, ABSENT).records[0].lease_until
    dues = {"early": lapsed - 1, "late": lapsed + 1, "last": lapsed + 2}
    store.commit("app", unique(), [Change("job", key, ABSENT, "", "lane", due) for key, due in dues.items()])
    wait_until(lambda: store.now() > lapsed + 2, "the lease to run out")
    assert [each.key for each in store.peek("app", ["lane"], 3)] == ["early", "lapsed", "late"]
    assert [store.count("app", {"lane": lapsed + 1}, limit) for limit in (2, 9)] == [{"lane": 2}, {"lane": 3}]
    claimed = store.claim("app", unique(), [Want("lane", 2, "second")], 60_000, ABSENT)
    assert [(each.key, each.mark) for each in claimed.records] == [("early", "second"), ("lapsed", "first")]
    assert claimed.wakes == store.lanes("app").wakes == {"lane": lapsed + 1}
