"""`run.complete_in`: the handler's writes and its tick commit together."""

from threading import Event

import psycopg
import pytest
from sqlalchemy import text
from sqlalchemy.ext.asyncio import create_async_engine

from tests.support.waiting import wait_until
from tickonce import LeaseLost, RunSucceeded, Scheduler, SchedulerError, every


class Books:
    def __init__(self, url, namespace):
        self.url, self.table = url, namespace.replace("-", "_")
        self.scheduler = Scheduler(url, namespace=namespace)
        self.errors, self.successes = [], []
        self.scheduler.on(SchedulerError)(self.errors.append)
        self.scheduler.on(RunSucceeded)(self.successes.append)
        self.execute(f"CREATE TABLE {self.table} (run text)")

    def execute(self, sql, *values):
        with psycopg.connect(self.url) as connection:
            cursor = connection.execute(sql, values or None)
            return cursor.fetchall() if cursor.description else None

    def charge(self, run):
        connection = psycopg.connect(self.url)
        connection.execute(f"INSERT INTO {self.table} VALUES (%s)", [run.id])
        return connection

    def rows(self):
        return sorted(run for (run,) in self.execute(f"SELECT run FROM {self.table}"))

    def statuses(self):
        return [run.status for run in reversed(self.scheduler.history("bill"))]


@pytest.fixture
def books(postgres_server, namespace):
    books = Books(postgres_server.url, namespace)
    yield books
    books.scheduler.shutdown()


@pytest.mark.parametrize("overlap", [False, True])
def test_each_tick_gets_one_row_and_one_success(books, overlap):
    @books.scheduler.job("bill", every("30ms"), missed="all", overlap=overlap)
    def bill(run):
        with books.charge(run) as connection:
            run.complete_in(connection)

    with books.scheduler:
        wait_until(lambda: len(books.successes) >= 5, "five ticks")
    assert set(books.statuses()) == {"succeeded"}
    assert books.rows() == sorted(run.id for run in books.scheduler.history("bill"))
    assert books.rows() == sorted(event.run.id for event in books.successes)
    assert books.errors == []


@pytest.mark.parametrize("raises", [True, False])
def test_a_rollback_fails_the_run_and_its_retry_charges_once(books, raises):
    @books.scheduler.job("bill", retries=1, backoff=0)
    def bill(run):
        with books.charge(run) as connection:
            run.complete_in(connection)
            if run.attempt == 1:
                connection.rollback()
                if raises:
                    raise RuntimeError("card declined")

    bill.once()
    with books.scheduler:
        wait_until(lambda: books.successes, "the retry")
    assert books.statuses() == ["failed", "succeeded"]
    assert ("card declined" if raises else "did not commit") in books.scheduler.history("bill")[1].error
    assert len(books.rows()) == 1


def test_an_error_after_the_commit_is_reported_and_not_retried(books):
    @books.scheduler.job("bill", retries=3, backoff=0)
    def bill(run):
        with books.charge(run) as connection:
            run.complete_in(connection)
        raise RuntimeError("receipt bounced")

    bill.once()
    with books.scheduler:
        wait_until(lambda: books.errors, "the report")
    assert "receipt bounced" in books.errors[0].message
    assert (books.statuses(), len(books.rows()), books.scheduler.schedules()) == (["succeeded"], 1, [])


def test_a_run_that_lost_its_lease_commits_nothing_even_if_it_ignores_the_error(books, namespace):
    refused = Event()

    @books.scheduler.job("bill")
    def bill(run):
        with books.charge(run) as connection:
            books.execute("UPDATE tickonce_records SET token = token + 1 WHERE namespace = %s", namespace)
            try:
                run.complete_in(connection)
            except LeaseLost:
                refused.set()

    bill.once()
    with books.scheduler:
        wait_until(refused.is_set, "the refusal")
    assert books.rows() == []
    assert "succeeded" not in books.statuses()


def test_an_edit_during_the_run_is_kept_and_the_transaction_cannot_idle_for_ever(books):
    seen = []

    @books.scheduler.job("bill", every("1h"))
    async def bill(run):
        engine = create_async_engine(books.url.replace("postgresql:", "postgresql+psycopg:"))
        async with engine.begin() as connection:
            await run.save.aio({"step": 1})
            await bill.pause.aio("")
            await run.complete_in.aio(connection)
            seen.append(await connection.scalar(text("SHOW idle_in_transaction_session_timeout")))
        await engine.dispose()

    bill.trigger()
    with books.scheduler:
        wait_until(lambda: books.successes, "the run")
    assert (bill.get().status, bill.get().state, seen) == ("paused", {"step": 1}, ["30s"])


def test_other_stores_refuse():
    scheduler = Scheduler("memory://")
    scheduler.job("bill")(lambda run: run.complete_in(None)).once()
    with scheduler:
        [run] = wait_until(lambda: scheduler.history(status="failed"), "the failure")
    assert "complete_in needs a PostgreSQL store" in run.error


def test_it_works_in_pipeline_mode(books):
    @books.scheduler.job("bill")
    def bill(run):
        with books.charge(run) as connection, connection.pipeline():
            run.complete_in(connection)

    bill.once()
    with books.scheduler:
        wait_until(lambda: {"succeeded", "lost"} & set(books.statuses()), "its end")
    assert books.statuses() == ["succeeded"] and len(books.rows()) == 1


def test_a_run_that_loses_its_lease_every_time_backs_off_and_fails(books, monkeypatch):
    def refuse(*_):
        raise LeaseLost("Refused.")

    @books.scheduler.job("bill")
    def bill(run):
        with books.charge(run) as connection:
            run.complete_in(connection)

    monkeypatch.setattr(books.scheduler.store, "commit_in", refuse)
    bill.once()
    with books.scheduler:
        wait_until(lambda: "failed" in books.statuses() or len(books.statuses()) > 6, "it to fail")
    assert books.statuses() == ["lost"] * 5 + ["failed"]
