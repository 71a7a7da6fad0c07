"""Which history rows are kept."""

import pytest

from tickonce.policy.codec import write_entry
from tickonce.policy.formats import Entry, Series, StoredRetention
from tickonce.policy.retention import Bounds, Sieve, bounds_of, is_due_for_a_sweep
from tickonce.stores.contract import Row

DAY, MB = 86_400_000, 1_000_000


@pytest.mark.parametrize(
    ("statuses", "bounds"),
    [("succeeded skipped deferred", (1, 3)), ("failed timed_out aborted interrupted lost", (2, 4))],
)
def test_which_bounds_a_status_has(statuses, bounds):
    assert {bounds_of(StoredRetention(1, 2, 3, 4), status) for status in statuses.split()} == {bounds}


SERIES = {
    "the newest are kept, however old": (3, "aaa", 99, 1, "kkk"),
    "no key has more than the count": (3, "aaaa", 0, 1, "kkkc"),
    "a quiet schedule keeps its last 8 days": (16, "a" * 16 + "R" * 17, 8, 1, "k" * 32 + "c"),
    "and 14 ticks of any age": (16, "a" * 16 + "R" * 15, 999, 1, "k" * 30 + "o"),
    "of which backfills use up none": (16, "a" * 16 + "BB" + "R" * 14, 999, 1, "k" * 32),
    "as many other keys are kept as the count": (3, "aaaRbcdb", 0, 1, "kkkkkkdk"),
    "16 MB of the newest are kept": (9, "aaa", 0, 8 * MB, "kkd"),
    "then 16 MB of other keys, and each schedule": (9, "aabcdR", 0, 8 * MB, "kkkkdk"),
    "a schedule keeps 64 KB": (3, "aaaRRR", 0, 32_000, "kkkkkd"),
}


@pytest.mark.parametrize(("count", "keys", "days_old", "size", "verdicts"), SERIES.values(), ids=SERIES)
def test_which_rows_are_kept_and_why_others_go(count, keys, days_old, size, verdicts):
    """Each letter of `keys` is a row, newest first. Only R has a recurring schedule, and B is a backfill of it."""

    def row(tick, letter):
        body = write_entry(Entry(1, "schedule", "w", 0, origin="backfill" if letter == "B" else "schedule"))
        return Row("job", letter.replace("B", "R"), "succeeded", (1000 - days_old) * DAY, 0, tick, body)

    sieve = Sieve(Bounds(count, None), 1000 * DAY)
    assert "".join(sieve.judge(row(*each), size, {"R"})[0] for each in enumerate(keys, 1)) == verdicts
    assert (sieve.rows, sieve.bytes) == (verdicts.count("k"), verdicts.count("k") * size)


@pytest.mark.parametrize(("count", "most"), [(5, 5), (10_000, 200)])
def test_the_most_rows_that_one_key_keeps_beyond_the_newest(count, most):
    assert Bounds(count, None).key_rows == most


@pytest.mark.parametrize(
    ("count", "series", "is_due"),
    [
        (10, Series(9, new_rows=1), False),
        (10, Series(10, new_rows=1), True),
        (1000, Series(1000, new_rows=100), False),
        (1000, Series(1000, new_rows=101), True),
        (9999, Series(10, 16 * MB, 1, 1), True),
        (9999, Series(1000, 16 * MB, 1, MB), False),
        (9999, Series(1000, 16 * MB, 1, 2 * MB), True),
    ],
)
def test_a_long_series_grows_by_a_tenth_before_it_is_swept(count, series, is_due):
    assert is_due_for_a_sweep(Bounds(count, None), series) == is_due
