"""Drawing a scenario, playing it, and what must be true at its end."""

import random
from typing import NamedTuple

from tests.simulation.chains import actions, audits
from tests.simulation.chains.model import FIRST, NOTHING, PARENTS, ROLES, Options
from tests.simulation.chains.world import MOMENT, World

KEYS, STEPS, WHICH = ["", "a", "a"], list(PARENTS), range(-3, 30)

BETWEEN_ACTIONS = 6003 * MOMENT
"""Longer than the five seconds that a step may take to fetch the ticks that it had no room for."""

# Each is (weight, action, the choices for each argument).
ACTIONS = [
    (8, actions.wait, [1, 4, 4, 24, 24, 24, 4 * 24, 8 * 24]),
    (8, actions.behave, ROLES, ["succeeds", "succeeds", "fails", "fails", "lingers"]),
    (4, actions.crash, range(7)),
    (2, actions.schedule, ["a"], range(100)),
    (2, actions.once),
    (2, actions.unschedule, ROLES, KEYS),
    (4, actions.trigger, [FIRST, FIRST, *ROLES], KEYS),
    (5, actions.backfill, KEYS, [1, 2, 2, 4, 4, 24], [False, True, True]),
    (3, actions.cancel_backfill, KEYS),
    (3, actions.pause, ROLES, [None, *KEYS]),
    (3, actions.resume, ROLES),
    (3, actions.retry, WHICH),
    (2, actions.retry_failed, ROLES),
    (2, actions.dismiss, WHICH),
    (4, actions.abort, ROLES, WHICH),
    (3, actions.rename, ROLES, ["", "-2", "-3"], [None, None, *range(12)], [False, True]),
    (2, actions.undeclare, STEPS),
    (1, actions.remove),
    (1, actions.declare_all),
    (1, actions.clean_up, [0, 29, 30]),
]


class Scenario(NamedTuple):
    options: dict
    steps: list


def scenario(seed):
    """Each has only some kinds of action, so that those meet more often."""
    draw = random.Random(seed)
    options = {role: Options(draw.choice([0, 1]), draw.random() < 0.3, draw.random() < 0.2) for role in STEPS}
    options = {FIRST: Options(draw.choice([0, 1]), False), **options}
    kinds = ACTIONS[:2] + [kind for kind in ACTIONS[2:] if draw.random() < 0.6]
    steps = [(actions.schedule, "a", 0)]
    for _, action, *choices in draw.choices(kinds, [kind[0] for kind in kinds], k=draw.randint(15, 45)):
        steps.append((action, *map(draw.choice, choices)))
        if draw.random() < 0.4:
            steps.append((actions.work,))
    return Scenario(options, steps)


def simulate(scenario):
    """Return the world, and the error that ended it early, if any."""
    world = World(scenario.options)
    try:
        for step in scenario.steps:
            take(world, *step)
        settle(world)
    except Exception as error:
        return world, error
    return world, None


def take(world, action, *arguments):
    world.move(BETWEEN_ACTIONS)
    world.say(action.__name__, *map(repr, arguments))
    action(world, *arguments)
    audits.audit(world)


def settle(world):
    """Once nothing is in the way, every debt is paid. Then only a key that has left is forgotten."""
    model = world.model
    world.say("The scenario ends.")
    world.moods = dict.fromkeys(ROLES, "succeeds")
    actions.declare_all(world)
    for role in ROLES:
        actions.resume(world, role)
    take(world, actions.wait, 4)
    for role in ROLES:
        if model.options[role].holds:
            take(world, actions.retry_failed, role)
    take(world, actions.wait, 4)
    assert not (owed := [line for line in model.lines.values() if line.waiting or line.running]), f"still owed: {owed}"

    actions.unschedule(world, FIRST, "a")
    actions.pause(world, FIRST, "")
    for _ in model.chain_to("publish"):  # each may keep the key for a week after the one before it
        take(world, actions.wait, 8 * 24)
    for line in model.lines.values():
        if line.key:
            assert not line.failures, f"they never lapse: {line}"
            line.state, line.last_success_at = NOTHING
    actions.schedule(world, "a", 0)
    for key in ("", "a"):
        actions.trigger(world, FIRST, key)
    take(world, actions.work)
    audits.check_history(world)
