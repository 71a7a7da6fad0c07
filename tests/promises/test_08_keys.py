"""Keys, pauses, triggers and backfills."""

from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime

import pytest

from tests.support.inprocess import HOURLY, hour, on_quick_stores
from tests.support.waiting import wait_until
from tickonce import InvalidValue, NotFound, cron, every


def test_once_with_no_key_makes_a_unique_one(cluster):
    spy = cluster.spy()
    job = cluster.worker(spy)["job"]
    keys = [job.once(at=hour(0)) for _ in range(5)]
    cluster.ended(5)
    assert sorted(run.key for run in spy.runs) == sorted(set(keys))


@pytest.mark.parametrize(("if_exists", "winner"), [("replace", 2), ("keep", 1)])
def test_the_same_key_replaces_a_pending_one_shot_unless_it_is_to_be_kept(cluster, if_exists, winner):
    spy = cluster.spy()
    job = cluster.worker(spy)["job"]
    for number in (1, 2):
        job.once(at=hour(number), key="k", args={"n": number}, if_exists=if_exists)
    cluster.go_to(hour(3))
    cluster.ended(1)
    assert (spy.ticks, spy.runs[0].args) == ([hour(winner)], {"n": winner})


def test_the_same_key_queues_one_follow_up_behind_a_run_and_is_then_free(store_cluster):
    cluster, spy = store_cluster, store_cluster.spy(blocked=True)
    cluster.worker(spy)
    cluster.worker(spy)
    job = cluster.client["job"]
    job.once(key="k", args={"n": 1})
    spy.started()
    job.once(key="k", args={"n": 2})
    due = job.get("k").next_tick_at
    wait_until(lambda: cluster.client.now() > due, "a later millisecond")  # in the same one, it is the same tick
    job.once(key="k", args={"n": 3})
    spy.unblock()
    assert sorted(run.reason or run.status for run in cluster.ended(3)) == ["replaced", "succeeded", "succeeded"]
    assert job.get("k") is None
    job.once(key="k", args={"n": 4}, if_exists="keep")
    spy.started(3)
    assert ([run.args["n"] for run in spy.runs], spy.most_active) == ([1, 3, 4], 1)
    assert spy.runs[0].token < spy.runs[1].token < spy.runs[2].token


def test_a_handler_can_schedule_its_own_follow_up_and_each_has_its_own_id(cluster):
    ids = []

    def again(run):
        ids.append(run.id)
        if len(ids) < 30:
            job.once(key="k")

    job = cluster.worker(again)["job"]
    job.once(key="k")
    cluster.ended(30)
    assert len(set(ids)) == 30


def test_scheduling_the_same_timetable_again_keeps_its_countdown(cluster):
    job = cluster.client["job"]
    assert job.schedule(every("1h"), key="k") is True
    due = job.get("k").next_at
    cluster.jump(minutes=20)
    assert job.schedule(every("1h"), key="k") is False
    assert job.schedule(every("2h"), key="k", if_exists="keep") is False
    assert job.schedule(every("1h"), key="k", args={"n": 1}) is True
    assert (job.get("k").next_at, job.get("k").args) == (due, {"n": 1})


def test_schedule_many_counts_changes_and_prunes_only_when_asked(cluster):
    job = cluster.worker(cluster.spy(), HOURLY)["job"]
    assert job.schedule_many({"a": HOURLY, "b": (HOURLY, {"n": 1})}) == 2
    assert job.schedule_many({"b": (HOURLY, {"n": 1}), "c": HOURLY}) == 1
    assert [each.key for each in cluster.client.schedules()] == ["", "a", "b", "c"]
    assert job.schedule_many({"b": (HOURLY, {"n": 1})}, prune=True) == 2
    assert [(each.key, each.args) for each in cluster.client.schedules()] == [("", {}), ("b", {"n": 1})]


def test_unschedule_says_whether_there_was_a_schedule(cluster):
    spy = cluster.spy()
    job = cluster.worker(spy)["job"]
    job.schedule(HOURLY, key="k")
    assert (job.unschedule("k"), job.unschedule("k"), job.get("k")) == (True, False, None)
    cluster.go_to(hour(2))
    assert spy.runs == []


@pytest.mark.parametrize("overlap", [False, True])
def test_unscheduling_during_a_run_lets_it_finish_with_no_retry(cluster, overlap):
    spy = cluster.spy(blocked=True, failures=1)
    job = cluster.worker(spy, retries=3, backoff=0, overlap=overlap)["job"]
    job.schedule(HOURLY, key="k")
    cluster.go_to(hour(1))
    run = spy.started()
    assert job.unschedule("k")
    cluster.go_to(hour(2))
    assert not run.cancelled
    spy.unblock()
    assert cluster.statuses(1) == ["failed"]
    assert cluster.client.schedules() == []


def test_a_key_created_again_waits_for_the_old_run_and_inherits_nothing_from_it(cluster):
    states = []
    spy = cluster.spy(blocked=True, then=lambda run: (states.append(run.state), run.save(run.args)))
    job = cluster.worker(spy)["job"]
    job.once(key="k", args={"account": "old"})
    spy.started()
    job.unschedule("k")
    job.schedule(HOURLY, key="k", args={"account": "new"}, if_exists="keep")
    cluster.go_to(hour(1))
    assert len(spy.runs) == 1
    spy.unblock()
    assert cluster.statuses(2) == ["succeeded", "succeeded"]
    assert spy.runs[1].token > spy.runs[0].token
    assert spy.runs[1].last_success_at is None
    assert states == [None, None]


def test_the_declared_schedule_cannot_be_changed_at_run_time(cluster):
    worker = cluster.worker(cluster.spy(), HOURLY)
    for job in (worker["job"], cluster.client["job"]):
        with pytest.raises(InvalidValue, match="declared in code"):
            job.schedule(every("1s"))
        with pytest.raises(InvalidValue, match="declared in code"):
            job.unschedule("")
    assert worker["job"].get().next_at == hour(1)


def test_pausing_a_job_covers_later_keys_on_every_worker_and_one_shots_wait(store_cluster):
    cluster, spy = store_cluster, store_cluster.spy()
    cluster.worker(spy)
    job = cluster.client["job"]
    job.pause(reason="migration")
    job.once(key="later")
    cluster.worker(spy)
    cluster.settle()
    assert spy.runs == []
    assert (job.get("later").status, job.get("later").pause_reason) == ("paused", "migration")
    job.resume()
    assert spy.started().key == "later"


def test_each_pause_is_undone_only_by_its_own_resume(cluster):
    spy = cluster.spy()
    job = cluster.worker(spy)["job"]
    cluster.client.pause_all()
    job.pause()
    job.once(key="a")
    job.once(key="b")
    job.pause("a")
    cluster.client.resume_all()
    cluster.settle()
    assert spy.runs == []
    job.resume()
    assert [row.key for row in cluster.ended(1)] == ["b"]
    job.resume("a")
    assert spy.started(2).key == "a"


@pytest.mark.parametrize("overlap", [False, True])
@pytest.mark.parametrize("key", [None, ""])
def test_a_pause_during_a_run_lets_it_finish_and_holds_back_its_retry(cluster, key, overlap):
    spy = cluster.spy(blocked=True, failures=1)
    job = cluster.worker(spy, HOURLY, retries=1, backoff=0, overlap=overlap)["job"]
    cluster.go_to(hour(1))
    spy.started()
    job.pause(key)
    spy.unblock()
    assert cluster.statuses(1) == ["failed"]
    job.resume(key)
    assert cluster.statuses(2) == ["failed", "succeeded"]


def test_triggers_queue_behind_the_run_coalesce_and_leave_the_timetable_alone(cluster):
    spy = cluster.spy(blocked=True)
    job = cluster.worker(spy, HOURLY)["job"]
    cluster.go_to(hour(1))
    tick = spy.started()
    with ThreadPoolExecutor(4) as pool:
        (run_id,) = set(pool.map(lambda _: cluster.client["job"].trigger(), range(8)))
    spy.unblock()
    cluster.ended(2)
    assert (spy.runs[1].id, spy.runs[1].cause, spy.most_active) == (run_id, "trigger", 1)
    assert run_id != tick.id
    assert job.get().next_at == hour(2)


def test_each_trigger_that_runs_has_an_id_of_its_own(cluster):
    spy = cluster.spy(then=lambda run: len(spy.runs) < 50 and job.trigger())
    job = cluster.worker(spy, HOURLY)["job"]
    job.trigger()
    cluster.ended(50)
    assert len({run.id for run in spy.runs}) == 50


@pytest.mark.parametrize("overlap", [False, True])
@pytest.mark.parametrize("scope", ["key", "job", "everything"])
def test_triggers_and_backfills_run_even_when_paused(cluster, scope, overlap):
    spy = cluster.spy()
    job = cluster.worker(spy, overlap=overlap)["job"]
    job.schedule(HOURLY, key="k", args={"n": 1})
    {"key": lambda: job.pause("k"), "job": job.pause, "everything": cluster.client.pause_all}[scope]()
    cluster.go_to(hour(1.5))
    job.trigger("k")
    job.backfill(hour(-1), hour(0), "k")
    assert [row.cause for row in cluster.ended(3)] == ["backfill", "backfill", "trigger"]
    assert [run.args for run in spy.runs] == [{"n": 1}] * 3


def test_a_backfill_runs_past_ticks_in_order_with_their_ids_and_moves_nothing_back(cluster):
    spy = cluster.spy()
    job = cluster.worker(spy, HOURLY)["job"]
    cluster.go_to(hour(1.5))
    cluster.ended(1)
    wanted = [hour(-2), hour(-1), hour(0)]
    assert job.backfill(hour(-2), hour(9), dry_run=True) == wanted
    cluster.ended(1)
    assert job.backfill(hour(-2), hour(9)) == wanted
    cluster.ended(4)
    assert [(run.scheduled_at, run.previous_at) for run in spy.runs[1:]] == [
        (hour(n), hour(n - 1)) for n in (-2, -1, 0)
    ]
    assert (job.get().next_at, job.get().last_success_at) == (hour(2), hour(1))
    assert job.backfill(hour(1), hour(1), rerun=True) == [hour(1)]
    assert spy.started(5).id == spy.runs[0].id


@on_quick_stores
def test_a_backfill_leaves_out_what_succeeded_or_is_queued_on_each_store(store_cluster):
    cluster, spy = store_cluster, store_cluster.spy(failures=1)
    job = cluster.client["job"]
    job.schedule(cron("0 0 29 2 *"), key="k")
    days = [datetime(year, 2, 29, tzinfo=UTC) for year in (2012, 2016, 2020)]
    assert job.backfill(days[0], days[1], "k") == days[:2]
    assert job.backfill(days[0], days[2], "k") == days[2:]
    cluster.worker(spy)
    assert cluster.statuses(3) == ["failed", "succeeded", "succeeded"]
    assert job.backfill(days[0], days[2], "k", dry_run=True) == days[:1]


def test_a_long_backfill_does_not_hold_up_the_timetable(cluster):
    spy = cluster.spy(blocked=True)
    cluster.worker(spy, HOURLY)["job"].backfill(hour(-20), hour(0))
    spy.started()
    cluster.go_to(hour(1))
    spy.unblock()
    cluster.ended(22)
    assert spy.ticks.index(hour(1)) <= 2
    assert spy.most_active == 1


def test_controls_of_what_does_not_exist_are_not_found_and_store_nothing(cluster):
    job = cluster.worker(cluster.spy(), name="reports")["reports"]
    for control in (job.trigger, job.pause, job.resume, lambda key: job.backfill(hour(-1), hour(0), key)):
        with pytest.raises(NotFound, match="'nobody'"):
            control("nobody")
    typo = cluster.client["reprots"]
    for control in (typo.trigger, typo.pause, typo.resume, typo.remove):
        with pytest.raises(NotFound, match="Did you mean 'reports'"):
            control()
    assert cluster.client.schedules() == []


def test_remove_deletes_one_jobs_schedules_history_and_pause(cluster):
    worker = cluster.worker(cluster.spy())
    worker["job"].trigger()
    cluster.ended(1)
    worker.shutdown()
    for name in ("job", "other"):
        cluster.client[name].schedule(HOURLY, key="k")
    worker["job"].pause()
    cluster.client["job"].remove()
    assert cluster.client.history() == []
    assert [job.name for job in cluster.client.jobs()] == ["other"]
    worker["job"].once()
    cluster.start(worker)
    wait_until(lambda: cluster.client.history(status="succeeded"), "a run, as the pause has gone")
