import re
from datetime import timedelta

import pytest
from fastapi.testclient import TestClient

from tests.web.reading import rows, text
from tests.web.site import BEARER, MORNING, TOKEN, encoded
from tickonce import Scheduler, at, cron, daily, every
from tickonce.testing import Harness
from tickonce.web import create_app
from tickonce.web.charts import chart
from tickonce.web.slots import Window


def nothing():
    pass


def test_the_verdict_follows_the_cluster(site, http):
    assert "Everything is on schedule" in text(http.get("/"))
    site.client.pause_all()
    assert "Everything is paused" in text(http.get("/"))
    site.client.resume_all()
    site.worker.shutdown()
    assert "No worker is running" in text(http.get("/"))
    assert "scheduler.start()" in text(http.get("/workers"))


def test_problems_come_first_and_count_in_the_title(site, http):
    site.run("flaky", "failed")
    response = http.get("/")
    assert "<title>(1) Overview" in response.text
    assert "1 job needs attention" in text(response)
    assert [row.split()[:2] for row in rows(response, "problem")] == [["flaky", "failing"]]
    assert rows(response, "job") == ["flaky", "digest", "echo", "report", "slow"]
    assert rows(http.get("/?show=problems"), "job") == ["flaky"]


def test_an_empty_store_says_what_to_do():
    http = TestClient(create_app(Scheduler("memory://", namespace="shop"), token=TOKEN), headers=BEARER)
    assert "use the same store, and the namespace shop" in text(http.get("/"))
    assert "once a worker has declared them" in text(http.get("/timeline"))
    assert "Nothing has run yet" in text(http.get("/runs"))


def test_many_jobs_are_paged_and_searched(virtual):
    scheduler, harness, http = virtual
    names = [f"job-{number:03}" for number in range(60)]
    for name in names:
        scheduler.job(name, daily("00:00"))(nothing)
    harness.advance()
    assert rows(http.get("/"), "job") + rows(http.get("/?page=2"), "job") == names
    assert rows(http.get("/?page=99"), "job") == names[50:]
    assert rows(http.get("/?q=JOB-05"), "job") == names[50:]
    assert rows(http.get("/timeline?page=3"), "lane") == names[40:]
    assert "60 schedules fall due in the quarter hour from Mar 28, 00:00" in text(http.get("/timeline"))


def test_the_timeline_shows_a_failure_that_many_runs_have_followed(virtual):
    scheduler, harness, http = virtual

    @scheduler.job("poll", every("1m"))
    def poll(run):
        assert run.previous_at != MORNING + timedelta(minutes=1)

    harness.advance("2h", raise_errors=False)
    response = http.get("/timeline")
    assert f'class="mark bad" d="M{(Window.current - 8) * 10 + 1} ' in response.text
    assert "more runs than are drawn" in text(response)


@pytest.mark.parametrize("spread", [None, "50m"])
@pytest.mark.parametrize(
    "timetable",
    [
        every("7m"),
        every("50m"),
        every("100m", from_finish=True),
        every("20m").between("11:00", "14:00"),
        every("70m", from_finish=True).unless_between("12:00", "20:00"),
        cron("*/40 * * * *"),
        daily("02:30", "23:59", tz="Europe/Paris"),
        at(MORNING + timedelta(hours=5)),
        daily("10:00").on("mon"),
    ],
    ids=repr,
)
def test_the_slots_that_are_drawn_as_due_are_those_in_which_runs_then_start(virtual, timetable, spread):
    scheduler, harness, _ = virtual
    job = scheduler.job("job", spread=spread)(nothing)
    job.schedule(timetable, key="tenant")
    harness.advance()
    window = Window(harness.now)
    drawn = list(window.due(scheduler.jobs()[0], job.get("tenant")))
    runs = harness.advance(window.time(window.size) - timedelta(milliseconds=1))
    assert drawn == sorted({window.slot(run.started_at) for run in runs})


def test_a_job_page_narrows_to_one_key(site, http):
    site.add_tenants([f"tenant-{number:02}" for number in range(20)])
    acme, other = (site.reaches(site.client["digest"].trigger(f"tenant-0{n}"), "succeeded").id for n in (1, 2))
    site.client["digest"].pause("tenant-01", reason="unpaid")
    first = http.get("/jobs/digest")
    [link] = re.findall(r'id="next-after"[^>]* href="([^"]*)"', first.text)
    assert len(set(rows(first, "schedule") + rows(http.get(f"/jobs/digest{link}"), "schedule"))) == 20
    assert sorted(rows(first, "run")) == [f"{acme} 1", f"{other} 1"]
    narrowed = http.get("/jobs/digest?key=tenant-01")
    assert rows(narrowed, "run") == [f"{acme} 1"]
    assert re.search("It was paused [^:]*: unpaid.", text(narrowed))


def test_a_run_page_has_the_exit_code_and_the_output(site, http):
    page = text(http.get(f"/runs/{encoded(site.run('echo', 'failed'))}"))
    assert "Worker worker-1 Exit code 3" in page
    assert "Output <img src=x" in page


def test_skipped_ticks_say_why(virtual):
    scheduler, harness, http = virtual
    scheduler.job("poll", every("1m"))(nothing)
    harness.advance()
    harness.downtime("10m")
    harness.advance()
    assert "9 ticks: missed" in text(http.get("/jobs/poll?show=skipped"))
    assert "Last success just now" in text(http.get("/jobs/poll"))
    assert "1 of the last 2 runs succeeded" in http.get("/").text


def test_an_unknown_zone_falls_back_to_utc(site, http):
    page = text(http.get("/jobs/report", headers={"Cookie": "tickonce_zone=Nowhere/Else"}))
    assert f"{site.client['report'].get().next_at:%H:%M:%S}" in page


@pytest.mark.parametrize(("path", "status"), [("/jobs/nothing", 404), ("/runs/x", 422), ("/?page=x", 422)])
def test_a_bad_address_gets_a_page_with_a_way_back(http, path, status):
    response = http.get(path)
    assert response.status_code == status
    assert "Go to the overview" in response.text


def test_a_chart_is_scaled_to_a_round_number_with_the_newest_on_the_right():
    drawn = chart([(seconds, timedelta(seconds=seconds)) for seconds in range(1, 21)] + [("trigger", None)], 60)
    assert (drawn.top.seconds, drawn.median.seconds, drawn.p95.seconds) == (20, 10, 19)
    assert [(bar.run, bar.left, bar.height) for bar in drawn.bars[::19]] == [(20, 0, 100), (1, 95, 5)]


@pytest.mark.parametrize("path", ["/jobs/billing", "/jobs/billing?key=acme"])
def test_a_pause_offers_resume_and_a_hold_offers_retry_and_dismiss(path):
    scheduler = Scheduler()
    billing = scheduler.job("billing", on_failure="hold")(lambda: 1 / 0)
    http = TestClient(create_app(scheduler, token=TOKEN), headers=BEARER)

    def offered():
        return set(re.findall(">(Resume|Retry|Dismiss)<", http.get(path).text))

    with Harness(scheduler) as harness:
        billing.schedule(daily("03:00"), key="acme")
        billing.pause("acme")
        assert offered() == {"Resume"}
        billing.resume("acme")
        harness.advance("4h", raise_errors=False)
        assert offered() == {"Retry", "Dismiss"}
