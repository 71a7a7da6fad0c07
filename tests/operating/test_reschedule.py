"""Changing a timetable with no deploy."""

from datetime import date

import pytest

from tests.accounting.conftest import utc
from tests.support.waiting import wait_until
from tickonce import InvalidValue, NotFound, acting_as, at, cron, daily, every, hourly, monthly, nth_business_day
from tickonce.diagnosis import why
from tickonce.rescheduling import preview


def test_the_args_and_the_zone_stay_and_it_is_audited(app):
    job = app.deploy()
    job.schedule(daily("09:00", tz="Asia/Tokyo"), key="acme", args={"price": 10})
    with acting_as("ann"):
        assert job.reschedule(daily("18:00"), "acme") and not job.reschedule(daily("18:00"), "acme")
    app.advance("1d")
    assert [(run.scheduled_at, run.args) for run in app.ran] == [(utc(1, 1, 9), {"price": 10})]
    assert [(each.action, each.by, each.key) for each in app.scheduler.audit()] == [("reschedule", "ann", "acme")]


@pytest.mark.parametrize(("before", "after", "ticks"), [(1, 15, ["02-01", "03-15"]), (15, 1, ["02-01", "03-01"])])
def test_no_period_gets_two_ticks_or_none(app, before, after, ticks):
    app.deploy()
    app.advance(utc(1, 20))
    job = app.deploy(monthly(before), missed="all")
    app.advance(utc(2, 10))
    job.reschedule(monthly(after))
    app.advance(utc(3, 20))
    assert app.ticks() == ticks and app.periods() == ["2027-02", "2027-03"]


def test_an_override_outlasts_deploys_until_the_code_declares_another(app):
    app.deploy(daily("03:00")).reschedule(daily("04:00"))
    app.advance("1d")
    app.deploy(daily("03:00"), retries=2)
    app.advance("1d")
    [info] = app.scheduler.jobs()
    assert (info.timetable, info.overridden) == (daily("04:00", tz="UTC"), daily("03:00", tz="UTC"))
    assert "overrides the code's: At 03:00" in why(app.scheduler, "job")
    app.deploy(daily("05:00"))
    app.advance("1d")
    assert app.ticks("%H") == ["04", "04", "05"] and app.scheduler.jobs()[0].overridden is None


def test_none_goes_back_to_the_code(app):
    job = app.deploy(daily("03:00"))
    assert not job.reschedule(None) and job.reschedule(daily("04:00").until(date(2027, 1, 1)))
    app.advance("2d")
    assert job.reschedule(None)
    app.advance("1d")
    assert app.ticks("%d %H") == ["01 04", "03 03"]


def test_an_interval_that_is_set_again_keeps_its_override(app):
    app.deploy()
    app.scheduler.set_interval(app.handler, "1h", "beat")
    app.scheduler["beat"].reschedule(every("5h"))
    app.scheduler.set_interval(app.handler, "1h", "beat")
    assert len(app.advance("6h")) == 1


def test_a_one_shot_moves_with_its_args(app):
    job = app.deploy()
    job.once(key="reminder", delay="1h", args={"text": "call"})
    job.reschedule(at(utc(1, 1, 5)), "reminder")
    app.advance("1d")
    assert [(run.scheduled_at.hour, run.args) for run in app.ran] == [(5, {"text": "call"})]


@pytest.mark.parametrize(
    ("timetable", "key", "error", "words"),
    [
        ("0 4 * * *", "", InvalidValue, "is not a timetable"),
        (hourly(), "", InvalidValue, "once_per"),
        (at(utc(5, 1)), "", InvalidValue, "after one run"),
        (None, "acme", InvalidValue, "no timetable in code"),
        (daily("04:00"), "nobody", NotFound, "'nobody'"),
        (daily("04:00"), "left", NotFound, "'left'"),
    ],
)
def test_what_cannot_be_done_is_refused_by_name(app, timetable, key, error, words):
    job = app.deploy(daily("03:00"), once_per="day")
    job.schedule_many({"acme": daily("03:00"), "left": daily("03:00").times(1)})
    app.advance("1d")
    before = app.scheduler.schedules()
    with pytest.raises(error, match=words):
        job.reschedule(timetable, key)
    assert app.scheduler.schedules() == before and not app.scheduler.audit()


def test_a_step_points_to_its_job(app):
    job = app.deploy(hourly())
    step = app.scheduler.job("step", after=job)(lambda: None)
    with pytest.raises(InvalidValue, match="Reschedule 'job'"):
        step.reschedule(hourly())


def test_the_command_previews_changes_and_resets(app, cli):
    job = app.deploy(monthly(15, "09:00", tz="Europe/Paris"), missed="all")
    app.advance(utc(1, 10))

    def reschedule(*words):
        return cli("reschedule", "job", *words, scheduler=app.scheduler)

    out = reschedule("0 4 5 * *", "--dry-run").out
    assert "2027-01-05 04:00" in out and "due now" in out and job.get().next_at == utc(1, 15, 8)
    assert "this overrides" in reschedule("0 4 5 * *").out
    assert job.get().timetable == cron("0 4 5 * *", "Europe/Paris")
    assert "overriding the code" in " ".join(cli("list", scheduler=app.scheduler).out.split())
    assert "Rescheduled" in reschedule("--reset").out and "Nothing changed" in reschedule("--reset").out
    for words in ((), ("0 4 * * *", "--reset"), ("--reset", "--tz", "UTC"), ("0 25 * * *",), ("1h", "--tz", "Mars")):
        assert reschedule(*words).status != 0
    assert len(app.scheduler.audit()) == 2


@pytest.mark.parametrize(
    ("old", "text", "new"),
    [
        (
            monthly(1).business_days(roll="back").times(12),
            "0 9 15 * *",
            cron("0 9 15 * *").business_days(roll="back").times(12),
        ),
        (every("5m", from_finish=True), " 2 hours ", every("2h", from_finish=True)),
        (every("5m").between("09:00", "17:00"), "10m", every("10m").between("09:00", "17:00")),
    ],
)
def test_what_text_cannot_say_stays(app, cli, old, text, new):
    job = app.deploy()
    job.schedule(old, key="acme")
    app.advance()
    assert "Choose one with --key" in " ".join(cli("reschedule", "job", text, scheduler=app.scheduler).err.split())
    assert cli("reschedule", "job", text, "--key", "acme", scheduler=app.scheduler).status == 0
    assert job.get("acme").timetable == new.in_zone("UTC")


def test_on_every_store_with_no_code(store_cluster):
    spy, client = store_cluster.spy(), store_cluster.client
    store_cluster.worker(spy, every("300d"))
    wait_until(client["job"].get, "the declared schedule")
    assert client["job"].reschedule(every("1s").times(1))
    spy.started()
    assert client.jobs(["job"])[0].overridden == every("300d", tz="UTC") and client["job"].reschedule(None)


def test_typed_text_can_be_a_union_and_a_spec_replaces_the_filters_too(app):
    app.deploy().schedule(daily(tz="Asia/Tokyo").on("mon"), key="k")
    union = preview(app.scheduler, "job", "k", "0 9 * * * | 0 8 1 * *", None).timetable
    assert union == (cron("0 9 * * *") | cron("0 8 1 * *")).on("mon").in_zone("Asia/Tokyo")
    whole = preview(app.scheduler, "job", "k", "nth_business_day 4 09:00 weekend=sat,sun", None).timetable
    assert whole == nth_business_day(4, "09:00", tz="Asia/Tokyo")
