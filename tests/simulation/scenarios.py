"""The releases, steps and faults that Hypothesis draws from. The first of each set of choices is the most harmless."""

from itertools import product

from hypothesis import strategies as st

from tests.simulation import operators
from tests.simulation.journal import LEASE, Times
from tests.simulation.world import Fault

TIMES = [Times("every", 20_000), Times("cron", 20_000), Times("cron", 30_000), Times("from_finish", 15_000)]

OPTIONS = {
    "missed": ["latest", "all", "skip"],
    "grace": [60, 5],
    "lookback": [None, None, 45],
    "delivery": ["at_least_once", "at_least_once", "at_most_once"],
    "overlap": [False, False, True],
    "retries": [0, 1, 2],
    "backoff": [5, 0, (1, 35)],
    "on_failure": ["continue", "hold"],
    "spread": [None, None, 25],
}

SLOTS = [0, 1, 0, 1, 2]
WHICH = [0, 1, 2]
RESULTS = ["succeeded", "failed", "succeeded", "failed", "timed_out", "interrupted", "skipped"]
IF_EXISTS = ["replace", "replace", "keep"]
WORLD, OPERATOR = ["world"], ["operator"]

# Each is (weight, who, action, the choices for each argument). A worker's action may be several in a row.
ALWAYS = [
    (4, WORLD, "wait", [0, 1000, 10_000, 20_000, LEASE - 1, LEASE, 70_000]),
    (5, WORLD, "wait_for_wake", [0, 0, 0, -1]),
    (6, SLOTS, "poll claim commit start"),
    (4, SLOTS, "end commit", WHICH, RESULTS),
]
SOMETIMES = [
    (2, WORLD, "live", [10_000, 50_000]),
    (2, WORLD, "kill", SLOTS),
    (1, WORLD, "poison", [0, 2], [2, 4, 6]),
    (2, SLOTS, "poll claim"),
    (2, SLOTS, "claim start"),
    (2, SLOTS, "commit start"),
    (2, SLOTS, "poll claim withdraw commit"),
    (2, SLOTS, "end", WHICH, RESULTS),
    (3, SLOTS, "work", ["succeeded", "failed"]),
    (1, SLOTS, "renew"),
    (2, SLOTS, "beat"),
    (2, SLOTS, "save", WHICH),
    (2, SLOTS, "let_go", WHICH, [None, 7, 30, -5]),
    (2, OPERATOR, operators.schedule, ["a", "a", ""], TIMES, IF_EXISTS),
    (3, OPERATOR, operators.once, ["a", "a", "b", ""], [-5, 10], IF_EXISTS),
    (1, OPERATOR, operators.unschedule, ["a", "a", "b", ""]),
    (1, OPERATOR, operators.pause, ["", "a", None]),
    (2, OPERATOR, operators.resume, ["", "a", None], [None, False, True]),
    (2, OPERATOR, operators.trigger, ["", "a"]),
    (2, OPERATOR, operators.backfill, ["", "a"], [25, 70], [False, True]),
    (3, OPERATOR, operators.retry, WHICH),
    (2, OPERATOR, operators.dismiss, WHICH),
    (2, OPERATOR, operators.abort, WHICH),
]


def allowed(options):
    return options | {"retries": 0} if options["delivery"] == "at_most_once" else options


releases = st.tuples(
    st.sampled_from([*TIMES, None]),
    st.fixed_dictionaries({name: st.sampled_from(values) for name, values in OPTIONS.items()}).map(allowed),
)


@st.composite
def scenarios(draw, *, redeploys):
    """A first release, and the steps that follow.

    Each scenario leaves out about half of the actions, so that the rest meet more often than they would by chance.
    """
    actions = ALWAYS + [action for action in SOMETIMES if draw(st.booleans())]
    first = draw(releases)
    if redeploys:
        actions.append((3, WORLD, "deploy", SLOTS, [first, draw(releases), draw(releases)]))
    kinds = []
    for weight, who, action, *choices in actions:
        variants = [(each, action, tuple(args)) for each, *args in product(who, *choices)]
        kinds += [st.sampled_from(variants)] * weight
    kind, call = st.sampled_from(kinds), st.sampled_from([0, 0, 0, 1, 1, 2, 3])
    fault_kind = st.sampled_from([None] * 7 + ["stall", "no_answer", "crash"])

    def step(*, may_fail):
        who, action, args = draw(draw(kind))
        if not may_fail or who == "world" or (fails := draw(fault_kind)) is None:
            return who, action, args, None
        meanwhile = [step(may_fail=False) for _ in range(draw(st.integers(0, 5)))]
        return who, action, args, Fault(fails, draw(call), draw(st.booleans()), meanwhile)

    return first, [step(may_fail=True) for _ in range(draw(st.sampled_from([0, 10, 30, 60, 60, 100, 100])))]
