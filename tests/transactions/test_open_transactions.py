"""What the app leaves in or after a transaction holds up no other work, and is not passed over in silence."""

from threading import Event

import psycopg
import pytest

from tests.support.started import finished
from tests.support.waiting import wait_until
from tickonce import Scheduler, SchedulerError
from tickonce.cluster import delivery
from tickonce.stores.contract import ABSENT, Change
from tickonce.stores.postgres import PostgresStore
from tickonce.stores.transactions import INBOX, CompletingStore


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


@pytest.fixture
def locking(postgres_server, namespace, connection):
    """A started scheduler whose step "bill" has left the record of key "k" locked."""
    scheduler, completed = Scheduler(postgres_server.url, namespace=namespace, lease="10m"), Event()
    order = scheduler.job("order")(lambda: None)
    scheduler.job("bill", after=order)(lambda run: completed.is_set() or (run.complete_in(connection), completed.set()))
    scheduler.job("its step", after=scheduler.job("other")(lambda: None))(lambda: None)
    with scheduler:
        order.once(key="k")
        wait_until(completed.is_set, "the completion")
        yield scheduler
        connection.rollback()


@pytest.mark.parametrize("store", [PostgresStore, CompletingStore])
def test_a_step_that_is_left_open_delays_only_its_own_next_step(locking, connection, monkeypatch, store):
    monkeypatch.setattr(PostgresStore, "commit_unless_locked", store.commit_unless_locked)
    monkeypatch.setattr(delivery, "LOCKED_WAIT", 0)
    deliveries, deliver = [], delivery.deliver
    monkeypatch.setattr(
        delivery, "deliver", lambda *args, **options: deliveries.append(own := deliver(*args, **options)) or own
    )
    locking["order"].once(key="k")
    wait_until(
        lambda: sum(bool(change.body) and "\t" in change.key for each in deliveries for change in each) > 1,
        "two tries at the letter",
    )
    locking["other"].once()
    finished(locking, "its step", "succeeded")
    connection.commit()
    finished(locking, "bill", "succeeded", 2)


def test_a_request_for_a_locked_schedule_delays_no_call_on_another(locking, postgres_server, monkeypatch):
    with psycopg.connect(postgres_server.url) as own:
        locking["bill"].unschedule("k", connection=own)
    client = Scheduler(locking.store, namespace=locking.namespace)
    monkeypatch.setattr(client.core.namespace.clock, "sleep", lambda _: pytest.fail("It waited."))
    for job in (client["other"], client["bill"]):
        job.once(key="z", delay="1h")
        assert job.pause("z") and job.get("z").paused_at and job.unschedule("z")
    assert client.jobs()


def test_an_unreadable_request_is_reported_and_kept(tmp_path):
    scheduler, errors = Scheduler(f"sqlite:///{tmp_path / 'jobs.db'}"), []
    scheduler.on(SchedulerError)(errors.append)
    scheduler.store.commit("default", "newer", [Change(INBOX, "1", ABSENT, '{"job":"a","key":"k","new":1}', INBOX, 0)])
    with scheduler:
        wait_until(lambda: errors, "a report")
        assert scheduler.store.read("default", [(INBOX, "1")])
    assert "cannot be read" in errors[0].message
