"""Stats count each run once, whatever happens to the history."""

import asyncio
import io
from contextlib import closing, suppress
from datetime import timedelta
from functools import partial
from itertools import count

import pytest

from tests.accounting.conftest import App, utc
from tests.support.started import finished
from tests.support.waiting import wait_until
from tickonce import InvalidValue, Scheduler, daily, every
from tickonce.moves.exporting import export
from tickonce.moves.files import Reader
from tickonce.moves.importing import Import
from tickonce.moves.renaming import Rename
from tickonce.policy.codec import write_entry
from tickonce.policy.deploys import PROOF
from tickonce.policy.formats import Entry
from tickonce.proof.stats import days_for_dates_from
from tickonce.stores.contract import Change, Row
from tickonce.testing import make_run
from tickonce.upkeep.cleanup import clean_up
from tickonce.values.times import DAY


def counts(job, status="succeeded", **options):
    return [row.counts[status] for row in job.stats(**options)]


def add_runs(app, job, durations, at=None):
    at, version = at or app.store.now(), str(len(app.store.written))
    bodies = (write_entry(Entry(1, "schedule", "w", at - each)) for each in durations)
    rows = [
        Row(job, "", "succeeded", at, 0, at - each - 250, body) for each, body in zip(durations, bodies, strict=True)
    ]
    app.scheduler.core.namespace.commit(
        [Change("other", f"{job}{at}{version}", "", "{}", "tickonce:control\t", rows=rows)]
    )


def crash_at_write(app, monkeypatch, number):
    writes = count()

    def write(real, *args, **options):
        if next(writes) == number:
            raise SystemExit
        return real(*args, **options)

    for name in ("commit", "prune", "delete_rows", "purge"):
        monkeypatch.setattr(app.store, name, partial(write, getattr(app.store, name)))
    return lambda: next(writes) > number


def test_the_last_day_of_a_job_that_has_gone_quiet_is_closed_once_late_rows_have_had_time(app):
    app.deploy().once()
    namespace, closed = app.scheduler.core.namespace, []
    first_day = namespace.now() // DAY
    for _ in range(2):
        app.advance("25h")
        app.clean_up()
        closed.append(days_for_dates_from(namespace, "job", first_day - 1))
    assert closed == [set(), {first_day}]


def test_rows_have_counts_and_percentiles_oldest_first(app):
    job = app.deploy()
    add_runs(app, "job", range(1000, 101_000, 1000))
    app.advance("2h")
    add_runs(app, "job", [12_345])
    early, late = asyncio.run(job.stats.aio(by="hour"))
    assert (early.start, early.counts["succeeded"], early.counts["failed"]) == (utc(1, 1), 100, 0)
    assert (early.duration.p50, early.duration.p95) == (timedelta(seconds=50), timedelta(seconds=95))
    assert (late.duration.p50, late.lateness.p95) == (timedelta(seconds=12), timedelta(milliseconds=250))
    assert (counts(job), counts(job, since=utc(1, 1, 2, 30), by="hour")) == ([101], [1])
    with pytest.raises(InvalidValue, match="by='week' is not one of"):
        job.stats(by="week")


def test_every_attempt_and_every_skipped_tick_counts(app):
    job = app.deploy(every("1h"), retries=1)
    app.failing.add("")
    app.harness.downtime("4h")
    app.advance("5m")
    assert (counts(job, "skipped"), counts(job, "failed")) == ([3], [2])


def test_days_outlast_pruning_for_400_days_and_hours_for_8(app):
    job = app.deploy(daily(), retention=2)
    for _ in range(10):
        app.advance("45d")
        app.clean_up()
    assert (counts(job), counts(job, by="hour")) == ([1] * 401, [1] * 9)
    assert len(app.store.scan("default", PROOF, limit=1000)) < 405
    job.remove()
    assert app.store.scan("default", PROOF, prefix="job", limit=1) == []


def test_a_row_that_is_committed_late_is_counted(app):
    job = app.deploy(every("1m"))
    app.advance("1h")
    before, core = app.harness.now, app.scheduler.core
    app.harness.downtime("1h")
    clean_up(core.namespace, core.settings, make_run(last_success_at=before))
    add_runs(app, "job", [5], at=int(before.timestamp() * 1000) + 30_000)
    assert counts(job) == [61]


def test_a_crash_at_any_write_of_the_cleanup_changes_nothing(monkeypatch):
    for number in count():
        with closing(App(monkeypatch)) as app:
            job = app.deploy(every("5h"), retention=3)
            app.advance("1d")
            app.clean_up()
            app.advance("9d")
            expected, has_crashed = job.stats(), crash_at_write(app, monkeypatch, number)
            with suppress(SystemExit):
                app.clean_up()
            if not has_crashed():
                break
            assert job.stats() == expected
            app.advance("5h")
            app.clean_up()
            assert (job.stats()[:-1], sum(counts(job)), len(app.scheduler.history("job"))) == (expected[:-1], 49, 3)
    assert number > 12


def test_a_merge_by_rename_counts_each_run_once_despite_a_crash_at_any_write(monkeypatch):
    for number in count():
        with closing(App(monkeypatch)) as app:
            app.deploy(every("5h"), retention=3)
            new = app.scheduler.job("new")(lambda: None)
            new.once(delay="30h")
            app.advance("1d")
            app.clean_up()
            app.advance("1d")
            new.pause()
            app.harness.downtime("1h")
            namespace, has_crashed = app.scheduler.core.namespace, crash_at_write(app, monkeypatch, number)
            with suppress(SystemExit):
                Rename(namespace, "job", "new").carry_out(lambda count: None)
            if not has_crashed():
                break
            app.harness.downtime("1d")
            app.clean_up()
            Rename(namespace, "job", "new").carry_out(lambda count: None)
            app.harness.downtime("1s")
            add_runs(app, "new", [5])
            app.harness.downtime("1h")
            app.clean_up()
            assert counts(new) == [4, 6, 1]
    assert number > 8


def test_on_each_store_for_a_client_with_no_code_and_after_an_import(store, namespace):
    worker, client = (Scheduler(store, namespace=namespace, retention=2, poll="100ms") for _ in range(2))
    job = worker.job("bill")(lambda run: 1 / (run.key != "bad"))
    with worker:
        for key in ("a", "b", "c", "bad"):
            job.once(key=key)
            finished(worker, "bill", "failed" if key == "bad" else "succeeded", key=key)
        year = str(client.history("bill")[0].scheduled_at.year)
        assert list(client["bill"].coverage(year).keys("failed")) == ["bad"]
        worker["tickonce:cleanup"].trigger()
        wait_until(lambda: len(client.history("bill")) == 3, "the pruning")
    export(client.core.namespace, file := io.BytesIO(), lambda count: None)
    moved = Scheduler("memory://")
    Import(moved.core.namespace, Reader(file, "file"), lambda count: None).write("file", lambda count: None)
    for each in (client["bill"], moved["bill"]):
        assert (sum(counts(each)), sum(counts(each, "failed"))) == (3, 1)
        assert "a" in each.coverage(year, expect=["a"]).keys("unknown")
