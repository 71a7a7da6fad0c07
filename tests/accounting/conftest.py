import sqlite3
from contextlib import closing
from datetime import UTC, datetime

import pytest

from tickonce import Scheduler
from tickonce.testing import Harness, harness, make_run
from tickonce.testing.virtual import VirtualClock, VirtualStore
from tickonce.upkeep.cleanup import clean_up


def utc(*parts):
    return datetime(2027, *parts, tzinfo=UTC)


class App:
    """One store on a virtual clock, and one release of the app at a time. Its job fails while `failing` has its key."""

    def __init__(self, monkeypatch):
        clock = VirtualClock(int(utc(1, 1).timestamp() * 1000))
        self.store = VirtualStore(clock.now)
        monkeypatch.setattr(harness, "VirtualClock", lambda start: clock)
        monkeypatch.setattr(harness, "VirtualStore", lambda now: self.store)
        self.harness, self.ran, self.failing = None, [], set()

    def handler(self, run, **args):
        self.ran.append(run)
        if run.key in self.failing:
            raise ValueError(f"{run.key!r} was declined")

    def deploy(self, timetable=None, *, handler=None, settings=None, **options):
        self.close()
        self.scheduler = Scheduler(**settings or {})
        self.job = self.scheduler.job("job", timetable, **options)(handler or self.handler)
        self.harness = Harness(self.scheduler)
        return self.job

    def advance(self, time=0):
        return self.harness.advance(time, raise_errors=False)

    def clean_up(self):
        core = self.scheduler.core
        clean_up(core.namespace, core.settings, make_run())

    def ticks(self, form="%m-%d"):
        return [f"{run.scheduled_at:{form}}" for run in self.ran]

    def periods(self):
        return [str(run.period) for run in self.ran]

    def skips(self, key=None):
        runs = self.scheduler.history("job", key=key, status="skipped")
        return [(run.reason, run.ticks) for run in reversed(runs)]

    def problems(self):
        return [(problem.kind, problem.count) for problem in self.scheduler.problems()]

    def close(self):
        if self.harness is not None:
            self.harness.close()


@pytest.fixture
def app(monkeypatch):
    with closing(App(monkeypatch)) as app:
        yield app


@pytest.fixture
def connection():
    """The harness takes any transaction to commit."""
    with closing(sqlite3.connect(":memory:")) as connection:
        yield connection
