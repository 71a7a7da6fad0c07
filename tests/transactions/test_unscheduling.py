"""Unscheduling inside a transaction."""

import sqlite3
from contextlib import closing

from tests.support.started import finished
from tickonce import every


def test_unscheduling_in_a_transaction_drops_the_retries_of_overlapping_ticks(make, tmp_path):
    scheduler = make()
    job = scheduler.job("sync", overlap=True, retries=1, backoff="1h")(lambda: 1 / 0)
    job.schedule(every("1d"), key="acme")
    job.trigger("acme")
    with scheduler:
        finished(scheduler, "sync", "failed")
    assert scheduler.store.scan("default", "sync", prefix="acme\t", limit=10)
    with closing(sqlite3.connect(tmp_path / "jobs.db")) as connection, connection:
        job.unschedule("acme", connection=connection)
    assert job.get("acme") is None
    assert scheduler.store.scan("default", "sync", limit=10) == []
