"""The dashboard in Chromium as it is deployed: on each store, as two replicas, and inside Django and FastAPI."""

from contextlib import ExitStack
from threading import Event

import httpx
import pytest
from playwright.sync_api import expect

from tests.servers.base import HOST, free_port
from tests.servers.tls_proxy import tls_proxy
from tests.support.waiting import wait_until
from tests.web.browsing import press, tab, visit
from tests.web.site import TOKEN, Site
from tests.web.test_mounting import DJANGO_SITE
from tickonce import Scheduler, at, daily, every
from tickonce.web import serving
from tickonce.web.pages import runs

TURN_THE_PAGE = """() => {
    const rows = [...document.querySelectorAll("[data-run]")].map((row) => row.dataset.run);
    const older = document.getElementById("next-cursor"), address = older?.getAttribute("href");
    older?.click();
    return [rows, address];
}"""
LOSE_ONE_ANSWER = """() => {
    const real = fetch;
    fetch = async (url, init) => {
        const answer = await real(url, init);
        if (init.method !== "POST") return answer;
        fetch = real;
        throw new TypeError("The connection broke.");
    };
}"""


@pytest.mark.parametrize("store", ["sqlite", "postgres", "mysql", "redis", "mongodb"], indirect=True)
def test_paging_shows_each_run_once_while_two_workers_end_them(browser, store, namespace, monkeypatch):
    monkeypatch.setattr(runs, "RUNS_PER_PAGE", 5)
    client, gates = Scheduler(store, namespace=namespace), {f"key-{number}": Event() for number in range(20)}
    with ExitStack() as stack:
        for name in ("web-1", "web-2"):
            worker = Scheduler(store, namespace=namespace, worker_id=name, lease="10m")
            worker.job("copy", max_per_worker=10)(lambda run: gates[run.key].wait(300))
            worker.job("pulse", every("1s"))(lambda: None)
            stack.enter_context(worker)
        for gate in gates.values():
            stack.callback(gate.set)
        client["copy"].schedule_many(dict.fromkeys(gates, at(client.now())))
        wait_until(lambda: len(client.history("copy", status="running")) == 20, "all to start", timeout=120)
        server = stack.enter_context(serving(client, port=0))
        page = stack.enter_context(tab(browser, base_url=server.url))
        page.context.request.get(server.link)
        visit(page, "/workers")
        expect(page.locator(".worker-card h2")).to_have_text(["web-1", "web-2"])
        visit(page, "/runs")
        seen, older = [], True
        while older:
            rows, older = page.evaluate(TURN_THE_PAGE)
            seen += [row.partition("@")[0].removeprefix("copy/") for row in rows if row.startswith("copy/")]
            for key in [key for key, gate in gates.items() if key not in seen and not gate.is_set()][:4]:
                gates[key].set()
            expect(page.locator(f'#next-cursor[href="{older}"]')).to_have_count(0)
        assert sorted(seen) == sorted(gates)
        for gate in gates.values():
            gate.set()
        visit(page, "/runs?job=copy")
        expect(page.locator("#history summary .status")).to_have_text(["Succeeded"] * 5)


def test_two_replicas_behind_a_tls_proxy_act_as_one(browser, project, client_of):
    url, ports = f"sqlite:///{project.folder}/jobs.db", [free_port(), free_port()]
    with ExitStack() as stack:
        site = stack.enter_context(Site(client_of(url).store))
        command = f"tickonce web --url {url} --root-path /ops --port"
        replicas = [project.start(f"{command} {port}", TICKONCE_TOKEN=TOKEN) for port in ports]
        for replica, port in zip(replicas, ports, strict=True):
            replica.get(f"http://{HOST}:{port}/health")
        page = stack.enter_context(tab(browser, ignore_https_errors=True))
        page.goto(stack.enter_context(tls_proxy(ports, "/ops", project.folder)) + "/jobs/report")
        page.get_by_label("Token").fill(TOKEN)
        press(page, "Log in")
        page.wait_for_selector("[data-ready]")

        # One replica takes the trigger, its answer is lost, and it stops. The other gets the repeat.
        first, second = ports
        ports[:] = [first]
        page.evaluate(LOSE_ONE_ANSWER)
        press(page, "Run now")
        expect(page.locator("#toast")).to_contain_text("No answer came")
        ports[:] = [second]
        replicas[0].stop()
        expect(page.locator("#history .status")).to_have_text(["Succeeded"])
        page.evaluate("document.querySelector('h1').click()")  # so that the next click is no double click
        press(page, "Run now")
        expect(page.locator("#toast")).to_have_text("A run is queued.")
        assert len(site.client.audit(action="trigger")) == 1
        press(page, "Log out")
        expect(page.get_by_label("Token")).to_be_visible()
        assert [cookie for cookie in page.context.cookies() if "session" in cookie["name"]] == []


FASTAPI_SITE = """
import sys

import uvicorn
from fastapi import FastAPI
from fastapi.responses import RedirectResponse

from tickonce import Scheduler
from tickonce.web import create_app

scheduler = Scheduler("sqlite:///site.db")
app = FastAPI(lifespan=scheduler.lifespan)
app.mount("/ops/jobs", create_app(scheduler, authorize=lambda request: request.cookies.get("user")))


@app.get("/login")
def log_in():
    response = RedirectResponse("/ops/jobs/")
    response.set_cookie("user", "ana")
    return response


uvicorn.run(app, port=int(sys.argv[2]))
"""


@pytest.mark.parametrize("source", [DJANGO_SITE, FASTAPI_SITE], ids=["django", "fastapi"])
def test_a_mounted_dashboard_is_styled_live_and_acts_in_the_users_name(browser, project, client_of, source):
    address = f"http://{HOST}:{free_port()}"
    (project.folder / "shop.py").write_text(source)
    server = project.start(f"python shop.py wsgi {httpx.URL(address).port}")
    server.get(f"{address}/{'admin/login/' if source is DJANGO_SITE else 'openapi.json'}")
    with Site(client_of(f"sqlite:///{project.folder}/site.db").store) as site, tab(browser, base_url=address) as page:
        site.client["digest"].schedule(daily("03:00"), key="é/1")
        if source is DJANGO_SITE:
            page.goto("/ops/jobs/")
            page.get_by_label("Username").fill("ana")
            page.get_by_label("Password").fill("secret")
            press(page, "Log in")
        else:
            page.goto("/login")
        page.wait_for_selector("[data-ready]")
        expect(page.locator("#jobs")).to_have_css("border-radius", "12px")
        page.get_by_role("searchbox").fill("é/")
        page.locator("#keys").get_by_role("link").click()
        page.wait_for_url("**/ops/jobs/jobs/digest?key=*")
        page.wait_for_selector("[data-ready]")
        press(page, "Run now")
        expect(page.locator("#history summary .status").first).to_have_text("Succeeded")
        assert [(entry.by, entry.key) for entry in site.client.audit()] == [("ana", "é/1")]
