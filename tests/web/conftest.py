import pytest
from fastapi.testclient import TestClient

from tests.servers.base import require
from tests.support.inprocess import cluster  # noqa: F401 (a fixture)
from tests.web.site import BEARER, MORNING, TOKEN, Site
from tickonce import Scheduler
from tickonce.testing import Harness
from tickonce.web import create_app


@pytest.fixture(autouse=True)
def no_token_in_the_environment(monkeypatch):
    monkeypatch.delenv("TICKONCE_TOKEN", raising=False)


@pytest.fixture
def site():
    with Site() as site:
        yield site


@pytest.fixture
def http(site):
    """A caller with the token, of an app that has none of the handlers."""
    with TestClient(create_app(site.client, token=TOKEN), headers=BEARER) as client:
        yield client


@pytest.fixture
def virtual():
    """A scheduler on a clock that stands still, and a caller of its dashboard."""
    scheduler = Scheduler()
    with Harness(scheduler, start=MORNING) as harness:
        yield scheduler, harness, TestClient(create_app(scheduler, token=TOKEN), headers=BEARER)


@pytest.fixture(scope="module")
def browser():
    from playwright.sync_api import expect, sync_playwright

    chromium = require("chromium", hint="Install Debian's chromium package.")
    expect.set_options(timeout=60_000)
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium)
