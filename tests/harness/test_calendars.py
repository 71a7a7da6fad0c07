"""Schedules that start, end and keep business days, from being stored to their last run."""

from datetime import UTC, date, datetime, timedelta

import pytest

from tests.support.waiting import wait_until
from tickonce import InvalidValue, Scheduler, daily, every, hourly, monthly, nth_business_day, rrule, weekly

START = datetime(2027, 1, 1, tzinfo=UTC)
PAYROLL = monthly("last", "18:00", tz="Europe/Berlin").business_days(holidays="DE", roll="back")


@pytest.fixture
def harness(scheduler, tickonce_harness):
    return tickonce_harness(scheduler, start=START)


def days(runs, status="succeeded"):
    return [f"{run.scheduled_at:%m-%d}" for run in runs if run.status == status]


def nothing():
    pass


def fail():
    raise ValueError("declined")


@pytest.mark.parametrize("overlap", [False, True])
@pytest.mark.parametrize(
    ("timetable", "expected"),
    [
        (daily("09:00").times(3), ["01-11", "01-12", "01-13"]),
        (every("2d").times(2), ["01-13", "01-15"]),
        (weekly("tue", every=2).starting(date(2026, 12, 22)).times(4), ["01-19", "02-02"]),
        (every("14d").starting(START).until(date(2027, 1, 29)), ["01-15", "01-29"]),
        (every("9d", from_finish=True).starting(date(2027, 1, 12)).until(date(2027, 1, 29)), ["01-12", "01-21"]),
        (rrule("FREQ=MONTHLY;BYDAY=1MO;COUNT=3", start=START), ["02-01", "03-01"]),
        (nth_business_day(-2, holidays="DE").times(2), ["01-28", "02-25"]),
        ((monthly(14) | every("30d").starting(START)).until(date(2027, 2, 28)), ["01-14", "01-31", "02-14"]),
        ((monthly(14) | weekly("thu")).times(2), ["01-14", "01-21"]),
        (PAYROLL.times(2), ["01-29", "02-26"]),
    ],
    ids=str,
)
def test_a_schedule_runs_its_ticks_from_when_it_is_stored_and_ends(scheduler, harness, timetable, expected, overlap):
    job = scheduler.job("job", missed="all", overlap=overlap)(nothing)
    harness.advance("10d")
    assert job.schedule(timetable, key="acme")
    runs = harness.advance("100d")
    assert days(runs) == expected and len(runs) == len(expected)
    assert (job.get("acme"), list(scheduler.schedules()), scheduler.problems()) == (None, [], [])
    assert not job.unschedule("acme")


def test_storing_it_again_keeps_the_count_until_it_is_unscheduled(scheduler, harness):
    job, thrice = scheduler.job("job")(nothing), daily("09:00").times(3)
    job.schedule(thrice)
    harness.advance("2d")
    assert not job.schedule(thrice)
    assert job.get().counted_from == START
    assert days(harness.advance("8d")) == ["01-03"]
    assert not job.schedule(thrice) and not job.unschedule("")
    assert job.schedule(thrice, if_exists="keep")
    assert days(harness.advance("8d")) == ["01-11", "01-12", "01-13"]


def test_a_timetable_that_is_over_stores_nothing_and_ends_what_it_replaces(scheduler, harness):
    job, over = scheduler.job("job")(nothing), daily().until(date(2026, 6, 1))
    assert not job.schedule(over, key="acme")
    job.schedule(daily(), key="acme")
    assert job.schedule(over, key="acme")
    assert (job.get("acme"), harness.advance("3d")) == (None, [])


def test_a_declared_schedule_stays_ended_and_can_be_backfilled(scheduler, tickonce_harness):
    job = scheduler.job("job", daily("09:00").times(2), missed="skip")(nothing)
    harness = tickonce_harness(scheduler, start=START)
    harness.downtime("1d")
    assert days(harness.advance("5d")) == ["01-02"]
    harness.downtime("3d")
    assert harness.advance("30d") == []
    assert (job.get(), scheduler.jobs()[0].status, scheduler.problems()) == (None, "idle", [])
    assert job.backfill(START - timedelta(days=9), harness.now) == [START + timedelta(hours=9)]
    assert days(harness.advance("3d")) == ["01-01"]


def test_a_restarted_worker_does_not_bring_an_ended_schedule_back(tmp_path):
    def boot():
        scheduler = Scheduler(f"sqlite:///{tmp_path / 'jobs.db'}")
        return scheduler, scheduler.job("job", every("10ms").times(2), missed="all")(nothing)

    first, job = boot()
    with first:
        wait_until(lambda: len(first.history("job", status="succeeded")) == 2 and not job.get(), "both ticks")
    second, job = boot()
    with second:
        wait_until(lambda: second.core.registry.jobs["job"].is_announced, "the declaration")
        assert job.get() is None
    assert len(second.history("job")) == 2


@pytest.mark.parametrize("overlap", [False, True])
def test_the_last_tick_is_retried_and_its_failure_is_a_problem(scheduler, harness, overlap):
    job = scheduler.job("job", retries=1, overlap=overlap)(fail)
    job.schedule(daily("09:00").times(1), key="acme")
    assert days(harness.advance("12h", raise_errors=False), "failed") == ["01-01", "01-01"]
    assert [(problem.kind, problem.key) for problem in scheduler.problems()] == [("failing", "acme")]


@pytest.mark.parametrize(
    ("missed", "ran", "skipped"),
    [("all", ["01-29", "02-26", "03-31"], []), ("latest", ["03-31"], [2]), ("skip", [], [3])],
)
def test_ticks_that_were_missed_follow_missed_even_after_the_end(scheduler, harness, missed, ran, skipped):
    job = scheduler.job("payroll", missed=missed)(nothing)
    job.schedule(PAYROLL.times(3), key="acme")
    harness.downtime("200d")
    assert [problem.kind for problem in scheduler.problems()] == ["overdue"]
    runs = harness.advance()
    assert (days(runs), [run.ticks for run in runs if run.status == "skipped"]) == (ran, skipped)
    assert (job.get("acme"), harness.advance("100d")) == (None, [])


def test_ticks_that_are_owed_keep_their_count_when_the_timetable_changes(scheduler, harness):
    job = scheduler.job("job", missed="all")(nothing)
    job.schedule(daily("09:00").times(2), key="acme")
    harness.downtime("5d")
    job.schedule(daily("10:00").times(1), key="acme")
    assert days(harness.advance("9d")) == ["01-01", "01-02", "01-06"]


def test_ticks_from_before_it_was_stored_run_only_as_a_backfill(scheduler, harness):
    job = scheduler.job("payroll", missed="all")(nothing)
    job.schedule(PAYROLL.starting(date(2026, 10, 1)), key="acme")
    assert harness.advance() == []
    job.backfill(START - timedelta(days=400), START, "acme")
    assert days(harness.advance()) == ["10-30", "11-30", "12-31"]


def test_spread_delays_a_tick_past_the_end_without_dropping_it(scheduler, harness):
    job = scheduler.job("job", spread="6h")(nothing)
    job.schedule_many(dict.fromkeys("abcdefgh", daily("23:59").until(date(2027, 1, 2))))
    runs = harness.advance("9d")
    assert days(runs) == ["01-01"] * 8 + ["01-02"] * 8
    assert len({run.started_at for run in runs}) == 16


@pytest.mark.parametrize("timetable", [hourly().times(5), every("1h").times(5), hourly().until(START.replace(hour=5))])
def test_a_handler_that_names_its_next_tick_does_not_outlive_the_end(scheduler, harness, timetable):
    job = scheduler.job("job")(lambda run: run.release(run.scheduled_at + timedelta(minutes=90)))
    job.schedule(timetable, key="acme")
    assert [f"{run.scheduled_at:%H:%M}" for run in harness.advance("2d")] == ["01:00", "02:30", "04:00"]


def test_every_with_no_start_is_refused_before_it_is_stored(scheduler, harness):
    with pytest.raises(InvalidValue, match="Add a start"):
        scheduler.job("declared", weekly(every=2))(nothing)
    with pytest.raises(InvalidValue, match="Add a start"):
        scheduler.job("keyed")(nothing).schedule(weekly(every=2, tz="UTC"), key="acme")
