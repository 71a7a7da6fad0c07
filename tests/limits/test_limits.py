"""`Limit`, in one process. tests/faults/test_limits.py counts real workers' calls from outside."""

import asyncio
import threading
from collections import Counter

import pytest

from tests.support.inprocess import Cluster
from tests.support.started import finished
from tests.support.waiting import wait_until
from tickonce import InvalidValue, Jobs, Limit, Scheduler, at, every
from tickonce.contrib.crontab import read_crontab
from tickonce.diagnosis import why
from tickonce.policy.formats import StoredLimit, Usage
from tickonce.policy.limits import Need, update


def burst(job, count, time):
    job.schedule_many({f"{number:04}": at(time) for number in range(count)})


def test_no_window_has_more_starts_and_those_that_wait_go_oldest_first(app):
    job = app.deploy(limit=Limit(rate="10/1m"))
    for number in range(45):
        job.once(key=str(number), delay=number * 3)
    runs = app.harness.advance("2m")
    assert "for its limit (10/1m)" in why(app.scheduler, "job")
    runs += app.harness.advance("100s")
    assert "for its limit (10/1m)" in app.scheduler.problems()[0].message
    runs += app.harness.advance("80s")
    assert [(run.key, run.attempt) for run in runs] == [(str(number), 1) for number in range(45)]
    gaps = [(later.started_at - run.started_at).total_seconds() for run, later in zip(runs, runs[10:], strict=False)]
    assert 60 <= min(gaps) <= max(gaps) < 61


def test_retries_and_triggers_count_and_waiting_uses_up_no_grace(app):
    job = app.deploy(limit=Limit(rate="1/10m"), retries=1, backoff=0, missed="skip")
    app.failing.add("")
    job.schedule(every("1h"), key="hourly")
    app.advance("55m")
    job.trigger()
    runs = app.advance("30m")
    assert [run.started_at.minute for run in runs] == [55, 5, 15] and runs[-1].status == "succeeded"


def test_a_deploy_may_change_a_limit(app):
    burst(app.deploy(limit=Limit(rate="5/1h", name="crm")), 20, app.harness.now)
    assert len(app.advance("1m")) == 5
    app.deploy(limit=Limit(rate="8/1h", name="crm"))
    assert len(app.advance("1m")) == 3
    app.deploy()
    assert len(app.advance()) == 12


def test_jobs_that_share_a_limit_take_turns_across_workers(make):
    crm, order, running, most = Limit(running=1, name="crm"), [], set(), []

    def call(run):
        running.add(run.id)
        most.append(len(running))
        threading.Event().wait(0.02)
        order.append(run.job)
        running.remove(run.id)

    workers = [make(), make()]
    for worker, names in zip(workers, ("ab", "c"), strict=True):
        for name in names:
            burst(worker.job(name, limit=crm)(call), 10_000, worker.now())
    for worker in workers:
        worker.start()
    wait_until(lambda: len(Counter(order)) == 3 and min(Counter(order).values()) >= 10, "each job to have its turns")
    assert max(most) == 1


@pytest.mark.parametrize("options", [{}, {"delivery": "at_most_once"}])
def test_a_slow_job_has_its_turns_beside_a_brief_one(make, options):
    scheduler, crm, brief_runs, turns = make(), Limit(running=1, name="crm"), [], []

    @scheduler.job("brief", limit=crm)
    def brief(run):
        brief_runs.append(run.key)
        threading.Event().wait(0.03)

    @scheduler.job("slow", limit=crm, **options)
    def slow():
        threading.Event().wait(0.15)
        turns.append(len(brief_runs))

    burst(brief, 10_000, scheduler.now())
    scheduler.start()
    wait_until(lambda: len(brief_runs) > 5, "the brief job to be under way")
    burst(slow, 4, scheduler.now())
    wait_until(lambda: len(turns) == 4, "the slow job's turns")
    assert turns[-1] - turns[0] < 30


def test_a_handler_that_outlasts_its_timeout_keeps_its_permit(make):
    scheduler, gate = make(), threading.Event()
    job = scheduler.job("job", limit=Limit(running=1), timeout="10ms")(lambda run: run.key != "0000" or gate.wait())
    job.once(key="0000")
    scheduler.start()
    finished(scheduler, "job", "timed_out")
    job.once(key="next")
    wait_until(
        lambda: "(1 at once), which the cancelled run" in why(scheduler, "job", "next"),
        "the next to wait",
    )
    assert len(scheduler.history("job")) == 1
    gate.set()
    finished(scheduler, "job", "succeeded")
    wait_until(lambda: scheduler.jobs()[0].limit.in_use == 0, "the permit to go back")


def test_ticks_that_wait_take_no_slot_from_other_jobs(make):
    scheduler, gate = make(threads=4), threading.Event()
    burst(scheduler.job("limited", limit=Limit(running=2))(gate.wait), 100, scheduler.now())
    other = scheduler.job("other")(lambda: None)
    scheduler.start()
    finished(scheduler, "limited", "running", 2)
    other.once()
    finished(scheduler, "other", "succeeded")
    assert len(scheduler.history("limited")) == 2
    gate.set()


@pytest.mark.parametrize(
    ("rate", "same"),
    [("10/s", "10/1s"), ("1,000 / minute", "1000/1m"), ("5 per 2 hours", "5/2h"), ("3/1h30m", "3/1h30m")],
)
def test_spellings_of_a_rate(app, rate, same):
    app.deploy(limit=Limit(rate=rate))
    assert app.scheduler.jobs()[0].limit.rate == same


@pytest.mark.parametrize("rate", ["100", "100/", "0/s", "1.5/s", "1,5/s", "10/fortnight", "10/1ms", "10/60", 10])
def test_a_bad_rate_is_refused(rate):
    with pytest.raises(InvalidValue, match="100/1m"):
        Limit(rate=rate)


@pytest.mark.parametrize("where", [Jobs, Scheduler])
def test_two_limits_under_one_name_are_refused(where):
    jobs = where()
    jobs.job("a", limit=Limit(running=5, name="crm"))(lambda: None)
    with pytest.raises(InvalidValue, match="'a' and 'b' give the limit 'crm' different numbers"):
        jobs.job("b", limit=Limit(running=6, name="crm"))(lambda: None)


def test_a_crontab_line_may_have_a_limit(tmp_path):
    (path := tmp_path / "crontab").write_text("# tickonce: limit=disk running=1 rate=10/1h\n@hourly true\n")
    assert read_crontab(path).entries[0].options["limit"] == Limit(running=1, rate="10/1h", name="disk")


def test_a_def_and_an_async_def_may_share_a_limit(make):
    scheduler, crm = make(), Limit(running=2, name="crm")

    async def on_the_loop():
        await asyncio.sleep(0.002)

    burst(scheduler.job("thread", limit=crm)(lambda: threading.Event().wait(0.002)), 100, scheduler.now())
    burst(scheduler.job("loop", limit=crm)(on_the_loop), 100, scheduler.now())
    scheduler.start()
    wait_until(lambda: sum(bool(run.finished_at) for run in scheduler.history("loop")) == 100, "the coroutines to end")
    assert [run.error for run in scheduler.history("loop", status="failed")] == []


def test_a_worker_that_may_not_claim_leaves_the_permits_to_others(make):
    holder, stalled, last, gate = make(), make(), make(), threading.Event()
    for worker in (holder, stalled, last):
        job = worker.job("job", limit=Limit(running=1))(lambda: gate.wait())
    burst(job, 3, holder.now())
    holder.start()
    finished(holder, "job", "running")
    stalled.start()
    worker = stalled.core.worker
    wait_until(lambda: any(each.blocked_since for each in worker.slots.gates.all()), "the second worker to wait")
    worker.health.delay_claims(600)
    holder.worker.pause()
    gate.set()
    finished(holder, "job", "succeeded")
    holder.shutdown()
    threading.Event().wait(0.6)  # for it to look at the limit again
    last.start()
    finished(last, "job", "succeeded", 3)


def test_two_workers_do_not_pass_a_limit_between_them_while_a_third_waits():
    usage, limit, order = Usage(), StoredLimit("crm", running=2), []
    holders = []
    for now in range(1, 30):
        holders = holders[1:] if len(holders) == 2 else holders  # the oldest run ends, and its worker asks first
        for worker in sorted("abc", key=lambda each: each not in order[-2:-1]):
            under_way = holders.count(worker)
            grant = update(usage, limit, worker, Need(under_way, 0, 9, (worker,), (), ""), 30_000, now)
            holders += [worker] * (grant.permits - under_way)
            order += [worker] * (grant.permits - under_way)
    assert min(map(order.count, "abc")) >= 8


def test_permits_are_renewed_after_the_stores_clock_goes_back():
    cluster = Cluster()
    spy = cluster.spy(blocked=True)
    worker = cluster.worker(spy, lease="4s", limit=Limit(running=1))
    try:
        cluster.client["job"].once()
        run = spy.started()
        cluster.jump(hours=-1)
        [gate] = worker.core.worker.slots.gates.all()
        trusted_until = gate.trusted_until
        wait_until(lambda: gate.trusted_until > trusted_until or run.cancelled, "a renewal")
        assert not run.cancelled
    finally:
        cluster.close()


def test_a_permit_that_lapsed_before_its_run_began_is_not_used():
    usage, limit = Usage(), StoredLimit("crm", running=1)
    assert update(usage, limit, "a", Need(0, 0, 1, ("job",), (), ""), 5000, 0).permits == 1
    assert update(usage, limit, "b", Need(0, 0, 1, ("job",), (), ""), 5000, 6000).permits == 1
    assert update(usage, limit, "a", Need(1, 1, 0, ("job",), (), ""), 5000, 6001).permits == 0


@pytest.mark.parametrize("refusal", ["closed", "full"])
def test_a_token_stays_counted_while_its_worker_waits_to_hear_that_it_is_withdrawn(refusal):
    """The worker's run may start before the answer arrives, and nobody else may get that token meanwhile."""
    usage, limit = Usage(), StoredLimit("crm", starts=1, window=250)
    assert update(usage, limit, "a", Need(0, 0, 1, ("job",), (), ""), 5000, 1000).tokens == 1
    if refusal == "closed":
        usage.closed_until = 1020
    else:  # a start that was counted when its token ran out, and again when its worker reported it
        usage.starts, usage.window = [(760, 1)], 255
    assert update(usage, limit, "a", Need(1, 1, 0, ("job",), (), ""), 5000, 1010).tokens == 0
    asking = Need(0, 0, 1, ("job",), (), "")
    assert update(usage, limit, "b", asking, 5000, 1030).tokens == 0
    update(usage, limit, "a", Need(0, 0, 0, (), (), ""), 5000, 1040)  # it has handed the tick back
    assert update(usage, limit, "b", asking, 5000, 1050).tokens == 1
