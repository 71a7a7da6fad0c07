"""Plans with a number of ticks, edits of the day, and the backfills that follow them."""

from datetime import UTC, date, datetime

import pytest

from tests.accounting.conftest import utc
from tickonce import Scheduler, at, cron, daily, monthly
from tickonce.testing import Harness


@pytest.mark.parametrize(
    ("timetable", "ticks"), [(monthly(2).times(2), ["01-02", "02-02"]), (at(utc(1, 3)), ["01-03"])]
)
def test_a_daily_sync_restarts_nothing(app, timetable, ticks):
    job = app.deploy(missed="all")
    for _ in range(100):
        job.schedule_many({"k": timetable, "other": at(utc(12, 1))}, prune=True)
        app.advance("1d")
    assert app.ticks() == ticks and job.get("k") is None


def test_a_tick_that_has_run_is_not_run_again_by_once(app, connection):
    job = app.deploy()
    for way in ({}, {}, {"connection": connection}):
        job.once(at=utc(1, 1), key="k", **way)
        app.advance("1m")
    assert len(app.ran) == 1


def test_an_ended_plan_starts_afresh_only_as_a_new_one(app):
    job = app.deploy()
    job.schedule(daily("09:00").times(2), key="k")
    app.advance("3d")
    job.schedule(daily("09:00", tz="Europe/Paris").times(2), key="k")
    assert not app.advance("3d")
    job.schedule(daily("10:00").times(2), key="k")
    assert len(app.advance("3d")) == 2
    job.unschedule("k")
    assert not app.store.scan("default", "job", prefix="k", limit=1)
    job.schedule(daily("10:00").times(2), key="k")
    assert len(app.advance("3d")) == 2


@pytest.mark.parametrize("days", [(15, 1, 1), (1, 15, 15), (15, 1, 15), (1, 15, 28)])
def test_a_change_of_day_keeps_the_number_of_instalments(app, days):
    job = app.deploy(missed="all")
    for day, until in zip(days, (utc(2, 20), utc(3, 5), utc(12, 1)), strict=True):
        plan = monthly(day).starting(date(2027, 1, 1)).times(5)
        job.schedule(plan, key="k")
        assert job.get("k").timetable.spec == plan.in_zone("UTC").spec
        app.advance(until)
    assert app.ticks("%m") == ["01", "02", "03", "04", "05"]


def test_the_skipped_end_of_a_plan_can_be_backfilled(app):
    job = app.deploy()
    job.schedule(monthly(15).starting(date(2027, 1, 1)).times(3), key="k")
    app.advance("20d")
    job.pause("k")
    app.advance("60d")
    job.resume("k")
    app.advance("1h")
    job.backfill(utc(1, 1), app.harness.now, "k")
    app.advance()
    assert app.ticks() == ["01-15", "02-15", "03-15"]


def test_a_backfill_after_a_change_of_zone_runs_each_day_once(app):
    job = app.deploy()
    job.schedule(daily("12:00", tz="America/New_York"), key="k")
    app.advance("1d")
    job.pause("k")
    app.advance("2d")
    job.schedule(daily("12:00", tz="Europe/Paris"), key="k")
    job.backfill(utc(1, 1), app.harness.now, "k")
    app.advance("1h")
    assert app.ticks() == ["01-01", "01-02", "01-03"]


def test_a_backfill_does_not_stand_in_for_a_failure_that_is_to_be_retried(app):
    job = app.deploy(missed="all", on_failure="hold")
    job.schedule(monthly(1, "03:00"), key="k")
    app.advance("2d")
    app.failing.add("k")
    app.advance(utc(2, 20))
    job.schedule(monthly(15, "03:00"), key="k")
    assert job.backfill(utc(1, 1), app.harness.now, "k") == []


def test_a_backfill_runs_what_downtime_is_about_to_skip(app):
    job = app.deploy(daily("03:00"))
    app.harness.downtime("3d")
    assert len(job.backfill(utc(1, 1), app.harness.now)) == 3
    app.advance("1h")
    assert app.ticks() == ["01-01", "01-02", "01-03"] and not app.skips()


PAYROLL = monthly("last", "09:00")


@pytest.mark.parametrize(
    ("missed", "old", "when", "new", "ticks"),
    [
        ("all", cron("0 9 15,L * *"), utc(1, 31, 7), cron("0 6 15,L * *"), ["01-15", "01-31"]),
        ("all", cron("0 6 15,L * *"), utc(1, 31, 7), cron("0 9 15,L * *"), ["01-15", "01-31"]),
        ("all", monthly(15, "09:00"), utc(1, 1, 1), monthly(1), ["01-01", "02-01"]),
        (
            "latest",
            PAYROLL.business_days(roll="back"),
            utc(1, 28, 12),
            PAYROLL.business_days([date(2027, 1, 29)], roll="back"),
            ["01-28"],
        ),
    ],
)
def test_an_edit_near_a_tick(app, missed, old, when, new, ticks):
    job = app.deploy(missed=missed)
    job.schedule(old, key="k")
    app.advance(when)
    job.schedule(new, key="k")
    app.advance(utc(2, 2))
    assert app.ticks() == ticks


def test_a_rollback_runs_the_tick_that_a_canary_has_moved_away(app):
    app.deploy(daily("09:00"))
    app.advance("8h")
    app.deploy(daily("07:00"))
    app.advance("2h")
    app.deploy(daily("09:00"))
    app.advance()
    assert app.ticks("%d %H") == ["01 09"]


def test_a_retry_whose_args_no_longer_fit_fails_and_holds_nothing_up(app):
    def old(plan):
        raise ValueError(plan)

    app.deploy(handler=old).schedule(daily("03:00"), key="k", args={"plan": "x"})
    [failed] = app.advance("1d")
    app.deploy(handler=lambda tier: None).schedule(daily("03:00"), key="k", args={"tier": "x"})
    app.scheduler.retry(failed.id)
    again, following = app.advance("1d")
    assert (again.id, again.status, following.status) == (failed.id, "failed", "succeeded")
    assert "Backfill it instead" in again.error


def test_a_due_one_shot_leaves_a_row_unless_the_same_work_stands_in(app):
    job = app.deploy()
    for args in ({"n": 1}, {"n": 1}, {"n": 2}):
        job.once(key="k", args=args)
        app.harness.downtime("1s")
    assert app.skips() == [("replaced", 1)]


def test_a_first_tick_that_rolled_to_before_a_start_that_is_still_ahead_runs_at_once():
    scheduler = Scheduler("memory://")
    bill = scheduler.job("bill", missed="all")(lambda: None)
    with Harness(scheduler, start=datetime(2027, 4, 30, 15, tzinfo=UTC)) as harness:
        bill.schedule(monthly(1, "09:00").business_days(roll="back").starting(date(2027, 5, 1)).times(3), key="acme")
        assert [str(run.period) for run in harness.advance("200d")] == ["2027-05", "2027-06", "2027-07"]
