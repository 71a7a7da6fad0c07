"""SQLite's WAL-reset bug needs a checkpoint of a log that is already copied. The store's connections start none."""

import fcntl
import os
from contextlib import closing

import pytest

from tests.support.postgres import create
from tickonce.stores import SQLiteStore
from tickonce.stores.sqlite.checkpoints import LOG_BYTES


@pytest.fixture
def store(tmp_path):
    with closing(SQLiteStore(tmp_path / "jobs.db")) as store:
        store.now()
        yield store


def fill_the_log(store, prefix):
    for number in range(3 * LOG_BYTES // 500_000):
        create(store, "app", f"{prefix}{number}", body="x" * 500_000)


def test_the_log_stays_short(store):
    fill_the_log(store, "a")
    assert os.path.getsize(f"{store.path}-wal") < 1.5 * LOG_BYTES


def test_only_the_holder_of_the_turn_checkpoints_and_only_after_a_write_of_its_own(store):
    with open(f"{store.path}-wal") as log:
        fcntl.flock(log, fcntl.LOCK_EX)  # another process's turn, which holds up no write
        fill_the_log(store, "a")
        assert os.path.getsize(store.path) < LOG_BYTES / 10
    assert store.purge("empty", None, 10) == 0
    assert os.path.getsize(store.path) < LOG_BYTES / 10
    create(store, "app", "last")
    assert os.path.getsize(store.path) > 2 * LOG_BYTES
    create(store, "app", "next")
    assert os.path.getsize(f"{store.path}-wal") <= LOG_BYTES
