"""Whatever happens to a schedule's zone or day, each period is run for once, and its runs can tell which it is."""

from datetime import date
from itertools import permutations

import pytest
from msgspec import json
from msgspec.structs import replace

from tests.accounting.conftest import utc
from tickonce import InvalidValue, Period, cron, daily, every, monthly, weekly

NEW_YORK, CHICAGO, TOKYO = "America/New_York", "America/Chicago", "Asia/Tokyo"


def move(job, tz):
    job.schedule(monthly(1, tz=tz), key="k")


def start(app, **options):
    """January's tick has run, in New York."""
    job = app.deploy(**{"missed": "all"} | options)
    move(job, NEW_YORK)
    app.advance(utc(1, 20))
    return job


@pytest.mark.parametrize("zones", [[CHICAGO], [CHICAGO, TOKYO], [TOKYO, CHICAGO], [CHICAGO, NEW_YORK]])
@pytest.mark.parametrize("missed", ["all", "latest"])
def test_a_tick_that_is_owed_keeps_its_date(app, zones, missed):
    job = start(app, missed=missed)
    app.harness.downtime("2w")
    for tz in zones:
        move(job, tz)
    app.advance(utc(3, 5))
    assert app.ticks() == ["01-01", "02-01", "03-01"]
    assert str(app.ran[-1].scheduled_at.tzinfo) == zones[-1]


@pytest.mark.parametrize("overlap", [False, True])
def test_a_retry_that_is_backing_off_keeps_its_date(app, overlap):
    job = start(app, retries=1, backoff="1h", overlap=overlap)
    app.failing.add("k")
    app.advance(utc(2, 1, 5, 1))
    move(job, CHICAGO)
    app.advance(utc(2, 5))
    app.failing.clear()
    job.retry_failed()
    app.advance()
    assert app.ticks() == ["01-01", "02-01", "02-01", "02-01"]
    assert f"{app.ran[2].previous_at:%m-%d}" == "01-01"


@pytest.mark.parametrize("by_id", [False, True])
@pytest.mark.parametrize(("options", "when"), [({"on_failure": "hold"}, utc(2, 5)), ({}, utc(2, 5)), ({}, utc(3, 5))])
def test_a_failure_keeps_its_date(app, options, when, by_id):
    job = start(app, **options)
    app.failing.add("k")
    app.advance(utc(2, 2))
    app.failing.clear()
    app.advance(when)
    move(job, CHICAGO)
    app.scheduler.retry(app.ran[1].id) if by_id else job.retry_failed()
    app.advance(utc(4, 5))
    assert sorted(app.ticks()) == ["01-01", "02-01", "02-01", "03-01", "04-01"]


@pytest.mark.parametrize("edit", [lambda job: move(job, CHICAGO), lambda job: job.unschedule("k")])
def test_a_failure_that_only_the_history_has_keeps_its_date(app, edit):
    job = start(app, missed="latest", settings={"tz": CHICAGO})
    app.failing.add("k")
    app.advance(utc(2, 2))
    app.failing.clear()
    app.advance(utc(3, 2))
    edit(job)
    app.scheduler.retry(app.ran[1].id)
    app.advance()
    assert app.ticks() == ["01-01", "02-01", "03-01", "02-01"]


def test_a_run_that_is_under_way_keeps_its_date_for_its_next_attempt(app):
    def handler(run):
        app.ran.append(run)
        if run.attempt == 1:
            move(job, CHICAGO)
            raise ValueError("declined")

    job = app.deploy(handler=handler, missed="all", retries=1)
    move(job, NEW_YORK)
    app.advance(utc(1, 20))
    assert app.ticks() == ["01-01", "01-01"]


def test_a_backfill_that_waits_keeps_its_dates(app):
    job = start(app)
    app.advance(utc(2, 5))
    job.backfill(utc(1, 1), utc(2, 5), "k", rerun=True)
    move(job, CHICAGO)
    app.advance()
    assert app.ticks() == ["01-01", "02-01"] * 2


@pytest.mark.parametrize("moves_at", [utc(1, 25), utc(2, 5)])
def test_a_step_that_waits_has_its_parents_date(app, moves_at):
    job, dates = start(app), []
    step = app.scheduler.job("step", after=job)(lambda run: dates.append(f"{run.scheduled_at:%m-%d}"))
    app.advance()
    step.pause()
    app.advance(moves_at)
    app.harness.downtime("2w")
    move(job, CHICAGO)
    app.advance(utc(4, 5))
    step.resume()
    app.advance()
    assert dates == ["02-01", "03-01", "04-01"]


def test_a_zone_that_changes_no_date_leaves_a_body_that_older_releases_read(app):
    job = start(app, on_failure="hold")
    app.failing.add("k")
    app.advance(utc(2, 5))
    move(job, TOKYO)
    [record] = app.store.read(app.scheduler.namespace, [("job", "k")])
    assert NEW_YORK not in record.body and '"held":true' in record.body


MONTHLY = [
    monthly(day, time, tz=tz)
    for day, time in ((1, "00:00"), (1, "02:00"), (15, "12:00"), (28, "00:00"), ("last", "23:00"))
    for tz in (CHICAGO, TOKYO)
]
OTHERS = [
    (weekly("mon"), weekly("sun")),
    (weekly("mon", "01:00"), weekly("sun", "23:00")),
    (daily("01:00"), daily("23:00")),
]


@pytest.mark.parametrize(
    ("old", "new"), [*permutations(MONTHLY, 2), *OTHERS, *(pair[::-1] for pair in OTHERS)], ids=repr
)
@pytest.mark.parametrize("overlap", [False, True])
def test_a_backfill_after_an_edit_finds_only_the_period_that_was_missed(app, old, new, overlap):
    form = {"monthly": "%Y-%m", "weekly": "%G-%V", "daily": "%F"}[old.fields["kind"]]
    job = app.deploy(missed="all", overlap=overlap)
    job.schedule(old, key="k")
    app.advance(utc(2, 10, 12))
    app.failing.add("k")
    app.advance(job.get("k").next_tick_at)
    app.failing.clear()
    missed = app.ticks(form)[-1]
    job.dismiss_failed()
    app.advance(utc(4, 10, 12))
    job.schedule(new, key="k")
    app.advance(utc(6, 10, 12))
    found = job.backfill(new.next_after(app.ran[0].scheduled_at), app.harness.now, "k", dry_run=True)
    assert [f"{tick:{form}}" for tick in found if f"{tick:{form}}" >= app.ticks(form)[0]] == [missed]
    job.backfill(found[-1], found[-1], "k")
    app.advance()
    job.schedule(old, key="k")
    assert job.backfill(app.ran[0].scheduled_at, app.harness.now, "k") == []


def test_a_backfill_finds_the_month_for_which_the_key_was_unscheduled(app):
    job = app.deploy(missed="all")
    job.schedule(monthly("last", "23:00"), key="k")
    app.advance(utc(3, 10))
    job.unschedule("k")
    app.advance(utc(4, 10))
    job.schedule(monthly(15), key="k")
    app.advance(utc(5, 10))
    assert job.backfill(utc(1, 1), app.harness.now, "k") == [utc(3, 15)]


def test_a_trigger_that_has_failed_stands_for_no_period(app):
    job = app.deploy(missed="all")
    app.advance(utc(1, 20))
    job.schedule(monthly(15), key="k")
    app.failing.add("k")
    job.trigger("k")
    app.advance()
    assert job.backfill(utc(1, 1), app.harness.now, "k") == [utc(1, 15)]


PAGO_PAGO, KIRITIMATI = "Pacific/Pago_Pago", "Pacific/Kiritimati"


@pytest.mark.parametrize("zones", [*permutations([NEW_YORK, TOKYO, PAGO_PAGO, KIRITIMATI], 3)], ids=" ".join)
@pytest.mark.parametrize(
    "form", [lambda tz: daily("18:00", tz=tz), lambda tz: daily("23:30", tz=tz), lambda tz: cron("0 12 * * *", tz=tz)]
)
def test_far_moves_and_a_backfill_run_each_day_once(app, form, zones):
    job = app.deploy(missed="all")
    job.schedule(form(zones[0]), key="k")
    app.advance(utc(1, 10, 5))
    for tz in zones[1:]:
        job.schedule(form(tz), key="k")
    job.backfill(utc(1, 5), app.harness.now, "k")
    app.advance(utc(1, 14))
    job.backfill(utc(1, 5), app.harness.now, "k")
    app.advance()
    assert [day for day in sorted(app.ticks()) if "01-02" < day < "01-13"] == [f"01-{day:02}" for day in range(3, 13)]


def test_a_tick_that_is_put_off_until_after_the_last_keeps_its_date(app):
    job = app.deploy(missed="all")
    job.schedule(daily("20:00", "22:00", tz=NEW_YORK), key="k")
    app.advance(utc(1, 2, 2))
    job.schedule(daily("20:00", "22:00", tz="Europe/Paris"), key="k")
    app.advance(utc(1, 3))
    assert app.ticks()[-4:] == ["01-01", "01-01", "01-02", "01-02"]


def test_a_tick_that_was_rolled_into_the_month_before_stands_for_its_own(app):
    job = app.deploy(missed="all")
    job.schedule(monthly(1).business_days(roll="back"), key="k")
    app.advance(utc(5, 20))
    assert app.ticks()[-2:] == ["04-01", "04-30"]
    job.schedule(monthly(17), key="k")
    assert job.backfill(utc(2, 1), app.harness.now, "k") == []


@pytest.mark.parametrize("new", [monthly(1, tz=CHICAGO), monthly("last", tz=NEW_YORK), monthly(15, tz=NEW_YORK)])
def test_rows_of_older_releases_name_no_zone_and_still_count(app, monkeypatch, new):
    def without_zones(*args):
        rows = history(*args)
        return [replace(row, body=json.encode(json.decode(row.body)[:4]).decode()) for row in rows]

    job, history = start(app), app.store.history
    app.advance(utc(4, 20))
    job.schedule(new, key="k")
    app.advance(utc(5, 3))
    monkeypatch.setattr(app.store, "history", without_zones)
    assert job.backfill(utc(1, 1), app.harness.now, "k") == []


@pytest.mark.parametrize(
    "timetable",
    [
        monthly(1, tz="Pacific/Kiritimati"),
        monthly("last", "23:00", tz="Pacific/Pago_Pago"),
        monthly(1).business_days(roll="back"),  # 1 May is a Saturday
        monthly("last").business_days(roll="forward"),
    ],
    ids=str,
)
def test_a_backfill_takes_periods_wherever_their_ticks_fall(app, timetable):
    job = app.deploy(missed="all")
    app.advance(utc(9, 15))
    job.schedule(timetable, key="k")
    job.backfill("2027-05", key="k")
    app.advance()
    assert job.backfill("2027-05", key="k") == []
    job.backfill(Period.parse("2027-Q2"), "2027-07", "k")
    app.advance()
    assert app.periods() == ["2027-05", "2027-04", "2027-06", "2027-07"]
    assert app.scheduler.audit("job")[0].detail == "from 2027-Q2 to 2027-07"


def test_a_backfill_of_a_period_runs_only_its_past_ticks(app):
    job = app.deploy(missed="all")
    app.advance(utc(3, 10))
    ended = monthly(5).starting(date(2027, 2, 1)).until(date(2027, 3, 31))
    job.schedule_many(
        {"ahead": monthly(20), "grid": every("6h"), "short": ended | monthly(25).until(date(2027, 3, 31))}
    )
    assert job.backfill("2027-03", key="ahead") == job.backfill("2027-04", key="short") == []
    assert job.backfill("2027-03", "2028", "short") == [utc(3, 5)]
    app.advance("3d")
    assert len(job.backfill("2027-03-11", key="grid", rerun=True)) == 4
    with pytest.raises(InvalidValue, match="starts at 2027-03, after its end at 2027-02"):
        job.backfill("2027-03", "2027-02", "ahead")


def test_a_new_key_can_be_backfilled_for_this_month_after_other_keys_rows_were_pruned(app):
    job = app.deploy(missed="all", retention=20)
    job.schedule_many({f"old-{number}": monthly(2) for number in range(30)})
    app.advance(utc(6, 15).replace(year=2028))
    job.unschedule("old-0")
    app.clean_up()
    job.schedule(monthly(1), key="new")
    assert job.backfill("2028-06", key="new") == [utc(6, 1).replace(year=2028)]
