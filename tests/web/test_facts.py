"""Pages say all that holds, claim nothing that is not known, and offer only controls that can work."""

import logging
import re
from datetime import timedelta
from threading import Event

import pytest

from tests.support.waiting import wait_until
from tests.web.reading import buttons, rows, statuses, text
from tests.web.site import MORNING, encoded
from tickonce import Limit, Retry, acting_as, daily, every, hourly
from tickonce.policy import problems
from tickonce.policy.formats import Entry
from tickonce.views import run_record
from tickonce.web.pages import job as job_page
from tickonce.web.pages import overview


def nothing():
    pass


def fail():
    raise RuntimeError("no luck")


@pytest.mark.parametrize("key", [None, "acme"])
def test_a_pause_shows_while_a_run_is_under_way(site, http, key):
    if key:
        site.client["slow"].schedule(site.nightly, key=key)
    site.reaches(site.client["slow"].trigger(key or ""), "running")
    site.client["slow"].pause(key, reason="migration")
    for path in ("/jobs/slow?key=acme", "/?q=acme") if key else ("/jobs/slow", "/?q=slow"):
        page = http.get(path)
        assert sorted(statuses(page)) == ["Paused", "Running"]
        assert "migration" in text(page)
    assert "Resume" in buttons(http.get("/jobs/slow"))


def test_a_hold_and_each_pause_have_their_own_line_and_controls(virtual):
    scheduler, harness, http = virtual
    job = scheduler.job("sync", on_failure="hold", missed="all")(fail)
    job.schedule(hourly(), key="acme")
    harness.advance("1h", raise_errors=False)
    job.pause("acme", reason="unpaid", until="2h"), job.pause(reason="outage"), scheduler.pause_all(reason="upgrade")
    page = http.get("/jobs/sync?key=acme")
    assert statuses(page) == ["Held", "Paused"]
    resuming = ["Resume", "Resume and skip", "Resume the job", "Resume and skip", "Resume all jobs"]
    assert buttons(page) == ["Run now", *resuming, "Retry", "Dismiss"]
    for line in ("This schedule until 12:07:30 unpaid", "whole job until someone resumes it outage", "it upgrade"):
        assert line in text(page)
    assert "Paused until 12:07: unpaid" in text(http.get("/jobs/sync"))
    assert "Resume all jobs" in buttons(http.get("/"))


def test_a_held_jobs_page_offers_a_retry_until_one_is_on_its_way(virtual):
    scheduler, harness, http = virtual
    job = scheduler.job("sync", hourly(), on_failure="hold")(fail)
    harness.advance("1h", raise_errors=False)
    assert statuses(http.get("/jobs/sync")) == ["Failing", "Held"]
    assert all("Retry" in buttons(http.get(path)) for path in ("/", "/jobs/sync"))
    scheduler.retry(job.get().failed_run_id)
    assert not any("Retry" in buttons(http.get(path)) for path in ("/", "/jobs/sync"))


def test_an_attempt_offers_no_retry_once_its_run_has_succeeded(virtual):
    scheduler, harness, http = virtual
    job = scheduler.job("sync", retries=1, backoff="1m")(lambda run: 1 / (run.attempt - 1))
    run_id = job.trigger()
    harness.advance(raise_errors=False)

    def offered():
        in_list = buttons(http.get("/runs?show=failed", headers={"X-Open-Runs": encoded(f"{run_id} 1")}))
        assert in_list == buttons(http.get(f"/runs/{encoded(run_id)}"))
        return in_list

    assert offered() == ["Retry", "Dismiss", "Abort"]
    assert "Another attempt is waiting" in text(http.get(f"/runs/{encoded(run_id)}"))
    harness.advance("2m")
    assert offered() == []


def test_an_aborted_handler_that_goes_on_is_said_to_be_running(site, http):
    began, over = Event(), Event()
    site.add("deaf", handler=lambda: began.set() or over.wait(120))
    path = f"/runs/{encoded(run_id := site.run('deaf', 'running'))}"
    wait_until(began.is_set, "the handler to begin")
    site.client.abort(run_id)
    wait_until(lambda: statuses(http.get(path)) == ["Aborted", "Still running"], "the page to say so")
    assert "Its handler is still running on worker worker-1" in text(http.get(path))
    assert "is still running" in text(http.get("/workers"))
    assert buttons(http.get(path)) == []
    over.set()
    wait_until(lambda: buttons(http.get(path)) == ["Retry"], "the handler's end")


def test_every_stuck_run_is_called_stuck_on_its_own_page(site, http, monkeypatch):
    for key in "ab":
        site.client["slow"].once(key=key)
    runs = wait_until(lambda: len(found := site.client.history("slow")) == 2 and found, "both runs")
    assert statuses(http.get(f"/runs/{encoded(runs[0].id)}")) == ["Running"]
    monkeypatch.setattr(problems, "STUCK_AFTER", 0)
    for path in ("/runs", *(f"/runs/{encoded(run.id)}" for run in runs)):
        assert statuses(http.get(path)) == ["Stuck"]


def test_a_lost_run_has_no_duration(site, http, monkeypatch):
    lost = run_record("report", "", 0, "lost", 123_000, Entry(1, "schedule", "worker-9", 0))
    monkeypatch.setattr(site.client, "attempts", lambda run_id: [lost])
    page = text(http.get(f"/runs/{encoded(lost.id)}"))
    assert "Found lost" in page and "2m 3s" not in page
    assert http.get(f"/api/runs/{encoded(lost.id)}").json()["items"][0]["duration"] is None


def test_having_no_worker_comes_before_the_problems(site, http):
    site.run("flaky", "failed")
    site.worker.shutdown()
    assert re.search("<h1.*No worker is running</h1>", http.get("/").text)
    assert [row.split()[:2] for row in rows(http.get("/"), "problem")] == [["flaky", "failing"]]


def test_a_count_that_was_cut_short_is_not_shown_as_a_total(virtual, monkeypatch):
    scheduler, harness, http = virtual
    scheduler.job("sync")(fail).schedule_many(dict.fromkeys("abcdefg", hourly()))
    harness.advance()
    harness.downtime("2h")
    assert "and 6 other schedules" in text(http.get("/"))
    monkeypatch.setattr("tickonce.cluster.status.COUNT_BUDGET", 4)
    assert "and at least 3 other schedules" in text(http.get("/"))
    harness.advance(raise_errors=False)
    assert "and 6 others" in text(http.get("/"))  # failures are counted to the end


def test_runs_are_filtered_by_job_key_and_time(virtual):
    scheduler, harness, http = virtual
    scheduler.job("sync")(nothing).schedule_many({"acme": hourly(), "both": hourly()})
    scheduler.job("mail")(nothing).schedule(hourly(), key="both")
    harness.advance("3h")

    def found(query, **headers):
        return sorted(row[: row.index(":")] for row in rows(http.get(f"/runs?{query}", headers=headers), "run"))

    assert found("job=mail") == [f"mail/both@2027-03-27T{hour}" for hour in (10, 11, 12)]
    assert found("key=acme&since=2027-03-27T10:30Z&until=2027-03-27T11:30Z") == ["sync/acme@2027-03-27T11"]
    assert found("job=sync&key=both&since=2027-03-27T20:30", cookie="tickonce_zone=Asia/Tokyo") == [
        "sync/both@2027-03-27T12"
    ]
    assert "Several jobs have that key. mail sync" in text(http.get("/runs?key=both"))
    assert "No such runs" in text(http.get("/runs?job=other"))
    assert "is not a time" in http.get("/runs?since=noon").text


def test_paging_repeats_no_run_that_is_under_way(site, http):
    for _ in range(3):
        site.run("report")
    site.add("many", handler=site.waiting, max_per_worker=90)
    for key in range(70):
        site.client["many"].once(key=str(key))
    wait_until(lambda: len(site.client.history(status="running")) == 70, "all to start")
    first = http.get("/runs")
    [link] = re.findall(r'id="next-cursor"[^>]* href="([^"]*)"', first.text)
    seen = rows(first, "run") + rows(http.get(f"/runs{link}"), "run")
    assert len(seen) == len(set(seen)) == 73


def test_a_tenant_is_found_by_its_key_in_any_job(virtual, monkeypatch):
    scheduler, harness, http = virtual
    scheduler.job("mail")(nothing).schedule_many(dict.fromkeys(["acme", "acme-eu", "zed"], hourly()))
    scheduler.job("sync")(nothing).schedule_many(dict.fromkeys(["acme", "acme-us"], hourly()))
    harness.advance()
    assert rows(http.get("/?q=acme"), "schedule") == ["mail/acme", "sync/acme", "mail/acme-eu", "sync/acme-us"]
    assert "No job or key matches" in text(http.get("/?q=nobody"))
    monkeypatch.setattr(overview, "JOBS_SCANNED", 1)
    assert rows(http.get("/?q=acme"), "schedule") == ["mail/acme", "sync/acme", "mail/acme-eu"]
    assert "In 1 job, only the whole key was looked for" in text(http.get("/?q=acme"))


def test_a_search_for_paused_schedules_says_how_far_it_has_looked(virtual, monkeypatch):
    scheduler, harness, http = virtual
    job = scheduler.job("sync")(nothing)
    job.schedule_many(dict.fromkeys("abcdefg", hourly()))
    harness.advance()
    job.pause("d"), job.pause("e")
    monkeypatch.setattr(job_page, "MOST_SCANNED", 4)
    first = http.get("/jobs/sync?status=paused")
    assert "has looked at 4 schedules" in text(first)
    [link] = re.findall(r'id="next-after"[^>]* href="([^"]*)"', first.text)
    second = http.get(f"/jobs/sync{link.replace('&amp;', '&')}")
    assert (rows(first, "schedule"), rows(second, "schedule")) == (["d"], ["e"])
    assert "has looked at" not in text(second)


def test_progress_output_and_the_use_of_a_limit_show_while_a_run_lasts(site, http, caplog):
    caplog.set_level(logging.INFO, "app")

    async def copy(run):
        logging.getLogger("app").info("copied a batch")
        run.progress(250, 1000, "orders")
        await site.waiting()

    site.add("copy", handler=copy, capture_logs="INFO", limit=Limit(running=1, rate="1000/1h", name="crm"))
    path = f"/runs/{encoded(site.run('copy', 'running'))}"
    wait_until(lambda: re.search("250 of 1,000: orders.*copied a batch", text(http.get(path))), "progress and output")
    for each in (path, "/", "/jobs/copy", "/runs", "/workers"):
        assert '<progress value="0.25"' in http.get(each).text, each
    assert re.search(r"Limit crm , full 1 of 1 at once \d+ of 1,?000/1h.*copied a batch", text(http.get("/jobs/copy")))
    assert '<meter value="1" max="1"' in http.get("/").text
    assert 'max="1000"' in http.get("/").text


def test_steps_lead_to_each_other(site, http):
    site.add("load", after="report")
    wait_until(lambda: "Followed by load" in text(http.get("/jobs/report")), "the step to be stored")
    assert "Schedule After report" in text(http.get("/jobs/load"))
    assert "After report" in text(http.get("/"))


def test_deferred_runs_and_newer_skips_say_why(virtual):
    scheduler, harness, http = virtual

    @scheduler.job("poll", every("10m"))
    def poll():
        raise Retry(after="1h")

    harness.advance("25m")
    assert statuses(http.get("/runs?show=deferred")) == ["Deferred"]
    assert rows(http.get("/runs?show=failed"), "run") == []
    assert "put off until its next tick was due" in text(http.get("/runs?show=skipped"))


def test_the_audit_trail_is_listed_and_filtered(virtual):
    scheduler, harness, http = virtual
    job = scheduler.job("sync")(nothing)
    job.schedule_many({"acme": hourly(), "zed": hourly()})
    harness.advance()
    with acting_as("ana"):
        job.pause("acme", reason="unpaid"), job.trigger("zed"), scheduler.pause_all(reason="upgrade")
    entries = ["pause Every job by ana upgrade", "trigger sync zed by ana", "pause sync acme by ana unpaid"]

    def shown(path):
        return [entry in text(http.get(path)) for entry in entries]

    assert shown("/audit") == [True, True, True]
    assert shown("/audit?show=pause") == [True, False, True]
    assert shown("/audit?job=sync") == shown("/jobs/sync") == [False, True, True]
    assert shown("/audit?job=sync&key=acme") == shown("/jobs/sync?key=acme") == [False, False, True]


def test_a_backfills_preview_lists_its_ticks_in_the_schedules_zone(virtual):
    scheduler, harness, http = virtual
    scheduler.job("load", daily("23:30", tz="America/New_York"))(nothing)
    harness.advance()
    assert "schedule's zone, America/New_York" in text(http.get("/jobs/load"))
    preview = http.get("/preview/backfill?job=load&start=2027-03-13T23:30&end=2027-03-14T23:30")
    assert "Sat 2027-03-13 23:30:00 EST Sun 2027-03-14 23:30:00 EDT Run 2 ticks" in text(preview)
    assert scheduler["load"].get().backfill_left == 0
    scheduler["load"].backfill(MORNING - timedelta(days=9), MORNING)
    assert "9 ticks left to run, of those from" in text(http.get("/jobs/load"))
