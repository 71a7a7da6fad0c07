"""Periods, ended plans, suspensions and several backfills, on the pages and in the API."""

from datetime import timedelta

import pytest

from tests.web.reading import buttons, press, rows, statuses, text
from tests.web.site import MORNING
from tickonce import daily

KEY_PAGE = "/jobs/bill?key=acme"


@pytest.fixture
def billing(virtual):
    """Each key has had two ticks, and `plan` will have no more."""
    scheduler, harness, http = virtual
    bill = scheduler.job("bill", missed="all")(lambda: None)
    bill.schedule_many({"acme": daily(), "plan": daily(tz="Asia/Tokyo").times(2)})
    harness.advance("2d")
    return bill, harness, http


def test_runs_show_their_period(billing):
    _, harness, http = billing
    today = str(harness.now.date())
    assert f"acme for {today}" in text(http.get(KEY_PAGE)) and f"Period {today}" in text(http.get(KEY_PAGE))
    assert http.get("/api/runs?job=bill&key=acme").json()["items"][0]["period"] == today


def test_an_ended_plan_has_a_tab_and_a_page_that_offer_only_what_works(billing):
    _, _, http = billing
    listed, page = http.get("/jobs/bill?status=ended"), http.get("/jobs/bill?key=plan")
    assert (rows(listed, "schedule"), buttons(listed), buttons(page)) == (["plan"], [], [])
    assert statuses(page) == ["Ended"] and "2 times in all" in text(page) and "Last success None" not in text(page)
    assert "Backfill…" in text(page) and "Pause…" not in text(page)
    assert "JST" in text(
        http.get("/preview/backfill?job=bill&key=plan&start=2020-01-01T00:00&end=2099-01-01T00:00&rerun=1")
    )


@pytest.mark.parametrize(("label", "runs"), [("Resume", 3), ("Resume and skip", 0)])
def test_a_suspension_is_skipped_only_when_that_is_asked_for(billing, label, runs):
    bill, harness, http = billing
    bill.pause("acme")
    harness.advance("3d")
    answer = press(http, http.get(KEY_PAGE), label)
    assert ("It skips 3 ticks" in (answer.get("note") or "")) == (not runs)
    assert len(harness.advance()) == runs


def test_each_backfill_has_a_line_that_cancels_only_it(billing):
    bill, _, http = billing
    for first, last in ((9, 6), (4, 2)):
        bill.backfill(MORNING - timedelta(days=first), MORNING - timedelta(days=last), "acme")
    page = http.get(KEY_PAGE)
    assert "3 ticks left to run" in text(page) and "2 ticks left to run" in text(page)
    assert press(http, page, "Cancel the backfill") == {"count": 3}
    assert [each["left"] for each in http.get("/api/jobs/bill/schedules").json()["items"][0]["backfills"]] == [2]
