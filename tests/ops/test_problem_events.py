"""`ProblemRaised` and `ProblemCleared` fire once per cluster."""

import logging
import os

import pytest

from tests.support.operations import run_now, switchable, wait_for_problems
from tests.support.waiting import wait_until
from tickonce import ProblemCleared, ProblemRaised, RunFailed, SchedulerError, every
from tickonce.upkeep import announced

PROBLEMS = "tickonce:problems"

DIES_IN_ITS_HOOK = """
import os
from tickonce import ProblemRaised, Scheduler
scheduler = Scheduler(namespace=os.environ["TICKONCE_NAMESPACE"], lease="1s", poll="50ms")
scheduler.job("report")(lambda: 1 / 0).once()
scheduler.on(ProblemRaised)(lambda event: os._exit(9))
scheduler.run()
"""


def listen(source, heard=None):
    heard = [] if heard is None else heard
    source.on(ProblemRaised)(lambda event: heard.append(("raised", event.job, event.problem.kind)))
    source.on(ProblemCleared)(lambda event: heard.append(("cleared", event.job, event.problem.kind)))
    return heard


@pytest.mark.parametrize("store", ["memory", "sqlite", "postgres", "redis"], indirect=True)
def test_once_for_all_replicas_and_tenants(make, store):
    heard, workers = [], [make(store, lease="1h") for _ in range(2)]
    jobs = [switchable(worker, "digest") for worker in workers]
    for worker in workers:
        listen(worker, heard)
        worker.start()
    for tenant in "abc":
        jobs[0].once(key=tenant)
    wait_until(lambda: heard and workers[0].problems()[0].count == 3, "every tenant to fail")
    run_now(workers[0], PROBLEMS)
    assert heard == [("raised", "digest", "failing")]
    for job in jobs:
        job.broken = False
    for run in workers[0].history("digest"):
        workers[0].retry(run.id)
    wait_until(lambda: len(heard) > 1, "the problem to clear")
    run_now(workers[0], PROBLEMS)
    assert heard == [("raised", "digest", "failing"), ("cleared", "digest", "failing")]


def test_a_change_is_announced_ahead_of_the_regular_look(make):
    scheduler = make()
    heard = listen(scheduler)
    job = scheduler.job("late", grace="50ms")(lambda: None)
    scheduler.worker.pause("late")
    scheduler.start()
    scheduler[PROBLEMS].pause()  # which leaves only triggers
    job.once()
    wait_until(lambda: heard == [("raised", "late", "overdue")], "the problem to be raised")
    scheduler.worker.resume("late")
    wait_until(lambda: heard[1:] == [("cleared", "late", "overdue")], "the problem to clear")


def test_a_new_worker_neither_repeats_nor_forgets_what_was_raised(make):
    first, second = make(), make()
    heard = listen(second, listen(first))
    switchable(first, "report")
    switchable(second, "report").broken = False
    with first:
        run_now(first, "report")
        wait_until(lambda: heard, "the problem to be raised")
    second.start()
    run_now(second, PROBLEMS)
    run_now(second, "report")
    wait_until(lambda: len(heard) > 1, "the problem to clear")
    assert heard == [("raised", "report", "failing"), ("cleared", "report", "failing")]


def test_an_event_is_not_lost_with_its_worker(make, spawn, sqlite_url):
    assert spawn("-c", DIES_IN_ITS_HOOK).wait(60) == 9
    survivor = make(sqlite_url)
    switchable(survivor, "report")
    heard = listen(survivor)
    survivor.start()
    assert wait_until(lambda: heard, "the event to be heard") == [("raised", "report", "failing")]


def test_a_failing_hook_is_reported_and_repeats_nothing_to_the_others(make):
    scheduler, errors = make(), []
    switchable(scheduler, "report")
    scheduler.on(ProblemRaised)(lambda event: 1 / 0)
    scheduler.on(SchedulerError)(errors.append)
    heard = listen(scheduler)
    scheduler.start()
    run_now(scheduler, "report")
    assert [run_now(scheduler, PROBLEMS).status for _ in range(2)] == ["succeeded"] * 2
    assert heard == [("raised", "report", "failing")]
    assert "ZeroDivisionError" in wait_until(lambda: errors, "the hook's error")[0].message


def test_a_hook_that_raised_hears_of_the_problem_again_on_any_worker_until_it_returns(make):
    outage, paged = [ConnectionError], []

    def replica():
        switchable(scheduler := make(), "report")

        @scheduler.on(ProblemRaised)
        def page(event):
            if outage:
                raise outage[0]
            paged.append(event.problem.job)

        return scheduler

    with replica() as first:
        run_now(first, "report")
        run_now(first, PROBLEMS)
        run_now(first, PROBLEMS)
    outage.clear()
    with replica() as second:
        run_now(second, PROBLEMS)
        run_now(second, PROBLEMS)
    assert paged == ["report"]


@pytest.mark.parametrize("on_the_job", [False, True])
def test_only_workers_with_a_hook_look_even_if_it_comes_late(make, on_the_job):
    scheduler, heard = make(), []
    job = switchable(scheduler, "report")
    scheduler.on(RunFailed)(lambda event: None)
    scheduler.start()
    run_now(scheduler, "report")
    assert scheduler.jobs([PROBLEMS]) == []

    @(job if on_the_job else scheduler).on(ProblemRaised)
    async def hook(event):
        heard.append(event.problem)

    assert wait_until(lambda: heard, "the late hook to hear") == scheduler.problems()


def test_a_worker_leaves_alone_what_it_has_no_hook_for(make):
    billing, mail = make(), make()
    of_billing, of_mail = listen(switchable(billing, "billing")), listen(switchable(mail, "mail"))
    mail.start()
    mail.worker.pause(PROBLEMS)
    billing.start()
    run_now(mail, "mail")
    run_now(billing, PROBLEMS)
    billing.worker.pause(PROBLEMS)
    mail.worker.resume(PROBLEMS)
    run_now(mail, PROBLEMS)
    assert (of_billing, of_mail) == ([], [("raised", "mail", "failing")])


def test_a_restart_raises_and_clears_nothing_but_lasting_dormancy_does(make, clock):
    watcher, owner = make(lease="1h"), make(lease="1h")
    heard = listen(watcher)
    switchable(owner, "report", every("1d"), grace="10m")
    watcher.start()
    with owner:
        run_now(owner, "report")
        wait_until(lambda: heard, "the failure to be raised")
    run_now(watcher, "tickonce:cleanup")  # notes the dormancy of a job whose worker came and went between heartbeats
    wait_for_problems(watcher, ("report", "dormant"))
    run_now(watcher, PROBLEMS)
    assert heard == [("raised", "report", "failing")]
    clock.jump(700)
    wait_until(lambda: heard[1:] == [("raised", "report", "dormant")], "dormancy to be raised")


def fail_many(scheduler, count):
    async def fail():
        raise RuntimeError("x" * 300)

    for _ in range(count):
        scheduler.job(f"tenant-{os.urandom(16).hex()}")(fail).once()


def test_thousands_of_problems_are_each_raised_once(make, caplog):
    caplog.set_level(logging.CRITICAL, "tickonce")
    scheduler = make(poll=1)
    heard = listen(scheduler)
    fail_many(scheduler, 2000)
    scheduler.start()
    wait_until(lambda: len(scheduler.history(status="failed", limit=2000)) == 2000, "every job to fail")
    assert [run_now(scheduler, PROBLEMS).status for _ in range(2)] == ["succeeded"] * 2
    assert len(heard) == len(set(heard)) == 2000


def test_problems_that_cannot_be_remembered_wait_and_are_logged(make, monkeypatch, caplog):
    monkeypatch.setattr(announced, "MAX_PACKED_BYTES", 400)
    scheduler = make()
    heard = listen(scheduler)
    fail_many(scheduler, 30)
    scheduler.start()
    wait_until(lambda: len(scheduler.problems()) == 30, "every job to fail")
    for _ in range(3):
        run_now(scheduler, PROBLEMS)
    assert 0 < len(set(heard)) == len(heard) < 30
    assert "wait to be announced" in caplog.text
