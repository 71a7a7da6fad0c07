"""What happens to a key over its life: edits, leaving and coming back, new args, suspensions and backfills."""

from datetime import date, timedelta
from itertools import product

import pytest

from tests.accounting.conftest import utc
from tickonce import Limit, Retention, Retry, cron, daily, every, hourly, monthly, rrule, weekly, yearly
from tickonce.stores import Change

SPELLINGS = {
    "form": lambda day: monthly(day, "09:00"),
    "cron": lambda day: cron(f"0 9 {day} * *"),
    "rrule": lambda day: rrule(f"FREQ=MONTHLY;BYMONTHDAY={day}", start=utc(1, 1, 9) - timedelta(days=400)),
}
with_periods = pytest.mark.parametrize("options", [{"missed": "all"}, {"once_per": "month"}], ids=str)


def months(*numbers):
    return [f"2027-{number:02}" for number in numbers]


def prices(app):
    return [(str(run.period), run.args["price"]) for run in app.ran]


# Changing the day


@with_periods
@pytest.mark.parametrize(("old", "new"), [*product(SPELLINGS, repeat=2)])
@pytest.mark.parametrize(
    ("days", "ticks"), [((1, 15), ["01-01", "02-01", "03-15"]), ((15, 1), ["01-15", "02-01", "03-01"])]
)
def test_a_new_day_in_any_spelling_gives_february_one_tick(app, options, old, new, days, ticks):
    job = app.deploy(**options)
    job.schedule(SPELLINGS[old](days[0]), key="k")
    app.advance(utc(2, 10))
    job.schedule(SPELLINGS[new](days[1]), key="k")
    app.advance()
    assert app.periods() == months(1, 2)
    app.advance(utc(3, 31))
    assert (app.ticks(), app.periods(), app.skips()) == (ticks, months(1, 2, 3), [])


@with_periods
@pytest.mark.parametrize(("day", "ticks"), [(20, ["01-20", "02-20"]), (5, ["02-05"])])
def test_a_new_key_that_had_no_tick_coming_gets_the_new_days_if_that_is_ahead(app, options, day, ticks):
    job = app.deploy(**options)
    app.advance(utc(1, 10))
    job.schedule(monthly(1), key="k")
    job.schedule(monthly(day), key="k")
    app.advance(utc(2, 28))
    assert app.ticks() == ticks


@pytest.mark.parametrize(("old", "new"), [("07:00", "18:00"), ("18:00", "07:00"), ("07:00", "08:00")])
def test_a_digest_whose_time_is_edited_comes_once_a_day(app, old, new):
    job = app.deploy(once_per="day", spread="30m", lookback="3h")
    job.schedule(daily(old), key="k")
    app.advance(utc(1, 2, 12))
    job.schedule(daily(new), key="k")
    app.advance(utc(1, 4))
    assert (app.periods(), app.skips()) == (["2027-01-01", "2027-01-02", "2027-01-03"], [])


def test_with_another_unit_the_new_timetable_goes_on_from_now(app):
    job = app.deploy(missed="all")
    job.schedule(monthly(15), key="k")
    app.advance(utc(2, 10))
    job.schedule(weekly("mon"), key="k")
    app.advance(utc(2, 20))
    assert app.periods() == ["2027-01", "2027-W07"]


def test_a_backfill_offers_a_failed_month_although_its_days_succeeded(app):
    job = app.deploy(missed="all")
    job.schedule(daily(), key="k")
    app.advance(utc(1, 20))
    job.schedule(monthly(31), key="k")
    app.failing.add("k")
    app.advance(utc(2, 2))
    assert job.backfill(utc(1, 1), app.harness.now, "k") == [utc(1, 31)]


def test_a_holiday_that_is_announced_moves_a_stored_tick(app):
    """18 January is a holiday in the US only, so swapping the country in the store is like a new list of holidays."""
    job = app.deploy(missed="all")
    for key, roll in (("rolled", "forward"), ("dropped", None)):
        job.schedule(monthly(18).business_days("DE", roll=roll), key=key)
    for record in app.store.scan("default", "job", prefix="", limit=9):
        body = record.body.replace("DE", "US")
        app.store.commit("default", record.key, [Change("job", record.key, record.version, body, "job", record.due_at)])
    app.advance(utc(2, 20))
    assert sorted(zip(app.ticks(), app.periods(), (run.key for run in app.ran), strict=True)) == [
        ("01-19", "2027-01", "rolled"),
        ("02-18", "2027-02", "dropped"),
        ("02-18", "2027-02", "rolled"),
    ]


# Leaving and coming back

LEAVING = {
    "unschedule": lambda job, connection: job.unschedule("k"),
    "in a transaction": lambda job, connection: job.unschedule("k", connection=connection),
    "prune": lambda job, connection: job.schedule_many({}, prune=True),
    "until": lambda job, connection: job.schedule(monthly(5).until(date(2027, 2, 11)), key="k"),
}


@with_periods
@pytest.mark.parametrize("leave", LEAVING.values(), ids=LEAVING)
@pytest.mark.parametrize(("back", "billed"), [(utc(2, 15), (1, 2, 3)), (utc(3, 2), (1, 2, 3)), (utc(3, 25), (1, 2))])
def test_a_key_that_leaves_and_comes_back_has_no_period_twice(app, connection, options, leave, back, billed):
    job = app.deploy(**options)
    job.schedule(monthly(5), key="k")
    app.advance(utc(2, 10))
    leave(job, connection)
    app.advance(back)
    app.clean_up()
    assert (job.get("k"), app.scheduler.schedules("job"), app.problems()) == (None, [], [])
    assert job.schedule(monthly(20), key="k", if_exists="keep")
    app.advance(utc(3, 31))
    assert app.periods() == months(*billed)


@with_periods
def test_a_key_that_left_before_its_tick_gets_it_on_its_return(app, options):
    job = app.deploy(**options)
    job.schedule(monthly(15), key="k")
    app.advance(utc(2, 10))
    job.unschedule("k")
    job.schedule(monthly(20), key="k")
    app.advance(utc(2, 28))
    assert app.ticks() == ["01-15", "02-20"]


@with_periods
def test_a_key_that_has_left_is_forgotten_ten_days_after_its_period(app, options):
    job = app.deploy(**options)
    job.schedule(monthly(5), key="k")
    app.advance(utc(1, 10))
    assert (job.unschedule("k"), job.unschedule("k")) == (True, False)
    app.advance(utc(2, 10, 23))
    assert app.store.scan("default", "job", prefix="k", limit=1)
    app.advance("2h")
    assert not app.store.scan("default", "job", prefix="k", limit=1)


def test_a_job_with_no_periods_remembers_nothing(app):
    job = app.deploy()
    job.schedule(monthly(5), key="k")
    app.advance(utc(1, 10))
    job.unschedule("k")
    job.schedule(monthly(20), key="k")
    app.advance(utc(1, 31))
    assert app.ticks() == ["01-05", "01-20"]


# Plans


@pytest.mark.parametrize("starts", [False, True])
def test_an_edit_of_a_plan_whose_ticks_are_all_owed_adds_none(app, starts):
    job = app.deploy(missed="all")
    for day in (15, 20):
        job.schedule((monthly(day).starting(date(2027, 1, 1)) if starts else monthly(day)).times(3), key="k")
        app.harness.downtime("100d")
    app.advance(utc(12, 31))
    assert app.periods() == months(1, 2, 3)


def test_an_ended_plan_is_listed_and_storing_it_again_changes_nothing(app):
    job, plan = app.deploy(), daily("09:00").times(3)
    job.schedule_many({"over": (plan, {"n": 1}), "goes on": yearly("dec").times(3)})
    app.advance("60d")
    assert not job.schedule(plan, key="over", args={"n": 2})
    app.advance("60d")
    [ended] = app.scheduler.schedules("job", status="ended")
    assert (ended.key, ended.status, ended.args, ended.next_at, len(app.ran)) == ("over", "ended", {"n": 1}, None, 3)
    assert [each.key for each in app.scheduler.schedules("job")] == ["goes on"]


@pytest.mark.parametrize(("stored_after", "runs"), [("5ms", 3), ("1m", 3), ("61s", 2)])
def test_a_start_within_grace_is_not_past(app, stored_after, runs):
    job, now = app.deploy(missed="all"), app.harness.now
    app.advance(stored_after)
    job.schedule(every("30d").starting(now).times(3), key="k")
    app.advance("300d")
    assert app.ticks() == ["01-01", "01-31", "03-02"][-runs:]


# Args


@pytest.mark.parametrize("overlap", [False, True])
@pytest.mark.parametrize("day", [15, 20])
def test_each_owed_tick_has_the_args_that_it_fell_due_with(app, connection, overlap, day):
    job = app.deploy(missed="all", overlap=overlap)
    job.schedule(monthly(15), key="k", args={"price": 10})
    app.harness.downtime(utc(2, 25))
    job.schedule(monthly(day), key="k", args={"price": 15})
    job.schedule(monthly(day), key="k", args={"price": 20}, connection=connection)
    app.harness.downtime(utc(3, 25))
    job.schedule_many({"k": (monthly(day), {"price": 30})})
    app.advance(utc(4, 25))
    assert sorted(prices(app)) == [*zip(months(1, 2, 3, 4), (10, 10, 20, 30), strict=True)]


@pytest.mark.parametrize("options", [{}, {"once_per": "month"}], ids=str)
def test_in_other_jobs_a_due_tick_gets_the_newest_args(app, options):
    job = app.deploy(**options)
    job.schedule(monthly(15), key="k", args={"price": 10})
    app.harness.downtime(utc(1, 20))
    job.schedule(monthly(15), key="k", args={"price": 20})
    app.advance()
    assert [run.args for run in app.ran] == [{"price": 20}]


def test_an_owed_tick_gets_the_newest_args_if_only_those_fit(app):
    app.deploy(missed="all").schedule(monthly(15), key="k", args={"price": 10})
    app.harness.downtime(utc(1, 20))
    seen = []
    job = app.deploy(handler=lambda cents: seen.append(cents), missed="all")
    job.schedule(monthly(15), key="k", args={"cents": 1000})
    app.advance("1h")
    assert (seen, app.problems()) == ([1000], [])


def test_ticks_beyond_a_hundred_sets_of_args_get_a_later_one(app):
    job = app.deploy(missed="all")
    for number in range(103):
        job.schedule(hourly(30), key="k", args={"price": number})
        app.harness.downtime("1h")
    app.advance()
    assert [run.args["price"] for run in app.ran] == [*range(100), 102, 102, 102]


def test_a_backfill_gives_owed_ticks_their_own_args_and_others_the_newest(app):
    job = app.deploy(missed="all")
    job.schedule(monthly(15), key="k", args={"price": 10})
    app.advance(utc(1, 20))
    job.pause("k")
    app.advance(utc(2, 20))
    job.schedule(monthly(15), key="k", args={"price": 20})
    job.backfill(utc(1, 1), app.harness.now, "k", rerun=True)
    app.advance()
    assert prices(app)[1:] == [("2027-01", 20), ("2027-02", 10)]


@pytest.mark.parametrize("error", [Retry(after="6h"), ValueError()], ids=repr)
@pytest.mark.parametrize("missed", ["all", "latest"])
def test_an_edit_does_not_shorten_the_wait_for_a_retry(app, missed, error):
    def handler(run, price):
        if run.attempt == 1:
            raise error

    job = app.deploy(handler=handler, missed=missed, retries=1, backoff=["6h"])
    job.schedule(daily("01:00"), key="k", args={"price": 10})
    app.advance("3h")
    job.schedule(hourly(5) if missed == "all" else daily("12:00"), key="k", args={"price": 20})
    retried = app.advance("5h")[0]
    assert (retried.scheduled_at, retried.attempt, retried.started_at) == (utc(1, 1, 1), 2, utc(1, 1, 7))


# Pauses


@pytest.mark.parametrize("key", ["k", None], ids=["key", "job"])
@pytest.mark.parametrize(("catch_up", "billed"), [(None, (1, 2, 3, 4)), (True, (1, 2, 3, 4)), (False, (1, 4))])
def test_only_an_outright_no_to_catching_up_skips_a_pause_under_all(app, key, catch_up, billed):
    """January fell due before the pause, so it is owed whatever happens."""
    job = app.deploy(missed="all")
    job.schedule(monthly(15), key="k")
    app.harness.downtime(utc(1, 20))
    job.pause(key)
    app.advance(utc(3, 20))
    assert job.resume(key, catch_up=catch_up)
    job.schedule(monthly(25), key="k")
    app.advance(utc(4, 30))
    assert (app.periods(), app.skips()) == (months(*billed), [("paused", 2)] if catch_up is False else [])


def test_many_suspensions_behind_a_hold_are_all_skipped(app):
    job = app.deploy(missed="all", on_failure="hold")
    job.schedule(daily("12:00"), key="k")
    app.failing.add("k")
    for _ in range(6):
        app.advance("1d")
        job.pause("k")
        app.advance("1d")
        job.resume("k", catch_up=False)
    app.failing.clear()
    job.retry_failed()
    app.advance()
    assert app.ticks("%d") == ["01", "01", "03", "05", "07", "09", "11"]


@pytest.mark.parametrize("scope", ["key", "job", "all"])
def test_a_timed_pause_says_when_it_next_runs_and_a_tick_at_its_end_does(app, scope):
    job = app.deploy()
    job.schedule(monthly(1), key="k")
    pause = {"key": lambda until: job.pause("k", until=until), "job": job.pause, "all": app.scheduler.pause_all}[scope]
    pause(until=utc(3, 1))
    assert job.get("k").next_at == utc(3, 1)
    app.advance(utc(3, 2))
    assert (app.ticks(), [ticks for _, ticks in app.skips()]) == (["03-01"], [1])


@pytest.mark.parametrize("key", ["k", None], ids=["key", "job"])
@pytest.mark.parametrize(("missed", "next_at"), [("latest", utc(3, 1)), ("all", utc(2, 10))])
def test_the_next_run_after_a_timed_pause_depends_on_what_it_skips(app, key, missed, next_at):
    job = app.deploy(missed=missed)
    job.schedule(monthly(1), key="k")
    job.pause(key, until=utc(2, 10))
    assert job.get("k").next_at == next_at
    assert [row.started_at for row in app.advance(next_at) if row.started_at] == [next_at]


def test_a_tick_in_a_pause_is_paused_although_an_earlier_one_waited_for_a_limit(app):
    job = app.deploy(limit=Limit(rate="1/1h"))
    job.schedule_many({key: daily("09:00") for key in "ab"})
    app.advance("9h1m")
    job.pause(until="1d")
    app.advance("30h")
    assert app.skips("b") == [("limited", 1), ("paused", 1)]


# Backfills


@pytest.mark.parametrize("stop", ["hold", "key", "job"])
def test_cancelling_a_backfill_makes_the_ticks_that_it_took_owed_again(app, stop):
    job = app.deploy(missed="all", on_failure="hold")
    job.schedule(monthly(15), key="k", args={"price": 10})
    app.failing.update({"k"} if stop == "hold" else ())
    app.advance(utc(1, 20))
    paused = "k" if stop == "key" else None
    if stop != "hold":
        job.pause(paused)
    app.advance(utc(3, 20))
    job.schedule(monthly(15), key="k", args={"price": 20})
    assert job.backfill(utc(2, 1), app.harness.now, "k") == [utc(2, 15), utc(3, 15)]
    assert job.cancel_backfill("k") == 2
    assert not app.advance("1d")
    job.dismiss_failed() if stop == "hold" else job.resume(paused)
    app.failing.clear()
    app.advance(utc(4, 20))
    assert prices(app) == [*zip(months(1, 2, 3, 4), (10, 10, 10, 20), strict=True)]


@pytest.mark.parametrize("cancelled", [0, 1])
def test_each_backfill_shows_with_its_range_and_can_be_cancelled_alone(app, cancelled):
    job, ranges = app.deploy(), [(utc(1, 10), utc(1, 12), 3), (utc(1, 2), utc(1, 3), 2)]
    app.advance(utc(1, 20, 1))
    job.schedule(daily(), key="k")
    for start, end, _ in ranges:
        job.backfill(start, end, "k")

    def shown():
        return [(each.start, each.end, each.left) for each in job.get("k").backfills]

    assert sorted(shown()) == sorted(ranges)
    start, end, count = ranges.pop(cancelled)
    assert (job.cancel_backfill("k", start, end), shown()) == (count, ranges)
    app.advance()
    assert (app.ticks("%d"), app.skips()) == ([["02", "03"], ["10", "11", "12"]][cancelled], [("cancelled", count)])
    assert shown() == []


# One-shots


def test_a_time_that_has_run_still_replaces_the_pending_one_shot(app):
    job = app.deploy()
    for time in (utc(1, 1), utc(1, 5), utc(1, 1)):
        job.once(at=time, key="k")
        app.advance("1h")
    app.advance("9d")
    assert (app.ticks(), job.get("k")) == (["01-01"], None)


@pytest.mark.parametrize("others", [4, 20])
def test_a_one_shots_time_is_remembered_whatever_runs_after_it(app, others):
    job = app.deploy(retention=Retention(successes=5))
    job.once(at=utc(1, 1), key="k")
    for _ in range(others):
        app.advance("1s")
        job.once()
    app.advance("1s")
    app.clean_up()
    job.once(at=utc(1, 1), key="k")
    app.advance()
    assert [run.key for run in app.ran].count("k") == 1


@pytest.mark.parametrize("end", ["lapse", "other args"])
def test_a_failed_one_shot_leaves_a_row_when_its_problem_ends(app, end):
    job = app.deploy()
    app.failing.add("k")
    job.once(key="k", args={"n": 1})
    [failed] = app.advance("1h")
    app.failing.clear()
    if end == "other args":
        job.once(key="k", args={"n": 2})
    app.advance("8d" if end == "lapse" else "1h")
    assert [row.id for row in app.scheduler.history("job", status="skipped")] == [failed.id]
    assert app.problems() == []


def test_the_audit_trail_names_the_keys_that_were_pruned(app):
    job = app.deploy()
    job.once(delay="1h", key="welcome")
    job.schedule(daily(), key="left")
    for _ in range(2):
        job.schedule_many({"acme": daily()}, prune=True)
    [entry] = app.scheduler.audit()
    assert (entry.action, entry.job, entry.detail) == ("remove", "job", "pruned 2 key(s): 'left', 'welcome'")


@pytest.mark.parametrize(("late", "status", "reason"), [("59m", "succeeded", None), ("9d", "skipped", "lookback")])
def test_a_one_shot_obeys_lookback(app, late, status, reason):
    job = app.deploy(lookback="1h")
    job.once(key="k")
    app.harness.downtime(late)
    assert [(row.status, row.reason) for row in app.advance()] == [(status, reason)]
    assert (job.get("k"), app.problems()) == (None, [])


@pytest.mark.parametrize("overlap", [False, True])
def test_dismissing_all_while_retries_run_gives_each_tick_one_end(app, overlap):
    def handler(run):
        if run.attempt == 1:
            raise ValueError("declined")
        if len(dismissed) == 0 and run.key == "b":
            dismissed.extend(job.dismiss_failed())

    job, dismissed = app.deploy(handler=handler, missed="all", overlap=overlap), []
    job.schedule_many({key: daily("09:00").times(3) for key in "abcd"})
    failed = [row.id for row in app.advance("3d")]
    job.retry_failed()
    app.advance("1h")
    succeeded, skipped = (
        [row.id for row in app.scheduler.history("job", status=status)] for status in ("succeeded", "skipped")
    )
    assert succeeded and skipped and sorted(dismissed) == sorted(skipped)
    assert (sorted(succeeded + skipped), app.problems()) == (sorted(failed), [])
