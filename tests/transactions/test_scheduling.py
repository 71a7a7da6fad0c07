"""`connection=`: a write that happens only if the app's transaction commits."""

import asyncio
import sqlite3
import subprocess
import sys
from collections import Counter
from contextlib import ExitStack, closing
from datetime import timedelta

import asyncpg
import psycopg
import pymysql
import pytest
import sqlalchemy
from psycopg.rows import dict_row
from sqlalchemy.ext.asyncio import AsyncSession, async_scoped_session, async_sessionmaker, create_async_engine
from sqlalchemy.orm import Session

from tests.support.drivers import connect, connect_async, mysqlclient, with_driver
from tests.support.waiting import wait_until
from tickonce import InvalidValue, Scheduler, every
from tickonce.cluster import transactions
from tickonce.policy.names import parse_lane


@pytest.fixture(params=["sqlite", "postgres", "mysql"])
def url(request, tmp_path):
    if request.param == "sqlite":
        return f"sqlite:///{tmp_path / 'app.db'}"
    return request.getfixturevalue(f"{request.param}_server").url


@pytest.fixture
def app(url, namespace):
    scheduler = Scheduler(url, namespace=namespace, poll=0.2 if url.startswith("mysql") else 60)  # it has no hints
    scheduler.ran = []

    @scheduler.job("mail")
    def mail(to: str = ""):
        scheduler.ran.append(to)

    yield scheduler
    scheduler.shutdown()
    scheduler.store.close()


@pytest.fixture(params=["driver", "other driver", "dict rows", "sqlalchemy connection", "sqlalchemy session"])
def connection(request, url):
    with ExitStack() as stack:
        if request.param.startswith("sqlalchemy"):
            engine = sqlalchemy.create_engine(with_driver(url))
            stack.callback(engine.dispose)
            yield stack.enter_context(Session(engine) if request.param.endswith("session") else engine.connect())
            return
        raw = stack.enter_context(closing(connect(url, other_driver=request.param == "other driver")))
        if request.param == "dict rows" and url.startswith("mysql"):
            raw.cursorclass = pymysql.cursors.DictCursor
        elif request.param == "dict rows":
            raw.row_factory = sqlite3.Row if url.startswith("sqlite") else dict_row
        yield raw


def keys(app):
    return [schedule.key for schedule in app.schedules("mail")]


def test_a_write_happens_only_if_its_transaction_commits(app, connection):
    mail = app["mail"]
    mail.once(delay="1h", key="dropped", connection=connection)
    connection.rollback()
    mail.once(delay="1h", key="it's :kept 100%", args={"to": ":x %s \\ \U0001f600"}, connection=connection)
    mail.schedule(every("1h"), key="hourly", connection=connection)
    connection.commit()
    assert keys(app) == ["hourly", "it's :kept 100%"]
    assert mail.get("it's :kept 100%").args == {"to": ":x %s \\ \U0001f600"}

    mail.unschedule("hourly", connection=connection)
    assert mail.get("hourly") is not None
    connection.rollback()
    assert mail.get("hourly") is not None
    mail.unschedule("hourly", connection=connection)
    connection.commit()
    assert mail.get("hourly") is None


def test_a_commit_wakes_a_worker_that_is_not_polling(app, url):
    app.start()
    with closing(connect(url)) as connection:
        app["mail"].once(args={"to": "ada"}, connection=connection)
        connection.commit()
    wait_until(lambda: app.ran == ["ada"], "the run", timeout=30)


def test_the_delay_counts_from_the_call(app, url):
    before = app.now()
    with closing(connect(url)) as connection:
        app["mail"].once(delay="1h", key="k", connection=connection)
        connection.commit()
    after = app.now() + timedelta(seconds=1)
    assert before <= app["mail"].get("k").next_at - timedelta(hours=1) <= after


def test_edits_apply_in_order_and_before_later_direct_ones(app, url):
    mail = app["mail"]
    with closing(connect(url)) as connection:
        mail.once(delay="1h", key="a", args={"to": "first"}, connection=connection)
        mail.once(delay="1h", key="a", args={"to": "second"}, connection=connection)
        mail.once(delay="1h", key="a", args={"to": "third"}, if_exists="keep", connection=connection)
        mail.once(delay="1h", key="b", connection=connection)
        mail.unschedule("b", connection=connection)
        mail.once(delay="1h", key="c", connection=connection)
        connection.commit()
    assert mail.unschedule("c") is True
    assert [(schedule.key, schedule.args) for schedule in app.schedules()] == [("a", {"to": "second"})]


def test_an_unschedule_made_while_workers_were_down_beats_the_due_tick(app, url):
    mail = app["mail"]
    mail.once(key="regretted", args={"to": "nobody"})
    with closing(connect(url)) as connection:
        mail.unschedule("regretted", connection=connection)
        mail.once(args={"to": "ada"}, connection=connection)
        connection.commit()
    with app:
        wait_until(lambda: app.ran, "a run")
    assert app.ran == ["ada"]


def test_each_request_runs_once_while_many_workers_apply_them(app, url, namespace):
    ran = []
    workers = [Scheduler(url, namespace=namespace, poll=0.05) for _ in range(3)]
    for worker in workers:
        worker.job("mail")(lambda to: ran.append(to))
    with ExitStack() as stack, closing(connect(url)) as connection:
        for worker in workers:
            stack.enter_context(worker)
        for number in range(300):
            app["mail"].once(args={"to": str(number)}, connection=connection)
            if number % 7 == 0:
                connection.commit()
        connection.commit()
        wait_until(lambda: len(ran) >= 300 and not keys(app), "all runs")
    assert Counter(ran) == Counter(map(str, range(300)))


@pytest.mark.parametrize("url", ["postgres", "mysql"], indirect=True)
def test_an_open_transaction_does_not_hold_up_the_schedule(app, url):
    job, other = app.job("poll")(lambda: None), app.job("tickets")(lambda: None)
    job.schedule(every("20ms"), key="k")
    other.once(delay="1h")
    with app, closing(connect(url)) as connection, closing(connect(url)) as later:
        job.unschedule("k", connection=connection)
        app["mail"].once(args={"to": "ada"}, connection=later)
        later.commit()
        wait_until(lambda: app.ran and len(app.history("poll", status="succeeded")) >= 3, "ticks")
        other.remove()  # its records lie next to the request
        connection.commit()
        assert job.get("k") is None


def test_a_request_that_cannot_apply_shows_in_the_history(app, url, namespace):
    owner = Scheduler(url, namespace=namespace)
    owner.job("report", every("1h"))(lambda: None)
    with owner, closing(connect(url)) as connection:
        app["report"].schedule(every("1m"), connection=connection)
        connection.commit()
        assert app["report"].get().timetable == every("1h", tz="UTC")
    [run] = app.history("report")
    assert run.status == "failed" and "declared in code" in run.error


@pytest.mark.parametrize("kind", ["session", "connection"])
def test_async_sqlalchemy(app, url, kind):
    async def main():
        engine = create_async_engine(with_driver(url, is_async=True))
        async with AsyncSession(engine) if kind == "session" else engine.connect() as connection:
            with pytest.raises(InvalidValue, match=r"\.aio"):
                app["mail"].once(connection=connection)
            await app["mail"].once.aio(delay="1h", key="dropped", connection=connection)
            await connection.rollback()
            await app["mail"].once.aio(delay="1h", key="kept", connection=connection)
            await connection.commit()
        await engine.dispose()

    asyncio.run(main())
    assert keys(app) == ["kept"]


def test_async_psycopg_and_a_schema_that_the_app_does_not_search(postgres_server, namespace):
    scheduler = Scheduler(f"{postgres_server.url}?schema=Jobs-{namespace}")

    async def main():
        async with await psycopg.AsyncConnection.connect(postgres_server.url) as connection:
            await scheduler["mail"].once.aio(delay="1h", key="kept", connection=connection)

    asyncio.run(main())
    assert keys(scheduler) == ["kept"]
    scheduler.store.close()


DJANGO = """
import sys, django
from urllib.parse import urlsplit
from django.conf import settings
url, namespace = sys.argv[1:]
parts = urlsplit(url)
database = {"ENGINE": "django.db.backends.sqlite3", "NAME": parts.path[1:]}
if parts.hostname:
    database |= {"ENGINE": f"django.db.backends.{parts.scheme}", "HOST": parts.hostname, "PORT": parts.port,
                 "USER": parts.username, "PASSWORD": parts.password or ""}
settings.configure(DATABASES={"default": database})
django.setup()
from django.db import connection, transaction
from tickonce import Scheduler
mail = Scheduler(url, namespace=namespace)["mail"]
with transaction.atomic():
    mail.once(delay="1h", key="kept", connection=connection)
    with transaction.atomic():
        mail.once(delay="1h", key="dropped", connection=connection)
        transaction.set_rollback(True)
"""


def test_django(app, url, namespace):
    if url.startswith("mysql"):
        mysqlclient()  # Django's backend imports it
    subprocess.run([sys.executable, "-c", DJANGO, url, namespace], check=True)
    assert keys(app) == ["kept"]


def test_sqlite_sets_itself_up_under_the_apps_write_lock(tmp_path):
    scheduler = Scheduler(f"sqlite:///{tmp_path / 'app.db'}")
    with closing(sqlite3.connect(tmp_path / "app.db")) as connection:
        connection.execute("CREATE TABLE users (name)")
        connection.execute("INSERT INTO users VALUES ('ada')")
        scheduler["mail"].once(delay="1h", key="kept", connection=connection)
        connection.commit()
    assert keys(scheduler) == ["kept"]
    scheduler.store.close()


def test_a_connection_to_another_database_is_refused(tmp_path):
    scheduler = Scheduler(f"sqlite:///{tmp_path / 'jobs.db'}")
    with closing(sqlite3.connect(tmp_path / "app.db")) as connection, pytest.raises(InvalidValue, match=r"app\.db"):
        scheduler["mail"].once(connection=connection)


def test_what_holds_no_transaction_is_refused(app, url):
    with pytest.raises(InvalidValue, match="Engine, which holds no transaction"):
        app["mail"].once(connection=sqlalchemy.create_engine(with_driver(url)))
    assert keys(app) == []


@pytest.mark.parametrize("other", ["memory://", "redis://127.0.0.1:1", "mongodb://127.0.0.1:1/app"])
def test_other_stores_refuse(other):
    with closing(sqlite3.connect(":memory:")) as connection, pytest.raises(InvalidValue, match="a SQL store"):
        Scheduler(other)["mail"].once(connection=connection)


@pytest.mark.parametrize("url", ["postgres", "mysql"], indirect=True)
@pytest.mark.parametrize("pooled", [False, True])
def test_raw_asyncpg_and_aiomysql(app, url, pooled):
    async def main():
        async with connect_async(url, pooled) as (connection, execute):
            for key, end in (("dropped", "ROLLBACK"), ("kept", "COMMIT")):
                await execute("BEGIN")
                await app["mail"].once.aio(delay="1h", key=key, connection=connection)
                await execute(end)

    asyncio.run(main())
    assert keys(app) == ["kept"]


def test_an_asyncpg_pool_holds_no_transaction(postgres_server):
    async def main():
        async with asyncpg.create_pool(postgres_server.url, min_size=0) as pool:
            await Scheduler(postgres_server.url)["mail"].once.aio(connection=pool)

    with pytest.raises(InvalidValue, match="Pool, which holds no transaction"):
        asyncio.run(main())


def test_a_scoped_async_session_is_the_calling_tasks(app, url):
    async def main():
        engine = create_async_engine(with_driver(url, is_async=True))
        session = async_scoped_session(async_sessionmaker(engine), asyncio.current_task)
        await app["mail"].once.aio(delay="1h", key="kept", connection=session)
        await session.commit()
        await session.remove()
        await engine.dispose()

    asyncio.run(main())
    assert keys(app) == ["kept"]


def test_mysql_sets_itself_up_without_committing_the_apps_transaction(mysql_server):
    database = mysql_server.create_database()
    mysql_server.sql("CREATE TABLE users (name TEXT)", database=database)
    scheduler = Scheduler(mysql_server.url_for(database))
    with closing(scheduler.store), mysql_server.connect(database, charset="latin1") as connection:
        for key, end in (("dropped", connection.rollback), ("kept \u2603", connection.commit)):
            connection.cursor().execute("SELECT * FROM users")
            connection.cursor().execute("INSERT INTO users VALUES ('ada')")
            scheduler["mail"].once(delay="1h", key=key, connection=connection)
            end()
        assert (keys(scheduler), mysql_server.sql("SELECT * FROM users", database=database)) == (
            ["kept \u2603"],
            [("ada",)],
        )
        with mysql_server.connect() as elsewhere, pytest.raises(InvalidValue, match="is to the database app"):
            scheduler["mail"].once(connection=elsewhere)


def test_wait_for_counts_a_request_that_no_worker_has_applied_yet(url, namespace, make, monkeypatch):
    app, ran = make(url, namespace=namespace, poll=0.1), []
    mail = app.job("mail")(lambda: ran.append("mail"))
    report = app.job("report", wait_for=mail)(lambda: ran.append("report"))
    due = report.get(report.once()).next_at
    with closing(connect(url)) as connection:
        mail.once(delay="7d", connection=connection)
        mail.once(at=due, connection=connection)
        connection.commit()
    with monkeypatch.context() as patch:
        patch.setattr(transactions, "drain", lambda *args, **options: False)
        app.start()
        lanes = app.core.namespace.lanes
        wait_until(lambda: ran or any(parse_lane(name).awaits for name in lanes().wakes), "the report to be claimed")
    wait_until(lambda: len(ran) == 2, "both runs")
    assert ran == ["mail", "report"]
