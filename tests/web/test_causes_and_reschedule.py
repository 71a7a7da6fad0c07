"""Resolving one cause and changing a timetable, through the API and in a browser."""

from playwright.sync_api import expect

from tests.support.waiting import wait_until
from tests.web.browsing import press, tab, visit
from tests.web.reading import rows, text
from tests.web.site import MARKUP
from tickonce import cron, monthly
from tickonce.web import serving


def test_the_api_retries_one_cause(virtual):
    scheduler, harness, http = virtual
    job = scheduler.job("sync")(lambda run: 1 / 0 if run.key == "a" else {}[MARKUP])
    for key in "abc":
        job.once(key=key)
    harness.advance(raise_errors=False)
    page = http.get("/jobs/sync")
    assert len(rows(page, "cause")) == len(set(rows(http.get("/"), "problem"))) == 2 and "<img src=x" not in page.text
    cause = http.get("/api/problems").json()["items"][0]["cause"]
    assert http.post("/api/jobs/sync/retry_failed", json={"cause": cause}).json()["count"] == 2


def test_the_api_previews_reschedules_and_resets(virtual):
    scheduler, harness, http = virtual
    job = scheduler.job("report", monthly(28), missed="all")(lambda: None)
    harness.advance()

    def reschedule(**order):
        return http.post("/api/jobs/report/reschedule", json=order)

    answer = reschedule(timetable="0 4 5 * *", tz="Asia/Tokyo", dry_run=True).json()
    assert answer["ticks"][:2] == ["2027-03-05T04:00:00+09:00", "2027-04-05T04:00:00+09:00"]
    assert not answer["changed"] and not scheduler.audit()
    assert reschedule(timetable="0 4 5 * *").json()["changed"] and job.get().timetable == cron("0 4 5 * *", "UTC")
    assert http.get("/api/jobs/report").json()["overridden"]["source"].startswith("monthly(28")
    assert "Overrides the code" in text(http.get("/"))
    assert [reschedule(**order).status_code for order in ({}, {"timetable": ""}, {"timetable": "0 25 * * *"})] == [
        422
    ] * 3
    assert reschedule(timetable=None).json()["changed"] and "Overrides" not in text(http.get("/jobs/report"))


def test_in_a_browser(browser, site):
    flaky = site.client["flaky"]
    for key, note in (("a", "today"), ("b", "with order 17"), ("c", "with order 18")):
        flaky.once(key=key, args={"note": note})
    wait_until(lambda: len(flaky.dismiss_failed(dry_run=True)) == 3, "the failures")
    with serving(site.client, port=0) as server, tab(browser, base_url=server.url) as page:
        page.context.request.get(server.link)
        visit(page, "/jobs/flaky")
        press(page.locator("#status li", has_text="no luck with order #"), "Dismiss these…")
        press(page, "Dismiss 2 ticks")
        wait_until(lambda: [each.key for each in site.client.problems()] == ["a"], "one cause to be left")

        visit(page, "/jobs/report")
        press(page, "Reschedule…")
        page.get_by_label("Cron expression").fill("0 25 * * *")
        expect(page.locator("#reschedule output")).to_contain_text("25")
        page.get_by_label("Cron expression").fill("0 4 1 6 *")
        expect(page.locator("#reschedule li").first).to_contain_text("-06-01 04:00")
        press(page, "Reschedule")
        expect(page.locator("#status")).to_contain_text("Overrides the code")
        press(page, "Reschedule…")
        page.get_by_label("Go back to the code's").check()
        press(page, "Reschedule")
        expect(page.locator("#status")).not_to_contain_text("Overrides the code")
    assert site.client["report"].get().timetable == site.nightly.in_zone("UTC")
