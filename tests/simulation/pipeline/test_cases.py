"""Scenarios that are too rare to leave to chance."""

from tests.simulation.pipeline.checks import simulate
from tests.simulation.pipeline.world import LEASE, Fault, Setup

WORK = "poll claim settle claim commit start"


def step(who, actions, *args, fault=None):
    return who, actions, args, fault


def test_a_lost_reply_to_the_end_of_a_run_changes_nothing():
    lost = Fault("no_answer", 0, True, [step("world", "wait", LEASE), step(1, WORK)])
    simulate(Setup(2, 3, 1000, ("sync", "extract")), [step(0, WORK), step(0, "end commit", 1, "retry", fault=lost)])
