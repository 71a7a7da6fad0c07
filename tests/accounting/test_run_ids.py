"""No two runs share an id, and a period has one tick however that comes about."""

import pytest

from tests.accounting.conftest import utc
from tickonce import InvalidValue, Scheduler, daily, monthly, weekly
from tickonce.cli import main
from tickonce.testing import Harness


def records(app):
    return [record.key for record in app.scheduler.core.namespace.scan("job")]


@pytest.mark.parametrize("first", ["succeeds", "fails"])
def test_calls_of_once_in_one_millisecond_get_ids_of_their_own(app, first):
    job = app.deploy()
    app.failing = {"k"} if first == "fails" else set()
    for number in range(3):
        job.once(key="k", args={"number": number})
        app.advance(0.001 * bool(number))
        app.failing = set()
    assert len({run.id for run in app.ran}) == 3


def test_a_key_that_remembers_an_id_has_no_state_and_soon_leaves_nothing(app):
    seen = []

    def handler(run):
        seen.append((run.state, run.last_success_at))
        run.save(1)

    job = app.deploy(handler=handler)
    job.once(key="k")
    app.advance("1s")
    assert (job.get("k"), app.scheduler.schedules(job), job.unschedule("k")) == (None, [], False)
    job.once(key="k")
    app.advance("1m")
    assert seen == [(None, None)] * 2
    assert records(app) == []


def test_a_key_that_was_made_up_remembers_nothing(app):
    app.deploy().once()
    app.advance()
    assert (len(app.ran), records(app)) == (1, [])


@pytest.mark.parametrize(
    ("timetable", "periods"),
    [(daily("09:00"), ["2027-01-01", "2027-01-04"]), (weekly("sat,sun", "09:00"), ["2027-01-03"])],
)
def test_ticks_that_roll_back_and_meet_have_one_period(app, timetable, periods):
    app.deploy(missed="all").schedule(timetable.business_days(roll="back"), key="k")
    app.advance(utc(1, 4, 12))
    assert [str(run.period) for run in app.ran] == periods


def test_rolling_back_onto_a_day_that_has_run_gives_it_no_second_tick(app):
    job = app.deploy(missed="all")
    job.schedule(daily("09:00"), key="k")
    app.advance(utc(1, 1, 12))
    job.schedule(daily("09:00").business_days(roll="back"), key="k")
    app.advance(utc(1, 4, 12))
    assert app.ticks() == ["01-01", "01-04"]


def test_an_edit_does_not_give_another_period_the_id_of_a_backfilled_tick(app):
    job = app.deploy(missed="all")
    app.advance(utc(12, 31, 12))
    job.schedule(monthly("last", "09:00"), key="k")
    job.backfill(utc(12, 1), app.harness.now, "k")
    app.advance()
    job.schedule(monthly(2, "09:00").business_days(roll="back"), key="k")
    app.advance("1d")
    assert [str(run.period) for run in app.ran] == ["2027-12", "2028-01"]
    assert app.ran[0].id != app.ran[1].id


def test_a_trigger_that_counts_as_a_periods_tick_fails_as_one(app):
    job = app.deploy(missed="all", once_per="day")
    job.schedule(weekly("wed"), key="k")
    app.failing = {"k"}
    failed = job.trigger("k")
    app.advance()
    app.failing = set()
    app.advance("7d")
    assert job.retry_failed() == [failed]


def test_a_rollback_within_one_unit_runs_the_newest_tick_that_it_missed(app):
    for timetable in (weekly("mon,thu"), weekly("wed,sun").until(utc(1, 2))):
        app.deploy(timetable, missed="all")
        app.advance()
    app.advance(utc(1, 8))
    app.deploy(weekly("mon,thu"), missed="all")
    app.advance()
    assert app.ticks() == ["01-07"]


@pytest.mark.parametrize("rerun", [False, True])
def test_a_backfill_does_not_end_another_periods_failure_by_taking_its_id(app, rerun):
    job = app.deploy(missed="all")
    app.advance(utc(12, 30))
    job.schedule(monthly("last", "09:00"), key="k")
    app.failing = {"k"}
    app.advance(utc(12, 31, 12))
    job.schedule(weekly("fri", "09:00"), key="k")
    assert job.backfill(utc(12, 31), app.harness.now, "k", rerun=rerun) == []


def test_a_tick_that_is_moved_into_the_past_just_after_a_resume_runs(app):
    job = app.deploy(once_per="month")
    job.schedule(monthly(20), key="k")
    job.pause("k")
    app.advance(utc(1, 10))
    job.resume("k")
    job.schedule(monthly(5), key="k")
    app.advance("1s")
    assert app.ticks() == ["01-05"]


def test_an_edit_from_older_code_follows_the_workers_rules(app):
    app.deploy(missed="all").schedule(monthly(5), key="k")
    app.advance(utc(1, 10))
    Scheduler(app.store).job("job")(app.handler).schedule(monthly(20), key="k")
    app.advance(utc(2, 28))
    assert app.ticks() == ["01-05", "02-20"]


def test_edits_before_any_worker_has_declared_the_job_keep_one_tick_a_period(app):
    with Harness(Scheduler()) as no_worker:
        job = Scheduler(app.store)["job"]
        job.schedule(monthly(15), key="k", args={"price": 1})
        no_worker.downtime(utc(1, 16))
        job.schedule(monthly(20), key="k", args={"price": 2})
    prices = []
    app.deploy(missed="all", handler=lambda price: prices.append(price))
    app.advance(utc(2, 28))
    assert prices == [1, 2]


@pytest.mark.parametrize("backfill_has_run", [False, True])
def test_a_retry_is_refused_once_a_backfill_has_taken_its_period(app, backfill_has_run):
    job = app.deploy(missed="all")
    job.schedule(monthly(15), key="k")
    app.failing = {"k"}
    [failed] = app.advance(utc(1, 16))
    app.failing = set()
    job.unschedule("k")
    job.schedule(monthly(5), key="k")
    assert job.backfill(utc(1, 1), utc(1, 16), "k") == [utc(1, 5)]
    if backfill_has_run:
        app.advance()
    with pytest.raises(InvalidValue, match="Another tick for 2027-01"):
        app.scheduler.retry(failed.id)


def test_a_tick_that_release_names_has_no_period_and_gives_none_a_second_tick(app):
    periods = []

    def handler(run):
        periods.append(run.period and str(run.period))
        if run.scheduled_at == utc(1, 15):
            run.release(next_at=utc(1, 25))

    job = app.deploy(missed="all", handler=handler)
    job.schedule_many({"kept": monthly(15), "edited": monthly(15)})
    app.advance(utc(1, 20))
    job.schedule(monthly(18), key="edited")
    app.advance(utc(2, 28))
    assert periods == ["2027-01", "2027-01", None, "2027-02", "2027-02"]


def test_cancelling_a_backfill_by_its_range_spares_another_inside_it(app):
    job = app.deploy(missed="all")
    app.advance(utc(10, 20))
    job.schedule(monthly(1), key="k")
    job.backfill(utc(4, 1), utc(6, 1), "k")
    job.backfill(utc(1, 1), utc(9, 1), "k")
    inner, outer = job.get("k").backfills
    assert job.cancel_backfill("k", outer.start, outer.end) == outer.left == 6
    assert job.get("k").backfills == (inner,)


@pytest.mark.parametrize("value", [0, "false"])
def test_catch_up_must_be_a_bool(app, value):
    with pytest.raises(InvalidValue, match="is not a bool"):
        app.deploy(missed="all").resume(catch_up=value)


def test_a_rename_carries_on_once_its_advice_is_followed(app):
    old = app.deploy(missed="all")
    old.schedule(monthly(5), key="k")
    app.advance(utc(1, 10))
    old.unschedule("k")
    app.close()
    scheduler = Scheduler()
    new = scheduler.job("new", missed="all")(app.handler)
    with Harness(scheduler) as harness:
        new.pause()
        new.schedule(monthly(20), key="k")
        harness.advance(utc(1, 21))
        assert main(["rename", "job", "new"], scheduler=scheduler) != 0
        new.unschedule("k")
        assert main(["rename", "job", "new"], scheduler=scheduler) == 0
        new.schedule(monthly(25), key="k")
        new.resume()
        harness.advance(utc(2, 28))
    assert app.periods() == ["2027-01", "2027-02"]
