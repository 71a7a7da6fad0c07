"""Periods, ended plans, suspensions, several backfills and waiting steps, on a virtual clock."""

from datetime import UTC, datetime
from functools import partial

import pytest

from tickonce import Scheduler, daily, monthly
from tickonce.testing import Harness


def utc(*parts):
    return datetime(2027, *parts, tzinfo=UTC)


class Shop:
    """It is 10 March. `declined` is held since February, and `plan` has had its two ticks in Tokyo."""

    def __init__(self, cli):
        self.scheduler = Scheduler()
        self.bill = self.scheduler.job("bill", missed="all", on_failure="hold")(self._charge)
        self.cli, self.said_while_running = partial(cli, scheduler=self.scheduler), None
        self.harness = Harness(self.scheduler, start=utc(1, 1))
        plan = monthly(2, tz="Asia/Tokyo").times(2)
        self.bill.schedule_many({"acme": monthly(5), "declined": monthly(3), "plan": plan})
        self.harness.advance(utc(3, 10), raise_errors=False)

    def _charge(self, run):
        if (run.key, str(run.period)) == ("declined", "2027-02"):
            raise ValueError("declined")
        if run.key == "acme":
            self.said_while_running = self.says("why bill --key acme")

    def says(self, line):
        result = self.cli(*line.split())
        assert result.status == 0, result.err
        return " ".join(result.out.split())


@pytest.fixture
def shop(cli):
    shop = Shop(cli)
    with shop.harness:
        yield shop


def test_why_show_and_history_name_the_period(shop):
    assert shop.says("why bill --key acme") == "It runs next in 26d; its last run, for 2027-03, succeeded 5d ago."
    assert "because the tick for 2027-02 failed: ValueError: declined" in shop.says("why bill")
    assert shop.said_while_running.endswith("(period 2027-03).")
    assert "Period 2027-01" in shop.says("show bill/acme@2027-01-05T00:00:00Z")
    assert "for 2027-02, ValueError: declined" in shop.says("history bill --status failed")
    assert [run["period"] for run in shop.cli("history", "bill", "-k", "plan", "--json").json] == ["2027-02", "2027-01"]


def test_an_ended_plan_is_listed_shown_backfilled_in_its_zone_and_removed(shop):
    assert [each["key"] for each in shop.cli("schedules", "--status", "ended", "--json").json] == ["plan"]
    shown = shop.says("show bill --key plan")
    assert shown.startswith("bill (key 'plan') ended") and "2 times in all" in shown and "Next" not in shown
    assert "1 tick " in shop.says("backfill bill --key plan --from 2027-01-02 --to 2027-01-02 --rerun --dry-run")
    shop.says("remove bill --key plan --yes")
    assert shop.scheduler.schedules(status="ended") == []


def test_a_key_that_has_left_is_not_shown_with_the_other_keys_facts(shop):
    shop.bill.unschedule("plan")
    shown = shop.says("show bill --key plan")
    assert shown.startswith("bill (key 'plan') idle") and "Next" not in shown
    assert f"Last success {utc(2, 1, 15).astimezone():%Y-%m-%d %H:%M}" in shown


@pytest.mark.parametrize(("flag", "runs"), [("", 2), ("--catch-up", 2), ("--no-catch-up", 0)])
def test_only_no_catch_up_skips_a_suspension(shop, flag, runs):
    shop.says("pause bill --key acme")
    shop.harness.advance(utc(5, 10))
    assert ("It skips 2 ticks" in shop.says(f"resume bill --key acme {flag}")) == (not runs)
    assert len(shop.harness.advance()) == runs
    assert ("from 2027-04, 2 ticks: fell in a pause" in shop.says("history bill")) == (not runs)


def test_one_of_several_backfills_is_cancelled_only_by_its_range(shop):
    shop.says("backfill bill --key acme --from 2026-01-01 --to 2026-03-31")
    shop.says("backfill bill --key acme --from 2026-11-01 --to 2026-12-31")
    refused = shop.cli("backfill", "bill", "--key", "acme", "--cancel")
    assert refused.status == 1
    for said in (refused.err, shop.says("show bill --key acme")):
        assert "3 ticks left, from 2026-01-05" in said and "2 ticks left, from 2026-11-05" in said
    for said in ("Cancelled 3 ticks.", "Nothing changed: no backfill waits in that range."):
        assert shop.says("backfill bill --key acme --cancel --from 2026-01-05 --to 2026-03-05") == said
    assert shop.says("backfill bill --key acme --cancel") == "Cancelled 2 ticks."


@pytest.mark.parametrize(("keys", "in_all"), [(2, "50 ticks"), (21, "at least 500 ticks")])
def test_why_counts_the_ticks_that_wait_at_a_step(shop, keys, in_all):
    extract = shop.scheduler.job("extract")(lambda: None)
    load = shop.scheduler.job("load", after=extract)(lambda: None)
    extract.schedule_many({str(key): daily() for key in range(keys)})
    load.pause()
    shop.harness.advance("25d")
    assert shop.says("why load") == f"It was paused 25d ago; {in_all} wait at this step."
    assert shop.says("why load --key 1") == "It was paused 25d ago with its job; 25 ticks wait at this step."
    load.resume()
    shop.harness.advance()
    assert "wait" not in shop.says("why load")


def test_a_backfill_takes_months(shop):
    assert "2 ticks" in shop.says("backfill bill --key acme --from 2027-02 --rerun --dry-run")
    assert "1 tick " in shop.says("backfill bill --key plan --from 2027-02 --to 2027-02 --rerun --dry-run")


@pytest.mark.parametrize("action", ["retry", "dismiss"])
def test_one_keys_failures_are_chosen_without_those_of_longer_keys(shop, action):
    assert "Nothing to" in shop.says(f"{action} --job bill --failing --key decline")
    assert "1 failed tick" in shop.says(f"{action} --job bill --failing --key declined")
    assert [(entry.action, entry.key) for entry in shop.scheduler.audit("bill")] == [(action, "declined")]
