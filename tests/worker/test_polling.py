"""Asking the store less, while every tick still starts."""

import threading
from random import SystemRandom

import pytest

from tests.support.table import Bench
from tests.support.waiting import wait_until
from tickonce import Scheduler, SchedulerError, daily
from tickonce.policy import polling
from tickonce.stores.contract import Lanes
from tickonce.stores.memory import MemoryStore
from tickonce.worker.slots import HEAD_START


def standing_by(monkeypatch):
    """The table of a worker in a large fleet, whose claim has just got nothing. The lane next wakes in a second."""
    monkeypatch.setattr(SystemRandom, "randrange", lambda _, most: most)
    bench = Bench().declare()
    bench.slots.may_stand_by = True
    bench.table.add_wakes({"job": 0})
    bench.table.admit(bench.table.plan()[0], {}, {"job": bench.clock.now() + 1000})
    bench.clock.time += 1000
    return bench


def test_a_worker_that_stands_by_claims_a_tick_only_once_a_poll_finds_it_still_due(monkeypatch):
    bench = standing_by(monkeypatch)
    due = bench.clock.now()
    bench.table.add_wakes({"job": due})
    assert not bench.table.plan()[0]
    bench.clock.time += HEAD_START
    bench.table.add_wakes({"job": due})
    assert bench.table.plan()[0]


def test_it_claims_on_time_again_after_a_while(monkeypatch):
    bench = standing_by(monkeypatch)
    bench.clock.time += polling.LONGEST_STANDING_BY
    bench.table.add_wakes({"job": bench.clock.now()})
    assert bench.table.plan()[0]


@pytest.mark.parametrize(("workers", "interval", "expected"), [(9, 1000, True), (8, 1000, False), (30, 5000, False)])
def test_only_a_large_fleet_that_polls_often_stands_by(workers, interval, expected):
    assert polling.may_stand_by(workers, interval) == expected


def test_removing_a_job_beside_its_worker_is_not_reported_as_a_loss(make):
    scheduler, errors = make(), []
    job = scheduler.job("job", daily())(lambda: None)
    scheduler.on(SchedulerError)(errors.append)
    scheduler.start()
    wait_until(job.get, "its schedule")
    job.remove()
    wait_until(lambda: scheduler.core.tell_worker() or job.get(), "it to be created again")
    scheduler.shutdown()
    assert errors == []


def test_a_new_timer_does_not_read_the_spent_ones(make):
    scheduler, read = make(), []
    with scheduler:
        for number in range(50):
            scheduler.set_immediate(lambda: None, f"old-{number}")
        wait_until(lambda: scheduler.core.tell_worker() or not scheduler.core.timeouts, "the timers to be spent")
        scan = scheduler.store.scan
        scheduler.store.scan = lambda name, job, **options: (
            read.append((job, threading.current_thread().name)) or scan(name, job, **options)
        )
        scheduler.set_immediate(lambda: None, "new")
        wait_until(lambda: scheduler.core.tell_worker() or not scheduler.core.timeouts, "the new one to be spent")
    assert ("tickonce:workers", "tickonce-poll") in read
    assert ("tickonce:jobs", "tickonce-poll") not in read


def test_on_a_store_without_hints_a_worker_hears_what_its_own_process_writes(monkeypatch):
    monkeypatch.setattr(MemoryStore, "subscribe", lambda *_: None)
    scheduler, causes = Scheduler("memory://", poll="1h"), []
    job = scheduler.job("job", daily())(lambda run: causes.append(run.cause))
    with scheduler:
        wait_until(lambda: scheduler.core.namespace.on_write, "it to listen")
        monkeypatch.setattr(scheduler.core.worker.poller, "poll", lambda: Lanes(0, "", {}))
        for count, call in enumerate((job.once, job.trigger, job.once), 1):
            call()
            wait_until(lambda count=count: len(causes) == count, "the run")
    assert causes == ["schedule", "trigger", "schedule"]
    wait_until(lambda: scheduler.core.namespace.on_write is None, "it to stop listening")
