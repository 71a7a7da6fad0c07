"""After a quiet spell, a lone `once` guesses the store's time. A wrong guess costs a round trip and nothing else."""

import time
from datetime import UTC, datetime

import pytest

from tests.support.waiting import wait_until
from tests.support.watching import Watch
from tickonce import Scheduler, StoreUnavailable
from tickonce.stores import Change

pytestmark = pytest.mark.parametrize("store", ["sqlite", "postgres", "redis"], indirect=True)

HOUR = 3_600_000


@pytest.fixture
def job(store, namespace, monkeypatch):
    monkeypatch.setattr("tickonce.cluster.clock._WIDEST", 60_000)  # so that a busy machine still guesses
    scheduler = Scheduler(store, namespace=namespace)
    job = scheduler["job"]
    job.once(key="first", delay="1h")
    job.clock = scheduler.core.namespace.clock
    return job


def quiet_spell(job, store_gains=0):
    """Make the store's last answer an hour old. Meanwhile its clock has gained this many ms on the process's."""
    low, high, as_of = job.clock._bounds
    job.clock._bounds = (low - store_gains, high - store_gains, as_of - 3600)
    assert not job.clock.is_fresh


def due_at(store, namespace):
    [record] = store.read(namespace, [("job", "k")])
    return record.due_at


def test_it_takes_one_call(job, store, namespace, monkeypatch):
    monkeypatch.setattr("tickonce.cluster.clock.GUESS_MARGIN", 60_000)
    quiet_spell(job)
    before, watch = store.now(), Watch(store)
    monkeypatch.setattr(store, "now", None)
    job.once(key="k", delay="1h")
    assert watch.calls == {"add": 1}
    assert due_at(store, namespace) >= before + HOUR


@pytest.mark.parametrize("store_gains", [-24 * HOUR, -20, 0, 20, 24 * HOUR])
@pytest.mark.parametrize("delay", [0, HOUR])
def test_a_delay_counts_from_the_stores_real_time(job, store, namespace, store_gains, delay):
    quiet_spell(job, store_gains)
    before = store.now()
    job.once(key="k", delay=delay / 1000)
    margin = 60_000
    assert before + (delay or -margin) <= due_at(store, namespace) <= store.now() + delay + (delay and margin)


def test_answers_without_the_time_leave_the_clock_as_it_was(job, store, namespace):
    before = store.now()
    job.once(key="second", delay="1h")
    job.once(key="k", delay="1h")
    assert due_at(store, namespace) >= before + HOUR


def test_a_time_that_has_run_is_not_stored_again_when_the_guess_is_before_it(job, store, namespace):
    at = datetime.fromtimestamp(int(time.time()) - 60, UTC)
    with Scheduler(store, namespace=namespace) as worker:
        worker.job("job")(lambda: None)
        job.once(key="k", at=at)
        wait_until(lambda: worker.history("job", status="succeeded"), "the run")
    quiet_spell(job, store_gains=HOUR)
    job.once(key="k", at=at)
    assert job.get("k") is None


def test_a_replay_that_comes_too_late_for_its_guess_stores_nothing_twice(job, store, namespace, monkeypatch):
    monkeypatch.setattr("tickonce.cluster.clock.GUESS_MARGIN", 60_000)
    add = store.add

    def add_run_and_lose_the_reply(name, op, change, earliest, latest, *, yields, replay):
        if replay:
            return add(name, op, change, 0, 1, yields=yields, replay=True)
        assert add(name, op, change, earliest, latest, yields=yields, replay=False).conflicts == {}
        store.commit(name, "run", [Change("job", "k", op, None)])
        raise StoreUnavailable("The reply was lost.")

    quiet_spell(job)
    monkeypatch.setattr(store, "add", add_run_and_lose_the_reply)
    assert job.get(job.once(key="k")) is None
