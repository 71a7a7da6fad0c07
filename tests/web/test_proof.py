"""Coverage and stats, in the API and on the pages."""

from concurrent.futures import ThreadPoolExecutor
from threading import Event

import pytest
from playwright.sync_api import expect

from tests.support.waiting import wait_until
from tests.web.browsing import tab, visit
from tests.web.reading import rows, text
from tests.web.site import MARKUP
from tickonce import daily
from tickonce.web import counting, serving
from tickonce.web.pages import counts

TENANTS = [f"tenant-{number:02}" for number in range(70)]


@pytest.fixture
def billing(virtual):
    """All were billed on the 28th. On the 29th one had left, and the key with markup failed."""
    scheduler, harness, http = virtual
    bill = scheduler.job("bill", missed="all")(lambda run: 1 / (run.key != MARKUP or run.period.start.day != 29))
    bill.schedule_many(dict.fromkeys([*TENANTS, MARKUP, "left"], daily()))
    with ThreadPoolExecutor() as pool:  # Playwright runs an event loop in this thread
        pool.submit(harness.advance, "1d").result()
        bill.unschedule("left")
        pool.submit(harness.advance, "1d", raise_errors=False).result()
    return bill, harness, http


def test_the_api_counts_keys_and_pages_through_them(billing):
    _, _, http = billing
    asked, listed = (
        {"period": "2027-03-29", "state": ["absent", "failed"], "expect": ["", "left", "new"], "limit": 1},
        [],
    )
    while "cursor" not in asked or asked["cursor"]:
        answer = http.get("/api/jobs/bill/coverage", params=asked).json()
        asked["cursor"], listed = answer["cursor"], listed + [tuple(item.values()) for item in answer["items"]]
    assert listed == [("", "absent"), (MARKUP, "failed"), ("left", "absent"), ("new", "absent")]
    assert (answer["ok"], answer["period"], answer["counts"]["succeeded"]) == (False, "2027-03-29", 70)
    assert http.get("/api/jobs/bill/coverage?period=March").status_code == 422
    assert http.get("/api/jobs/nobody/coverage?period=2027").status_code == 404


def test_the_api_retries_the_failures_of_one_key(billing):
    _, _, http = billing
    for key, count in ((MARKUP[:-1], 0), (MARKUP, 1)):
        assert http.post("/api/jobs/bill/retry_failed", json={"key": key, "dry_run": True}).json()["count"] == count


def test_the_api_gives_stats(billing):
    _, _, http = billing
    [row] = http.get("/api/jobs/bill/stats?by=hour&since=2027-03-29T00:00:00Z").json()["items"]
    assert (row["start"], row["counts"]["failed"], row["lateness"]) == ("2027-03-29T00:00:00Z", 1, {"p50": 0, "p95": 0})


def test_the_page_leads_with_the_latest_period_and_counts_its_tabs(billing):
    _, _, http = billing
    page = text(http.get("/jobs/bill"))
    assert "2027-03-29 70 of 72 keys succeeded 70 succeeded 1 failed 0 skipped 0 pending 1 absent" in page
    assert "2027-03-28 72 of 72 keys succeeded" in page and "background" not in page
    assert "All 71 Failing 1 Held 0" in page and "Outcomes 142 succeeded, 1 failed" in page
    assert "All 143 Failed 1 Running 0 Succeeded 142" in page
    assert "All 10 Failing 0" in text(http.get("/jobs/bill?prefix=tenant-1"))
    assert rows(http.get("/jobs/bill?state=succeeded&page=2"), "key") == TENANTS[60:]
    assert "'March' is not a period" in text(http.get("/jobs/bill?period=March"))
    assert "Latest period" not in text(http.get("/jobs/bill?key=left"))


@pytest.mark.parametrize(("control", "state"), [("unschedule", "absent"), ("pause", "pending")])
def test_the_overview_does_not_say_that_all_is_well_while_a_tenant_is_missing(virtual, control, state):
    scheduler, harness, http = virtual
    bill = scheduler.job("bill")(lambda: None)
    bill.schedule_many(dict.fromkeys(["acme", "left"], daily()))
    harness.advance("1d")
    assert "Everything is on schedule" in text(http.get("/"))
    getattr(bill, control)("left")
    harness.advance("1d")
    page = text(http.get("/"))
    assert "1 job left keys out" in page and f"bill 1 of 2 keys in 2027-03-29 1 {state}" in page


def test_a_job_that_gets_slower_shows_it(virtual):
    scheduler, harness, http = virtual
    lengths = iter([10, 20, 40])
    scheduler.job("sync", daily())(lambda: setattr(harness._clock, "time", harness._clock.time + 1000 * next(lengths)))
    harness.advance("3d")
    page = text(http.get("/jobs/sync"))
    assert "2027-03-28 UTC: median 10 s" in page and "2027-03-30 UTC: median 40 s" in page
    assert "Outcomes 1 succeeded" in text(http.get("/jobs/sync?over=day"))
    assert "7 days from 2027-03-24 UTC: 3 succeeded" in text(http.get("/jobs/sync?over=year"))


def test_a_large_count_is_made_in_the_background_and_says_so(billing, monkeypatch):
    _, _, http = billing
    may_count, coverage = Event(), counts.coverage

    def slow(namespace, **options):
        namespace.get(("bill", ""))
        may_count.wait()
        return coverage(namespace, **options)

    monkeypatch.setattr(counting, "READ_FOR_A_PAGE", 0)
    monkeypatch.setattr(counts, "coverage", slow)
    assert "2027-03-29 Counting its keys in the background…" in text(http.get("/jobs/bill?state=absent"))
    may_count.set()
    wait_until(lambda: rows(http.get("/jobs/bill?state=absent"), "key") == ["left"], "the count")
    assert "1 absent Counted its keys in the background, just now" in text(http.get("/jobs/bill"))


@pytest.mark.parametrize("width", [320, 1280])
def test_in_a_browser_a_count_opens_its_list_and_other_periods_can_be_picked(billing, virtual, browser, width):
    with (
        serving(virtual[0], port=0) as server,
        tab(browser, base_url=server.url, viewport={"width": width, "height": 800}) as page,
    ):
        page.context.request.get(server.link)
        visit(page, "/jobs/bill")
        page.get_by_role("link", name="1 failed", exact=True).click()
        expect(page.locator(".key-list li")).to_have_text([MARKUP])
        assert page.evaluate("[...document.querySelectorAll('html, .card')].every(e => e.scrollWidth <= e.clientWidth)")
        page.get_by_label("Later period").click()
        expect(page.locator(".period h3").first).to_have_text("2027-03-30 0 of 71 keys succeeded")
        page.get_by_label("Go to a period").fill("2027-03")
        page.keyboard.press("Enter")
        expect(page.locator(".period h3").first).to_have_text("2027-03 1 of 72 keys succeeded")
        page.get_by_role("link", name="Day", exact=True).click()
        expect(page.get_by_role("img", name="Duration over the last day")).to_be_visible()
