"""The dashboard in headless Chromium, with the page's clock in the test's hands."""

import re
from threading import Event

import pytest
from playwright.sync_api import expect

from tests.support.waiting import wait_until
from tests.web.browsing import TOKYO, press, tab, visit
from tests.web.site import MARKUP, encoded
from tickonce import StoreUnavailable, daily
from tickonce.web import serving


@pytest.fixture
def server(site):
    with serving(site.client, port=0) as server:
        yield server


@pytest.fixture
def page(browser, server):
    with tab(browser, base_url=server.url) as page:
        page.context.request.get(server.link)
        page.clock.install()
        yield page


def next_update(page):
    page.clock.fast_forward(2000)


def test_the_login_form_leads_to_the_page_that_was_asked_for(page, server):
    page.context.clear_cookies()
    page.goto("/jobs/report?show=failed")
    page.get_by_label("Token").fill(server.token)
    page.keyboard.press("Enter")
    expect(page).to_have_url(f"{server.url}/jobs/report?show=failed")
    expect(page.locator("h1")).to_contain_text("report")
    assert "session" not in page.evaluate("document.cookie")
    press(page, "Log out")
    expect(page.get_by_label("Token")).to_be_visible()
    assert page.request.get("/api/jobs").status == 401


def test_a_problem_appears_by_itself_and_a_retry_clears_it(page, site):
    visit(page, "/")
    page.get_by_role("link", name="report", exact=True).focus()
    run_id = site.run("flaky", "failed")
    next_update(page)
    expect(page).to_have_title("(1) Overview · tickonce")
    expect(page.locator(":focus")).to_have_text("report")
    site.is_mended = True
    press(page, "Retry")
    site.reaches(run_id, "succeeded")
    next_update(page)
    expect(page.locator("h1")).to_have_text("Everything is on schedule")


def test_search_and_the_controls_work_by_keyboard(page, site):
    visit(page, "/")
    page.keyboard.type("/bill")
    expect(page.locator("tbody .name")).to_have_text(["report"])
    expect(page.locator(":focus")).to_have_value("bill")
    page.keyboard.press("Tab")
    page.keyboard.press("Enter")
    page.wait_for_url("**/jobs/report")
    page.wait_for_selector("[data-ready]")
    page.get_by_role("button", name="Pause…").press("Enter")
    page.keyboard.type("migra")
    site.run("report")
    next_update(page)
    expect(page.locator("#history details")).to_have_count(1)  # the page was updated behind the open dialog
    page.keyboard.type("tion\n")
    expect(page.locator(".sentence")).to_contain_text("migration")
    page.get_by_role("button", name="Resume", exact=True).press("Enter")
    expect(page.locator(".sentence")).to_contain_text("It runs next")
    page.get_by_role("button", name="Run now").press("Enter")
    wait_until(lambda: len(site.client.history("report")) == 2, "the triggered run")


def test_times_follow_the_chosen_zone_in_every_tab(page, site):
    next_at = site.client["report"].get().next_at
    other = page.context.new_page()
    for each in (page, other):
        visit(each, "/jobs/report")
        expect(each.locator("#status time")).to_contain_text(f"{next_at.astimezone(TOKYO):%H:%M}")
    press(other, "Live")
    press(page, "Local time")
    for each in (page, other):
        expect(each.locator("#status time")).to_contain_text(f"{next_at:%H:%M}")
        expect(each.locator("#zone")).to_have_text("UTC")


def test_a_backfill_is_confirmed_from_its_preview_and_can_be_cancelled(page, site):
    site.add("load", daily("23:30", tz="America/New_York"), handler=site.waiting)
    visit(page, "/jobs/load")
    press(page, "Backfill…")
    page.get_by_label("From", exact=True).fill("2020-01-01T00:00")
    page.get_by_label("To", exact=True).fill("2020-12-31T23:30")
    expect(page.locator(".preview button")).to_have_text("Run 366 ticks")
    page.keyboard.press("Enter")
    stop_the_clock(page)
    page.get_by_label("To", exact=True).fill("2020-01-03T23:30")
    assert page.locator(".preview button").count() == 0
    page.clock.resume()
    expect(page.locator(".preview li")).to_have_text([re.compile(f"2020-01-0{day} 23:30:00 EST") for day in (1, 2, 3)])
    assert site.client.audit() == []
    press(page, "Run 3 ticks")
    site.reaches("load@2020-01-02T04:30:00Z", "running")
    next_update(page)
    press(page, "Cancel the backfill")
    expect(page.locator("#toast")).to_have_text("Ticks dropped: 2.")
    assert site.client["load"].get().backfill_left == 0


def stop_the_clock(page):
    page.clock.pause_at(page.evaluate("Date.now()") / 1000 + 30)


@pytest.mark.parametrize(("path", "name", "action"), [("report", "Run now", "trigger"), ("digest", "Pause", "pause")])
def test_a_double_click_is_one_action(page, site, path, name, action):
    site.add_tenants(["acme"])
    visit(page, f"/jobs/{path}")
    stop_the_clock(page)
    page.get_by_role("button", name=name, exact=True).hover()
    page.evaluate("real = fetch; fetch = (url, init) => (posts += init.method === 'POST', real(url, init)); posts = 0")
    page.mouse.down(), page.mouse.up()
    expect(page.locator("#changes")).to_contain_text(action)  # the answer has come, and the page has changed
    page.locator("button:hover").wait_for()
    page.clock.run_for(150)
    page.mouse.down(), page.mouse.up()
    assert page.evaluate("posts") == 1
    page.clock.run_for(1000)
    page.mouse.down(), page.mouse.up()
    assert page.evaluate("posts") == 2


def test_a_control_whose_answer_was_lost_can_be_used_again(page, site):
    visit(page, "/jobs/report")
    page.route("**/trigger", lambda route: (route.fetch(), route.abort()), times=1)
    press(page, "Run now")
    expect(page.locator("#toast")).to_contain_text("No answer came")
    wait_until(lambda: site.client.history("report", status="succeeded"), "the run")
    next_update(page)
    press(page, "Run now")
    expect(page.locator("#toast")).to_have_text("A run is queued.")
    assert len(site.client.audit()) == 1


def test_filters_and_pages_are_in_the_address_and_back_undoes_each(page, site):
    site.run("flaky", "failed")
    for _ in range(51):
        site.run("report")
    visit(page, "/workers")
    visit(page, "/runs")
    page.get_by_label("Job").fill("report")
    page.get_by_label("Ended from").fill("2020-01-01T09:00")
    press(page, "Filter")
    expect(page).to_have_url(re.compile(r"/runs\?job=report&since=2020-01-01T00%3A00"))
    expect(page.get_by_role("link", name="Older")).to_have_attribute("href", re.compile("job=report"))
    page.get_by_role("link", name="Older").click()
    expect(page.locator("#history details")).to_have_count(1)
    page.go_back()
    expect(page.locator("#history details")).to_have_count(50)
    page.go_back()
    expect(page.get_by_label("Job")).to_have_value("")
    assert page.url.endswith("/runs")


def test_a_long_name_and_an_arabic_key_are_readable_on_a_phone(page, site):
    name, key = "billing:reconcile-invoices-with-the-ledger-eu", "عميل"
    site.add(name, handler=lambda: {}["the last words"])
    site.client[name].schedule(site.nightly, key=key)
    run_id = site.reaches(site.client[name].trigger(key), "failed").id
    page.set_viewport_size({"width": 375, "height": 740})
    visit(page, "/runs")
    notes = page.locator(".notes")
    expect(notes).to_contain_text("the last words")
    assert notes.evaluate("each => each.scrollWidth <= each.clientWidth && each.scrollHeight <= each.clientHeight")
    page.set_viewport_size({"width": 1200, "height": 740})
    visit(page, f"/runs/{encoded(run_id)}")
    places = """id => {
        const range = new Range(), date = id.lastChild, at = date.data.indexOf("@");
        return [at + 1, at + 6, at + 9].map(place => (range.setStart(date, place), range.setEnd(date, place + 1),
            range.getBoundingClientRect().left));
    }"""
    year, month, day = page.locator("#run-id").evaluate(places)
    assert page.locator("#run-id bdi").bounding_box()["x"] < year < month < day


def test_a_run_is_aborted_from_its_worker_after_a_question(page, site):
    run_id = site.run("slow", "running")
    visit(page, "/workers")
    page.once("dialog", lambda dialog: dialog.dismiss())
    press(page, "Abort")
    expect(page.locator("#toast")).to_be_empty()
    next_update(page)
    page.once("dialog", lambda dialog: dialog.accept())
    press(page, "Abort")
    expect(page.locator("#toast")).to_have_text("The run is being aborted.")
    site.reaches(run_id, "aborted")


def test_an_open_row_outlasts_newer_runs_and_stays_true(page, site):
    run_id = site.run("slow", "running")
    visit(page, "/runs?show=running")
    page.locator("summary").click()
    page.once("dialog", lambda dialog: dialog.accept())
    press(page, "Abort")
    site.reaches(run_id, "aborted")
    next_update(page)
    expect(page.locator("details[open] .status")).to_have_text("Aborted")
    expect(page.locator("details[open] button")).to_have_text(["Retry"])
    site.add("other", handler=site.waiting)
    site.run("other", "running")
    next_update(page)
    expect(page.locator("#history .status")).to_have_text(["Running", "Aborted"])
    page.locator("details[open] summary").click()
    next_update(page)
    expect(page.locator("#history .status")).to_have_text(["Running"])


def test_a_frozen_server_is_not_called_live(page, site, monkeypatch):
    asked, thawed, workers = Event(), Event(), site.client.workers
    visit(page, "/workers")
    monkeypatch.setattr(site.client, "workers", lambda: asked.set() or (thawed.wait(120) and workers()))
    try:
        assert asked.wait(60)
        page.clock.run_for(8000)
        assert page.locator("#live").inner_text() == "Stale"
        assert "out of date" in page.get_by_role("alert").inner_text()
    finally:
        thawed.set()
    expect(page.locator("#live")).to_have_text("Live")


def test_a_slow_answer_is_not_followed_by_a_false_alarm(page):
    visit(page, "/workers")
    stop_the_clock(page)
    page.evaluate("real = fetch; fetch = (...terms) => new Promise((go) => (answer = () => go(real(...terms)))); 0")
    press(page, "Local time")  # which asks for the page again
    page.clock.run_for(8000)
    expect(page.locator("#live")).to_have_text("Stale")
    page.evaluate("answer()")
    expect(page.locator("#live")).to_have_text("Live")
    page.clock.run_for(19_000)  # it now asks less often
    assert page.locator("#live").inner_text() == "Live"
    page.clock.run_for(7000)
    assert page.locator("#live").inner_text() == "Stale"


def test_a_pause_lasts_as_long_as_people_type(page, site):
    visit(page, "/jobs/report")
    placeholder = page.locator("[name=until]").get_attribute("placeholder")
    for typed, minutes in {"2 hours": 120, "30 min": 30, "30 ": 30, placeholder: None}.items():
        page.clock.run_for(1000)  # or it would count as a double click
        press(page, "Pause…")
        page.get_by_label("Resume by itself after").fill(typed)
        page.keyboard.press("Enter")
        [pause] = wait_until(lambda: site.client["report"].get().pauses, f"a pause of {typed}")
        assert (pause.until and round((pause.until - pause.at).total_seconds() / 60)) == minutes
        press(page, "Resume")
        expect(page.locator(".sentence")).to_contain_text("It runs next")


def test_users_text_stays_text_and_fits_a_phone(page, site):
    name = MARKUP + "x" * 100
    for each in (name, ".."):
        site.add(each, site.nightly, tags=[MARKUP])
    site.client[name].pause(reason=MARKUP)
    site.client["flaky"].schedule(site.nightly, key=name, args={"note": MARKUP})
    failed = site.reaches(site.client["flaky"].trigger(name), "failed").id
    site.run("echo", "failed")
    page.set_viewport_size({"width": 360, "height": 740})
    runs_and_jobs = [f"/runs/{encoded(failed)}", f"/jobs/{encoded(name)}", "/jobs/flaky", "/jobs/echo"]
    for path in [
        "/runs",
        "/workers",
        "/audit",
        f"/?q={encoded(name)}",
        "/timeline",
        *runs_and_jobs,
        f"/jobs/no{encoded(MARKUP)}",
        "/",
    ]:
        page.goto(path)
        assert "<img src=x id=planted>" in page.locator("main").text_content(), path
        assert page.locator("#planted").count() == 0, path
        assert page.evaluate("document.documentElement.scrollWidth") <= 360, path
    page.get_by_role("link", name="..", exact=True).click()
    expect(page).to_have_title(".. · tickonce")


def test_the_theme_follows_the_system_until_it_is_switched(page):
    dark, light = "rgb(13, 15, 20)", "rgb(246, 247, 249)"
    page.emulate_media(color_scheme="dark")
    visit(page, "/workers")
    expect(page.locator("body")).to_have_css("background-color", dark)
    press(page, "Switch between light and dark")
    page.reload()
    expect(page.locator("body")).to_have_css("background-color", light)


def test_the_page_says_when_the_store_or_the_server_is_down_and_recovers(page, site, monkeypatch):
    def refuse(*args, **kwargs):
        raise StoreUnavailable("The store did not answer.")

    visit(page, "/")
    with monkeypatch.context() as patch:
        patch.setattr(site.client, "workers", refuse)
        next_update(page)
        expect(page.locator("h1")).to_have_text("The store cannot be used")
    page.context.set_offline(True)
    next_update(page)
    expect(page.get_by_role("alert")).to_have_text(re.compile("out of date"))
    page.context.set_offline(False)
    next_update(page)
    expect(page.locator("h1")).to_have_text("Everything is on schedule")
    expect(page.get_by_role("alert")).to_be_hidden()
