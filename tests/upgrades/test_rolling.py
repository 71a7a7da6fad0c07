"""The last release's workers and this one's share each store, through a deploy and a rollback."""

import json
import os
import signal
import subprocess
import sys
from contextlib import closing

import psycopg
import pytest

from tests.faults.fleet import Fleet, every_tick
from tests.support.manual import ROOT
from tests.support.waiting import wait_until
from tests.upgrades.client import PLANS
from tests.upgrades.dumps import restore
from tests.upgrades.releases import MAIN
from tests.upgrades.shop import FAR, WORKDAYS
from tickonce import Scheduler, SchedulerError, StoreUnavailable, UnreadableRecord, cron
from tickonce.stores import ABSENT, CONTROL, Change, open_store
from tickonce.stores.postgres import schema

JOBS = {
    "extract": {"missed": "all"},
    "transform": {"after": "extract"},
    "load": {"after": "transform"},
    "held": {"overlap": True, "missed": "all", "max_per_worker": 2},
    "fails_at_first": {"missed": "all"},
    "remind": {},
    "report": {},
    "mail": {},
}
CHAINS = sum(PLANS.values())


def as_client(release, url, *call):
    """Call a function of client.py under this release's code."""
    command, environment = [sys.executable, "-m", "tests.upgrades.client", url, *call], {"PYTHONPATH": release}
    source, answer = json.loads(subprocess.check_output(command, env=os.environ | environment, cwd=ROOT))
    assert source.startswith(release)
    return answer


class Release:
    """A worker of one release, which does not claim the `paused` jobs, and that release's client."""

    def __init__(self, fleet, path, jobs, paused=(), **options):
        self.url, self.path = fleet.url, path
        with pytest.MonkeyPatch.context() as patch:
            patch.setenv("PYTHONPATH", path)
            self.worker = fleet.start({name: jobs[name] | {"is_paused": name in paused} for name in jobs}, **options)
        assert self.worker.ask("source").startswith(path)
        self.id = self.worker.ask("id")

    def call(self, *call):
        return as_client(self.path, self.url, *call)

    def stop(self):
        assert self.worker.ask("errors") == []
        self.worker.ask("open_gate")
        self.worker.send(signal.SIGTERM)
        assert self.worker.wait() == 0


@pytest.mark.parametrize("first", ["released", "main"])
def test_a_deploy_and_a_rollback_cancel_double_and_miss_nothing(empty, released, first, tmp_path):
    _, url = empty
    paths = [released, MAIN] if first == "released" else [MAIN, released]
    with closing(Fleet(url, "default", tmp_path)) as fleet:
        new, ids = None, []
        for step, path in enumerate([*paths, paths[0]]):
            old, new = new, Release(fleet, path, {**fleet.ticking, "held": {}}, lease=fleet.short_lease * 5)
            ids.append(new.id)
            if old is not None:
                # Both releases edit the schedule whose run is under way, and see the same run.
                fleet.client["held"].pause(str(step - 1))
                seen = as_client(released, url, "resume_held", str(step - 1))
                assert seen == [run.id for run in fleet.client.history("held", status="running")] != []
                fleet.wait_for_ticks()
                old.stop()
            fleet.client["held"].schedule(cron("0 0 1 1 *", tz="Asia/Tokyo"), key=str(step))
            fleet.client["held"].trigger(str(step))
            fleet.wait_for("held", count=step + 1)
        new.worker.ask("open_gate")
        wait_until(lambda: len(fleet.client.history("held", status="succeeded")) == 3, "the last run")
        ticks = fleet.wait_for_ticks()
        assert sorted(ticks) == every_tick(ticks, fleet.period)
        assert [line.worker for line in fleet.lines("held")] == ids
        assert {run.status for run in fleet.client.history(limit=10_000)} <= {"succeeded", "running"}
        assert new.worker.ask("errors") == []


@pytest.mark.timeout(400)  # MongoDB may be emulated
def test_each_release_carries_on_the_others_work(empty, released, tmp_path):
    with closing(Fleet(empty[1], "default", tmp_path)) as fleet:
        last = Release(fleet, released, JOBS)
        main = hand_over(fleet, last, MAIN, "deploy")
        hand_over(fleet, main, released, "rollback").stop()

        # No worker is left, so nothing can still be run a second time.
        for name in ("deploy", "rollback"):
            for key, count in [(f"{name} {part}{key}", PLANS[key]) for part in ("", "both ") for key in PLANS]:
                ticks = [line.tick for line in started(fleet, "extract", key)]
                assert (len(ticks), ticks) == (count, every_tick(ticks, 100))
                for step in ("transform", "load"):
                    assert [line.tick for line in started(fleet, step, key)] == ticks
        runs = [(line.job, line.key, line.tick, line.attempt) for line in fleet.journal.read() if line.event == "start"]
        assert len(set(runs)) == len(runs)
        counts = {job: len(fleet.lines(job)) for job in ("held", "fails_at_first", "remind", "report", "mail")}
        assert counts == {"held": 8, "fails_at_first": 12, "remind": 2, "report": 4, "mail": 18}
        for job in JOBS:
            rows = fleet.client.history(job, limit=1000)
            assert len(rows) == len(fleet.lines(job))
            assert {row.status for row in rows} == {"succeeded", "failed" if job == "fails_at_first" else "succeeded"}
        mail = fleet.client.schedules("mail")
        assert [(each.key.endswith("joined"), each.timetable) for each in mail] == [(True, WORKDAYS)] * 6


def hand_over(fleet, old, path, name):
    """Start a worker of the release at `path` beside `old`, stop `old`, and give the new one."""
    client = fleet.client

    def wait_for(job, count, status="succeeded"):
        def rows():
            return [row for row in client.history(job, status=status, limit=1000) if row.key.startswith(name)]

        wait_until(lambda: len(rows()) >= count, f"{count} of {status!r} from {job!r} in the {name}")
        return rows()

    def workers(job):
        return [line.worker for line in fleet.lines(job) if line.key.startswith(name)]

    # The old release leaves steps that wait, overlapping runs, failures and pauses, and both read them alike.
    old.worker.ask("close_gate")
    old.worker.ask("pause", "transform")
    old.call("leave_work", name)
    wait_for("extract", CHAINS)
    failures = wait_for("fails_at_first", 3, "failed")
    wait_until(lambda: len(workers("held")) == 2, "two overlapping runs")
    new = Release(fleet, path, JOBS, paused=["transform", "load"])
    wait_until(lambda: len(workers("held")) == 4, "two more beside them")
    assert workers("held") == [old.id, old.id, new.id, new.id]
    wait_until(lambda: old.call("read", *JOBS) == new.call("read", *JOBS), "both to read the same", timeout=20)
    for job, expected in [("remind", ("key", "on leave")), ("report", ("job", "audit"))]:
        assert [(each.scope, each.reason, each.until) for each in client[job].get(name).pauses] == [(*expected, FAR)]
    assert workers("report") == []

    # Each chain goes from the old release to the new and back, and the new one retries the old one's failures.
    new.worker.ask("resume", "transform")
    old.worker.ask("pause", "fails_at_first")
    assert sorted(new.call("take_up_work", name)) == sorted(row.id for row in failures)
    for release in (old, new):
        release.worker.ask("open_gate")
    for job, count in {"load": CHAINS, "held": 4, "fails_at_first": 3, "report": 1}.items():
        wait_for(job, count)
    assert (set(workers("transform")), set(workers("load"))) == ({new.id}, {old.id})
    assert workers("fails_at_first") == [old.id] * 3 + [new.id] * 3

    # Both compete for all work, and the old worker stops in the middle of it.
    old.worker.ask("resume", "transform")
    new.worker.ask("resume", "load")
    old.call("request", f"{name} old")
    new.call("request", f"{name} new")
    new.call("begin_chains", f"{name} both")
    wait_for("load", CHAINS + 5)
    old.stop()

    # Only the new worker is left to apply the old release's requests, and to end its timed pauses.
    old.call("request", f"{name} late")
    wait_until(lambda: len(workers("mail")) >= 9, "the requests")  # with no read, which would apply them itself
    until = old.call("pause_briefly", name)
    for job, count in {"load": 2 * CHAINS, "mail": 9, "remind": 1, "report": 2}.items():
        wait_for(job, count)
    for job in ("remind", "report"):
        [row] = client.history(job, key=f"{name} brief")
        assert row.started_at.timestamp() * 1000 >= until
    assert client["fails_at_first"].retry_failed() == []
    return new


def started(fleet, job, key):
    return [line for line in fleet.lines(job) if line.key == key]


@pytest.mark.parametrize("which", ["released", "main"])
def test_a_newer_releases_bookkeeping_outlasts_the_clean_up(released, which, tmp_path):
    url = f"sqlite:///{tmp_path / 'jobs.db'}"
    with closing(open_store(url)) as store:
        store.commit("default", "op", [Change("tickonce:newer", "k", ABSENT, "{}", "tickonce:newer")])
        as_client(released if which == "released" else MAIN, url, "clean_up")
        assert [record.body for record in store.read("default", [("tickonce:newer", "k")])] == ["{}"]


def test_a_schedule_that_the_last_release_has_set_aside_is_a_problem():
    """It moves a record that it cannot read to a lane of its own, where this release finds one that it can read."""
    scheduler = Scheduler("memory://")
    scheduler["job"].schedule(WORKDAYS, key="acme")
    [record] = scheduler.store.read("default", [("job", "acme")])
    parked = Change("job", "acme", record.version, record.body, "job\tunreadable", scheduler.store.now() + 300_000)
    scheduler.store.commit("default", "op", [parked])
    assert [(problem.kind, problem.key) for problem in scheduler.problems()] == [("unreadable", "acme")]


def test_pauses_that_cannot_be_read_stop_claims():
    scheduler, errors, ran = Scheduler("memory://", poll="10ms"), [], []
    scheduler.on(SchedulerError)(errors.append)
    scheduler.job("bill")(lambda: ran.append(1)).once()
    newer = '{"everything":[{"since":1}],"limits":{}}'
    scheduler.store.commit("default", "op", [Change(*CONTROL, ABSENT, newer, CONTROL[0])])
    with scheduler:
        wait_until(lambda: errors, "a report")
        assert "The stored pauses cannot be read" in errors[0].message
        assert not scheduler.worker.healthy
        with pytest.raises(UnreadableRecord, match="pause --all"):
            scheduler.resume_all()
        assert scheduler.pause_all()
        wait_until(lambda: scheduler.worker.healthy, "the pauses to be read")
        assert (ran, scheduler.history("bill")) == ([], [])
        scheduler.resume_all()
        wait_until(lambda: ran, "the run")


@pytest.mark.parametrize("number", [1, 2])
def test_an_upgrade_of_postgres_locks_no_table_and_needs_no_ownership(postgres_server, number):
    url = postgres_server.url_for(database := postgres_server.create_database())
    restore("postgres", url, number)
    role = f"{database}_deployer"
    postgres_server.sql(f"CREATE ROLE {role} LOGIN PASSWORD 'deployer'")
    postgres_server.sql(
        f"GRANT ALL ON SCHEMA public TO {role}; GRANT ALL ON ALL TABLES IN SCHEMA public TO {role}", url=url
    )
    with psycopg.connect(url) as dump:
        dump.execute("LOCK tickonce_format, tickonce_records, tickonce_history, tickonce_receipts IN ACCESS SHARE MODE")
        # As the command opens it: it sets up no new store, but brings one that exists up to date.
        with closing(open_store(postgres_server.url_for(database, role, "deployer"), create=False)) as store:
            assert Scheduler(store)["mail"].get("later").status == "scheduled"


def test_a_later_migration_is_applied_once_and_never_queues_for_a_lock(postgres_server, monkeypatch):
    url = postgres_server.url_for(postgres_server.create_database())
    with closing(open_store(url)) as store:
        store.migrate()
        monkeypatch.setattr(schema, "MIGRATIONS", 2)
        added = "ALTER TABLE tickonce_history ADD COLUMN added integer;"
        monkeypatch.setattr(schema, "_read", lambda name, read=schema._read: added if "/2" in name else read(name))
        with psycopg.connect(url) as dump, pytest.raises(StoreUnavailable, match="lock timeout"):
            dump.execute("LOCK tickonce_history IN ACCESS SHARE MODE")
            store.migrate()
        store.migrate()
        store.migrate()
    assert postgres_server.sql("SELECT added FROM tickonce_history", url=url) == []
