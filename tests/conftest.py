"""Fixtures for every test: one server of each kind per session, and a namespace per test."""

import logging
import os
import signal
import uuid
from pathlib import Path

import pytest

from tests.servers.base import end_leftovers
from tests.support.project import client_of, project  # noqa: F401
from tests.support.slow import STORES, mark_slow, uses_mongodb
from tests.support.started import make  # noqa: F401
from tickonce.api import declaring
from tickonce.stores import open_store

SHARED_STORES = list(STORES)

# A shell starts background jobs with SIGINT ignored, and the commands that tests interrupt would inherit that.
if signal.getsignal(signal.SIGINT) is signal.SIG_IGN:
    signal.signal(signal.SIGINT, signal.default_int_handler)

# Containers often set this. Each of the many processes that the tests start would then compile the source again.
os.environ.pop("PYTHONDONTWRITEBYTECODE", None)


@pytest.fixture(scope="session", autouse=True)
def no_server_is_left_running():
    yield
    assert end_leftovers() == []


@pytest.fixture(autouse=True)
def log_level_is_restored():
    """A command that runs in this process sets the level, and pytest would then keep each later run's log records."""
    logger = logging.getLogger("tickonce")
    level = logger.level
    yield
    logger.setLevel(level)


if not hasattr(os, "killpg"):

    @pytest.fixture(autouse=True)
    def what_needs_process_groups_is_skipped(monkeypatch):
        """On Windows, declaring a command or a process job is refused."""
        monkeypatch.setattr(declaring, "obstacle_to_processes", lambda **_: pytest.skip("It needs process groups."))


@pytest.fixture(scope="session")
def postgres_server():
    from tests.servers.postgres import PostgresServer

    with PostgresServer() as server:
        yield server


@pytest.fixture(scope="session")
def mysql_server():
    from tests.servers.mysql import MySQLServer

    with MySQLServer() as server:
        yield server


@pytest.fixture(scope="session")
def redis_server():
    from tests.servers.redis import RedisServer

    with RedisServer() as server:
        yield server


@pytest.fixture(scope="session")
def mongodb_server():
    from tests.servers.mongodb import MongoServer

    with MongoServer() as server:
        yield server


def url_for(request):
    if request.param == "memory":
        return "memory://"
    if request.param == "sqlite":
        return f"sqlite:///{request.getfixturevalue('tmp_path') / 'tickonce.db'}"
    return request.getfixturevalue(f"{request.param}_server").url


@pytest.fixture(params=SHARED_STORES)
def store_url(request):
    """The URL of each store that processes can share. Servers outlive the test, so use `namespace`."""
    return url_for(request)


@pytest.fixture(params=["memory", *SHARED_STORES])
def store(request):
    """Each built-in store. Servers outlive the test, so use `namespace`."""
    store = open_store(url_for(request) + ("?timeoutMS=120000" if request.param == "mongodb" else ""))  # emulated: slow
    yield store
    store.close()


@pytest.fixture
def namespace():
    return f"test-{uuid.uuid4().hex[:12]}"


QUICK = (
    "policy",
    "worker/test_table",
    "timetables",
    "harness",
    "simulation",
    "promises",
    "api",
    "proof",
    "stores/test_conf",
)


def pytest_ignore_collect(collection_path, config):
    """`pytest -m quick` imports no other tests, and so needs none of their packages."""
    if config.option.markexpr == "quick" and collection_path.name.startswith("test_"):
        return not collection_path.relative_to(Path(__file__).parent).as_posix().startswith(QUICK) or None
    return None


def pytest_configure(config):
    """With no file, `-k` or `-m` to choose by, the slow tests are left out."""
    if not (config.option.file_or_dir or config.option.keyword or config.option.markexpr):
        config.option.markexpr = "not slow"


def pytest_terminal_summary(terminalreporter, config):
    if config.option.markexpr == "not slow":
        terminalreporter.line("The slow tests, mostly repeats on further stores, were left out. Run them with -m slow.")


def pytest_collection_modifyitems(items):
    """Mark the subsets that `-m quick` and `-m slow` run, and put MongoDB's tests first.

    Those then go to as few processes as may be, each of which has to start a server of its own.
    """
    mark_slow(items)
    items.sort(key=lambda item: not uses_mongodb(item))
    for item in items:
        needs_server = any(each in item.name or f"{each}_server" in item.fixturenames for each in SHARED_STORES[1:])
        if item.nodeid.removeprefix("tests/").startswith(QUICK) and not needs_server:
            item.add_marker("quick")
