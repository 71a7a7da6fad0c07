import re
import signal
import threading
from datetime import UTC, datetime, timedelta

import pytest

from tests.support.cli_jobs import fail, hang, reach, start, succeed
from tests.support.waiting import wait_until
from tickonce import NotFound, every
from tickonce.diagnosis import why
from tickonce.stores import Change


def says(scheduler, pattern, job="job", key=""):
    """The sentence comes to match, as heartbeats arrive."""
    heard = []

    def matches():
        heard[:] = [why(scheduler, job, key)]
        return re.fullmatch(pattern, heard[0])

    wait_until(matches, heard, timeout=30)


def test_a_healthy_job(scheduler):
    job = scheduler.job("job", every("2h"))(succeed)
    says(scheduler, r"It is declared in code, but no worker has started with it on this store\.")
    start(scheduler)
    says(scheduler, r"It runs next in 1h 59m\.")
    reach(scheduler, job.trigger(), "succeeded")
    says(scheduler, r"It runs next in 1h 59m; its last run succeeded (just now|.* ago)\.")


def test_a_job_with_only_keys(scheduler):
    job = scheduler.job("job")(succeed)
    start(scheduler)
    says(scheduler, r"It has nothing scheduled\.")
    job.schedule_many({"acme": every("2h"), "zenith": every("5h")})
    says(scheduler, r"It has a schedule for each key, and the earliest runs next in 1h 59m\.")
    says(scheduler, r"It runs next in 4h 59m\.", key="zenith")
    says(scheduler, r"It has no schedule with that key\.", key="acne")
    job.once(key="welcome")
    says(scheduler, r"It has nothing more scheduled; its last run succeeded .*", key="welcome")


def test_an_unknown_job_gets_a_suggestion(scheduler):
    scheduler["reports"].once(delay="1h")
    with pytest.raises(NotFound, match="Did you mean 'reports'"):
        why(scheduler, "report")


def test_pauses(scheduler):
    job = scheduler.job("job")(succeed)
    job.schedule_many({"acme": every("2h"), "zenith": every("5h")})
    start(scheduler)
    job.pause("acme", reason="unpaid.")
    says(scheduler, r"It was paused .*: unpaid\.", key="acme")
    says(scheduler, r"It runs next .*", key="zenith")
    scheduler.pause_all(reason="moving house")
    says(scheduler, r"It was paused .*: moving house\.", key="zenith")
    says(scheduler, r"It was paused .*: moving house\.")


def test_each_way_to_have_no_worker(make_scheduler):
    client, other, excluding = make_scheduler(), make_scheduler(), make_scheduler()
    client["job"].once(at=datetime.now(UTC) - timedelta(hours=3, seconds=5), key="late")
    says(client, r"It cannot run, because no worker is alive, and a tick fell due 3h ago\.", key="late")
    start(other)
    says(client, r"It cannot run, because no live worker has its code\.")
    excluding.job("job")(succeed)
    start(excluding, exclude="job")
    says(client, r"Key 'late' cannot run, because each live worker .* without it \(only or exclude\)\.")
    pausing = make_scheduler()
    pausing.job("job")(succeed)
    pausing.worker.pause("job")
    start(pausing)
    says(client, r"It cannot run, because each worker that has it has paused it locally .*", key="late")


@pytest.mark.parametrize("limit", ["concurrency", "threads", "max_per_worker"])
def test_full_workers(make_scheduler, limit):
    scheduler = make_scheduler(worker_id="w1", **({} if limit == "max_per_worker" else {limit: 1}))
    let_go = threading.Event()
    job = scheduler.job("job", max_per_worker=1 if limit == "max_per_worker" else None)(lambda: let_go.wait(60))
    start(scheduler)
    job.once(key="first")
    says(scheduler, r"It has been running on worker w1 for .*s\.", key="first")
    job.once(key="second")
    says(scheduler, rf"It waits because each worker that has it is full \({limit}=1\)\.", key="second")
    let_go.set()


def test_a_tick_that_waits_for_the_run_before(scheduler):
    scheduler.job("job", every("50ms"))(hang)
    start(scheduler)
    says(scheduler, r"It has been running on worker w1 for .*, and its next tick waits for that run\.")


def test_many_runs(scheduler):
    job = scheduler.job("job")(hang)
    start(scheduler)
    job.once()
    job.once()
    says(scheduler, r"It has 2 runs under way\.")


@pytest.mark.parametrize(
    ("options", "pattern"),
    [
        ({"retries": 1, "backoff": ["1h"]}, r"It is backing off after a failed run, and tries again in 59m.*\."),
        ({}, r"It runs next in .*, but its last tick ended badly: ValueError: out of paper\."),
        ({"on_failure": "hold"}, r"It is held until someone retries or dismisses it, .*: ValueError: out of paper\."),
    ],
)
def test_failures(scheduler, options, pattern):
    job = scheduler.job("job", every("1d"), **options)(fail)
    start(scheduler)
    job.backfill(scheduler.now() - timedelta(hours=36), scheduler.now() - timedelta(hours=12))
    says(scheduler, pattern)


def test_with_no_key_it_speaks_of_the_keys_in_trouble(scheduler):
    job = scheduler.job("job", every("1d"))(fail)
    start(scheduler)
    job.once(key="acme")
    says(scheduler, r"Key 'acme' has nothing more scheduled; its last run failed .*: ValueError: out of paper\.")
    job.once(key="zenith")
    says(scheduler, r"Key '\w+', among 2 ticks with this problem, .*: ValueError: out of paper\.")


def test_an_unreadable_record(scheduler):
    scheduler["job"].once(delay="1h", key="acme")
    (record,) = scheduler.store.read("default", [("job", "acme")])
    scheduler.store.commit(
        "default", "damage", [Change("job", "acme", record.version, "{", record.lane, record.due_at)]
    )
    says(scheduler, r"It cannot run, because its stored record is unreadable: .*", key="acme")


def test_a_run_whose_worker_died(scheduler, spawn, tmp_path):
    (tmp_path / "app.py").write_text(
        "import time, tickonce\n"
        "scheduler = tickonce.Scheduler(worker_id='doomed', lease=1)\n"
        "scheduler.job('job', tickonce.every('50ms'), timeout='1h')(lambda: time.sleep(600))\n"
    )
    worker = spawn("run", "app")
    wait_until(lambda: scheduler.history(status="running"), "a run")
    worker.end(signal.SIGKILL)
    says(scheduler, r"It was cut off when worker doomed stopped answering, and cannot run, because no worker is .*")
