"""Missed ticks are a decision, the same after downtime, a stall or a long run."""

from datetime import timedelta

import pytest

from tests.support.inprocess import HOURLY, hour
from tests.support.waiting import wait_until
from tickonce import daily, every


def summary(rows):
    return [(row.scheduled_at, row.reason or row.status, row.ticks) for row in rows]


def downtime(cluster, spy, until, timetable=HOURLY, **options):
    cluster.worker(spy, timetable, **options).shutdown()
    cluster.go_to(until)
    return cluster.worker(spy, timetable, **options)


def stall(cluster, spy, until, **options):
    worker = cluster.worker(spy, HOURLY, **options)
    worker.store.freeze()
    cluster.go_to(until)
    worker.store.restore()


def long_run(cluster, spy, until, **options):
    spy.block()
    cluster.worker(spy, HOURLY, **options)["job"].trigger()
    spy.started()
    cluster.go_to(until)
    spy.runs.clear()
    spy.unblock()


@pytest.mark.parametrize("gap", [downtime, stall, long_run])
@pytest.mark.parametrize(
    ("missed", "expected"),
    [
        ("latest", [(1, "missed", 2), (3, "succeeded", 1)]),
        ("all", [(1, "succeeded", 1), (2, "succeeded", 1), (3, "succeeded", 1)]),
        ("skip", [(1, "missed", 3)]),
    ],
)
def test_each_policy_decides_the_same_whatever_caused_the_gap(cluster, gap, missed, expected):
    spy, triggers = cluster.spy(), int(gap is long_run)
    gap(cluster, spy, hour(3.5), missed=missed)
    rows = summary(cluster.ended(len(expected) + triggers)[triggers:])
    assert [(at, "missed" if what == "busy" else what, ticks) for at, what, ticks in rows] == [
        (hour(at), what, ticks) for at, what, ticks in expected
    ]
    assert spy.ticks == [hour(at) for at, what, _ in expected if what == "succeeded"]
    assert cluster.client["job"].get().next_at == hour(4)


@pytest.mark.parametrize(("missed", "status"), [("latest", "succeeded"), ("all", "succeeded"), ("skip", "skipped")])
def test_a_noon_job_when_everything_is_down_until_half_past(cluster, missed, status):
    downtime(cluster, cluster.spy(), hour(12.5), daily("12:00"), missed=missed)
    (row,) = cluster.ended(1)
    assert (row.scheduled_at, row.status) == (hour(12), status)


def test_skip_runs_a_late_tick_within_its_grace(cluster):
    downtime(cluster, cluster.spy(), hour(3.25), missed="skip", grace="20m")
    assert summary(cluster.ended(2)) == [(hour(1), "missed", 2), (hour(3), "succeeded", 1)]


@pytest.mark.parametrize("triggers", [0, 1], ids=["alone", "with a trigger in between"])
def test_skip_never_runs_a_tick_that_fell_due_during_the_previous_run(cluster, triggers):
    spy = cluster.spy(blocked=True)
    job = cluster.worker(spy, HOURLY, missed="skip", grace="50m")["job"]
    cluster.go_to(hour(1))
    spy.started()
    cluster.go_to(hour(2.1))
    if triggers:
        job.trigger()
    spy.unblock()
    assert summary(cluster.ended(2 + triggers))[:2] == [(hour(1), "succeeded", 1), (hour(2), "busy", 1)]
    cluster.go_to(hour(3))
    assert spy.started(2 + triggers).scheduled_at == hour(3)


@pytest.mark.parametrize(
    ("missed", "lookback", "expected"),
    [
        ("all", "2h", [(1, "lookback", 3), (4, "succeeded", 1), (5, "succeeded", 1)]),
        ("latest", "2h", [(1, "missed", 4), (5, "succeeded", 1)]),
        ("latest", "10m", [(1, "lookback", 5)]),
    ],
)
def test_lookback_bounds_catching_up_and_the_rest_is_recorded(cluster, missed, lookback, expected):
    downtime(cluster, cluster.spy(), hour(5.5), missed=missed, lookback=lookback)
    assert summary(cluster.ended(len(expected))) == [(hour(at), what, ticks) for at, what, ticks in expected]


@pytest.mark.parametrize("missed", ["latest", "all", "skip"])
@pytest.mark.parametrize(("lookback", "end"), [(None, "succeeded"), ("1m", "lookback")])
def test_a_one_shot_runs_however_late_unless_its_job_has_a_lookback(cluster, missed, lookback, end):
    cluster.client["job"].once(at=hour(1))
    cluster.jump(days=400)
    cluster.worker(cluster.spy(), missed=missed, lookback=lookback)
    assert summary(cluster.ended(1)) == [(hour(1), end, 1)]


@pytest.mark.parametrize("years", [1, 40])
def test_a_per_second_job_resumes_after_years_with_one_skip_row(cluster, years):
    spy = cluster.spy()
    cluster.client["job"].schedule(every("1s"), key="k")
    first = cluster.client["job"].get("k").next_at
    cluster.jump(days=365 * years)
    worker = cluster.worker(spy)
    resumed = spy.started().scheduled_at
    worker.shutdown()
    skipped = cluster.client.history("job", status="skipped")[-1]
    assert (skipped.scheduled_at, skipped.last_tick_at) == (first, resumed - timedelta(seconds=1))
    assert skipped.ticks == (resumed - first).total_seconds() >= 365 * 86_400 * years - 1


def test_catching_up_on_a_year_starves_no_other_job_even_with_one_slot(cluster):
    backlog, other = cluster.spy(), cluster.spy()
    worker = cluster.scheduler(concurrency=1)
    worker.job("backlog", missed="all")(backlog).schedule(every("1s"), key="k")
    job = worker.job("other")(other)
    cluster.jump(days=365)
    cluster.start(worker)
    backlog.started(5)
    job.once()
    other.started()
    worker.shutdown()
    assert backlog.ticks == [backlog.ticks[0] + timedelta(seconds=n) for n in range(len(backlog.runs))]
    assert backlog.ticks[-1] < hour(24)


@pytest.mark.parametrize("scope", ["key", "job", "everything"])
@pytest.mark.parametrize("missed", ["latest", "skip", "all"])
def test_resuming_skips_what_fell_in_the_pause_except_under_all(cluster, missed, scope):
    spy, client = cluster.spy(), cluster.client
    cluster.worker(spy, HOURLY, missed=missed, grace="50m")
    pause, resume = {
        "key": (lambda: client["job"].pause(""), lambda: client["job"].resume("")),
        "job": (client["job"].pause, client["job"].resume),
        "everything": (client.pause_all, lambda: client.resume_all(catch_up=False)),
    }[scope]
    assert (pause(), pause()) == (True, False)
    cluster.go_to(hour(2.5))
    assert spy.runs == []
    assert (resume(), resume()) == (True, False)
    expected = [(hour(1), "succeeded", 1), (hour(2), "succeeded", 1)] if missed == "all" else [(hour(1), "paused", 2)]
    assert summary(cluster.ended(len(expected))) == expected
    cluster.go_to(hour(3))
    wait_until(lambda: hour(3) in spy.ticks, "the first tick after the pause")
