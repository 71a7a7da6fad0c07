"""A worker makes its next claim while it takes in a long answer."""

import threading
from collections import Counter

import pytest

from tests.support.inprocess import hour
from tests.support.table import Bench
from tests.support.waiting import wait_until
from tickonce import Limit, at
from tickonce.policy.formats import Attempt
from tickonce.worker.claimer import LONG_ANSWER, Claimer

KEYS = [str(number) for number in range(3 * LONG_ANSWER)]


@pytest.fixture
def opening(monkeypatch):
    """Long answers wait to be taken in until it is set."""
    gate, take_in = threading.Event(), Claimer._take_in

    def held_back(self, shares, version, answers, wakes):
        if any(len(answer.claimed.records) >= LONG_ANSWER for answer in answers):
            gate.threads.add(threading.current_thread().name)
            gate.wait()
        take_in(self, shares, version, answers, wakes)

    gate.threads = set()
    monkeypatch.setattr(Claimer, "_take_in", held_back)
    yield gate
    gate.set()


def start_burst(cluster, **options):
    ran, worker = Counter(), cluster.scheduler(batch_size=LONG_ANSWER, concurrency=5000)

    @worker.job("job", **options)
    async def job(run):
        ran[run.key] += 1

    job.schedule_many(dict.fromkeys(KEYS, at(hour(0))))
    return cluster.start(worker), ran


def leased(cluster):
    return cluster.store.held(cluster.namespace, job="job", limit=10_000)


def test_each_tick_runs_once(cluster, opening):
    _, ran = start_burst(cluster)
    wait_until(lambda: len(leased(cluster)) == len(KEYS), "three claims")
    assert not ran
    opening.set()
    assert set(cluster.statuses(len(KEYS))) == {"succeeded"}
    assert ran == Counter(KEYS)


def test_a_shutdown_hands_back_what_is_not_yet_taken_in(cluster, opening):
    worker, ran = start_burst(cluster)
    wait_until(lambda: len(leased(cluster)) == len(KEYS), "three claims")
    (stopping := threading.Thread(target=worker.shutdown)).start()
    wait_until(lambda: worker.core.worker.stopping, "the shutdown to begin")
    opening.set()
    stopping.join()
    assert (ran, leased(cluster), len(cluster.client.schedules("job", limit=10_000))) == ({}, [], len(KEYS))


@pytest.mark.parametrize("options", [{"delivery": "at_most_once"}, {"limit": Limit(running=5000)}])
def test_strict_and_limited_jobs_have_one_claim_at_a_time(cluster, opening, options):
    opening.set()
    start_burst(cluster, **options)
    cluster.ended(len(KEYS))
    assert opening.threads == {"tickonce-claim"}


def test_an_answer_that_comes_in_after_its_own_takeover_cancels_nothing():
    bench = Bench(batch_size=1).declare()
    bench.table.note({"job": 0})
    shares, stale = bench.table.plan()[0], bench._open("job", "preparing", "k", 100, Attempt(0))
    [later] = bench.start(key="k")
    assert not bench.table.is_idle([later])
    bench.table.admit(shares, {"job": [stale]}, {})
    assert (later.phase, later.cancellation) == ("running", None)
