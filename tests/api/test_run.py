"""What a `Run` says and does: its fields, its state, and `release`."""

import threading
from datetime import timedelta
from zoneinfo import ZoneInfo

import pytest

from tests.support.inprocess import HOURLY, heard, hour, on_quick_stores
from tests.support.waiting import wait_until
from tickonce import InvalidValue, LeaseLost, SchedulerError, daily, every


def save_period(run):
    run.save([str(run.period), run.period.end.isoformat()])


def test_a_handler_in_a_child_process_has_its_period(cluster):
    cluster.worker(save_period, daily("01:00"), missed="all", isolation="process")
    cluster.go_to(hour(1))
    assert cluster.statuses() == ["succeeded"]
    assert cluster.client["job"].get().state == ["2030-01-07", "2030-01-08"]


def test_a_run_and_its_history_row_describe_the_tick(cluster):
    spy, worker = cluster.spy(), cluster.scheduler(worker_id="web-1")
    worker.job("reports:daily", daily("04:11", tz="Europe/Paris"))(spy)
    cluster.start(worker)
    cluster.go_to(hour(3.5))
    run, (row,) = spy.started(), cluster.ended(1, "reports:daily")
    for each in (run, row):
        assert (each.id, each.job, each.key) == ("reports:daily@2030-01-07T03:11:00Z", "reports:daily", "")
        assert (each.cause, each.attempt, each.worker) == ("schedule", 1, "web-1")
        assert each.scheduled_at == hour(3) + timedelta(minutes=11)
    assert run.scheduled_at.tzinfo == ZoneInfo("Europe/Paris")
    assert run.previous_at == run.scheduled_at - timedelta(days=1)
    assert (run.last_success_at, run.state, run.stopping, run.cancelled, run.check()) == (
        None,
        None,
        False,
        False,
        None,
    )
    assert hour(3.5) <= row.started_at <= row.finished_at < hour(3.6)
    assert row.error is None


def test_an_id_has_the_key_and_milliseconds_where_there_are_any(cluster):
    spy = cluster.spy()
    cluster.worker(spy)["job"].once(at=hour(0) + timedelta(milliseconds=250), key="acme")
    assert (spy.started().id, spy.runs[0].previous_at) == ("job/acme@2030-01-07T00:00:00.250Z", None)


def test_previous_at_follows_the_timetable_and_the_watermark_follows_successes(cluster):
    spy = cluster.spy()
    cluster.worker(spy, HOURLY)
    for moment, failures, rows in [(1, 0, 1), (2, 1, 2), (5, 0, 4), (6, 0, 5)]:
        spy.failures = failures
        cluster.go_to(hour(moment))
        cluster.ended(rows)
    assert [run.previous_at for run in spy.runs] == [hour(0), hour(1), hour(4), hour(5)]
    assert [run.last_success_at for run in spy.runs] == [None, hour(1), hour(1), hour(5)]


@pytest.mark.parametrize("overlap", [False, True])
def test_state_is_kept_across_attempts_ticks_and_restarts_for_each_key(cluster, overlap):
    async def count(run):
        await run.save.aio((run.state or 0) + 1)
        if run.state == 1:
            raise RuntimeError

    job = cluster.client["job"]
    job.schedule_many({"hourly": HOURLY, "idle": daily("23:00")})
    for moment in (1, 2):
        worker = cluster.worker(count, retries=1, backoff=0, overlap=overlap)
        cluster.go_to(hour(moment))
        cluster.ended(moment + 1)
        worker.shutdown()
    assert (job.get("hourly").state, job.get("idle").state) == (3, None)


def test_state_outlives_the_runs_of_a_job_that_is_only_ever_triggered(cluster):
    spy = cluster.spy(then=lambda run: run.save([*(run.state or []), "x"]))
    job = cluster.worker(spy)["job"]
    for number in (1, 2):
        job.trigger()
        cluster.ended(number)
    assert spy.runs[1].state == ["x", "x"]


@pytest.mark.parametrize("state", [object(), float("nan"), "x" * 300_000], ids=["object", "NaN", "too big"])
def test_bad_state_is_refused_and_the_old_state_stays(cluster, state):
    spy = cluster.spy(blocked=True)
    job = cluster.worker(spy)["job"]
    job.once(key="k")
    run = spy.started()
    run.save("good")
    with pytest.raises(InvalidValue, match="state"):
        run.save(state)
    assert run.state == job.get("k").state == "good"


@on_quick_stores
def test_saves_and_an_operators_edits_during_a_run_are_all_kept(store_cluster):
    spy = store_cluster.spy(blocked=True)
    job = store_cluster.worker(spy)["job"]
    job.schedule(every("1h"), key="k")
    job.trigger("k")
    run = spy.started()
    saving = threading.Thread(target=lambda: [run.save(number) for number in range(5)])
    saving.start()
    store_cluster.client["job"].schedule(every("2h"), key="k", args={"n": 2})
    store_cluster.client["job"].pause("k")
    saving.join()
    spy.unblock()
    assert store_cluster.statuses(1) == ["succeeded"]
    stored = job.get("k")
    assert (stored.state, stored.args, stored.status) == (4, {"n": 2}, "paused")


def test_release_finishes_the_tick_while_the_handler_goes_on(cluster):
    spy = cluster.spy(blocked=True)
    cluster.worker(spy, HOURLY)
    cluster.go_to(hour(1))
    run = spy.started()
    assert (run.release(), run.release()) == (True, False)
    assert cluster.statuses(1) == ["succeeded"]
    with pytest.raises(LeaseLost):
        run.save("too late")
    cluster.go_to(hour(2))
    spy.started(2)
    assert spy.active == 2
    spy.unblock()
    assert cluster.statuses(2) == ["succeeded", "succeeded"]


@pytest.mark.parametrize(("named", "ticks"), [(1.25, [1.25, 2]), (3.5, [3.5, 4]), (0, [2, 3])])
def test_release_names_the_next_time_unless_that_is_past(cluster, named, ticks):
    spy = cluster.spy(blocked=True)
    job = cluster.worker(spy, HOURLY)["job"]
    cluster.go_to(hour(1))
    assert spy.started().release(next_at=hour(named))
    spy.unblock()
    for number, tick in enumerate(ticks, 2):
        assert job.get().next_at == hour(tick)
        cluster.go_to(hour(tick))
        cluster.ended(number)
    assert spy.ticks[1:] == [hour(tick) for tick in ticks]


def test_release_with_a_time_runs_a_one_shot_again(cluster):
    spy = cluster.spy(blocked=True)
    cluster.worker(spy)["job"].once(key="k", args={"n": 1})
    spy.started().release(hour(2))
    cluster.go_to(hour(2))
    assert (spy.started(2).scheduled_at, spy.runs[1].args) == (hour(2), {"n": 1})


def test_an_exception_after_release_is_reported_but_not_retried(cluster):
    spy = cluster.spy(failures=1, then=lambda run: run.release())
    worker = cluster.worker(spy, retries=3, backoff=0)
    errors = heard(worker, SchedulerError)
    worker["job"].once()
    assert isinstance(wait_until(lambda: errors, "the report")[0].exception, RuntimeError)
    assert cluster.statuses(1) == ["succeeded"]


@pytest.mark.parametrize("kind", ["def", "async def"])
def test_when_is_asked_once_by_the_holder_and_false_records_a_skip(cluster, kind):
    spy, asked = cluster.spy(), []

    def is_open(run, shop):
        asked.append(shop)
        return run.scheduled_at != hour(1)

    async def is_open_async(run, shop):
        return is_open(run, shop)

    for _ in range(2):
        cluster.worker(spy, when=is_open if kind == "def" else is_open_async)
    cluster.client["job"].schedule(HOURLY, key="k", args={"shop": "paris", "other": 1})
    for number in (1, 2):
        cluster.go_to(hour(number))
        rows = cluster.ended(number)
    assert [(row.status, row.reason) for row in rows] == [("skipped", "when"), ("succeeded", None)]
    assert (asked, spy.ticks, spy.runs[0].last_success_at) == (["paris"] * 2, [hour(2)], None)


def test_an_error_in_when_fails_the_run(cluster):
    spy = cluster.spy()
    cluster.worker(spy, when=lambda: 1 / 0)["job"].once()
    assert "ZeroDivisionError" in cluster.ended(1)[0].error
    assert spy.runs == []


def test_an_overlapping_run_that_saves_nothing_does_not_undo_anothers_save(cluster):
    spy = cluster.spy(blocked=True)
    job = cluster.worker(spy, HOURLY, overlap=True)["job"]
    for number in (1, 2):
        cluster.go_to(hour(number))
        spy.started(number)
    spy.runs[0].save("checkpoint")
    for run in spy.runs:
        run.release()
    wait_until(lambda: job.get().last_success_at == hour(2), "both to reach the schedule")
    assert job.get().state == "checkpoint"
