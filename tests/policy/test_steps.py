"""Routes, and the letters that a success writes."""

import pytest
from msgspec import Raw

from tickonce.policy import codec, steps
from tickonce.policy.draft import Draft
from tickonce.policy.formats import Attempt
from tickonce.policy.records import Schedule, Steps

CHAINS = steps.Chains({"z": "a", "c": "z", "d": "a", "y": "x"})
HOUR = 3_600_000


@pytest.mark.parametrize(
    ("job", "before", "after"),
    [("a", [], ["d", "z", "c"]), ("z", ["a"], ["c"]), ("c", ["z", "a"], []), ("other", [], [])],
)
def test_the_jobs_before_and_after_one_are_nearest_first(job, before, after):
    assert (CHAINS.before(job), CHAINS.after(job)) == (before, after)


@pytest.mark.parametrize(
    ("parents", "cycle"),
    [
        ({"a": "a"}, ["a", "a"]),
        ({"a": "b", "b": "c", "c": "a"}, ["a", "b", "c", "a"]),
        ({"a": "b", "b": None}, []),
        ({"a": "b", "b": "c", "c": "b"}, []),
    ],
)
def test_cycles(parents, cycle):
    assert steps.cycle_through("a", parents) == cycle


ROUTES = {
    "nothing has changed": ({"b": "a", "c": "b"}, "b", ["c"]),
    "a step was added": ({"b": "a", "c": "b", "d": "b"}, "b", ["c", "d"]),
    "the next step was moved up": ({"b": "a", "c": "a"}, "b", ["c"]),
    "the next step was renamed": ({"b": "a", "C": "b"}, "b", ["C"]),
    "this step was renamed": ({"B": "a", "c": "B"}, "B", ["c"]),
    "the next step was removed": ({"b": "a"}, "b", []),
}


def letters(body, attempt, parents, job="b", now=100):
    draft = Draft(job, "k", body)
    steps.write_letters(draft, attempt, steps.Chains(parents), now)
    return {change.job: codec.read_body(change.key, change.body)[0] for change in draft.spawn}


@pytest.mark.parametrize(("today", "job", "told"), ROUTES.values(), ids=ROUTES)
def test_who_is_told_of_a_tick_that_began_on_the_route_a_b_c(today, job, told):
    assert sorted(letters(Schedule(), Attempt(5, route=(("b", "a"), ("c", "b"))), today, job)) == told


def test_a_step_that_was_moved_down_is_not_told_twice():
    assert letters(Schedule(), Attempt(5, route=(("b", "a"), ("c", "a"))), {"b": "a", "c": "b"}) == {}


@pytest.mark.parametrize("origin", ["schedule", "trigger", "backfill"])
def test_a_letter_has_the_tick_and_nothing_of_its_attempts(origin):
    attempt = Attempt(5, Raw(b'{"n":1}'), 2, origin=origin, cause="retry", number=3, failures=2, manual=True)
    letter = letters(Schedule(tz="Asia/Tokyo"), attempt, {"c": "b"})["c"]
    step = Attempt(5, attempt.args, 2, origin=origin, cause=origin, not_before=100, route=(("c", "b"),))
    assert (letter.step, letter.tz) == (step, "Asia/Tokyo")


@pytest.mark.parametrize(
    ("body", "previous", "hours"),
    [
        (Schedule(), None, 1),
        (Schedule(), -1000, 1),
        (Schedule(), -24 * HOUR, 72),
        (Schedule(next=10 * HOUR), None, 30),
        (Schedule(steps=Steps(keep_until=99 * HOUR)), None, 99),
    ],
)
def test_an_idle_step_is_left_alone_for_three_periods_and_at_least_an_hour(body, previous, hours):
    assert letters(body, Attempt(0, previous=previous), {"c": "b"}, now=0)["c"].keep_until == hours * HOUR
