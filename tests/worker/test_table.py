"""The table of claims: each event in each phase, and how slots are counted."""

import pytest

from tests.support.table import LEASE, Bench
from tickonce import Cancelled

EVENTS = {
    "begin": lambda bench, claim: bench.begin(claim),
    "return": lambda bench, claim: bench.end(claim),
    "raise": lambda bench, claim: bench.end(claim, ValueError()),
    "yield": lambda bench, claim: bench.end(claim, Cancelled()),
    "notice": lambda bench, claim: setattr(claim, "noticed", True),
    "abort": lambda bench, claim: bench.do(bench.table.cancel([claim], "aborted")),
    "interrupt": lambda bench, claim: bench.do(bench.table.cancel([claim], "interrupted")),
    "release": lambda bench, claim: bench.table.decide(claim, claim.outcome_as("succeeded", bench.clock.now())),
    "withdraw": lambda bench, claim: bench.do(bench.table.withdraw()),
    "stop": lambda bench, claim: setattr(bench.table, "stopping", True),
    "exit": lambda bench, claim: bench.do(bench.table.abandon()),
    "refused": lambda bench, claim: bench.do(bench.table.renewed([], [claim], bench.now)),
    "expire": lambda bench, claim: bench.wait(LEASE, renewing=False),
    "freeze": lambda bench, claim: setattr(bench.clock, "time", bench.clock.time + LEASE * 1000),
    "second": lambda bench, claim: bench.wait(1),
    "timeout": lambda bench, claim: bench.wait(600),
    "stored": lambda bench, claim: bench.do(bench.table.committed([claim], [], {})),
    "written": lambda bench, claim: bench.do(bench.table.committed([], [claim], {})),
    "busy-loop": lambda bench, claim: claim.conclude(True, None, bench.clock.now(), stopping=False),
}


@pytest.mark.parametrize(
    ("first", "events", "phase", "status", "slots"),
    [
        ("waiting", "", "launched", None, 1),
        ("waiting", "begin", "running", None, 1),
        ("waiting", "begin return", "ending", "succeeded", 0),
        ("waiting", "begin raise written", "done", "failed", 0),
        ("waiting", "withdraw begin", "ending", None, 0),
        ("waiting", "abort begin", "ending", "aborted", 0),
        ("waiting", "stop begin", "ending", None, 0),
        ("waiting", "freeze begin", "ending", None, 0),
        ("waiting", "expire", "ending", None, 0),
        ("waiting", "begin withdraw", "running", None, 1),
        ("waiting", "begin expire", "cancelled", None, 1),
        ("waiting", "begin refused return", "ending", "succeeded", 0),
        ("waiting", "begin refused notice return", "ending", "lost", 0),
        ("waiting", "begin interrupt raise", "ending", "interrupted", 0),
        ("waiting", "begin stop yield", "ending", "interrupted", 0),
        ("waiting", "begin yield", "ending", "failed", 0),
        ("waiting", "begin abort", "winding_down", None, 1),
        ("waiting", "begin abort return", "ending", "aborted", 0),
        ("waiting", "begin timeout", "winding_down", None, 1),
        ("waiting", "begin timeout second", "ending", "timed_out", 0),
        ("waiting", "begin timeout second written return", "done", "timed_out", 0),
        ("waiting", "begin interrupt timeout", "winding_down", None, 1),
        ("waiting", "begin busy-loop timeout", "ending", "succeeded", 0),
        ("waiting", "begin release", "ending", "succeeded", 1),
        ("waiting", "begin release written timeout abort", "done", "succeeded", 1),
        ("waiting", "begin release written raise", "done", "succeeded", 0),
        ("waiting", "begin abort release", "winding_down", None, 1),
        ("waiting", "begin exit", "ending", "interrupted", 0),
        ("preparing", "", "preparing", None, 1),
        ("preparing", "stored", "launched", None, 1),
        ("preparing", "written", "done", None, 0),
        ("preparing", "stop stored", "ending", None, 0),
        ("preparing", "refused stored", "ending", None, 0),
        ("preparing", "abort stored", "ending", "aborted", 0),
    ],
)
def test_events_lead_to_a_phase(first, events, phase, status, slots):
    bench = Bench().declare(timeout="10m")
    [claim] = bench.claim(phase=first)
    for event in events.split():
        EVENTS[event](bench, claim)
    assert (claim.phase, claim.outcome and claim.outcome.status, bench.slots.busy["thread"]) == (phase, status, slots)
    ended_by_table = phase in ("ending", "done") and "release" not in events and events != "written"
    assert bench.effects.commit == [claim] * ((first == "preparing") + ended_by_table)
    assert bench.effects.launch in ([], [claim]) and bench.effects.cancel in ([], [claim])


def test_a_handler_that_outlasts_its_cancellation_is_reported_once():
    bench = Bench().declare(timeout=5)
    claims = bench.start()
    for seconds in (5, 1, 1):
        bench.wait(seconds)
    assert bench.effects.cancel == bench.effects.fenced_off == claims


@pytest.mark.parametrize(
    ("settings", "options", "slots"),
    [({}, {}, 16), ({}, {"is_async": True}, 100), ({"concurrency": 3}, {}, 3), ({}, {"max_per_worker": 2}, 2)],
)
def test_a_job_gets_the_slots_that_its_limits_allow(settings, options, slots):
    bench = Bench(**settings).declare(**options)
    first, *rest = bench.start(1000)
    assert (1 + len(rest), bench.plan()) == (slots, {})
    bench.wait(1)
    bench.end(first)
    assert bench.plan() == {"job": (1, 0)}


def test_due_jobs_share_the_free_slots():
    assert Bench(threads=8).declare("a").declare("b").plan() == {"a": (4, 0), "b": (2, 0)}


def test_a_tick_that_was_claimed_ahead_gets_the_next_free_slot():
    bench = Bench(threads=1).declare()
    bench.prove_quick()
    first, second = bench.start(2)
    assert (first.phase, second.phase) == ("running", "waiting")
    bench.end(first)
    assert (bench.effects.launch, bench.slots.busy["thread"]) == ([first, second], 1)


def test_a_tick_that_was_claimed_ahead_goes_back_if_no_slot_comes():
    bench = Bench(threads=1).declare()
    bench.prove_quick()
    _, second = bench.start(2)
    bench.wait(0.25)
    assert (bench.effects.commit, second.outcome) == ([second], None)


def test_at_most_once_ticks_are_not_claimed_ahead():
    bench = Bench(threads=1).declare(delivery="at_most_once")
    bench.prove_quick()
    assert bench.plan() == {"job": (1, 0)}


def test_taking_over_its_own_run_cancels_the_earlier_claim():
    bench = Bench().declare()
    [earlier] = bench.start(key="k")
    [later] = bench.claim(key="k", phase="preparing")
    assert (earlier.cancellation, later.cancellation) == ("lost", None)
    assert list(bench.table.leased().values()) == [later]


def test_nothing_is_claimed_while_renewals_lag():
    bench = Bench().declare()
    bench.start()
    bench.wait(LEASE, renewing=False)
    assert not bench.table.may_claim
    bench.wait(0)
    assert bench.table.may_claim


def test_a_stopping_table_is_idle_once_all_is_written():
    bench = Bench().declare()
    [claim] = bench.start()
    bench.table.stopping = True
    assert (bench.plan(), bench.table.is_idle(), bench.table.is_idle([claim])) == ({}, False, True)
    bench.end(claim)
    assert not bench.table.is_idle()
    bench.table.committed([], [claim], {})
    assert bench.table.is_idle()
