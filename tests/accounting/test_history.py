"""History fits many tenants, is bounded in bytes, and pruning never lets a success be repeated."""

import pytest

from tests.accounting.conftest import utc
from tests.servers.redis import RedisServer
from tests.support.started import finished
from tests.support.waiting import wait_until
from tickonce import InvalidValue, Retention, Scheduler, daily, every, monthly
from tickonce.cluster.namespace import overwrite
from tickonce.policy import retention
from tickonce.policy.codec import write_entry
from tickonce.policy.formats import Entry
from tickonce.stores.contract import HistoryQuery, Row, Store


def count(app, key=None, status="succeeded"):
    return len(app.scheduler.history("job", key=key, status=status, limit=100_000))


def test_each_tenant_keeps_its_14_ticks_beside_a_busy_key_and_can_be_backfilled_and_retried(app):
    job = app.deploy(settings={"retention": 20})
    job.schedule_many({f"t{number}": daily("09:00") for number in range(50)} | {"rent": monthly(2)})
    app.advance("19d")
    job.schedule_many({"busy": every("1m"), "new": daily("09:00")})
    job.pause("t7")
    job.pause("new")
    app.failing.add("t8")
    app.advance("12h")
    app.failing.clear()
    app.clean_up()
    assert [count(app, key) for key in ("t0", "t49", "rent", "busy")] == [14, 14, 1, 20]
    for key in ("t7", "new"):
        job.resume(key)
        app.advance()
        assert job.backfill(utc(1, 20), utc(1, 21), key) == [utc(1, 20, 9)]
    assert app.scheduler.retry(job.get("t8").failed_run_id)
    for key, since in (("t0", utc(1, 2)), ("busy", utc(1, 20, 1))):
        with pytest.raises(InvalidValue, match="is pruned up to"):
            job.backfill(since, utc(1, 21), key)


def test_one_shots_are_bounded_by_the_count_but_a_busy_key_pushes_out_none(app):
    job = app.deploy(retention=10)
    for number in range(30):
        job.once(key=str(number), delay=number)
    app.advance("1m")
    app.clean_up()
    assert count(app) == 10
    job.schedule(every("1s"), key="busy")
    app.advance("1m")
    app.clean_up()
    assert (count(app, "busy"), count(app, "29"), count(app)) == (10, 1, 20)


def test_a_job_may_have_its_own_retention(app):
    app.deploy(every("1m"), settings={"retention": 5}, retention=Retention(successes=30))
    app.advance("1h")
    app.clean_up()
    assert count(app) == 30


def test_what_is_about_to_be_pruned_is_noted_first(app, monkeypatch):
    job, prune = app.deploy(daily(), retention=2), app.store.prune

    def prune_and_die(*args, **options):
        prune(*args, **options)
        raise SystemExit

    app.advance("9d")
    monkeypatch.setattr(app.store, "prune", prune_and_die)
    with pytest.raises(SystemExit):
        app.clean_up()
    with pytest.raises(InvalidValue, match="is pruned up to"):
        job.backfill(utc(1, 2), utc(1, 10))


def test_a_store_without_delete_rows_is_bounded_too(app, monkeypatch):
    monkeypatch.setattr(type(app.store), "delete_rows", Store.delete_rows)
    job = app.deploy(retention=10)
    job.schedule_many({"quiet": daily("00:01"), "busy": every("1m")})
    app.advance("1h")
    app.clean_up()
    assert count(app) == 10
    with pytest.raises(InvalidValue, match="is pruned up to"):
        job.backfill(utc(1, 1), utc(1, 2), "quiet")


def stored_bytes(app):
    rows = app.store.history("default", HistoryQuery(job="job", limit=100_000))
    shared = app.store.scan("default", "tickonce:tracebacks", limit=100_000)
    return sum(len(each.body) for each in (*rows, *shared)), len(shared)


def test_a_traceback_that_the_last_release_shared_is_read_and_goes_with_its_rows(app):
    app.deploy(retention=Retention(failure_age="1h"))
    now, text = app.store.now(), "Traceback:\n\x01"
    body = write_entry(Entry(1, "schedule", "w", now, error="KeyError: 7", traceback=("digest", len(text))))
    shared = overwrite(("tickonce:tracebacks", "job\tfailed\tdigest"), None, text)
    shared.rows = (Row("job", "k", "failed", now, 0, now, body),)
    app.store.commit("default", "op", [shared])
    assert app.scheduler.history("job")[0].error == "Traceback:\nKeyError: 7"
    app.advance("2h")
    app.clean_up()
    assert stored_bytes(app) == (0, 0)


def test_rows_that_all_differ_are_bounded_in_bytes(app, monkeypatch):
    monkeypatch.setattr(retention, "SERIES_BYTES", 200_000)

    def fail(run):
        raise ValueError("refused\n" + run.id * 300)

    app.deploy(every("1m"), handler=fail)
    app.advance("3h")
    app.clean_up()
    assert 150_000 < stored_bytes(app)[0] < 210_000


def test_a_full_redis_gives_up_history_and_no_tick():
    with RedisServer(config=["maxmemory 4mb", "maxmemory-policy noeviction"]) as server:
        scheduler, failures = Scheduler(server.url), []
        scheduler.job("beat", every("100ms"))(lambda: None)

        @scheduler.job("sync")
        async def sync(run):
            failures.append(1)
            if len(failures) < 1500:
                raise RuntimeError("refused\n" + run.id * 200)

        sync.schedule_many({f"t{number}": every("50ms") for number in range(20)})
        with scheduler:
            wait_until(lambda: len(failures) > 1500, "12 MB of errors")
            finished(scheduler, "beat", "succeeded", since=scheduler.now())
            wait_until(lambda: server.client().info("memory")["used_memory"] < 4 << 20, "room for the app")
