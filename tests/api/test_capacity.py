"""What a worker takes: its limits, `only` and `exclude`, and its own pause."""

import asyncio
import threading

import pytest

from tests.support.inprocess import HOURLY, hour
from tests.support.waiting import wait_until
from tickonce import NotFound, at
from tickonce.values.threads import ThreadPool


def burst(job, size):
    job.schedule_many(dict.fromkeys(map(str, range(size)), at(hour(0))))


def running(cluster, count):
    """Wait for this many runs, and check that no more are claimed."""
    wait_until(lambda: len(cluster.client.history(status="running")) >= count, f"{count} runs")
    cluster.settle()
    found = cluster.client.history(status="running")
    assert len(found) == count
    return found


@pytest.mark.parametrize(
    ("settings", "options"), [({"concurrency": 3}, {}), ({"threads": 3}, {}), ({}, {"max_per_worker": 3})]
)
def test_a_worker_claims_only_what_it_can_start_and_leaves_the_rest_to_others(cluster, settings, options):
    spies = [cluster.spy(blocked=True) for _ in range(2)]
    burst(cluster.client["job"], 20)
    for number, spy in enumerate(spies, 1):
        worker = cluster.scheduler(**settings)
        worker.job("job", **options)(spy)
        cluster.start(worker)
        running(cluster, 3 * number)
        spy.started(3)
    for spy in spies:
        spy.unblock()
    assert cluster.statuses(20) == ["succeeded"] * 20
    assert [spy.most_active for spy in spies] == [3, 3]


def test_concurrency_counts_every_kind_of_run_and_threads_only_defs(cluster):
    worker = cluster.scheduler(concurrency=6, threads=2)
    burst(worker.job("def")(cluster.spy(blocked=True)), 10)
    cluster.start(worker)
    running(cluster, 2)
    burst(worker.job("async", max_per_worker=10)(asyncio.Event().wait), 10)
    assert sorted(run.job for run in running(cluster, 6)) == ["async"] * 4 + ["def"] * 2


def test_a_job_at_its_limit_holds_up_no_other_and_its_triggers_count_too(cluster):
    worker, other = cluster.scheduler(), cluster.spy()
    capped = worker.job("job", max_per_worker=1)(cluster.spy(blocked=True))
    burst(capped, 5)
    capped.trigger()
    worker.job("other")(other).once(at=hour(1))
    cluster.start(worker)
    cluster.go_to(hour(1))
    cluster.ended(1, "other")
    running(cluster, 1)


@pytest.mark.parametrize(("batch_size", "largest"), [(1, 1), (4, 4), (None, 12)])
def test_batch_size_bounds_each_claim(cluster, batch_size, largest):
    worker = cluster.scheduler(batch_size=batch_size)
    burst(worker.job("job")(cluster.spy(blocked=True)), 12)
    cluster.start(worker)
    running(cluster, 12)
    assert worker.store.largest_claim == largest


def turns_slow(cluster, settings, **options):
    """Give a worker whose job has proved to be quick, so that it claims ahead, and whose runs now block."""
    spy, worker = cluster.spy(), cluster.scheduler(**settings)
    job = worker.job("job", **options)(spy)
    burst(job, 100)
    cluster.start(worker)
    cluster.ended(100)
    spy.block()
    job.schedule_many({f"slow-{number}": at(hour(0)) for number in range(30)})
    spy.started(102)
    return worker, spy


@pytest.mark.parametrize(
    ("settings", "options"), [({"concurrency": 2}, {}), ({"threads": 2}, {}), ({}, {"max_per_worker": 2})]
)
def test_when_a_quick_job_turns_slow_the_limits_hold_and_other_workers_get_the_rest(cluster, settings, options):
    _, spy = turns_slow(cluster, settings, **options)
    cluster.worker(cluster.spy())
    rows = cluster.ended(128)
    assert {(row.status, row.attempt, row.cause) for row in rows} == {("succeeded", 1, "schedule")}
    assert (len(spy.runs), spy.most_active) == (102, 2)


def test_ticks_that_were_claimed_ahead_go_back_untouched_at_shutdown(cluster):
    worker, spy = turns_slow(cluster, {"concurrency": 2})
    worker.shutdown(0)
    spy.unblock()
    cluster.worker(cluster.spy())
    assert {(row.status, row.attempt) for row in cluster.ended(130)} == {("succeeded", 1)}
    assert len(spy.runs) == 102


def test_a_crash_loses_only_the_at_most_once_ticks_that_had_a_slot(cluster):
    worker, _ = turns_slow(cluster, {"concurrency": 2, "lease": "10m"}, delivery="at_most_once")
    worker.store.freeze()
    cluster.jump(minutes=11)
    cluster.worker(cluster.spy(), delivery="at_most_once")
    assert cluster.statuses(130).count("lost") == 2


def test_unscheduling_a_tick_that_was_claimed_ahead_keeps_it_from_being_started_elsewhere(cluster):
    worker, spy = turns_slow(cluster, {"concurrency": 2})
    worker["job"].schedule_many({}, prune=True)
    cluster.worker(cluster.spy())
    wait_until(lambda: len(cluster.store.scan(cluster.namespace, "job", limit=100)) == 2, "the claims to go back")
    spy.unblock()
    wait_until(lambda: not cluster.store.scan(cluster.namespace, "job", limit=100), "the two runs")
    assert len(cluster.client.history("job", status="succeeded", limit=1000)) == 102
    assert {run.reason for run in cluster.client.history("job", status="skipped")} == {"unscheduled"}


def test_one_shots_start_oldest_first(cluster):
    spy, worker = cluster.spy(), cluster.scheduler(concurrency=1)
    worker.job("job")(spy).schedule_many({key: at(hour(-age)) for key, age in {"a": 1, "b": 3, "c": 2}.items()})
    cluster.start(worker)
    cluster.ended(3)
    assert [run.key for run in spy.runs] == ["b", "c", "a"]


def test_a_worker_wakes_for_new_work_without_waiting_for_its_poll(cluster):
    spy, worker = cluster.spy(), cluster.scheduler(poll="1h")
    worker.job("job")(spy)
    cluster.start(worker)
    cluster.client["job"].once(delay="20ms")
    assert spy.started().job == "job"


@pytest.mark.parametrize(
    ("selection", "expected"),
    [
        ({"only": "mail"}, ["mail"]),
        ({"only": ["heavy", "mail"]}, ["export", "mail", "video"]),
        ({"exclude": "heavy"}, ["mail"]),
        ({"only": "heavy", "exclude": ["video"]}, ["export"]),
        ({"only": []}, []),
    ],
)
def test_only_and_exclude_choose_by_name_or_tag_until_the_next_start(cluster, selection, expected):
    spy, worker = cluster.spy(), cluster.scheduler()
    for name, tags in {"mail": (), "export": "heavy", "video": ["heavy", "gpu"]}.items():
        worker.job(name, tags=tags)(spy).once()
    cluster.start(worker, **selection)
    assert sorted(row.job for row in cluster.ended(len(expected), None)) == expected
    assert list(worker.workers()[0].jobs) == expected
    assert cluster.problems("dormant") == []
    worker.shutdown()
    cluster.start(worker)
    cluster.ended(3, None)


@pytest.mark.parametrize("job", [None, "job"])
def test_a_local_pause_holds_for_this_worker_only_and_skips_nothing(cluster, job):
    here, there = cluster.spy(), cluster.spy()
    worker, other = cluster.worker(here, HOURLY), cluster.worker(there, HOURLY)
    assert (worker.worker.pause(job), worker.worker.pause(job)) == (True, False)
    shown = (False, ("job",)) if job else (True, ())
    wait_until(lambda: shown in [(each.paused, each.paused_jobs) for each in other.workers()], "others to see it")
    cluster.go_to(hour(1))
    cluster.ended(1)
    other.shutdown()
    cluster.go_to(hour(2))
    assert (here.ticks, there.ticks, worker.worker.healthy) == ([], [hour(1)], True)
    assert (worker.worker.resume(job), worker.worker.resume(job)) == (True, False)
    assert here.started().scheduled_at == hour(2)


def test_a_local_pause_of_an_unknown_job_suggests_the_right_name(cluster):
    with pytest.raises(NotFound, match="Did you mean 'reports'"):
        cluster.worker(cluster.spy(), name="reports").worker.pause("reprots")


def test_a_slow_def_holds_up_neither_the_runs_claimed_with_it_nor_the_record_of_their_ends(cluster):
    let_go = threading.Event()
    for key in "abcdef":
        cluster.client["job"].once(key=key)
    cluster.worker(lambda run: run.key not in "bf" or let_go.wait())
    wait_until(lambda: len(cluster.client.history("job", status="succeeded")) == 4, "the quick runs' ends")
    let_go.set()
    assert cluster.statuses(6) == ["succeeded"] * 6


@pytest.mark.parametrize("granted", [0, 1])
def test_runs_for_which_the_system_refuses_a_thread_are_handed_back_and_run_later(cluster, monkeypatch, granted):
    start, asked = ThreadPool.start, []

    def refuse_once(pool, errand, future=None):
        if future is None:  # a handler's thread
            asked.append(errand)
            if len(asked) == granted + 1:
                raise RuntimeError("can't start new thread")
        start(pool, errand, future)

    monkeypatch.setattr(ThreadPool, "start", refuse_once)
    for key in "abc":
        cluster.client["job"].once(key=key)
    cluster.worker(spy := cluster.spy())
    assert cluster.statuses(3) == ["succeeded"] * 3
    assert len(asked) > granted + 1 and sorted(run.key for run in spy.runs) == list("abc")
