"""The API's controls for recovering, the audit trail, and `Idempotency-Key`."""

import html
import json
import re
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta
from threading import Event

import pytest
from fastapi.testclient import TestClient

from tests.support.waiting import wait_until
from tests.web.site import BEARER, MORNING, TOKEN, Site
from tickonce import Scheduler, StoreUnavailable, daily, hourly
from tickonce.cluster.reads import scheduled_jobs
from tickonce.policy.deploys import RECEIPTS
from tickonce.web import create_app, receipts

TRIGGER = "/api/jobs/report/trigger"
KEY = {"Idempotency-Key": "one"}


def replica(scheduler, **options):
    return TestClient(create_app(scheduler, **options or {"token": TOKEN}), headers=BEARER)


def triggers(scheduler):
    return len(scheduler.audit(action="trigger"))


def test_failures_are_found_and_then_retried_or_dismissed_together(virtual):
    scheduler, harness, http = virtual
    broken = {"eu-1", "eu-2", "us-1"}
    job = scheduler.job("sync", on_failure="hold")(lambda run: 1 / (run.key not in broken))
    job.schedule_many(dict.fromkeys([*broken, "us-2"], daily("10:00")))
    harness.advance("1h", raise_errors=False)

    def held():
        return [each["key"] for each in http.get("/api/jobs/sync/schedules?status=held").json()["items"]]

    def post(action, **order):
        return http.post(f"/api/jobs/sync/{action}", json=order).raise_for_status().json()

    assert post("dismiss_failed", dry_run=True)["count"] == post("retry_failed", dry_run=True)["count"] == 3
    assert post("retry_failed", since=(harness.now + timedelta(minutes=1)).isoformat())["count"] == 0
    assert held() == ["eu-1", "eu-2", "us-1"]
    broken.clear()
    assert post("retry_failed", prefix="eu-")["run_ids"] == [f"sync/eu-{n}@2027-03-27T10:00:00Z" for n in (1, 2)]
    assert [run.status for run in harness.advance()] == ["succeeded"] * 2
    assert post("dismiss_failed") == {"count": 1, "run_ids": ["sync/us-1@2027-03-27T10:00:00Z"]}
    assert held() == []


def test_a_backfill_is_cancelled(virtual):
    scheduler, harness, http = virtual
    job = scheduler.job("load")(lambda: None)
    job.schedule(daily("03:00"), key="acme")
    job.backfill(MORNING - timedelta(days=30), MORNING, "acme")
    assert "such as 'acme'" in http.post("/api/jobs/load/cancel_backfill").json()["detail"]
    assert http.post("/api/jobs/load/cancel_backfill", json={"key": "acme"}).json() == {"count": 30}
    assert [run for run in harness.advance() if run.started_at] == []


@pytest.mark.parametrize("path", ["/api/jobs/poll/pause", "/api/pause_all"])
@pytest.mark.parametrize("until", ["2h", 7200, "2027-03-27T12:07:30+01:00"])
def test_a_pause_ends_by_itself(virtual, path, until):
    scheduler, harness, http = virtual
    scheduler.job("poll", hourly())(lambda: None)
    harness.advance()
    assert http.post(path, json={"until": until}).json() == {"changed": True}
    [pause] = http.get("/api/jobs/poll").json()["pauses"]
    assert pause["until"] == "2027-03-27T11:07:30Z"
    harness.advance("3h")
    assert scheduler.history("poll", status="succeeded")[0].scheduled_at.hour == 12


@pytest.mark.parametrize(
    ("until", "says"), [("soon", "'soon'"), ("2027-13-01", "not a time"), ("2999-01-01T00:00", "zone"), (-1, "-1")]
)
def test_a_bad_end_pauses_nothing(site, http, until, says):
    response = http.post("/api/pause_all", json={"until": until})
    assert response.status_code == 422
    assert says in response.json()["detail"]
    assert not any(job.pauses for job in site.client.jobs())


def test_a_resume_says_what_still_stops_the_schedule_and_what_it_skips(virtual):
    scheduler, harness, http = virtual
    job = scheduler.job("sync", on_failure="hold")(lambda run: 1 / (run.key != "held"))
    job.schedule_many({"acme": hourly(), "held": hourly()})
    harness.advance("1h", raise_errors=False)
    job.pause("acme"), job.pause(), scheduler.pause_all()

    def resume(**order):
        return http.post("/api/jobs/sync/resume", json=order).json()

    both = "It is still stopped by the pause of its job, and by the pause of all jobs."
    assert [resume(key="acme") for _ in range(2)] == [{"changed": changed, "note": both} for changed in (True, False)]
    assert http.post("/api/resume_all").json() == {"changed": True}
    harness.advance("3h")
    assert "It skips 3 ticks" in resume()["note"]
    assert "a failed tick" in resume(key="held")["note"]


@pytest.mark.parametrize(
    ("verdict", "by"),
    [("maría", "maría"), (True, "dashboard"), ({"password": "x"}, "dashboard"), ("a\nb" + "é" * 200, "a b" + "é" * 98)],
)
def test_the_audit_trail_names_whom_the_check_returned(site, verdict, by):
    http = replica(site.client, authorize=lambda request: verdict)
    http.post("/api/jobs/report/pause", json={"reason": "upkeep"}).raise_for_status()
    site.client["report"].resume()
    [entry] = http.get("/api/audit?job=report&action=pause").json()["items"]
    assert (entry["by"], entry["detail"]) == (by, "upkeep")
    first = http.get("/api/audit?limit=1").json()
    assert first["items"][0]["by"] != by
    assert http.get("/api/audit", params={"cursor": first["cursor"]}).json()["items"] == [entry]


def test_a_key_gives_one_run_across_replicas(store, namespace):
    with Site(store, namespace) as site:
        replicas = [replica(Scheduler(store, namespace=namespace)) for _ in range(4)]
        with ThreadPoolExecutor(4) as threads:

            def send(http):
                return wait_until(lambda: http.post(TRIGGER, headers=KEY).json().get("run_id"), "an answer")

            [run_id] = set(threads.map(send, replicas))
        site.reaches(run_id, "succeeded")
        assert replicas[0].post(TRIGGER, headers=KEY).json() == {"run_id": run_id}
        assert triggers(site.client) == 1
        assert replicas[0].post(TRIGGER, headers={"Idempotency-Key": "two"}).json() != {"run_id": run_id}
        # Release 0.1.0 finds jobs to clean up by their lanes.
        assert RECEIPTS not in scheduled_jobs(store.lanes(namespace).wakes)


def test_a_repeated_pause_does_not_undo_a_later_resume(site, http):
    assert http.post("/api/jobs/report/pause", headers=KEY).json() == {"changed": True}
    site.client["report"].resume()
    assert http.post("/api/jobs/report/pause", headers=KEY).json() == {"changed": True}
    assert site.client["report"].get().status == "scheduled"


def test_a_key_belongs_to_one_request_of_one_person(site):
    http = replica(site.client, authorize=lambda request: request.headers.get("x-user", "ana"))
    assert http.post("/api/jobs/reprot/trigger", headers=KEY).status_code == 404  # which does not use the key up
    site.reaches(http.post(TRIGGER, headers=KEY).json()["run_id"], "succeeded")
    for path, order in (("/api/jobs/report/pause", None), ("/api/jobs/flaky/trigger", None), (TRIGGER, {"key": "a"})):
        assert "used for another request" in http.post(path, json=order, headers=KEY).json()["detail"]
    http.post(TRIGGER, headers=KEY | {"X-User": "ben"}).raise_for_status()
    assert [entry.by for entry in site.client.audit()] == ["ben", "ana"]


def test_a_repeat_is_told_to_wait_while_the_first_is_under_way(site, http, monkeypatch):
    began, go_on = Event(), Event()
    monkeypatch.setattr(receipts, "PATIENCE", 0)
    monkeypatch.setattr(site.client, "pause_all", lambda **_: began.set() or go_on.wait(60))
    with ThreadPoolExecutor() as threads:
        first = threads.submit(replica(site.client).post, "/api/pause_all", headers=KEY)
        assert began.wait(60)
        repeat = http.post("/api/pause_all", headers=KEY)
        go_on.set()
    assert (repeat.status_code, repeat.headers["retry-after"]) == (409, "5")
    assert first.result().json() == http.post("/api/pause_all", headers=KEY).json() == {"changed": True}


@pytest.mark.parametrize("elsewhere", [False, True])
@pytest.mark.parametrize("was_applied", [False, True])
def test_a_try_that_was_cut_short_is_repeated_only_if_it_did_nothing(virtual, monkeypatch, was_applied, elsewhere):
    scheduler, harness, http = virtual
    job = scheduler.job("report")(lambda: None)
    trigger = job.trigger

    def cut_short(key):
        if was_applied:
            trigger(key)
        raise StoreUnavailable("The store did not answer.")

    with monkeypatch.context() as patch:
        patch.setattr(job, "trigger", cut_short)
        assert http.post(TRIGGER, headers=KEY).status_code == 503
    harness.advance("3m" if elsewhere else "1s")
    again = (replica(scheduler) if elsewhere else http).post(TRIGGER, headers=KEY)
    assert again.status_code == (409 if was_applied else 200)
    assert triggers(scheduler) == 1


def test_keys_are_bounded_in_number_and_in_age(virtual, monkeypatch):
    scheduler, harness, http = virtual
    scheduler.job("report")(lambda: None)
    monkeypatch.setattr(receipts, "KEPT", 5)

    def send(key):
        harness.advance("1s")
        http.post(TRIGGER, headers={"Idempotency-Key": str(key)}).raise_for_status()
        return len(list(scheduler.core.namespace.scan(RECEIPTS)))

    assert [send(key) for key in range(8)] == [1, 2, 3, 4, 5, 5, 5, 5]
    harness.advance("23h")
    assert (send(7), triggers(scheduler)) == (5, 8)
    harness.advance("2h")
    assert (send(7), triggers(scheduler)) == (1, 9)


def test_a_bulk_control_leaves_what_failed_after_its_preview(virtual):
    scheduler, harness, http = virtual
    job = scheduler.job("bill")(lambda: 1 / 0)
    job.once(key="shown")
    harness.advance("1s", raise_errors=False)
    preview = html.unescape(http.get("/preview/failures?job=bill&action=dismiss").text)
    order = json.loads(re.search(r'data-body="(\{.*?\})"', preview)[1])
    job.once(key="later", delay="1s")
    harness.advance("1s", raise_errors=False)
    assert http.post("/api/jobs/bill/dismiss_failed", json=order).json()["count"] == 1
    assert [each.key for each in scheduler.schedules("bill", status="failing")] == ["later"]
    page = http.get("/jobs/bill?key=later").text
    assert "Failing" in page and "Dismiss" in page and "/trigger" not in page + http.get("/jobs/bill").text
    assert "No job or key matches" not in http.get("/?q=later").text
