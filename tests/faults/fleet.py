"""Worker processes on one store, and what a test asks about them."""

import contextlib
import sqlite3
from datetime import timedelta

import pytest

from chaos.journal import Journal, true_time
from chaos.process import Process
from tests.support.waiting import wait_until
from tickonce import Scheduler

FOR_EVER = 600
"""A lease that no test outlasts, so whatever happens under it did not wait for it."""

SLACK = timedelta(seconds=10)
"""What a crowded machine may add to a promised time."""


class Fleet:
    """`client` and `journal` see what the workers do. A job is named after its handler in app.py."""

    def __init__(self, url, namespace, directory):
        self.url = url
        self.directory = directory
        self.client = Scheduler(url, namespace=namespace)
        self.journal = Journal(directory / "journal")
        # MongoDB may be emulated, and on a crowded machine it would then never catch up with quicker ticks.
        self.short_lease, self.period = (4, 1000) if url.startswith("mongodb") else (2, 200)
        self.ticking = {"quick": {"every": f"{self.period}ms", "missed": "all"}}
        self._workers = []

    def spawn(self, jobs, *, url=None, main="run", skew=0, **options):
        """Start a worker, with these options for its scheduler."""
        options = {"namespace": self.client.namespace, "lease": FOR_EVER, "poll": 0.25, **options}
        log = self.directory / f"worker-{len(self._workers)}.log"
        settings = {"jobs": jobs, "url": url or self.url, "main": main, "skew": skew, "options": options}
        self._workers.append(Process("tests.faults.app", log, journal=self.journal.path, **settings))
        return self._workers[-1]

    def start(self, jobs, **options):
        """Start a worker, and wait until the store has answered it."""
        return wait_for_health(self.spawn(jobs, **options))

    def close(self):
        for worker in self._workers:
            worker.kill()
            print(worker.log.name, worker.log.read_text(), sep="\n")  # shown if the test has failed
        self.client.store.close()

    def lines(self, job, event="start"):
        return [line for line in self.journal.read() if (line.job, line.event) == (job, event)]

    def wait_for(self, job, event="start", count=1):
        """Give the journal's lines of this kind, once there are so many."""
        wait_until(lambda: len(self.lines(job, event)) >= count, f"{count} of {event!r} from {job!r}")
        return self.lines(job, event)

    def attempts(self, job):
        """Give the history of a job that has one tick, oldest first."""
        return sorted(self.client.history(job), key=lambda row: row.attempt)

    def statuses(self, job):
        return [row.status for row in self.attempts(job)]

    def wait_for_success(self, job):
        wait_until(lambda: self.client.history(job, status="succeeded"), f"{job!r} to succeed")

    def wait_for_ticks(self):
        """Wait until the `ticking` job has caught up with the present, and give every tick that it has started."""
        now = true_time()
        wait_until(lambda: any(line.tick > now for line in self.lines("quick")), "the ticks to catch up")
        return [line.tick for line in self.lines("quick")]

    def assert_each_tick_once(self):
        ticks = self.wait_for_ticks()
        assert ticks == every_tick(ticks, self.period)
        assert [line for line in self.lines("quick") if line.at < line.tick] == []


def every_tick(ticks, period):
    """Give the ticks of an interval from the first of these to the last."""
    return list(range(min(ticks), max(ticks) + 1, period))


def wait_for_health(worker, healthy=True):
    wait_until(lambda: worker.ask("healthy") is healthy, f"healthy to be {healthy}")
    return worker


def wait_for_error(worker, words):
    wait_until(lambda: any(words in message for message in worker.ask("errors")), f"an error with {words!r}")


@contextlib.contextmanager
def waiting_out(seconds):
    """Make a block last so long, where the passing of time is itself the fault, as when a lease has to run out."""
    end = true_time() + seconds * 1000
    yield
    wait_until(lambda: true_time() > end, "the time to pass")


@contextlib.contextmanager
def write_lock(url):
    """Hold SQLite's write lock. The other stores have none."""
    with contextlib.ExitStack() as stack:
        if url.startswith("sqlite"):
            database = sqlite3.connect(url.removeprefix("sqlite:///"), timeout=60)
            stack.enter_context(contextlib.closing(database)).execute("BEGIN IMMEDIATE")
        yield


def freeze(worker, url):
    """A process that froze with SQLite's write lock would stop every other, so hold that lock meanwhile."""
    with write_lock(url):
        worker.freeze()


def on(*stores):
    """Run a test on these stores only."""
    return pytest.mark.parametrize("store_url", stores, indirect=True)
