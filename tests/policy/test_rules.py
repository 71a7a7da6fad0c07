"""Backoff and spread."""

from collections import Counter

import pytest

from tickonce.policy.rules import Rules

HOUR = 3_600_000


@pytest.mark.parametrize(("failures", "wait"), [(1, 5), (2, 70), (3, 9), (50, 9)])
def test_a_list_gives_exact_waits_and_its_last_repeats(failures, wait):
    assert Rules(backoff=(5, 70, 9)).retry_delay(failures, "seed") == wait


@pytest.mark.parametrize(
    ("backoff", "failures", "wait"),
    [(10_000, 1, 10_000), (10_000, 3, 40_000), (10_000, 10, HOUR), (10_000, 10**6, HOUR), (2 * HOUR, 5, 2 * HOUR)],
)
def test_a_wait_doubles_up_to_an_hour_and_up_to_a_tenth_is_added(backoff, failures, wait):
    waits = [Rules(backoff=backoff).retry_delay(failures, f"tenant-{number}") for number in range(200)]
    assert wait <= min(waits) < 1.01 * wait and 1.09 * wait < max(waits) < 1.1 * wait


def test_spread_scatters_numbered_keys_over_the_whole_window():
    tenths = Counter(Rules(spread=HOUR).spread_delay("job", f"tenant-{n}") * 10 // HOUR for n in range(2000))
    assert sorted(tenths) == list(range(10)) and min(tenths.values()) > 150


@pytest.mark.parametrize(
    ("spread", "job", "key", "delay"),
    [
        (0, "job", "acme", 0),
        (HOUR, "job", "acme", 2_055_794),
        (HOUR, "job", "", 1_080_626),
        (HOUR, "other", "acme", 1_896_577),
    ],
)
def test_a_keys_share_is_the_same_in_every_release(spread, job, key, delay):
    assert Rules(spread=spread).spread_delay(job, key) == delay
