import subprocess
import sys

import pytest

from tickonce import Scheduler, __version__
from tickonce.cli.app import COMMANDS

APP = """
from tickonce import Scheduler
scheduler = Scheduler("sqlite:///jobs.db", namespace="shop")
def make():
    return scheduler
"""


@pytest.fixture
def shop(make_scheduler, tmp_path, monkeypatch):
    make_scheduler(namespace="shop")["invoices"].once(delay="1h")
    monkeypatch.delenv("TICKONCE_URL")
    (tmp_path / "shop.py").write_text(APP)


@pytest.mark.parametrize(
    ("words", "env"),
    [
        (["--url", "sqlite:///jobs.db", "--namespace", "shop"], {}),
        ([], {"TICKONCE_URL": "sqlite:///jobs.db", "TICKONCE_NAMESPACE": "shop"}),
        (["--url", "sqlite:///jobs.db"], {"TICKONCE_URL": "sqlite:///other.db", "TICKONCE_NAMESPACE": "shop"}),
        (["--url", "sqlite:///jobs.db", "--namespace", "shop"], {"TICKONCE_NAMESPACE": "other"}),
        (["shop", "--namespace", "shop"], {"TICKONCE_NAMESPACE": "other"}),
        (["shop:scheduler"], {"TICKONCE_URL": "sqlite:///other.db"}),
        (["--app", "shop.py:scheduler"], {"TICKONCE_APP": "other"}),
        (["shop:make"], {}),
        ([], {"TICKONCE_APP": "shop"}),
    ],
)
def test_ways_to_name_the_scheduler(cli, shop, monkeypatch, words, env):
    for name, value in env.items():
        monkeypatch.setenv(name, value)
    assert [job["name"] for job in cli("list", "--json", *words).json] == ["invoices"]


def test_the_url_flag_overrides_an_apps_store(cli, shop):
    cli("migrate", "--url", "sqlite:///other.db")
    assert cli("list", "shop", "--url", "sqlite:///other.db", "--json").json == []


def test_a_caller_may_give_the_scheduler(cli, monkeypatch):
    monkeypatch.setenv("TICKONCE_APP", "other")
    scheduler = Scheduler("memory://")
    scheduler["invoices"].once(delay="1h")
    assert cli("pause", "invoices", scheduler=scheduler).status == 0
    assert scheduler.jobs()[0].paused_at is not None


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["list"], "Which store?"),
        (["run"], "What should it run?"),
        (["run", "--check"], "Pass --crontab FILE too"),
        (["list", "shop", "--namespace", "other"], "uses namespace 'shop', not 'other'"),
        (["list", "shop:sched"], "'shop:sched' is not a Scheduler. Try shop:scheduler."),
        (["list", "shops:scheduler"], "There is no module 'shops'"),
        (["list", ":scheduler"], "is not an app"),
        (["list", "json"], "It has no Scheduler"),
        (["list", "broken"], "broken.py:2: ModuleNotFoundError: No module named 'not_installed'"),
        (["list", "postgresql://app:hunter2@db/app"], "Pass it with --url"),
        (["list", "--url", "oracle://app:hunter2@db/app"], "is not the URL of a store"),
        (["migrate", "shop", "--sql"], "--sql is for PostgreSQL"),
        (["demo", "--url", "memory://"], "cannot share a memory store"),
    ],
)
def test_errors_are_one_line(cli, shop, tmp_path, words, message):
    (tmp_path / "broken.py").write_text("\nimport not_installed")
    result = cli(*words)
    assert (result.status, result.out, result.err.count("\n")) == (1, "", 1)
    assert message in result.err
    assert "hunter2" not in result.err


@pytest.mark.parametrize("words", [["--url", "sqlite:///jobs.db"], ["--app", "shop"]])
@pytest.mark.parametrize("command", [["list"], ["history"], ["why", "job"], ["pause", "--all"], ["web"]])
def test_only_workers_create_a_store(cli, tmp_path, command, words):
    (tmp_path / "shop.py").write_text(APP)
    assert "There is no SQLite file at" in cli(*command, *words).err
    assert not (tmp_path / "jobs.db").exists()


@pytest.mark.parametrize("words", [[], ["demo"], ["why"], ["why", "job"], ["explain"]])
def test_a_url_in_the_wrong_place_is_quoted_without_its_password(cli, scheduler, words):
    result = cli(*words, "redis://:hunter2@db")
    assert (result.status != 0, "***" in result.err, "hunter2" in result.err) == (True, True, False)


def test_a_refused_password_is_clear_and_not_shown(cli, postgres_server):
    url = postgres_server.url_for(password="hunter2-wrong")
    for command, status in (("list", 1), ("migrate", 1), ("demo", 1), ("check", 2)):
        result = cli(command, "--url", url)
        assert result.status == status
        assert "password authentication failed" in result.out + result.err
        assert "hunter2" not in result.out + result.err


def test_an_unreachable_store_is_critical(cli):
    from tests.servers.redis import RedisServer

    with RedisServer() as server:
        server.stop()
        result = cli("check", "--url", server.url)
    assert (result.status, result.out.split()[0]) == (2, "CRITICAL")


def test_migrate(cli, store_url, namespace):
    assert cli("migrate", "--url", store_url).out.endswith(" is ready.\n")
    assert cli("list", "--json", "--url", store_url, "--namespace", namespace).json == []


def test_migrate_prints_sql_that_sets_up_postgres(cli, postgres_server):
    url = postgres_server.url_for(postgres_server.create_database())
    count = "SELECT count(*) FROM pg_tables WHERE tablename LIKE 'tickonce%'"
    assert cli("list", "--url", url).status == 1
    script = cli("migrate", "--sql", "--url", url).out
    assert postgres_server.sql(count, url=url) == [(0,)]
    postgres_server.sql(script, url=url)
    assert postgres_server.sql(count, url=url) != [(0,)]


def test_help_and_version(cli):
    overview = cli("--help").out
    for name in COMMANDS:
        assert name in overview
        assert cli(name, "--help").status == 0
    assert cli("--version").out == f"tickonce {__version__}\n"
    assert cli("histroy").status == 2


def test_a_read_imports_nothing_heavy(scheduler):
    code = "import sys; from tickonce.cli import main; main(['list']); print(*sys.modules)"
    modules = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert "tickonce.cli.listings" in modules
    assert {"fastapi", "psycopg", "redis", "pymongo", "rich.markdown", "tickonce.worker.worker"}.isdisjoint(modules)
