"""Limits seen from outside: real workers call a server that counts, while one thing after another goes wrong.

Only a worker that has to lose its lease gets a short one. The others' last for ever, so a permit that one of them leaks
never comes back, and a slow machine takes none away.
"""

import contextlib
import os
import signal

import pytest

from chaos.cluster import STORES, durable_server
from chaos.journal import true_time
from tests.faults.fleet import FOR_EVER, freeze, on, wait_for_error, wait_for_health, waiting_out, write_lock
from tests.faults.service import Call, Service, most_in_a_window
from tests.support.waiting import wait_until
from tickonce import every

RUNNING, STARTS, WINDOW = 3, 4, 1000
SHARED = {"missed": "all", "limit": {"running": RUNNING, "name": "api"}}
PACED = {"quick_call": {"missed": "all", "limit": {"rate": f"{STARTS}/{WINDOW}ms"}}}
COROUTINES = {"slow_call_async": SHARED, **PACED}
JOBS = {"slow_call": SHARED, **COROUTINES}


class Trial:
    """Each job has a backlog that never ends. The service holds the slow calls open until it is told to answer."""

    def __init__(self, fleet, service):
        self.fleet, self.service = fleet, service

    def begin(self, jobs=JOBS, **options):
        """Start the first worker, and wait until it has all of both limits."""
        for job in jobs.keys() & JOBS.keys():
            schedule = every("10ms"), {"address": self.service.address}
            self.fleet.client[job].schedule_many(dict.fromkeys("abcdefgh", schedule))
        worker = self.fleet.start(jobs, worker_id="first", **options)
        self.service.wait_for_open(RUNNING)
        self.wait_for_the_full_rate()
        return worker

    def add_workers(self, jobs=JOBS, **options):
        workers = [self.fleet.spawn(jobs, worker_id=name, **options) for name in ("second", "third")]
        return [wait_for_health(worker) for worker in workers]

    def callers(self):
        return {call.worker for call in self.service.open_calls()}

    def most_starts(self, since=0):
        calls = [call for call in self.service.calls if call.job in PACED and call.claimed_at >= since]
        return most_in_a_window(calls, WINDOW)

    def wait_for_the_full_rate(self):
        now = true_time()
        wait_until(lambda: self.most_starts(now) >= STARTS, "the rate to be reached")

    def let_calls_pass(self):
        self.service.answer()
        enough = self._slow_calls() + 5 * RUNNING
        wait_until(lambda: self._slow_calls() >= enough, "more calls")

    def _slow_calls(self):
        return sum(call.job not in PACED for call in self.service.calls)

    def end(self):
        """Both limits are reached again, and neither was ever passed."""
        self.let_calls_pass()
        self.service.hold()
        self.wait_for_the_full_rate()
        wait_until(lambda: len(self.service.open_calls()) >= RUNNING, "every permit to be used")
        assert (self.service.most_open, self.most_starts()) == (RUNNING, STARTS)


@pytest.fixture
def service():
    with Service() as service:
        yield service


@pytest.fixture
def trial(fleet, service):
    return Trial(fleet, service)


def test_a_killed_workers_share_comes_back(trial, fleet, service):
    victim = trial.begin(lease=fleet.short_lease)
    trial.add_workers()
    assert trial.callers() == {"first"}
    victim.kill()
    service.wait_for_open(RUNNING)
    trial.end()


def test_a_stopped_workers_share_comes_back_and_it_has_none_when_it_wakes(trial, fleet, service):
    sleeper = trial.begin(lease=fleet.short_lease)
    trial.add_workers()
    freeze(sleeper, fleet.url)
    service.write_off("first")
    service.wait_for_open(RUNNING)
    trial.wait_for_the_full_rate()

    sleeper.send(signal.SIGCONT)
    wait_for_health(sleeper)
    trial.wait_for_the_full_rate()
    assert "first" not in trial.callers()
    trial.end()


def test_calls_stay_counted_while_a_neighbour_holds_the_gil(trial, fleet, service):
    trial.begin({**JOBS, "holds_the_gil": {}}, lease=fleet.short_lease)
    trial.add_workers()
    calls = service.open_calls()
    os.mkfifo(pipe := fleet.directory / "pipe")
    fleet.client["holds_the_gil"].once(args={"pipe": str(pipe)})
    fleet.wait_for("holds_the_gil")
    with contextlib.ExitStack() as gil_is_held:
        with write_lock(fleet.url):  # or the worker might freeze with that lock, and stop every other
            gil_is_held.enter_context(pipe.open("rb")).read(1)
        with waiting_out(2 * fleet.short_lease):
            trial.wait_for_the_full_rate()
    fleet.wait_for_success("holds_the_gil")
    assert service.open_calls() == calls
    trial.end()


@pytest.mark.parametrize("jobs", [COROUTINES, {"slow_call": SHARED, **PACED}], ids=["coroutines", "threads"])
def test_a_worker_that_shuts_down_gives_its_share_back(trial, service, jobs):
    leaver = trial.begin(jobs)
    trial.add_workers(jobs)
    leaver.send(signal.SIGTERM)
    leaver.wait()
    service.wait_for_open(RUNNING)
    trial.end()


@on("redis")
def test_a_share_is_kept_while_an_exit_waits_for_a_hook(trial, service):
    jobs = {"slow_call": SHARED, **PACED}
    leaver = trial.begin(jobs, main="run_with_a_hook_that_hangs")
    trial.add_workers(jobs)
    leaver.send(signal.SIGTERM)
    leaver.wait()
    service.wait_for_open(RUNNING)
    assert service.most_open == RUNNING


@pytest.fixture(params=STORES)
def outage(request, fleet_on, service, tmp_path):
    """Gives a trial, and a context manager in which its server has crashed, or its SQLite file is locked."""

    @contextlib.contextmanager
    def crashed():
        server.kill()
        yield
        server.start()

    with contextlib.ExitStack() as stack:
        server = None if request.param == "sqlite" else stack.enter_context(durable_server(request.param))
        fleet = stack.enter_context(fleet_on(server.url if server else f"sqlite:///{tmp_path / 'tickonce.db'}"))
        yield Trial(fleet, service), crashed if server else lambda: write_lock(fleet.url)


def test_limits_are_kept_through_a_restart_of_the_store(outage, service):
    trial, store_is_out = outage
    trial.begin(lease=FOR_EVER)
    trial.add_workers()
    calls = service.open_calls()
    with store_is_out(), waiting_out(WINDOW / 1000):
        pass
    trial.wait_for_the_full_rate()
    assert service.open_calls() == calls

    trial.let_calls_pass()
    with store_is_out():  # this time while permits change hands
        service.wait_for_open(0)
    trial.end()


def test_calls_are_cancelled_when_an_outage_outlasts_their_permits(outage, service):
    trial, store_is_out = outage
    trial.begin(COROUTINES, lease=trial.fleet.short_lease)
    trial.add_workers(COROUTINES)
    with store_is_out(), waiting_out(trial.fleet.short_lease):
        service.wait_for_open(0)
    service.wait_for_open(RUNNING)
    trial.end()


@on("postgres", "mysql", "redis", "mongodb")
def test_lost_replies_leak_nothing(trial, fleet, proxy):
    workers = [trial.begin(url=proxy.reroute(fleet.url)), *trial.add_workers(url=proxy.reroute(fleet.url))]
    trial.let_calls_pass()
    # Writes to each limit's record, a claim, and the end of a run.
    for number, words in enumerate([b"permits", b"tokens_until", b"limited_since", b"succeeded"] * 2, 1):
        proxy.drop_next_reply(words)
        wait_until(lambda: proxy.dropped_replies == number, "the reply to be dropped")  # noqa: B023

    proxy.delay(0.5)  # and now for so long that the workers give up asking what became of their writes
    with waiting_out(0.4):
        pass
    proxy.cut(refuse=True)
    for worker in workers:
        wait_for_error(worker, "share a limit")
    proxy.heal()
    trial.end()


def test_only_starts_that_must_share_a_window_are_counted():
    def most(*spans):
        return most_in_a_window([Call("", "", *span) for span in spans], 1000)

    assert most((0, 1), (600, 601), (1100, 1101), (1500, 1599)) == 3
    assert most((0, 900), (1000, 1001)) == 1
