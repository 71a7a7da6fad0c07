"""`once(max_delay=)`, and `schedule_many` with a function."""

import asyncio

import pytest

from tests.accounting.conftest import connection, utc  # noqa: F401
from tickonce import InvalidValue, at, daily, every


@pytest.mark.parametrize("in_transaction", [False, True])
def test_a_debounce_fires_within_max_delay_of_its_first_call(app, connection, in_transaction):  # noqa: F811
    job, options = app.deploy(), {"connection": connection} if in_transaction else {}
    for call in range(10):
        job.once(key="doc", delay="30m", max_delay="70m", args={"call": call}, **options)
        app.advance("20m")
    app.advance("1h")
    assert app.ticks("%H:%M") == ["01:10", "02:30", "03:30"]
    assert [run.args["call"] for run in app.ran] == [3, 7, 9] and app.skips() == []


def test_it_counts_from_a_first_call_that_had_none_and_through_downtime(app):
    job = app.deploy()
    job.once(key="doc", delay="1d")
    app.harness.downtime("2h")
    for _ in range(2):
        job.once(key="doc", delay="30m", max_delay="1h")
    app.advance()
    assert app.ticks("%H:%M") == ["01:00"] and app.skips() == []


def test_a_one_shot_leaves_the_owed_ticks_of_an_interval_where_they_were(app):
    job = app.deploy(missed="all")
    job.schedule(every("1h"), key="doc")
    app.harness.downtime("150m")
    job.schedule(at(utc(1, 1, 5)), key="doc")
    app.advance("1d")
    assert app.ticks("%H:%M") == ["01:00", "02:00", "05:00"]


@pytest.mark.parametrize(
    "options",
    [{"key": None}, {"delay": "2h"}, {"at": utc(1, 2)}, {"max_delay": 0}, {"max_delay": "soon"}],
    ids=str,
)
def test_a_max_delay_that_cannot_hold_is_refused(app, options):
    with pytest.raises(InvalidValue, match="max_delay"):
        app.deploy().once(**{"key": "doc", "max_delay": "1h"} | options)
    assert app.scheduler.schedules() == []


def test_what_is_stored_while_the_table_is_read_is_left_alone(store_cluster):
    job, old, new, own = store_cluster.client["job"], every("100d"), every("200d"), every("300d")
    job.schedule_many(dict.fromkeys(["stale", "gone", "edited", "repriced", "leaves", "comes back", "paused"], old))

    def read():
        job.schedule(own, key="signs up")
        job.schedule(own, key="edited")
        job.schedule(own, key="comes back")
        job.schedule(old, key="repriced", args={"price": 2})
        job.unschedule("leaves")
        job.pause("paused")  # which changes its record, as a run does, and not what was scheduled
        return dict.fromkeys(["missing", "stale", "edited", "repriced", "leaves", "paused"], new)

    assert job.schedule_many(read, prune=True) == 4
    days = {each.key: each.timetable.period // 86_400_000 for each in store_cluster.client.schedules("job")}
    assert days == {"missing": 200, "stale": 200, "paused": 200, "repriced": 100} | dict.fromkeys(
        ["signs up", "edited", "comes back"], 300
    )


def test_an_async_function_is_awaited_by_its_caller(app):
    job = app.deploy()

    async def read():
        return {asyncio.current_task().get_name(): daily("09:00")}

    async def sync():
        asyncio.current_task().set_name("caller")
        return await job.schedule_many.aio(read)

    assert asyncio.run(sync()) == 1 and job.get("caller")
    with pytest.raises(InvalidValue, match=r"\.aio"):
        job.schedule_many(read, prune=True)


@pytest.mark.parametrize(("read", "error"), [(lambda: None, InvalidValue), (lambda: 1 / 0, ZeroDivisionError)])
def test_a_read_that_fails_prunes_nothing(app, read, error):
    job = app.deploy()
    job.schedule(daily("09:00"), key="acme")
    with pytest.raises(error):
        job.schedule_many(read, prune=True)
    assert job.get("acme")
