"""`connection=` with what apps wrap around their drivers, and with the settings that they give them."""

import asyncio
from contextlib import ExitStack, closing
from dataclasses import dataclass

import psycopg
import pytest
import sqlalchemy
import sqlmodel
from opentelemetry.instrumentation.dbapi import instrument_connection
from psycopg.rows import class_row
from sqlalchemy.ext.asyncio import AsyncSession, create_async_engine
from sqlalchemy.orm import Session, scoped_session, sessionmaker
from sqlmodel.ext.asyncio.session import AsyncSession as ModelSession

from tests.support.drivers import connect, with_driver
from tests.support.waiting import wait_until
from tickonce import InvalidValue, Run, Scheduler

ORDERS, VISITS = (sqlalchemy.Table(name, sqlalchemy.MetaData()) for name in ("orders", "visits"))

pytestmark = pytest.mark.filterwarnings(r"error:(?s).*session\.exec")  # SQLModel's advice against `execute`


@dataclass
class Order:
    number: int


@pytest.fixture(params=["sqlite", "postgres", "mysql"])
def url(request, tmp_path):
    if request.param == "sqlite":
        return f"sqlite:///{tmp_path / 'app.db'}"
    return request.getfixturevalue(f"{request.param}_server").url


@pytest.fixture
def app(url, namespace):
    scheduler = Scheduler(url, namespace=namespace)
    scheduler.ping()
    yield scheduler
    scheduler.shutdown()


@pytest.fixture
def engine(url):
    with ExitStack() as stack:

        def make(url=url):
            made = sqlalchemy.create_engine(with_driver(url))
            stack.callback(made.dispose)
            return made

        yield make


def assert_joins(app, connection):
    with closing(connection):
        for key, end in (("dropped", connection.rollback), ("kept", connection.commit)):
            app["mail"].once(delay="1h", key=key, args={"to": "it's :x 100%"}, connection=connection)
            end()
    assert [(schedule.key, schedule.args) for schedule in app.schedules()] == [("kept", {"to": "it's :x 100%"})]


def test_a_traced_connection(app, url):
    assert_joins(app, instrument_connection("shop", connect(url), url.partition(":")[0]))


@pytest.mark.parametrize("kind", ["sqlmodel", "scoped", "raw", "one bind", "two binds", "binds beside a default"])
def test_what_an_engine_gives(app, engine, tmp_path, kind):
    ours, other = engine(), engine(f"sqlite:///{tmp_path / 'visits.db'}")
    makers = {
        "sqlmodel": lambda: sqlmodel.Session(ours),
        "scoped": lambda: scoped_session(sessionmaker(ours)),
        "raw": ours.raw_connection,
        "one bind": lambda: Session(binds={ORDERS: ours, VISITS: ours}),
        "two binds": lambda: Session(binds={ORDERS: ours, VISITS: other}),
        "binds beside a default": lambda: Session(other, binds={ORDERS: ours}),
    }
    assert_joins(app, makers[kind]())


@pytest.mark.parametrize("url", ["sqlite"], indirect=True)
def test_two_engines_that_could_both_be_meant_are_refused(app, engine):
    with Session(binds={ORDERS: engine(), VISITS: engine()}) as session:
        with pytest.raises(InvalidValue, match="several engines"):
            app["mail"].once(connection=session)
        assert_joins(app, session.connection(bind_arguments={"mapper": None, "clause": ORDERS}))


@pytest.mark.parametrize("kind", ["sqlmodel", "binds"])
def test_async_sessions(app, url, kind):
    async def main():
        engine = create_async_engine(with_driver(url, is_async=True))
        async with ModelSession(engine) if kind == "sqlmodel" else AsyncSession(binds={ORDERS: engine}) as session:
            for key, end in (("dropped", session.rollback), ("kept", session.commit)):
                await app["mail"].once.aio(delay="1h", key=key, connection=session)
                await end()
        await engine.dispose()

    asyncio.run(main())
    assert [schedule.key for schedule in app.schedules()] == ["kept"]


@pytest.mark.parametrize("url", ["postgres"], indirect=True)
@pytest.mark.parametrize(
    "options",
    [
        {"cursor_factory": psycopg.RawCursor},
        {"cursor_factory": psycopg.ClientCursor},
        {"row_factory": class_row(Order)},
    ],
)
def test_psycopgs_factories(app, url, options):
    assert_joins(app, psycopg.connect(url, **options))

    @app.job("bill")
    def bill(run: Run):
        with psycopg.connect(url, **options) as connection:
            run.complete_in(connection)

    bill.once()
    with app:
        assert wait_until(lambda: [run.status for run in app.history("bill") if run.finished_at], "a run") == [
            "succeeded"
        ]


@pytest.mark.parametrize("url", ["postgres"], indirect=True)
def test_an_async_raw_cursor(app, url):
    async def main():
        async with await psycopg.AsyncConnection.connect(url, cursor_factory=psycopg.AsyncRawCursor) as connection:
            await app["mail"].once.aio(delay="1h", key="kept", connection=connection)

    asyncio.run(main())
    assert app["mail"].get("kept") is not None


@pytest.mark.parametrize("url", ["sqlite"], indirect=True)
def test_sqlites_factories(app, url):
    connection = connect(url)
    connection.row_factory, connection.text_factory = lambda cursor, row: Order(row[0]), bytes
    assert_joins(app, connection)


@pytest.mark.parametrize("url", ["mysql"], indirect=True)
@pytest.mark.parametrize("mode", ["ORACLE", "EMPTY_STRING_IS_NULL", "ANSI,NO_BACKSLASH_ESCAPES", "TRADITIONAL"])
def test_mysqls_modes(app, mysql_server, mode):
    if not mysql_server.is_mariadb and mode in ("ORACLE", "EMPTY_STRING_IS_NULL"):
        pytest.skip("Only MariaDB has that mode.")
    assert_joins(app, mysql_server.connect(sql_mode=mode, use_unicode=False))
