"""Every tick is accounted for: real workers over weeks of edits, against a ledger of the ticks that should exist.

The scenarios are the same on every run. `TICKONCE_SIMULATIONS=5000` tries that many new ones instead, and
`TICKONCE_SEED` says where to begin.
"""

import logging

import pytest

from tests.simulation.ledger import steps
from tests.simulation.ledger.forms import MINUTE
from tests.simulation.ledger.releases import HANDLERS
from tests.simulation.ledger.scenarios import LEVELS, TARGETS, scenario
from tests.simulation.ledger.world import World
from tests.simulation.seeds import MORE, with_seeds
from tests.simulation.shrinking import shrink
from tickonce.values.times import iso

BETWEEN_STEPS = 1003
"""No two edits share a millisecond, and none falls on a tick that an earlier one has made."""


@with_seeds(300)
@pytest.mark.timeout(0 if MORE else 600)
def test_every_tick_ends_in_exactly_one_way(seeds, monkeypatch):
    monkeypatch.setattr(logging.getLogger("tickonce"), "disabled", True)
    for seed in seeds:
        if simulate(scenario(seed))[1] is not None:
            world, error = simulate(shrink(scenario(seed), simulate))
            error.add_note(f"TICKONCE_SEED={seed}, with the steps that matter:\n{story_of(world)}")
            raise error


def simulate(scenario):
    """Return the world, and the error that ended it early, if any."""
    world = World(scenario.start, scenario.retention)
    try:
        for step in scenario.steps:
            take(world, *step)
        settle(world)
    except Exception as error:
        return world, error
    return world, None


def take(world, step, *arguments):
    world.move_to(world.now + BETWEEN_STEPS)
    world.say(step.__name__, *arguments)
    step(world, *arguments)
    world.tell_ledger()
    if step not in (steps.serve, steps.go_down):
        world.audit(is_idle=False)


def settle(world):
    """With every pause and hold ended, and a handler that fits and succeeds, no tick may be left open."""
    world.say("The edits end.")
    world.moods.clear()
    take(world, steps.deploy, world.stable._replace(parameters=list(HANDLERS)[-1]))
    for target in TARGETS:
        for level in LEVELS:
            steps.resume(world, target, level, None)
    accounts = world.ledger.accounts.values()
    for _ in range(100):
        for account in accounts:
            if account.held_by is not None:
                steps.dismiss_tick(world, account, account.held_by)
        waits = [tick.not_before - world.now for account in accounts for tick in account if tick.wants]
        take(world, steps.serve, max([MINUTE, *waits]))
        if not (left := [tick for account in accounts for tick in account if tick.wants or tick.run or tick.owed_row]):
            return
    raise AssertionError(f"they never end: {left}")


def story_of(world):
    return "\n".join(f"{iso(time):24} {' '.join(map(str, words))}" for time, words in world.story)
