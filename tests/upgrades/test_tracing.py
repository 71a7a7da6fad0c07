"""An app that already has tracing uses no new feature, so the last release must run its one-shots."""

import os
import sqlite3
import subprocess
import sys
from contextlib import closing

from opentelemetry.sdk.trace import TracerProvider

from tests.support.started import finished
from tickonce import Retry, Scheduler
from tickonce.contrib.opentelemetry import instrument

WORKER = """
import os, sys, threading, tickonce
assert tickonce.__file__.startswith(sys.argv[2])
scheduler, ran = tickonce.Scheduler(sys.argv[1]), threading.Semaphore(0)
scheduler.job("mail")(lambda run: os.write(1, f"{run.key} ".encode()) and ran.release())
with scheduler:
    assert all(ran.acquire(timeout=60) for _ in range(3))
"""


def test_the_last_release_runs_one_shots_that_have_a_trace(released, tmp_path):
    url, provider = f"sqlite:///{tmp_path}/jobs.db", TracerProvider(shutdown_on_exit=False)
    scheduler, traceparents = Scheduler(url), []
    instrument(scheduler, provider)

    @scheduler.job("mail")
    def mail(run):
        traceparents.append(run.traceparent)
        scheduler.worker.pause()
        raise Retry(0)

    with provider.get_tracer("app").start_as_current_span("request"):
        mail.once(key="retried")
        with scheduler:
            finished(scheduler, "mail", "deferred")
        mail.once(key="direct")
        with closing(sqlite3.connect(tmp_path / "jobs.db")) as connection, connection:
            mail.once(key="requested", connection=connection)
    assert traceparents and all(traceparents)
    command, environment = [sys.executable, "-c", WORKER, url, released], os.environ | {"PYTHONPATH": released}
    assert sorted(subprocess.check_output(command, env=environment, text=True).split()) == [
        "direct",
        "requested",
        "retried",
    ]
    assert scheduler.problems() == [] and not list(scheduler.schedules("mail"))
    scheduler.shutdown()
