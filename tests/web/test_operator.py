"""An operator's session in Chromium: a live worker on a real store, a TLS proxy, and the page's own timers."""

import logging
from contextlib import ExitStack, contextmanager
from threading import Event

import httpx
import pytest
from playwright.sync_api import expect

from tests.servers.proxy import Proxy
from tests.servers.tls_proxy import tls_proxy
from tests.support.waiting import wait_until
from tests.web.browsing import press, tab, visit
from tests.web.site import Site
from tickonce import Scheduler, every
from tickonce.stores import open_store
from tickonce.web import serving

PREFIX = "/ops/schedules"
KEYSTROKE_MS = 60


@pytest.fixture(params=["postgres", "redis"])
def stage(request, browser, namespace, tmp_path):
    """The site, a page that is logged in, and the dashboard's own link to the store, which the worker does not use."""
    database = request.getfixturevalue(f"{request.param}_server")
    with ExitStack() as stack:
        stack.callback((store := open_store(database.url)).close)
        site, link = stack.enter_context(Site(store, namespace)), stack.enter_context(Proxy(database.port))
        stack.callback((client := Scheduler(link.reroute(database.url), namespace=namespace)).shutdown)
        server = stack.enter_context(serving(client, port=0, root_path=PREFIX))
        url = stack.enter_context(tls_proxy([httpx.URL(server.url).port], PREFIX, tmp_path))
        page = stack.enter_context(tab(browser, base_url=f"{url}/", ignore_https_errors=True))
        page.goto("")
        page.get_by_label("Token").fill(server.token)
        press(page, "Log in")
        page.wait_for_selector("[data-ready]")
        yield site, page, link


def test_recovering_from_an_outage(stage):
    site, page, _ = stage
    assert [cookie["secure"] for cookie in page.context.cookies() if "session" in cookie["name"]] == [True]
    site.add("sync", handler=lambda: 1 / site.is_mended, on_failure="hold")
    site.client["sync"].schedule_many(dict.fromkeys(["eu-1", "eu-2", "eu-3", "us-1", "us-2"], every("1s")))
    expect(page.locator("#problems")).to_contain_text("and 4 others")
    site.is_mended = True

    press(page, "Retry these…")
    expect(page.locator("dialog[open] li")).to_have_count(5)
    page.keyboard.type("eu-", delay=KEYSTROKE_MS)
    press(page, "Retry 3 ticks")
    expect(page.locator("#toast")).to_have_text("Retries queued: 3.")
    expect(page.locator("#problems")).to_contain_text("and 1 other")

    page.get_by_role("searchbox").press_sequentially("us-2", delay=KEYSTROKE_MS)
    expect(page.locator("#keys .status")).to_have_text(["Held"])
    page.locator("#keys").get_by_role("link").click()
    page.wait_for_url(f"**{PREFIX}/jobs/sync?key=us-2")
    page.wait_for_selector("[data-ready]")
    press(page, "Pause…")
    page.keyboard.type("unpaid", delay=KEYSTROKE_MS)
    page.keyboard.press("Tab")
    page.keyboard.type("2h\n", delay=KEYSTROKE_MS)
    expect(page.locator(".sentence .status")).to_have_text(["Held", "Paused"])
    assert site.client["sync"].get("us-2").pauses[0].until is not None
    press(page, "Resume")
    expect(page.locator("#toast")).to_contain_text("still stopped by a failed tick")

    visit(page, "jobs/sync")
    press(page, "Dismiss all…")
    press(page, "Dismiss 2 ticks")
    expect(page.locator("#failures")).to_have_count(0)
    page.get_by_role("link", name="Audit", exact=True).click()
    expect(page.locator(".changes .tag")).to_have_text(["dismiss", "resume", "pause", "retry"])


def test_following_a_run_and_aborting_it(stage, caplog):
    caplog.set_level(logging.INFO, "app")
    site, page, _ = stage
    halfway = Event()

    def copy(run):
        for done in (1, 2):
            logging.getLogger("app").info("copied batch %d", done)
            run.progress(done, 4)
            while not (halfway.wait(0.02) and done == 1):
                run.check()

    site.add("copy", handler=copy, capture_logs="INFO")
    visit(page, "jobs/copy")
    page.get_by_role("button", name="Run now").dblclick(delay=75)
    expect(page.locator(".under-way")).to_contain_text("1 of 4")
    halfway.set()
    expect(page.locator(".under-way pre")).to_contain_text("copied batch 2")
    expect(page.locator(".under-way progress")).to_have_attribute("value", "0.5")
    page.locator("#history summary").click()
    page.once("dialog", lambda dialog: dialog.accept())
    press(page.locator(".under-way"), "Abort")
    expect(page.locator("#history .status")).to_have_text(["Aborted"])
    expect(page.locator("#history").get_by_role("button")).to_have_text(["Retry"])
    assert len(site.client.audit(action="trigger")) == 1


@contextmanager
def outage(link):
    link.cut(refuse=True)
    yield
    link.heal()


def test_the_store_goes_down_during_a_control(stage):
    site, page, link = stage
    visit(page, "jobs/report")
    press(page, "Pause…")
    page.keyboard.type("migration", delay=KEYSTROKE_MS)
    with outage(link):
        press(page, "Pause")
        expect(page.locator("#pause output")).to_contain_text("may or may not have happened")
        expect(page.locator("h1")).to_have_text("The store cannot be used")
    expect(page.locator("h1")).to_contain_text("report")
    press(page, "Pause")  # the dialog has kept its text
    expect(page.locator(".sentence")).to_contain_text("migration")

    # The store takes the trigger, and is gone before it can say so.
    link.drop_next_reply(containing=b"last_trigger", then_refuse=True)
    press(page, "Run now")
    expect(page.locator("#toast")).to_contain_text("may or may not have happened")
    wait_until(lambda: site.client.history("report", status="succeeded"), "the run")
    link.heal()
    expect(page.locator("#history .status")).to_have_text(["Succeeded"])
    press(page, "Run now")
    expect(page.locator("#toast")).to_contain_text("so it is not repeated")
    assert len(site.client.audit(action="trigger")) == 1
