"""The PostgreSQL store on psycopg2, with several hosts, and on a server that ends idle sessions."""

from contextlib import ExitStack, closing

import pytest

from tests.servers.base import HOST, free_port
from tests.servers.postgres import PASSWORD, USER, PostgresReplica, PostgresServer
from tests.servers.proxy import Proxy
from tests.support.postgres import claim, create, driver, everything_in, opened, run_one, sessions  # noqa: F401
from tests.support.waiting import wait_until
from tickonce import Scheduler, SchedulerError, StoreUnavailable
from tickonce.stores import pool


@pytest.fixture(scope="module")
def primary():
    with PostgresServer(fsync="off") as server:
        yield server


def url_of(*ports):
    return f"postgresql://{USER}:{PASSWORD}@{','.join(f'{HOST}:{port}' for port in ports)}/postgres?connect_timeout=2"


def test_a_silent_host_has_its_own_deadline_and_is_not_asked_again(primary, monkeypatch):
    with Proxy(primary.port) as silent, opened(url_of(silent.port, primary.port)) as store:
        with opened(primary.url) as direct:
            direct.migrate()
        silent.black_hole()
        monkeypatch.setattr(pool, "TIMEOUT", 1.9)  # less than the silent host takes
        store.now()
        monkeypatch.setattr(pool, "TIMEOUT", 10)
        store.close()
        run_one(store)
        assert silent.connections == 1


@pytest.mark.parametrize("query", ["host={0}:{1}&host={0}:{2}", "host={0}&host={0}&port={1}&port={2}"])
def test_sqlalchemys_lists_of_hosts(primary, query):
    with opened(f"postgresql://{USER}:{PASSWORD}@/postgres?{query.format(HOST, free_port(), primary.port)}") as store:
        run_one(store)


def test_the_primary_is_found_behind_a_standby_and_followed_through_a_failover(namespace):
    with ExitStack() as stack:
        first = stack.enter_context(PostgresServer(fsync="off"))
        second = stack.enter_context(PostgresReplica(first))
        store = stack.enter_context(opened(url_of(second.port, first.port)))
        create(store, namespace, "a")
        first.stop()  # which first sends the standby all that it has
        with pytest.raises(StoreUnavailable, match=r"no host is a primary.*read-only") as caught:
            store.now()
        assert PASSWORD not in everything_in(caught.value)
        second.promote()
        assert [record.key for record in claim(store, namespace)] == ["a"]


def test_a_server_that_ends_idle_sessions_causes_no_error(postgres_server, namespace):
    url = f"{postgres_server.url}?application_name={namespace}&options=-cidle_session_timeout%3D300"
    scheduler, errors, ran = Scheduler(url, namespace=namespace, poll=60), [], []
    scheduler.on(SchedulerError)(lambda event: "fsync" in event.message or errors.append(event.message))
    scheduler.job("job")(lambda: ran.append(1))

    def only_listens():
        listening = "query LIKE '%%LISTEN%%' AND state_change < now() - interval '0.5 s'"
        return sessions(postgres_server, namespace, listening) == sessions(postgres_server, namespace) == 1

    with scheduler, closing((client := Scheduler(postgres_server.url, namespace=namespace)).store):
        for count in (1, 2):
            wait_until(only_listens, "all but the listener to be ended")
            client["job"].once()
            wait_until(lambda count=count: len(ran) == count, "the hint to start the run", 30)
    assert errors == []
