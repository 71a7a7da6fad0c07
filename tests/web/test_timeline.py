"""The timeline's counts."""

import re
from datetime import timedelta

import pytest

from tests.web.reading import rows, text
from tickonce import daily, every, hourly
from tickonce.web.pages import timeline
from tickonce.web.slots import Window


def nothing():
    pass


@pytest.mark.parametrize("tenants", [100, 2000])
def test_the_peak_counts_every_schedule_on_every_page(virtual, tenants):
    scheduler, harness, http = virtual
    for number in range(25):
        scheduler.job(f"job-{number:02}", daily("12:00"))(nothing)
    # The keys that come first are not due with the rest, and the job is on the second page.
    late = {f"{key:04}": daily("18:00" if key < 30 else "03:00") for key in range(tenants)}
    scheduler.job("tenants")(nothing).schedule_many(late)
    harness.advance()
    for page in (1, 2):
        assert f" {tenants - 30:,} schedules fall due in the quarter hour from Mar 28, 03:00" in text(
            http.get(f"/timeline?page={page}")
        )


def test_no_peak_is_claimed_from_a_sample(virtual, monkeypatch):
    scheduler, harness, http = virtual
    for name, count in (("few", 10), ("many", 500)):
        scheduler.job(name)(nothing).schedule_many({str(key): daily("03:00") for key in range(count)})
    scheduler["few"].schedule_many({f"later-{key}": daily("03:00").on("fri") for key in range(600)})
    harness.advance()
    monkeypatch.setattr(timeline, "MOST_COUNTED", 510)
    assert "510 schedules fall due" in text(http.get("/timeline"))
    monkeypatch.setattr(timeline, "MOST_COUNTED", 509)
    page = text(http.get("/timeline"))
    assert "no peak is shown" in page and "at the peak" not in page and "many *" in page
    assert "10 schedules fall due" in text(http.get("/timeline?q=few"))


def test_a_clicked_bar_is_marked_and_named(virtual):
    scheduler, harness, http = virtual
    scheduler.job("backup", daily("00:00"))(nothing)
    scheduler.job("lunch", daily("12:00"))(nothing)
    scheduler.job("paused", daily("00:00"))(nothing).pause()
    scheduler.job("digest")(nothing).schedule_many({str(tenant): daily("00:05") for tenant in range(30)})
    harness.advance()
    response = http.get("/timeline", headers={"Cookie": "tickonce_zone=Asia%2FKolkata"})
    assert "31 schedules fall due in the quarter hour from Mar 28, 05:30" in text(response)
    [link] = re.findall(r'stampede" href="([^"]*)"', response.text)
    clicked = http.get(f"/timeline{link}")
    assert rows(clicked, "lane") == ["backup", "digest"]
    assert "31 due from Mar 28, 00:00 to Mar 28, 00:15" in text(clicked)
    assert 'class="chosen"' in clicked.text and 'class="chosen"' not in response.text


def test_dormant_jobs_are_left_out_and_have_no_next_run(site, http):
    site.client["gone"].schedule_many({str(key): daily("03:00") for key in range(30)})
    page = http.get("/timeline")
    assert "gone" not in rows(page, "lane")
    assert "fall due" not in text(page) and "Left out: 1 dormant job" in text(page)
    assert "Scheduled at run time — never" in text(http.get("/?q=gone"))
    assert all("Next run None" in text(http.get(path)) for path in ("/jobs/gone", "/jobs/gone?key=1"))


def starts_as_drawn(scheduler, harness, job):
    window = Window(harness.now)
    drawn = list(window.due(scheduler.jobs()[0], job.get("tenant")))
    runs = harness.advance(window.time(window.size) - timedelta(milliseconds=1))
    return drawn, sorted({window.slot(run.started_at) for run in runs if run.started_at})


@pytest.mark.parametrize("timetable", [every("2h"), every("2h", from_finish=True), hourly(50)], ids=repr)
def test_a_waiting_retry_does_not_move_the_ticks(virtual, timetable):
    scheduler, harness, _ = virtual
    outcomes = iter([0])
    job = scheduler.job("job", retries=1, backoff=["40m"])(lambda: 1 / next(outcomes, 1))
    job.schedule(timetable, key="tenant")
    harness.advance(job.get("tenant").next_at, raise_errors=False)
    assert job.get("tenant").retrying
    drawn, started = starts_as_drawn(scheduler, harness, job)
    assert drawn == started


@pytest.mark.parametrize("key", [None, "tenant"])
@pytest.mark.parametrize("missed", ["latest", "all"])
@pytest.mark.parametrize("timetable", [every("2h"), hourly()], ids=repr)
def test_ticks_are_drawn_from_the_end_of_a_timed_pause(virtual, timetable, missed, key):
    scheduler, harness, _ = virtual
    job = scheduler.job("job", missed=missed)(nothing)
    job.schedule(timetable, key="tenant")
    harness.advance()
    job.pause(key, until="5h")
    drawn, started = starts_as_drawn(scheduler, harness, job)
    assert drawn == started
