"""Stored data is JSON that names no code, damage is set aside, and the store stays bounded."""

import gc
import json
import sys
import uuid
from datetime import timedelta
from functools import lru_cache

import pytest

from tests.support.inprocess import HOURLY, heard, hour, on_quick_stores
from tests.support.waiting import wait_until
from tickonce import InvalidValue, Retention, SchedulerError, at, every
from tickonce.stores.contract import Change, HistoryQuery

LRU_CACHE = type(lru_cache(int))


def everything_stored(cluster):
    store, namespace = cluster.store, cluster.namespace
    records = store.peek(namespace, list(store.lanes(namespace).wakes), 100_000)
    return [*records, *store.history(namespace, HistoryQuery(limit=100_000))]


def stored_record(cluster, key):
    return cluster.store.read(cluster.namespace, [("job", key)])[0]


def damage(cluster, key, change):
    record = stored_record(cluster, key)
    body = change(record.body)
    write = Change("job", key, record.version, body, record.lane, record.due_at)
    assert not cluster.store.commit(cluster.namespace, uuid.uuid4().hex[:16], [write]).conflicts
    return body


def test_everything_stored_is_json_that_names_neither_code_nor_a_command(cluster):
    def private_function(run, when):
        run.save({"seen": when})

    worker = cluster.scheduler()
    worker.job("job")(private_function).schedule(HOURLY, key="k", args={"when": hour(0)})
    worker.command("tool", [sys.executable, "-Sc", "'private words'"], HOURLY, env={"TOKEN": "private value"})
    cluster.start(worker)
    cluster.go_to(hour(1))
    assert cluster.statuses(1) == cluster.statuses(1, "tool") == ["succeeded"]
    stored = json.dumps([json.loads(each.body) for each in everything_stored(cluster)])
    assert "2030-01-07T00:00:00Z" in stored
    assert not [word for word in ("private", __name__, sys.executable) if word in stored]


DAMAGE = {
    "not JSON": lambda body: body[:-3],
    "a wrong type": lambda body: json.dumps(json.loads(body) | {"next": "soon"}),
    "a newer format": lambda body: json.dumps(json.loads(body) | {"format": 2}),
    "a newer field": lambda body: json.dumps(json.loads(body) | {"priority": 1}),
    "a newer timetable": lambda body: json.dumps(json.loads(body) | {"timetable": "lunar full"}),
    "an unknown zone": lambda body: json.dumps(json.loads(body) | {"tz": "Mars/Olympus"}),
}


@pytest.mark.parametrize("change", DAMAGE.values(), ids=DAMAGE)
def test_an_unreadable_schedule_is_parked_and_reported_and_never_deleted(cluster, change):
    spy, worker = cluster.spy(), cluster.scheduler()
    errors = heard(worker, SchedulerError)
    job = worker.job("job")(spy)
    job.schedule_many({"bad": HOURLY, "good": HOURLY})
    body = damage(cluster, "bad", change)
    cluster.start(worker)
    cluster.go_to(hour(1))
    assert [row.key for row in cluster.ended(1)] == ["good"]
    assert "'bad'" in wait_until(lambda: errors, "the report")[0].message
    assert [problem.key for problem in wait_until(lambda: cluster.problems("unreadable"), "the problem")] == ["bad"]
    assert [each.status for each in cluster.client.schedules()] == ["unreadable", "scheduled"]
    cluster.jump(days=30)
    cluster.clean_up()
    assert stored_record(cluster, "bad").body == body
    assert job.unschedule("bad") and job.schedule(HOURLY, key="bad")
    assert cluster.problems("unreadable") == []


@on_quick_stores
def test_a_damaged_one_shot_is_parked_on_each_store(store_cluster):
    cluster = store_cluster
    cluster.client["job"].schedule_many(dict.fromkeys(["bad", "good"], at(cluster.now())))
    damage(cluster, "bad", lambda body: "{")
    cluster.worker(cluster.spy())
    assert [row.key for row in cluster.ended(1)] == ["good"]
    wait_until(lambda: cluster.problems("unreadable"), "the problem")
    assert stored_record(cluster, "bad").body == "{"


def test_a_parked_schedule_runs_again_once_it_can_be_read(cluster):
    spy = cluster.spy()
    cluster.client["job"].once(key="k")
    whole = stored_record(cluster, "k").body
    damage(cluster, "k", DAMAGE["a newer format"])
    cluster.worker(spy)
    wait_until(lambda: cluster.problems("unreadable"), "the problem")
    damage(cluster, "k", lambda body: whole)
    cluster.jump(minutes=10)
    assert cluster.statuses(1) == ["succeeded"]


def test_a_boot_does_not_overwrite_a_declared_schedule_in_a_newer_format(cluster):
    cluster.worker(cluster.spy(), HOURLY).shutdown()
    body = damage(cluster, "", DAMAGE["a newer format"])
    cluster.worker(cluster.spy(), every("1m"))
    assert stored_record(cluster, "").body == body


def test_a_busy_job_pushes_out_neither_a_quiet_ones_history_nor_its_own_failures(cluster):
    worker = cluster.scheduler(retention=5)
    worker.job("quiet")(cluster.spy()).once()
    worker.job("job", HOURLY, missed="all")(cluster.spy(failures=8))
    cluster.start(worker)
    cluster.go_to(hour(40.1))
    wait_until(lambda: worker["job"].get().last_success_at == hour(40), "the catching up")
    cluster.clean_up()
    assert cluster.statuses(13) == ["failed"] * 8 + ["succeeded"] * 5
    assert [row.scheduled_at for row in cluster.ended(5, status="succeeded")] == [hour(n) for n in range(36, 41)]
    assert cluster.statuses(1, "quiet") == ["succeeded"]


def test_history_is_bounded_by_default(cluster):
    async def nothing(): ...

    worker = cluster.worker(nothing)
    worker["job"].schedule_many(dict.fromkeys(map(str, range(10_050)), at(hour(0))))
    wait_until(lambda: not worker.schedules(limit=1), "the burst")
    cluster.jump(minutes=2)
    wait_until(lambda: len(worker.history("job", limit=20_000)) == 10_000, "the clean-up to come by itself")


def test_history_can_be_bounded_by_age(cluster):
    worker = cluster.scheduler(retention=Retention(success_age="1d", failure_age="7d"))
    job = worker.job("job")(cluster.spy(failures=1))
    cluster.start(worker)
    for number in (1, 2):
        job.once()
        cluster.ended(number)
    for days, left in [(0.5, {"failed", "succeeded"}), (1, {"failed"}), (7, {"skipped"}), (2, set())]:
        cluster.jump(days=days)
        wait_until(lambda days=days: days != 7 or worker.history(status="skipped"), "the failure to lapse")
        cluster.clean_up()
        assert {row.status for row in worker.history()} == left


@on_quick_stores
def test_cleanup_prunes_on_each_store_even_while_everything_is_paused(store_cluster):
    worker = store_cluster.scheduler(retention=Retention(successes=2))
    worker.job("job")(store_cluster.spy()).schedule_many(dict.fromkeys("abcd", at(time := store_cluster.now())))
    store_cluster.start(worker)
    store_cluster.ended(4)
    worker.pause_all()
    store_cluster.clean_up()
    assert len(worker.history()) == 2
    assert worker["job"].schedule_many(dict.fromkeys("abcde", at(time))) == 1  # the pruned ones are known to have run


def test_a_backfill_refuses_to_guess_about_ticks_whose_history_is_pruned(cluster):
    worker = cluster.scheduler(retention=1)
    job = worker.job("job", HOURLY, missed="all")(cluster.spy())
    cluster.start(worker)
    cluster.go_to(hour(3.1))
    wait_until(lambda: job.get().last_success_at == hour(3), "the catching up")
    cluster.clean_up()
    with pytest.raises(InvalidValue, match="rerun=True"):
        job.backfill(hour(1), hour(3))


def test_one_shots_leave_no_record_behind_even_when_they_fail(cluster):
    job = cluster.worker(cluster.spy(failures=3))["job"]
    for _ in range(6):
        job.once()
    cluster.ended(6)
    cluster.jump(days=8)
    wait_until(lambda: not cluster.store.scan(cluster.namespace, "job", limit=10), "the records to go")


def test_the_store_and_the_process_stay_the_same_size_as_a_per_second_job_goes_on(cluster):
    async def tick(run): ...

    def sizes_after(ticks):
        job.resume()
        cluster.jump(seconds=ticks)
        target = cluster.now() - timedelta(seconds=2)
        wait_until(lambda: (job.get().last_success_at or hour(0)) > target, "the catching up")
        job.pause()
        cluster.jump(minutes=5)  # until then, the store remembers its commits in case one is replayed
        cluster.clean_up()
        for each in gc.get_objects():
            if type(each) is LRU_CACHE and each.cache_info().maxsize:  # bounded, but perhaps not full yet
                each.cache_clear()
        gc.collect()
        return len(everything_stored(cluster)), len(gc.get_objects())

    worker = cluster.scheduler(retention=10)
    job = worker.job("job", every("1s"), missed="all")(tick)
    cluster.start(worker)
    before, after = sizes_after(200), sizes_after(700)
    assert after[0] - before[0] < 50
    assert after[1] - before[1] < 500
