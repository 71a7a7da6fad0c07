"""A chain of three jobs on a virtual clock, whose processes can be killed before any write."""

from collections import Counter
from contextlib import contextmanager
from datetime import UTC, datetime
from functools import partial

from tickonce import Scheduler, daily
from tickonce.testing import Harness, harness, make_run
from tickonce.testing.virtual import VirtualClock, VirtualStore
from tickonce.upkeep.cleanup import clean_up

JOBS = {"invoice": None, "email": "invoice", "archive": "email"}
"""Each job, and the one that it runs after."""

KEY = "acme"


def day(number, hour=0):
    """A day of January 2027. A chain starts at day(10, 1)."""
    return datetime(2027, 1, number, hour, tzinfo=UTC)


def run_id(job, number):
    return f"{job}/{KEY}@2027-01-{number:02}T00:00:00Z"


class Killed(BaseException):
    """The end of a process. No `except Exception` can go on after it."""


class Killer:
    """Counts a store's writes. Each change of a commit is one, since a store need not apply them together."""

    def __init__(self, store):
        self._writes_left, self._is_writing = None, False
        for name in ("claim", "purge", "commit_together", "commit_unless_posted", "add"):
            if hasattr(store, name):
                setattr(store, name, partial(self._write, getattr(store, name)))
        store.commit = partial(self._commit, store.commit)

    @contextmanager
    def allowing(self, writes):
        self._writes_left = writes
        try:
            yield
        finally:
            self._writes_left = None

    def _commit(self, commit, namespace, op, changes, **options):
        if self._writes_left is None or self._is_writing:
            return commit(namespace, op, changes, **options)
        allowed, self._writes_left = self._writes_left, max(0, self._writes_left - len(changes))
        committed = commit(namespace, op, changes[:allowed], **options)
        if allowed < len(changes):
            raise Killed
        return committed

    def _write(self, write, *args, **options):
        if self._writes_left == 0:
            raise Killed
        if self._writes_left is not None:
            self._writes_left -= 1
        self._is_writing = True
        try:
            return write(*args, **options)
        finally:
            self._is_writing = False


class Chain:
    """Its first job ticks daily for one key, and each handler saves the days that it has done.

    A job fails while `failing` has its name. `options` has the options of any job, by its name.
    """

    def __init__(self, monkeypatch, jobs=JOBS, **options):
        clock = VirtualClock(int(day(10, 1).timestamp() * 1000))
        self.store = VirtualStore(clock.now)
        self.killer = Killer(self.store)
        monkeypatch.setattr(harness, "VirtualClock", lambda start: clock)
        monkeypatch.setattr(harness, "VirtualStore", lambda now: self.store)
        self.options, self.runs, self.failing = options, [], set()
        self._harnesses = []
        self.deploy(jobs)
        self["invoice"].schedule(daily().starting(day(1)), key=KEY, args={"price": 5})

    def __getitem__(self, job):
        return self.scheduler[job]

    def _handle(self, run, price=None):
        self.runs.append(run)
        if run.job in self.failing:
            raise ValueError("declined")
        run.save(sorted({*(run.state or ()), run.scheduled_at.day}))

    def start_worker(self, jobs):
        scheduler = Scheduler()
        for name, parent in jobs.items():
            scheduler.job(name, after=parent, **self.options.get(name, {}))(self._handle)
        self._harnesses.append(Harness(scheduler))
        return self._harnesses[-1]

    def deploy(self, jobs=None):
        """Replace the worker that `advance` drives. The old one does nothing more, as if it had died."""
        self.jobs = jobs or self.jobs
        self.harness = self.start_worker(self.jobs)
        self.scheduler = self.harness.scheduler

    def advance(self, time="1m"):
        return self.harness.advance(time, raise_errors=False)

    def clean_up(self):
        """Make a pass of the built-in job, which a harness does not run."""
        clean_up(self.scheduler.core.namespace, self.scheduler.core.settings, make_run())

    def days(self, job):
        """The ticks for which a job's handler was called, in order."""
        return [run.scheduled_at.day for run in self.runs if run.job == job]

    def skips(self, job):
        return sorted((row.scheduled_at.day, row.reason) for row in self.scheduler.history(job, status="skipped"))

    def problems(self):
        return [(problem.job, problem.kind, problem.count) for problem in self.scheduler.problems()]

    def records(self):
        """The job and key of each record but those that the workers keep about themselves."""
        lanes = list(self.store.lanes("default").wakes)
        ids = sorted((record.job, record.key) for record in self.store.peek("default", lanes, 1000))
        unfinished_work = ("tickonce:inbox", "tickonce:moves")
        return [(job, key) for job, key in ids if not job.startswith("tickonce:") or job in unfinished_work]

    def rows(self):
        rows = self.scheduler.history(limit=1000)
        return Counter((row.id, row.status, row.reason) for row in rows)

    def close(self):
        for each in self._harnesses:
            each.close()
