"""Every success has one run chain at each step after it, or one row that says why not.

The scenarios are the same on every run. `TICKONCE_SIMULATIONS=5000` tries that many new ones instead, and
`TICKONCE_SEED` says where to begin.
"""

import logging

import pytest

from tests.simulation.chains.scenarios import scenario, simulate
from tests.simulation.seeds import MORE, with_seeds
from tests.simulation.shrinking import shrink


@with_seeds(100)
@pytest.mark.timeout(0 if MORE else 600)
def test_every_success_is_followed_exactly_once(seeds, monkeypatch):
    monkeypatch.setattr(logging.getLogger("tickonce"), "disabled", True)
    for seed in seeds:
        if simulate(scenario(seed))[1] is not None:
            world, error = simulate(shrink(scenario(seed), simulate))
            story = "\n".join(world.story)
            error.add_note(f"TICKONCE_SEED={seed}, {world.model.options}, with the steps that matter:\n{story}")
            raise error
