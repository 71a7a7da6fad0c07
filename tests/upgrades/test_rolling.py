"""The last release's workers and this one's share each store, through a deploy and a rollback."""

import signal
import subprocess
import sys
from contextlib import closing

import psycopg
import pytest

from tests.faults.fleet import Fleet, every_tick
from tests.support.waiting import wait_until
from tests.upgrades.releases import RELEASED_STORES
from tickonce import Scheduler, SchedulerError, StoreUnavailable, UnreadableRecord, cron
from tickonce.cluster.namespace import note
from tickonce.stores import ABSENT, CONTROL, Change, open_store
from tickonce.stores.postgres import schema


def run_released(released, url, code):
    script = f"import tickonce; assert {released!r} in tickonce.__file__; scheduler = tickonce.Scheduler({url!r})\n"
    return subprocess.check_output([sys.executable, "-c", script + code], env={"PYTHONPATH": released}, text=True)


@pytest.mark.parametrize("empty", RELEASED_STORES, indirect=True)
@pytest.mark.parametrize("first", ["released", "main"])
def test_a_deploy_and_a_rollback_cancel_double_and_miss_nothing(empty, released, first, tmp_path, monkeypatch):
    _, url = empty
    paths = [released, ""] if first == "released" else ["", released]
    with closing(Fleet(url, "default", tmp_path)) as fleet:
        worker, ids = None, []
        for step, path in enumerate([*paths, paths[0]]):
            monkeypatch.setenv("PYTHONPATH", path)
            old, worker = worker, fleet.start({**fleet.ticking, "held": {}}, lease=fleet.short_lease * 5)
            assert (released in worker.ask("source")) == bool(path)
            ids.append(worker.ask("id"))
            if old is not None:
                # Both releases edit the schedule whose run is under way, and see the same run.
                fleet.client["held"].pause(str(step - 1))
                seen = run_released(released, url, f"scheduler['held'].resume('{step - 1}')\n" + RUNNING)
                assert seen.split() == [run.id for run in fleet.client.history("held", status="running")] != []
                fleet.wait_for_ticks()
                assert old.ask("errors") == []
                old.ask("open_gate")
                old.send(signal.SIGTERM)
                assert old.wait() == 0
            fleet.client["held"].schedule(cron("0 0 1 1 *", tz="Asia/Tokyo"), key=str(step))
            fleet.client["held"].trigger(str(step))
            fleet.wait_for("held", count=step + 1)
        worker.ask("open_gate")
        wait_until(lambda: len(fleet.client.history("held", status="succeeded")) == 3, "the last run")
        ticks = fleet.wait_for_ticks()
        assert sorted(ticks) == every_tick(ticks, fleet.period)
        assert [line.worker for line in fleet.lines("held")] == ids
        assert {run.status for run in fleet.client.history(limit=10_000)} <= {"succeeded", "running"}
        assert worker.ask("errors") == []


RUNNING = "print(*(run.id for run in scheduler.history('held', status='running')))"

CLEAN_UP = """
import time
scheduler = tickonce.Scheduler(scheduler.store, auto_clear="1ms")
with scheduler:
    while len(scheduler.history("tickonce:cleanup", status="succeeded")) < 3:
        scheduler["tickonce:cleanup"].trigger()
        time.sleep(0.05)
"""


def test_newer_bookkeeping_outlasts_each_releases_clean_up(released, make):
    scheduler = make()
    in_reach = Change("tickonce:careless", "k", ABSENT, "{}", "tickonce:careless")
    scheduler.store.commit("default", "op", [note(("tickonce:newer", "k"), None, {}), in_reach])

    def left():
        return {
            record.job for record in scheduler.store.read("default", [("tickonce:newer", "k"), (in_reach.job, "k")])
        }

    run_released(released, repr(scheduler.store), CLEAN_UP)
    assert left() == {"tickonce:newer"}
    scheduler["tickonce:cleanup"].remove()
    scheduler.store.commit("default", "again", [in_reach])
    exec(CLEAN_UP, {"tickonce": sys.modules["tickonce"], "scheduler": scheduler})
    assert left() == {"tickonce:newer", "tickonce:careless"}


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


def test_an_upgrade_of_postgres_locks_no_table_and_needs_no_ownership(postgres_server, released):
    url = postgres_server.url_for(database := postgres_server.create_database())
    run_released(released, url, "scheduler['job'].once(delay='1h', key='k')")
    role = f"{database}_deployer"
    postgres_server.sql(f"CREATE ROLE {role} LOGIN PASSWORD 'deployer'")
    postgres_server.sql(
        f"GRANT ALL ON SCHEMA public TO {role}; GRANT ALL ON ALL TABLES IN SCHEMA public TO {role}", url=url
    )
    with psycopg.connect(url) as dump:
        dump.execute("LOCK tickonce_format, tickonce_records, tickonce_history, tickonce_receipts IN ACCESS SHARE MODE")
        # As the command opens it: it sets up no new store, but brings one that exists up to date.
        with closing(open_store(postgres_server.url_for(database, role, "deployer"), create=False)) as store:
            assert Scheduler(store)["job"].get("k").status == "scheduled"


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
