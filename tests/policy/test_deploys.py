"""Which declaration of a job rules, and when a job is dormant or forgotten."""

import pytest

from tickonce.policy import deploys
from tickonce.policy.formats import Declaration, Manifest, Registration

DAY = 86_400_000


def registration(digest, *replaced, is_timer=False, **fields):
    return Registration(Declaration(description=digest, is_timer=is_timer), digest, replaced, **fields)


def workers(*digests):
    return [Manifest({"job": digest} if digest else {}) for digest in digests]


NEW = registration("new", "old", pruned_through=7)

RULINGS = {
    "the first declaration": (None, "old", True, [], registration("old")),
    "a new release": (registration("old", pruned_through=7), "new", True, ["old"], NEW),
    "a release that is not starting": (registration("old"), "new", False, ["old"], registration("old")),
    "an old replica restarts": (NEW, "old", True, ["old", "new"], NEW),
    "a rollback is complete": (NEW, "old", False, ["old"], registration("old", "new", pruned_through=7)),
    "a dormant job is back": (registration("old", dormant_since=5), "old", True, [], registration("old")),
    "eight are remembered": (registration("i", *"abcdefgh"), "j", True, [], registration("j", *"bcdefghi")),
}


@pytest.mark.parametrize(("stored", "mine", "starting", "live", "ruling"), RULINGS.values(), ids=RULINGS)
def test_which_registration_rules(stored, mine, starting, live, ruling):
    assert deploys.ruling_registration("job", stored, registration(mine), workers(*live), starting=starting) == ruling


@pytest.mark.parametrize(
    ("stored", "live", "is_dormant"),
    [
        (registration("a"), workers(None, "b"), False),
        (registration("a"), workers(None), True),
        (registration("a", dormant_since=5), workers("a"), False),
        (registration("a"), [], False),
        (registration("a", dormant_since=5), [], True),
        (None, [], False),
    ],
)
def test_a_job_is_dormant_if_no_live_worker_has_it_or_the_last_ones_had_not(stored, live, is_dormant):
    assert deploys.is_dormant("job", stored, live) == is_dormant


@pytest.mark.parametrize(
    ("job", "stored", "auto_clear", "has_work", "after"),
    [
        ("job", registration("a", dormant_since=0), None, False, None),
        ("job", registration("a", dormant_since=0), 3 * DAY, True, 3 * DAY),
        ("job", registration("a"), 3 * DAY, False, None),
        ("job", registration("a", dormant_since=0, is_timer=True), None, False, DAY),
        ("job", registration("a", dormant_since=0, is_timer=True), 50, False, 50),
        ("job", registration("a", dormant_since=0, is_timer=True), None, True, None),
        ("tickonce:x", registration("a", dormant_since=0), 3 * DAY, True, DAY),
        ("tickonce:x", registration("", dormant_since=0), 50, False, None),
    ],
)
def test_how_long_after_it_went_dormant_a_job_is_forgotten(job, stored, auto_clear, has_work, after):
    times = (49, 50, DAY - 1, DAY, 3 * DAY - 1, 3 * DAY, 999 * DAY)
    forgotten = (now for now in times if deploys.is_forgotten(job, stored, auto_clear, now, has_work=has_work))
    assert next(forgotten, None) == after


def test_a_digest_depends_on_the_content_and_not_on_its_order():
    one, same, other = ({"a": "1", "b": "2"}, {"b": "2", "a": "1"}, {"a": "1", "b": "3"})
    assert deploys.digest_of(Manifest(one)) == deploys.digest_of(Manifest(same)) != deploys.digest_of(Manifest(other))


@pytest.mark.parametrize(
    ("bookkeeping", "lane"),
    [("tickonce:jobs", "tickonce:jobs"), ("tickonce:steps", "tickonce:control\ttickonce:steps")],
)
def test_newer_bookkeeping_goes_in_a_lane_that_older_workers_pass_over(bookkeeping, lane):
    assert deploys.lane_of(bookkeeping) == lane
