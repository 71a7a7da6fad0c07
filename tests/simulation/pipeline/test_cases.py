"""Scenarios that are too rare to leave to chance."""

import pytest

from tests.simulation.pipeline.checks import simulate
from tests.simulation.pipeline.world import LEASE, Fault, Setup

WORK = "poll claim limit claim commit start"


def step(who, actions, *args, fault=None):
    return who, actions, args, fault


def test_a_lost_reply_to_the_end_of_a_run_changes_nothing():
    lost = Fault("no_answer", 0, True, [step("world", "wait", LEASE), step(1, WORK)])
    simulate(Setup(2, 3, 1000, ("sync", "extract")), [step(0, WORK), step(0, "end commit", 1, "retry", fault=lost)])


def test_a_token_that_lapsed_before_its_start_is_not_revived():
    launched = [step(0, "poll claim limit claim"), step("world", "wait", 2600)]
    simulate(Setup(None, 2, 1000, ("sync",)), [*launched, step(1, WORK), step(0, "limit start")])


@pytest.mark.parametrize(("before", "after"), [("", "limit start"), ("start", "limit"), ("start", "")])
def test_a_permit_that_lapsed_under_a_live_lease_is_not_revived(before, after):
    stalled = [step(0, f"poll claim limit claim {before}"), *[step("world", "wait", LEASE // 2), step(0, "renew")] * 2]
    steps = [*stalled, step(1, "poll claim limit"), step(0, after), step(1, "claim start")]
    simulate(Setup(1, None, 0, ("sync",)), steps)


def test_a_worker_that_is_restarted_under_its_id_does_not_get_its_tokens_again():
    simulate(Setup(None, 2, 1000, ("sync",)), [step(0, WORK), step("world", "kill", 0), step(0, WORK)])


def test_two_workers_that_each_hold_one_of_a_ticks_limits_do_not_swap_for_ever():
    claim = "poll claim limit claim"
    steps = [step(1, WORK), step(1, "end commit", 2), step(1, claim), step(2, claim), step("world", "wait", 4000)]
    steps += [step(1, claim), step("world", "wait", 7199), step(0, WORK), step(0, WORK), step("world", "wait", LEASE)]
    steps += [step(2, WORK)]
    simulate(Setup(2, 3, 1000, ("sync",), (None, 1)), steps)
