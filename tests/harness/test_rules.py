"""Rules that are simplest to show on virtual time."""

import pytest

from tickonce import InvalidValue, RunFailed, RunSucceeded, Scheduler, hourly
from tickonce.testing import Harness


def test_ending_a_jobs_pause_does_not_lift_its_hold():
    scheduler = Scheduler()
    bill = scheduler.job("bill", hourly(), on_failure="hold")(lambda: 1 / 0)
    with Harness(scheduler) as harness:
        harness.advance("1h", raise_errors=False)
        bill.pause()
        assert bill.resume() is True
        assert (bill.resume(), bill.get().status) == (False, "held")
        assert scheduler.dismiss(bill.get().failed_run_id) is True
        assert bill.get().status == "scheduled"


def test_an_overlapping_run_cannot_name_the_next_tick():
    scheduler = Scheduler()
    scheduler.job("poll", hourly(), overlap=True)(lambda run: run.release(next_at=run.scheduled_at))
    with Harness(scheduler) as harness, pytest.raises(InvalidValue, match="overlap=True"):
        harness.advance("1h")


def test_one_hook_hears_several_event_types():
    scheduler, heard = Scheduler(), []
    scheduler.job("flaky", hourly(), retries=1)(lambda run: 1 / (run.attempt - 1))
    scheduler.on(RunFailed, RunSucceeded)(heard.append)
    with Harness(scheduler) as harness:
        harness.advance("1h1m", raise_errors=False)
    assert [type(event) for event in heard[:2]] == [RunFailed, RunSucceeded]


def test_a_stored_error_starts_with_its_summary():
    def fail():
        raise ValueError("CRM said no\n(see the link)")

    scheduler = Scheduler()
    scheduler.job("sync", hourly())(fail)
    with Harness(scheduler) as harness:
        harness.advance("1h", raise_errors=False)
        assert scheduler.problems()[0].message == "The last tick failed: ValueError: CRM said no."
