"""Monthly bills through an upgrade in the middle of a month, and through a rollback."""

import pytest

from tests.upgrades.releases import FIRST_RELEASE, MAIN, check_out
from tests.upgrades.turns import Turns


@pytest.fixture(scope="module", params=["0.1.0", "0.2.0"])
def earlier(request, tmp_path_factory, released):
    return released if request.param == "0.2.0" else check_out(tmp_path_factory.mktemp("first"), FIRST_RELEASE)


def months(turns, key, job="bill"):
    return [int(date[:2]) for date in turns.seen("date", key, job)]


SPELLINGS = {"form": "monthly({}, '09:00')", "cron": "cron('0 9 {} * *', tz='Asia/Tokyo')"}

EDITS = {
    "none": "pass",
    "earlier": "bill.schedule(monthly(2), key=key)",
    "later": "bill.schedule(cron('0 9 25 * *'), key=key)",
    "another zone": "bill.schedule(monthly(2, tz='America/Los_Angeles'), key=key)",
    "leaves and returns": "bill.unschedule(key); bill.schedule(monthly(25), key=key)",
}


@pytest.mark.parametrize("spelling", SPELLINGS.values(), ids=SPELLINGS)
def test_an_upgrade_in_february_doubles_and_loses_no_month_whatever_edit_follows(earlier, spelling):
    """By then February has been billed for the 5th, is owed for the 8th, and is still to come for the 15th."""
    turns = Turns()
    keys = {f"{day} {name}": (day, EDITS[name]) for day in (5, 8, 15) for name in EDITS}
    del keys["8 leaves and returns"]  # leaving drops what is owed
    stored = [f"bill.schedule({spelling.format(day)}, key={key!r})" for key, (day, _) in keys.items()]
    turns.take(earlier, "\n".join([*stored, "harness.advance(utc(2, 6))", "harness.downtime(utc(2, 10))"]))
    edits = [f"key = {key!r}; {edit}" for key, (_, edit) in keys.items()]
    turns.take(MAIN, "\n".join([*edits, "harness.advance(utc(4, 30))"]))
    assert {key: months(turns, key) for key in keys} == {key: [1, 2, 3, 4] for key in keys}
    for key, (day, _) in keys.items():
        assert turns.seen("period", key) == [None, None if day == 5 else "2027-02", "2027-03", "2027-04"]


def test_a_failure_from_before_an_upgrade_keeps_its_month_through_an_edit(earlier):
    turns = Turns()
    turns.take(
        earlier,
        """
bill.schedule(monthly(5), key="k")
harness.advance(utc(2, 1))
failing.add("k")
harness.advance(utc(2, 10), raise_errors=False)
""",
    )
    turns.take(
        MAIN,
        """
bill.schedule(monthly(20), key="k")
harness.advance(utc(2, 25))
assert not (offered := bill.backfill(utc(1, 1), harness.now, "k")), offered
bill.retry_failed()
harness.advance(utc(3, 31))
""",
    )
    assert turns.seen("date", "k") == ["01-05", "02-05", "03-20"]
    assert turns.seen("period", "k") == [None, "2027-02", "2027-03"]


LEFT_BY_MAIN = """
for key, day in {"billed": 5, "moved": 15, "owed": 5, "failed": 5, "back": 5, "backfilled": 5, "suspended": 5}.items():
    bill.schedule(monthly(day), key=key, args={"price": 10})
harness.advance(utc(2, 1))
for key in ("owed", "backfilled", "suspended"):
    bill.pause(key)
failing.add("failed")
scheduler["mail"].pause()
harness.advance(utc(2, 10), raise_errors=False)
bill.unschedule("back")
for key, day in {"billed": 20, "moved": 1, "owed": 20, "back": 20}.items():
    bill.schedule(monthly(day), key=key, args={"price": 20})
bill.backfill(utc(2, 1), harness.now, "backfilled")
bill.resume("suspended", catch_up=False)
"""
CARRYING_ON = """
bill.resume("owed"), bill.resume("backfilled"), scheduler["mail"].resume(), bill.retry_failed()
harness.advance(utc(3, 10))
"""


@pytest.mark.parametrize("carries_on", [True, False], ids=["and runs", "and only edits"])
def test_the_last_release_carries_on_with_periods_in_the_records_and_hands_them_back(released, carries_on):
    turns = Turns(with_step=True)
    turns.take(MAIN, LEFT_BY_MAIN)
    turns.take(released, CARRYING_ON if carries_on else 'bill.pause("billed"), bill.resume("billed")')
    if not carries_on:
        turns.take(MAIN, CARRYING_ON)
        assert turns.seen("price", "owed") == [10, 10]
        assert turns.seen("period", "moved", "mail") == ["2027-01", "2027-02", "2027-03"]
    turns.take(
        MAIN,
        """
for each in scheduler.schedules("bill"):
    bill.schedule(monthly(25), key=each.key)
harness.advance(utc(4, 30))
assert scheduler.problems() == []
""",
    )
    expected = {key: [1, 2, 3, 4] for key in ("billed", "moved", "owed", "failed", "back", "backfilled")}
    for job in ("bill", "mail"):
        assert {key: months(turns, key, job) for key in [*expected, "suspended"]} == expected | {"suspended": [1, 3, 4]}


def test_a_key_that_has_left_does_not_run_under_the_last_release_and_is_remembered_after_it(released):
    turns = Turns()
    turns.take(MAIN, 'bill.schedule(monthly(5), key="k"); harness.advance(utc(1, 10)); bill.unschedule("k")')
    turns.take(released, 'harness.advance(utc(1, 15)); assert not scheduler.problems() and not bill.get("k")')
    turns.take(MAIN, 'bill.schedule(monthly(20), key="k"); harness.advance(utc(2, 28))')
    assert turns.seen("date", "k") == ["01-05", "02-20"]


def test_the_last_release_keeps_an_override_and_runs_a_debounced_one_shot(released):
    turns, declare = Turns(), 'report = scheduler.job("report", monthly(5))(bill.function); harness.advance()\n'
    debounce = 'bill.once(key="k", delay="2d", max_delay="3d")\n'
    turns.take(MAIN, f'{declare}{debounce}report.reschedule(monthly(9)); harness.advance("36h")\n{debounce}')
    turns.take(released, f"{declare}harness.advance(utc(1, 31))")
    turns.take(MAIN, f"{declare}assert report.reschedule(None); harness.advance(utc(2, 28))")
    assert turns.seen("date", "", "report") == ["01-09", "02-05"] and turns.seen("date", "k") == ["01-04"]
