"""Where a tick's period shows, and what `once_per` adds."""

from datetime import date

import pytest

from tests.accounting.conftest import utc
from tickonce import (
    ConfigurationError,
    InvalidValue,
    Period,
    Scheduler,
    at,
    cron,
    daily,
    every,
    hourly,
    monthly,
    quarterly,
    weekly,
    yearly,
)
from tickonce.testing import make_run


@pytest.mark.parametrize(
    ("timetable", "options", "period"),
    [
        (daily("09:00"), {"missed": "all"}, "2027-01-01"),
        (daily("08:00", tz="Asia/Tokyo"), {"missed": "all"}, "2027-01-02"),
        (daily("17:00", tz="America/Los_Angeles"), {"missed": "all"}, "2026-12-31"),
        (weekly("sun"), {"missed": "all"}, "2026-W53"),
        (cron("0 9 15 * *"), {"missed": "all"}, "2027-01"),
        (cron("0 9 15 * *"), {"missed": "all", "overlap": True}, "2027-01"),
        (quarterly(15), {"missed": "all"}, "2027-Q1"),
        (yearly("mar"), {"missed": "all"}, "2027"),
        (monthly(15), {"once_per": "month"}, "2027-01"),
        (monthly(15), {"once_per": "day", "missed": "all"}, "2027-01-15"),
        (daily("23:50"), {"once_per": "day", "spread": "6h"}, "2027-01-01"),
        (monthly(15), {}, None),
        (every("1d"), {"missed": "all"}, None),
        (hourly(), {"missed": "all"}, None),
        (at(utc(1, 2)), {"missed": "all"}, None),
        (at(utc(1, 2)), {"once_per": "day"}, None),
    ],
    ids=repr,
)
def test_a_run_and_its_row_have_the_ticks_period(app, timetable, options, period):
    job = app.deploy(**options)
    job.schedule(timetable, key="k")
    [row] = app.advance(job.get("k").next_at)
    assert app.ran[0].period == row.period == (period and Period.parse(period))


@pytest.mark.parametrize(
    ("day", "roll", "rolled"), [(1, "back", ("04-30", "2027-05")), ("last", "forward", ("02-01", "2027-01"))]
)
def test_a_tick_that_rolls_into_another_month_is_still_for_its_own(app, day, roll, rolled):
    app.deploy(monthly(day, "09:00").business_days(roll=roll), missed="all")
    app.advance(utc(6, 30, 12))
    assert rolled in zip(app.ticks(), app.periods(), strict=True)
    assert app.periods() == [f"2027-{month:02}" for month in range(1, 7)]


def test_takeovers_retries_backfills_and_steps_have_their_ticks_period_through_a_change_of_unit(app):
    job, steps = app.deploy(missed="all", retries=1, backoff=["1h"]), []
    app.scheduler.job("step", after=job)(lambda run: steps.append(str(run.period)))
    job.schedule(monthly(31, "23:30"), key="k")
    app.harness.crash()
    app.failing.add("k")
    app.advance(utc(1, 31, 23, 45))
    job.schedule(yearly("dec"), key="k")
    app.advance(utc(2, 2))
    app.failing.clear()
    job.retry_failed()
    app.advance()
    job.schedule(monthly(31, "23:30"), key="k")
    job.backfill(utc(1, 1), utc(2, 2), "k", rerun=True)
    app.advance()
    assert [run.cause for run in app.ran] == ["schedule", "takeover", "retry", "retry", "backfill"]
    assert (app.periods(), steps) == (["2027-01"] * 5, ["2027-01"] * 2)
    assert {str(row.period) for row in app.scheduler.history()} == {"2027-01"}


def test_a_run_under_way_and_a_skipped_stretch_have_a_period_and_a_trigger_has_none(app):
    def handler(run):
        seen.append((job.get().running.period, app.scheduler.history(status="running")[0].period))

    job, seen = app.deploy(monthly(15), handler=handler, missed="all", lookback="20d"), []
    app.harness.downtime(utc(3, 20))
    skipped, _ = app.advance()
    job.trigger()
    app.advance()
    assert (str(skipped.period), skipped.ticks) == ("2027-01", 2)
    assert seen == [(Period.parse("2027-03"),) * 2, (None, None)]


@pytest.mark.parametrize(("options", "printed"), [({"missed": "all"}, "[2027-01]"), ({}, "[]")])
def test_a_command_has_the_period_in_its_environment(app, options, printed):
    app.deploy()
    app.scheduler.command("say", ["sh", "-c", 'echo "[${TICKONCE_PERIOD-unset}]"'], monthly(2), **options)
    assert [row.output.strip() for row in app.advance("2d")] == [printed]


def test_make_run_takes_a_period_or_its_text():
    january = Period.parse("2027-01")
    assert [make_run(period=each).period for each in (january, "2027-01", None)] == [january, january, None]
    with pytest.raises(InvalidValue, match="not a period"):
        make_run(period="January")


@pytest.mark.parametrize(
    ("once_per", "timetable", "cause"),
    [
        ("day", every("1d"), "does not follow the calendar"),
        ("day", daily("09:00", "17:00"), "more than one tick in a day"),
        ("week", weekly("mon,thu"), "more than one tick in a week"),
        ("month", cron("0 9 1,15 * *"), "more than one tick in a month"),
        ("month", weekly(), "more than one tick in a month"),
        ("year", quarterly(), "more than one tick in a year"),
    ],
    ids=repr,
)
def test_once_per_refuses_a_timetable_that_could_break_it(app, connection, once_per, timetable, cause):
    with pytest.raises(InvalidValue, match=cause):
        Scheduler().job("job", timetable, once_per=once_per)(app.handler)
    job = app.deploy(once_per=once_per)
    app.advance()
    without_the_code = Scheduler(app.store)["job"]
    for each in (job, without_the_code):
        with pytest.raises(InvalidValue, match=cause):
            each.schedule(timetable, key="k")
        with pytest.raises(InvalidValue, match=cause):
            each.schedule_many({"fits": yearly(), "k": timetable})
    with pytest.raises(InvalidValue, match=cause):
        job.schedule(timetable, key="k", connection=connection)
    assert app.scheduler.schedules("job") == []


@pytest.mark.parametrize("options", [{"once_per": "hour"}, {"once_per": True}, {"once_per": "day", "after": "other"}])
def test_once_per_needs_a_unit_and_ticks_of_the_jobs_own(options):
    with pytest.raises((InvalidValue, ConfigurationError), match="once_per"):
        Scheduler().job("job", **options)(lambda: None)


def test_a_schedule_from_before_once_per_that_does_not_fit_runs_without_periods(app):
    app.deploy().schedule(daily("09:00", "17:00"), key="k")
    app.deploy(once_per="day").trigger("k")
    app.advance("1d")
    assert [run.period for run in app.ran] == [None] * 3


@pytest.mark.parametrize("missed", ["latest", "skip", "all"])
@pytest.mark.parametrize("paused", [False, True])
def test_a_trigger_runs_the_periods_tick_early_and_a_second_is_refused(app, missed, paused):
    job = app.deploy(once_per="month", missed=missed)
    job.schedule(monthly(15), key="k")
    if paused:
        job.pause("k")
    assert job.trigger("k") == job.trigger("k") == "job/k@2027-01-15T00:00:00Z"
    [row] = app.advance()
    assert (row.id, row.started_at, row.cause) == ("job/k@2027-01-15T00:00:00Z", utc(1, 1), "trigger")
    job.resume("k")
    for timetable in (monthly(15), monthly(20)):
        job.schedule(timetable, key="k")
        with pytest.raises(InvalidValue, match=r"has had its tick for 2027-01.*backfill\(rerun=True\)"):
            job.trigger("k")
    app.advance(utc(3, 1))
    assert (app.ticks(), app.periods(), app.skips()) == (["01-15", "02-20"], ["2027-01", "2027-02"], [])


def test_a_trigger_is_refused_after_the_periods_own_tick_until_the_next_local_day(app):
    job = app.deploy(daily("10:00", tz="Asia/Tokyo"), once_per="day")
    app.advance(utc(1, 1, 14, 59))
    with pytest.raises(InvalidValue, match="has had its tick for 2027-01-01"):
        job.trigger()
    app.advance("1m")
    job.trigger()
    app.advance(utc(1, 3, 2))
    assert app.periods() == ["2027-01-01", "2027-01-02", "2027-01-03"]


def test_a_trigger_stands_for_a_period_that_has_no_tick_left(app):
    job = app.deploy(once_per="month")
    app.advance(utc(1, 10))
    job.schedule(monthly(1), key="k")
    assert job.trigger("k") == "job/k@2027-01-10T00:00:00Z"
    app.advance()
    job.schedule(monthly(20), key="k")
    assert job.backfill(utc(1, 1), utc(1, 10), "k") == []
    app.advance(utc(3, 1))
    assert app.periods() == ["2027-01", "2027-02"]


def test_an_early_tick_that_fails_is_retried_and_not_triggered_again(app):
    job = app.deploy(monthly(15), once_per="month")
    app.failing.add("")
    run_id = job.trigger()
    app.advance()
    with pytest.raises(InvalidValue, match="retry it if it failed"):
        job.trigger()
    app.failing.clear()
    assert app.scheduler.retry(run_id)
    app.advance(utc(1, 31))
    assert (app.periods(), app.problems()) == (["2027-01"] * 2, [])


def test_an_early_tick_leaves_a_plan_its_length(app):
    job = app.deploy(once_per="month")
    job.schedule(monthly(15).starting(date(2027, 1, 1)).times(2), key="k")
    job.trigger("k")
    app.advance(utc(12, 1))
    assert app.periods() == ["2027-01", "2027-02"]
