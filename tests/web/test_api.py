from datetime import timedelta

import pytest
from fastapi.testclient import TestClient

from tests.servers.redis import RedisServer
from tests.web.site import BEARER, TOKEN, Site, encoded
from tickonce import Scheduler
from tickonce.web import create_app


def every_page(http, path, **params):
    items, cursor = [], {}
    while True:
        page = http.get(path, params=params | cursor).raise_for_status().json()
        assert len(page["items"]) <= params["limit"]
        items += page["items"]
        if page["cursor"] is None:
            return items
        cursor = {"cursor": page["cursor"]}


def test_a_job_is_given_with_its_timetable_options_and_last_run(site, http):
    run_id = site.run("report")
    job = http.get("/api/jobs/report").json()
    assert (job["status"], job["description"], job["tags"]) == ("ok", "Adds up the day.", ["billing"])
    assert job["timetable"]["description"] == site.nightly.in_zone("UTC").describe()
    assert (job["rules"]["backoff"], job["rules"]["grace"], job["rules"]["timeout"]) == (90, 60, None)
    [run] = job["recent"]
    assert (run["id"], run["worker"]) == (run_id, "worker-1")
    assert run["duration"] == site.client.attempts(run_id)[0].duration.total_seconds()


def test_jobs_are_paged_and_searched(http):
    names = [job["name"] for job in every_page(http, "/api/jobs", limit=2)]
    assert names == ["digest", "echo", "flaky", "report", "slow"]
    assert [job["name"] for job in every_page(http, "/api/jobs", limit=1, q="BILL")] == ["report"]
    assert every_page(http, "/api/jobs", limit=1, q="nothing") == []


def test_a_page_of_jobs_ends_early_when_it_would_hold_too_many_runs(site, http):
    for number in range(100):
        site.client[f"extra-{number}"].once(delay="1d")
    assert len(http.get("/api/jobs?limit=1000&recent=20").json()["items"]) == 100
    assert len(every_page(http, "/api/jobs", limit=1000, recent=20)) == 105


def test_schedules_are_paged_and_searched(site, http):
    site.add_tenants(["acme", "acorn", "ac/dc", "zed"])
    found = every_page(http, "/api/jobs/digest/schedules", limit=2, prefix="ac")
    assert [each["args"]["tenant"] for each in found] == ["ac/dc", "acme", "acorn"]


def test_runs_are_paged_and_filtered(site, http):
    good = [site.run("report") for _ in range(3)]
    bad = site.run("flaky", "failed")
    held = site.run("slow", "running")

    def ids(**params):
        return [run["id"] for run in every_page(http, "/api/runs", limit=2, **params)]

    assert ids()[0] == held
    assert sorted(ids()) == sorted([held, bad, *good])
    assert sorted(ids(job="report")) == sorted(good)
    assert ids(status=["failed", "running"]) == [held, bad]
    assert ids(job="report", since=(site.client.now() + timedelta(hours=1)).isoformat()) == []
    assert ids(until="2020-01-01T00:00:00Z") == []
    assert [run["id"] for run in http.get("/api/workers").json()["items"][0]["running"]] == [held]


def test_a_failure_is_a_problem_until_its_retry_succeeds(site, http):
    run_id = site.run("flaky", "failed")
    [problem] = http.get("/api/problems").json()["items"]
    assert (problem["job"], problem["kind"], problem["run_id"]) == ("flaky", "failing", run_id)
    site.is_mended = True
    assert http.post(f"/api/runs/{encoded(run_id)}/retry").json() == {"changed": True}
    site.reaches(run_id, "succeeded")
    attempts = http.get(f"/api/runs/{encoded(run_id)}").json()["items"]
    assert [(run["attempt"], run["status"]) for run in attempts] == [(2, "succeeded"), (1, "failed")]
    assert http.get("/api/problems").json()["items"] == []


def test_a_run_is_aborted(site, http):
    run_id = site.run("slow", "running")
    assert http.post(f"/api/runs/{encoded(run_id)}/abort").json() == {"changed": True}
    site.reaches(run_id, "aborted")


def test_a_job_or_one_key_is_paused_and_resumed(site, http):
    site.add_tenants(["acme", "zed"])
    assert http.post("/api/jobs/digest/pause", json={"key": "acme", "reason": "unpaid"}).json() == {"changed": True}
    assert [each.pause_reason for each in site.client.schedules("digest")] == ["unpaid", None]
    assert [http.post("/api/jobs/digest/pause").json()["changed"] for _ in range(2)] == [True, False]
    assert http.post("/api/jobs/digest/resume").json() == {"changed": True}
    assert [each.status for each in site.client.schedules("digest")] == ["paused", "scheduled"]


def test_a_backfill_runs_only_once_it_is_no_dry_run(site, http):
    now = site.client.now()
    order = {"start": (now - timedelta(days=3)).isoformat(), "end": now.isoformat()}
    preview = http.post("/api/jobs/report/backfill", json=order | {"dry_run": True}).json()
    assert preview["count"] == len(preview["ticks"]) == 3
    assert http.post("/api/jobs/report/backfill", json=order).json() == preview
    for tick in preview["ticks"]:
        assert site.reaches(f"report@{tick}", "succeeded").cause == "backfill"


@pytest.mark.parametrize(
    ("method", "path", "body", "status", "says"),
    [
        ("GET", "/api/jobs/reprot", None, 404, "Did you mean 'report'?"),
        ("GET", "/api/jobs/nothing/schedules", None, 404, "no job named 'nothing'"),
        ("POST", "/api/jobs/nothing/trigger", None, 404, "no job named 'nothing'"),
        ("POST", "/api/jobs/digest/trigger", {"key": "nobody"}, 404, "'nobody'"),
        ("POST", "/api/runs/report@2020-01-01T00:00:00Z/retry", None, 404, "no finished run"),
        ("GET", "/api/runs/report@2020-01-01T00:00:00Z", None, 404, "no run"),
        ("GET", "/api/nothing", None, 404, "Not Found"),
        ("POST", "/api/jobs", {"name": "new"}, 405, "Not Allowed"),
        ("GET", "/api/jobs/report/pause", None, 405, "takes POST"),
        ("POST", "/api/runs/nonsense/abort", None, 422, "is not a run id"),
        ("GET", "/api/runs?limit=1001", None, 422, "query.limit"),
        ("GET", "/api/runs?status=fine", None, 422, "'succeeded'"),
        ("GET", "/api/runs?cursor=abc", None, 422, "cursor='abc'"),
        ("GET", "/api/runs?since=2027-01-01T00:00:00", None, 422, "timezone"),
        ("GET", "/api/runs?since=2027", None, 422, "such as 2027-01-05T03:11:00Z"),
        ("POST", "/api/jobs/digest/pause", {"kye": "acme"}, 422, "body.kye"),
        ("POST", "/api/jobs/digest/pause?key=acme", None, 422, "JSON body"),
        ("POST", "/api/jobs/echo/trigger", {"args": {"argv": "ls"}}, 422, "body.args"),
        ("POST", "/api/jobs/report/pause", {"reason": "x" * 20_000}, 413, "16,384 bytes"),
    ],
    ids=lambda value: str(value)[:40],
)
def test_an_error_is_json_that_says_why_and_changes_nothing(site, http, method, path, body, status, says):
    response = http.request(method, path, json=body)
    assert response.status_code == status
    assert says in response.json()["detail"]
    assert not any(job.paused_at for job in site.client.jobs())


@pytest.mark.parametrize("content_type", [None, "application/x-www-form-urlencoded"])
def test_a_body_that_is_not_labelled_as_json_never_pauses_the_whole_job(site, http, content_type):
    site.add_tenants(["acme", "zed"])
    headers = {"Content-Type": content_type} if content_type else {}
    http.post("/api/jobs/digest/pause", content=b'{"key": "acme"}', headers=headers)
    assert site.client["digest"].get("zed").status == "scheduled"


def test_metrics_are_in_the_prometheus_format(http):
    response = http.get("/metrics")
    assert response.headers["content-type"].startswith("text/plain")
    assert '="report"' in response.text


@pytest.mark.parametrize("store", ["sqlite", "postgres", "redis"], indirect=True)
def test_pages_and_reads_work_on_a_shared_store(store, namespace):
    with Site(store, namespace) as site, TestClient(create_app(site.client, token=TOKEN), headers=BEARER) as http:
        site.add_tenants(["acme"])
        run = encoded(site.run("flaky", "failed"))
        for path in ("/", "/timeline", "/runs", f"/runs/{run}", "/workers", "/jobs/flaky", "/api/jobs", "/metrics"):
            assert "flaky" in http.get(path).raise_for_status().text
        assert "acme" in http.get("/jobs/digest").raise_for_status().text


def test_a_store_that_is_down_gives_503_and_no_password():
    with RedisServer() as server:
        scheduler = Scheduler(server.url.replace("://", "://default:hunter2@"))
        http = TestClient(create_app(scheduler, token=TOKEN))
        server.kill()
        assert (response := http.get("/health")).status_code == 503
        assert response.json() == {"status": "unavailable"}
        api, page = (http.get(path, headers=BEARER) for path in ("/api/jobs", "/"))
        assert api.status_code == page.status_code == 503
        assert str(server.port) in api.json()["detail"]
        assert "Check that the store is running" in page.text
        assert "hunter2" not in api.text + page.text


def test_a_trigger_that_forgets_the_key_is_refused(site, http):
    site.add_tenants(["acme"])
    refused = http.post("/api/jobs/digest/trigger")
    assert refused.status_code == 422
    assert "such as 'acme'" in refused.json()["detail"]
    assert site.client["digest"].get() is None
    assert http.post("/api/jobs/digest/trigger", json={"key": "acme"}).status_code == 200
