"""What follows a worker's death under each delivery."""

import pytest

from tests.support.inprocess import HOURLY, hour, on_quick_stores
from tests.support.waiting import wait_until


def die_during_a_run(cluster, timetable=HOURLY, *, at=None, **options):
    """Start a worker that stops for good as soon as it has a run, and give that run."""
    spy = cluster.spy(blocked=True)
    worker = cluster.worker(spy, timetable, lease="10m", **options)
    if at is not None:
        cluster.go_to(at)
    run = spy.started()
    worker.store.freeze()
    return run


@pytest.mark.parametrize("overlap", [False, True])
@pytest.mark.parametrize("missed", ["latest", "all", "skip"])
def test_at_least_once_runs_the_same_tick_again_whatever_missed_says(cluster, missed, overlap):
    crashed = die_during_a_run(cluster, at=hour(1), missed=missed, overlap=overlap, lookback="30m")
    cluster.go_to(hour(4.25))
    spy = cluster.spy()
    cluster.worker(spy, HOURLY, missed=missed, overlap=overlap, lookback="30m")
    (again,) = wait_until(lambda: [run for run in spy.runs if run.id == crashed.id], "the takeover")
    assert overlap or again is spy.runs[0]
    assert (again.attempt, again.cause) == (2, "takeover")
    assert again.token > crashed.token
    lost = cluster.client.attempts(crashed.id)[-1]
    assert (lost.status, lost.attempt, lost.worker) == ("lost", 1, crashed.worker)


def test_a_takeover_goes_before_a_trigger_that_was_waiting(cluster):
    die_during_a_run(cluster, at=hour(1))
    cluster.client["job"].trigger()
    cluster.jump(minutes=11)
    spy = cluster.spy()
    cluster.worker(spy, HOURLY)
    spy.started(2)
    assert [run.cause for run in spy.runs] == ["takeover", "trigger"]


def test_a_takeover_sees_the_checkpoint_of_the_attempt_that_died(cluster):
    first, second = cluster.spy(blocked=True), cluster.spy()
    dying = cluster.worker(first, lease="10m")
    dying["job"].once()
    first.started().save({"page": 7})
    dying.store.freeze()
    cluster.worker(second)
    cluster.jump(minutes=11)
    assert second.started().state == {"page": 7}


@pytest.mark.parametrize("overlap", [False, True])
def test_at_most_once_records_the_tick_as_lost_and_goes_on_with_the_next(cluster, overlap):
    crashed = die_during_a_run(cluster, at=hour(1), delivery="at_most_once", overlap=overlap)
    cluster.jump(minutes=11)
    spy = cluster.spy()
    cluster.worker(spy, HOURLY, delivery="at_most_once", overlap=overlap)
    assert cluster.statuses(1) == ["lost"]
    assert wait_until(lambda: cluster.problems("lost"), "the problem")[0].run_id == crashed.id
    cluster.go_to(hour(2))
    assert cluster.statuses(2) == ["lost", "succeeded"]
    assert spy.ticks == [hour(2)]


def test_a_tick_started_at_most_once_is_not_repeated_by_a_release_with_the_other_delivery(cluster):
    die_during_a_run(cluster, at=hour(1), delivery="at_most_once")
    cluster.jump(minutes=11)
    spy = cluster.spy()
    cluster.worker(spy, HOURLY)
    assert cluster.statuses(1) == ["lost"]
    assert spy.runs == []


def test_takeovers_use_up_no_retries(cluster):
    die_during_a_run(cluster, at=hour(1), retries=1, backoff=0)
    cluster.jump(minutes=11)
    cluster.worker(cluster.spy(failures=9), HOURLY, retries=1, backoff=0)
    assert [(row.status, row.cause) for row in cluster.ended(3)] == [
        ("lost", "schedule"),
        ("failed", "takeover"),
        ("failed", "retry"),
    ]


def test_a_tick_that_keeps_killing_its_workers_fails_after_a_few(cluster):
    cluster.client["job"].once()
    for attempt in range(1, 6):
        assert die_during_a_run(cluster, None, retries=3).attempt == attempt
        cluster.jump(minutes=11)
    spy = cluster.spy()
    cluster.worker(spy, retries=3)
    cluster.ended(5)
    cluster.jump(minutes=11)  # it waits for any run that died with it
    rows = cluster.ended(6)
    assert [row.status for row in rows] == ["lost"] * 5 + ["failed"]
    assert "died 5 times" in rows[-1].error
    assert spy.runs == []


def test_a_tick_whose_live_worker_loses_it_every_time_backs_off_and_fails(cluster):
    claimed_at = {}

    def handler(run):
        claimed_at[run.attempt] = run.token // 1000  # the back-off counts from the claim, and the start may be later
        wait_until(lambda: run.cancelled, "the loss of the lease")

    worker = cluster.worker(handler, lease="1s")
    worker.store.renew = lambda namespace, leases, lease: [(job, key) for job, key, _ in leases]
    cluster.client["job"].once()
    rows = cluster.ended(6)
    assert [row.status for row in rows] == ["lost"] * 5 + ["failed"]
    assert claimed_at[5] - claimed_at[4] >= 2000


def test_after_an_outage_a_finished_run_is_reported_before_anything_is_claimed(cluster):
    spy = cluster.spy(blocked=True)
    worker = cluster.worker(spy, HOURLY, lease="10m")
    cluster.go_to(hour(1))
    spy.started()
    worker.store.cut()
    spy.unblock()
    wait_until(lambda: not worker.worker.healthy, "the outage to show")
    cluster.go_to(hour(2))
    worker.store.restore()
    assert cluster.statuses(2) == ["succeeded", "succeeded"]
    assert spy.ticks == [hour(1), hour(2)]


@pytest.mark.parametrize("operation", ["claim", "commit"])
@on_quick_stores
def test_a_lost_reply_repeats_nothing_and_waits_out_no_lease(store_cluster, operation):
    spy = store_cluster.spy()
    worker = store_cluster.worker(spy, delivery="at_most_once")
    worker.store.lose_every_first_reply(operation)
    worker["job"].once(key="k")
    assert store_cluster.statuses(1) == ["succeeded"]
    assert len(spy.runs) == 1
    assert worker.store.replies_lost > 0


def test_a_run_that_is_aborted_after_its_worker_died_is_not_taken_over(cluster):
    assert cluster.client.abort(die_during_a_run(cluster, at=hour(1)).id)
    cluster.jump(minutes=11)
    spy = cluster.spy()
    cluster.worker(spy, HOURLY)
    assert cluster.statuses(1) == ["aborted"]
    cluster.go_to(hour(2))
    cluster.ended(2)
    assert spy.ticks == [hour(2)]
