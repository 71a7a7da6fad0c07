"""One job hangs, blocks, floods or kills, and the others go on."""

import asyncio
import gc
import logging
import threading
import weakref
from functools import partial

import pytest

from tests.support.started import finished
from tests.support.table import Bench
from tests.support.waiting import wait_until
from tickonce import RunFailed, at, every
from tickonce.cluster import delivery
from tickonce.diagnosis import why
from tickonce.policy.shares import fair_share
from tickonce.policy.suspects import Death, has_other_cause
from tickonce.worker import reporter, table, vitals


@pytest.fixture
def gate():
    gate = threading.Event()
    yield gate
    gate.set()


def burst(scheduler, job, count, args=None):
    job.schedule_many(dict.fromkeys(map(str, range(count)), (at(scheduler.now()), args or {})))


@pytest.mark.parametrize("is_async", [False, True])
def test_hung_keys_leave_slots_for_other_jobs(make, gate, is_async):
    scheduler = make()
    burst(scheduler, scheduler.job("hangs")(asyncio.Event().wait if is_async else lambda: gate.wait()), 150)
    other = scheduler.job("other")(lambda: None)
    scheduler.start()
    finished(scheduler, "hangs", "running", 75 if is_async else 12)
    other.once()
    finished(scheduler, "other", "succeeded")
    assert "less what is kept for other jobs" in why(scheduler, "hangs", "99")


def test_each_hung_job_leaves_room_for_the_next():
    free, shares = 16, []
    for _ in range(4):
        shares.append(fair_share(16, free, 0))
        free -= shares[-1]
        assert fair_share(16, free, shares[-1]) == 0
    assert shares == [12, 2, 1, 1]
    assert Bench().declare("alone").plan() == {"alone": (16, 0)}
    assert Bench().declare("a", max_per_worker=16).declare("b").plan("a") == {"a": (16, 0)}


def test_a_slot_that_comes_free_goes_to_the_job_that_has_fewest():
    bench = Bench(threads=4).declare("slow", max_per_worker=4).declare("quick")
    first, *_ = bench.start(4, "slow")
    assert bench.plan("slow", "quick") == {}
    bench.end(first)
    for _ in range(3):
        assert bench.plan("slow", "quick") == {"quick": (1, 0)}


def test_steps_that_are_slow_to_deliver_hold_up_no_other_commit(make, gate, monkeypatch):
    deliver, reached = delivery.deliver, threading.Event()
    monkeypatch.setattr(
        delivery, "deliver", lambda *args, **options: (reached.set(), gate.wait(), deliver(*args, **options))[-1]
    )
    scheduler = make()
    first, other = (scheduler.job(name)(lambda: None) for name in ("first", "other"))
    scheduler.job("second", after=first)(lambda: None)
    scheduler.start()
    first.once()
    wait_until(reached.is_set, "the delivery")
    other.once()
    finished(scheduler, "other", "succeeded")
    gate.set()
    finished(scheduler, "second", "succeeded")


def test_handlers_that_outlast_their_timeouts_stop_their_job_and_at_last_the_worker(make, gate, monkeypatch):
    monkeypatch.setitem(table.WIND_DOWN, "thread", 0)
    monkeypatch.setattr(vitals, "MOST_LEFT_BEHIND", 3)
    monkeypatch.setattr(vitals, "MOST_RUNAWAYS", 6)
    scheduler = make()
    first, second = (scheduler.job(name, timeout="10ms", grace="1ms", max_per_worker=1)(gate.wait) for name in "ab")
    other = scheduler.job("other")(lambda: None)
    burst(scheduler, first, 20)
    scheduler.start()
    wait_until(lambda: any("starts no more" in each.message for each in scheduler.problems()), "the problem")
    other.once()
    finished(scheduler, "other", "succeeded")
    assert scheduler.worker.healthy and len(scheduler.history("a")) < 6
    burst(scheduler, second, 20)
    wait_until(lambda: not scheduler.worker.healthy, "the worker to be used up")
    gate.set()
    wait_until(lambda: scheduler.worker.healthy and not scheduler.schedules(), "it to recover")


def test_a_blocked_loop_leaves_coroutines_to_other_workers_and_goes_on_with_threads(hostile):
    blocked = hostile.start()
    hostile.client["blocks_loop"].once()
    wait_until(lambda: hostile.notes("blocks_loop"), "the block")
    hostile.client["bystander"].once()
    wait_until(lambda: "its event loop is blocked" in why(hostile.client, "bystander"), "the fault")
    assert "its event loop is blocked" in hostile.project.run("tickonce workers")
    finished(hostile.client, "beat", "succeeded", since=hostile.client.now())
    other = hostile.start()
    assert wait_until(lambda: hostile.notes("bystander"), "the run") == [f"1 {other.popen.pid}"]
    hostile.open("let_go")
    blocked.until(lambda: not any(worker.faults for worker in hostile.client.workers()), "the fault to end")


def test_a_log_handler_that_hangs_stops_no_job(make, gate, monkeypatch):
    threads = set()

    class Slow(logging.Handler):
        def emit(self, record):
            threads.add(threading.current_thread().name)
            gate.wait()

    monkeypatch.setattr(reporter.logger, "handlers", [Slow(logging.WARNING)])
    scheduler = make()
    burst(scheduler, scheduler.job("fails")(lambda: 1 / 0), 100)
    scheduler.job("beat", every("20ms"))(lambda: None)
    scheduler.start()
    finished(scheduler, "fails", "failed", 100)
    finished(scheduler, "beat", "succeeded", since=scheduler.now())
    assert threads == {"tickonce-logs"}


def test_a_log_handler_that_another_job_has_hung_delays_no_start(make, gate, monkeypatch, caplog):
    class Hangs(logging.Handler):
        def emit(self, record):
            if record.name == "app":
                gate.wait()

    caplog.set_level(logging.INFO)
    monkeypatch.setattr(logging.root, "handlers", [Hangs()])
    scheduler = make()
    scheduler.job("logs")(lambda: logging.getLogger("app").info("slowly")).once()
    scheduler.job("beat", every("20ms"))(lambda: None)
    scheduler.start()
    finished(scheduler, "logs", "running")
    finished(scheduler, "beat", "succeeded", 5, since=scheduler.now())


def test_one_jobs_hung_calls_to_threads_starve_no_other(make, gate):
    scheduler = make()
    burst(scheduler, scheduler.job("hangs", timeout="10ms")(partial(asyncio.to_thread, gate.wait)), 50)
    other = scheduler.job("other")(partial(asyncio.to_thread, int))
    scheduler.start()
    finished(scheduler, "hangs", "timed_out", 50)
    other.once()
    finished(scheduler, "other", "succeeded")


class Document:
    pass


@pytest.mark.parametrize("is_async", [False, True])
def test_failed_handlers_locals_are_few_while_a_hook_lags_and_none_afterwards(make, gate, monkeypatch, is_async):
    monkeypatch.setattr(reporter.logger, "disabled", True)  # pytest keeps the records
    scheduler, alive = make(), weakref.WeakSet()
    scheduler.on(RunFailed)(lambda event: gate.wait())
    scheduler.around(provides=())(lambda: (yield))

    def upload():
        alive.add(document := Document())  # noqa: F841
        raise ConnectionError

    async def upload_async():
        upload()

    burst(scheduler, scheduler.job("upload")(upload_async if is_async else upload), 300)
    gc.disable()
    try:
        scheduler.start()
        assert "in upload" in finished(scheduler, "upload", "failed", 300, limit=300)[0].error
        assert len(alive) <= reporter.MOST_TRACEBACKS + 16
        gate.set()
        wait_until(lambda: not alive, "the locals to be freed")
    finally:
        gc.enable()


def test_large_records_are_claimed_in_small_portions_also_among_quick_ones(make, monkeypatch):
    scheduler, portions = make(), []

    @scheduler.job("mail")
    async def mail(html=""): ...

    def claim(*args, real=scheduler.store.claim, **options):
        claimed = real(*args, **options)
        portions.append(sum(len(record.body) for record in claimed.records))
        return claimed

    monkeypatch.setattr(scheduler.store, "claim", claim)
    for _ in range(300):
        mail.once()
    burst(scheduler, mail, 200, {"html": "x" * 100_000})
    scheduler.start()
    finished(scheduler, "mail", "succeeded", 500, limit=500)
    assert max(portions) < 2_000_000


def test_a_jobs_large_claims_are_bounded_in_bytes():
    bench = Bench(concurrency=1000).declare(is_async=True)
    claims = [claim for _ in range(20) for claim in bench.start(10, size=250_000)]
    assert len(claims) == 130
    for claim in claims[:10]:
        bench.end(claim)
    assert bench.table.committed([], claims[:10], {}).wake_claimer and bench.plan()


def test_ticks_that_kill_workers_one_after_another_fail_no_other(hostile):
    client = hostile.client
    client["bystander"].once(key="innocent")
    while hostile.statuses("bystander").count("lost") < 6:
        worker = hostile.project.start("python app.py", LEASE="1", ONLY="bystander kills_worker")
        attempts = len(hostile.notes("bystander"))
        wait_until(lambda: hostile.notes("bystander")[attempts:] or worker.popen.poll(), "a start or a death")  # noqa: B023
        if worker.popen.poll() is None:
            client["kills_worker"].once()
        assert worker.popen.wait(120) == 137
        assert "failed" not in hostile.statuses("bystander")


@pytest.mark.parametrize(
    ("others", "expected"),
    [
        ([], False),
        ([Death("b", 1, "w1", 5)], False),
        ([Death("b", 1, "w1", 5), Death("b", 2, "w2", 20)], True),
        ([Death("b", 1, "w1", 5), Death("c", 2, "w2", 20)], False),
        ([Death("b", 3, "w1", 5)], True),
        ([Death("b", 3, "w1", 15)], False),
    ],
)
def test_a_companion_that_has_died_twice_may_be_the_cause(others, expected):
    own = Death("a", 5, "w1", 0)
    assert has_other_cause(own, 10, [own, *others]) == expected


def test_suspicion_wears_off_and_waiting_is_overdue(make, gate):
    from tickonce.policy.draft import Draft
    from tickonce.policy.formats import Attempt
    from tickonce.policy.records import Schedule

    def suspects(job, count):
        queued = Schedule(queue=(Attempt(1, cause="takeover", number=4, crashes=2, not_before=1),))
        scheduler.store.commit("default", job, [Draft(job, str(key), queued).change(1) for key in range(count)])

    scheduler = make(lease="1h")
    scheduler.job("waits")(lambda: gate.wait())
    suspects("waits", 20)
    scheduler.start()
    wait_until(lambda: [(each.kind, each.count) for each in scheduler.problems()] == [("overdue", 19)], "the problem")

    scheduler = make(lease="500ms")
    scheduler.job("wears_off")(asyncio.Event().wait)
    suspects("wears_off", 8)
    scheduler.start()
    finished(scheduler, "wears_off", "running", 8)


EXITS = """
import asyncio, signal, sys, time, tickonce
scheduler = tickonce.Scheduler()

@scheduler.job("job")
async def job(run):
    if run.key == "own":
        sys.exit(1)
    print("Inside", flush=True)
    time.sleep(600)

async def main():
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    async with scheduler:
        await asyncio.Event().wait()

try:
    asyncio.run(main())
except KeyboardInterrupt:
    sys.exit(7)
"""


def test_a_coroutines_exit_fails_only_its_run_and_an_interrupt_ends_the_app(hostile):
    hostile.project.append("exits.py", EXITS)
    worker, job = hostile.start("python exits.py"), hostile.client["job"]
    job.once(key="own")
    finished(hostile.client, "job", "failed")
    job.once(key="k")
    worker.until(lambda: "Inside" in worker.log, "the handler")
    assert worker.stop() == 7
    assert hostile.statuses("job") == ["failed", "interrupted"] and job.get("k").queued


def test_what_a_command_leaves_in_the_background_may_go_on_printing(make, tmp_path):
    script = "(while [ ! -e go ]; do sleep 0.02; done; echo late; echo later; touch done) &"
    scheduler = make()
    scheduler.command("job", ["sh", "-c", script], cwd=tmp_path).once()
    scheduler.start()
    finished(scheduler, "job", "succeeded")
    (tmp_path / "go").touch()
    wait_until((tmp_path / "done").exists, "the background process")


def test_a_timers_call_can_have_a_timeout(make):
    scheduler = make()
    scheduler.set_interval(asyncio.Event().wait, "0s", "poll", timeout="10ms")
    scheduler.set_immediate(asyncio.Event().wait, "once", timeout="10ms")
    scheduler.start()
    finished(scheduler, "poll", "timed_out", 2)
    finished(scheduler, "once", "timed_out")
