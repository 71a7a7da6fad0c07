"""Failures, retries, holds, aborts and timeouts."""

import asyncio
from datetime import timedelta

import pytest

from tests.support.inprocess import HOURLY, heard, hour, on_quick_stores
from tests.support.waiting import wait_until
from tickonce import Cancelled, InvalidValue, LeaseLost, NotFound, SchedulerError


async def hang():
    await asyncio.Event().wait()


def until_cancelled(run):
    wait_until(lambda: run.cancelled, "the cancellation")
    run.check()


def test_an_exception_fails_the_run_with_its_traceback_and_the_schedule_goes_on(cluster):
    cluster.worker(cluster.spy(failures=1), HOURLY)
    cluster.go_to(hour(1))
    (row,) = cluster.ended(1)
    assert row.status == "failed"
    assert "Traceback (most recent call last)" in row.error
    assert row.error.endswith("RuntimeError: the card was declined")
    assert [problem.run_id for problem in cluster.problems("failing")] == [row.id]
    cluster.go_to(hour(2))
    assert cluster.statuses(2) == ["failed", "succeeded"]
    assert cluster.problems("failing") == []


@pytest.mark.parametrize("kind", ["def", "async def"])
@pytest.mark.parametrize("error", [SystemExit, KeyboardInterrupt, asyncio.CancelledError, GeneratorExit, StopIteration])
def test_any_exception_fails_only_its_run(cluster, error, kind):
    def plain(run):
        if run.key == "bad":
            raise error

    async def coroutine(run):
        plain(run)

    job = cluster.worker(plain if kind == "def" else coroutine)["job"]
    job.once(key="bad")
    (row,) = cluster.ended(1)
    assert row.status == "failed"
    assert error.__name__ in row.error
    job.once(key="good")
    assert cluster.statuses(1, key="good") == ["succeeded"]


@on_quick_stores
def test_retries_and_a_retry_by_hand_keep_the_id_and_args_on_each_store(store_cluster):
    cluster, spy = store_cluster, store_cluster.spy(failures=2)
    cluster.worker(spy, retries=1, backoff=0)["job"].once(key="é/@ k", args={"invoice": 7})
    run_id = cluster.ended(2)[0].id
    assert cluster.client.retry(run_id) is True
    assert cluster.statuses(3) == ["failed", "failed", "succeeded"]
    assert [(run.id, run.attempt, run.cause, run.args) for run in spy.runs] == [
        (run_id, attempt, cause, {"invoice": 7}) for attempt, cause in enumerate(["schedule", "retry", "retry"], 1)
    ]
    assert cluster.client.schedules() == cluster.problems("failing") == []


@pytest.mark.parametrize(("backoff", "minutes"), [("10m", [10, 20, 40, 60]), (["5m", "3h"], [5, 180, 180, 180])])
def test_backoff_doubles_or_follows_its_list_and_survives_restarts(cluster, backoff, minutes):
    spy = cluster.spy(failures=9)
    cluster.client["job"].once(key="k")
    for attempt, wait in enumerate(minutes, 1):
        worker = cluster.worker(spy, retries=4, backoff=backoff)
        failed = cluster.ended(attempt)[-1]
        waiting = cluster.client["job"].get("k")
        assert waiting.status == "retrying"
        assert 1 <= (waiting.next_at - failed.finished_at) / timedelta(minutes=wait) <= 1.1
        assert cluster.problems("failing") == []
        worker.shutdown()
        cluster.go_to(waiting.next_at)
    cluster.worker(spy, retries=4, backoff=backoff)
    cluster.ended(5)
    cluster.jump(hours=12)
    assert len(spy.runs) == 5
    assert len(cluster.problems("failing")) == 1


@pytest.mark.parametrize("backoff", ["30m", "90m"], ids=["retry is late", "retry would be late"])
@pytest.mark.parametrize(("missed", "ticks"), [("latest", [1, 2]), ("skip", [1, 2]), ("all", [1, 1, 2])])
def test_retries_give_way_to_the_next_tick_except_under_all(cluster, missed, ticks, backoff):
    spy = cluster.spy(failures=1)
    cluster.worker(spy, HOURLY, missed=missed, retries=5, backoff=[backoff], grace="50m")
    cluster.go_to(hour(1))
    cluster.ended(1)
    cluster.go_to(hour(2.6))
    cluster.ended(len(ticks))
    assert spy.ticks == [hour(tick) for tick in ticks]


@pytest.mark.parametrize("overlap", [False, True])
@pytest.mark.parametrize(("remedy", "ticks"), [("retry", [1, 1, 2, 3]), ("dismiss", [1, 2, 3])])
def test_hold_waits_for_a_person(cluster, remedy, ticks, overlap):
    spy = cluster.spy(failures=1)
    job = cluster.worker(spy, HOURLY, missed="all", on_failure="hold", overlap=overlap)["job"]
    cluster.go_to(hour(1))
    wait_until(lambda: job.get().status == "held", "the hold")
    cluster.go_to(hour(3.5))
    assert (len(spy.runs), job.get().next_at) == (1, None)
    assert cluster.client.retry(spy.runs[0].id) if remedy == "retry" else cluster.client.dismiss(spy.runs[0].id)
    cluster.ended(4)
    assert (sorted(spy.ticks) if overlap else spy.ticks) == [hour(tick) for tick in ticks]
    assert job.get().status == "scheduled"


def test_a_hold_outlasts_a_successful_trigger_a_failed_retry_and_a_restart(cluster):
    spy = cluster.spy(failures=2)
    worker = cluster.worker(spy, HOURLY, on_failure="hold")
    cluster.go_to(hour(1))
    cluster.client.retry(cluster.ended(1)[0].id)
    cluster.ended(2)
    worker["job"].trigger()
    cluster.ended(3)
    worker.shutdown()
    cluster.worker(spy, HOURLY, on_failure="hold")
    cluster.jump(days=30)
    assert cluster.statuses(3) == ["failed", "failed", "succeeded"]
    assert cluster.client["job"].get().status == "held"


def test_a_hold_stops_a_backfill_too_so_that_its_order_is_kept(cluster):
    spy = cluster.spy(failures=1)
    job = cluster.worker(spy, HOURLY, missed="all", on_failure="hold")["job"]
    job.backfill(hour(-2), hour(0))
    wait_until(lambda: job.get().status == "held", "the hold")
    cluster.settle()
    assert spy.ticks == [hour(-2)]
    cluster.client.retry(spy.runs[0].id)
    cluster.ended(4)
    assert spy.ticks == [hour(-2), hour(-2), hour(-1), hour(0)]


def test_retry_brings_a_backoff_forward_once_and_refuses_what_has_succeeded(cluster):
    spy = cluster.spy(failures=1)
    cluster.worker(spy, retries=1, backoff="1h")["job"].once()
    run_id = cluster.ended(1)[0].id
    spy.block()
    assert (cluster.client.retry(run_id), cluster.client.retry(run_id)) == (True, False)
    spy.unblock()
    cluster.ended(2)
    cluster.jump(hours=2)
    with pytest.raises(InvalidValue, match="succeeded"):
        cluster.client.retry(run_id)
    assert len(spy.runs) == 2


def test_retry_refuses_a_tick_that_succeeded_within_a_millisecond_of_failing(cluster):
    def fail_at_first(run):
        if run.attempt == 1:
            raise RuntimeError

    job = cluster.worker(fail_at_first, retries=1, backoff=0)["job"]
    for number in range(1, 21):
        key = job.once()
        wait_until(lambda key=key: job.get(key) is None, f"one-shot {number} to end")
    for row in cluster.ended(20, status="succeeded"):
        assert [each.attempt for each in cluster.client.attempts(row.id)] == [2, 1]
        with pytest.raises(InvalidValue):
            cluster.client.retry(row.id)


def test_an_old_tick_is_retried_with_the_args_that_it_had(cluster):
    spy = cluster.spy(failures=1)
    job = cluster.worker(spy)["job"]
    job.schedule(HOURLY, key="k", args={"plan": "old"})
    cluster.go_to(hour(1))
    failed = cluster.ended(1)[0]
    job.schedule(HOURLY, key="k", args={"plan": "new"})
    cluster.go_to(hour(2))
    cluster.ended(2)
    cluster.client.retry(failed.id)
    cluster.ended(3)
    assert [run.args["plan"] for run in spy.runs] == ["old", "new", "old"]
    assert (job.get("k").last_success_at, job.get("k").next_at) == (hour(2), hour(3))


@pytest.mark.parametrize("control", ["retry", "abort"])
def test_an_unknown_run_is_not_found(cluster, control):
    with pytest.raises(NotFound, match="job@2030"):
        getattr(cluster.client, control)("job@2030-01-07T01:00:00Z")
    assert cluster.client.schedules() == []


@pytest.mark.parametrize("overlap", [False, True])
@pytest.mark.parametrize("handler", [hang, until_cancelled, lambda: hang()], ids=["async", "def", "awaitable"])
def test_abort_from_another_process_ends_a_run_with_no_retry(cluster, handler, overlap):
    cluster.worker(handler, HOURLY, retries=3, backoff=0, overlap=overlap)
    cluster.go_to(hour(1))
    (running,) = wait_until(lambda: cluster.client.history(status="running"), "the run")
    assert cluster.client.abort(running.id) is True
    assert cluster.statuses(1) == ["aborted"]
    assert cluster.client.abort(running.id) is False
    assert cluster.client["job"].get().next_at == hour(2)


@on_quick_stores
def test_abort_on_each_store(store_cluster):
    run_id = store_cluster.worker(hang)["job"].trigger()
    wait_until(lambda: store_cluster.client.history(status="running"), "the run")
    assert store_cluster.client.abort(run_id)
    assert store_cluster.statuses(1) == ["aborted"]


def test_abort_drops_a_retry_that_waits(cluster):
    spy = cluster.spy(failures=1)
    cluster.worker(spy, retries=1, backoff="1h")["job"].once()
    assert cluster.client.abort(cluster.ended(1)[0].id)
    cluster.jump(hours=2)
    assert cluster.statuses(2) == ["failed", "aborted"]
    assert len(spy.runs) == 1


@pytest.mark.parametrize("handler", [hang, until_cancelled, lambda: hang()], ids=["async", "def", "awaitable"])
def test_a_timeout_ends_the_run_and_counts_as_a_failure(cluster, handler):
    cluster.worker(handler, timeout="30ms", retries=1, backoff=0)["job"].once()
    rows = cluster.ended(2)
    assert [row.status for row in rows] == ["timed_out", "timed_out"]
    assert "timeout of 30ms" in rows[0].error
    assert len(cluster.problems("failing")) == 1


def test_a_coroutine_that_swallows_its_cancellation_has_still_timed_out(cluster):
    async def swallow():
        await asyncio.gather(hang(), return_exceptions=True)

    cluster.worker(swallow, timeout="30ms")["job"].once()
    assert cluster.statuses(1) == ["timed_out"]


def test_a_thread_that_ignores_its_timeout_is_fenced_off_and_reported_and_frees_its_slot(cluster):
    stubborn, other = cluster.spy(blocked=True), cluster.spy()
    worker = cluster.scheduler(threads=1)
    errors = heard(worker, SchedulerError)
    worker.job("job", timeout="30ms")(stubborn).once()
    next_job = worker.job("other")(other)
    cluster.start(worker)
    run = stubborn.started()
    next_job.once()
    assert cluster.statuses(1) == ["timed_out"]
    assert "still runs" in wait_until(lambda: errors, "the report")[0].message
    other.started()
    with pytest.raises(Cancelled, match="timeout"):
        run.check()
    with pytest.raises(LeaseLost):
        run.save(1)
    stubborn.unblock()
    wait_until(lambda: not stubborn.active, "the thread to end")
    assert cluster.statuses(1) == ["timed_out"]


def test_a_success_of_an_older_tick_does_not_hide_that_the_latest_one_failed(cluster):
    job = cluster.worker(cluster.spy(failures=1), HOURLY)["job"]
    cluster.go_to(hour(1))
    (failed,) = cluster.ended(1)
    job.backfill(hour(-5), hour(-5))
    cluster.ended(2)
    assert [problem.run_id for problem in cluster.problems("failing")] == [failed.id]
