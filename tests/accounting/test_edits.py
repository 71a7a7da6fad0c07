"""No edit or deploy loses a tick, or runs one twice."""

from contextlib import closing
from datetime import date, timedelta

import psycopg
import pytest
from msgspec import json

from tests.accounting.conftest import utc
from tests.servers.postgres import PgBouncer
from tests.support.started import finished
from tickonce import InvalidValue, Jobs, Retention, Scheduler, at, cron, daily, every, monthly, weekly
from tickonce.cli import main
from tickonce.diagnosis import why
from tickonce.stores.contract import Change

PARIS, NEW_YORK = "Europe/Paris", "America/New_York"


@pytest.mark.parametrize("missed", ["latest", "all"])
@pytest.mark.parametrize("zones", [(PARIS, NEW_YORK), (NEW_YORK, PARIS), ("Pacific/Kiritimati", "Pacific/Pago_Pago")])
@pytest.mark.parametrize("form", [lambda tz: monthly(1, "03:00", tz=tz), lambda tz: cron("0 3 1 * *", tz=tz)])
def test_a_change_of_zone_goes_by_the_wall_clock(app, form, zones, missed):
    job = app.deploy(missed=missed)
    app.advance("2d")
    job.schedule(form(zones[0]), key="k")
    app.advance(utc(2, 1, 5))
    job.schedule(form(zones[1]), key="k")
    app.advance(utc(3, 20))
    assert app.ticks("%m-%d %H") == ["02-01 03", "03-01 03"]
    assert job.backfill(utc(1, 20), utc(3, 20), "k") == []


def test_ticks_that_a_change_of_zone_puts_before_the_last_one_still_run_once(app):
    job = app.deploy(missed="all")
    app.advance("6h")
    job.schedule(daily("09:00", "12:00", "15:00", tz=NEW_YORK), key="k")
    app.advance(utc(1, 1, 14, 30))
    job.schedule(daily("09:00", "12:00", "15:00", tz=PARIS), key="k")
    app.advance(utc(1, 1, 23))
    assert len({run.id for run in app.ran}) == len(app.ran) == 3


def test_a_frequent_timetable_changes_zone_in_real_time(app):
    app.deploy(cron("*/30 * * * *", tz=PARIS), missed="all")
    app.advance("2h")
    app.deploy(cron("*/30 * * * *", tz=NEW_YORK), missed="all")
    app.advance("2h")
    assert len(app.ran) == 8


@pytest.mark.parametrize("in_transaction", [False, True])
@pytest.mark.parametrize(
    ("old", "new", "expected"),
    [
        (monthly(1), monthly(15), ["02-01", "03-15"]),
        (monthly(15), monthly(1), ["01-15", "02-01", "03-01"]),
        (monthly(15), monthly(1).business_days(weekend="mon", roll="back"), ["01-15", "01-31", "02-28"]),
        (monthly(1).times(2), monthly(15).times(2), ["02-01", "03-15"]),
        (monthly(15).times(2), monthly(1).times(2), ["01-15", "02-01"]),
        (weekly("sun").starting(date(2027, 2, 1)), weekly("mon").until(date(2027, 2, 16)), ["02-07", "02-08", "02-15"]),
    ],
    ids=str,
)
def test_under_all_each_period_gets_one_tick(app, connection, old, new, expected, in_transaction):
    job = app.deploy(missed="all")
    job.schedule(old, key="k")
    app.advance(utc(2, 10))
    job.schedule(new, key="k", connection=connection if in_transaction else None)
    app.advance(utc(3, 25))
    assert app.ticks() == expected


@pytest.mark.parametrize("drift", [-3_600_000, -86_400_000])
def test_a_stored_tick_that_new_zone_rules_or_holidays_move_later_runs_once(app, drift):
    timetable = weekly("tue", tz=PARIS)
    job = app.deploy()
    job.schedule(timetable if drift > -86_400_000 else timetable.business_days(roll="forward"), key="k")
    [record] = app.store.read("default", [("job", "k")])
    body = json.decode(record.body)
    body["next"] += drift
    app.store.commit(
        "default", "op", [Change("job", "k", record.version, json.encode(body).decode(), "job", body["next"])]
    )
    app.advance(utc(1, 8))
    assert len(app.ran) == 1


def test_once_refuses_a_recurring_key(app, connection):
    job = app.deploy()
    job.schedule(daily(), key="k")
    with pytest.raises(InvalidValue, match=r"Use trigger\(key\)"):
        job.once(key="k")
    job.once(key="k", at=utc(1, 5), connection=connection)
    [problem] = app.scheduler.problems()
    assert "trigger" in problem.message and job.get("k").timetable == daily(tz="UTC")
    assert app.scheduler.dismiss(problem.run_id)
    assert job.schedule(at(utc(1, 5)), key="k") and job.get("k").next_at == utc(1, 5)


def test_unscheduling_records_what_was_due_failed_or_queued(app):
    job = app.deploy(on_failure="hold", missed="all")
    job.schedule(daily(), key="held")
    app.failing.add("held")
    app.advance("3d")
    job.once(key="due")
    job.once(key="later", delay="1h")
    job.backfill(utc(1, 1) - timedelta(days=3), utc(1, 1), "held")
    job.schedule_many({}, prune=True)
    assert app.skips("held") == [("unscheduled", 4), ("unscheduled", 2), ("unscheduled", 1)]
    assert (app.skips("due"), app.skips("later"), app.problems()) == ([("unscheduled", 1)], [], [])


def test_a_skipped_row_does_not_span_a_tick_that_was_taken_from_among_its_own(app):
    job = app.deploy()
    job.schedule(daily(), key="k")
    app.harness.downtime("5d")
    job.backfill(utc(1, 4), utc(1, 4, 12), "k")
    job.unschedule("k")
    rows = app.scheduler.history("job", status="skipped")
    assert sorted((run.scheduled_at.day, run.last_tick_at.day, run.ticks) for run in rows) == [
        (2, 3, 2),
        (4, 4, 1),
        (5, 6, 2),
    ]


def test_an_overdue_one_shot_that_is_replaced_leaves_a_row(app):
    job = app.deploy()
    job.once(key="k")
    job.once(key="k")
    app.harness.downtime("1h")
    job.once(key="k", delay="1d")
    assert app.skips() == [("replaced", 1)]


@pytest.mark.parametrize("through", ["sqlite", "postgres", "pgbouncer", "mysql"])
def test_no_tick_is_claimed_after_its_unschedule_has_committed(request, through, tmp_path, namespace):
    import sqlite3

    if through == "sqlite":
        url, connect = f"sqlite:///{tmp_path}/app.db", lambda: sqlite3.connect(tmp_path / "app.db")
    elif through == "mysql":
        server = request.getfixturevalue("mysql_server")
        url, connect = server.url, server.connect
    else:
        server = request.getfixturevalue("postgres_server")
        if through == "pgbouncer":
            server = PgBouncer(server).__enter__()
            request.addfinalizer(lambda: server.__exit__(None, None, None))
        url, connect = server.url, lambda: psycopg.connect(server.url, prepare_threshold=None)
    scheduler, ran = Scheduler(url, namespace=namespace), []

    @scheduler.job("job")
    async def job(run, new=False):
        ran.append((run.key, new))

    job.schedule_many(dict.fromkeys(map(str, range(3000)), at(scheduler.now())))
    with closing(connect()) as connection:
        for key in range(2998):
            job.unschedule(str(key), connection=connection)
        job.once(key="2998", args={"new": True}, connection=connection)
        connection.commit()
    with scheduler:
        finished(scheduler, "job", "succeeded", 2)
        finished(scheduler, "job", "skipped", 2998, limit=3000)
    assert sorted(ran) == [("2998", True), ("2999", False)]


def test_a_chain_whose_next_time_is_past_runs_late(app):
    def link(run):
        app.ran.append(run)
        run.release(run.scheduled_at + timedelta(hours=1) if len(app.ran) < 4 else None)

    app.deploy(handler=link).once(key="k")
    app.harness.downtime("1d")
    app.advance()
    assert app.ticks("%H") == ["00", "01", "02", "03"]


@pytest.mark.parametrize("canary", [None, at(utc(1, 3)), at(utc(6, 1)), daily()])
@pytest.mark.parametrize("fails", [False, True])
@pytest.mark.parametrize("pruned", [False, True])
def test_a_declared_at_that_has_run_stays_run_through_a_canary(app, canary, fails, pruned):
    settings = {"retention": Retention(success_age="1s")} if pruned else {}
    app.failing = {""} if fails else set()
    for timetable in (at(utc(1, 2)), canary, at(utc(1, 2))):
        app.deploy(timetable, delivery="at_most_once", settings=settings)
        app.advance("2d")
        app.clean_up()
    assert app.ticks().count("01-02") == 1


@pytest.mark.parametrize("days_before", [3, 10])
@pytest.mark.parametrize("change", [{"settings": {"tz": PARIS}}, {"timetable": every("30d")}])
def test_a_countdown_outlasts_a_new_zone_and_a_rolled_back_period(app, change, days_before):
    app.deploy(every("7d"))
    app.advance(f"{days_before}d")
    app.deploy(**{"timetable": every("7d")} | change)
    app.advance("1d")
    app.deploy(every("7d"))
    app.advance(utc(1, 23))
    assert app.ticks() == ["01-08", "01-15", "01-22"]


def test_a_tick_waits_for_a_handler_that_takes_its_args(app, capsys):
    def old(tenant):
        app.ran.append(tenant)

    def new(account: int):
        app.ran.append(account)

    app.deploy(handler=old).once(key="k", args={"tenant": "acme"})
    app.deploy(handler=new)
    assert main(["check"], scheduler=app.scheduler) == 2
    assert "has no parameter 'tenant'" in capsys.readouterr().out
    app.job.once(args={"account": 7})
    app.advance("5s")
    assert (app.ran, app.problems()) == ([7], [("overdue", 1)])
    assert "whose handler takes its args" in why(app.scheduler, "job")
    app.deploy(handler=old)
    [run] = app.advance()
    assert (app.ran, run.attempt, app.problems()) == ([7, "acme"], 1, [])


def test_new_args_reach_a_tick_that_did_not_fit(app):
    def handler(count: int):
        app.ran.append(count)

    app.deploy().schedule(daily(), key="k", args={"count": "many"})
    job = app.deploy(handler=handler, missed="all")
    app.advance("2d")
    job.schedule(daily(), key="k", args={"count": 2})
    app.advance()
    assert app.ran == [2, 2]


def test_each_scheduler_that_includes_a_group_uses_its_own_store():
    jobs, first, second = Jobs(), Scheduler("memory://"), Scheduler("memory://")
    follow_up = jobs.job("follow_up")(lambda: None)
    first.include(jobs)
    handle = first["follow_up"]
    second.include(jobs)
    jobs.job("later")(lambda: follow_up.once(key="by its handler", delay="1h"))
    handle.once(key="by name", delay="1h")
    first["later"].once()
    with first:
        finished(first, "later", "succeeded")
    assert ([each.key for each in first.schedules()], second.schedules()) == (["by its handler", "by name"], [])


def test_a_period_that_is_changed_again_and_again_counts_from_the_last_tick(app):
    job = app.deploy()
    job.schedule(every("1d"), key="k")
    app.advance("1d")
    for period in ("30d", "20d", "10d"):
        app.advance("1d" if period != "30d" else 1)
        job.schedule(every(period), key="k")
    assert job.get("k").next_at == utc(1, 12)


def test_the_retry_of_a_refused_request_keeps_its_args(app, connection):
    job = app.deploy()
    job.schedule(daily(), key="k")
    job.once(key="k", args={"order": 1}, connection=connection)
    assert app.scheduler.retry(app.scheduler.problems()[0].run_id)
    job.schedule(daily(), key="k", args={"order": 2})
    app.advance()
    assert [run.args for run in app.ran] == [{"order": 1}]


def test_a_rollback_does_not_repeat_a_tick_that_was_backfilled_in_a_pause(app):
    app.deploy(every("1d"), missed="all").pause()
    app.advance("60h")
    assert app.job.backfill(utc(1, 3), utc(1, 3)) == [utc(1, 3)]
    for period in ("30d", "1d"):
        app.deploy(every(period), missed="all")
    app.job.resume()
    app.advance("1d")
    assert sorted(app.ticks()) == ["01-02", "01-03", "01-04"]


def test_under_all_a_day_that_ran_in_another_zone_does_not_run_again_at_a_new_time(app):
    job = app.deploy(missed="all")
    job.schedule(daily(), key="k")
    app.advance("20h")
    for timetable in (daily(tz="Pacific/Kiritimati"), daily(), daily("23:30")):
        job.schedule(timetable, key="k")
        app.advance()
    app.advance(utc(1, 4))
    assert app.ticks() == ["01-02", "01-03"]


def test_an_overlapping_tick_that_fails_leaves_a_newer_one_shots_args_alone(app):
    def handler(run, order):
        app.ran.append(order)
        if order == "old":
            app.job.schedule(at(utc(1, 5)), key="k", args={"order": "new"})
            raise ValueError

    app.deploy(handler=handler, overlap=True).schedule(daily(), key="k", args={"order": "old"})
    app.advance("5d")
    assert app.ran == ["old", "new"]


@pytest.mark.parametrize("in_transaction", [False, True])
def test_unscheduling_reaches_an_overlapping_tick_whose_schedule_has_ended(app, connection, in_transaction):
    job = app.deploy(overlap=True, retries=1, backoff="5d")
    job.schedule(daily().times(2), key="k")
    app.failing.add("k")
    app.advance("1d")
    app.failing.clear()
    app.advance("1d")
    job.unschedule("k", connection=connection if in_transaction else None)
    app.advance("9d")
    assert (app.ticks(), app.skips()) == (["01-02", "01-03"], [("unscheduled", 1)])


def test_a_retry_comes_after_an_unschedule_that_has_committed(app, connection):
    job = app.deploy()
    job.schedule(daily(), key="k")
    app.failing.add("k")
    [failed] = app.advance("1d")
    job.unschedule("k", connection=connection)
    assert app.scheduler.retry(failed.id)
    assert app.advance()[0].attempt == 2


def test_no_overlapping_tick_is_claimed_after_its_unschedule_has_committed(app, connection):
    job = app.deploy(overlap=True, retries=1, backoff=["1h"])
    job.schedule(daily(), key="k")
    app.failing.add("k")
    app.advance("1d")
    app.harness.downtime("1h")
    worker = app.harness._worker
    worker.poller.poll()
    job.unschedule("k", connection=connection)
    assert worker.claim()  # before its next poll
    worker.commit()
    assert (list(worker.launched), app.skips()) == ([], [("unscheduled", 1)])


def test_a_pause_outlasts_a_canary_that_declares_no_timetable(app):
    app.deploy(daily()).pause("")
    for timetable in (None, daily()):
        app.deploy(timetable)
    assert not app.advance("2d")


def test_the_tick_before_a_key_came_back_is_its_new_timetables(app):
    job = app.deploy(missed="all")
    job.schedule(daily(), key="k")
    app.advance("1d")
    job.unschedule("k")
    app.advance("5d")
    job.schedule(daily(), key="k")
    app.advance("1d")
    assert (app.ran[-1].previous_at, app.ran[-1].scheduled_at) == (utc(1, 7), utc(1, 8))
