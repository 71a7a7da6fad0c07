"""A tick that has failed stays a problem, and one that is skipped says why."""

from datetime import timedelta

import pytest

from tests.accounting.conftest import utc
from tests.servers.redis import RedisServer
from tests.support.started import finished
from tests.support.waiting import wait_until
from tickonce import NotFound, RunSkipped, Scheduler, StoreUnavailable, at, daily, every, hourly
from tickonce.cli import main
from tickonce.cluster import delivery
from tickonce.diagnosis import why


def test_a_tick_that_falls_due_just_as_a_hold_begins_is_skipped_as_held(app):
    job = app.deploy(on_failure="hold", retries=1, backoff="12h")
    job.schedule(daily(), key="k")
    app.failing.add("k")
    [failed] = app.advance("1d")
    job.schedule(hourly(), key="k")  # the retry gives way to the tick at 01:00
    app.advance("4h")
    assert app.scheduler.dismiss(failed.id)
    assert app.skips() == [("dismissed", 1), ("held", 3)]


def test_an_earlier_failure_that_fails_again_is_one_problem_whatever_the_rules_are_by_then(app):
    app.deploy(daily(), missed="all")
    app.failing.add("")
    earlier, _ = app.advance("2d")
    app.deploy(daily())
    assert app.scheduler.retry(earlier.id) and app.advance()[0].status == "failed"
    app.failing.clear()
    assert app.problems() == [("failing", 1)]
    app.advance("1d")
    assert app.job.retry_failed(dry_run=True) == [earlier.id]


def test_the_retry_of_an_overlapping_trigger_waits_while_its_key_is_paused(app):
    job = app.deploy(daily(), overlap=True, retries=1, backoff="1m")
    app.failing.add("")
    job.pause("")
    job.trigger()
    assert [run.cause for run in app.advance("1h")] == ["trigger"]
    job.resume("")
    assert [run.cause for run in app.advance()] == ["retry"]


def test_a_held_one_shot_that_is_replaced_while_its_retry_waits_gets_one_row(app):
    job = app.deploy(on_failure="hold", retries=1, backoff="1h")
    app.failing.add("k")
    job.once(key="k")
    app.scheduler.retry(app.advance("2h")[-1].id)
    app.advance()
    job.once(key="k", delay="1d")
    assert app.skips() == [("replaced", 1)]


def test_a_one_shot_ends_no_hold_of_a_backfill(app):
    job = app.deploy(on_failure="hold")
    job.schedule(daily("09:00"), key="k")
    job.backfill(utc(1, 1) - timedelta(days=2), utc(1, 1), "k")
    app.failing.add("k")
    app.advance()
    for day in (8, 9):
        job.schedule(at(utc(1, day)), key="k")
    assert job.get("k").held and not app.skips()


def test_a_failure_leaves_the_newest_args_to_the_backfill_that_follows_it(app):
    job = app.deploy(retries=1, backoff="2h")
    job.schedule(daily("09:00"), key="k", args={"plan": "old"})
    job.backfill(utc(1, 1) - timedelta(days=2), utc(1, 1), "k")
    app.failing.add("k")
    app.advance()
    job.schedule(at(utc(1, 1, 1)), key="k", args={"plan": "new"})
    app.advance("4h")
    assert [run.args["plan"] for run in app.ran if run.cause == "backfill"] == ["old", "new"]


def test_only_retry_or_dismiss_ends_a_hold(app):
    job = app.deploy(hourly(), on_failure="hold")
    app.failing.add("")
    app.advance("4h")
    app.failing.clear()
    assert job.pause("") and job.resume("") and not job.resume() and not app.advance()
    failed = job.get().failed_run_id
    assert app.scheduler.dismiss(failed) and not app.scheduler.dismiss(failed)
    app.advance()
    assert (app.ticks("%H"), app.skips(), app.problems()) == (["01", "04"], [("dismissed", 1), ("held", 2)], [])
    assert app.scheduler.retry(failed) and app.advance()[0].attempt == 2
    with pytest.raises(NotFound):
        app.scheduler.dismiss("job@2001-01-01T00:00:00Z")


@pytest.mark.parametrize("overlap", [False, True])
def test_under_all_each_failure_stays_until_it_is_resolved(app, overlap):
    job = app.deploy(missed="all", overlap=overlap, retention=timedelta(seconds=1))
    job.schedule(daily(), key="k", args={"plan": "gold"})
    app.failing.add("k")
    failed = [run.id for run in app.advance("4d")]
    app.failing.clear()
    app.advance("30d")
    app.clean_up()
    app.store.prune("default", "job", "failed", keep=0, before=0, limit=100)
    assert app.problems() == [("failing", 4)] and "An earlier tick failed" in app.scheduler.problems()[0].message
    assert app.scheduler.retry(failed[0]) and app.scheduler.retry(failed[3]) and app.scheduler.dismiss(failed[1])
    assert job.backfill(utc(1, 4), utc(1, 4), "k") == [utc(1, 4)]
    assert {run.id for run in app.advance()} == {failed[0], failed[2], failed[3]}
    assert (app.ran[-1].args, app.problems(), len(app.store.scan("default", "job", limit=9))) == (
        {"plan": "gold"},
        [],
        1,
    )


def test_a_one_shots_failure_is_a_problem_for_a_week_and_needs_no_history(app):
    job = app.deploy()
    app.failing |= {"a", "b"}
    for key in "ab":
        job.once(key=key, args={"order": key})
    first, _ = app.advance("6d")
    app.store.prune("default", "job", "failed", keep=0, before=0, limit=100)
    app.failing.clear()
    assert app.problems() == [("failing", 2)] and app.scheduler.retry(first.id)
    app.advance("2d")
    assert (app.ran[-1].args, app.problems()) == ({"order": first.key}, [])


@pytest.mark.parametrize("scope", ["all", "job", "key"])
def test_a_pause_may_count_as_downtime(app, scope):
    job, scheduler = app.deploy(daily("09:00")), app.scheduler
    key = "" if scope == "key" else None
    scheduler.pause_all() if scope == "all" else job.pause(key)
    app.advance("2d")
    assert scheduler.resume_all() if scope == "all" else job.resume(key, catch_up=True)
    assert app.problems() == []
    app.advance()
    assert (app.ticks(), app.skips()) == (["01-02"], [("paused", 1)])


def test_resuming_says_what_it_skips(app, capsys):
    job = app.deploy()
    job.schedule_many({"a": daily("09:00"), "b": daily("10:00")})
    job.pause()
    app.advance("2d")
    assert main(["resume", "job"], scheduler=app.scheduler) == 0
    assert "It skips 4 ticks of 2 schedules" in capsys.readouterr().out


def test_each_stretch_of_skipped_ticks_has_its_own_reason(app):
    job = app.deploy(hourly())
    app.harness.downtime("150m")
    job.pause()
    app.harness.downtime("3h")
    job.resume()
    app.harness.downtime("2h")
    app.advance()
    assert (app.skips(), app.ticks("%H")) == ([("missed", 2), ("paused", 3), ("missed", 1)], ["07"])


def test_ticks_that_a_long_run_overtakes_are_busy(app):
    def slow(run):
        if run.scheduled_at == utc(1, 1, 1):
            app.harness._clock.time += 3 * 3_600_000

    app.deploy(hourly(), handler=slow, settings={"lease": "1d"})
    heard = []
    app.scheduler.on(RunSkipped)(lambda event: heard.append((event.run.reason, event.run.ticks)))
    app.advance("270m")
    assert app.skips() == heard == [("busy", 2)]


@pytest.mark.parametrize("missed", ["latest", "all"])
@pytest.mark.parametrize("stop", ["job", "key", "hold"])
def test_ticks_in_a_pause_or_behind_a_hold_can_be_backfilled_and_run_once(app, stop, missed):
    job = app.deploy(daily(), missed=missed, on_failure="hold")
    app.failing = {""} if stop == "hold" else set()
    app.advance("1d")
    app.failing.clear()
    if stop != "hold":
        job.pause(None if stop == "job" else "")
    app.advance(utc(1, 7, 12))
    assert job.backfill(utc(1, 4), utc(1, 5)) == [utc(1, 4), utc(1, 5)]
    app.advance()
    assert job.backfill(utc(1, 4), utc(1, 5)) == []
    app.scheduler.dismiss(app.ran[0].id) if stop == "hold" else job.resume(None if stop == "job" else "")
    app.advance(utc(1, 8))
    skipped = sum(ticks for reason, ticks in app.skips() if reason != "dismissed")
    assert len(set(app.ticks())) == len(app.ran) == 7 - skipped
    assert all(run.previous_at == run.scheduled_at - timedelta(days=1) for run in app.ran)


def test_a_backlog_behind_retries_is_overdue(app):
    app.deploy(hourly(), missed="all", retries=5, backoff="1d")
    app.failing.add("")
    app.advance("110m")
    assert app.problems() == []
    app.advance("1h")
    assert app.problems() == [("overdue", 1)]


def test_a_backlog_behind_slow_runs_is_overdue(app):
    seen = []
    app.deploy(hourly(), missed="all", handler=lambda: seen.append(app.problems()))
    app.harness.downtime("190m")
    app.advance()
    assert seen == [[("overdue", 1)], [("overdue", 1)], []]


def test_an_overlapping_ticks_end_reaches_its_schedule_after_an_outage(app, monkeypatch):
    def handler(run):
        run.save("half-way")
        raise ValueError

    def unavailable(*args):
        raise StoreUnavailable

    job = app.deploy(hourly(), handler=handler, overlap=True, on_failure="hold")
    with monkeypatch.context() as outage:
        outage.setattr(delivery, "deliver", unavailable)
        app.advance("1h")
    assert job.get().status == "scheduled"
    app.advance("3h")
    assert (job.get().status, job.get().state, app.problems()) == ("held", "half-way", [("failing", 1)])
    assert len(app.store.scan("default", "job", limit=9)) == 1


def test_a_pause_that_holds_back_a_takeover_is_named(app):
    job = app.deploy(hourly())
    app.harness.crash()
    app.advance("1h")
    job.pause()
    app.advance("5m")
    assert "the pause holds its takeover back" in app.scheduler.problems()[0].message
    assert "the pause holds its takeover back" in why(app.scheduler, "job")


def test_an_at_most_once_run_waits_for_a_redis_replica():
    with RedisServer() as primary, RedisServer(replica_of=primary) as replica:
        primary.wait_for_replicas()
        scheduler = Scheduler(primary.url, lease=3)
        strict = scheduler.job("strict", delivery="at_most_once")(lambda: None)
        scheduler.job("other", every("50ms"))(lambda: None)
        with scheduler:
            with replica.frozen():
                strict.once()
                wait_until(lambda: scheduler.workers()[0].faults, "the fault")
                finished(scheduler, "other", "succeeded", since=scheduler.now())
                assert scheduler.history("strict", status="succeeded") == []
            assert finished(scheduler, "strict", "succeeded")[0].attempt == 1


def test_dismissing_an_earlier_failure_starts_no_second_countdown(app):
    app.deploy(every("1h", from_finish=True), missed="all")
    app.failing.add("")
    first, _ = app.advance("2h")
    app.failing.clear()
    assert app.scheduler.dismiss(first.id)
    app.advance("2h")
    assert app.ticks("%H") == ["01", "02", "03", "04"]


def test_an_overlapping_failure_that_is_reported_twice_counts_once(app, monkeypatch):
    def commit_but_keep_reports(namespace, op, changes, commit=app.store.commit, **options):
        kept = {change.key for change in changes if change.body is None and "\t" in change.key} - spared
        spared.update(kept)  # once each, as if its worker had died just before it deleted the report
        return commit(namespace, op, [change for change in changes if change.key not in kept], **options)

    spared = set()
    monkeypatch.setattr(app.store, "commit", commit_but_keep_reports)
    app.deploy(hourly(), missed="all", overlap=True)
    app.failing.add("")
    app.harness.downtime("2h")
    app.advance("1m")
    assert app.problems() == [("failing", 2)]


def test_a_tick_that_failed_in_a_backfill_can_be_backfilled_again_in_the_same_pause(app):
    job = app.deploy(daily(), missed="all")
    job.pause()
    app.advance(utc(1, 4, 12))
    app.failing.add("")
    job.backfill(utc(1, 3), utc(1, 3))
    app.advance()
    assert job.backfill(utc(1, 2), utc(1, 4)) == [utc(1, 2), utc(1, 3), utc(1, 4)]


def test_a_backfill_loses_no_waiting_tick_that_lies_close_to_an_earlier_success(app):
    app.deploy(daily("23:00"))
    app.advance("1d")
    job = app.deploy(daily("01:00"))
    job.pause()
    app.advance("2h")
    assert job.backfill(utc(1, 2), utc(1, 3)) == [utc(1, 2, 1)]


@pytest.mark.parametrize("by", ["trigger", "dismiss"])
def test_ticks_in_a_jobs_pause_are_paused_whatever_ends_meanwhile(app, by):
    job = app.deploy(hourly(), on_failure="hold")
    job.pause()
    app.advance("210m")
    app.failing = {""} if by == "dismiss" else set()
    job.trigger() if by == "trigger" else job.backfill(utc(1, 1), utc(1, 1))
    app.advance()
    assert by == "trigger" or app.scheduler.dismiss(app.ran[0].id)
    assert [skip for skip in app.skips() if skip[0] != "dismissed"] == [("paused", 2)]


def test_a_hold_counts_from_its_first_failure(app):
    job = app.deploy(hourly(), on_failure="hold")
    app.failing.add("")
    app.advance("210m")
    app.scheduler.retry(job.get().failed_run_id)
    app.advance("1h")
    app.scheduler.dismiss(job.get().failed_run_id)
    assert app.skips() == [("held", 1), ("dismissed", 1), ("held", 1)]


@pytest.mark.parametrize("missed", ["latest", "skip"])
def test_a_run_that_is_cut_short_is_not_blamed_for_the_downtime_after_it(app, missed):
    def hand_back(run):
        app.harness._clock.time += 9_000_000
        app.harness._worker.table.cancel([run.control._claim], "interrupted")
        app.harness._worker.registry.paused.add(None)
        run.check()

    app.deploy(hourly(), handler=hand_back, missed=missed, settings={"lease": "1d"})
    app.advance("1h")
    app.harness.downtime(utc(1, 1, 6))
    app.deploy(hourly(), missed=missed)
    app.advance()
    reasons = [reason for reason, ticks in app.skips() for _ in range(ticks)]
    assert (reasons, app.ticks("%H")) == (["busy", "busy", "missed", "missed"], ["01", "06"])


@pytest.mark.parametrize("by", ["retry", "backfill"])
def test_a_failure_ends_with_its_retry_although_another_tick_fails_first(app, by):
    def handler(run):
        app.ran.append(run)
        if len(app.ran) == 2:
            app.scheduler.retry(app.ran[0].id) if by == "retry" else app.job.backfill(utc(1, 1, 1), utc(1, 1, 1))
        assert len(app.ran) > 2

    app.deploy(hourly(), handler=handler, missed="all")
    app.advance("2h")
    assert (app.ticks("%H"), app.problems()) == (["01", "02", "01"], [("failing", 1)])


def test_a_backfill_ends_the_hold_of_a_tick_that_failed_in_a_backfill(app):
    job = app.deploy(daily(), on_failure="hold")
    app.failing.add("")
    job.backfill(utc(1, 1) - timedelta(days=1), utc(1, 1))
    app.advance()
    app.failing.clear()
    assert job.backfill(utc(1, 1) - timedelta(days=1), utc(1, 1)) == [utc(1, 1) - timedelta(days=1)]
    app.advance()
    assert (app.ticks(), app.problems()) == (["12-31", "12-31", "01-01"], [])


def test_a_retry_that_fails_gives_way_to_the_next_tick(app):
    app.deploy(hourly(), retries=1, backoff="1d")
    app.failing.add("")
    [failed] = app.advance("1h")
    app.scheduler.retry(failed.id)
    app.advance("2h")
    assert app.ticks("%H") == ["01", "01", "02", "03"]


def test_ticks_between_two_runs_in_a_hold_are_held(app):
    def handler(run):
        if run.cause == "schedule":
            app.harness._clock.time += 3_601_000
            raise ValueError

    job = app.deploy(hourly(), handler=handler, missed="skip", on_failure="hold", settings={"lease": "1d"})
    app.advance("270m")
    job.trigger()
    app.advance()
    app.scheduler.dismiss(job.get().failed_run_id)
    assert app.skips() == [("busy", 1), ("held", 2), ("dismissed", 1)]


@pytest.mark.parametrize("missed", ["latest", "skip"])
@pytest.mark.parametrize("overlap", [False, True])
@pytest.mark.parametrize("by", ["dismiss", "retry"])
def test_the_tick_that_a_hold_leaves_to_run_is_held_if_it_is_skipped_after_all(app, missed, overlap, by):
    def handler(run):
        assert run.scheduled_at > utc(1, 1, 1) or run.attempt > 1
        app.scheduler.worker.pause()  # so that it starts nothing after the retry

    options = {"missed": missed, "overlap": overlap, "on_failure": "hold", "grace": "40m"}
    job = app.deploy(hourly(), handler=handler, **options)
    app.advance("270m")
    if by == "dismiss":
        app.scheduler.dismiss(job.get().failed_run_id)
    else:
        app.scheduler.retry(job.get().failed_run_id)
        app.advance()
    app.harness.downtime(utc(1, 1, 6))
    app.deploy(hourly(), **options)
    app.advance()
    reasons = [reason for reason, ticks in app.skips() if reason != "dismissed" for _ in range(ticks)]
    assert (reasons, app.ticks("%H")) == (["held", "held", "held", "missed"], ["06"])


def test_the_tick_that_a_hold_leaves_to_run_is_paused_if_a_pause_skips_it(app):
    job = app.deploy(hourly(), on_failure="hold")
    app.failing.add("")
    app.advance("90m")
    job.pause("")
    app.advance("1h")
    job.resume("")
    app.scheduler.dismiss(job.get().failed_run_id)
    app.advance()
    assert app.skips() == [("dismissed", 1), ("paused", 1)]
