"""The app's own logging, exceptions, event loop and rows cannot wedge a worker or repeat a finished tick."""

import asyncio
import logging
import sqlite3
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from threading import Event

import pytest

from tests.support.waiting import wait_until
from tickonce import InvalidValue, Scheduler, every
from tickonce.stores.contract import Change
from tickonce.worker import table


@pytest.fixture
def make(tmp_path):
    made = []

    def make(**options):
        made.append(Scheduler(f"sqlite:///{tmp_path / 'jobs.db'}", **options))
        return made[-1]

    yield make
    for scheduler in made:
        scheduler.shutdown(0)
        scheduler.store.close()


def finished(scheduler, job, status, count=1, **filters):
    def enough():
        found = scheduler.history(job, status=status, **filters)
        return found if len(found) >= count else None

    return wait_until(enough, f"{count} {status} run(s) of {job}")


def test_a_log_handler_that_raises_stops_nothing(make, monkeypatch):
    class Webhook(logging.Handler):
        def emit(self, record):
            raise ConnectionError("The endpoint is down.")

    monkeypatch.setattr(logging.getLogger("tickonce"), "handlers", [Webhook(logging.ERROR)])
    scheduler = make()
    scheduler.job("broken", every("20ms"))(lambda: 1 / 0)
    scheduler.start()
    finished(scheduler, "broken", "failed", 3)


@pytest.mark.parametrize("is_async", [False, True])
def test_an_exception_whose_attributes_raise_fails_its_run(make, is_async):
    class ApiError(Exception):
        def __getattr__(self, name):
            return self.args[0][name]

    def call():
        raise ApiError({"code": 1})

    async def call_async():
        call()

    scheduler = make()
    scheduler.job("call")(call_async if is_async else call).once()
    scheduler.start()
    assert "ApiError" in finished(scheduler, "call", "failed")[0].error


def test_a_coroutine_that_has_ended_is_not_timed_out_by_a_neighbour_that_blocks_the_loop(make, monkeypatch):
    monkeypatch.setitem(table.WIND_DOWN, "async", 0.05)
    scheduler, unblock = make(), Event()

    @scheduler.job("charge", timeout="1s")
    async def charge(run):
        if run.key == "blocks":
            unblock.wait(60)

    charge.once(key="quick")
    quick_at = charge.get("quick").next_at
    wait_until(lambda: scheduler.now() > quick_at, "a later millisecond")
    charge.once(key="blocks")
    scheduler.start()
    try:
        finished(scheduler, "charge", "timed_out", key="blocks")
    finally:
        unblock.set()
    assert finished(scheduler, "charge", ["succeeded", "timed_out"], key="quick")[0].status == "succeeded"


def test_an_unreadable_timer_keeps_no_other_job_from_being_declared(make):
    scheduler = make()
    scheduler.store.commit("default", "newer", [Change("timer", "", "", '{"format":2}', "timer", 0)])
    scheduler.set_interval(lambda: None, "1h", "timer")
    scheduler.job("bill", every("20ms"))(lambda: None)
    scheduler.start()
    finished(scheduler, "bill", "succeeded")


def test_unscheduling_in_a_transaction_drops_the_retries_of_overlapping_ticks(make, tmp_path):
    scheduler = make()
    job = scheduler.job("sync", overlap=True, retries=1, backoff="1h")(lambda: 1 / 0)
    job.schedule(every("1d"), key="acme")
    job.trigger("acme")
    with scheduler:
        finished(scheduler, "sync", "failed")
    assert scheduler.store.scan("default", "sync", prefix="acme\t", limit=10)
    with closing(sqlite3.connect(tmp_path / "jobs.db")) as connection, connection:
        job.unschedule("acme", connection=connection)
    assert job.get("acme") is None
    assert scheduler.store.scan("default", "sync", limit=10) == []


def test_a_tick_whose_later_success_was_pruned_is_not_retried(make):
    scheduler = make(retention=1)
    job = scheduler.job("bill", retries=1, backoff=0)(lambda run: 1 / (run.key != "invoice" or run.attempt > 1))
    job.once(key="invoice")
    scheduler.start()
    run_id = finished(scheduler, "bill", "succeeded")[0].id
    job.once(key="later")
    finished(scheduler, "bill", "succeeded", key="later")
    cleanup = scheduler["tickonce:cleanup"].trigger()
    wait_until(lambda: any(run.status == "succeeded" for run in scheduler.attempts(cleanup)), "the cleanup")
    assert [run.status for run in scheduler.attempts(run_id)] == ["failed"]
    with pytest.raises(InvalidValue, match="pruned"):
        scheduler.retry(run_id)


def test_aio_calls_need_no_thread_of_the_loops_own_executor(make):
    scheduler, free = make(), Event()

    async def main():
        loop = asyncio.get_running_loop()
        loop.set_default_executor(ThreadPoolExecutor(1))
        busy = loop.run_in_executor(None, free.wait)
        try:
            await asyncio.wait_for(scheduler.start.aio(), 30)
            return await asyncio.wait_for(scheduler.shutdown.aio(), 30)
        finally:
            free.set()
            await busy

    assert asyncio.run(main())
