import uuid

import pytest
from psycopg import sql
from psycopg.conninfo import conninfo_to_dict

from tests.servers.base import free_port
from tests.servers.postgres import PASSWORD as SUPERUSERS
from tests.servers.postgres import PgBouncer
from tests.support.drivers import mysqlclient
from tickonce import ConfigurationError, Scheduler
from tickonce.contrib.django.databases import mysql_url, postgres_url, sqlite_url
from tickonce.stores.mysql.address import Address

PASSWORD = "p@ss/w:rd?#%41 &é+'\""

PLACE_TWO_ORDERS = """
from django.db import transaction
from shop.orders import place_order
from tickonce.contrib.django import scheduler

place_order("1ms")
with transaction.atomic():
    place_order("1ms")
    transaction.set_rollback(True)
assert [schedule.key for schedule in scheduler.schedules("orders:expire")] == ["1"]
assert scheduler.workers() == []
"""


@pytest.fixture
def site(project):
    project.copy("examples/django")
    return project


@pytest.fixture
def database(site, postgres_server):
    """Move the site to PostgreSQL, with connections that Django would keep for good. Gives the database's name."""
    name = f"shop_{uuid.uuid4().hex[:8]}"
    postgres_server.sql(sql.SQL(f"CREATE ROLE {name} LOGIN CREATEDB PASSWORD {{}}").format(PASSWORD))
    postgres_server.sql(f"CREATE DATABASE {name} OWNER {name}")
    entry = {
        "ENGINE": "django.db.backends.postgresql",
        "NAME": name,
        "USER": name,
        "PASSWORD": PASSWORD,
        "HOST": "127.0.0.1",
        "PORT": postgres_server.port,
        "CONN_MAX_AGE": None,
        "OPTIONS": {"server_side_binding": True, "assume_role": name, "options": "-c statement_timeout=100s"},
    }
    site.append("mysite/settings.py", f"DATABASES = {{'default': {entry!r}}}")
    return name


def work_through_an_order(site, client):
    site.run(["python", "manage.py", "shell", "-c", PLACE_TWO_ORDERS])
    worker = site.start("python manage.py tickonce run")
    worker.until(lambda: client.history("orders:expire", status="succeeded"), "the order to expire")
    client["orders:purge"].trigger()
    worker.until(lambda: client.history("orders:purge", status="succeeded"), "the purge")
    return worker


def test_on_its_own_sqlite_database(site, client_of):
    site.run("python manage.py migrate")
    assert b"tickonce" not in (site.folder / "shop.db").read_bytes()
    client = client_of(f"sqlite:///{site.folder}/shop.db", namespace="shop")
    assert work_through_an_order(site, client).stop() == 0

    assert client["orders:purge"].get().timetable.tz == "Europe/Paris"
    mistyped = "python manage.py tickonce trigger orders:purg --settings mysite.settings"
    assert "orders:purge" in site.run(mistyped, status=1)


def test_on_its_own_postgres_database_runs_leave_no_connection_open(site, database, postgres_server, client_of):
    site.run("python manage.py migrate")
    url = postgres_server.url_for(database)
    worker = work_through_an_order(site, client_of(url, namespace="shop"))

    djangos = "SELECT pid FROM pg_stat_activity WHERE usename = %s AND application_name NOT LIKE 'tickonce%%'"
    worker.until(lambda: not postgres_server.sql(djangos, [database]), "Django's connections to close")
    assert postgres_server.sql("SELECT * FROM shop_order", url=url) == []
    assert worker.stop() == 0
    assert "p@ss" not in worker.log and "p%40ss" not in worker.log


def test_tests_never_reach_the_real_store_and_leave_the_test_database_free(site, database, postgres_server):
    site.append("shop/jobs.py", "scheduler.store  # chosen before the tests begin")
    assert "Ran 3 tests" in site.run("python manage.py test")
    tables = "SELECT tablename FROM pg_tables WHERE schemaname NOT IN ('pg_catalog', 'information_schema')"
    assert postgres_server.sql(tables, url=postgres_server.url_for(database)) == []
    assert postgres_server.sql("SELECT 1 FROM pg_database WHERE datname = %s", [f"test_{database}"]) == []


def test_tests_on_sqlite_leave_a_named_store_alone(site):
    site.append("mysite/settings.py", "TICKONCE = {'store': 'sqlite:///real.db'}")
    assert "Ran 3 tests" in site.run("python manage.py test")
    assert list(site.folder.glob("*.db")) == []


def test_a_worker_refuses_to_start_before_django_has_loaded_the_jobs(site):
    command = "tickonce run tickonce.contrib.django:scheduler"
    assert "use `manage.py tickonce`" in site.run(command, status=1, DJANGO_SETTINGS_MODULE="mysite.settings")


def test_under_a_preloading_gunicorn(site, client_of):
    site.append("wsgi.py", "from django.core.wsgi import get_wsgi_application\napplication = get_wsgi_application()")
    site.append("gunicorn.conf.py", "from tickonce.contrib.gunicorn import hooks")
    site.append("gunicorn.conf.py", "post_worker_init, worker_exit = hooks('tickonce.contrib.django:scheduler')")
    command = f"gunicorn wsgi --preload --workers 2 --threads 2 --bind 127.0.0.1:{free_port()}"
    server = site.start(command, DJANGO_SETTINGS_MODULE="mysite.settings")
    client = client_of(f"sqlite:///{site.folder}/shop.db", namespace="shop")
    server.until(lambda: sum("orders:purge" in worker.jobs for worker in client.workers()) == 2, "two workers")
    assert server.stop() == 0
    assert client.workers() == []


SETTINGS = """
import os, pytest
from django.core.management import CommandError, call_command
from django.test import override_settings
from tickonce import ConfigurationError
from tickonce.contrib.django.project import project_scheduler

def store(setting):
    with override_settings(TICKONCE=setting):
        return project_scheduler.__wrapped__().store

assert store({}).path.name == "shop.db"
os.environ["TICKONCE_URL"] = "sqlite:///variable.db"
assert store({}).path.name == "variable.db"
assert store({"store": "sqlite:///named.db"}).path.name == "named.db"
assert store({"database": "other"}).path.name == "other.db"
for setting, message in [
    ({"STORE": "memory://"}, "no key 'STORE'. Did you mean 'store'"),
    ("memory://", "is a str"),
    ({"store": "memory://", "database": "other"}, "Keep one"),
    ({"database": "missing"}, "default, other, unusable"),
    ({"database": "unusable"}, "not PostgreSQL, MySQL or SQLite"),
]:
    with pytest.raises(ConfigurationError, match=message):
        store(setting)
call_command("tickonce", "migrate")
with pytest.raises(CommandError, match="status 2"):
    call_command("tickonce", "list", "--no-such-option")
"""


def test_the_settings_choose_the_store(site):
    others = {
        "other": {"ENGINE": "django.db.backends.sqlite3", "NAME": "other.db"},
        "unusable": {"ENGINE": "django.db.backends.dummy"},
    }
    site.append("mysite/settings.py", f"DATABASES |= {others}")
    site.append("check.py", f"import django\ndjango.setup()\n{SETTINGS}")
    assert "variable.db is ready" in site.run("python check.py", DJANGO_SETTINGS_MODULE="mysite.settings")


@pytest.mark.parametrize(
    ("entry", "expected"),
    [
        ({"NAME": "a/b?c", "USER": "me@corp", "PASSWORD": PASSWORD}, {"dbname": "a/b?c", "user": "me@corp"}),
        ({"HOST": "/cloudsql/project:zone:db"}, {"host": "/cloudsql/project:zone:db"}),
        ({"HOST": "::1", "PORT": 5433}, {"host": "::1", "port": "5433"}),
        ({"HOST": "a,b", "PORT": "1,2"}, {"host": "a,b", "port": "1,2"}),
        ({"PASSWORD": PASSWORD}, {}),
        ({"OPTIONS": {"service": "shop", "pool": True, "sslcert": None}}, {"service": "shop"}),
        ({"USER": "wins", "OPTIONS": {"user": "loses", "host": "db"}}, {"user": "wins", "host": "db"}),
        ({"OPTIONS": {"options": "-c a=b"}}, {"options": "-c a=b"}),
    ],
)
def test_libpq_reads_back_what_the_settings_said(entry, expected):
    url = postgres_url(dict.fromkeys(["NAME", "USER", "PASSWORD", "HOST", "PORT"], "") | {"OPTIONS": {}} | entry)
    assert conninfo_to_dict(url) == expected | ({"password": PASSWORD} if "PASSWORD" in entry else {})
    assert "p%40ss" not in repr(Scheduler(url))


def test_sqlite_names(tmp_path):
    odd = tmp_path / "what? 100%41.db"
    for name in (odd, f"{odd.as_uri()}?cache=private"):
        assert Scheduler(sqlite_url(name)).store.path == odd
    for name in (":memory:", "file:shop?mode=memory&cache=shared"):
        with pytest.raises(ConfigurationError, match="no file"):
            sqlite_url(name)


@pytest.mark.parametrize(
    ("entry", "expected"),
    [
        (
            {"HOST": "db", "PORT": 3307, "PASSWORD": PASSWORD},
            {"host": "db", "port": 3307, "password": PASSWORD.encode()},
        ),
        ({"HOST": "::1"}, {"host": "::1"}),
        ({"HOST": "/cloudsql/project:zone:db"}, {"unix_socket": "/cloudsql/project:zone:db"}),
        ({"HOST": "localhost"}, {"host": "localhost", "unix_socket": __file__}),
        ({"OPTIONS": {"read_default_file": "/dev/null", "init_command": "SET a=1"}}, {}),
        ({"HOST": "loses", "OPTIONS": {"host": "wins", "isolation_level": None, "conv": {}}}, {"host": "wins"}),
    ],
)
def test_pymysql_is_given_what_the_settings_said(entry, expected, monkeypatch):
    monkeypatch.setenv("MYSQL_UNIX_PORT", __file__)
    database = dict.fromkeys(["USER", "PASSWORD", "HOST", "PORT"], "") | {"NAME": "shop", "OPTIONS": {}} | entry
    usual = {"database": "shop", "port": 0, "connect_timeout": 5, "ssl_disabled": False}
    assert Address(mysql_url(database, is_native=True)).arguments() == usual | expected


@pytest.mark.parametrize("driver", ["mysqlclient", "pymysql"])
def test_on_its_own_mysql_database(site, mysql_server, client_of, driver):
    name = mysql_server.create_database()
    mysql_server.sql(f"CREATE USER {name} IDENTIFIED BY %s", ["p@ss/w:rd?#%41 &+'"])
    mysql_server.sql(f"GRANT ALL ON {name}.* TO {name}")
    entry = {"ENGINE": "django.db.backends.mysql", "NAME": name, "USER": name, "PASSWORD": "p@ss/w:rd?#%41 &+'"}
    entry |= {"HOST": "127.0.0.1", "PORT": mysql_server.port, "OPTIONS": {"charset": "utf8mb4"}}
    site.append("mysite/settings.py", f"DATABASES = {{'default': {entry!r}}}")
    if driver == "pymysql":
        site.append("mysite/settings.py", "import pymysql\npymysql.install_as_MySQLdb()")
    else:
        mysqlclient()
    site.run("python manage.py migrate")
    worker = work_through_an_order(site, client_of(mysql_server.url_for(name), namespace="shop"))
    assert worker.stop() == 0
    assert "p@ss" not in worker.log and "p%40ss" not in worker.log


def test_on_psycopg2_alone(site, database, postgres_server, client_of):
    (site.folder / "psycopg.py").write_text("raise ModuleNotFoundError(name='psycopg')")
    site.append("mysite/settings.py", "del DATABASES['default']['OPTIONS']['server_side_binding']")
    site.append("shop/jobs.py", "from django.db import connection\nassert connection.Database.__name__ == 'psycopg2'")
    site.run("python manage.py migrate")
    worker = work_through_an_order(site, client_of(postgres_server.url_for(database), namespace="shop"))
    assert worker.stop() == 0


def test_assume_role_behind_pgbouncer(site, database, postgres_server, client_of):
    url = postgres_server.url_for(database)
    with PgBouncer(postgres_server) as bouncer:
        entry = {"USER": "postgres", "PASSWORD": SUPERUSERS, "PORT": bouncer.port, "OPTIONS": {"assume_role": database}}
        site.append("mysite/settings.py", f"DATABASES['default'] |= {entry!r}")
        site.run("python manage.py tickonce migrate")
        owners = "SELECT DISTINCT tableowner FROM pg_tables WHERE tablename LIKE 'tickonce%'"
        assert postgres_server.sql(owners, url=url) == [(database,)]
        site.run("python manage.py tickonce list")


INSIDE_ATOMIC = """
from django.db import transaction
from shop.jobs import expire
from shop.models import Order
from tickonce import every
from tickonce.contrib.django import scheduler

def stored():
    return [schedule.key for schedule in scheduler.schedules("orders:expire")]

def edit(name):
    Order.objects.create()  # on SQLite, this takes the one write lock
    expire.once(delay="1h", key=f"{name} once", args={"order": 1})
    expire.schedule_many({f"{name} many": (every("1h"), {"order": 1}), "undone": (every("1h"), {"order": 1})})
    assert expire.schedule(every("1h"), key=f"{name} one", args={"order": 1})
    assert expire.unschedule("undone") and expire.unschedule("old")

expire.once(delay="1h", key="old", args={"order": 1})
with transaction.atomic():
    edit("dropped")
    transaction.set_rollback(True)
assert stored() == ["old"]
with transaction.atomic():
    with transaction.atomic():
        edit("dropped")
        transaction.set_rollback(True)
    edit("kept")
    assert stored() == ["old"]
    print("Waiting for the commit:", len(transaction.get_connection().run_on_commit))
assert stored() == ["kept many", "kept once", "kept one"]
with transaction.atomic():
    expire.schedule_many(dict.fromkeys(("kept one", "leaver"), (every("1h"), {"order": 1})), prune=True)
    expire.once(delay="1h", key="joiner", args={"order": 1})
    expire.unschedule("leaver")
assert stored() == ["joiner", "kept one"]
with transaction.atomic():
    expire.schedule_many(lambda: {str(Order.objects.count()): (every("1h"), {"order": 1})}, prune=True)
    Order.objects.create()
assert stored() == ["2"]
"""


@pytest.mark.parametrize(("store", "waiting"), [(None, 0), ("sqlite:///elsewhere.db", 5)])
def test_edits_inside_atomic_join_it_or_wait_for_its_commit(site, store, waiting):
    site.append("mysite/settings.py", f"TICKONCE['store'] = {store!r}")
    site.append("check.py", f"import django\ndjango.setup()\n{INSIDE_ATOMIC}")
    site.run("python manage.py migrate")
    assert f"commit: {waiting}" in site.run("python check.py", DJANGO_SETTINGS_MODULE="mysite.settings")


TAKES_THE_LOCK_AT_ONCE = """
import sqlite3, pytest
from django.db import transaction

with transaction.atomic(), pytest.raises(sqlite3.OperationalError, match="locked"):
    sqlite3.connect("shop.db", timeout=0).execute("BEGIN IMMEDIATE")
"""
# What Django 4.2 does with the option, for a run of the suite that has a later one.
AS_BEFORE_5_1 = """
import django
from django.db.backends.sqlite3.base import DatabaseWrapper

def get_connection_params(self, real=DatabaseWrapper.get_connection_params):
    assert "transaction_mode" not in self.settings_dict["OPTIONS"]
    return real(self)

django.VERSION, DatabaseWrapper.get_connection_params = (4, 2, 0, "final", 0), get_connection_params
"""


@pytest.mark.parametrize("prelude", ["", AS_BEFORE_5_1], ids=["installed", "4.2"])
def test_transaction_mode_works_on_every_version(site, prelude):
    site.append("check.py", f"{prelude}\nimport django\ndjango.setup()\n{TAKES_THE_LOCK_AT_ONCE}")
    site.run("python check.py", DJANGO_SETTINGS_MODULE="mysite.settings")
