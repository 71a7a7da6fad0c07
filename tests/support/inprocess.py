"""Real started schedulers in this process, on one store whose clock a test can set forward."""

import threading
import time
from datetime import UTC, datetime, timedelta

import pytest

from tests.support.waiting import wait_until
from tickonce import Scheduler, Store, StoreUnavailable, cron
from tickonce.stores.memory import MemoryStore

MIDNIGHT = datetime(2030, 1, 7, tzinfo=UTC)  # a Monday
HOURLY = cron("0 * * * *")


def hour(hours):
    """So many hours after MIDNIGHT. A cluster's clock starts at hour(0.5)."""
    return MIDNIGHT + timedelta(hours=hours)


class Clock:
    """Runs at the real speed, from wherever it was last set."""

    def __init__(self):
        self.set(hour(0.5))

    def set(self, moment):
        self._offset = moment.timestamp() - time.monotonic()

    def __call__(self):
        return int((self._offset + time.monotonic()) * 1000)


class Link:
    """One scheduler's way to the shared store. Freezing it is, to the others, that scheduler's death."""

    def __init__(self, store):
        self._store = store
        self._thawed = threading.Event()
        self._thawed.set()
        self.is_cut = False
        self._loses = None
        self.replies_lost = self.polls = 0
        self.largest_claim = 0
        """The most records of users' jobs that one claim has given."""

    @property
    def is_up(self):
        return self._thawed.is_set() and not self.is_cut

    def freeze(self):
        self._thawed.clear()

    def cut(self):
        self.is_cut = True

    def lose_every_first_reply(self, operation):
        self._loses = operation

    def restore(self):
        self.is_cut = False
        self._thawed.set()

    def close(self):
        """The store belongs to the test."""

    def __getattr__(self, name):
        method = getattr(self._store, name)

        def call(*args, **kwargs):
            self._thawed.wait()
            if self.is_cut:
                raise StoreUnavailable("The link is cut.")
            answer = method(*args, **kwargs)
            if name == self._loses and not kwargs["replay"]:
                self.replies_lost += 1
                raise StoreUnavailable("The reply was lost.")
            self.polls += name == "lanes" and threading.current_thread().name.startswith("tickonce")
            if name == "claim":
                claimed = sum(not record.job.startswith("tickonce:") for record in answer.records)
                self.largest_claim = max(self.largest_claim, claimed)
            return answer

        return call


Store.register(Link)


class Spy:
    """A handler that notes its runs. While it is blocked they wait, and the next `failures` of them raise."""

    def __init__(self, *, blocked=False, failures=0, then=None):
        self.runs = []
        self.failures = failures
        self.active = self.most_active = 0
        self._then = then
        self._lock = threading.Lock()
        self._open = threading.Event()
        if not blocked:
            self._open.set()

    def __call__(self, run, **args):
        with self._lock:
            self.active += 1
            self.most_active = max(self.most_active, self.active)
            self.runs.append(run)
        try:
            self._open.wait()
            if self._then is not None:
                self._then(run)
            if self.failures > 0:
                self.failures -= 1
                raise RuntimeError("the card was declined")
        finally:
            with self._lock:
                self.active -= 1

    def block(self):
        self._open.clear()

    def unblock(self):
        self._open.set()

    def started(self, count=1):
        """Wait for the run with this number, from 1, and give it."""
        wait_until(lambda: len(self.runs) >= count, f"run {count} to start")
        return self.runs[count - 1]

    @property
    def ticks(self):
        return [run.scheduled_at for run in self.runs]


class Cluster:
    """Makes schedulers that share a store, and shuts them down after the test."""

    def __init__(self, store=None, namespace="default"):
        self.clock = Clock()
        self.store = store or MemoryStore(clock=self.clock)
        self.namespace = namespace
        self._poll = {"MemoryStore": "3ms", "MongoStore": "200ms"}.get(type(self.store).__name__, "20ms")
        self._schedulers = []
        self._spies = []
        self.client = self.scheduler()
        """Never started, and with no handlers."""

    def scheduler(self, **options):
        """Unless a test gives a lease, no jump of the clock outlasts it."""
        defaults = {"namespace": self.namespace, "poll": self._poll, "lease": "36500d"}
        self._schedulers.append(Scheduler(Link(self.store), **defaults | options))
        return self._schedulers[-1]

    def spy(self, **behaviour):
        self._spies.append(Spy(**behaviour))
        return self._spies[-1]

    def worker(self, handler, timetable=None, *, name="job", lease="36500d", **options):
        """Start a scheduler that has one job, and wait until the store has that job."""
        scheduler = self.scheduler(lease=lease)
        scheduler.job(name, timetable, **options)(handler)
        return self.start(scheduler)

    def start(self, scheduler, **selection):
        scheduler.start(**selection)
        wait_until(lambda: scheduler.worker.healthy, "the worker to reach the store")
        return scheduler

    def go_to(self, moment):
        """Set the store's clock, and wait until every scheduler that can reach the store knows."""
        self.clock.set(moment)
        for scheduler in self._schedulers:
            if scheduler.store.is_up:
                scheduler.ping()
        self.settle()

    def jump(self, **duration):
        self.go_to(self.now() + timedelta(**duration))

    def now(self):
        return datetime.fromtimestamp(self.store.now() / 1000, UTC)

    def settle(self):
        """Give each worker a few looks at the store. It comes before asserting that something has not happened."""
        targets = [(each, each.store.polls + 3) for each in self._schedulers if each.store.is_up]
        wait_until(lambda: all(not s.core.is_started or s.store.polls >= polls for s, polls in targets), "polls")
        unwell = [each.worker.id for each, _ in targets if each.core.is_started and not each.worker.healthy]
        wait_until(lambda: all(each.worker.healthy for each, _ in targets if each.core.is_started), f"{unwell} to heal")

    def ended(self, count=1, job="job", **filters):
        """Wait for this many finished rows, check that no more follow, and give them by tick and attempt."""

        def rows():
            return [row for row in self.client.history(job, limit=10_000, **filters) if row.finished_at]

        wait_until(lambda: len(rows()) >= count, f"{count} finished row(s) of {job}")
        self.settle()
        found = sorted(rows(), key=lambda row: (row.scheduled_at, row.attempt, row.finished_at))
        assert len(found) == count, found
        return found

    def statuses(self, count=1, job="job", **filters):
        return [row.status for row in self.ended(count, job, **filters)]

    def clean_up(self):
        """Have a worker make a pass of the built-in clean-up now."""
        run_id = self.client["tickonce:cleanup"].trigger()
        wait_until(lambda: [run for run in self.client.attempts(run_id) if run.status == "succeeded"], "a clean-up")

    def problems(self, kind):
        return [problem for problem in self.client.problems() if problem.kind == kind]

    def close(self):
        for spy in self._spies:
            spy.unblock()
        for scheduler in self._schedulers:
            scheduler.store.restore()
        for scheduler in self._schedulers:
            scheduler.shutdown(0)


def heard(source, kind):
    """A list that fills with the events of a scheduler or a job."""
    events = []
    source.on(kind)(events.append)
    return events


@pytest.fixture
def cluster():
    """Schedulers on a memory store, whose clock starts at hour(0.5)."""
    made = Cluster()
    yield made
    made.close()


@pytest.fixture
def store_cluster(store, namespace):
    """Schedulers on each built-in store, in real time."""
    made = Cluster(store, namespace)
    yield made
    made.close()


on_quick_stores = pytest.mark.parametrize("store", ["sqlite", "postgres", "mysql", "redis"], indirect=True)
"""Narrows `store_cluster`, since the emulated MongoDB is too slow for more than the core promises."""
