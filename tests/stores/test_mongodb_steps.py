"""MongoDB has no transaction around a call, so stop each call between its commands and see that nothing breaks."""

import pytest
from pymongo.collection import Collection

from tests.support.mongodb import LEASE, Crash, Tap, claim, crash, delete, insert, new_op
from tests.support.waiting import wait_until
from tickonce.stores import ABSENT, REPLAY_WINDOW, Change, HistoryQuery, Row, Want
from tickonce.stores.mongodb import batching, outbox

ROW = Row("job", "parent", "succeeded", 5, 1, 5, "row")
STEPS = ["time", "write", "read outbox", "rows", "reserve", "spawn", "remove entry", "check entries", "retire receipt"]
AFTER_EACH_STEP = pytest.mark.parametrize("done", range(2, len(STEPS)), ids=STEPS[1:-1])


@pytest.fixture
def tap(mongodb_server):
    with Tap(mongodb_server.url) as tap:
        yield tap


@pytest.fixture(scope="module")
def other(mongodb_server):
    with Tap(mongodb_server.url) as tap:
        yield tap


@pytest.fixture
def finish(other, namespace):
    """A change that deletes a claimed record, with a row and a spawn."""
    other.store.commit(namespace, new_op(), [insert("parent")])
    [parent] = claim(other.store, namespace)
    return delete(parent, rows=[ROW], spawn=[insert("child", lane="children")])


def run_children(store, namespace):
    children = claim(store, namespace, "children")
    store.commit(namespace, new_op(), [delete(child) for child in children])
    return len(children)


def let_the_replay_window_pass(database, namespace):
    """Do what time would: age what documents remember, and remove what the tombstones' index covers."""
    records = database.tickonce_records
    expiring = records.index_information()["tombstones"]
    assert expiring["expireAfterSeconds"] * 1000 >= REPLAY_WINDOW
    records.update_many({"namespace": namespace}, {"$set": {"ops": []}})
    records.delete_many({"namespace": namespace, **expiring["partialFilterExpression"], "touched": {"$type": "date"}})


def documents_left(database, namespace):
    return database.tickonce_records.count_documents({"namespace": namespace})


def test_the_steps_are_all_of_a_commit(tap, namespace, finish):
    assert len(tap.sent_by(lambda: tap.store.commit(namespace, "op", [finish]))) == len(STEPS)


@AFTER_EACH_STEP
def test_others_finish_the_commit_of_a_dead_process_once(tap, other, namespace, finish, done, monkeypatch):
    tap.stop_after(done, crash)
    with pytest.raises(Crash):
        tap.store.commit(namespace, "op", [finish])

    monkeypatch.setattr(outbox, "GRACE", REPLAY_WINDOW)
    runs = run_children(other.store, namespace)  # before anybody looks at the outbox
    let_the_replay_window_pass(other.database, namespace)
    monkeypatch.setattr(outbox, "GRACE", 0)
    runs += run_children(other.store, namespace)

    assert runs == 1
    assert other.store.history(namespace, HistoryQuery()) == [ROW]
    let_the_replay_window_pass(other.database, namespace)
    assert documents_left(other.database, namespace) == 0


@AFTER_EACH_STEP
def test_a_replay_finishes_an_interrupted_commit(tap, namespace, finish, done):
    tap.stop_after(done, crash)
    with pytest.raises(Crash):
        tap.store.commit(namespace, "op", [finish])

    assert tap.store.commit(namespace, "op", [finish], replay=True).conflicts == {}
    assert run_children(tap.store, namespace) == 1
    assert tap.store.commit(namespace, "op", [finish], replay=True).conflicts == {}
    assert run_children(tap.store, namespace) == 0
    assert tap.store.history(namespace, HistoryQuery()) == [ROW]


@AFTER_EACH_STEP
@pytest.mark.parametrize("long", [False, True], ids=["short", "long"])
def test_a_frozen_committer_does_not_bring_back_its_spawn(tap, other, namespace, finish, done, long, monkeypatch):
    deadline = 100
    runs = []

    def meanwhile():
        frozen_at = other.store.now()
        assert other.store.history(namespace, HistoryQuery()) == [ROW]
        runs.append(run_children(other.store, namespace))
        if long:
            wait_until(lambda: other.store.now() > frozen_at + deadline, "the copy's deadline")
            let_the_replay_window_pass(other.database, namespace)
            monkeypatch.setattr(outbox, "COPY_DEADLINE", deadline)

    tap.stop_after(done, meanwhile)
    assert tap.store.commit(namespace, "op", [finish]).conflicts == {}
    monkeypatch.undo()

    assert other.store.history(namespace, HistoryQuery()) == [ROW]
    assert [*runs, run_children(other.store, namespace)] == [1, 0]
    let_the_replay_window_pass(other.database, namespace)
    assert documents_left(other.database, namespace) == 0


def test_a_copy_that_missed_its_deadline_is_left_for_the_next(tap, namespace, finish, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(outbox, "COPY_DEADLINE", 0)
        tap.store.commit(namespace, "op", [finish])
    assert tap.store.read(namespace, [("job", "child")]) == []
    assert wait_until(lambda: tap.store.lanes(namespace).wakes, "a poll to find the spawn") == {"children": 1}


def test_a_spawn_that_found_its_record_does_not_create_it_later(tap, other, namespace, finish):
    other.store.commit(namespace, new_op(), [insert("child", lane="children")])
    tap.stop_after(STEPS.index("spawn") + 1, crash)
    with pytest.raises(Crash):
        tap.store.commit(namespace, "op", [finish])
    assert run_children(other.store, namespace) == 1
    tap.store.commit(namespace, "op", [finish], replay=True)
    assert run_children(other.store, namespace) == 0


def test_rows_wait_in_a_record_that_is_written_again(tap, other, namespace):
    second = Row("job", "parent", "failed", 6, 1, 6, "row")
    other.store.commit(namespace, "insert", [insert("parent")])
    for op, change in [
        ("first", Change("job", "parent", "insert", "body", rows=[ROW])),
        ("second", Change("job", "parent", "first", None, rows=[second])),
    ]:
        tap.stop_after(STEPS.index("write") + 1, crash)
        with pytest.raises(Crash):
            tap.store.commit(namespace, op, [change])
    let_the_replay_window_pass(other.database, namespace)
    assert other.store.latest(namespace, ["job"], ["succeeded", "failed"], 5) == [second, ROW]


def test_a_token_outgrows_that_of_a_deleted_record_when_the_clock_has_gone_back(tap, namespace):
    tap.store.commit(namespace, new_op(), [insert("key")])
    [record] = claim(tap.store, namespace)
    ahead = record.token + 10**12
    tap.database.tickonce_records.update_one({"namespace": namespace}, {"$set": {"token": ahead}})
    tap.store.commit(namespace, new_op(), [delete(record)])
    tap.store.commit(namespace, new_op(), [insert("key")])
    assert [record.token for record in claim(tap.store, namespace)] == [ahead + 1]


def test_a_claim_leaves_what_changed_after_it_looked(tap, other, namespace):
    for key in ("renewed", "taken", "edited", "free"):
        other.store.commit(namespace, key, [insert(key)])
    [expired] = other.store.claim(namespace, new_op(), [Want("lane", 1, "")], 0, ABSENT).records

    def meanwhile():
        assert other.store.renew(namespace, [("job", "renewed", expired.token)], LEASE) == []
        assert [record.key for record in claim(other.store, namespace, limit=1)] == ["taken"]
        other.store.commit(namespace, new_op(), [Change("job", "edited", "edited", "new", "lane", 1)])

    tap.stop_after(2, meanwhile)
    assert [record.key for record in claim(tap.store, namespace)] == ["free"]


@pytest.mark.parametrize("control", [ABSENT, "?"], ids=["claiming again", "only asking"])
@pytest.mark.parametrize("arrived", [0, 1], ids=["none of it", "half of it"])
def test_a_claim_that_goes_on_behind_its_replay_leases_no_more(tap, other, namespace, arrived, control, monkeypatch):
    monkeypatch.setattr(batching, "_IDS_PER_STATEMENT", 1)
    other.store.commit(namespace, new_op(), [insert("a"), insert("b")])
    wants, under_way = [Want("lane", 2, "mark")], []

    def cut_off(records, statements, **options):
        under_way.extend(statements)
        raise Crash

    with monkeypatch.context() as patch, pytest.raises(Crash):
        patch.setattr(Collection, "bulk_write", cut_off)
        tap.store.claim(namespace, "op", wants, LEASE, ABSENT)
    records = other.database.tickonce_records
    for statement in under_way[:arrived]:
        records.bulk_write([statement])
    told = tap.store.claim(namespace, "op", wants, LEASE, control, replay=True).records
    records.bulk_write(under_way)

    assert len(told) == (arrived or (2 if control == ABSENT else 0))
    assert sorted(record.key for record in (*told, *claim(other.store, namespace))) == ["a", "b"]


def test_a_claim_that_lost_everything_looks_again(tap, other, namespace):
    other.store.commit(namespace, new_op(), [insert("first", due_at=1), insert("second", due_at=2)])
    tap.stop_after(2, lambda: claim(other.store, namespace, limit=1))
    assert [record.key for record in claim(tap.store, namespace, limit=1)] == ["second"]


def test_a_record_in_a_tight_loop_remembers_a_bounded_number_of_commits(tap, namespace, monkeypatch):
    monkeypatch.setattr(outbox, "OPS_LIMIT", 3)
    for before, op in zip([ABSENT, *"abcd"], "abcde", strict=True):
        tap.store.commit(namespace, op, [Change("job", "key", before, "body")])
    document = tap.database.tickonce_records.find_one({"namespace": namespace})
    assert [entry["op"] for entry in document["ops"]] == ["c", "d", "e"]
