"""A call with `max_delay` keeps the bound of a one-shot that a worker has claimed and not started."""

import pytest
from msgspec import Raw

from tests.support.records import Stored, minutes, ms
from tickonce import at
from tickonce.policy import edits, outcomes, starts
from tickonce.policy.formats import Plan
from tickonce.values.times import from_ms


def call(stored, minute, max_delay=60, stored_at=None):
    """Call `once` with a delay of 30 minutes, and the minute in its args."""
    args = Raw(b'{"call":%d}' % minute)
    plan = Plan(at=ms(minute + 30), args=args, counted=True, max_delay=max_delay and max_delay * 60_000)
    clock = minute if stored_at is None else stored_at
    stored.edit(clock, lambda draft, now: edits.put(draft, plan, edits.ONE_SHOT_RULES, now, from_once=True))


def claimed_at_its_bound():
    stored = Stored(at(from_ms(ms(30))))
    for minute in (20, 40):
        call(stored, minute)
    return stored, stored.lease(60)


def give_back(stored, minute):
    draft = stored.open()
    outcomes.withdraw(draft)
    draft.releases = True
    stored.write(draft, minute)


def runs(stored):
    found = []
    while stored.record and (attempt := stored.claim(now := max(70, stored.due))):
        found.append((minutes(attempt.tick), bytes(attempt.args)))
        stored.finish(now)
    return found


def test_a_call_between_the_claim_and_the_start_follows_the_run():
    stored, mark = claimed_at_its_bound()
    call(stored, 61)
    draft, _ = starts.take(stored.record, mark, ms(61))
    assert draft.body.running and (minutes(draft.body.running.tick), minutes(draft.body.next)) == (60, 91)


def test_a_claim_that_is_given_back_after_the_last_call_still_runs():
    stored, _ = claimed_at_its_bound()
    for minute in (61, 62):
        call(stored, minute)
    give_back(stored, 63)
    assert (runs(stored), stored.skips) == ([(60, b'{"call":40}'), (92, b'{"call":62}')], [])


@pytest.mark.parametrize("given_back_before", [61, 62, 63])
def test_a_claim_that_is_given_back_keeps_its_bound_and_gets_the_newest_args(given_back_before):
    stored, _ = claimed_at_its_bound()
    for minute in (61, 62, 63):
        if minute == given_back_before:
            give_back(stored, minute)
        call(stored, minute)
    assert (runs(stored), stored.skips) == ([(60, b'{"call":63}')], [])


@pytest.mark.parametrize("given_back_at", [62, 64])
def test_a_call_without_max_delay_replaces_it_all_the_same(given_back_at):
    stored, _ = claimed_at_its_bound()
    call(stored, 61)
    if given_back_at == 62:
        give_back(stored, 62)
    call(stored, 63, max_delay=None)
    if given_back_at == 64:
        give_back(stored, 64)
    assert runs(stored) == [(93, b'{"call":63}')]


def test_the_bound_holds_when_the_stores_clock_goes_back_in_the_middle_of_a_call():
    stored = Stored(at(from_ms(ms(30))))
    call(stored, 20)
    call(stored, 45, stored_at=-10)
    assert runs(stored) == [(60, b'{"call":45}')]
