"""A store in a database whose schema Alembic looks after."""

from contextlib import closing

import pytest
import sqlalchemy
from alembic.autogenerate import produce_migrations
from alembic.migration import MigrationContext
from alembic.operations import Operations

from tests.support.drivers import with_driver
from tests.support.waiting import wait_until
from tickonce import Scheduler, SchedulerError
from tickonce.contrib.alembic import include_name


@pytest.fixture(params=["sqlite", "postgres", "mysql"])
def url(request, tmp_path):
    if request.param == "sqlite":
        return f"sqlite:///{tmp_path / 'app.db'}"
    server = request.getfixturevalue(f"{request.param}_server")
    return server.url_for(server.create_database())


@pytest.fixture
def connection(url):
    engine = sqlalchemy.create_engine(with_driver(url), isolation_level="AUTOCOMMIT")
    with engine.connect() as connection:
        yield connection
    engine.dispose()


@pytest.fixture
def scheduler(url):
    scheduler = Scheduler(url, lease=3)
    scheduler.losses = []
    scheduler.on(SchedulerError)(lambda event: "Alembic" in event.message and scheduler.losses.append(event.message))
    scheduler["mail"].once(delay="1h", key="kept")
    with closing(scheduler.store):
        yield scheduler


def proposed(connection, **options):
    context = MigrationContext.configure(connection, opts=options)
    return produce_migrations(context, sqlalchemy.MetaData()).upgrade_ops


def drop_as_proposed(connection):
    operations = Operations(MigrationContext.configure(connection))
    for step in proposed(connection).ops:
        if connection.dialect.name == "postgresql" and not hasattr(step, "ops"):
            connection.exec_driver_sql(f"DROP TABLE {step.table_name} CASCADE")  # without it, PostgreSQL refuses
        elif not hasattr(step, "ops"):
            operations.invoke(step)


def test_the_filter_spares_our_tables_and_no_others(scheduler, connection):
    connection.exec_driver_sql("CREATE TABLE obsolete (id INTEGER)")
    assert [(kind, table.name) for kind, table in proposed(connection, include_name=include_name).as_diffs()] == [
        ("remove_table", "obsolete")
    ]
    assert not [sentence for sentence in scheduler.store.inspect() if "dropped" in sentence]


def test_a_loss_between_two_deploys_is_reported_by_the_next_worker(scheduler, connection, url):
    scheduler.store.close()
    drop_as_proposed(connection)
    # On MySQL nothing outlasts the tables, so the loss is noticed by a process that has seen them.
    with closing((web := scheduler if url.startswith("mysql") else Scheduler(url)).store):
        assert web["mail"].get("kept") is None  # it is not a worker that sets the tables up again
    with scheduler:
        [report] = wait_until(lambda: scheduler.losses, "the report")
    assert "had been dropped" in report and "tickonce.contrib.alembic" in report


@pytest.mark.parametrize("url", ["mysql"], indirect=True)
def test_a_loss_that_no_process_has_outlived_is_logged_on_mysql(caplog, scheduler, connection, url):
    connection.exec_driver_sql("CREATE TABLE alembic_version (version_num VARCHAR(32))")
    drop_as_proposed(connection)
    for _ in range(2):
        with closing((web := Scheduler(url)).store):
            assert web["mail"].get("kept") is None
    [line] = [line for record in caplog.get_records("setup") + caplog.records if "Alembic" in (line := record.message)]
    assert "has dropped them" in line and "tickonce.contrib.alembic" in line


def test_a_loss_under_a_running_worker_is_reported(scheduler, connection):
    with scheduler:
        wait_until(scheduler.workers, "the worker")
        if connection.dialect.name == "sqlite":
            connection.exec_driver_sql("BEGIN IMMEDIATE")
            drop_as_proposed(connection)
            connection.exec_driver_sql("COMMIT")
        else:
            connection.exec_driver_sql("DROP TABLE tickonce_records CASCADE")
        wait_until(lambda: scheduler.losses, "the report")


@pytest.mark.parametrize("witness", ["client", "worker"])
def test_a_loss_is_reported_although_a_new_process_sets_the_tables_up_again(scheduler, connection, url, witness):
    """The process that knew the old tables may not create any, so it never gets there first."""
    with closing(scheduler.store.opener()()) as store:
        old = Scheduler(store)
        old.on(SchedulerError)(lambda event: "Alembic" in event.message and scheduler.losses.append(event.message))
        assert old["mail"].get("kept") is not None
        drop_as_proposed(connection)
        with closing((new := Scheduler(url)).store):
            assert new["mail"].get("kept") is None
        if witness == "worker":
            with old:
                wait_until(lambda: scheduler.losses, "the report")
        else:
            assert old["mail"].get("kept") is None
        with closing(Scheduler(url).store) as later:
            assert len([sentence for sentence in later.inspect() if "had been dropped" in sentence]) == 1
