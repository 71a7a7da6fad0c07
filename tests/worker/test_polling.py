"""Asking the store less, while every tick still starts."""

import threading
from collections import Counter
from functools import partial

import pytest

from tests.support.table import Bench
from tests.support.waiting import wait_until
from tickonce import Scheduler, daily
from tickonce.policy import polling
from tickonce.policy.formats import Heartbeat, Manifest
from tickonce.stores.contract import Lanes
from tickonce.stores.memory import MemoryStore
from tickonce.worker import standby

FLEET = [f"w{number:02}" for number in range(30)]


@pytest.mark.parametrize(
    ("poll", "lanes", "interval"),
    [(1000, 400, 1000), (1000, 4000, 10_000), (1000, 10**6, 30_000), (50_000, 10**6, 50_000)],
)
def test_listings_are_spaced_by_their_size(poll, lanes, interval):
    assert polling.listing_interval(poll, lanes) == interval


def test_each_job_has_three_workers_first_in_line_and_the_jobs_are_spread():
    first = {
        job: [each for each in FLEET if polling.is_first_in_line(each, job, FLEET)] for job in map(str, range(300))
    }
    assert {len(workers) for workers in first.values()} == {3}
    assert {worker for workers in first.values() for worker in workers} == set(FLEET)
    assert all(polling.is_first_in_line(worker, "job", FLEET[:8]) for worker in FLEET)


def standing_by(**others):
    """The table of a worker that is not first in line, among others whose heartbeats have these fields."""
    bench = Bench().declare()
    own = next(worker for worker in FLEET if not polling.is_first_in_line(worker, "job", FLEET))
    beats = {worker: Heartbeat("", 0, "", 0, 0, 0, "m", 1, 1, **{} if worker == own else others) for worker in FLEET}
    bench.slots.standby.hears_bell = True
    bench.slots.standby.meet(own, beats, {"m": Manifest({"job": ""})})
    bench.table.note({"job": bench.clock.now() + 10})
    bench.clock.time += 10
    return bench


def test_a_worker_that_stands_by_makes_no_claim_for_a_tick_that_another_took():
    bench = standing_by()
    assert not bench.table.plan()[0]
    bench.clock.time += 500
    bench.table.note({}, bench.clock.now())
    bench.clock.time += 5000
    assert not bench.table.plan()[0]


def test_it_steps_in_when_a_poll_finds_the_tick_still_due():
    bench = standing_by()
    due, bench.clock.time = bench.clock.now(), bench.clock.now() + standby.HEAD_START
    bench.table.note({"job": due}, bench.clock.now())
    assert bench.table.plan()[0]


def test_it_steps_in_without_a_poll_too():
    bench = standing_by()
    bench.clock.time += 1100
    assert bench.table.plan()[0]


@pytest.mark.parametrize("others", [{"paused": True}, {"stopping": True}, {"paused_jobs": ("job",)}])
def test_it_waits_for_no_worker_that_would_not_claim(others):
    assert standing_by(**others).table.plan()[0]


@pytest.fixture
def fleet(monkeypatch):
    """Twelve workers on which only the first in line and the bell can start a tick."""
    store, release, started = MemoryStore(), threading.Event(), Counter()

    def hold(worker):
        started.update([worker])
        release.wait()

    workers = [Scheduler(store, worker_id=name, poll="1h", threads=1) for name in FLEET[:12]]
    for each in workers:
        each.job("job")(partial(hold, each.core.worker_id))
        each.start()
    for each in workers:
        each.core.worker.slots.standby.delay = 3_600_000
    monkeypatch.setattr("tickonce.worker.slots.HEAD_START", 3_600_000)

    def have_met():
        for each in workers:
            each.core.tell_worker()
        return all(len(each.core.worker.slots.standby._fleet) == 12 for each in workers) and all(
            each.core.worker.slots.standby.is_in_use for each in workers
        )

    wait_until(have_met, "the workers to know of each other")
    yield workers, release, started
    release.set()
    for each in workers:
        each.shutdown()


def test_in_a_large_fleet_three_workers_race_for_a_tick(fleet, monkeypatch):
    workers, release, started = fleet
    release.set()
    monkeypatch.setattr(standby.Standby, "ring", lambda *_: None)
    for number in range(1, 21):
        workers[0]["job"].once()
        wait_until(lambda number=number: len(workers[0].history("job", status="succeeded")) == number, "its run")
    first = {name for name in FLEET[:12] if polling.is_first_in_line(name, "job", FLEET[:12])}
    assert started.keys() <= first


def test_workers_that_have_no_room_call_the_others(fleet):
    workers, _, started = fleet
    for _ in workers:
        workers[0]["job"].once()
    wait_until(lambda: len(started) == 12, "every worker to take one")


def test_with_many_jobs_most_polls_list_no_lanes_and_still_see_a_pause(monkeypatch):
    store, calls = MemoryStore(), Counter()
    monkeypatch.setattr(polling, "listing_interval", lambda poll, lanes: 3_600_000)
    monkeypatch.setattr("tickonce.stores.memory.hints_for", lambda *_: {})  # every hint is lost
    worker = Scheduler(store, poll=0.01)
    worker.job("job", daily())(lambda: None)
    with worker:
        poller = worker.core.worker.poller
        wait_until(lambda: worker.core.worker.listener.hears_everyone, "the subscription")
        for name in ("poll", "has_news"):
            method = getattr(poller, name)
            monkeypatch.setattr(poller, name, lambda name=name, method=method: calls.update([name]) or method())
        wait_until(lambda: calls["has_news"] > 20, "some polls")
        assert calls["poll"] <= 3
        Scheduler(store).pause_all()
        wait_until(lambda: worker.core.worker.controls.job_of("job") is None, "the pause to be seen")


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
        assert not scheduler.core.worker.listener.hears_everyone
    assert causes == ["schedule", "trigger", "schedule"]
    wait_until(lambda: scheduler.core.namespace.on_write is None, "it to stop listening")
