"""How the PostgreSQL store is addressed, set up and refused."""

import asyncio
import subprocess
import sys
from contextlib import closing
from urllib.parse import quote

import psycopg
import psycopg_pool
import pytest
from psycopg.rows import dict_row

from tests.servers.base import HOST, free_port
from tests.servers.postgres import PASSWORD, PgBouncer, program
from tests.support.postgres import claim, create, driver, everything_in, opened, run_one, unique  # noqa: F401
from tickonce import Scheduler
from tickonce.errors import ConfigurationError, IncompatibleStore, StoreError, StoreUnavailable
from tickonce.stores import open_store
from tickonce.stores.postgres import PostgresStore
from tickonce.stores.postgres.url import respell

SERIALIZABLE = "options=-c%20default_transaction_isolation%3Dserializable"


@pytest.fixture
def schema():
    return unique()


@pytest.fixture
def plain_role(postgres_server):
    """The name and URL of a role that may create nothing."""
    role = unique()
    postgres_server.sql(f"CREATE ROLE {role} LOGIN PASSWORD 'plain-s3cret'")
    return role, postgres_server.url_for(user=role, password="plain-s3cret")


@pytest.mark.parametrize(
    ("scheme", "query"),
    [
        ("postgres", ""),
        ("postgresql+psycopg", "?options=-c+statement_timeout%3D60000"),
        ("postgresql+psycopg2", "?sslmode=disable"),
        ("postgresql+asyncpg", "?ssl=prefer&prepared_statement_cache_size=0"),
        ("postgis", "?supa=base-pooler.x&pgbouncer=true"),
        ("postgresql", "?connection_limit=5&pool_timeout=2&sslaccept=accept_invalid_certs"),
        ("postgresql", f"?client_encoding=latin1&{SERIALIZABLE}"),
    ],
)
def test_url_spellings(postgres_server, scheme, query):
    store = open_store(postgres_server.url.replace("postgresql", scheme, 1) + query)
    run_one(store)
    store.close()


@pytest.mark.parametrize(
    "url",
    [
        "postgresql://app:hunter@2secret@127.0.0.1/db",
        "postgresql://app:hunter/2secret@127.0.0.1/db",
        "postgresql://app:hunter%zz2secret@127.0.0.1/db",
        "postgresql://app:hunter2secret@127.0.0.1/db?no_such_option=1",
    ],
)
def test_a_malformed_url_is_refused_without_its_password(url):
    with pytest.raises(ConfigurationError, match="is not a PostgreSQL URL") as caught:
        PostgresStore(url)
    assert "hunter" not in everything_in(caught.value)
    assert "2secret" not in everything_in(caught.value)


@pytest.mark.parametrize("name", ["", 'a"b', "a$$b", "x" * 64, 7])
def test_a_bad_schema_name_is_refused(name):
    with pytest.raises(ConfigurationError, match="cannot name a schema"):
        PostgresStore("postgresql://127.0.0.1/db", schema=name)


def test_schemas_share_nothing(postgres_server, schema, namespace):
    name = f"My-{schema}"
    with (
        opened(postgres_server.url, schema=name) as by_argument,
        opened(f"{postgres_server.url}?schema={name}") as by_url,
        opened(postgres_server.url) as default,
    ):
        create(by_argument, namespace, "a")
        assert claim(default, namespace) == []
        assert [record.key for record in claim(by_url, namespace)] == ["a"]
    assert postgres_server.sql(f'SELECT key FROM "{name}".tickonce_records') == [("a",)]


def test_a_schema_put_earlier_on_the_search_path_does_not_split_the_store(postgres_server, schema, namespace):
    with opened(f"{postgres_server.url}?options=-csearch_path%3D{schema},public") as store:
        create(store, namespace, "a")
        postgres_server.sql(f"CREATE SCHEMA {schema}")
        store.migrate()
        assert len(claim(store, namespace)) == 1


@pytest.mark.parametrize("query", ["", f"?{SERIALIZABLE}"])
def test_eight_processes_set_up_an_empty_database_at_once(postgres_server, query):
    url = postgres_server.url_for(postgres_server.create_database())
    script = """
import os, sys
from tickonce.stores import Change, PostgresStore
store = PostgresStore(sys.argv[1])
gate, opener = os.pipe()
children = []
for _ in range(8):
    if not (child := os.fork()):
        os.close(opener)
        os.read(gate, 1)
        store.commit("app", f"op-{os.getpid()}", [Change("job", "", "", "body")])
        sys.exit()
    children.append(child)
os.close(opener)
sys.exit(any([os.waitpid(child, 0)[1] for child in children]))
"""
    subprocess.run([sys.executable, "-c", script, url + query], check=True)
    counts = "SELECT (SELECT count(*) FROM tickonce_records), (SELECT count(*) FROM tickonce_receipts)"
    assert postgres_server.sql(counts, url=url) == [(1, 8)]


@pytest.mark.parametrize("how", ["migrate", "psql", "transaction"])
def test_a_role_without_ddl_works_once_another_has_migrated(postgres_server, plain_role, schema, how):
    role, url = plain_role
    with opened(url, schema=schema) as store:
        with pytest.raises(StoreError, match="tickonce migrate") as caught:
            store.now()
        assert not isinstance(caught.value, StoreUnavailable)

        if how == "migrate":
            with opened(postgres_server.url, schema=schema) as owner:
                owner.migrate()
        elif how == "psql":
            command = [program("psql"), "-Xq", "-v", "ON_ERROR_STOP=1", postgres_server.url]
            subprocess.run(command, input=store.migration_sql() * 2, text=True, check=True)
        else:
            with psycopg.connect(postgres_server.url) as connection:
                path = connection.execute("SHOW search_path").fetchone()
                connection.execute(store.migration_sql(), ())
                assert connection.execute("SHOW search_path").fetchone() == path
        with pytest.raises(StoreError, match="grant this role USAGE"):
            store.now()

        postgres_server.sql(f"GRANT USAGE ON SCHEMA {schema} TO {role}")
        postgres_server.sql(f"GRANT SELECT, INSERT, UPDATE, DELETE ON ALL TABLES IN SCHEMA {schema} TO {role}")
        run_one(store)
        store.migrate()


def test_a_newer_format_is_refused_and_left_alone(postgres_server, schema):
    with opened(postgres_server.url, schema=schema) as store:
        once = Scheduler(store)["job"].once
        once()
        postgres_server.sql(f"INSERT INTO {schema}.tickonce_format VALUES (99)")
        for call in (once, store.now, store.migrate, lambda: store.subscribe("app")):
            with pytest.raises(IncompatibleStore, match=r"format 99.*Upgrade tickonce"):
                call()
    assert postgres_server.sql(f"SELECT version FROM {schema}.tickonce_format ORDER BY 1") == [(1,), (99,)]


@pytest.mark.parametrize(
    "loss", ["DROP SCHEMA {} CASCADE", "DROP TABLE {}.tickonce_records CASCADE", "TRUNCATE {}.tickonce_format"]
)
def test_it_sets_up_again_after_a_loss(postgres_server, schema, loss):
    with opened(postgres_server.url, schema=schema) as store:
        run_one(store)
        postgres_server.sql(loss.format(schema))
        run_one(store)


def test_it_works_in_a_database_that_is_published_for_replication(postgres_server):
    url = postgres_server.url_for(postgres_server.create_database())
    postgres_server.sql("CREATE PUBLICATION everything FOR ALL TABLES", url=url)
    with opened(url) as store:
        run_one(store)
        assert store.purge("app", None, 10) == 0


def test_refused_logins_need_a_person_and_show_no_password(postgres_server):
    for url, cause in [
        (postgres_server.url_for(password="wrong-s3cret"), "password authentication failed"),
        (postgres_server.url_for("absent"), 'database "absent" does not exist'),
    ]:
        with pytest.raises(StoreError, match=cause) as caught:
            PostgresStore(url).now()
        assert not isinstance(caught.value, StoreUnavailable)
        assert "s3cret" not in everything_in(caught.value)


def test_an_unreachable_server_is_named_without_its_password():
    port = free_port()
    store = PostgresStore(f"postgresql://app:{PASSWORD}@{HOST}:{port}/db")
    for call in (store.now, store.migrate, lambda: store.subscribe("app")):
        with pytest.raises(StoreUnavailable, match=f"{HOST}:{port}") as caught:
            call()
        assert PASSWORD not in everything_in(caught.value) + repr(store)


def test_risky_settings_are_reported(postgres_server):
    with (
        opened(postgres_server.url) as safe,
        opened(f"{postgres_server.url}?options=-csynchronous_commit%3Doff") as risky,
    ):
        assert safe.inspect() == []
        [sentence] = risky.inspect()
    assert "synchronous_commit = off" in sentence


@pytest.mark.parametrize("autocommit", [False, True])
def test_the_apps_pool_is_used_and_left_as_found(postgres_server, namespace, autocommit):
    options = {"autocommit": autocommit, "row_factory": dict_row, "prepare_threshold": 0, "client_encoding": "latin1"}
    state = "SELECT pg_backend_pid(), array_agg(setting ORDER BY name) FROM pg_settings WHERE source <> 'default'"
    with psycopg_pool.ConnectionPool(postgres_server.url, kwargs=options, min_size=1, max_size=1) as pool:
        with pool.connection() as connection:
            before = connection.execute(state).fetchone()
        with opened(pool) as store:
            hints = store.subscribe(namespace)  # must not take the pool's only connection
            create(store, namespace, "a", lane="☃")
            assert hints.wait(30) == {"☃": 1}
            hints.close()
            run_one(store)
        assert pool.get_stats()["requests_num"] > 5
        with pool.connection() as connection:
            assert connection.execute(state).fetchone() == before
            assert (connection.autocommit, connection.prepare_threshold) == (autocommit, 0)


def test_other_clients_are_refused(postgres_server):
    async def async_clients():
        async with await psycopg.AsyncConnection.connect(postgres_server.url) as connection:
            return [connection, psycopg_pool.AsyncConnectionPool(postgres_server.url, open=False)]

    with psycopg.connect(postgres_server.url) as single:
        for client in [single, *asyncio.run(async_clients())]:
            with pytest.raises(ConfigurationError, match=rf"{type(client).__name__}\. Pass a URL") as caught:
                open_store(client)
            assert PASSWORD not in everything_in(caught.value)


@pytest.mark.parametrize(
    "option",
    [
        "sslmode=maybe",
        "target_session_attrs=best",
        "keepalives_idle=often",
        "options=-c%20no_such_setting%3D1",
        "options=-c%20statement_timeout%3Dlong",
    ],
)
def test_a_bad_option_is_not_taken_for_an_outage(postgres_server, option):
    with pytest.raises(ConfigurationError, match="an option that cannot be used") as caught:
        PostgresStore(f"{postgres_server.url}?{option}").now()
    assert PASSWORD not in everything_in(caught.value)


@pytest.mark.parametrize("option", ["sslaccept=strict&sslmode=prefer", "ssl=true", "sslmode=no-verify"])
def test_another_librarys_demand_for_tls_is_kept(postgres_server, option):
    with pytest.raises(StoreError, match="does not support SSL"):
        PostgresStore(f"{postgres_server.url}?{option}").now()


def test_a_role_that_may_not_see_subscriptions_is_served(postgres_server, plain_role):
    role, database = plain_role[0], postgres_server.create_database()
    postgres_server.sql(f"ALTER DATABASE {database} OWNER TO {role}")
    hide = "REVOKE SELECT ON pg_subscription_rel, pg_stat_subscription FROM PUBLIC"
    postgres_server.sql(hide, url=postgres_server.url_for(database))
    with opened(postgres_server.url_for(database, role, "plain-s3cret")) as store:
        run_one(store)


def test_prismas_sslcert_is_the_authoritys():
    url, _ = respell("postgresql://db/app?sslcert=ca.pem&sslaccept=strict")
    assert "sslrootcert=ca.pem" in url and "sslcert" not in url


def test_the_helper_gets_the_tls_settings_that_the_pools_class_adds(postgres_server):
    class Careful(psycopg.Connection):
        @classmethod
        def connect(cls, *args, **options):
            return super().connect(*args, **options, ssl_min_protocol_version="TLSv1.3")

    with psycopg_pool.ConnectionPool(postgres_server.url, connection_class=Careful, min_size=1, open=False) as pool:
        with opened(pool) as store, closing(store.opener()()) as helpers:
            run_one(helpers)
        assert "ssl_min_protocol_version=TLSv1.3" in repr(helpers)


def test_a_role_is_taken_behind_pgbouncer_and_left_on_no_session(postgres_server, plain_role, schema, namespace):
    role, _ = plain_role
    postgres_server.sql(f"CREATE SCHEMA {schema} AUTHORIZATION {role}")
    with (
        PgBouncer(postgres_server, pool_size=1) as bouncer,
        opened(f"{bouncer.url}?role={role}&schema={schema}") as store,
    ):
        run_one(store)
        assert bouncer.sql("SELECT current_user") == [("postgres",)]
        assert bouncer.sql("SELECT DISTINCT tableowner FROM pg_tables WHERE schemaname = %s", [schema]) == [(role,)]
        postgres_server.sql(f"REVOKE ALL ON {schema}.tickonce_format FROM {role}")
        with pytest.raises(StoreError, match="permission denied"):
            store.now()


def test_a_login_that_inherits_nothing_works_through_its_role(postgres_server, plain_role, schema):
    (login, url), owner = plain_role, f'"the {unique()}\'s"'
    postgres_server.sql(
        f"ALTER ROLE {login} NOINHERIT; CREATE ROLE {owner}; CREATE SCHEMA {schema} AUTHORIZATION {owner}"
    )
    with opened(f"{url}?role={quote(owner[1:-1])}", schema=schema) as store:
        with pytest.raises(StoreError, match=r"Cannot log in.*permission denied to set role"):
            store.now()
        postgres_server.sql(f"GRANT {owner} TO {login}")
        run_one(store)
