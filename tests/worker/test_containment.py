"""What one job, or the app around it, does stays with that job."""

import logging
from threading import Event

import pytest

from tests.support.started import finished
from tests.support.waiting import wait_until
from tickonce import every
from tickonce.stores.contract import Change
from tickonce.worker import table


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
