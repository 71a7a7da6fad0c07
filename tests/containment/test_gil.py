"""A handler that holds the GIL, and the helper that looks after its worker's claims."""

import logging
import os
import signal

import httpx
import psutil
import pytest

from tests.containment.conftest import is_gone
from tests.servers.base import free_port
from tests.support.started import finished
from tests.support.waiting import wait_until
from tickonce import Scheduler
from tickonce.diagnosis import why
from tickonce.policy.freezes import Frozen, verdicts
from tickonce.stores.sqlite import SQLiteStore


def outlast_leases(hostile, job, lease, count):
    [run] = hostile.client.history(job, status="running")
    wait_until(lambda: (hostile.client.now() - run.started_at).total_seconds() > count * lease, f"{count} leases")


def stay_once(hostile, lease, leases):
    hostile.start(LEASE=lease)
    hostile.client["bystander"].once()
    wait_until(lambda: hostile.notes("bystander"), "a run beside it")
    hostile.client["holds_gil"].once()
    wait_until(lambda: hostile.notes("holds_gil"), "the freeze")
    hostile.start(LEASE=lease)
    outlast_leases(hostile, "holds_gil", lease, leases)


def test_it_and_its_neighbour_run_once(hostile, store_url, namespace):
    hostile.use(store_url, namespace)
    stay_once(hostile, 4 if store_url.startswith("mongodb") else 3, 3)
    [stuck] = wait_until(lambda: [p for p in hostile.client.problems() if p.job == "holds_gil"], "the problem")
    assert stuck.kind == "stuck" and "holds the GIL" in why(hostile.client, "holds_gil")
    hostile.open("let_go")
    hostile.open("go_on")
    for job in ("holds_gil", "bystander"):
        finished(hostile.client, job, "succeeded")
        assert hostile.statuses(job) == ["succeeded"]
    assert hostile.notes("holds_gil") == ["began", "ended"]


def test_with_a_longer_lease_the_watcher_starts_the_stand_in(hostile):
    stay_once(hostile, 8, 1.3)
    hostile.open("let_go")
    finished(hostile.client, "holds_gil", "succeeded")
    assert hostile.statuses("holds_gil") == ["succeeded"]


def test_one_that_never_lets_go_costs_one_worker_whose_probes_fail(hostile):
    port = free_port()
    frozen = hostile.start(f"tickonce run app.py --health {port}", LEASE=3)
    assert frozen.get(f"http://127.0.0.1:{port}/live").text == "alive\n"
    hostile.client["bystander"].once()
    wait_until(lambda: hostile.notes("bystander"), "a run beside it")
    hostile.client["never_lets_go"].once()
    wait_until(lambda: hostile.notes("never_lets_go"), "the freeze")
    other = hostile.start(LEASE=3)

    wait_until(lambda: f"2 {other.popen.pid}" in hostile.notes("bystander"), "its neighbour to go elsewhere")
    assert hostile.statuses("bystander") == ["interrupted", "running"]
    [problem] = wait_until(hostile.client.problems, "a problem, since its retry waits")
    assert (problem.job, problem.kind, hostile.statuses("never_lets_go")) == ("never_lets_go", "stuck", ["timed_out"])
    finished(hostile.client, "beat", "succeeded", since=hostile.client.now())
    with pytest.raises(httpx.TimeoutException):
        httpx.get(f"http://127.0.0.1:{port}/live", timeout=1, trust_env=False)

    frozen.kill()
    wait_until(lambda: len(hostile.notes("never_lets_go")) == 2, "the retry, once the frozen worker is gone")


def test_a_worker_that_is_stopped_is_taken_over_and_its_helper_ends_with_it(hostile):
    stopped = hostile.start(LEASE=2)
    hostile.client["bystander"].once()
    wait_until(lambda: hostile.notes("bystander"), "the run")
    [helper] = psutil.Process(stopped.popen.pid).children()
    os.kill(stopped.popen.pid, signal.SIGSTOP)
    hostile.start(LEASE=2)
    wait_until(lambda: hostile.statuses("bystander") == ["lost", "running"], "the takeover")
    stopped.popen.kill()
    wait_until(lambda: is_gone(helper.pid), "the helper to end")


def test_a_store_that_no_helper_can_open_is_mentioned_once(tmp_path, caplog):
    class Custom(SQLiteStore):
        def opener(self):
            return None

    scheduler = Scheduler(Custom(tmp_path / "jobs.db"))
    scheduler.job("job")(lambda: None).once()
    with caplog.at_level(logging.WARNING), scheduler:
        finished(scheduler, "job", "succeeded")
    scheduler.store.close()
    assert caplog.text.count("holds the GIL") == 1


def run(started_at=0, timeout=None, *, state="running", holder=False, **more):
    return Frozen(started_at, timeout, state, holder, **more)


@pytest.mark.parametrize(
    ("runs", "frozen_for", "expected"),
    [
        ([run(holder=True), run(), run(state="succeeded")], 9, [None, None, "succeeded"]),
        ([run(holder=True), run(), run(state="ended")], 10, [None, "interrupted", "interrupted"]),
        ([run(holder=True), run(timeout=5)], 1, [None, None]),
        ([run(timeout=5, holder=True), run(), run(state="ended", timeout=5)], 1, ["timed_out", *["interrupted"] * 2]),
        ([run(timeout=5, holder=True), run(at_most_once=True), run(is_apart=True)], 1, ["timed_out", None, None]),
        ([run(0, holder=True), run(1, 5, holder=True)], 1, [None, "timed_out"]),
        ([run(0, 5, holder=True), run(1, holder=True)], 1, ["timed_out", None]),
        ([run(0), run(1), run(2, is_apart=True)], 10, ["interrupted", None, "interrupted"]),
    ],
)
def test_verdicts(runs, frozen_for, expected):
    assert verdicts(runs, frozen_for, lease=1, now=100, is_alone=False) == expected
    assert "interrupted" not in verdicts(runs, frozen_for, lease=1, now=100, is_alone=True)


@pytest.mark.parametrize("how", ["itself", "to_thread", "late", "loop"])
def test_a_job_that_has_frozen_or_blocked_a_worker_starts_on_no_other(hostile, how):
    job = hostile.client["spreads_late" if how == "late" else "spreads"]
    first = hostile.start(LEASE=3)
    job.once(args={"how": how})
    wait_until(lambda: hostile.notes("spreads"), "the first run")
    hostile.start(LEASE=3)
    wait_until(lambda: "is not started here" in str([w.faults for w in hostile.client.workers()]), "the bar")
    job.once(args={"how": "fine"})
    finished(hostile.client, "beat", "succeeded", 5, since=hostile.client.now())
    assert hostile.notes("spreads") == [how]
    finished(hostile.client, job.name, "timed_out")
    first.kill()
    wait_until(lambda: hostile.notes("spreads") == [how, "fine"], "the job to go on")


def test_runs_that_end_in_time_during_a_freeze_keep_their_results(hostile):
    hostile.start(LEASE=3)
    hostile.client["ends_in_time"].once()
    wait_until(lambda: hostile.notes("ends_in_time"), "the command")
    hostile.client["holds_gil"].once()
    wait_until(lambda: hostile.notes("holds_gil"), "the freeze")
    hostile.open("go_on")
    outlast_leases(hostile, "ends_in_time", 3, 2)
    hostile.open("let_go")
    assert finished(hostile.client, "ends_in_time", ["succeeded", "timed_out"])[0].status == "succeeded"


def test_a_killed_helper_is_replaced_and_ends_a_stopped_workers_children(hostile):
    worker = psutil.Process(hostile.start(LEASE=2).popen.pid)
    [helper] = worker.children()
    helper.kill()
    wait_until(lambda: [each for each in worker.children() if each.pid != helper.pid], "another helper")
    hostile.client["waits"].once()
    [child] = wait_until(lambda: hostile.notes("waits"), "the run")
    worker.suspend()
    wait_until(lambda: is_gone(child), "its child to be killed")
