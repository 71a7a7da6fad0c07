"""A handler that holds the GIL, and the helper that looks after its worker's claims."""

import logging
import os
import signal
from datetime import timedelta

import httpx
import psutil
import pytest

from chaos.store_clock import StoreClock
from tests.containment.conftest import is_gone
from tests.servers.base import free_port
from tests.servers.redis import RedisServer
from tests.support.started import finished
from tests.support.waiting import wait_until
from tickonce import Scheduler, StoreUnavailable
from tickonce.cluster.namespace import new_op
from tickonce.diagnosis import why
from tickonce.policy.freezes import RENEWED_LEASES, threads_to_keep
from tickonce.stores.contract import Want
from tickonce.stores.sqlite import SQLiteStore
from tickonce.values.times import from_ms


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


def test_with_a_longer_lease_the_watcher_starts_the_helper(hostile):
    stay_once(hostile, 8, 1.3)
    hostile.open("let_go")
    finished(hostile.client, "holds_gil", "succeeded")
    assert hostile.statuses("holds_gil") == ["succeeded"]


def test_one_that_never_lets_go_costs_one_worker_whose_probes_fail(hostile):
    port = free_port()
    frozen = hostile.start(f"tickonce run app.py --health {port}", LEASE=2)
    assert frozen.get(f"http://127.0.0.1:{port}/live").text == "alive\n"
    hostile.client["bystander"].once()
    wait_until(lambda: hostile.notes("bystander"), "a run beside it")
    hostile.client["never_lets_go"].once()
    wait_until(lambda: hostile.notes("never_lets_go"), "the freeze")
    other = hostile.start(LEASE=2)

    wait_until(lambda: f"2 {other.popen.pid}" in hostile.notes("bystander"), "its neighbour to go elsewhere")
    assert hostile.statuses("bystander") == ["lost", "running"]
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
    [helper] = wait_until(psutil.Process(stopped.popen.pid).children, "the helper")
    os.kill(stopped.popen.pid, signal.SIGSTOP)
    hostile.start(LEASE=2)
    wait_until(lambda: hostile.statuses("bystander") == ["lost", "running"], "the takeover")
    stopped.popen.kill()
    wait_until(lambda: is_gone(helper.pid), "the helper to end")


def refuse():
    raise StoreUnavailable("Wrong settings.")


@pytest.mark.parametrize("opener", [None, refuse])
def test_a_worker_says_that_it_has_no_helper_until_it_has_one(tmp_path, caplog, opener):
    store = SQLiteStore(tmp_path / "jobs.db")
    store.opener = lambda: opener
    scheduler = Scheduler(store)
    scheduler.job("job")(lambda: None).once()
    with caplog.at_level(logging.WARNING), scheduler:
        finished(scheduler, "job", "succeeded")
        [(fault, stopped_jobs)] = wait_until(lambda: scheduler.workers()[0].faults, "the fault").items()
        assert "no helper" in fault and stopped_jobs == () and scheduler.worker.healthy
        del store.opener
        wait_until(lambda: scheduler.core.tell_worker() or not scheduler.workers()[0].faults, "a helper")
    store.close()
    assert caplog.text.count("holds the GIL") == 1


@pytest.mark.parametrize(("holders", "kept"), [({1}, {1}), ({2, 3}, {2, 3}), (set(), {1, 2, 3})])
def test_runs_stay_with_a_frozen_worker_if_they_may_hold_the_gil(holders, kept):
    assert threads_to_keep({1, 2, 3}, holders) == kept


@pytest.mark.parametrize("how", ["itself", "to_thread"])
def test_an_endless_call_with_no_timeout_is_never_handed_on(hostile, how):
    hostile.start(LEASE=1.5)
    hostile.client["freezes"].once(args={"how": how})
    wait_until(lambda: hostile.notes("freezes"), "the freeze")
    hostile.start(LEASE=1.5)
    outlast_leases(hostile, "freezes", 1.5, RENEWED_LEASES + 2)
    finished(hostile.client, "beat", "succeeded", since=hostile.client.now())
    assert (hostile.notes("freezes"), hostile.statuses("freezes")) == ([how], ["running"])


def test_a_timeout_that_the_helper_recorded_is_reported_once_the_call_lets_go(hostile):
    hostile.start(LEASE=3)
    hostile.client["holds_gil_too_long"].once()
    finished(hostile.client, "holds_gil_too_long", "timed_out")
    hostile.open("let_go")
    finished(hostile.client, "holds_gil_too_long", "succeeded")
    assert wait_until(lambda: hostile.notes("failed"), "the hook") == ["holds_gil_too_long NoneType"]
    assert hostile.statuses("holds_gil_too_long") == ["timed_out", "succeeded"]


def test_a_success_just_before_a_freeze_is_recorded_during_it_and_reported_after_it(hostile):
    hostile.start(LEASE=3)
    hostile.client["ends_just_before"].once()
    finished(hostile.client, "ends_just_before", "succeeded")
    assert not hostile.notes("succeeded")
    hostile.open("let_go")
    wait_until(lambda: hostile.notes("succeeded"), "the hook")
    assert hostile.statuses("ends_just_before") == ["succeeded"]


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


@pytest.fixture
def store_clock(hostile):
    server = RedisServer()
    clock = StoreClock(server.directory)
    server.popen_options["env"] = os.environ | clock.environment
    with server:
        hostile.use(server.url, "default")
        yield clock


def freeze_beside_an_unstarted_tick(hostile):
    """One claim gets both ticks. The first to start holds the GIL, so the helper hands the other back."""
    job, long_ago = hostile.client["blocks_its_sibling"], hostile.client.now() - timedelta(hours=2)
    for key in "ab":
        job.once(key=key, at=long_ago)
    hostile.start(LEASE=60)
    wait_until(lambda: hostile.notes(job.name), "the freeze")
    wait_until(lambda: hostile.statuses(job.name) == ["running"], "the other tick to be handed back")


def test_a_tick_that_was_handed_back_starts_once_if_the_stores_clock_is_set_back(hostile, store_clock):
    freeze_beside_an_unstarted_tick(hostile)
    before = hostile.client.now() - timedelta(minutes=30)
    store_clock.set(-3_600_000)
    wait_until(lambda: any(each.seen_at < before for each in hostile.client.workers()), "the helper's next heartbeat")
    hostile.open("let_go")
    finished(hostile.client, "blocks_its_sibling", "succeeded")
    store_clock.set(0)  # the other tick is due from the time at which it was handed back
    wait_until(lambda: hostile.statuses("blocks_its_sibling") == ["succeeded"] * 2, "both ticks")
    assert sorted(hostile.notes("blocks_its_sibling")) == ["a", "b"]


def test_a_worker_that_has_thawed_still_starts_ticks_if_the_stores_clock_is_set_back(hostile, store_clock):
    freeze_beside_an_unstarted_tick(hostile)
    hostile.open("let_go")
    wait_until(lambda: hostile.statuses("blocks_its_sibling") == ["succeeded"] * 2, "both ticks")
    store_clock.set(-3_600_000)
    hostile.client["blocks_its_sibling"].once(key="c", at=hostile.client.now() - timedelta(hours=2))
    wait_until(lambda: "c" in hostile.notes("blocks_its_sibling"), "the next tick")


def test_a_started_tick_is_not_handed_back_during_its_takeover_if_the_stores_clock_is_set_back(hostile, store_clock):
    worker, namespace = psutil.Process(hostile.start(LEASE=2).popen.pid), hostile.client.core.namespace
    wait_until(worker.children, "the helper")
    hostile.client["holds_gil"].once()
    wait_until(lambda: hostile.notes("holds_gil"), "the freeze")
    store_clock.set(-3_600_000)

    def leases():
        return namespace.store.held(namespace.name, job="holds_gil", limit=1)

    def take_over():
        """As a worker does that has claimed the record, and has yet to commit."""
        wants, control = [Want(record.lane, 1, record.mark)], namespace.store.lanes(namespace.name).control
        return namespace.store.claim(namespace.name, new_op(), wants, 600_000, control).records

    [record] = wait_until(lambda: [each for each in leases() if each.lease_until < each.claimed_at], "a renewal")
    worker.suspend()
    [taken] = wait_until(take_over, "the lease to run out")
    resumed_at = from_ms(namespace.store.now())
    worker.resume()
    wait_until(lambda: any(each.seen_at > resumed_at for each in hostile.client.workers()), "the helper")
    assert leases() == [taken]


@pytest.mark.parametrize("job", ["waits", "waits_as_command"])
def test_a_run_that_the_helper_has_killed_is_run_again_when_its_worker_thaws(hostile, job):
    worker = psutil.Process(hostile.start(LEASE=2).popen.pid)
    wait_until(worker.children, "the helper")
    hostile.client[job].once()
    [child] = wait_until(lambda: hostile.notes(job), "the run")
    worker.suspend()
    wait_until(lambda: is_gone(child), "its process to be killed")
    worker.resume()
    wait_until(lambda: hostile.statuses(job) != ["running"] and hostile.statuses(job) != ["lost"], "its end")
    assert hostile.statuses(job)[0] == "lost"


def test_a_killed_helper_is_replaced_and_ends_a_stopped_workers_children(hostile):
    worker = psutil.Process(hostile.start(LEASE=2).popen.pid)
    [helper] = wait_until(worker.children, "the helper")
    helper.kill()
    wait_until(lambda: [each for each in worker.children() if each.pid != helper.pid], "another helper")
    hostile.client["waits"].once()
    [child] = wait_until(lambda: hostile.notes("waits"), "the run")
    worker.suspend()
    wait_until(lambda: is_gone(child), "its child to be killed")
