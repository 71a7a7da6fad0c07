"""Driving Chromium."""

from contextlib import contextmanager
from zoneinfo import ZoneInfo

TOKYO = ZoneInfo("Asia/Tokyo")


@contextmanager
def tab(browser, **options):
    """A page in Tokyo. A script error or a breach of the content security policy fails the test."""
    context = browser.new_context(timezone_id=TOKYO.key, reduced_motion="reduce", **options)
    context.set_default_timeout(60_000)
    page, faults = context.new_page(), []
    page.on("pageerror", lambda error: faults.append(error))
    page.on("console", lambda message: "Content Security Policy" in message.text and faults.append(message.text))
    try:
        yield page
    finally:
        context.close()
    assert faults == []


def visit(page, path):
    page.goto(path)
    page.wait_for_selector("[data-ready]")


def press(scope, name):
    scope.get_by_role("button", name=name, exact=True).click()
