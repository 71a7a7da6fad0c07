"""A user who may only read backs the store up, and another, who owns only an empty database, restores it."""

import os
import subprocess
import sys
from contextlib import closing

import pymongo
import pytest
import redis

from tests.servers.base import HOST, require
from tests.servers.mongodb import MongoServer
from tests.servers.postgres import program
from tests.servers.redis import RedisServer
from tests.support.waiting import wait_until
from tests.upgrades import dumps
from tests.upgrades.releases import check_out
from tickonce import Scheduler, daily

KEY = "it's \\ \u00e9\u2603\U0001f600"


def use(url):
    """Leave a schedule, a history row, and a record that has been leased."""
    scheduler = Scheduler(url)
    mail = scheduler.job("mail")(lambda to: None)
    mail.schedule(daily("09:00"), key=KEY, args={"to": KEY})
    mail.trigger(KEY)
    with scheduler:
        wait_until(lambda: scheduler.history("mail", status="succeeded"), "a run")


def assert_whole(url):
    scheduler, seen = Scheduler(url), []
    mail = scheduler.job("mail")(lambda to: seen.append(to))
    assert mail.get(KEY).timetable == daily("09:00", tz="UTC")
    assert {(run.key, run.status) for run in scheduler.history("mail")} == {(KEY, "succeeded")}
    mail.trigger(KEY)
    with scheduler:
        assert wait_until(lambda: seen, "a run")[0] == KEY
    with closing(scheduler.store) as store:
        assert store.inspect() == []


def test_sqlite(tmp_path):
    use(url := f"sqlite:///{tmp_path}/app.db")
    dumps.load("sqlite", copy := f"sqlite:///{tmp_path}/copy.db", dumps.dump("sqlite", url))
    assert_whole(copy)


def test_postgres(postgres_server, namespace):
    server = postgres_server
    app, staging, reader = (f"{name}_{namespace[-12:]}" for name in ("app", "staging", "reader"))
    for user in (app, staging, reader):
        server.sql(f"CREATE ROLE {user} LOGIN PASSWORD 'pw'")
    for owner in (app, staging):
        server.sql(f"CREATE DATABASE {owner} OWNER {owner}")
    url, copy = (server.url_for(owner, owner, "pw") for owner in (app, staging))
    server.sql(f"ALTER DEFAULT PRIVILEGES GRANT SELECT ON TABLES TO {reader}", url=url)
    use(url)
    dump = subprocess.check_output([program("pg_dump"), "--format=custom", server.url_for(app, reader, "pw")])
    subprocess.run(
        [program("pg_restore"), "--no-owner", "--no-acl", "--exit-on-error", "-d", copy], input=dump, check=True
    )
    assert_whole(copy)


@pytest.mark.parametrize("made_by", ["this release", "the last release"])
def test_mysql(mysql_server, tmp_path, made_by):
    server = mysql_server
    app, staging = server.create_database(), server.create_database()
    grants = {app: f"ALL ON {app}", staging: f"ALL ON {staging}", f"{app}r": f"SELECT, LOCK TABLES, TRIGGER ON {app}"}
    for user, grant in grants.items():
        server.sql(f"CREATE USER {user}")  # MariaDB's programs cannot send a password to MySQL without TLS
        server.sql(f"GRANT {grant}.* TO {user}")
    url = server.url_for(app, app, "")
    if made_by == "the last release":
        script = "import sys, tickonce; tickonce.Scheduler(sys.argv[1]).ping()"
        subprocess.run([sys.executable, "-c", script, url], env=os.environ | {"PYTHONPATH": check_out(tmp_path)})
        assert ("tickonce_installed",) in server.sql("SHOW TABLES", database=app)
    use(url)
    login = ["--no-defaults", f"--host={HOST}", f"--port={server.port}"]
    dump = subprocess.check_output([require("mariadb-dump"), *login, f"--user={app}r", "--no-tablespaces", app])
    subprocess.run([require("mariadb"), *login, f"--user={staging}", staging], input=dump, check=True)
    assert_whole(server.url_for(staging, staging, ""))


def test_redis():
    with RedisServer() as server:
        for user, rules in {"reader": ["+@read", "+@connection"], "app": ["&*", "+@all", "-@admin"]}.items():
            server.admin.execute_command("ACL", "SETUSER", user, "on", ">pw", "~tickonce:{default}:*", *rules)
        use(f"redis://app:pw@{HOST}:{server.port}/0")
        copy = f"redis://app:pw@{HOST}:{server.port}/1"
        with server.client(username="reader", password="pw") as source, redis.from_url(copy) as target:
            for key in set(source.scan_iter()):
                target.restore(key, 0, source.dump(key))
        assert_whole(copy)


def test_mongodb():
    """It reads what mongodump does, which is each collection's indexes and documents."""
    with MongoServer(password="pw") as server:
        with pymongo.MongoClient(server.address, username="admin", password="pw") as client:
            client.app.command("createUser", "reader", pwd="pw", roles=["read"])
            client.staging.command("createUser", "staging", pwd="pw", roles=["readWrite"])
        use(server.url)
        dump = dumps.dump("mongodb", f"mongodb://reader:pw@{server.address}/app")
        dumps.load("mongodb", copy := f"mongodb://staging:pw@{server.address}/staging", dump)
        assert_whole(copy)
