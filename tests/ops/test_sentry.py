"""Events and check-ins, sent by the real SDK to a stand-in on loopback."""

import asyncio
import logging
import re
import threading
from contextlib import closing
from datetime import UTC, date, datetime
from itertools import islice

import pytest
import sentry_sdk
from cronsim import CronSim
from sentry_sdk.integrations.logging import LoggingIntegration

from tests.support.endpoint import SECRET, Endpoint
from tests.support.operations import run_now
from tests.support.services import ROUTING_KEY, Sentry
from tests.support.waiting import wait_until
from tickonce import (
    InvalidValue,
    Jobs,
    Retry,
    RunFinished,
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
from tickonce.contrib.alerts import heartbeat, pings, webhook
from tickonce.contrib.sentry import instrument, monitor, scopes
from tickonce.contrib.sentry.schedules import schedule_of
from tickonce.testing import Harness

IN_A_CHILD = """
import os, sentry_sdk
from tickonce import RunFailed, Scheduler
from tickonce.contrib.sentry import instrument
sentry_sdk.init(os.environ["DSN"], auto_enabling_integrations=False)
scheduler = Scheduler()
instrument(scheduler)

@scheduler.around(provides=())
def tagging(run):
    sentry_sdk.set_tag("tenant", run.key)
    yield

@scheduler.job("report", isolation="process", retries=1, backoff=0)
def report():
    raise KeyError("eu")

scheduler.on(RunFailed)(lambda event: event.will_retry or scheduler.shutdown())
if __name__ == "__main__":
    report.once(key="acme")
    scheduler.run()
    sentry_sdk.flush(60)
"""


@pytest.fixture
def dsn(endpoint):
    endpoint.status = Sentry()
    return endpoint.url.replace("//", "//public@").replace(SECRET, "1")


@pytest.fixture
def sentry(endpoint, dsn):
    """Returns what the stand-in has, once all that the SDK was given has reached it."""
    logged_errors = LoggingIntegration(event_level=logging.ERROR)  # the default before version 3
    options = {"auto_enabling_integrations": False, "_experiments": {"transport_compression_algo": "gzip"}}
    sentry_sdk.init(dsn, integrations=[logged_errors], **options)

    def received():
        sentry_sdk.flush(60)
        assert endpoint.status.dropped == []
        return endpoint.status

    yield received
    sentry_sdk.get_client().close()
    sentry_sdk.Scope.get_global_scope().set_client(None)


def finish(scheduler, count):
    """Run until so many attempts have ended, and every hook and log handler has heard."""
    ended = []
    scheduler.on(RunFinished)(ended.append)
    scheduler.start()
    wait_until(lambda: len(ended) >= count, f"{count} attempts")
    assert scheduler.shutdown()


@pytest.mark.parametrize("opens_a_scope", [False, True])
@pytest.mark.parametrize("is_async", [False, True])
def test_a_final_failure_is_one_event_with_its_own_runs_tags(make, sentry, namespace, is_async, opens_a_scope):
    scheduler, both = make(), threading.Barrier(2, timeout=60)

    @scheduler.around(provides=())
    def before(run):
        sentry_sdk.set_tag("before", run.key)
        yield

    instrument(scheduler)
    instrument(scheduler)

    @scheduler.around(provides=())
    def after(run):
        if not opens_a_scope:
            sentry_sdk.set_tag("after", run.key)
            yield
            return
        with sentry_sdk.new_scope() as scope:
            scope.set_tag("after", run.key)
            yield

    def report(run, password):
        both.wait()
        sentry_sdk.add_breadcrumb(message=f"{run.key} {run.attempt}", category="mine")
        raise KeyError(run.key)

    async def report_async(run, password):
        await asyncio.to_thread(report, run, password)

    job = scheduler.job("report", retries=2, backoff=0)(report_async if is_async else report)
    for key in ("acme", "zeta"):
        job.once(key=key, args={"password": "hunter2"})
    finish(scheduler, 6)
    events = sorted(sentry().events, key=lambda event: event["tags"]["tickonce.key"])
    assert len(events) == 2
    for key, event in zip(("acme", "zeta"), events, strict=True):
        ours = {"tickonce.job": "report", "tickonce.namespace": namespace, "tickonce.status": "failed"}
        assert event["tags"] == {"before": key, "after": key, "tickonce.key": key} | ours
        context, [error] = event["contexts"]["tickonce"], event["exception"]["values"]
        assert (context["run_id"], context["attempt"]) == (scheduler.history("report", key=key)[0].id, 3)
        assert (error["type"], error["stacktrace"]["frames"][-1]["function"]) == ("KeyError", "report")
        assert [each["message"] for each in event["breadcrumbs"]["values"] if each["category"] == "mine"] == [
            f"{key} 3"
        ]
        assert "hunter2" not in str(event["contexts"])
    assert scopes._kept == {}


def test_what_ends_well_in_the_end_is_no_event(make, sentry):
    scheduler, errors = make(), [Retry(0), KeyError()]
    instrument(scheduler)

    @scheduler.job("report", retries=1, backoff=0)
    def report():
        if errors:
            raise errors.pop()

    report.once()
    finish(scheduler, 3)
    assert sentry().events == []


def test_a_thread_that_times_out_is_reported_with_its_tags_while_it_still_hangs(make, sentry):
    scheduler, over = make(), threading.Event()
    instrument(scheduler)
    scheduler.job("report", timeout="500ms")(lambda: (sentry_sdk.set_tag("step", "fetch"), over.wait(60))).once()
    scheduler.start()
    [event] = wait_until(lambda: [each for each in sentry().events if "logger" not in each], "the event")
    over.set()
    assert [each["extra"] for each in sentry().events if "status" in each.get("extra", {})] == []
    assert (event["tags"]["step"], event["fingerprint"]) == ("fetch", ["timed_out", "report"])


def test_each_command_is_an_issue_of_its_own_and_other_errors_are_still_logged_to_sentry(make, sentry):
    scheduler, plain = make(), make(namespace="plain")
    instrument(scheduler)
    scheduler.command("a", ["false"]).once()
    scheduler.command("b", ["false"]).once()
    plain.job("not-instrumented")(lambda: 1 / 0).once()
    finish(scheduler, 2)
    finish(plain, 1)
    *commands, logged = sentry().events
    assert sorted(event["fingerprint"] for event in commands) == [["{{ default }}", "a"], ["{{ default }}", "b"]]
    assert logged["extra"]["job"] == "not-instrumented"


def test_a_run_that_is_lost_is_an_event_only_if_nothing_takes_it_over(sentry):
    scheduler = Scheduler()
    instrument(scheduler)
    for delivery in ("at_least_once", "at_most_once"):
        scheduler.job(delivery, daily("09:00"), delivery=delivery)(lambda: None)
    with Harness(scheduler) as harness:
        harness.crash("at_least_once")
        harness.crash("at_most_once")
        harness.advance("10h")
    assert [(event["tags"]["tickonce.job"], event["tags"]["tickonce.status"]) for event in sentry().events] == [
        ("at_most_once", "lost")
    ]


def test_tags_set_in_a_child_process_reach_the_event(endpoint, dsn, spawn, tmp_path):
    (tmp_path / "app.py").write_text(IN_A_CHILD)
    assert spawn(tmp_path / "app.py", DSN=dsn, TICKONCE_NAMESPACE="default").wait(120) == 0
    [event] = endpoint.status.events
    assert (event["tags"]["tenant"], event["contexts"]["tickonce"]["attempt"]) == ("acme", 2)
    assert "in report" in event["exception"]["values"][0]["value"]


def test_an_alerts_secrets_are_in_no_frame_that_sentry_sees(make, sentry):
    with closing(Endpoint()) as revoked:
        revoked.status = 404
        scheduler = make()
        instrument(scheduler)
        webhook(scheduler, revoked.url, routing_key=ROUTING_KEY)
        heartbeat(scheduler, revoked.url)
        pings(scheduler.job("report")(lambda: 1 / 0), revoked.url)
        scheduler.start()
        run_now(scheduler, "report")
        wait_until(lambda: "/fail" in revoked.suffixes, "the ping")
        for job in ("report", "tickonce:webhook", "tickonce:heartbeat"):
            assert run_now(scheduler, job).status == "failed"
        assert scheduler.shutdown()
    events = str(sentry().events)
    assert "The webhook answered" in events and "The heartbeat endpoint answered" in events
    assert re.findall(f".{{0,80}}(?:{SECRET}|{ROUTING_KEY})", events) == []


def test_a_tick_is_one_check_in_whatever_its_attempts(sentry):
    scheduler = Scheduler(tz="Europe/Paris")
    options = {"retries": 1, "backoff": "1m", "timeout": "10m", "grace": "5m"}

    @scheduler.job("Reports: daily", daily("09:00"), when=lambda run: run.scheduled_at.day != 3, **options)
    def report(run):
        if run.attempt == 1 or run.scheduled_at.day == 2:
            raise KeyError

    monitor(report, recovery_threshold=2)
    with Harness(scheduler) as harness:
        report.once(key="another")
        harness.advance("3d", raise_errors=False)
    assert sentry().monitors == {
        "reports-daily": {
            "schedule": {"type": "crontab", "value": "0 9 * * *"},
            "timezone": "Europe/Paris",
            "checkin_margin": 5,
            "max_runtime": 22,
            "recovery_threshold": 2,
        }
    }
    ticks = {}
    for each in sentry().check_ins:
        ticks.setdefault(each["check_in_id"], []).append(each["status"])
    assert list(ticks.values()) == [["in_progress", "ok"], ["in_progress", "error"], ["in_progress", "ok"]]


def test_a_monitor_follows_a_reschedule_and_its_reset(sentry):
    scheduler = Scheduler()
    monitor(report := scheduler.job("report", daily("09:00", tz="Europe/Paris"))(lambda: None))
    with Harness(scheduler) as harness:
        for timetable, value, zone in (
            (cron("0 4 * * *", tz="Asia/Tokyo"), "0 4 * * *", "Asia/Tokyo"),
            (None, "0 9 * * *", "Europe/Paris"),
        ):
            report.reschedule(timetable)
            harness.advance("2d")
            config = sentry().monitors["report"]
            assert (config["schedule"]["value"], config["timezone"]) == (value, zone)


@pytest.mark.parametrize("scope", ["job", "key", "all"])
@pytest.mark.parametrize("timetable", [cron("*/10 * * * *"), every("10m")], ids=repr)
@pytest.mark.parametrize("outcome", ["ok", "error"])
def test_each_tick_in_a_pause_repeats_the_last_outcome(sentry, scope, timetable, outcome):
    scheduler, jobs = Scheduler(), Jobs()
    report = jobs.job("report", timetable)(lambda: 1 / (outcome == "ok"))
    monitor(report)
    with Harness(scheduler) as harness:
        scheduler.include(jobs)  # a harness leaves out the built-in jobs that were declared before it
        harness.advance("15m", raise_errors=False)
        {"job": report.pause, "key": lambda: report.pause(""), "all": scheduler.pause_all}[scope]()
        for ticks in (1, 2, 3):
            harness.advance("10m")
            assert [each["status"] for each in sentry().check_ins] == ["in_progress", outcome, *[outcome] * ticks]


def test_a_tick_just_before_a_pause_ends_checks_in_and_one_that_waits_for_another_reason_does_not(sentry):
    scheduler = Scheduler()
    report = scheduler.job("report", cron("*/10 * * * *"))(lambda: None)
    with Harness(scheduler) as harness:
        harness.advance("7s")
        monitor(report)
        report.pause()
        harness.advance("9m55s")
        assert sentry().check_ins == []
        report.resume()
        harness.advance("1m")
        assert [each["status"] for each in sentry().check_ins] == ["ok"]
        scheduler.worker.pause("report")
        harness.advance("30m")
    assert len(sentry().check_ins) == 1


def test_a_failure_that_a_success_has_followed_raises_no_alarm_in_a_pause(sentry):
    scheduler = Scheduler()
    report = scheduler.job("report", cron("*/10 * * * *"), missed="all")(lambda run: 1 / (run.scheduled_at.minute - 10))
    with Harness(scheduler) as harness:
        monitor(report)
        harness.advance("25m", raise_errors=False)
        report.pause()
        harness.advance("10m")
    assert [each["status"] for each in sentry().check_ins] == ["in_progress", "error", "in_progress", "ok", "ok"]


def test_a_worker_that_starts_in_a_pause_checks_in(make, clock, sentry):
    scheduler = make()
    monitor(report := scheduler.job("report", every("1m"))(lambda: None))
    report.pause()
    with scheduler:
        wait_until(lambda: clock.jump(10) or sentry().check_ins, "a check-in")
    assert {each["status"] for each in sentry().check_ins} == {"ok"} and not scheduler.history("report")


def test_only_the_same_project_environment_and_namespace_share_a_check_in_id(sentry, endpoint, dsn):
    def id_from(dsn, environment, namespace):
        endpoint.status = Sentry()
        sentry_sdk.get_client().close()
        options = {"default_integrations": False, "_experiments": {"transport_compression_algo": "gzip"}}
        sentry_sdk.init(dsn, environment=environment, **options)
        scheduler = Scheduler(namespace=namespace)
        monitor(scheduler.job("report", daily("09:00"))(lambda: None))
        with Harness(scheduler, start=datetime(2027, 2, 1, tzinfo=UTC)) as harness:
            harness.advance("1d")
        [id_] = {each["check_in_id"] for each in sentry().check_ins}
        return id_

    first = id_from(dsn, "production", "shop")
    assert id_from(dsn.replace("public@", "rotated@"), "production", "shop") == first
    others = id_from(f"{dsn}2", "production", "shop"), id_from(dsn, "staging", "shop"), id_from(dsn, "production", "b")
    assert len({first, *others}) == 4


def test_long_and_foreign_names_and_keys_get_monitors_of_their_own(make, sentry):
    scheduler, names = make(), ["x" * 60 + "a", "x" * 60 + "b", "отчёт", "счёт", "42"]
    for name in names:
        monitor(scheduler.job(name, every("36h"), timeout="30d")(lambda: None))
    monitor(scheduler.job("sync")(lambda: None), key="acme", schedule={"type": "interval", "value": 1, "unit": "day"})
    scheduler.start()
    for name, key in [*((name, "") for name in names), ("sync", "acme")]:
        scheduler[name].once(key=key) if key else run_now(scheduler, name)
    wait_until(lambda: len(sentry().check_ins) == 12, "every check-in")
    assert len(sentry().monitors) == 6 and "sync-acme" in sentry().monitors


@pytest.mark.parametrize(
    "timetable",
    [
        cron("*/20 9 13 * fri"),
        cron("0 9 * * mon#2"),
        hourly(15).on("sat,sun"),
        daily("09:00", "09:30", "17:00", "17:30").on("mon-fri").starting(date(2020, 1, 1)),
        weekly("sun,thu", "06:05"),
        monthly("last", "18:00"),
        monthly(28),
        quarterly(15, month=2),
        yearly("apr", 6, "09:00"),
    ],
    ids=repr,
)
def test_sentry_expects_exactly_the_ticks(timetable):
    """Sentry reads a crontab with cronsim."""
    now = datetime(2027, 1, 1, 0, 1, tzinfo=UTC)
    assert list(islice(CronSim(schedule_of(timetable, "job")["value"], now), 60)) == timetable.upcoming(60, now)


@pytest.mark.parametrize(
    "timetable",
    [
        None,
        at(datetime(2030, 1, 1, tzinfo=UTC)),
        every("90s"),
        every("5m", from_finish=True),
        every("5m").on("mon"),
        cron("30 * * * * *"),
        cron("0 9 15W * *"),
        cron("0 9 13 * *").on("fri"),
        daily("09:00", "17:30"),
        daily().business_days(),
        daily().times(3),
        daily(every=2).starting(date(2027, 1, 1)),
        monthly(30),
    ],
    ids=repr,
)
def test_a_timetable_that_sentry_cannot_follow_is_refused_with_the_fix(timetable):
    with pytest.raises(InvalidValue, match=r"Job 'report'.*schedule="):
        monitor(Scheduler().job("report", timetable)(lambda: None))


def test_bad_arguments_are_refused():
    job = Scheduler().job("report", daily(tz="+04:00"))(lambda: None)
    for arguments, settings, words in [
        (["report"], {}, "Pass the decorated function"),
        ([job, "My Job"], {}, "not a slug"),
        ([job], {"max_run_time": 5}, "Did you mean 'max_runtime'"),
        ([job], {}, "takes no offset"),
    ]:
        with pytest.raises(InvalidValue, match=words):
            monitor(*arguments, **settings)
