"""How the MySQL store is addressed, set up and refused."""

import subprocess
import sys
from contextlib import closing
from urllib.parse import quote

import pytest

from tests.servers.base import HOST, free_port
from tests.servers.mysql import PASSWORD, USER, MySQLServer
from tests.servers.redis import make_certificate
from tests.support.postgres import claim, create, everything_in, run_one, unique
from tests.support.waiting import wait_until
from tickonce import ConfigurationError, IncompatibleStore, StoreError, StoreUnavailable
from tickonce.stores import ABSENT, Change, Row, Want, open_store
from tickonce.stores.mysql.script import Script, queries


def opened(url, **options):
    return closing(open_store(url, **options))


def refusal(call, match):
    with pytest.raises(StoreError, match=match) as caught:
        call()
    assert not isinstance(caught.value, StoreUnavailable)
    assert "s3cret" not in everything_in(caught.value)


@pytest.fixture
def database(mysql_server):
    return mysql_server.create_database()


@pytest.fixture(scope="module")
def strict_server(tmp_path_factory):
    """It speaks TLS, and its defaults are as far from the store's needs as they can be."""
    certificate, key = make_certificate(tmp_path_factory.mktemp("tls"))
    settings = {"transaction_isolation": "SERIALIZABLE", "sql_mode": "ANSI", "autocommit": 0, "wait_timeout": 1}
    settings |= {"character_set_server": "latin1", "default_storage_engine": "MyISAM", "default_time_zone": "+05:30"}
    settings |= {"max_allowed_packet": "1M", "innodb_flush_log_at_trx_commit": 2, "log_bin": "log", "sync_binlog": 1}
    with MySQLServer(ssl_cert=certificate, ssl_key=key, **settings) as server:
        server.certificate = certificate
        yield server


@pytest.mark.parametrize(
    "spelling",
    [
        "mariadb://{login}@{place}/app",
        "mysql+pymysql://{login}@{place}/app?charset=latin1&read_timeout=1",
        "mysql+mysqldb://{login}@/app?unix_socket={socket}",
        "mysql2://{login}@{place}/app?reconnect=true&ssl-mode=disabled&connection_limit=3",
        "mysql://?read_default_file={file}",
    ],
)
def test_url_spellings(mysql_server, tmp_path, spelling):
    file, port = tmp_path / "my.cnf", mysql_server.port
    file.write_text(f"[client]\nhost={HOST}\nport={port}\nuser={USER}\npassword={PASSWORD}\ndatabase=app\n")
    parts = {"login": f"{USER}:{PASSWORD}", "place": f"{HOST}:{port}", "socket": mysql_server.socket_path, "file": file}
    with opened(spelling.format(**parts)) as store:
        run_one(store)


def test_the_servers_defaults_do_not_matter(strict_server, mysql_server):
    with opened(strict_server.url) as store, opened(mysql_server.url) as usual:
        run_one(store)
        assert usual.now() <= store.now() <= usual.now()
        assert usual.inspect() == []
        [sentence] = store.inspect()
    assert "innodb_flush_log_at_trx_commit = 2" in sentence


def test_a_request_that_is_too_large_is_refused_and_not_taken_for_an_outage(strict_server, namespace):
    with opened(strict_server.url) as store:
        refusal(lambda: create(store, namespace, "a", body="x" * 2**20), "max_allowed_packet")
        create(store, namespace, "a", "b", "c", body="x" * 300_000)
        create(store, namespace, "d", body="x" * 300_000)
        assert len(claim(store, namespace)) == 4  # an answer may be larger


def test_tls(strict_server, tmp_path):
    url, (stranger, _) = strict_server.url, make_certificate(tmp_path)
    for query in (f"ssl_ca={strict_server.certificate}", "ssl-mode=REQUIRED"):
        with opened(f"{url}?{query}") as store:
            run_one(store)
    for query in (f"ssl_ca={stranger}", "ssl_mode=VERIFY_CA", "sslaccept=strict"):
        refusal(open_store(f"{url}?{query}").now, "CERTIFICATE_VERIFY_FAILED")
    with pytest.raises(ConfigurationError, match="Check its ssl_ca"):
        open_store(f"{url}?ssl_ca={tmp_path}/absent").now()


@pytest.mark.parametrize("demand", ["ssl-verify-server-cert", "ssl-mode=VERIFY_IDENTITY"])
def test_an_option_files_demand_to_verify_the_server_holds_for_the_helper_too(strict_server, tmp_path, demand):
    (file := tmp_path / "my.cnf").write_text(f"[client]\n{demand}\n")
    with opened(f"{strict_server.url}?read_default_file={file}") as store:
        refusal(store.now, "CERTIFICATE_VERIFY_FAILED")
        refusal(store.opener()().now, "CERTIFICATE_VERIFY_FAILED")
        file.write_text(f"[client]\n{demand}\nssl-ca={strict_server.certificate}\n")
        run_one(store)


def test_a_server_without_tls_is_refused_if_the_url_asks_for_it(mysql_server):
    refusal(open_store(f"{mysql_server.url}?ssl=true").now, "SSL is required|asks for TLS")


def test_a_password_may_hold_any_character(mysql_server, database):
    password = "p@ss/w:rd?#%41 &\u00e9\u2603+'\""
    mysql_server.sql(f"CREATE USER {database} IDENTIFIED BY %s", [password])
    mysql_server.sql(f"GRANT ALL ON {database}.* TO {database}")
    with opened(mysql_server.url_for(database, database, password)) as store:
        run_one(store)
        assert quote(password, safe="") not in repr(store)


def test_refused_logins_need_a_person_and_an_absent_server_does_not(mysql_server):
    refusal(open_store(mysql_server.url_for(password="wrong-s3cret")).now, "Cannot log in.*Access denied")
    refusal(open_store(mysql_server.url_for("absent")).now, "Unknown database 'absent'")
    with pytest.raises(StoreUnavailable, match=HOST) as caught:
        open_store(f"mysql://app:{PASSWORD}@{HOST}:{free_port()}/app").now()
    assert PASSWORD not in everything_in(caught.value)


def test_eight_processes_set_up_an_empty_database_at_once(mysql_server, database):
    script = """
import os, sys
from tickonce.stores import Change, MySQLStore
store = MySQLStore(sys.argv[1])
gate, opener = os.pipe()
for _ in range(8):
    if not os.fork():
        os.close(opener)
        os.read(gate, 1)
        store.commit("app", f"op-{os.getpid()}", [Change("job", "", "", "body")])
        sys.exit()
os.close(opener)
sys.exit(any([os.wait()[1] for _ in range(8)]))
"""
    subprocess.run([sys.executable, "-c", script, mysql_server.url_for(database)], check=True)
    counts = "SELECT count(*), (SELECT count(*) FROM tickonce_receipts) FROM tickonce_records WHERE namespace = 'app'"
    assert mysql_server.sql(counts, database=database) == [(1, 8)]


@pytest.mark.parametrize("how", ["migrate", "sql"])
def test_a_user_without_ddl_works_once_another_has_migrated(mysql_server, database, how):
    mysql_server.sql(f"CREATE USER {database} IDENTIFIED BY 'plain-s3cret'")
    mysql_server.sql(f"GRANT SELECT, INSERT, UPDATE, DELETE ON {database}.* TO {database}")
    with opened(mysql_server.url_for(database, database, "plain-s3cret")) as store:
        refusal(store.now, "tickonce migrate")
        if how == "migrate":
            with opened(mysql_server.url_for(database)) as owner:
                owner.migrate()
        else:
            for statement in (store.migration_sql() * 2).strip().split(";\n"):
                mysql_server.sql(statement, database=database)
        run_one(store)
        store.migrate()


def test_a_user_who_may_only_read_goes_on_after_the_tables_are_created_again(mysql_server, database):
    mysql_server.sql(f"CREATE USER {database} IDENTIFIED BY 'plain-s3cret'")
    mysql_server.sql(f"GRANT SELECT ON {database}.* TO {database}")
    reading = mysql_server.url_for(database, database, "plain-s3cret")
    with opened(mysql_server.url_for(database)) as owner, opened(reading) as reader:
        create(owner, "app", "a")
        assert len(reader.scan("app", "job", limit=9)) == 1
        mysql_server.sql("DROP TABLE tickonce_records", database=database)
        for statement in owner.migration_sql().strip().split(";\n"):
            mysql_server.sql(statement, database=database)
        assert reader.scan("app", "job", limit=9) == []
        assert "had been dropped" in str(owner.inspect())


def test_a_reader_sets_nothing_up(mysql_server, database):
    refusal(open_store(mysql_server.url_for(database), create=False).now, "has no tickonce tables")
    assert mysql_server.sql("SHOW TABLES", database=database) == []


def test_a_newer_format_is_refused_and_left_alone(mysql_server, database):
    with opened(mysql_server.url_for(database)) as store:
        store.now()
        mysql_server.sql("UPDATE tickonce_format SET version = 99", database=database)
        for call in (store.now, store.migrate, lambda: create(store, "app", "a")):
            with pytest.raises(IncompatibleStore, match=r"format 99.*Upgrade tickonce"):
                call()
    assert mysql_server.sql("SELECT count(*) FROM tickonce_records WHERE namespace = 'app'", database=database) == [
        (0,)
    ]


def test_a_replica_is_refused_even_to_a_user_who_could_write_to_it(strict_server, namespace):
    with opened(strict_server.url) as store:
        store.now()
        strict_server.sql("SET GLOBAL read_only = 1")
        try:
            for _ in ("on the open connection", "on a new one"):
                refusal(lambda: create(store, namespace, "a"), "read-only.*Connect to the primary")
        finally:
            strict_server.sql("SET GLOBAL read_only = 0")
        create(store, namespace, "a")


def follow(server, source):
    [(log, position, *_)] = source.sql("SHOW MASTER STATUS")
    login = "master_host = %s, master_port = %s, master_user = %s, master_password = %s"
    start = f"master_log_file = '{log}', master_log_pos = {position}"
    server.sql(f"CHANGE MASTER TO {login}, {start}", [HOST, source.port, USER, PASSWORD])
    server.sql("START SLAVE")
    wait_until(lambda: server.sql("SHOW STATUS LIKE 'Slave_running'")[0][1] == "ON", "replication")


def test_a_replica_that_takes_writes_is_refused_unless_it_leaves_our_tables_out(strict_server):
    if not strict_server.is_mariadb:
        pytest.skip("MySQL does not tell an ordinary user whether it replicates.")
    with MySQLServer(server_id=2) as replica, opened(replica.url) as store:
        for ignored in ("", "app.tickonce%"):
            replica.sql("STOP SLAVE")
            replica.sql("SET GLOBAL replicate_wild_ignore_table = %s", [ignored])
            follow(replica, strict_server)
            if ignored:
                run_one(store)
            else:
                refusal(store.now, "a replica that takes writes")


def test_a_primary_that_follows_its_standby_is_used_while_the_standby_does_not_follow_it(strict_server):
    if not strict_server.is_mariadb:
        pytest.skip("MySQL does not tell an ordinary user whether it replicates.")
    with MySQLServer(server_id=2, log_bin="log") as primary, opened(primary.url) as store:
        follow(primary, strict_server)
        primary.create_database()  # any write of the app's
        run_one(store)


def test_a_session_that_a_proxy_has_swapped_is_refused(mysql_server, namespace, monkeypatch):
    monkeypatch.setitem(queries(), "swap", "SET @is_our_session = NULL")
    with opened(mysql_server.url) as store:
        store._link.run(Script().add("swap"))
        refusal(lambda: create(store, namespace, "a"), "proxy that shares sessions")
        assert store.scan(namespace, "job", limit=1) == []


def test_a_run_makes_no_temporary_table_on_disk(mysql_server, namespace, monkeypatch):
    monkeypatch.setitem(queries(), "on_disk", "SHOW SESSION STATUS LIKE 'Created_tmp_disk_tables'")
    with opened(mysql_server.url) as store:
        before = store._link.rows(Script().add("on_disk"))
        create(store, namespace, "a", "b", body="x" * 5000)
        wants = [Want("lane", 9, "m" * 600), Want("other", 9, "mark")]
        first, second = store.claim(namespace, op := unique(), wants, 60_000, ABSENT).records
        store.claim(namespace, op, wants, 60_000, ABSENT, replay=True)
        store.renew(namespace, [("job", first.key, first.token)], 60_000)
        row, child = Row("job", "a", "succeeded", 1, 1, 1, "row"), Change("job", "child", ABSENT, "new", "lane", 1)
        edit = Change("job", first.key, op, "new", "lane", 1, release=True, rows=[row], spawn=[child])
        assert not store.commit(namespace, unique(), [edit, Change("job", second.key, op, None)]).conflicts
        store.lanes(namespace)
        store.read(namespace, [("job", "a")])
        store.peek(namespace, ["lane", "other"], 2)
        store.count(namespace, {"lane": 9, "other": 9}, 2)
        store.latest(namespace, ["job"], ["succeeded", "failed"], 2)
        assert store._link.rows(Script().add("on_disk")) == before


def test_the_view_of_the_last_release_is_dropped_or_else_reported(mysql_server, database):
    mysql_server.sql(f"CREATE USER {database} IDENTIFIED BY 'plain-s3cret'")
    mysql_server.sql(f"GRANT SELECT, INSERT, UPDATE, DELETE, CREATE ON {database}.* TO {database}")
    with opened(mysql_server.url_for(database, database, "plain-s3cret")) as store:
        store.now()
        for how in ("migrate", "sql"):
            store.close()
            mysql_server.sql("CREATE VIEW tickonce_installed AS SELECT 1 AS installed", database=database)
            with opened(mysql_server.url_for(database, database, "plain-s3cret")) as plain:
                [sentence] = plain.inspect()
            assert "tickonce_installed" in sentence and "tickonce migrate" in sentence
            if how == "migrate":
                with opened(mysql_server.url_for(database)) as owner:
                    owner.migrate()
            else:
                for statement in store.migration_sql().strip().split(";\n"):
                    mysql_server.sql(statement, database=database)
            assert store.inspect() == []


def test_changes_that_go_together_are_applied_whole_or_not_at_all(mysql_server, namespace):
    with opened(mysql_server.url) as store:
        version, op = create(store, namespace, "old"), unique()
        changes = [Change("job", "new", ABSENT, "", "lane", 1), Change("job", "old", version, None)]
        assert not store.commit_together(namespace, unique(), [*changes, Change("job", "gone", version, None)])
        assert [record.key for record in store.scan(namespace, "job", limit=9)] == ["old"]
        assert store.commit_together(namespace, op, changes)
        assert store.commit_together(namespace, op, changes, replay=True)
        assert [record.key for record in store.scan(namespace, "job", limit=9)] == ["new"]
