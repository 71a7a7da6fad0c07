"""A page says what is true or what it has left out, and a search finds what people paste."""

import re
import sys
from datetime import timedelta

import pytest
from fastapi.testclient import TestClient

from tests.support.waiting import wait_until
from tests.web.reading import buttons, press, rows, statuses, text
from tests.web.site import BEARER, MORNING, TOKEN, encoded
from tickonce import Scheduler, daily, every, hourly
from tickonce.web import create_app, searching, standing
from tickonce.web.pages import timeline
from tickonce.web.slots import Window

NOW = Window.current


def nothing():
    pass


def marks(http, job, style):
    """The slots of a job's line on the timeline that have one kind of mark."""
    line = re.search(f'id="lane {job}".*?</svg>', http.get(f"/timeline?q={job}").raise_for_status().text, re.S)[0]
    path = re.search(f'class="mark {style}" d="([^"]*)"', line)
    return [int(left) // 10 for left in re.findall(r"M(\d+)", path[1])] if path else []


def test_another_jobs_failures_do_not_turn_a_failed_quarter_hour_green(virtual):
    scheduler, harness, http = virtual
    scheduler.job("poll", every("1m"))(lambda run: 1 / (run.previous_at != MORNING + timedelta(minutes=1)))
    noisy = scheduler.job("noisy")(lambda: 1 / 0)
    harness.advance("30m", raise_errors=False)
    for key in range(210):
        noisy.once(key=str(key))
    harness.advance(raise_errors=False)
    assert (marks(http, "poll", "bad"), marks(http, "poll", "good")) == ([NOW - 2], [NOW - 1, NOW])


def test_no_quarter_hour_is_green_where_failures_may_be_unread(virtual, monkeypatch):
    scheduler, harness, http = virtual
    scheduler.job("sync")(lambda run: 1 / (run.key == "well")).schedule_many(dict.fromkeys("abc", hourly()))
    scheduler["sync"].schedule(hourly(), key="well")
    harness.advance("3h", raise_errors=False)
    monkeypatch.setattr(timeline, "RUNS_PER_KIND", 4)
    assert (marks(http, "sync", "bad"), marks(http, "sync", "good")) == ([NOW - 4, NOW], [])
    assert "more runs than are drawn" in text(http.get("/timeline"))


def test_missed_hours_are_marked_while_they_wait_and_once_they_are_skipped(virtual):
    scheduler, harness, http = virtual
    scheduler.job("poll", hourly())(nothing)
    harness.advance()
    harness.downtime("4h")
    assert marks(http, "poll", "warn") == list(range(NOW - 12, NOW + 1))
    harness.advance()
    assert [marks(http, "poll", style) for style in ("warn", "good")] == [[], [NOW]]
    assert marks(http, "poll", "calm") == list(range(NOW - 12, NOW - 3))


@pytest.mark.parametrize("most_counted", [3000, 0])
def test_a_step_is_due_when_its_first_job_is(virtual, monkeypatch, most_counted):
    scheduler, harness, http = virtual
    monkeypatch.setattr(timeline, "MOST_COUNTED", most_counted)
    scheduler.job("invoice", daily("12:00"))(nothing)
    scheduler.job("render", after="invoice")(nothing)
    scheduler.job("email", after="render")(nothing)
    harness.advance()
    assert marks(http, "email", "busy due") == marks(http, "invoice", "busy due") == [NOW + 12]
    scheduler["render"].pause()
    assert marks(http, "email", "busy due") == [] and "After render" in text(http.get("/timeline"))


@pytest.fixture
def billed(virtual):
    """The id of a tenant's run, after a one-shot has finished too."""
    scheduler, harness, _ = virtual
    scheduler.job("billing")(nothing).schedule(daily(), key="tenant-1337")
    scheduler.job("welcome")(nothing).once(key="user-7")
    harness.advance()
    run_id = scheduler["billing"].trigger("tenant-1337")
    harness.advance()
    return run_id


@pytest.mark.parametrize(
    "query",
    ["job={id}", "key=+{id}%0A", "key=Tenant-1337", "job=billing+", "job=Billing&key=+TENANT-1337+"],
)
def test_runs_are_found_by_what_people_paste(virtual, billed, query):
    assert rows(virtual[2].get(f"/runs?{query.format(id=encoded(billed))}"), "run") == [f"{billed} 1"]


def test_a_search_that_finds_nothing_says_where_to_look(virtual, billed, monkeypatch):
    http = virtual[2]
    assert f"That is a run's id {billed}" in text(http.get(f"/?q={encoded(billed)}"))
    assert rows(http.get("/?q=Tenant-13"), "schedule") == ["billing/tenant-1337"]
    assert 'href="/runs?key=user-7"' in http.get("/?q=user-7").text
    assert [row.partition("@")[0] for row in rows(http.get("/runs?key=user-7"), "run")] == ["welcome/user-7"]
    assert "Did you mean one of these? billing" in text(http.get("/runs?job=biling"))
    assert "It is in no schedule and no history" in text(http.get("/runs?key=user-8"))
    monkeypatch.setattr(searching, "HISTORIES_SEARCHED", 1)
    assert "The history of 1 job was not searched" in text(http.get("/runs?key=user-7"))


def test_a_plan_that_has_ended_is_found_by_its_key(virtual):
    scheduler, harness, http = virtual
    scheduler.job("billing", missed="all")(nothing).schedule(daily().times(1), key="plan-9")
    harness.advance("2d")
    assert statuses(http.get("/?q=plan-9")) == ["Ended"]


def test_a_tick_inside_a_skipped_stretch_has_a_page(virtual):
    scheduler, harness, http = virtual
    scheduler.job("poll", hourly())(nothing)
    harness.advance()
    harness.downtime("6h")
    harness.advance()
    page = http.get("/runs/poll@2027-03-27T12:00:00Z")
    assert statuses(page) == ["Skipped"] and "in a stretch of 5 ticks" in text(page)


def test_a_failed_row_says_that_its_tick_succeeded_later(virtual, monkeypatch):
    scheduler, harness, http = virtual
    job = scheduler.job("sync", retries=1, backoff="1m")(lambda run: 1 / (run.key == "mended" and run.attempt > 1))
    job.once(key="mended"), job.once(key="broken")
    harness.advance("5m", raise_errors=False)

    def mended(**headers):
        page = http.get("/runs?show=failed", headers=headers)
        return re.findall(r'data-run="sync/(\w+)@(?:(?!</summary>).)*succeeded later', page.text, re.S), text(page)

    assert mended()[0] == ["mended"] and "Open one to see" not in mended()[1]
    [first] = scheduler.history("sync", key="mended", status="failed")
    monkeypatch.setattr(standing, "SUCCESSES_READ", 0)
    assert "Open one to see whether it succeeded later" in mended()[1]
    assert mended(**{"X-Open-Runs": encoded(f"{first.id} 1")})[0] == ["mended"]


def test_the_title_says_that_there_is_no_worker_before_anything_is_overdue(site, http):
    assert "<title>Overview" in http.get("/").text
    site.worker.shutdown()
    assert "<title>No worker · Overview" in http.get("/").text
    assert "<title>No worker · report" in http.get("/jobs/report").text


def test_the_overview_names_a_job_that_no_worker_claims(site, http):
    other = Scheduler(site.store)
    other.job("export", site.nightly)(nothing)
    other.job("spare")(nothing)
    other.start(only="spare")
    try:
        wait_until(lambda: site.client["export"].get(), "the job to be declared")
        page = http.get("/?q=export")
    finally:
        other.shutdown()
    assert "1 job has no worker No live worker claims export" in text(page)
    assert statuses(page) == ["No worker"] and "<title>No worker · " in page.text


def test_a_commands_colours_are_left_out(site, http):
    script = r"print('\x1b[1;32mcopied\x1b[0m\x1b[K 3 files'); raise SystemExit(1)"
    site.worker.command("copy", [sys.executable, "-S", "-c", script])
    wait_until(lambda: site.client.jobs(["copy"]), "the job to be declared")
    run_id = site.run("copy", "failed")
    assert "copied 3 files" in text(http.get(f"/runs/{encoded(run_id)}"))
    assert [path for path in ("/", "/runs", "/jobs/copy") if "\x1b" in http.get(path).text] == []


def test_last_success_is_when_a_run_ended_on_every_page(virtual):
    scheduler, harness, http = virtual
    invoice = scheduler.job("invoice")(nothing)
    scheduler.job("email", after=invoice)(nothing)
    invoice.schedule(daily(), key="acme")
    invoice.once(key="single")
    harness.advance()
    invoice.backfill(MORNING - timedelta(days=10), MORNING - timedelta(days=9), "acme")
    harness.advance("5m")
    for path in ("invoice", "invoice?key=single", "invoice?key=acme", "email?key=acme", "email?key=single"):
        assert "Last success 5m ago" in text(http.get(f"/jobs/{path}")), path
    assert "Last good tick Mar 18, 00:00" in text(http.get("/jobs/invoice?key=acme"))


def test_a_keys_page_has_only_the_changes_that_touched_it(virtual):
    scheduler, harness, http = virtual
    sync = scheduler.job("sync")(lambda: 1 / 0)
    sync.schedule_many(dict.fromkeys(["eu-1", "us-1"], hourly()))
    harness.advance("1h", raise_errors=False)
    sync.dismiss_failed("eu-")
    for _ in range(105):
        sync.pause("us-1"), sync.resume("us-1")
    for path in ("/jobs/sync?", "/audit?job=sync&show=dismiss&"):
        assert ["start with 'eu-'" in text(http.get(f"{path}key={key}")) for key in ("eu-1", "us-1")] == [True, False]


def test_a_run_that_is_aborted_while_its_worker_is_dead_says_so(cluster):
    http = TestClient(create_app(cluster.client, token=TOKEN), headers=BEARER)
    spy = cluster.spy(blocked=True)
    worker = cluster.worker(spy, lease="10m")
    path = f"/runs/{encoded(cluster.client['job'].trigger())}"
    spy.started()
    worker.store.freeze()
    cluster.jump(minutes=11)
    assert press(http, http.get(path), "Abort")["changed"]
    assert "It has been aborted, and does not run again" in text(page := http.get(path)) and buttons(page) == []
    cluster.worker(cluster.spy())
    wait_until(lambda: statuses(http.get(path)) == ["Aborted"], "another worker to record it")


def test_a_timed_pause_shows_the_run_after_it(virtual):
    scheduler, harness, http = virtual
    job = scheduler.job("sync", hourly())(nothing)
    harness.advance()
    job.pause(until="150m")
    assert "Next run 12:00:00" in text(http.get("/jobs/sync")) and "in 2h 52m 12:00" in text(http.get("/"))


def test_a_step_that_a_rerun_has_mended_is_no_problem_and_its_row_says_why(virtual):
    scheduler, harness, http = virtual
    invoice = scheduler.job("invoice", hourly())(nothing)
    scheduler.job("email", after=invoice)(lambda run: 1 / (run.cause == "backfill"))
    harness.advance("1h", raise_errors=False)
    assert "1 job needs attention" in text(http.get("/"))
    invoice.backfill(MORNING, harness.now, rerun=True)
    harness.advance()
    assert rows(http.get("/"), "problem") == [] and "succeeded later" in text(http.get("/runs?show=failed"))
