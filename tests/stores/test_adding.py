"""A store's short way to create one record must do what its `commit` would."""

from contextlib import closing
from functools import partial

import pytest
from msgspec import structs

from tickonce.stores import ABSENT, NEVER, Change, Want
from tickonce.stores.transactions import INBOX

pytestmark = pytest.mark.parametrize("store", ["sqlite", "postgres", "redis"], indirect=True)

ID = ("job", 'it\'s "ünï" \\ 鍵')
CREATE = Change(*ID, ABSENT, '{"text": "it\'s \\"ünï\\" \\\\"}', "lane", 1)


@pytest.fixture
def add(store, namespace):
    def add(op, change=CREATE, earliest=0, latest=NEVER, *, yields=True, replay=False):
        return store.add(namespace, op, change, earliest, latest, yields=yields, replay=replay).conflicts

    return add


@pytest.fixture
def read(store, namespace):
    return partial(store.read, namespace, [ID])


def test_it_leaves_what_a_commit_would(store, namespace, add):
    def state(namespace):
        stored = store.scan(namespace, "job", limit=9), store.lanes(namespace).wakes
        [claimed] = store.claim(namespace, "claim", [Want("lane", 9, "mark")], 60_000, ABSENT).records
        return stored, structs.replace(claimed, token=0, claimed_at=0, lease_until=0)

    assert add("op") == store.commit(f"{namespace}-2", "op", [CREATE]).conflicts == {}
    assert state(namespace) == state(f"{namespace}-2")


@pytest.mark.parametrize("due_ats", [(5, 9, 7), (9, 7, 5), (5, 5)])
def test_its_lane_wakes_with_the_earliest_record(store, namespace, add, due_ats):
    for number, due_at in enumerate(due_ats):
        add(f"op-{number}", Change("job", str(number), ABSENT, "", "lane", due_at))
    assert store.lanes(namespace).wakes == {"lane": 5}


def test_its_answer_has_the_stores_time(store, namespace):
    before = store.now()
    added, refused = (store.add(namespace, op, CREATE, 0, NEVER - 1, yields=True, replay=False) for op in "ab")
    assert before <= added.now <= refused.now <= store.now()


def test_a_record_in_the_way_comes_back_and_the_same_op_can_replace_it(store, namespace, add, read):
    add("first")
    assert add("second") == {ID: read()[0]}
    assert store.commit(namespace, "second", [Change(*ID, "first", "new", "lane", 1)]).conflicts == {}
    assert [(record.version, record.body) for record in read()] == [("second", "new")]


@pytest.mark.parametrize("off_by", [-3_600_000, 3_600_000])
def test_it_declines_at_any_other_time_than_expected(store, namespace, add, read, off_by):
    expected = store.now() + off_by
    assert (add("op", CREATE, expected - 600_000, expected + 600_000), read()) == ({ID: None}, [])
    assert store.commit(namespace, "op", [CREATE]).conflicts == {}
    assert len(read()) == 1


def test_it_yields_to_a_request_from_a_transaction_only_if_told_to(store, namespace, add, read):
    if not hasattr(store, "post"):
        assert add("op") == {}
        return
    store.commit(namespace, "post", [Change(INBOX, "request", ABSENT, "")])
    assert (add("op"), read()) == ({ID: None}, [])
    assert add("op", yields=False) == {}


@pytest.mark.parametrize("latest", [NEVER, 1], ids=["in time", "too late"])
def test_a_replay_does_not_bring_back_a_record_that_has_gone(store, namespace, add, read, latest):
    add("op")
    store.commit(namespace, "run", [Change(*ID, "op", None)])
    if add("op", latest=latest, replay=True):
        assert store.commit(namespace, "op", [CREATE]).conflicts == {}
    assert read() == []


def test_a_replay_whose_original_was_lost_is_applied(add, read):
    assert add("op", replay=True) == {}
    assert len(read()) == 1


def test_only_what_is_due_soon_is_hinted(store, namespace, add):
    with closing(store.subscribe(namespace)) as hints:
        add("later", Change("job", "later", ABSENT, "", "far", NEVER - 1))
        add("soon", Change("job", "soon", ABSENT, "", "near", 7))
        assert hints.wait(30) == {"near": 7}
