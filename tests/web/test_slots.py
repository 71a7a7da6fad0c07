"""The timeline's slots, for timetables that start, end or skip days."""

from datetime import UTC, date, datetime, timedelta

import pytest

from tickonce import Scheduler, cron, daily, every, hourly, rrule
from tickonce.testing import Harness
from tickonce.web.slots import Window

FRIDAY = datetime(2027, 3, 26, 9, 7, 30, tzinfo=UTC)  # Good Friday


@pytest.mark.parametrize("spread", [None, "50m"])
@pytest.mark.parametrize(
    "timetable",
    [
        every("7m").until(FRIDAY + timedelta(hours=3)),
        every("50m").starting(FRIDAY + timedelta(hours=2)).times(5),
        every("50m").times(5),
        every("100m", from_finish=True).until(date(2027, 3, 26)),
        every("40m").business_days(),
        hourly(20).times(4),
        cron("*/40 * * * *").starting(date(2027, 3, 27)),
        daily("08:00", "12:00").business_days("DE", weekend="sun", roll="forward"),
        rrule("FREQ=HOURLY;INTERVAL=5;COUNT=4", start=FRIDAY - timedelta(hours=4)),
    ],
    ids=lambda timetable: timetable.spec,
)
def test_the_slots_that_are_drawn_as_due_are_those_in_which_runs_then_start(timetable, spread):
    scheduler = Scheduler()
    job = scheduler.job("job", spread=spread)(lambda: None)
    with Harness(scheduler, start=FRIDAY) as harness:
        job.schedule(timetable, key="tenant")
        harness.advance("1h")
        window = Window(harness.now)
        drawn = list(window.due(scheduler.jobs()[0], job.get("tenant")))
        runs = harness.advance(window.time(window.size) - timedelta(milliseconds=1))
    assert drawn == sorted({window.slot(run.started_at) for run in runs}) != []
