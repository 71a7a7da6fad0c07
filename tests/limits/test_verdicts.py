"""`Retry` and `Fail`."""

import asyncio
import pickle

import pytest

from tests.accounting.conftest import utc
from tickonce import Fail, InvalidValue, Retry, RunFailed, daily, hourly
from tickonce.diagnosis import why


def raising(app, *errors):
    left = list(errors)

    def handler(run):
        app.ran.append(run)
        if left:
            raise left.pop(0)

    return handler


@pytest.mark.parametrize("after", ["30s", 30, "30", utc(1, 1, 0, 0, 30), "Fri, 01 Jan 2027 00:00:30 GMT", None])
def test_retry_keeps_the_id_and_uses_up_no_retry(app, after):
    retry = pickle.loads(pickle.dumps(Retry(after=after)))
    job, failed = app.deploy(handler=raising(app, retry, ValueError()), retries=1, backoff=[30]), []
    job.on(RunFailed)(failed.append)
    job.once(key="k")
    [first] = app.harness.advance("29s")
    assert "put off by its handler" in why(app.scheduler, "job", "k") and (app.problems(), failed) == ([], [])
    runs = [first, *app.advance("1h")]
    assert [(run.status, run.attempt, run.id) for run in runs] == [
        (status, number, first.id) for number, status in enumerate(["deferred", "failed", "succeeded"], 1)
    ]
    assert runs[1].started_at == utc(1, 1, 0, 0, 30)


@pytest.mark.parametrize(("missed", "hours"), [("latest", ["01", "02", "03"]), ("all", ["01", "01", "02", "03"])])
def test_retry_gives_way_to_the_next_tick_unless_all_must_run(app, missed, hours):
    app.deploy(hourly(), handler=raising(app, Retry("90m")), missed=missed)
    app.advance("3h")
    assert (app.ticks("%H"), app.problems()) == (hours, [])


def test_a_tick_that_is_put_off_a_thousand_times_fails(app):
    app.deploy(handler=raising(app, *[Retry("1s")] * 2000), retries=3).once()
    runs = app.advance("1h")
    assert (len(runs), runs[-1].status, app.problems()) == (1000, "failed", [("failing", 1)])
    assert "put off 1,000 times" in runs[-1].error


def test_fail_is_not_retried_also_from_a_task_group(app):
    async def revoked():
        raise Fail("the token was revoked")

    async def handler():
        async with asyncio.TaskGroup() as group:
            group.create_task(revoked())

    app.deploy(handler=handler, retries=3).once()
    [run] = app.advance("1h")
    assert run.status == "failed" and "the token was revoked" in run.error and app.problems() == [("failing", 1)]


def test_a_bad_wait_is_refused():
    with pytest.raises(InvalidValue, match="after"):
        Retry(after="soon")


def test_a_tick_that_is_put_off_past_the_next_is_skipped_and_holds_nothing(app):
    def handler(run):
        if run.scheduled_at.day == 1:
            raise Retry(after="2d")

    app.deploy(daily("02:00"), handler=handler, on_failure="hold")
    assert [run.reason or run.status for run in app.advance("2d")] == ["deferred", "deferred", "succeeded"]
    assert app.problems() == []


@pytest.mark.parametrize(("header", "due"), [("", None), ("30, 30", 30_000), ("Thu Jan  1 00:01:00 1970", 60_000)])
def test_odd_headers(header, due):
    assert Retry(after=header).due_ms(0) == due
