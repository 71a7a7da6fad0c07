"""Unions and `nth_business_day` through edits, and stored ticks through changes to the holidays."""

from datetime import date

import pytest

from tests.accounting.conftest import utc
from tickonce import InvalidValue, daily, monthly, nth_business_day, weekly
from tickonce.stores import Change
from tickonce.timetables import holiday_calendars
from tickonce.timetables import timetable as timetables

EARLY = {
    "monthly": monthly(2),
    "business day": nth_business_day(2),
    "union": monthly(2).until(date(2027, 6, 30)) | monthly(25).starting(date(2027, 7, 1)),
}
LATE = {
    "monthly": monthly(20),
    "business day": nth_business_day(-1),
    "union": monthly(20).until(date(2027, 2, 28)) | nth_business_day(-2).starting(date(2027, 3, 1)),
}


@pytest.mark.parametrize("options", [{"missed": "all"}, {"once_per": "month"}], ids=str)
@pytest.mark.parametrize("early", EARLY)
@pytest.mark.parametrize("late", LATE)
def test_an_edit_either_way_gives_each_month_one_tick(app, options, early, late):
    job = app.deploy(**options)
    job.schedule_many({"later": EARLY[early], "earlier": LATE[late]})
    app.advance(utc(2, 10))
    job.schedule_many({"later": LATE[late], "earlier": EARLY[early]})
    app.advance(utc(4, 1))
    for key in ("later", "earlier"):
        assert [str(run.period) for run in app.ran if run.key == key] == ["2027-01", "2027-02", "2027-03"]
    assert job.backfill(utc(1, 1), utc(4, 1), "later", dry_run=True) == []


def test_once_per_day_takes_a_union_only_if_its_sides_keep_to_their_own_days(app):
    job = app.deploy(once_per="day")
    with pytest.raises(InvalidValue, match="more than one tick in a day"):
        job.schedule(daily("09:00") | weekly("sat", "11:00"))
    job.schedule(daily("09:00"))
    app.advance(utc(1, 2, 10))  # a Saturday
    job.schedule(weekly("mon-fri", "09:00") | weekly("sat,sun", "11:00"))
    app.advance(utc(1, 4, 12))
    assert app.ticks("%d %H") == ["01 09", "02 09", "03 11", "04 09"]


@pytest.mark.parametrize("union", [False, True])
@pytest.mark.parametrize(("old", "new"), [("DE", "US"), ("US", "DE")])
def test_an_edit_of_the_holidays_gives_the_month_one_tick_in_any_job(app, union, old, new):
    def closing(holidays):
        timetable = nth_business_day(13, holidays=holidays)
        return timetable.until(date(2027, 6, 30)) | monthly(1).starting(date(2027, 7, 1)) if union else timetable

    job = app.deploy()
    job.schedule(closing(old), key="k")
    app.advance(utc(1, 20, 12))
    job.schedule(closing(new), key="k")
    app.advance(utc(1, 31))
    assert app.ticks() == ["01-20"]


def announce_holiday(app):
    """18 January is a holiday in the US only, so swapping the country in the store is like a new list of holidays."""
    for record in app.store.scan("default", "job", prefix="", limit=9):
        body = record.body.replace("DE", "US")
        app.store.commit("default", record.key, [Change("job", record.key, record.version, body, "job", record.due_at)])


@pytest.mark.parametrize(
    ("timetable", "ticks"),
    [
        (nth_business_day(11, holidays="DE"), ["01-19"]),
        (nth_business_day(13, holidays="DE"), ["01-21"]),
        (nth_business_day(-10, holidays="DE"), ["01-18"]),  # its new day, the 15th, is past when that is seen
        (nth_business_day(13, holidays="DE") | nth_business_day(-1, holidays="DE"), ["01-21", "01-29"]),
        (monthly(18).business_days("DE") | monthly(20), ["01-20"]),
        (monthly(18) | monthly(20).business_days("DE"), ["01-18", "01-20"]),
        (weekly("mon").business_days("DE", roll="back"), ["01-18", "01-25"]),
    ],
    ids=repr,
)
def test_a_new_holiday_neither_doubles_nor_loses_a_tick(app, timetable, ticks):
    job = app.deploy()
    app.advance(utc(1, 12))
    job.schedule(timetable, key="k")
    announce_holiday(app)
    app.advance(utc(1, 31))
    assert app.ticks() == ticks


def upgrade_holidays(app, monkeypatch):
    app.clean_up()
    announce_holiday(app)
    monkeypatch.setattr(holiday_calendars, "release", lambda: "next")
    app.clean_up()


@pytest.mark.parametrize("options", [{"missed": "all"}, {"missed": "skip"}, {"overlap": True}], ids=str)
@pytest.mark.parametrize("upgraded", [utc(1, 13), utc(1, 15, 10)], ids=["in time", "just after"])
@pytest.mark.parametrize(
    ("timetable", "ticks"),
    [
        (monthly(18, "09:00").business_days("DE", roll="back"), ["01-15", "02-18"]),
        (monthly(18, "09:00").business_days("DE", roll="back").times(1), ["01-15"]),
        (monthly(18, "09:00", "17:00").business_days("DE", roll="back"), ["01-15", "01-15", "02-18", "02-18"]),
        (nth_business_day(-10, "09:00", holidays="DE"), ["01-15", "02-12"]),
        (nth_business_day(-10, "09:00", "17:00", holidays="DE"), ["01-15", "01-15", "02-12", "02-12"]),
        (monthly(18, "09:00").business_days("DE", roll="back") | monthly(3), ["01-15", "02-03", "02-18"]),
    ],
    ids=repr,
)
def test_an_upgrade_of_the_holidays_brings_a_stored_tick_forward(app, monkeypatch, options, upgraded, timetable, ticks):
    job = app.deploy(**options)
    app.advance(utc(1, 12))
    job.schedule(timetable, key="k")
    app.advance(upgraded)
    upgrade_holidays(app, monkeypatch)
    app.advance(utc(1, 15, 10))
    assert app.ticks() == ["01-15"]
    app.advance(utc(2, 20))
    assert (app.ticks(), app.skips(), app.problems()) == (ticks, [], [])


def test_a_tick_is_not_brought_forward_to_one_that_has_run(app, monkeypatch):
    job = app.deploy()
    app.advance(utc(1, 14, 12))
    job.schedule(weekly("mon,fri").business_days("DE", roll="back"), key="k")
    app.advance(utc(1, 16))
    upgrade_holidays(app, monkeypatch)
    app.advance(utc(1, 23))
    assert app.ticks() == ["01-15", "01-18", "01-22"]


def test_schedules_are_read_once_for_each_release_of_the_holidays(app, monkeypatch):
    job = app.deploy()
    job.schedule(monthly(18).business_days("DE", roll="back"), key="k")
    app.clean_up()
    announce_holiday(app)
    app.clean_up()
    assert job.get("k").next_at == utc(1, 18)


def test_a_tick_in_a_year_whose_holidays_are_unknown_waits_for_them(app, monkeypatch):
    job = app.deploy()
    job.schedule(nth_business_day(1, "09:00", holidays="DE"), key="k")
    with monkeypatch.context() as older_package:
        older_package.setattr(timetables, "last_year", lambda name: 2026)
        app.advance(utc(1, 4, 10))
        [problem] = app.scheduler.problems()
        assert (app.ran, problem.kind) == ([], "unreadable")
    app.advance(utc(1, 4, 11))
    assert (app.ticks(), app.problems()) == (["01-04"], [])
