"""Reads give all that there is, also while runs end, and nothing that is not theirs."""

from datetime import timedelta
from threading import Event

import pytest

from tests.support.inprocess import on_quick_stores
from tests.support.waiting import wait_until
from tickonce import Scheduler, at, every, hourly
from tickonce.cluster import audit
from tickonce.testing import Harness


@on_quick_stores
@pytest.mark.parametrize("ending", [1, 4, 12], ids="{} end between pages".format)
def test_paging_gives_each_run_once_while_runs_end(store_cluster, ending):
    client, gates = store_cluster.client, {f"key-{number}": Event() for number in range(12)}
    job = store_cluster.worker(lambda run: run.key == "early" or gates[run.key].wait(120), max_per_worker=12)["job"]
    job.once(key="early")
    store_cluster.ended(1)
    job.schedule_many(dict.fromkeys(gates, at(store_cluster.now())))
    wait_until(lambda: len(client.history(status="running")) == 12, "all to start")
    seen, page = [], client.history(limit=3)
    try:
        while page.cursor:
            seen += [run.key for run in page]
            running = [run.key for run in client.history(status="running")]
            ended = set([key for key in running if key not in seen][:ending])
            for key in ended:
                gates[key].set()
            wait_until(lambda keys=ended: not keys & {run.key for run in client.history(status="running")}, "ends")
            page = client.history(limit=3, cursor=page.cursor)
    finally:
        for gate in gates.values():
            gate.set()
    assert sorted(seen + [run.key for run in page]) == sorted(["early", *gates])


def test_a_page_that_runs_under_way_fill_exactly_is_the_last(cluster):
    spy = cluster.spy(blocked=True)
    cluster.worker(spy)["job"].schedule_many(dict.fromkeys("ab", at(cluster.now())))
    spy.started(2)
    page = cluster.client.history(limit=2)
    assert (len(page), page.cursor) == (2, None)


def test_the_id_of_any_tick_in_a_skipped_stretch_finds_that_stretch():
    scheduler = Scheduler()
    scheduler.job("poll", hourly())(lambda: None)
    with Harness(scheduler) as harness:
        harness.advance()
        harness.downtime("6h")
        harness.advance()
        [stretch] = scheduler.history(status="skipped")

        def found(hours, suffix=""):
            return scheduler.attempts(f"poll@{(stretch.scheduled_at + timedelta(hours=hours)).isoformat()}{suffix}")

        assert stretch.ticks == 5 and [found(hours) for hours in range(5)] == [[stretch]] * 5
        assert found(-1) == found(6) == found(2, "~trigger") == []
        assert [run.status for run in found(5)] == ["succeeded"]


def test_a_keys_audit_trail_has_what_touched_it(monkeypatch):
    scheduler = Scheduler()
    sync = scheduler.job("sync")(lambda run: 1 / run.key.endswith("well"))
    with Harness(scheduler) as harness:
        sync.schedule_many(dict.fromkeys(["eu-1", "eu-2", "eu-well", "us-1", "us-2", "us-well"], every("1h")))
        harness.advance("1h", raise_errors=False)

        def trail(key, job="sync"):
            return [entry.action for entry in scheduler.audit(job, key=key)]

        sync.dismiss_failed("eu-")
        assert (trail("eu-1"), trail("eu-1", None), trail("eu-well"), trail("us-1")) == (
            ["dismiss"],
            ["dismiss"],
            [],
            [],
        )
        sync.pause()
        assert (trail("us-1"), trail("us-1", None)) == (["pause"], [])
        sync.schedule_many(dict.fromkeys(["eu-1", "us-1", "us-2", "us-well"], every("1h")), prune=True)
        assert (trail("eu-well"), trail("us-well")) == (["remove", "pause"], ["pause"])
        monkeypatch.setattr(audit, "MOST_KEYS", 1)
        sync.retry_failed()
        assert (trail("us-2"), trail("eu-1")) == (["retry", "pause"], ["pause", "dismiss"])


def test_a_deploy_that_changes_a_declared_timetable_is_in_the_audit_trail(cluster):
    for timetable in (hourly(), hourly(), every("2h"), None):
        worker = cluster.worker(lambda: None, timetable)
        cluster.settle()
        worker.shutdown()
        cluster.jump(seconds=1)
    removed, changed = cluster.client.audit()
    assert (changed.action, changed.job, changed.key) == ("reschedule", "job", "") and changed.by.startswith("worker ")
    assert "declares every('2h'" in changed.detail and "declares no timetable" in removed.detail
