"""`once` takes one round trip, and calls that come together share it without sharing their fates."""

import asyncio
import itertools
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress
from datetime import UTC, datetime

import psycopg
import pytest

from tests.support.drivers import connect
from tests.support.waiting import wait_until
from tests.support.watching import Watch
from tickonce import InvalidValue, Scheduler, StoreError, StoreUnavailable, daily
from tickonce.values import aio, batches, threads

LATER = datetime(2100, 1, 1, tzinfo=UTC)


@pytest.fixture
def job(store, namespace, monkeypatch):
    monkeypatch.setattr(batches, "PATIENCE", 60)
    scheduler = Scheduler(store, namespace=namespace)
    job = scheduler.job("job")(lambda n=0: None)
    job.watch, job.scheduler = Watch(store), scheduler
    return job


async def behind_a_slow_commit(job, calls):
    """Make these calls while another's commit is under way, and give their results or errors."""
    job.watch.gate.clear()
    first = asyncio.ensure_future(job.once.aio(key="first", at=LATER))
    await asyncio.to_thread(wait_until, lambda: job.watch.writes, "the first commit")
    rest = asyncio.gather(*(job.once.aio(**{"at": LATER} | call) for call in calls), return_exceptions=True)
    await asyncio.sleep(0)
    job.watch.gate.set()
    await first
    return await rest


def keys(job):
    return {each.key for each in job.scheduler.schedules("job", limit=1000)} - {"first"}


@pytest.mark.parametrize("is_async", [False, True])
def test_a_new_key_takes_one_call(job, is_async):
    asyncio.run(job.once.aio(key="k", at=LATER)) if is_async else job.once(key="k", at=LATER)
    assert job.watch.writes == 1
    assert job.watch.calls.total() == 1
    assert keys(job) == {"k"}


def test_coroutines_share_a_commit(job):
    wanted = [str(number) for number in range(200)]
    assert asyncio.run(behind_a_slow_commit(job, [{"key": key} for key in wanted])) == wanted
    assert (job.watch.writes, keys(job)) == (2, set(wanted))


def test_threads_share_a_commit(job):
    job.watch.gate.clear()
    batcher = job.scheduler.core.batcher_of(job.scheduler.core.namespace)
    with ThreadPoolExecutor(21) as callers:
        try:
            callers.submit(job.once, key="first", at=LATER)
            wait_until(lambda: job.watch.writes, "the first commit")
            stored = callers.map(lambda key: job.once(key=key, at=LATER), map(str, range(20)))
            wait_until(lambda: batcher._open and len(batcher._open.items) == 20, "the others to wait")
        finally:
            job.watch.gate.set()
    assert (job.watch.writes, keys(job)) == (2, set(stored))


def test_a_batch_that_is_stuck_delays_only_the_next(monkeypatch):
    began, freed = threading.Event(), threading.Event()
    batcher = batches.Batcher(lambda items: items == ["stuck"] and (began.set() or freed.wait()))
    with ThreadPoolExecutor(2) as callers:
        try:
            callers.submit(batcher.wait, "stuck")
            assert began.wait(30)
            callers.submit(batcher.wait, "next").result(30)
            monkeypatch.setattr(batches, "PATIENCE", 600)
            callers.submit(batcher.wait, "later").result(30)
        finally:
            freed.set()


def test_threads_and_coroutines_leave_no_batch_waiting_for_them(monkeypatch):
    monkeypatch.setattr(batches, "PATIENCE", 600)
    done = []
    batcher = batches.Batcher(done.extend)

    async def call(numbers):
        for number in numbers:
            await batcher.start(number, asyncio.get_running_loop())[0].wait()

    def caller(first):
        numbers = range(first, 2000, 10)
        asyncio.run(call(numbers)) if first % 2 else list(map(batcher.wait, numbers))

    for first in range(10):
        threading.Thread(target=caller, args=[first], daemon=True).start()
    wait_until(lambda: len(done) == 2000, "every call")
    assert sorted(done) == list(range(2000))


def test_each_call_in_a_batch_has_its_own_result(job):
    job.schedule(daily(), key="recurring")
    job.once(key="kept", at=LATER, args={"n": 1})
    job.once(key="moved", at=LATER, args={"n": 1})
    job.watch.ops.clear()
    calls = [{"key": "recurring"}, {"key": "kept", "if_exists": "keep"}, {"key": "moved"}, {"key": "new"}]
    refused, *others = asyncio.run(behind_a_slow_commit(job, [call | {"args": {"n": 2}} for call in calls]))
    assert isinstance(refused, InvalidValue)
    assert [job.get(key).args for key in others] == [{"n": 1}, {"n": 2}, {"n": 2}]


def test_a_write_that_the_store_refuses_fails_alone(job):
    def refuse(changes):
        if any(change.key == "odd" for change in changes):
            raise StoreError("The store refuses that.")

    job.watch.fault = refuse
    before, refused, after = asyncio.run(behind_a_slow_commit(job, [{"key": key} for key in ("a", "odd", "b")]))
    assert (type(refused), keys(job)) == (StoreError, {before, after})


def test_an_outage_fails_every_call_of_the_batch(job, monkeypatch):
    def fail(changes):
        if len(changes) > 1:
            raise StoreUnavailable("The store is away.")

    monkeypatch.setattr("tickonce.cluster.namespace.CLIENT_PATIENCE", 0)
    job.watch.fault = fail
    errors = asyncio.run(behind_a_slow_commit(job, [{"key": key} for key in "abc"]))
    assert ([type(error) for error in errors], keys(job)) == ([StoreUnavailable] * 3, set())


def test_cancelling_the_first_call_of_a_batch_holds_up_no_other(job):
    async def main():
        job.watch.gate.clear()
        first, second = (asyncio.ensure_future(job.once.aio(key=key, at=LATER)) for key in "ab")
        await asyncio.sleep(0)
        first.cancel()
        job.watch.gate.set()
        return await asyncio.wait_for(second, 60)

    assert asyncio.run(main()) in keys(job)


@pytest.mark.parametrize("call", ["once", "schedule"])
def test_a_cancelled_call_does_not_undo_a_later_one(job, call):
    async def main():
        job.watch.gate.clear()
        task = asyncio.ensure_future(job.once.aio(key="k") if call == "once" else job.schedule.aio(daily(), key="k"))
        await asyncio.to_thread(wait_until, lambda: job.watch.writes, "its commit to be under way")
        task.cancel()
        await asyncio.wait([task])
        undone = asyncio.ensure_future(job.unschedule.aio("k"))
        await asyncio.wait([undone], timeout=0.1)  # long enough for it to overtake, if it could
        job.watch.gate.set()
        return await undone

    assert asyncio.run(main()) and not keys(job)


def test_a_batch_gets_a_thread_when_every_other_waits_for_it(job, monkeypatch):
    monkeypatch.setattr(aio, "MOST_CALLS", 1)
    monkeypatch.setattr(threads, "_pools", {})
    other = job.scheduler["other"]

    async def main():
        job.watch.gate.clear()
        cancelled = asyncio.ensure_future(job.once.aio(key="first", at=LATER))
        await asyncio.to_thread(wait_until, lambda: job.watch.writes, "the first commit")
        cancelled.cancel()
        await asyncio.wait([cancelled])
        # The first of these waits for the cancelled call on a thread, and then joins the batch that the second opens.
        rest = asyncio.gather(job.once.aio(key="a", at=LATER), other.once.aio(key="b", at=LATER))
        await asyncio.sleep(0)
        job.watch.gate.set()
        return await asyncio.wait_for(rest, 30)

    assert asyncio.run(main()) == ["a", "b"]
    threads._finish_calls()


@pytest.mark.parametrize("store_url", ["sqlite", "postgres", "mysql"], indirect=True)
def test_an_interrupt_at_any_point_of_a_call_holds_up_no_later_one(store_url, namespace):
    scheduler = Scheduler(store_url, namespace=namespace)
    job, points = scheduler["job"], itertools.count()

    def interrupt(frame, event, argument):
        """Python runs a signal's handler as a function begins, and after a call of C code."""
        if event in ("call", "c_return") and "tickonce" in frame.f_globals["__name__"] and next(points) == chosen:
            raise KeyboardInterrupt

    with closing(scheduler.store), ThreadPoolExecutor(1) as another:
        for chosen in itertools.count():  # noqa: B007
            assert another.submit(job.once, key="k", delay="1h").result(30) == "k"
            points = itertools.count()
            with suppress(KeyboardInterrupt):
                sys.setprofile(interrupt)
                job.once(delay="1h")
                sys.setprofile(None)
                break
    assert chosen > 50


def test_calls_for_one_key_cost_a_few_commits_each(job):
    results = asyncio.run(behind_a_slow_commit(job, [{"key": "hot", "args": {"n": n}} for n in range(40)]))
    assert results == ["hot"] * 40
    assert job.watch.writes <= 4 * 40


@pytest.mark.parametrize("store", ["sqlite", "postgres", "mysql"], indirect=True)
@pytest.mark.parametrize("others", [0, 3])
def test_it_comes_after_a_request_that_has_committed(job, store, others, request):
    name = request.node.callspec.params["store"]
    url = repr(store) if name == "sqlite" else request.getfixturevalue(f"{name}_server").url
    job.scheduler.ping()

    async def main():
        job.watch.gate.clear()
        calls = [asyncio.ensure_future(job.once.aio(key=key, at=LATER)) for key in ["k", *map(str, range(others))]]
        await asyncio.sleep(0)
        job.watch.gate.set()
        await asyncio.gather(*calls)

    with closing(connect(url)) as connection:
        job.unschedule("k", connection=connection)
        connection.commit()
    asyncio.run(main())
    assert "k" in keys(job)


def test_a_record_that_a_run_has_locked_holds_up_no_other_key(postgres_server, namespace):
    scheduler, completed = Scheduler(postgres_server.url, namespace=namespace, lease="10m"), threading.Event()

    @scheduler.job("job")
    def job(run):
        run.complete_in(connection)
        completed.set()

    async def main():
        locked, *others = (asyncio.ensure_future(job.once.aio(key=key, at=LATER)) for key in ("locked", "a", "b"))
        await asyncio.gather(*others)
        was_waiting = not locked.done()
        connection.commit()
        return was_waiting, await locked

    with psycopg.connect(postgres_server.url) as connection, scheduler:
        job.once(key="locked")
        wait_until(completed.is_set, "the completion")
        assert asyncio.run(main()) == (True, "locked")
