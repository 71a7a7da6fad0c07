"""Hooks hear what the worker does, and cannot harm it."""

import asyncio
import logging
import threading

import pytest

from tests.support.inprocess import HOURLY, heard, hour
from tests.support.waiting import wait_until
from tickonce import Event, RunFailed, RunFinished, RunSkipped, RunStarted, RunSucceeded, SchedulerError
from tickonce.worker.backlog import Backlog
from tickonce.worker.reporter import Reporter


def test_events_tell_a_ticks_story_in_order(cluster):
    worker = cluster.worker(cluster.spy(failures=2), HOURLY, retries=1, backoff="10m")
    events, finished = heard(worker["job"], Event), heard(worker, RunFinished)
    for moment, count in [(2, 2), (2.5, 3), (3, 4)]:
        cluster.go_to(hour(moment))
        rows = cluster.ended(count)
        wait_until(lambda count=count: len(finished) == count - 1, "the event")
    worker.shutdown()
    events = [event for event in events if hasattr(event, "run")]
    kinds = [RunSkipped, RunStarted, RunFailed, RunStarted, RunFailed, RunStarted, RunSucceeded]
    assert [type(event) for event in events] == kinds
    assert [event.run for event in (events[0], *finished)] == rows
    assert [(type(event.exception), event.will_retry) for event in finished[:2]] == [
        (RuntimeError, True),
        (RuntimeError, False),
    ]


def test_a_jobs_hook_hears_only_that_job_and_no_hook_hears_other_workers(cluster):
    worker, bystander = cluster.scheduler(), cluster.start(cluster.scheduler())
    job, other = (worker.job(name)(cluster.spy()) for name in ("job", "other"))
    own, everything, elsewhere = (heard(source, RunSucceeded) for source in (job, worker, bystander))
    cluster.start(worker)
    for each in (job, other, worker["tickonce:cleanup"]):
        each.trigger()
        cluster.ended(1, each.name)
    worker.shutdown()
    assert [[event.job for event in each] for each in (own, everything, elsewhere)] == [["job"], ["job", "other"], []]


def test_an_async_hook_is_awaited_once_the_row_is_in_the_history(cluster):
    worker, seen = cluster.worker(cluster.spy()), []

    @worker.on(RunFinished)
    async def look(event):
        seen.extend(await worker.attempts.aio(event.run.id))

    worker["job"].once()
    assert wait_until(lambda: seen, "the hook")[0].status == "succeeded"


@pytest.mark.parametrize("kind", ["def", "async def"])
@pytest.mark.parametrize("error", [RuntimeError, SystemExit, asyncio.CancelledError])
def test_a_failing_hook_is_reported_and_harms_neither_the_run_nor_other_hooks(cluster, error, kind):
    def broken(event):
        raise error

    async def broken_async(event):
        raise error

    worker = cluster.worker(cluster.spy())
    worker.on(Event)(broken if kind == "def" else broken_async)
    errors, successes = heard(worker, SchedulerError), heard(worker, RunSucceeded)
    for number in (1, 2):
        worker["job"].once()
        assert cluster.statuses(number) == ["succeeded"] * number
    wait_until(lambda: len(errors) >= 4, "the reports")
    worker.shutdown()
    assert (len(errors), len(successes)) == (4, 2)
    assert "broken" in errors[0].message
    assert isinstance(errors[0].exception, error)


def test_a_hook_that_hangs_delays_no_run(cluster):
    worker, hook = cluster.worker(cluster.spy()), cluster.spy(blocked=True)
    worker.on(RunStarted)(hook)
    for number in (1, 2):
        worker["job"].once()
        cluster.ended(number)
    assert hook.started().job == "job"
    assert hook.active == 1


def test_events_are_dropped_while_hooks_are_far_behind_and_the_log_says_so_once(cluster, caplog, monkeypatch):
    monkeypatch.setattr("tickonce.worker.backlog.MOST_BYTES", 2000)
    worker, let_go, heard = cluster.worker(lambda: None), threading.Event(), []
    worker.on(RunSucceeded)(lambda event: (let_go.wait(), heard.append(event)))
    for _ in range(20):
        worker["job"].once()
    cluster.ended(20)
    wait_until(lambda: "Hooks are too far behind" in caplog.text, "the line")
    let_go.set()
    worker.shutdown()
    assert 0 < len(heard) < 20 and caplog.text.count("Hooks are too far behind") == 1


def test_a_failure_is_logged_with_its_traceback_when_no_hook_listens(cluster, caplog):
    worker = cluster.worker(cluster.spy(failures=1))
    run_id = worker["job"].trigger()
    (record,) = wait_until(lambda: [each for each in caplog.records if run_id in each.message], "the log")
    assert (record.levelname, record.exc_info[0]) == ("ERROR", RuntimeError)


def test_the_line_that_a_coroutine_has_started_does_not_hold_up_its_loop(cluster, caplog, monkeypatch):
    caplog.set_level(logging.INFO, "tickonce")
    waited, ran_on = [], []
    monkeypatch.setattr(Backlog, "is_empty", True)
    monkeypatch.setattr(Backlog, "flush", lambda *_: waited.append(threading.current_thread()))

    async def handler():
        ran_on.append(threading.current_thread())

    cluster.worker(handler)["job"].once(key="k")
    [run] = cluster.ended(1)
    wait_until(lambda: f"{run.id} started" in caplog.text, "the line")
    assert ran_on[0] not in waited


def test_in_a_burst_every_end_is_logged_and_so_is_the_start_of_a_run_that_goes_on(cluster, caplog, monkeypatch):
    caplog.set_level(logging.INFO, "tickonce")
    monkeypatch.setattr(Reporter, "starts_logged_at_once", 0)
    let_go, keys = threading.Event(), ["slow", *map(str, range(50))]
    worker = cluster.worker(lambda run: run.key != "slow" or let_go.wait())
    for key in keys:
        worker["job"].once(key=key)

    def logged(words):
        return [record.key for record in caplog.records if hasattr(record, "run_id") and words in record.getMessage()]

    wait_until(lambda: "slow" in logged(" started"), "the line for the slow run's start")
    let_go.set()
    cluster.ended(len(keys))
    worker.shutdown()
    assert sorted(logged(" succeeded in ")) == sorted(keys)
    assert logged(" started").count("slow") == 1 and len(logged(" started")) < len(keys)


def test_lines_come_from_the_apps_record_factory_even_if_it_sets_a_default_job(cluster, caplog, monkeypatch):
    def factory(*args, **options):
        record = logging.LogRecord(*args, **options)
        record.job, record.region = "-", "eu"
        return record

    monkeypatch.setattr(logging, "_logRecordFactory", factory)
    run_id = cluster.worker(cluster.spy(failures=1))["job"].trigger()
    (record,) = wait_until(lambda: [each for each in caplog.records if run_id in each.getMessage()], "the line")
    assert (record.job, record.region, record.status) == ("job", "eu", "failed")
