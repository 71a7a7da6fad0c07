"""A store that refuses one record or row for good, or that the app keeps busy."""

import sqlite3
from contextlib import closing
from threading import Event

import psycopg
import psycopg_pool
import pymongo
import pytest
import redis

from tests.support.started import finished
from tests.support.waiting import wait_until
from tickonce import CommandFailed, InvalidValue, Scheduler, SchedulerError, every
from tickonce.stores.contract import Change


def sql(scheduler, script):
    scheduler.ping()
    with closing(sqlite3.connect(scheduler.store.path, timeout=60)) as connection:
        connection.executescript(script)


def refuse(scheduler, what, when):
    sql(scheduler, f"CREATE TRIGGER refuse BEFORE {what} WHEN {when} BEGIN SELECT raise(ABORT, 'not that'); END")


def heard(scheduler):
    errors = []
    scheduler.on(SchedulerError)(lambda event: errors.append(event.message))
    return errors


def test_a_latin1_database_keeps_every_character_of_errors_and_args(postgres_server):
    postgres_server.sql("CREATE DATABASE latin ENCODING 'LATIN1' LOCALE 'C' TEMPLATE template0")
    scheduler = Scheduler(postgres_server.url_for("latin"))
    errors = heard(scheduler)

    @scheduler.job("charge")
    def charge(price):
        raise ValueError(f"{price} is too much")

    scheduler.job("€", every("1s"))(lambda: None)
    scheduler.job("beat", every("50ms"))(lambda: None)
    charge.once(args={"price": "5 € 💸"})
    with scheduler:
        [run] = finished(scheduler, "charge", "failed")
        finished(scheduler, "beat", "succeeded", since=run.finished_at)
    assert run.error.startswith("ValueError: 5 € 💸 is too much") and run.args == {"price": "5 € 💸"}
    assert ["refuses its job '€'" in error for error in errors] == [True]


def test_a_connection_that_cannot_spell_a_request_says_so_and_stays_usable(postgres_server, namespace):
    job = Scheduler(postgres_server.url, namespace=namespace)["charge"]
    with psycopg.connect(postgres_server.url, client_encoding="latin1") as connection:
        with pytest.raises(InvalidValue, match=r"'charge' have '€'.*Use a UTF-8"):
            job.once(key="odd", args={"price": "5 €"}, connection=connection)
        job.once(key="plain", connection=connection)
    assert (job.get("odd"), job.get("plain").key) == (None, "plain")


def test_a_lone_surrogate_in_a_commands_error_is_spelt_out(make):
    def fail():
        raise CommandFailed("no file \udcff")

    scheduler = make()
    scheduler.job("job")(fail).once()
    scheduler.start()
    assert finished(scheduler, "job", "failed")[0].error == "no file \\udcff"


def test_a_row_whose_text_is_refused_is_stored_without_it(make):
    scheduler, calls = make(), []
    refuse(scheduler, "INSERT ON tickonce_history", "NEW.body LIKE '%forbidden%'")

    @scheduler.job("job")
    def job(run):
        calls.append(run.key)
        assert run.key != "7", "forbidden"

    for key in range(20):
        job.once(key=str(key))
    scheduler.start()
    finished(scheduler, "job", "succeeded", 19)
    assert "The store refused this run's error" in finished(scheduler, "job", "failed", key="7")[0].error
    assert len(calls) == 20


def test_a_run_that_cannot_be_recorded_keeps_its_tick_while_the_others_go_on(make):
    scheduler, calls = make(), []
    refuse(scheduler, "INSERT ON tickonce_history", "NEW.key = '7'")
    job = scheduler.job("job")(lambda run: calls.append(run.key))
    for key in range(20):
        job.once(key=str(key))
    scheduler.start()
    finished(scheduler, "job", "succeeded", 19)
    job.once(key="later")
    finished(scheduler, "job", "succeeded", key="later")
    faults = wait_until(lambda: scheduler.workers()[0].faults, "the fault to show")
    assert faults == {"the store refuses to record a run of job 'job'": ("job",)} and not scheduler.worker.healthy
    sql(scheduler, "DROP TRIGGER refuse")
    finished(scheduler, "job", "succeeded", key="7")
    wait_until(lambda: scheduler.worker.healthy, "its health")
    assert len(calls) == 21


def test_a_lane_that_cannot_be_claimed_holds_up_no_other(make):
    scheduler = make()
    errors = heard(scheduler)
    for name in ("a", "refused", "z"):
        scheduler.job(name)(lambda: None).once()
    refuse(scheduler, "UPDATE ON tickonce_records", "NEW.job = 'refused'")
    scheduler.start()
    finished(scheduler, None, "succeeded", 2)
    wait_until(lambda: any("claims for job 'refused'" in error for error in errors), "the report")
    sql(scheduler, "DROP TRIGGER refuse")
    finished(scheduler, "refused", "succeeded")


def test_a_request_that_is_refused_is_kept_and_holds_up_no_other(make):
    scheduler = make()
    errors, job = heard(scheduler), scheduler.job("job")(lambda: None)
    refuse(scheduler, "INSERT ON tickonce_records", "NEW.key = 'refused'")
    with closing(sqlite3.connect(scheduler.store.path)) as connection, connection:
        for key in ("a", "refused", "z"):
            job.once(key=key, connection=connection)
    scheduler.start()
    finished(scheduler, "job", "succeeded", 2)
    wait_until(lambda: any("the store refuses it" in error for error in errors), "the report")
    sql(scheduler, "DROP TRIGGER refuse")
    finished(scheduler, "job", "succeeded", key="refused")


def test_a_request_for_a_locked_schedule_holds_up_no_other(postgres_server, namespace):
    scheduler, locked, commit = Scheduler(postgres_server.url, namespace=namespace), Event(), Event()

    @scheduler.job("job")
    def job(run):
        if run.key == "slow":
            with psycopg.connect(postgres_server.url) as connection:
                run.complete_in(connection)
                locked.set()
                commit.wait(60)

    job.once(key="slow")
    with scheduler:
        assert locked.wait(60)
        with psycopg.connect(postgres_server.url) as connection:
            job.once(delay="1h", key="slow", connection=connection)
            job.once(key="other", connection=connection)
        finished(scheduler, "job", "succeeded", key="other")
        commit.set()
        finished(scheduler, "job", "succeeded", key="slow")
        assert job.get("slow").status == "scheduled"


def nested(depth):
    return [nested(depth - 1)] if depth else 1


def test_args_have_a_depth_limit_and_deeper_stored_ones_are_parked(make):
    scheduler = make()
    job = scheduler.job("job")(lambda body: None)
    job.once(args={"body": nested(99)})
    with pytest.raises(InvalidValue, match="more than 100 deep"):
        job.once(args={"body": nested(100)})
    body = f'{{"next":1,"args":{{"body":{"[" * 20_000}{"]" * 20_000}}}}}'
    scheduler.store.commit("default", "op", [Change("job", "deep", "", body, "job", 1)])
    scheduler.start()
    finished(scheduler, "job", "succeeded")
    wait_until(lambda: [problem.kind for problem in scheduler.problems()] == ["unreadable"], "the problem")
    assert [schedule.status for schedule in scheduler.schedules()] == ["unreadable"]
    assert job.unschedule("deep")


def test_releasing_a_record_that_has_become_unreadable_parks_it(make):
    scheduler = make()
    errors, released = heard(scheduler), []

    @scheduler.job("job")
    def job(run):
        sql(scheduler, "UPDATE tickonce_records SET body = '{\"newer\":1}', version = 'x' WHERE key = 'k'")
        released.append(run.release())

    job.once(key="k")
    scheduler.start()
    wait_until(lambda: released and errors, "the report")
    assert (released, [problem.kind for problem in scheduler.problems()]) == ([False], ["unreadable"])
    wait_until(scheduler.core.worker.table.is_idle, "its lease to be let go")


@pytest.fixture(params=["postgres", "redis", "mongodb"])
def exhaustible(request):
    """The app's own client with one connection, and a function that takes it for the length of a block."""
    server = request.getfixturevalue(f"{request.param}_server")
    if request.param == "postgres":
        with psycopg_pool.ConnectionPool(server.url, min_size=1, max_size=1) as pool:
            yield server.url, pool, pool.connection
    elif request.param == "redis":
        pool = redis.BlockingConnectionPool.from_url(server.url, max_connections=1, timeout=None, socket_timeout=5)
        yield server.url, redis.Redis(connection_pool=pool), lambda: redis.Redis(connection_pool=pool).monitor()
        pool.disconnect()
    else:
        with pymongo.MongoClient(server.url, maxPoolSize=1) as client:
            pool = lambda: client._topology.select_server(pymongo.ReadPreference.PRIMARY, "test").pool  # noqa: E731
            yield server.url, client.get_default_database("tickonce"), lambda: pool().checkout()


def test_the_worker_never_waits_for_a_connection_that_the_app_has(exhaustible, namespace, client_of):
    url, app_client, take_connection = exhaustible
    scheduler, client = Scheduler(app_client, namespace=namespace), client_of(url, namespace=namespace)
    scheduler.job("job")(lambda run: run.save(1))
    with take_connection(), scheduler:
        client["job"].once()
        finished(client, "job", "succeeded")
