"""Limits, `Retry`, `Fail`, `after=` and `wait_for=` on a virtual clock, under faults.

The examples are the same on every run. `TICKONCE_SIMULATIONS=5000` tries that many new ones instead.
"""

import os

import pytest
from hypothesis import HealthCheck, given, note, settings
from hypothesis import strategies as st

from tests.simulation.pipeline.checks import simulate
from tests.simulation.pipeline.world import LEASE, RAISED, Fault, Setup

MORE = int(os.environ.get("TICKONCE_SIMULATIONS", 0))
pytestmark = pytest.mark.timeout(0 if MORE else 600)  # shrinking a failure may take minutes

BOUNDS = [(1, None, 0), (3, None, 0), (None, 2, 1000), (None, 4, 2500), (2, 3, 1000)]
LIMITED = [("sync",), ("sync", "extract"), ("sync", "transform", "load")]
EACH_TEAM = [None, None, (1, None), (None, 1), (2, 1)]
PLACES, RESULTS = [0, 1, 0, 1, 2], ["succeeded", "succeeded", *RAISED]

# Each is (weight, who, actions, the choices for each argument). A fault strikes the last of the actions.
STEPS = [
    (5, ["world"], "wait", [300, 1000, 2600, LEASE // 2, LEASE * 9 // 10 - 1, LEASE]),
    (1, ["world"], "kill", PLACES),
    (1, ["world"], "add", [1, 4]),
    (5, PLACES, "poll claim limit claim commit start"),
    (2, PLACES, "poll claim limit claim"),
    (2, PLACES, "poll claim limit"),
    (2, PLACES, "limit"),
    (1, PLACES, "limit start"),
    (1, PLACES, "claim commit start"),
    (1, PLACES, "renew"),
    (1, PLACES, "watch"),
    (5, PLACES, "end commit", [0, 1, 2], RESULTS),
]


def steps(faults):
    def drawn(who, actions, *choices):
        arguments = st.tuples(*map(st.sampled_from, choices))
        return st.tuples(st.sampled_from(who), st.just(actions), arguments, faults)

    return st.sampled_from([drawn(*step) for weight, *step in STEPS for _ in range(weight)]).flatmap(lambda step: step)


kinds = st.sampled_from(["stall", "no_answer", "outage", "crash"])
faults = st.builds(Fault, kinds, st.integers(0, 4), st.booleans(), st.lists(steps(st.none()), max_size=4))
setups = st.builds(lambda bounds, *rest: Setup(*bounds, *rest), *map(st.sampled_from, (BOUNDS, LIMITED, EACH_TEAM)))


@settings(
    max_examples=MORE or 200,
    derandomize=not MORE,
    database=None,
    deadline=None,
    report_multiple_bugs=False,
    suppress_health_check=list(HealthCheck),
)
@given(setups, st.lists(steps(st.none() | faults), min_size=10, max_size=60))
def test_limits_verdicts_and_steps_keep_their_promises(setup, steps):
    simulate(setup, steps, note)
