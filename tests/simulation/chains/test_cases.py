"""Scenarios that are too rare to leave to chance."""

import pytest

from tests.simulation.chains import actions
from tests.simulation.chains.model import ROLES, Options
from tests.simulation.chains.scenarios import Scenario, simulate

FAILS, LINGERS = ("behave", "mail", "fails"), ("behave", "mail", "lingers")
WORK, A_DAY, RERUN = ("work",), ("wait", 24), ("backfill", "a", 2, True)
PLAIN, RETRIES, HOLDS = Options(0, False), Options(1, False), Options(0, True)

# Each has the options of the step "mail", and the actions.
CASES = {
    "a rerun of the tick that holds a step goes past the hold": (HOLDS, [FAILS, A_DAY, RERUN, WORK]),
    "a retry ends a hold behind which the same tick waits": (HOLDS, [LINGERS, A_DAY, RERUN, WORK, FAILS, WORK]),
    "a backfill is cancelled at a step although its job has been renamed": (
        PLAIN,
        [("pause", "report", "a"), RERUN, WORK, ("rename", "load", "-2", None, False), ("cancel_backfill", "a")],
    ),
    "a tick that fails twice is one problem": (PLAIN, [FAILS, A_DAY, A_DAY, RERUN, WORK]),
    "an aborted retry leaves its failure": (
        PLAIN,
        [FAILS, RERUN, WORK, ("retry_failed", "mail"), ("abort", "mail", 0)],
    ),
    "a cancelled backfill leaves its failures": (
        PLAIN,
        [("behave", "load", "fails"), RERUN, WORK, RERUN, ("cancel_backfill", "a")],
    ),
    "a step of a backfill keeps its order once a person has retried it": (
        RETRIES,
        [LINGERS, RERUN, WORK, ("abort", "mail", 1), ("retry", 0), A_DAY, FAILS, WORK],
    ),
    "a tick that waits twice gets two rows": (
        PLAIN,
        [("pause", "mail", "a"), A_DAY, RERUN, WORK, ("unschedule", "mail", "a")],
    ),
    "a tick that waits behind its own run gets a row": (
        PLAIN,
        [LINGERS, A_DAY, RERUN, WORK, ("unschedule", "mail", "a")],
    ),
    "a tick is listed although its worker died before passing it on": (PLAIN, [RERUN, ("crash", 2)]),
    "a run under way passes nothing to a step that is removed": (
        PLAIN,
        [("behave", "load", "lingers"), ("undeclare", "mail"), A_DAY, ("remove",), A_DAY],
    ),
    "a step can be triggered as soon as its parent is renamed": (
        PLAIN,
        [("rename", "load", "-2", None, False), ("trigger", "mail", "a")],
    ),
}


@pytest.mark.parametrize("case", CASES)
def test_case(case):
    options, steps = CASES[case]
    steps = [(getattr(actions, name), *arguments) for name, *arguments in [("schedule", "a", 0), *steps]]
    world, error = simulate(Scenario(dict.fromkeys(ROLES, PLAIN) | {"mail": options}, steps))
    if error is not None:
        error.add_note("\n".join(world.story))
        raise error
