import multiprocessing
import os
import signal
import sqlite3
import threading
from contextlib import closing, suppress
from types import SimpleNamespace

import psutil
import pytest
import time_machine

from tests.support.waiting import wait_until
from tickonce.errors import IncompatibleStore, StoreError, StoreUnavailable
from tickonce.stores import NEVER, REPLAY_WINDOW, SQLiteStore, Want
from tickonce.stores.sqlite import connection
from tickonce.testing.conformance.space import FUTURE, JOB, LANE, PAST, Space, create, edit, keys, new_op, row

pytestmark = pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")

forking = multiprocessing.get_context("fork")


@pytest.fixture
def path(tmp_path):
    return tmp_path / "jobs.db"


@pytest.fixture
def space(path):
    with closing(SQLiteStore(path)) as store:
        yield Space(store, "test")


def sql(path, statement):
    with closing(sqlite3.connect(path, isolation_level=None)) as database:
        return database.execute(statement).fetchall()


def start(work, *args):
    process = forking.Process(target=work, args=args, daemon=True)
    process.start()
    return process


def exit_codes(processes):
    for process in processes:
        process.join(120)
    return [process.exitcode for process in processes]


def test_eight_processes_set_up_one_file_at_once(tmp_path):
    paths = [tmp_path / f"{number}.db" for number in range(5)]
    together = forking.Barrier(8)

    def set_up(key):
        for path in paths:
            together.wait(60)
            Space(SQLiteStore(path), "test").write(create(key))

    assert exit_codes([start(set_up, key) for key in "abcdefgh"]) == [0] * 8
    for path in paths:
        assert sql(path, "SELECT count(*) FROM tickonce_records") == [(8,)]
        assert sql(path, "SELECT format FROM tickonce_meta") == [(1,)]


def test_processes_share_a_queue_without_doubling_or_losing_a_record(space):
    names = [f"{number:03}" for number in range(400)]
    space.write(*(create(name) for name in names))

    def drain():
        while records := space.claim(Want(LANE, 5, "")).records:
            space.write(*(edit(record, body=None, rows=[row(os.getpid(), key=record.key)]) for record in records))

    assert exit_codes([start(drain) for _ in range(4)]) == [0] * 4
    assert sorted(row.key for row in space.history(limit=1000)) == names


def test_a_killed_writer_leaves_whole_commits(space, path):
    def write_forever():
        while True:
            space.write(*(create(new_op(), rows=[row(1)]) for _ in range(50)))

    writer = start(write_forever)
    wait_until(lambda: len(space.scan()) >= 200, "some commits")
    os.kill(writer.pid, signal.SIGKILL)
    writer.join()
    [(records, rows)] = sql(path, "SELECT count(*), (SELECT count(*) FROM tickonce_history) FROM tickonce_records")
    assert records == rows
    assert records % 50 == 0
    space.write(create("afterwards"))


def test_a_childs_writes_survive_the_parent_closing(space):
    """A connection carried over a fork lets the parent delete the write-ahead log from under the child."""
    space.write(create("parent"))
    step = forking.Barrier(2)

    def write_around_the_close():
        space.write(create("before"))
        step.wait(60)
        step.wait(60)
        space.write(create("after"))

    child = start(write_around_the_close)
    step.wait(60)
    space.store.close()
    step.wait(60)
    assert exit_codes([child]) == [0]
    assert space.scan() == ["after", "before", "parent"]


def test_forking_while_another_thread_writes(space):
    done = threading.Event()
    written = []

    def keep_writing():
        while not done.wait(0.001):
            written.append(space.write(create(new_op())))

    thread = threading.Thread(target=keep_writing)
    thread.start()
    try:
        codes = exit_codes([start(space.write, create(key, job="child")) for key in "abcde"])
    finally:
        done.set()
        thread.join()
    assert codes == [0] * 5
    assert space.scan("child") == list("abcde")
    assert len(space.scan(limit=10**6)) == len(written)


def test_a_hint_reaches_another_process(space):
    with closing(space.store.subscribe(space.name)) as hints:
        assert exit_codes([start(space.write, create("a"), create("b", FUTURE, lane="far"))]) == [0]
        assert hints.wait(60) == {LANE: PAST}
        assert hints.wait(0) == {}


def test_the_apps_own_tables_and_user_version_are_left_alone(space, path):
    sql(path, "CREATE TABLE records AS SELECT 'mine' AS owner")
    sql(path, "PRAGMA user_version = 7")
    space.hold("a")
    assert sql(path, "SELECT name FROM sqlite_master WHERE name NOT GLOB 'tickonce_*'") == [("records",)]
    assert sql(path, "SELECT * FROM records, pragma_user_version, pragma_journal_mode") == [("mine", 7, "wal")]


def test_commits_are_synced_to_disk(space):
    with space.store._writer.session() as session:
        assert session.execute("PRAGMA synchronous").fetchall() == [(2,)]


def test_a_newer_format_is_refused_also_on_an_open_connection(space, path):
    for use in (lambda: space.write(create("b")), space.claim):
        space.hold(new_op())
        sql(path, "UPDATE tickonce_meta SET format = 2")
        with pytest.raises(IncompatibleStore, match=r"has format 2.*Upgrade tickonce"):
            use()
        with pytest.raises(IncompatibleStore):
            SQLiteStore(path).now()
        sql(path, "UPDATE tickonce_meta SET format = 1")


def test_a_reader_neither_makes_a_file_nor_changes_a_foreign_one(path):
    reader = SQLiteStore(path, create=False)
    with pytest.raises(StoreError, match="unable to open"):
        reader.now()
    assert not path.exists()
    sql(path, "CREATE TABLE other (x)")
    before = path.read_bytes()
    with pytest.raises(StoreError, match="holds no tickonce tables"):
        reader.now()
    assert path.read_bytes() == before


def test_a_wrong_path_needs_a_person(path):
    path.write_text("These are notes, and not a database. " * 10)
    for wrong, advice in ((path, "not a database"), (path.parent / "missing" / "jobs.db", "Check that .*missing exi")):
        with pytest.raises(StoreError, match=advice) as refusal:
            SQLiteStore(wrong).now()
        assert not isinstance(refusal.value, StoreUnavailable)


def test_a_locked_database_can_be_read_and_is_unavailable_for_writes(space, path, monkeypatch):
    space.write(create("a"))
    monkeypatch.setattr(connection, "LOCK_TIMEOUT", 0.05)
    with closing(sqlite3.connect(path, isolation_level=None)) as app:
        app.execute("BEGIN IMMEDIATE")
        with pytest.raises(StoreUnavailable, match="database is locked"):
            space.claim()
        assert space.scan() == ["a"]
    assert keys(space.claim().records) == ["a"]


def test_a_commit_that_fails_halfway_writes_nothing(space, path):
    record = space.hold("a")
    sql(path, "CREATE TRIGGER fail BEFORE INSERT ON tickonce_history BEGIN SELECT raise(ABORT, 'no room'); END")
    with pytest.raises(StoreError, match="no room"):
        space.write(edit(record, body=None, rows=[row(1)]))
    assert space.get("a") == record


@pytest.mark.parametrize("pattern", ["jobs.db*", "jobs.db"])
def test_workers_meet_again_in_a_new_file_after_the_old_one_is_deleted(space, path, pattern):
    step = forking.Barrier(2)

    def write_when_possible(key):
        def attempt():  # the old file's leftovers are in the way until every connection has let go of them
            with suppress(StoreUnavailable):
                space.wakes()
            with suppress(StoreUnavailable):
                return space.write(create(key))

        wait_until(attempt, "the new file to take a write")

    def work_across_the_deletion():
        space.write(create("old child"))
        step.wait(60)
        step.wait(60)
        write_when_possible("child")

    child = start(work_across_the_deletion)
    space.write(create("old parent"))
    assert "old parent" in space.scan()
    step.wait(60)
    for file in path.parent.glob(pattern):
        file.unlink()
    step.wait(60)
    write_when_possible("parent")
    assert exit_codes([child]) == [0]
    assert space.scan() == ["child", "parent"]


def test_an_apps_frozen_clock_does_not_move_the_stores(space):
    with time_machine.travel(0):
        assert space.store.now() > PAST


def test_old_commits_are_forgotten(space, path):
    old, recent = space.write(create("a")), space.write(create("b"))
    sql(path, f"UPDATE tickonce_commits SET at = at - {REPLAY_WINDOW + 1} WHERE op = '{old}'")
    with closing(SQLiteStore(path)) as other:
        latest = Space(other).write(create("c"))
    assert sql(path, "SELECT op FROM tickonce_commits") == [(recent,), (latest,)]


@pytest.mark.parametrize("analysed_at", [None, 1, 100, 5000])
def test_untouched_records_cost_no_call_anything(space, path, monkeypatch, analysed_at):
    """The app may run ANALYZE on its database at any size, and the statistics stay as the tables grow."""
    store, name = space.store, space.name
    monkeypatch.setattr(connection, "SCHEMA_CHECK", 0)

    def grow(count):
        space.write(*(create(new_op(), FUTURE, rows=[row(5)]) for _ in range(count)))
        if count == analysed_at:
            sql(path, "ANALYZE")

    def instructions():
        counted = []
        for side in (store._reader, store._writer):
            with side.session() as session:
                session._sqlite.set_progress_handler(lambda: counted.append(1), 1)
        op, finished = new_op(), row(5, key="x")
        record = space.hold("x", op=op)
        space.claim(op=op, replay=True)
        space.renew(record)
        store.held(name, limit=5)
        space.write(edit(record, release=True))
        space.write(edit(space.get("x"), body=None, rows=[finished]))
        space.wakes()
        space.scan(prefix="x")
        space.scan(after="8", limit=5)
        store.peek(name, [LANE], 5)
        store.count(name, {LANE: NEVER}, 5)
        space.history(limit=5)
        space.history(job=JOB, before=(finished.at, finished.seq - 50), limit=5)
        store.latest(name, [JOB], ["failed", "succeeded"], 5)
        store.prune(name, JOB, "succeeded", keep=5, before=0, limit=5)
        store.purge(name, "missing", 5)
        return len(counted)

    space.wakes()
    grow(1)
    grow(100)
    few = instructions()
    grow(5000)
    assert instructions() < few + 1000


@pytest.mark.parametrize(("outer", "inner", "is_reported"), [("ext4", "nfs4", True), ("nfs", "ext4", False)])
def test_a_network_file_system_is_reported(space, path, monkeypatch, outer, inner, is_reported):
    mounts = {path.parent.resolve(): inner, path.anchor: outer, f"{path}-beside": "cifs"}
    listed = [SimpleNamespace(mountpoint=str(place), fstype=kind) for place, kind in mounts.items()]
    monkeypatch.setattr(psutil, "disk_partitions", lambda all: listed)
    assert ["a network file system (nfs4)" in sentence for sentence in space.store.inspect()] == [True] * is_reported
