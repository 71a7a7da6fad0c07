"""Whatever takes several writes is cut before each of them in turn, and must end as if it had not been.

A case is a generator. It sets the scene and yields what is to be cut. After the recovery, it asserts the outcome.
"""

import sqlite3
from collections import Counter
from contextlib import closing, suppress
from itertools import count
from typing import NamedTuple

import pytest

from tests.limits.chain import JOBS, KEY, Killed, Killer, day, run_id
from tickonce import Scheduler, daily
from tickonce.cli import main
from tickonce.cluster import delivery
from tickonce.policy import steps
from tickonce.stores import open_store

OVERLAPPING = {"invoice": {"overlap": True}}
KEEPING_FAILURES = {"invoice": {"missed": "all"}}

CASES = []


@pytest.fixture(autouse=True)
def a_step_holds_two_ticks(monkeypatch):
    """A few ticks are then enough for some to wait in their letters."""
    for module in (steps, delivery):
        monkeypatch.setattr(module, "MOST_WAITING", 2)


def case(*, by, **options):
    """`by` says who is killed. A client calls again either at once, or after the workers have gone on for a while."""

    def add(generator):
        waits = ["0s", "2m"] if by == "client" else ["0s"]
        CASES.extend(pytest.param(generator, by, options, wait, id=f"{generator.__name__}-{wait}") for wait in waits)
        return generator

    return add


def until(chain, moment):
    """The worker's work up to a moment, or for two leases if it has got that far."""
    return lambda: chain.advance(moment if chain.harness.now < moment else "1m")


def fail_three_days(chain, job):
    chain.failing.add(job)
    chain.advance(day(13, 1))
    chain.failing.clear()
    assert chain.problems() == [(job, "failing", 3)]


def succeeded(chain, job):
    return [row.scheduled_at.day for row in reversed(chain.scheduler.history(job, status="succeeded"))]


@case(by="worker", jobs={"invoice": None})
def declaring_a_step(chain):
    parent = chain.harness
    parent.advance()
    yield lambda: chain.deploy({"email": "invoice"})
    parent.advance(day(12, 1))
    chain.advance()
    assert succeeded(chain, "email") == [11, 12]


@case(by="worker", jobs={**JOBS, "ledger": "invoice"})
def a_success_and_its_letters(chain):
    yield until(chain, day(12, 1))
    assert [succeeded(chain, job) for job in chain.jobs] == [[11, 12]] * 4


@case(by="worker")
def fetching_the_letters_that_wait(chain):
    chain["email"].pause()
    chain.advance(day(16, 1))
    chain["email"].resume()
    yield until(chain, day(16, 2))
    assert succeeded(chain, "email") == succeeded(chain, "archive") == [11, 12, 13, 14, 15, 16]
    chain.advance(day(17, 1))  # a letter that has waited does not wake, so it is the next delivery that deletes it


@case(by="worker", **OVERLAPPING)
def an_overlapping_success_with_its_state(chain):
    yield until(chain, day(12, 1))
    schedule = chain["invoice"].get(KEY)
    assert (schedule.state, schedule.last_success_at, succeeded(chain, "archive")) == ([11, 12], day(12), [11, 12])


@case(by="worker", invoice={"overlap": True, "missed": "all"})
def overlapping_failures(chain):
    chain.failing.add("invoice")
    yield until(chain, day(13, 1))
    assert chain.problems() == [("invoice", "failing", 3)]


@case(by="worker", email={"overlap": True})
def an_overlapping_step(chain):
    yield until(chain, day(12, 1))
    last = [run for run in chain.runs if run.job == "email"][-1]
    assert succeeded(chain, "archive") == last.state == [11, 12]


@case(by="worker")
def failures_of_a_step(chain):
    chain.failing.add("email")
    yield until(chain, day(13, 1))
    assert chain.problems() == [("email", "failing", 3)]


@case(by="worker")
def requests_from_the_inbox(chain):
    chain["email"].pause()
    chain.advance(day(14, 1))
    with closing(sqlite3.connect(":memory:")) as connection:
        chain["email"].unschedule(KEY, connection=connection)
        chain["invoice"].once(at=day(14, 2), key="order", connection=connection)
    yield until(chain, day(14, 3))
    chain["email"].resume()
    chain.advance()
    assert chain.skips("email") == [(number, "unscheduled") for number in (11, 12, 13, 14)]
    assert [row.key for row in chain.scheduler.history("archive", status="succeeded")] == ["order"]


@case(by="worker", **KEEPING_FAILURES)
def retrying_an_earlier_failure(chain):
    fail_three_days(chain, "invoice")
    chain.scheduler.retry(run_id("invoice", 11))
    yield until(chain, day(13, 2))
    assert (succeeded(chain, "archive"), chain.problems()) == ([11], [("invoice", "failing", 2)])


@case(by="worker")
def retrying_all_failures_of_a_step(chain):
    fail_three_days(chain, "email")
    chain["email"].retry_failed()
    yield until(chain, day(13, 2))
    assert (succeeded(chain, "archive"), chain.problems()) == ([11, 12, 13], [])


@case(by="worker", **KEEPING_FAILURES)
def backfilling_earlier_failures(chain):
    fail_three_days(chain, "invoice")
    chain["invoice"].backfill(day(11), day(12), key=KEY)
    yield until(chain, day(13, 2))
    assert (succeeded(chain, "archive"), chain.problems()) == ([11, 12], [("invoice", "failing", 1)])


@case(by="worker")
def a_rerun_that_mends_a_steps_earlier_failures(chain):
    fail_three_days(chain, "email")
    chain["invoice"].backfill(day(11), day(12), key=KEY, rerun=True)
    yield until(chain, day(13, 2))
    assert (succeeded(chain, "archive"), chain.problems()) == ([11, 12], [("email", "failing", 1)])


@case(by="worker")
def retries_of_earlier_failures_that_fail_again(chain):
    fail_three_days(chain, "email")
    chain.failing.add("email")
    chain["email"].retry_failed()
    yield until(chain, day(13, 2))
    assert chain.problems() == [("email", "failing", 3)]


@case(by="worker", email={"on_failure": "hold"})
def a_rerun_that_ends_a_steps_hold(chain):
    chain.failing.add("email")
    chain.advance(day(15, 1))
    chain.failing.clear()
    chain["invoice"].backfill(day(11), day(11), key=KEY, rerun=True)
    yield until(chain, day(15, 2))
    assert (succeeded(chain, "archive"), chain.problems()) == ([11, 12, 13, 14, 15], [])
    chain.advance(day(16, 1))  # the next delivery deletes any letter that has waited


@case(by="client")
def dismissing_all_failures_of_a_step(chain):
    fail_three_days(chain, "email")
    yield chain["email"].dismiss_failed
    assert (chain.skips("email"), chain.problems()) == ([(number, "dismissed") for number in (11, 12, 13)], [])


@case(by="client")
def aborting_a_tick_in_a_letter(chain):
    chain["email"].pause()
    chain.advance(day(15, 1))
    yield lambda: chain.scheduler.abort(run_id("email", 14))
    chain["email"].resume()
    chain.advance()
    assert succeeded(chain, "archive") == [11, 12, 13, 15]


@case(by="client")
def cancelling_a_backfill_through_the_chain(chain):
    for job, first in (("archive", 1), ("email", 5)):
        chain[job].pause()
        chain["invoice"].backfill(day(first), day(first + 3), key=KEY)
        chain.advance()
    chain.advance(day(11, 1))
    yield lambda: chain["invoice"].cancel_backfill(KEY)
    chain["email"].resume()
    chain["archive"].resume()
    chain.advance()
    assert (succeeded(chain, "email"), succeeded(chain, "archive")) == ([1, 2, 3, 4, 11], [11])
    assert len(chain.skips("email")) == len(chain.skips("archive")) == 4


@case(by="client")
def unscheduling_a_step_with_letters_and_earlier_failures(chain):
    fail_three_days(chain, "email")
    chain["email"].pause()
    chain.advance(day(18, 1))
    yield lambda: chain["email"].unschedule(KEY)
    assert chain.skips("email") == [(number, "unscheduled") for number in range(11, 19)]
    assert (chain.records(), chain.problems()) == ([("invoice", KEY)], [])


@case(by="worker")
def the_expiry_of_steps(chain):
    chain.advance(day(11, 1))
    chain.failing.add("email")
    chain.advance(day(13, 1))
    chain["invoice"].unschedule(KEY)
    yield until(chain, day(31))
    assert chain.skips("email") == [(12, "dismissed"), (13, "dismissed")]
    assert (chain.records(), chain.problems()) == ([], [])


@case(by="client")
def dropping_the_ticks_of_an_abandoned_step(chain):
    chain.deploy({"invoice": None})
    chain.advance(day(14, 1))
    chain["invoice"].unschedule(KEY)
    chain.clean_up()
    chain.advance("30d")
    yield chain.clean_up
    assert (chain.skips("email"), chain.records()) == ([(number, "unscheduled") for number in range(11, 15)], [])


@case(by="client")
def renaming_a_step(chain):
    fail_three_days(chain, "email")
    chain["email"].pause()
    chain.advance(day(17, 1))
    chain["invoice"].pause()
    chain.deploy({"invoice": None, "mail": "invoice", "archive": "mail"})
    chain["mail"].pause()
    chain.advance("1h")
    yield lambda: main(["rename", "email", "mail", "--new-ids"], scheduler=chain.scheduler)
    chain["mail"].resume()
    chain["invoice"].resume()
    chain.advance(day(18, 1))
    assert (succeeded(chain, "archive"), chain.problems()) == ([14, 15, 16, 17, 18], [("mail", "failing", 3)])
    assert [job.name for job in chain.scheduler.jobs()] == ["archive", "invoice", "mail"]


class End(NamedTuple):
    was_cut: bool
    state: dict
    calls: Counter
    lost: Counter


def play(chain, generator, by, wait, writes):
    """Take a case to its end, and kill the writer if it wants more than this many writes."""
    script = generator(chain)
    action, was_cut = next(script), False
    try:
        with chain.killer.allowing(writes):
            action()
    except Killed:
        was_cut = True
        if by == "worker":
            chain.deploy()
        elif wait != "0s":
            chain.advance(wait)
        action()
    chain.advance("5m")
    next(script, None)
    chain.advance("5m")
    rows = chain.rows()
    lost = Counter({id_: rows.pop((id_, status, why)) for id_, status, why in list(rows) if status == "lost"})
    schedules = [
        (each.job, each.key, each.status, each.state, each.last_success_at, each.failed_run_id, each.queued)
        for each in chain.scheduler.schedules()
    ]
    state = {"rows": rows, "schedules": schedules, "records": chain.records(), "problems": chain.problems()}
    return End(was_cut, state, Counter(run.id for run in chain.runs), lost)


@pytest.mark.parametrize(("generator", "by", "options", "wait"), CASES)
def test_it_ends_as_if_it_had_not_been_cut(make_chain, generator, by, options, wait):
    uncut = play(make_chain(**options), generator, by, wait, None)
    for writes in count():
        print(f"Killed after {writes} writes.")
        end = play(make_chain(**options), generator, by, wait, writes)
        assert end.state == uncut.state
        # A handler is called again only for a run that died with its worker, and that one is on record.
        assert end.calls - end.lost <= uncut.calls <= end.calls
        assert end.lost.total() <= (by == "worker")
        if not end.was_cut:
            break
    assert writes > 1


def test_a_route_that_is_stored_reaches_the_workers_though_its_writer_never_comes_back(make_chain):
    outcomes = []
    for writes in count():
        chain = make_chain({"invoice": None})
        chain.advance()  # its worker has now read that there are no steps
        with suppress(Killed), chain.killer.allowing(writes):
            chain.start_worker({"email": "invoice"})
            break
        is_stored = any("email" in each.body for each in chain.store.scan("default", "tickonce:steps", limit=1))
        chain.advance(day(15, 1))
        chain.deploy(JOBS)
        chain.advance()
        assert chain.days("email") == ([11, 12, 13, 14, 15] if is_stored else [])
        outcomes.append(is_stored)
    assert set(outcomes) == {False, True}


def test_requests_in_an_inbox_on_sqlite_are_applied_once_and_in_order(tmp_path):
    for writes in count():
        path = tmp_path / f"{writes}.db"
        with closing(open_store(f"sqlite:///{path}")) as store, closing(sqlite3.connect(path)) as connection:
            killer, scheduler = Killer(store), Scheduler(store)
            job = scheduler.job("invoice")(lambda price: None)
            job.once(key="due", args={"price": 0})
            with connection:
                job.unschedule("due", connection=connection)
                for price in range(250):  # more than are applied together
                    job.schedule(daily(), key=KEY, args={"price": price}, connection=connection)
            was_cut = True
            with suppress(Killed), killer.allowing(writes):
                scheduler.schedules()
                was_cut = False
            assert [(each.key, each.args) for each in scheduler.schedules()] == [(KEY, {"price": 249})]
            assert [(row.key, row.reason) for row in scheduler.history()] == [("due", "unscheduled")]
            assert (store.scan("default", "tickonce:inbox", limit=1), scheduler.problems()) == ([], [])
        if not was_cut:
            break
    assert writes > 1
