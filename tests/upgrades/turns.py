"""Releases that take turns at one store on a virtual clock, each in a process of its own, so that months can pass."""

import logging
import os
import subprocess
import sys
from datetime import UTC, datetime

from msgspec import convert, json

import tickonce
from tests.support.manual import ROOT
from tickonce import Scheduler
from tickonce.stores import ABSENT, Change, HistoryQuery, Record, Row
from tickonce.testing import Harness, harness
from tickonce.testing.virtual import VirtualStore


class Turns:
    """The app has the job `bill`. `with_step` adds the step `mail`, which release 0.1.0 cannot have."""

    def __init__(self, *, with_step=False):
        self._state = {"now": utc(1, 1).isoformat(), "records": [], "rows": [], "with_step": with_step}
        self.runs = []
        """The job, key, date, args and period of each run that succeeded."""

    def take(self, release, code):
        """Run some code under a release. It has `bill`, `harness`, `failing`, `utc` and all of tickonce's names."""
        command, environment = [sys.executable, "-m", __spec__.name], os.environ | {"PYTHONPATH": release}
        asked = json.encode([self._state, code])
        source, self._state, runs = json.decode(
            subprocess.check_output(command, input=asked, env=environment, cwd=ROOT)
        )
        assert source.startswith(release)
        self.runs += runs

    def seen(self, field, key, job="bill"):
        return [run[field] for run in self.runs if (run["job"], run["key"]) == (job, key)]


def utc(*parts):
    return datetime(2027, *parts, tzinfo=UTC)


def take_turn(state, code):
    scheduler, runs, failing, stores = Scheduler(), [], set(), []

    def open_store(clock):
        stores.append(VirtualStore(clock))
        load(stores[0], state)
        return stores[0]

    harness.VirtualStore = open_store

    def handle(run, price=None):
        if run.key in failing:
            raise ValueError("declined")
        period = getattr(run, "period", None)
        seen = {"date": f"{run.scheduled_at:%m-%d}", "price": price, "period": period and str(period)}
        runs.append({"job": run.job, "key": run.key, **seen})

    bill = scheduler.job("bill", missed="all", on_failure="hold")(handle)
    if state["with_step"]:
        scheduler.job("mail", after=bill)(handle)
    with Harness(scheduler, start=datetime.fromisoformat(state["now"])) as turn:
        names = {"bill": bill, "scheduler": scheduler, "harness": turn, "failing": failing, "utc": utc}
        exec(code, vars(tickonce) | names)
        assert "unreadable" not in [problem.kind for problem in scheduler.problems()]
    return state | dump(stores[0]) | {"now": turn.now.isoformat()}, runs


def load(store, state):
    records, rows = convert(state["records"], list[Record]), convert(state["rows"], list[Row])
    changes = [Change(each.job, each.key, ABSENT, each.body, each.lane, each.due_at) for each in records]
    if rows:  # a store takes rows only with a record
        changes[0].rows = rows
    assert not store.commit("default", "load", changes).conflicts


def dump(store):
    records = store.peek("default", list(store.lanes("default").wakes), 10_000)
    return {"records": records, "rows": store.history("default", HistoryQuery(limit=10_000))[::-1]}


if __name__ == "__main__":
    logging.disable()
    sys.stdout.buffer.write(json.encode([tickonce.__file__, *take_turn(*json.decode(sys.stdin.buffer.read()))]))
