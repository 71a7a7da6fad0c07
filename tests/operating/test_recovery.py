"""Finding failures and resolving them together, pauses that end, and the audit trail."""

from datetime import timedelta

import pytest

from tests.accounting.conftest import utc
from tests.support.inprocess import on_quick_stores
from tests.support.waiting import wait_until
from tickonce import InvalidValue, acting_as, daily, every
from tickonce.cluster import audit, failures, listing
from tickonce.diagnosis import why

KEYS = ["eu-1", "eu-2", "us-1"]


def keys(app, status):
    return [each.key for each in app.scheduler.schedules("job", status=status)]


@pytest.fixture
def outage(app):
    """Three days of failures for each of KEYS, and none for "ok"."""
    job = app.deploy(missed="all")
    job.schedule_many(dict.fromkeys([*KEYS, "ok"], (daily("09:00"), {"day": "first"})))
    app.failing.update(KEYS)
    app.advance("3d")
    app.failing.clear()
    app.ran.clear()
    return job


def test_every_failure_is_retried_once_in_order_with_its_own_args(app, outage):
    outage.schedule(daily("09:00"), key="eu-1", args={"day": "later"})
    preview = outage.retry_failed(dry_run=True)
    assert len(preview) == 9 and not app.advance()
    assert outage.retry_failed() == preview and outage.retry_failed() == []
    app.advance()
    assert sorted(run.id for run in app.ran) == preview
    assert [(run.scheduled_at.day, run.attempt, run.args) for run in app.ran if run.key == "eu-1"] == [
        (day, 2, {"day": "first"}) for day in (1, 2, 3)
    ]
    assert app.problems() == [] == keys(app, "failing")


def test_a_prefix_and_a_time_narrow_them_and_the_rest_stay_problems(app, outage):
    assert len(outage.retry_failed("eu-", utc(1, 3))) == 2
    assert len(outage.dismiss_failed("us-", dry_run=True)) == len(outage.dismiss_failed("us-")) == 3
    app.advance()
    assert app.problems() == [("failing", 4)] and app.skips("us-1") == [("dismissed", 1)] * 3
    assert outage.get("eu-1").failed_run_id == "job/eu-1@2027-01-02T09:00:00Z"


@pytest.mark.parametrize("few", [2, 10_000])
def test_failing_schedules_are_paged_whether_few_or_many(app, outage, monkeypatch, few):
    monkeypatch.setattr(listing, "FEW_FAILURES", few)
    app.advance("1d")  # a later success resolves none of them
    first = app.scheduler.schedules("job", status="failing", limit=2)
    rest = app.scheduler.schedules(status="failing", cursor=first.cursor)
    assert [each.key for each in first + rest] == KEYS and rest.cursor is None


def test_what_a_schedule_has_no_room_for_stays_failed_for_the_next_call(app, outage, monkeypatch):
    monkeypatch.setattr(failures, "MOST_QUEUED", 2)
    assert len(outage.retry_failed()) == 6
    app.advance()
    assert len(outage.retry_failed()) == 3
    app.advance()
    assert len({run.id for run in app.ran}) == len(app.ran) == 9


def test_held_and_paused_are_separate_facts(app):
    job = app.deploy(on_failure="hold")
    job.schedule_many(dict.fromkeys("abc", daily("09:00")))
    app.failing.add("a")
    app.advance("1d")
    job.pause("a", reason="disputed")
    job.pause("b")
    assert [keys(app, status) for status in ("held", "paused", "scheduled")] == [["a"], ["a", "b"], ["c"]]
    app.scheduler.pause_all(reason="moving")
    assert [(pause.scope, pause.reason) for pause in job.get("a").pauses] == [("key", "disputed"), ("all", "moving")]
    assert keys(app, "paused") == ["a", "b", "c"]
    assert all(word in why(app.scheduler, "job", "a") for word in ("is held", "disputed", "moving"))


@on_quick_stores
def test_two_people_who_retry_everything_at_once_run_each_tick_once(store_cluster):
    from concurrent.futures import ThreadPoolExecutor

    cluster, spy = store_cluster, store_cluster.spy()
    broken = cluster.worker(lambda: 1 / 0, on_failure="hold")
    for number in range(60):
        cluster.client["job"].once(key=str(number))
    cluster.ended(60)
    broken.shutdown()
    cluster.worker(spy, on_failure="hold")
    with ThreadPoolExecutor() as people:
        answers = list(people.map(lambda _: cluster.client["job"].retry_failed(), range(3)))
    cluster.ended(60, status="succeeded")
    assert sum(map(len, answers)) == len(spy.runs) == 60


@pytest.mark.parametrize(("scope", "ticks"), [("key", ["01-04"]), ("job", ["01-04"]), ("all", ["01-03", "01-04"])])
def test_a_pause_ends_by_itself_as_its_resume_would(app, scope, ticks):
    job = app.deploy()
    job.schedule(daily("09:00"), key="k")
    pause = (
        app.scheduler.pause_all
        if scope == "all"
        else lambda **terms: job.pause("k" * (scope == "key") or None, **terms)
    )
    assert pause(reason="upgrade", until="1d") and pause(until=utc(1, 3, 12)) and not pause(until="1h")
    [shown] = job.get("k").pauses
    assert (shown.scope, shown.until, shown.reason) == (scope, utc(1, 3, 12), "upgrade")
    assert not app.advance(utc(1, 3, 11)) and not app.problems()
    app.advance(utc(1, 4, 10))
    assert app.ticks() == ticks and not job.get("k").pauses
    assert app.skips() == [("paused", 4 - len(ticks))]
    with pytest.raises(InvalidValue, match="is past"):
        pause(until=utc(1, 1))


@pytest.mark.parametrize("key", ["k", None])
def test_a_pause_with_no_end_outlasts_a_timed_one(app, key):
    job = app.deploy()
    job.schedule(daily("09:00"), key="k")
    assert job.pause(key, until="1h") and job.pause(key) and not job.pause(key, until="1h")
    assert not app.advance("3d")


@on_quick_stores
@pytest.mark.parametrize("key", ["k", None])
def test_a_live_worker_wakes_when_a_pause_ends(store_cluster, key):
    spy, job = store_cluster.spy(), store_cluster.client["job"]
    store_cluster.worker(spy)
    job.once(key="k", delay="1h")
    job.pause(key, until="300ms")
    end = store_cluster.client.audit()[0].at + timedelta(milliseconds=200)
    job.once(key="k")
    assert store_cluster.ended()[0].started_at >= end


def test_a_cancelled_backfill_is_accounted_for(app):
    job = app.deploy(daily("09:00"))
    job.backfill(utc(1, 1) - timedelta(days=5), utc(1, 1))
    assert (job.cancel_backfill(), job.cancel_backfill()) == (5, 0)
    assert not app.advance() and app.skips() == [("cancelled", 5)]


def test_the_audit_trail_has_each_change_once_and_outlives_the_job(store_cluster):
    client, spy = store_cluster.client, store_cluster.spy(failures=2)
    worker, job = store_cluster.worker(spy), client["job"]
    job.schedule(every("1d"), key="k")
    with acting_as("ada"):
        job.pause("k", reason="disputed")
        job.pause("k")
    job.resume("k")
    run_id = job.trigger("k")
    store_cluster.ended()
    client.retry(run_id)
    store_cluster.ended(2)
    job.dismiss_failed()
    job.dismiss_failed()
    client.pause_all()
    worker.shutdown()
    job.remove()
    first = client.audit(limit=4)
    trail = (first + client.audit(cursor=first.cursor))[::-1]
    assert [(each.action, each.job, each.key) for each in trail] == [
        *((action, "job", "k") for action in ("pause", "resume", "trigger", "retry")),
        ("dismiss", "job", None),
        ("pause", None, None),
        ("remove", "job", None),
    ]
    assert (trail[0].by, trail[0].detail, trail[2].detail, "@" in trail[1].by) == ("ada", "disputed", run_id, True)
    assert client.audit("job", key="k", action="pause") == trail[:1] and client.history() == []


def test_triggers_do_not_push_a_pause_out_of_the_trail(app, monkeypatch):
    monkeypatch.setattr(audit, "KEPT", 5)
    job = app.deploy()
    job.pause()
    for _ in range(20):
        job.trigger()
    app.clean_up()
    assert [each.action for each in app.scheduler.audit()] == ["trigger"] * 5 + ["pause"]


def test_paging_repeats_and_drops_no_run_while_they_end(cluster):
    spy, client = cluster.spy(blocked=True), cluster.client
    cluster.worker(spy, max_per_worker=16)
    for number in range(12):
        client["job"].once(key=str(number))
    spy.started(12)
    pages = [client.history(limit=5)]
    pages.append(client.history(limit=3, cursor=pages[-1].cursor))
    cluster.jump(seconds=1)
    spy.unblock()
    cluster.ended(12)
    while pages[-1].cursor:
        pages.append(client.history(limit=3, cursor=pages[-1].cursor))
    assert sorted(int(run.key) for page in pages for run in page) == list(range(12))


def test_a_handler_that_outlives_its_abort_is_said_to(cluster):
    spy = cluster.spy(blocked=True)
    cluster.worker(spy)
    run_id = cluster.client["job"].trigger()
    spy.started()
    cluster.client.abort(run_id)
    wait_until(lambda: cluster.client.workers()[0].lingering == (run_id,), "the worker to say so")
    cluster.ended()
    assert "is still running" in why(cluster.client, "job")
    spy.unblock()
    wait_until(lambda: not cluster.client.workers()[0].lingering, "the handler's end")
