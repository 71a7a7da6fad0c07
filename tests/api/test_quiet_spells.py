"""After a quiet spell, `once` asks the store's time again, since either clock may have been set meanwhile."""

import time
from datetime import UTC, datetime

import pytest

from tests.support.waiting import wait_until
from tickonce import Scheduler

pytestmark = pytest.mark.parametrize("store", ["sqlite", "postgres", "redis"], indirect=True)

HOUR = 3_600_000


@pytest.fixture
def job(store, namespace):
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


@pytest.mark.parametrize("store_gains", [-24 * HOUR, -20, 0, 20, 24 * HOUR])
@pytest.mark.parametrize("delay", [0, HOUR])
def test_a_delay_counts_from_the_stores_real_time(job, store, namespace, store_gains, delay):
    quiet_spell(job, store_gains)
    before = store.now()
    job.once(key="k", delay=delay / 1000)
    margin = 60_000
    assert before + (delay or -margin) <= due_at(store, namespace) <= store.now() + delay + (delay and margin)


def test_a_time_that_has_run_is_not_stored_again_when_the_stores_clock_has_jumped(job, store, namespace):
    at = datetime.fromtimestamp(int(time.time()) - 60, UTC)
    with Scheduler(store, namespace=namespace) as worker:
        worker.job("job")(lambda: None)
        job.once(key="k", at=at)
        wait_until(lambda: worker.history("job", status="succeeded"), "the run")
    quiet_spell(job, store_gains=HOUR)
    job.once(key="k", at=at)
    assert job.get("k") is None
