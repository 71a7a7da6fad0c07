"""`after=`."""

import pytest

from tests.accounting.conftest import utc
from tests.support.started import finished
from tickonce import InvalidValue, Jobs, Scheduler, StoreUnavailable, at, daily, every
from tickonce.cluster import delivery
from tickonce.diagnosis import why


def follow(app, name, after, handler=None, **options):
    return app.scheduler.job(name, after=after, **options)(handler or app.handler)


def test_chains_and_fan_out_get_the_key_the_time_and_the_args_that_they_take(app):
    job, seen = app.deploy(), []
    follow(app, "load", follow(app, "transform", job, lambda tenant: seen.append(tenant)))
    follow(app, "mail", "job", lambda run, plan: seen.append(plan))
    job.schedule(daily("03:00", tz="Asia/Tokyo"), key="acme", args={"tenant": 7, "plan": "gold"})
    runs = app.harness.advance("1d")
    assert sorted(run.id for run in runs) == [
        f"{name}/acme@2027-01-01T18:00:00Z" for name in ("job", "load", "mail", "transform")
    ]
    assert sorted(map(str, seen)) == ["7", "gold"]
    assert (app.ticks("%H"), app.ran[0].previous_at) == (["03", "03"], app.ran[1].previous_at)
    assert "runs after each success of job 'transform'" in why(app.scheduler, "load")


def test_only_a_success_has_a_step_whenever_it_comes(app):
    job = app.deploy(daily(), when=lambda run: run.scheduled_at != utc(1, 3))
    follow(app, "step", job, lambda run: None)
    app.failing.add("")
    failed, _ = app.advance("50h")
    app.failing.clear()
    app.scheduler.retry(failed.id)
    triggered = job.trigger()
    ids = [run.id for run in app.advance() if run.job == "step"]
    assert ids == [each.replace("job", "step") for each in (failed.id, triggered)]


def test_a_keys_steps_run_in_order_behind_a_pause_a_retry_and_a_hold_and_keep_their_state(app):
    def step(run):
        if run.scheduled_at == utc(1, 1, 0, 2) and run.attempt < 3:
            raise ValueError
        run.save((run.state or 0) + 1)
        app.ran.append(run)

    app.deploy(every("1m"), handler=lambda: None)
    job = follow(app, "step", "job", step, retries=1, backoff="5m", on_failure="hold")
    job.pause()
    app.advance("50m")
    job.resume()
    app.advance("20m")
    assert (len(app.ran), job.get().status) == (1, "held")
    app.scheduler.retry(job.get().failed_run_id)
    app.advance()
    assert [run.scheduled_at.timestamp() - utc(1, 1).timestamp() for run in app.ran] == list(range(60, 4260, 60))
    assert app.ran[-1].state == 70


@pytest.mark.parametrize("fault", ["before", "after"])
def test_a_worker_that_dies_around_a_delivery_neither_drops_nor_doubles_it(app, monkeypatch, fault):
    def die(*args, deliver=delivery.deliver, **options):
        if fault == "after":
            deliver(*args, **options)
        raise StoreUnavailable

    job = app.deploy(handler=lambda: None)
    follow(app, "step", job)
    job.once()
    with monkeypatch.context() as outage:
        outage.setattr(delivery, "deliver", die)
        app.advance()
    app.harness.downtime("30d")
    app.advance("1d")
    assert (len(app.ran), app.store.scan("default", "step", limit=9)) == (1, [])


def test_unscheduling_a_step_records_those_that_waited(app):
    app.deploy(every("1m"), handler=lambda: None)
    step = follow(app, "step", "job")
    step.pause()
    app.advance("30m")
    assert step.unschedule("")
    assert len(app.scheduler.history("step", status="skipped")) == 30


def test_another_service_may_have_the_step_and_be_down(store_url, namespace, client_of):
    parent, follower = (Scheduler(store_url, namespace=namespace) for _ in range(2))
    job = parent.job("extract")(lambda: None)
    follower.job("load", after="extract")(lambda: None)
    with follower:
        assert "no worker has ever declared" in follower.problems()[0].message
    job.schedule_many(dict.fromkeys("abc", at(parent.now())))
    with parent:
        finished(parent, "extract", "succeeded", 3)
    with follower:
        assert sorted(run.key for run in finished(follower, "load", "succeeded", 3)) == ["a", "b", "c"]


@pytest.mark.parametrize(
    ("options", "said"),
    [
        ({"after": "c"}, "'c' after 'c'"),
        ({"after": "b"}, "'c' after 'b' after 'a' after 'c'"),
        ({"after": ["a", "b"]}, "not one job"),
        ({"after": "x", "timetable": daily()}, "both a timetable and after"),
        ({"after": "x", "missed": "skip"}, "Drop missed="),
    ],
)
@pytest.mark.parametrize("where", [Jobs, Scheduler])
def test_what_is_refused_where_it_is_declared(where, options, said):
    jobs = where()
    jobs.job("a", after="c")(lambda: None)
    jobs.job("b", after="a")(lambda: None)
    with pytest.raises(InvalidValue, match=said):
        jobs.job("c", **options)(lambda: None)


@pytest.mark.parametrize(("keys", "dead_keys"), [(1, 1), (10, 10), (5, 200)])
def test_a_step_that_was_not_delivered_is_not_overtaken(app, monkeypatch, keys, dead_keys):
    def die(*args, **options):
        raise StoreUnavailable

    job = app.deploy(handler=lambda: None)
    follow(app, "step", job)
    job.schedule_many(dict.fromkeys(map(str, range(dead_keys)), every("1s")))
    with monkeypatch.context() as outage:
        outage.setattr(delivery, "deliver", die)
        app.advance("1s")
    job.schedule_many(dict.fromkeys(map(str, range(dead_keys - keys, dead_keys)), every("1s")), prune=True)
    app.advance("6s")
    for key in map(str, range(dead_keys - keys, dead_keys)):
        assert [run.scheduled_at.second for run in app.ran if run.key == key] == [1, 2, 3, 4, 5, 6, 7]


@pytest.mark.parametrize(("before", "after"), [("transform", "job"), ("job", "transform")])
def test_moving_a_step_drops_and_doubles_no_tick_that_is_on_its_way(app, before, after):
    def deploy(parent):
        app.deploy(daily("02:00"))
        transform = app.scheduler.job("transform", after="job")(app.handler)
        app.scheduler.job("load", after=parent)(app.handler)
        return transform

    deploy(before).pause()
    app.advance("3h")
    transform = deploy(after)
    app.advance()
    transform.resume()
    app.advance("1d")
    assert [f"{run.scheduled_at:%d}" for run in app.ran if run.job == "load"] == ["01", "02"]


def test_one_key_of_a_step_is_paused_ahead_of_time_and_a_waiting_tick_is_aborted(app):
    app.deploy().schedule(daily("02:00"), key="acme")
    load = app.scheduler.job("load", after="job")(app.handler)
    assert load.pause("acme")
    app.advance("2d")
    first, second = load.get("acme").queued
    assert app.scheduler.abort(first) and load.resume("acme")
    app.advance()
    assert [run.id for run in app.ran if run.job == "load"] == [second]
