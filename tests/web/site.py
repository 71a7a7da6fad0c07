"""A real worker with a few jobs, and a client beside it for the app under test."""

import asyncio
import sys
from datetime import UTC, datetime
from threading import Event
from urllib.parse import quote

from tests.support.waiting import wait_until
from tickonce import Scheduler, daily
from tickonce.stores import open_store

TOKEN = "a-token-for-tests"
BEARER = {"Authorization": f"Bearer {TOKEN}"}
MARKUP = "<img src=x id=planted>\"'{{7*7}}"
MORNING = datetime(2027, 3, 27, 9, 7, 30, tzinfo=UTC)  # the day before Europe's clocks go forward


def encoded(name):
    return quote(name, safe="")


class Site:
    """No job falls due by itself for hours, so only what a test starts runs."""

    def __init__(self, store=None, namespace="default"):
        self.store = store or open_store("memory://")
        self.client = Scheduler(self.store, namespace=namespace)
        self.worker = Scheduler(self.store, namespace=namespace, worker_id="worker-1", poll="50ms")
        self.is_mended = False
        self.is_over = Event()
        self.nightly = daily(f"{(self.client.now().hour + 12) % 24:02}:00")

    def __enter__(self):
        job = self.worker.job

        @job("report", self.nightly, tags=["billing"], retries=1, backoff="90s")
        def report():
            """Adds up the day."""

        @job("flaky")
        def flaky(note: str = ""):
            if not self.is_mended:
                raise RuntimeError(f"no luck {note}")

        @job("slow")
        def slow(run):
            while not self.is_over.wait(0.02):
                run.check()

        job("digest")(lambda tenant="": None)
        self.worker.command("echo", [sys.executable, "-S", "-c", f"print({MARKUP!r}); raise SystemExit(3)"])
        self.worker.start()
        return self

    def __exit__(self, *_):
        self.is_over.set()
        self.worker.shutdown()

    def add(self, name, timetable=None, handler=lambda: None, **options):
        self.worker.job(name, timetable, **options)(handler)
        wait_until(lambda: self.client.jobs([name]), f"{name} to be declared")

    async def waiting(self):
        """A handler that lasts as long as the site."""
        while not self.is_over.is_set():
            await asyncio.sleep(0.1)

    def add_tenants(self, keys):
        self.client["digest"].schedule_many({key: (self.nightly, {"tenant": key}) for key in keys})

    def run(self, job, status="succeeded"):
        return self.reaches(self.client[job].trigger(), status).id

    def reaches(self, run_id, status):
        def newest():
            return next((run for run in self.client.attempts(run_id)[:1] if run.status == status), None)

        return wait_until(newest, f"{run_id} to be {status}")
