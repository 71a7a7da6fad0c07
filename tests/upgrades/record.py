"""Writes this folder's files for a release, 0.2.0 or later. It fills the stores through the public API alone.

PYTHONPATH=RELEASE/src python -m tests.upgrades.record NUMBER [claims] [postgres] [mysql] [redis] [mongodb] [sqlite]
"""

import logging
import multiprocessing
import os
import socket
import sys
import tempfile
import threading
from contextlib import ExitStack
from datetime import UTC, datetime
from itertools import product
from pathlib import Path

from msgspec import json

import tickonce
from chaos.cluster import durable_server
from tests.support.drivers import connect
from tests.support.inprocess import Cluster, hour
from tests.support.manual import ROOT
from tests.support.waiting import wait_until
from tests.upgrades import shop
from tests.upgrades.dumps import SUFFIXES, dump
from tickonce import Scheduler, acting_as, at, cron, daily, every

NEW_YEAR = datetime(2027, 1, 1, tzinfo=UTC)

TIMETABLES = [
    cron("0 * * * *"),
    cron("0 * * * *", tz="Asia/Kolkata"),
    every("1h"),
    every("1h", from_finish=True),
    every("20m", tz="Europe/Paris").between("01:00", "04:00"),
    at(hour(1.5)),
]
OPTIONS = [
    {},
    {"missed": "all"},
    {"missed": "all", "lookback": "2h"},
    {"missed": "skip", "grace": "2h"},
    {"spread": 20},
]
EDITS = {
    "none": lambda job: None,
    "trigger": lambda job: job.trigger("k"),
    "retimed": lambda job: job.schedule(cron("15 * * * *"), key="k", args={"n": 2}),
    "backfill": lambda job: job.get("k").timetable.spec.startswith("cron") and job.backfill(hour(-3), hour(0), "k"),
}


def fill(url):
    """Leave a store as a worker does that dies in mid-run, with a request in its inbox where it has one."""
    logging.disable()
    socket.gethostname = lambda: "host"
    scheduler, running = Scheduler(url, worker_id="w1"), threading.Event()
    report = scheduler.job("report", daily("04:11", tz="Europe/Paris"), missed="all", tags="billing")(
        lambda run: run.save({"cursor": 7})
    )
    mail = scheduler.job("mail")(eval("lambda to: 1 / 0"))  # so that its traceback names no file
    export = scheduler.job("export")(lambda: (running.set(), threading.Event().wait()))
    scheduler.start()
    with acting_as("ada"):
        report.trigger()
    mail.once(at=NEW_YEAR, key="bounced", args={"to": "ada"})
    export.once(at=NEW_YEAR, key="big")
    wait_until(lambda: running.is_set() and len(scheduler.history(status=["succeeded", "failed"])) == 2, "the runs")
    mail.schedule(cron("0 9 * * 1-5", tz="Asia/Tokyo").between("08:00", "10:00"), key="acme", args={"to": "acme"})
    with acting_as("ada"):
        report.pause(reason="audit")
        mail.pause("acme", reason="unpaid")
    connection = connect(url) if url.startswith(shop.WITH_INBOX) else None
    mail.once(at=datetime(2999, 1, 1, tzinfo=UTC), key="later", args={"to": "grace"}, connection=connection)
    if connection:
        connection.commit()
    os._exit(0)


def record_store(store):
    with ExitStack() as stack:
        folder = stack.enter_context(tempfile.TemporaryDirectory())
        url = f"sqlite:///{folder}/jobs.db" if store == "sqlite" else stack.enter_context(durable_server(store)).url
        for part in (fill, shop.work, shop.edit):
            process = multiprocessing.get_context("spawn").Process(target=part, args=(url,))
            process.start()
            process.join()
            assert process.exitcode == 0
        text = dump(store, url)
    private = [socket.gethostname(), sys.prefix, str(ROOT), tempfile.gettempdir(), str(Path(tickonce.__file__).parent)]
    assert [word for word in private if word in text] == [], "The dump names this machine."
    return text


def record_claims():
    """One line for each claim: its record while the handler ran, and what that handler was given."""
    for timetable, options, edit, hours in product(TIMETABLES, OPTIONS, EDITS, (1.51, 4.7)):
        cluster = Cluster()
        scheduler, spy = cluster.scheduler(worker_id="w"), cluster.spy(blocked=True)
        job = scheduler.job("job", **options)(spy)
        job.schedule(timetable, key="k", args={"n": 1})
        cluster.go_to(hour(hours))
        EDITS[edit](job)
        cluster.start(scheduler)
        cluster.settle()
        for run in spy.runs:
            [record] = cluster.store.held("default", job="job", limit=9)
            yield json.encode([record, [run.id, run.attempt, run.cause, run.args]]).decode()
        cluster.close()


if __name__ == "__main__":
    logging.disable()
    number, *wanted = sys.argv[1:]
    for name in wanted:
        text = "\n".join(record_claims()) if name == "claims" else record_store(name)
        with Path(__file__).with_name(f"{name}-{number}.{SUFFIXES.get(name, 'jsonl')}").open("x") as file:
            file.write(text + "\n")
