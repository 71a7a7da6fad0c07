"""The pages of a step, while ticks wait at it."""

import re
from datetime import timedelta

import pytest

from tests.web.reading import buttons, press, text
from tests.web.site import MORNING, encoded
from tickonce import daily

STEP_PAGE = "/jobs/email?key=acme"


@pytest.fixture
def chain(virtual):
    scheduler, harness, _ = virtual
    invoice = scheduler.job("invoice")(lambda: None)
    scheduler.job("email", after=invoice)(lambda: None)
    invoice.schedule(daily(), key="acme")
    harness.advance()
    return virtual


@pytest.fixture
def lagging(chain):
    """25 ticks of a backfill, from two years ago, wait at the paused step."""
    scheduler, harness, _ = chain
    scheduler["email"].pause()
    scheduler["invoice"].backfill(MORNING - timedelta(days=730), MORNING - timedelta(days=705), key="acme")
    harness.advance("1m")
    return chain


def test_the_page_counts_all_ticks_that_wait_and_aborts_one_from_its_list(lagging):
    scheduler, _, http = lagging
    first, page = scheduler["email"].get("acme").queued[0], http.get(STEP_PAGE)
    assert "Waiting 25 runs" in text(page) and first in text(page)
    assert press(http, page, "Abort")["changed"]
    assert "Waiting 24 runs" in text(http.get(STEP_PAGE))
    assert [row.id for row in scheduler.history("email", status="aborted")] == [first]


@pytest.mark.parametrize("place", [0, 19, 20, 24])
def test_each_tick_that_waits_has_a_page_that_aborts_it(lagging, place):
    scheduler, _, http = lagging
    run_id = scheduler["email"].get("acme").queued[place]
    page = http.get(f"/runs/{encoded(run_id)}")
    assert "waiting to start" in text(page) and buttons(page) == ["Abort"]
    assert press(http, page, "Abort")["changed"]
    page = http.get(f"/runs/{encoded(run_id)}")
    assert "Aborted" in text(page) and buttons(page) == ["Retry"]


def test_the_steps_page_cancels_the_backfill_that_waits_there(lagging):
    scheduler, harness, http = lagging
    assert press(http, http.get(STEP_PAGE), "Cancel the backfill") == {"count": 25}
    scheduler["email"].resume()
    assert harness.advance("1m") == []
    assert "Cancel the backfill" not in buttons(http.get(STEP_PAGE))


def test_the_steps_of_a_backfill_are_not_shown_as_late(lagging):
    scheduler, harness, http = lagging
    scheduler["email"].resume()
    newest = harness.advance("1m")[-1]
    for path in ("/jobs/email", "/runs?job=email", f"/runs/{encoded(newest.id)}"):
        shown = text(http.get(path))
        assert "Succeeded" in shown and not re.search(r"\b7\d\dd", shown)


def test_running_a_step_that_has_never_run_asks_for_a_key(chain):
    _, harness, http = chain
    page = http.get("/jobs/email")
    assert "Run now…" in text(page) and "Run now" not in buttons(page)
    refused = http.post("/api/jobs/email/trigger", json={})
    assert refused.status_code == 422 and "'acme'" in refused.json()["detail"]
    run_id = http.post("/api/jobs/email/trigger", json={"key": "acme"}).json()["run_id"]
    assert [(row.id, row.key) for row in harness.advance()] == [(run_id, "acme")]
