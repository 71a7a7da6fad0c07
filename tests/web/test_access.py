import asyncio
import time

import pytest
import time_machine
from fastapi import FastAPI, HTTPException
from fastapi.responses import RedirectResponse
from fastapi.testclient import TestClient

from tests.web.site import BEARER, TOKEN
from tickonce import ConfigurationError, Scheduler
from tickonce.web import create_app, guesses
from tickonce.web.access import SESSION_SECONDS

PAGES = ["/", "/timeline", "/runs", "/runs/report@2020-01-01T00:00:00Z", "/workers", "/jobs/report", "/nothing"]
PAGES += ["/audit"]
PAUSE = "/api/jobs/report/pause"


def visitor(site, base_url="http://testserver", **options):
    return TestClient(create_app(site.client, **options), base_url, follow_redirects=False)


def logged_in(site, **options):
    browser = visitor(site, token=TOKEN, **options)
    assert browser.post("/login", data={"token": TOKEN}).status_code == 303
    return browser


def operations(app):
    for path, methods in app.openapi()["paths"].items():
        for method in methods:
            yield method.upper(), path.format(name="report", run_id="report@2020-01-01T00:00:00Z")


@pytest.mark.parametrize(
    "options",
    [{}, {"token": TOKEN, "authorize": bool}, {"token": ""}, {"token": "a b"}, {"token": b"ab"}, {"authorize": True}],
)
def test_the_app_needs_exactly_one_usable_check(options):
    with pytest.raises(ConfigurationError, match=r"token|authorize"):
        create_app(Scheduler(), **options)


@pytest.mark.parametrize("header", [None, "Bearer", "Bearer wrong", f"Basic {TOKEN}", "Bearer é".encode("latin-1")])
def test_only_health_answers_without_the_token(site, header, monkeypatch):
    monkeypatch.setattr(guesses, "FREE", 1000)
    http = visitor(site, token=TOKEN)
    http.headers.update({"Authorization": header} if header else {})
    assert http.get("/health").json() == {"status": "ok"}
    assert http.head("/health").status_code == 200
    for method, path in {*operations(http.app), ("GET", "/openapi.json")} - {("GET", "/health"), ("GET", "/live")}:
        response = http.request(method, path, content=b"{not json")
        assert (response.status_code, response.headers["www-authenticate"]) == (401, "Bearer"), path
        assert "token" in response.json()["detail"]
    for path in PAGES:
        response = http.get(path)
        assert response.status_code == 401
        assert 'name="token"' in response.text


def test_the_session_cookie_is_guarded_and_does_not_hold_the_token(site):
    plain, secure = (
        visitor(site, f"{scheme}://testserver", token=TOKEN).get("/login", params={"token": TOKEN})
        for scheme in ("http", "https")
    )
    assert plain.headers["location"] == "/"
    flags = set(plain.headers["set-cookie"].split("; "))
    assert {"HttpOnly", "SameSite=lax", "Path=/"} <= flags
    assert "Secure" not in flags
    assert "Secure" in secure.headers["set-cookie"].split("; ")
    assert TOKEN not in plain.headers["set-cookie"]


def test_a_wrong_token_gets_no_session(site):
    response = visitor(site, token=TOKEN).post("/login", data={"token": "wröng"})
    assert response.status_code == 401
    assert "That is not the token" in response.text
    assert "set-cookie" not in response.headers


def test_wrong_tokens_slow_their_address_down_but_not_those_who_are_logged_in(site, monkeypatch):
    clock, waits, sleep = 0, [], asyncio.sleep
    monkeypatch.setattr(guesses, "monotonic", lambda: clock)
    monkeypatch.setattr("tickonce.web.access.sleep", lambda seconds: waits.append(seconds) or sleep(0))
    browser = logged_in(site)
    guesser, elsewhere = TestClient(browser.app), TestClient(browser.app, client=("192.0.2.1", 1))
    tries = [
        lambda: guesser.get("/api/jobs", headers={"Authorization": "Bearer wrong"}),
        lambda: guesser.get("/login?token=wrong"),
        lambda: guesser.post("/login", data={"token": "wrong"}),
    ]
    waits.clear()
    assert [each().status_code for each in tries * 6] == [401] * 16 + [429] * 2
    assert waits == [0] * 11 + [1, 2, 3, 4, 5]
    # The right token learns nothing sooner, here or from a route that needs none.
    assert guesser.get("/api/jobs", headers=BEARER).headers["retry-after"] == "5"
    assert guesser.post("/logout", headers=BEARER | {"Sec-Fetch-Site": "cross-site"}).status_code == 403
    waits.clear()
    assert browser.get("/").status_code == elsewhere.get("/api/jobs", headers=BEARER).status_code == 200
    clock = 3
    assert guesser.get("/api/jobs", headers=BEARER).status_code == 200
    assert waits == [0, 3]


def test_a_session_ends_with_time_a_new_token_or_logging_out(site):
    browser = logged_in(site)
    [(name, value)] = browser.cookies.items()

    def status(cookie, token=TOKEN):
        return visitor(site, token=token).get("/openapi.json", headers={"Cookie": f"{name}={cookie}"}).status_code

    assert status(value) == 200
    assert status(value, token="another") == status(f"9{value}") == status("x.y") == status(TOKEN) == 401
    with time_machine.travel(time.time() + SESSION_SECONDS + 1):
        assert status(value) == 401
    browser.post("/logout", headers={"Sec-Fetch-Site": "same-origin"})
    assert browser.get("/").status_code == 401


@pytest.mark.parametrize(
    ("destination", "location"),
    [("/jobs/a%2Fb?key=c", "/jobs/a%2Fb?key=c"), ("//a.test", "/"), ("/\\a.test", "/"), ("https://a.test/", "/")],
)
def test_logging_in_leads_only_to_the_dashboard(site, destination, location):
    response = visitor(site, token=TOKEN).post("/login", data={"token": TOKEN, "destination": destination})
    assert response.headers["location"] == location


@pytest.mark.parametrize(
    ("headers", "allowed"),
    [
        ({"Sec-Fetch-Site": "same-origin"}, True),
        ({"Origin": "http://testserver"}, True),
        ({"Origin": "http://other.test", **BEARER}, True),
        ({"Sec-Fetch-Site": "cross-site"}, False),
        ({"Sec-Fetch-Site": "same-site"}, False),
        ({"Origin": "http://testserver:8000"}, False),
        ({"Origin": "null"}, False),
        ({}, False),
    ],
)
def test_a_cookie_changes_things_only_from_the_dashboards_own_pages(site, headers, allowed):
    assert logged_in(site).post(PAUSE, headers=headers).status_code == (200 if allowed else 403)
    assert (site.client["report"].get().status == "paused") == allowed


def test_read_only_refuses_every_control_and_shows_none(site, http):
    site.run("flaky", "failed")
    site.run("slow", "running")
    browser = logged_in(site, read_only=True)
    controls = [path for method, path in operations(browser.app) if method == "POST"]
    assert len(controls) == 13
    for path in controls:
        response = browser.post(path, headers=BEARER)
        assert response.status_code == 403
        assert "read-only" in response.json()["detail"]
    assert browser.get("/preview/failures?job=flaky&action=retry").status_code == 403
    for path in ("/", "/jobs/flaky", "/runs", "/workers"):
        assert "data-post" in http.get(path).text
        assert "data-post" not in browser.get(path).raise_for_status().text


def is_staff(request):
    return request.headers.get("x-user") == "staff"


async def is_staff_async(request):
    return is_staff(request)


@pytest.mark.parametrize("check", [is_staff, is_staff_async, lambda request: is_staff_async(request)])
def test_the_apps_own_check_decides(site, check):
    http, staff = visitor(site, authorize=check), {"X-User": "staff"}
    assert http.get("/health").status_code == 200
    for path in ("/", "/api/jobs", "/login", "/metrics"):
        assert http.get(path, headers={"Authorization": "Bearer "}).status_code == 403
    assert "default" not in http.get("/").text  # not even the namespace
    assert http.get("/login?token=", headers=staff).status_code == 404
    assert http.post(PAUSE, headers=staff | {"Sec-Fetch-Site": "cross-site"}).status_code == 403
    assert http.post(PAUSE, headers=staff).json() == {"changed": True}


def test_a_check_that_answers_raises_or_forgets_to_return_lets_nobody_in(site):
    def challenge(request):
        raise HTTPException(401, "Who are you?", {"WWW-Authenticate": "Basic"})

    assert visitor(site, authorize=challenge).get("/").headers["www-authenticate"] == "Basic"
    assert visitor(site, authorize=lambda request: RedirectResponse("/sso")).post(PAUSE).headers["location"] == "/sso"
    assert visitor(site, authorize=lambda request: None).post(PAUSE).status_code == 403
    with pytest.raises(ZeroDivisionError):
        visitor(site, authorize=lambda request: 1 / 0).post(PAUSE)
    assert site.client["report"].get().status == "scheduled"


def test_a_mounted_app_keeps_its_cookie_and_links_under_its_path(site):
    host = FastAPI()
    host.mount("/ops/jobs", create_app(site.client, token=TOKEN))
    browser = TestClient(host, follow_redirects=False)
    assert browser.get("/ops/jobs/health").status_code == 200
    assert browser.get("/ops/jobs/api/jobs").status_code == 401
    response = browser.get("/ops/jobs/login", params={"token": TOKEN})
    assert response.headers["location"] == "/ops/jobs/"
    assert "Path=/ops/jobs;" in response.headers["set-cookie"]
    assert 'href="/ops/jobs/jobs/report"' in browser.get("/ops/jobs/").text
    assert browser.get("/ops/jobs/openapi.json").json()["servers"] == [{"url": "/ops/jobs"}]


@pytest.mark.parametrize("path", ["/", "/api/jobs", "/nothing", "/login"])
def test_answers_are_not_cached_framed_or_sniffed(site, http, path):
    for response in (http.get(path), visitor(site, token=TOKEN).get(path)):
        policy = response.headers["content-security-policy"]
        assert "default-src 'none'" in policy
        assert "frame-ancestors 'none'" in policy
        assert "unsafe" not in policy
        assert (response.headers["cache-control"], response.headers["x-content-type-options"]) == (
            "no-store",
            "nosniff",
        )
