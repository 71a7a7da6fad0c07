"""`once(max_delay=)` on each store, by each way of calling it. The store's clock is read on both sides of a call."""

import asyncio
from contextlib import closing
from datetime import UTC, datetime, timedelta
from functools import partial

import pytest
from sqlalchemy.ext.asyncio import AsyncSession, create_async_engine

from tests.support.drivers import connect, with_driver
from tests.support.waiting import wait_until
from tickonce import Run, Scheduler

HOUR = timedelta(hours=1)
READING_ERROR = timedelta(milliseconds=60)
"""How far a client's idea of the store's clock may be off."""


def directly(url, job, **options):
    job.once(**options)


def with_aio(url, job, **options):
    asyncio.run(job.once.aio(**options))


def in_a_transaction(url, job, **options):
    with closing(connect(url)) as connection:
        job.once(**options, connection=connection)
        connection.commit()


def in_an_async_transaction(url, job, **options):
    async def main():
        engine = create_async_engine(with_driver(url, is_async=True))
        async with AsyncSession(engine) as session, session.begin():
            await job.once.aio(**options, connection=session)
        await engine.dispose()

    asyncio.run(main())


WITH_TRANSACTIONS = ("sqlite", "postgres", "mysql")
in_every_way = pytest.mark.parametrize(
    ("store_url", "once"),
    [(store, way) for store in (*WITH_TRANSACTIONS, "redis", "mongodb") for way in (directly, with_aio)]
    + [(store, way) for store in WITH_TRANSACTIONS for way in (in_a_transaction, in_an_async_transaction)],
    indirect=["store_url"],
)


@pytest.fixture
def indexer(store_url, namespace):
    scheduler = Scheduler(store_url, namespace=namespace, poll=0.1)
    scheduler.ran = []

    @scheduler.job("index")
    def index(run: Run, call: int):
        scheduler.ran.append((run.scheduled_at, call))

    yield scheduler
    scheduler.shutdown()
    scheduler.store.close()


def store_time(scheduler):
    return datetime.fromtimestamp(scheduler.store.now() / 1000, UTC)


def let_pass(scheduler, moment):
    wait_until(lambda: store_time(scheduler) > moment + READING_ERROR, "the store's clock to move on")


def around(scheduler, call):
    """Give two times between which a call counts as made. Every later call counts as made after both."""
    before = store_time(scheduler) - READING_ERROR
    call()
    let_pass(scheduler, after := store_time(scheduler) + READING_ERROR)
    return before, after


@in_every_way
def test_calls_put_a_run_off_until_max_delay_after_the_first(indexer, store_url, once):
    job = indexer["index"]
    call = partial(once, store_url, job, key="doc", max_delay=2 * HOUR)
    before, after = around(indexer, partial(call, delay=HOUR, args={"call": 0}))
    call(delay=HOUR, args={"call": 1})
    assert after + HOUR < job.get("doc").next_at < before + 2 * HOUR
    call(delay=2 * HOUR, args={"call": 2})
    assert before <= (bound := job.get("doc").next_at) - 2 * HOUR <= after
    call(delay=2 * HOUR, args={"call": 3})
    assert (job.get("doc").next_at, job.get("doc").args) == (bound, {"call": 3})


@in_every_way
def test_it_fires_once_with_the_last_args_and_then_counts_afresh(indexer, store_url, once):
    job, short = indexer["index"], timedelta(milliseconds=50)
    call = partial(once, store_url, job, key="doc")
    before, after = around(indexer, partial(call, delay=HOUR, max_delay=HOUR, args={"call": 0}))
    for number in (1, 2):
        call(delay=short, max_delay=short, args={"call": number})
    with indexer:
        wait_until(lambda: indexer.ran and job.get("doc") is None, "the run")
    [(due, number)] = indexer.ran
    assert number == 2 and before <= due - short <= after

    before, after = around(indexer, partial(call, delay=HOUR, max_delay=HOUR, args={"call": 3}))
    call(delay=HOUR, max_delay=HOUR, args={"call": 4})
    assert before <= job.get("doc").next_at - HOUR <= after


@pytest.mark.parametrize("store_url", WITH_TRANSACTIONS, indirect=True)
def test_it_counts_from_the_first_call_that_commits_and_not_from_the_commit(indexer, store_url):
    job = indexer["index"]
    with closing(connect(store_url)) as connection:
        call = partial(job.once, key="doc", delay=HOUR, max_delay=HOUR, args={"call": 0}, connection=connection)
        around(indexer, call)
        connection.rollback()
        before, after = around(indexer, call)
        call()
        connection.commit()
    assert before <= job.get("doc").next_at - HOUR <= after
