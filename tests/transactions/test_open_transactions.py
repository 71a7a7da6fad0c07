"""What the app leaves in or after a transaction holds up no other work, and is not passed over in silence."""

from threading import Event

import psycopg
import pytest

from tests.support.waiting import wait_until
from tickonce import Scheduler, SchedulerError
from tickonce.stores.contract import ABSENT, Change
from tickonce.stores.transactions import INBOX


@pytest.fixture
def connection(postgres_server):
    with psycopg.connect(postgres_server.url) as connection:
        yield connection


def test_a_completion_that_is_left_open_delays_no_other_job(postgres_server, namespace, connection):
    scheduler, completed = Scheduler(postgres_server.url, namespace=namespace, lease="10m"), Event()
    other = scheduler.job("other")(lambda: None)

    @scheduler.job("bill")
    def bill(run):
        run.complete_in(connection)
        completed.set()

    with scheduler:
        try:
            bill.once()
            wait_until(completed.is_set, "the completion")
            other.once()
            wait_until(lambda: scheduler.history("other", status="succeeded"), "the other job's run")
        finally:
            connection.rollback()
        failed = wait_until(lambda: scheduler.history("bill", status="failed"), "the failure")
    assert "did not commit" in failed[0].error


def test_a_lease_is_still_renewed_after_a_completion_is_rolled_back(postgres_server, namespace, connection):
    scheduler, rolled_back, renewed = Scheduler(postgres_server.url, namespace=namespace, lease=8), Event(), Event()

    @scheduler.job("bill")
    def bill(run):
        run.complete_in(connection)
        connection.rollback()
        rolled_back.set()
        renewed.wait(60)
        run.complete_in(connection)
        connection.commit()

    def lease_until():
        return scheduler.store.read(namespace, [("bill", "invoice")])[0].lease_until

    with scheduler:
        bill.once(key="invoice")
        wait_until(rolled_back.is_set, "the rollback")
        before = lease_until()
        wait_until(lambda: lease_until() > before, "a renewal")
        renewed.set()
        wait_until(lambda: scheduler.history("bill", status="succeeded"), "the success")
        assert [run.attempt for run in scheduler.history("bill")] == [1]


def test_an_unreadable_request_is_reported_and_kept(tmp_path):
    scheduler, errors = Scheduler(f"sqlite:///{tmp_path / 'jobs.db'}"), []
    scheduler.on(SchedulerError)(errors.append)
    scheduler.store.commit("default", "newer", [Change(INBOX, "1", ABSENT, '{"job":"a","key":"k","new":1}', INBOX, 0)])
    with scheduler:
        wait_until(lambda: errors, "a report")
        assert scheduler.store.read("default", [(INBOX, "1")])
    assert "cannot be read" in errors[0].message
