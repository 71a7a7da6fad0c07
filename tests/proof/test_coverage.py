"""Which state `coverage` gives each key."""

import asyncio
import random
from contextlib import suppress
from datetime import date, timedelta

import pytest

from tests.accounting.conftest import utc
from tests.proof.conftest import states
from tickonce import InvalidValue, NotFound, Period, Retention, cron, daily, every, monthly, weekly
from tickonce.moves.renaming import Rename
from tickonce.policy.deploys import PROOF
from tickonce.proof import coverage
from tickonce.stores.contract import Change
from tickonce.timetables.periods import UNITS
from tickonce.values.times import DAY

WITH_AND_WITHOUT_PERIODS = pytest.mark.parametrize("missed", ["all", "latest"])


@WITH_AND_WITHOUT_PERIODS
def test_each_state(app, missed):
    job = app.deploy(missed=missed)
    job.schedule_many(dict.fromkeys(["paid", "twice", "declined", "suspended", "left"], monthly(2)))
    job.schedule(monthly(20), key="later")
    app.advance(utc(1, 31))
    assert job.coverage("2027-01").ok
    job.unschedule("left")
    job.pause("suspended")
    app.failing.add("declined")
    app.advance(utc(2, 3))
    job.resume("suspended", catch_up=False)
    job.backfill(utc(2, 1), utc(2, 3), "twice", rerun=True)
    app.advance()
    assert states(job, "2027-02", expect=iter(["paid", "suspended", "left", "forgotten"])) == {
        "paid": "succeeded",
        "twice": "repeated",
        "declined": "failed",
        "suspended": "skipped",
        "later": "pending",
        "left": "absent",
        "forgotten": "absent",
    }
    report = asyncio.run(job.coverage.aio(Period.parse("2027-02")))
    assert (report.ok, report.counts["unknown"], list(report.keys("absent"))) == (False, 0, ["left"])
    assert not job.coverage("2026-06").ok


def test_a_month_is_ok_if_the_books_do_not_expect_those_who_left_or_were_suspended(app):
    job = app.deploy(missed="all")
    job.schedule_many(dict.fromkeys(["paid", "suspended", "left"], monthly(2)))
    app.advance(utc(1, 31))
    job.unschedule("left")
    job.pause("suspended")
    app.advance(utc(2, 3))
    job.resume("suspended", catch_up=False)
    assert states(job, "2027-02") == {"paid": "succeeded", "suspended": "skipped", "left": "absent"}
    assert states(job, "2027-02", expect=["paid"]) == {"paid": "succeeded"}
    assert job.coverage("2027-02", expect=["paid"]).ok


@WITH_AND_WITHOUT_PERIODS
@pytest.mark.parametrize("tz", ["Pacific/Kiritimati", "America/Los_Angeles"])
@pytest.mark.parametrize("timetable", [monthly(1, "00:05"), monthly("last", "23:55")], ids=["first", "last"])
def test_a_tick_goes_by_its_keys_zone_even_after_the_key_has_left(app, missed, tz, timetable):
    job = app.deploy(missed=missed)
    app.advance(utc(2, 10))
    job.schedule(timetable.in_zone(tz), key="k")
    app.advance(utc(3, 10))
    job.unschedule("k")
    [month] = app.ticks("2027-%m")
    found = {each: states(job, each).get("k") for each in ("2027-01", "2027-02", "2027-03")}
    assert [each for each, state in found.items() if state == "succeeded"] == [month]


def test_a_tick_that_rolls_back_keeps_its_month_and_has_its_own_day(app):
    job = app.deploy(missed="all")
    job.schedule(monthly(1).business_days(roll="back"), key="k")
    app.advance(utc(4, 29))
    assert states(job, "2027-05") == {"k": "pending"}
    app.advance(utc(4, 30, 12))
    assert [states(job, each) for each in ("2027-04", "2027-05", "2027-04-30")] == [{"k": "succeeded"}] * 3


def test_a_retry_is_pending_and_then_counts_once(app):
    job = app.deploy(missed="all", retries=1, backoff="1h")
    job.schedule(monthly(2), key="k")
    app.failing.add("k")
    seen = []
    for until in (utc(1, 2, 0, 30), utc(1, 3)):
        app.advance(until)
        seen.append(states(job, "2027-01")["k"])
    app.failing.clear()
    job.retry_failed()
    seen.append(states(job, "2027-01")["k"])
    app.advance()
    assert [*seen, states(job, "2027-01")["k"]] == ["pending", "failed", "pending", "succeeded"]


@pytest.mark.parametrize("overlap", [False, True])
def test_a_key_with_several_ticks_has_the_worst_of_their_states(app, overlap):
    job = app.deploy(overlap=overlap)
    job.schedule_many({"good": every("6h"), "bad": every("6h")})
    app.failing.add("bad")
    app.advance("7h")
    app.failing.clear()
    app.advance("6h")
    assert states(job, "2027-01-01") == {"good": "pending", "bad": "failed"}
    app.advance("1d")
    assert states(job, "2027-01-01") == {"good": "succeeded", "bad": "failed"}


def test_an_edit_and_a_rerun_under_the_new_timetable_are_the_same_month(app):
    job = app.deploy(missed="all")
    job.schedule(monthly(2), key="k")
    app.advance(utc(1, 3))
    job.schedule(monthly(10), key="k")
    app.advance(utc(1, 15))
    assert states(job, "2027-01") == {"k": "succeeded"}
    job.backfill(utc(1, 1), utc(1, 15), "k", rerun=True)
    app.advance()
    assert states(job, "2027-01") == {"k": "repeated"}


@WITH_AND_WITHOUT_PERIODS
def test_a_skipped_stretch_covers_only_days_with_ticks_until_a_backfill_runs_them(app, missed):
    job = app.deploy(missed=missed)
    job.schedule(cron("0 9 * * mon-fri"), key="k")
    app.advance(utc(1, 7))
    job.pause("k")
    app.advance(utc(1, 13))
    job.resume("k", catch_up=False)
    job.backfill(utc(1, 11), utc(1, 12), "k")
    assert states(job, "2027-01-11") == {"k": "pending"}
    app.advance()
    days = [states(job, f"2027-01-{day:02}").get("k") for day in range(6, 14)]
    assert days == ["succeeded", "skipped", "skipped", "absent", None, "succeeded", "skipped", "pending"]
    job.schedule(daily("09:00"), key="k")
    # Under "latest", the ticks were skipped after the backfill had split them, so no row spans the weekend.
    assert states(job, "2027-01-09") == {"k": "unknown" if missed == "all" else "absent"}


def test_a_failure_that_leaves_with_its_key_is_skipped_on_its_own_date(app):
    job = app.deploy(missed="all")
    app.advance(utc(1, 31))
    job.schedule(daily("00:30", tz="Asia/Tokyo"), key="k")
    app.failing.add("k")
    app.advance(utc(2, 3))
    job.schedule(daily("00:30"), key="k")
    app.advance(utc(2, 5))
    job.unschedule("k")
    assert [states(job, month).get("k") for month in ("2027-01", "2027-02")] == [None, "skipped"]


def test_months_in_a_stretch_stay_skipped_after_their_key_has_left(app):
    job = app.deploy(missed="all")
    job.schedule(monthly(2), key="k")
    job.pause("k")
    app.advance(utc(4, 10))
    job.unschedule("k")
    assert [states(job, f"2027-0{month}")["k"] for month in range(1, 6)] == ["skipped"] * 4 + ["absent"]


@WITH_AND_WITHOUT_PERIODS
def test_a_step_is_pending_until_its_parent_has_run_and_absent_if_that_fails(app, missed):
    job = app.deploy(missed=missed)
    step = app.scheduler.job("mail", after=job)(lambda: None)
    job.schedule_many(dict.fromkeys("ab", monthly(1, "00:30", tz="Asia/Tokyo")))
    app.advance(utc(2, 15))
    assert states(step, "2027-02") == {"a": "succeeded", "b": "succeeded"}
    assert states(step, "2027-03") == {"a": "pending", "b": "pending"}
    app.failing.add("b")
    app.advance(utc(3, 15))
    assert states(step, "2027-03") == {"a": "succeeded", "b": "absent"}


def test_a_steps_tick_keeps_its_date_when_its_key_changes_zone(app):
    job = app.deploy()
    step = app.scheduler.job("mail", after=job)(lambda: None)
    job.schedule(monthly(1, "00:30", tz="Asia/Tokyo"), key="k")
    app.advance(utc(2, 15))
    job.schedule(monthly(1, "00:30"), key="k")
    app.advance(utc(3, 15))
    assert [states(step, f"2027-0{month}").get("k") for month in (1, 2, 3)] == [None, "succeeded", "succeeded"]


@pytest.mark.parametrize("day", [5, 20], ids=["before", "after"])
def test_a_trigger_beside_the_periods_own_tick_is_a_repeat(app, day):
    job = app.deploy(missed="all")
    job.schedule_many(dict.fromkeys(["once", "twice"], monthly(10)))
    app.advance(utc(1, day))
    job.trigger("twice")
    app.advance(utc(1, 31))
    assert states(job, "2027-01") == {"once": "succeeded", "twice": "repeated"}


@pytest.mark.parametrize("fails", [False, True])
@pytest.mark.parametrize(("triggered", "state"), [(["k"], "unknown"), ([], "succeeded")])
def test_a_pruned_trigger_does_not_leave_its_month_looking_well(app, fails, triggered, state):
    job = app.deploy(missed="all", retention=Retention(success_age="5d", failure_age="5d"))
    job.schedule_many({"k": monthly(10), "early": monthly(2)})
    app.failing.update(["k", "early"] if fails else [])
    for key in triggered:
        job.trigger(key)
    app.advance(utc(1, 9))
    app.failing.clear()
    app.advance(utc(1, 11))
    app.clean_up()
    assert states(job, "2027-01")["k"] == state


@WITH_AND_WITHOUT_PERIODS
def test_a_longer_period_shows_a_repeat_and_forgives_a_mended_failure(app, missed):
    job = app.deploy(missed=missed, retries=1)
    job.schedule_many(dict.fromkeys(["mended", "twice"], daily("09:00")))
    app.advance(utc(1, 10))
    app.failing.add("mended")
    app.advance("9h")
    app.failing.clear()
    app.advance(utc(2, 2))
    job.backfill(utc(1, 10), utc(1, 11), "twice", rerun=True)
    app.advance()
    assert states(job, "2027-01") == {"mended": "succeeded", "twice": "repeated"}


@pytest.mark.parametrize("name", ["job", "renamed"])
def test_an_older_period_passes_over_later_days_but_not_over_a_late_rerun(app, monkeypatch, name):
    monkeypatch.setattr(coverage, "_PAGE", 2)
    job = app.deploy(missed="all")
    job.schedule_many(dict.fromkeys("abc", daily("00:30", tz="Asia/Tokyo")))
    app.advance(utc(2, 1))
    job.backfill(utc(1, 4), utc(1, 5), "a", rerun=True)
    app.advance(utc(3, 1))
    app.clean_up()
    app.harness.downtime("1h")
    if name != "job":
        Rename(app.scheduler.core.namespace, "job", name).carry_out(lambda count: None)
    days_seen, passing_over = set(), coverage._rows_passing_over
    monkeypatch.setattr(
        coverage, "_rows_passing_over", lambda *args: (days_seen.add(r.at // DAY) or r for r in passing_over(*args))
    )
    assert states(app.scheduler[name], "2027-01-05") == {"a": "repeated", "b": "succeeded", "c": "succeeded"}
    assert len(days_seen) < 10


def test_a_trigger_under_once_per_is_its_periods_tick(app):
    job = app.deploy(once_per="week")
    job.schedule(weekly("sun"), key="k")
    job.trigger("k")
    app.advance("3d")
    assert states(job, "2026-W53") == {"k": "succeeded"}


@WITH_AND_WITHOUT_PERIODS
def test_13_months_outlast_a_busy_key_and_older_ones_are_unknown(app, missed):
    job = app.deploy(missed=missed, retention=20)
    job.schedule_many(dict.fromkeys(["stays", "leaves"], monthly(1, "09:00", tz="Asia/Tokyo")))
    app.advance(utc(6, 15))
    job.schedule(monthly(1), key="joins")
    app.advance(utc(6, 15).replace(year=2028))
    job.backfill(utc(6, 1).replace(year=2028), app.harness.now, "stays", rerun=True)
    job.unschedule("leaves")
    job.schedule(every("1m"), key="busy")
    app.advance("1h")
    app.clean_up()
    assert states(job, "2027-06") == {"stays": "succeeded", "leaves": "succeeded", "busy": "unknown"}
    assert list(job.coverage("2027-07").keys("succeeded")) == ["joins", "leaves", "stays"]
    assert states(job, "2027-03", expect=["never"]) == {
        **dict.fromkeys(["stays", "leaves", "busy"], "unknown"),
        "never": "absent",
    }


def test_a_move_west_does_not_hide_that_a_days_row_was_pruned(app):
    job = app.deploy(retention=2)
    job.schedule(daily("00:30", tz="Pacific/Kiritimati"), key="k")
    app.advance(utc(1, 3, 12))  # it has run for the 2nd, 3rd and 4th
    job.schedule(daily("00:30", tz="Pacific/Pago_Pago"), key="k")
    app.clean_up()
    assert states(job, "2027-01-02", expect=["k"]) == {"k": "unknown"}


def test_a_failure_is_not_believed_once_a_later_success_may_be_gone(app):
    job = app.deploy(missed="all", retention=Retention(success_age="1d"))
    job.schedule_many(dict.fromkeys(["mended", "failing"], monthly(2)))
    app.failing.update(["mended", "failing"])
    app.advance("2d")
    app.failing.clear()
    job.retry_failed("mended")
    app.advance("3d")
    app.clean_up()
    assert states(job, "2027-01") == {"mended": "unknown", "failing": "failed"}


def test_a_pruned_failure_does_not_leave_its_day_looking_well(app):
    job = app.deploy(retention=Retention(failure_age="1d"))
    job.schedule(every("6h"), key="k")
    app.failing.add("k")
    app.advance("7h")
    app.failing.clear()
    app.advance("3d")
    app.clean_up()
    assert [states(job, day)["k"] for day in ("2027-01-01", "2027-01-03")] == ["unknown", "succeeded"]


@pytest.mark.parametrize("by_an_earlier_release", [False, True])
def test_keys_that_have_left_no_trace_make_it_incomplete(app, by_an_earlier_release):
    job = app.deploy(retention=2)
    for key in "abc":
        job.once(key=key)
        app.advance("1s")
    app.clean_up()
    if by_an_earlier_release:
        app.store.purge("default", PROOF, 1000)
    report = job.coverage("2027-01")
    assert (report.complete, report.ok, states(job, "2027-01", expect=["a"])["a"]) == (False, False, "unknown")


def test_a_rename_keeps_what_is_known_and_what_is_lost(app):
    job = app.deploy(missed="all", retention=3)
    job.schedule(monthly(2), key="k")
    app.advance(utc(6, 10))
    app.clean_up()
    app.harness.downtime("1h")
    Rename(app.scheduler.core.namespace, "job", "new").carry_out(lambda count: None)
    found = [states(app.scheduler["new"], f"2027-0{month}")["k"] for month in (3, 4, 7)]
    assert found == ["unknown", "succeeded", "pending"]


def test_a_key_whose_record_cannot_be_read_is_unknown(app):
    job = app.deploy()
    app.store.commit("default", "op", [Change("job", "k", "", '{"newer": 1}', "job")])
    assert states(job, "2027-01") == {"k": "unknown"}


@pytest.mark.parametrize(
    ("period", "expect", "message"),
    [
        ("January", None, "'January' is not a period"),
        (None, None, 'give its job missed="all" or once_per'),
        ("9999", None, "out of range"),
        ("2027-01", "acme", "not a list of keys"),
        ("2027-01", [7], "must be text, not int"),
    ],
)
def test_bad_input_is_refused(app, period, expect, message):
    with pytest.raises(InvalidValue, match=message):
        app.deploy().coverage(period, expect=expect)


def test_a_mistyped_job_is_not_an_empty_report(app):
    app.deploy()
    for call in (lambda job: job.coverage("2027"), lambda job: job.stats()):
        with pytest.raises(NotFound, match="Did you mean 'job'"):
            call(app.scheduler["jobb"])


@pytest.mark.parametrize("seed", [*range(10), 19, 73, 133, 142])
def test_pruning_turns_an_answer_into_unknown_and_never_into_another(app, seed):
    dice, keys = random.Random(seed), "abcd"
    retention = dice.choice([3, 20, Retention(successes=30, failures=1), Retention(success_age="9d")])
    job = app.deploy(missed=dice.choice(["all", "latest"]), retention=retention, retries=dice.randrange(2))
    forms = [daily("00:30"), daily("23:30"), weekly("sun").business_days(roll="back"), monthly(1), every("9h")]
    zones = ["UTC", "Pacific/Kiritimati", "America/Los_Angeles"]
    actions = [
        *[lambda key: job.schedule(dice.choice(forms).in_zone(dice.choice(zones)), key=key)] * 3,
        lambda key: app.failing.symmetric_difference_update([key]),
        lambda key: job.backfill(app.harness.now - timedelta(days=4), app.harness.now, key, rerun=dice.random() < 0.5),
        lambda key: job.resume(key, catch_up=False),
        *(job.retry_failed, job.unschedule, job.pause, job.trigger),
    ]
    for _ in range(40):
        with suppress(InvalidValue, NotFound):
            dice.choice(actions)(dice.choice(keys))
        app.advance(timedelta(hours=dice.randrange(60)))
    asked = {Period.holding(unit, date(2027, 1, 1) + timedelta(days)) for days in range(55) for unit in UNITS[:3]}
    before = {period: states(job, period, expect=list(keys)) for period in asked}
    app.clean_up()
    for period in sorted(asked):
        for key, state in states(job, period, expect=list(keys)).items():
            assert state in (before[period][key], "unknown"), (period, key)
