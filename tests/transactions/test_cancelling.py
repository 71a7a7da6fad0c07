"""An `.aio` call that is cancelled never touches the app's connection after it has ended."""

import asyncio
import sqlite3
import threading
from contextlib import asynccontextmanager, closing

import psycopg
import pytest
from sqlalchemy.ext.asyncio import AsyncSession, create_async_engine

from tests.support.drivers import connect_async, with_driver
from tests.support.postgres import locked, wait_for_blocked
from tickonce import Scheduler


@pytest.fixture
def scheduler(postgres_server, namespace):
    scheduler = Scheduler(postgres_server.url, namespace=namespace)
    with closing(scheduler.store):
        scheduler.ping()
        yield scheduler


@asynccontextmanager
async def opened(kind, url):
    """Give a connection in a transaction, and a function that ends it by name and begins the next."""
    if kind == "asyncpg":
        async with connect_async(url) as (connection, execute):
            await execute("BEGIN")
            yield connection, lambda end: execute(f"{end}; BEGIN")
    elif kind == "sqlalchemy":
        engine = create_async_engine(with_driver(url, is_async=True))
        async with AsyncSession(engine) as session:
            yield session, lambda end: getattr(session, end)()
        await engine.dispose()
    elif kind == "async psycopg":
        async with await psycopg.AsyncConnection.connect(url) as connection:
            yield connection, lambda end: getattr(connection, end)()
    else:
        with psycopg.connect(url) as connection:
            yield connection, lambda end: asyncio.to_thread(getattr(connection, end))


@pytest.mark.parametrize("kind", ["asyncpg", "sqlalchemy", "async psycopg", "psycopg"])
def test_cancelled_before_its_statement(scheduler, postgres_server, monkeypatch, kind):
    arrived, go_on, ended = threading.Event(), threading.Event(), threading.Event()

    def post_late(*arguments, post=scheduler.store.post):
        arrived.set()
        go_on.wait(60)
        try:
            post(*arguments)
        finally:
            ended.set()

    async def main():
        async with opened(kind, postgres_server.url) as (connection, end):
            call = asyncio.create_task(scheduler["mail"].once.aio(delay="1h", connection=connection))
            await asyncio.to_thread(arrived.wait, 60)
            call.cancel()
            await asyncio.wait([call])
            await end("rollback")
            go_on.set()
            assert await asyncio.to_thread(ended.wait, 60)
            await end("commit")

    monkeypatch.setattr(scheduler.store, "post", post_late)
    asyncio.run(main())
    assert scheduler.schedules("mail") == []


@pytest.mark.parametrize("kind", ["asyncpg", "sqlalchemy", "async psycopg"])
def test_cancelled_while_its_statement_waits(scheduler, postgres_server, namespace, kind):
    async def main():
        async with opened(kind, f"{postgres_server.url}?application_name={namespace}") as (connection, end):
            with locked(postgres_server, "LOCK tickonce_records IN SHARE MODE"):
                call = asyncio.create_task(scheduler["mail"].once.aio(delay="1h", connection=connection))
                await asyncio.to_thread(wait_for_blocked, postgres_server, namespace, 1)
                call.cancel()
                await asyncio.wait([call])
                assert call.cancelled()
            await end("rollback")
            await end("commit")

    asyncio.run(main())
    assert scheduler.schedules("mail") == []


def test_a_blocking_statement_ends_before_the_cancelled_call_does(tmp_path):
    inside, go_on, events = threading.Event(), threading.Event(), []

    class Slow(sqlite3.Connection):
        def cursor(self):
            inside.set()
            go_on.wait(60)
            events.append("statement")
            return super().cursor()

    async def main(connection):
        call = asyncio.create_task(Scheduler(f"sqlite:///{tmp_path}/app.db")["mail"].once.aio(connection=connection))
        call.add_done_callback(lambda _: events.append("ended"))
        await asyncio.to_thread(inside.wait, 60)
        for _ in range(5):  # as a cancel scope of anyio does
            call.cancel()
            await asyncio.sleep(0)
        go_on.set()
        await asyncio.wait([call])
        assert call.cancelled()

    with closing(sqlite3.connect(tmp_path / "app.db", factory=Slow, check_same_thread=False)) as connection:
        asyncio.run(main(connection))
    assert events == ["statement", "ended"]
