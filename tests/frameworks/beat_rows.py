"""django-celery-beat's rows, against its own scheduler's entries. `test_celery.py` runs these in a process apart."""

import random
from datetime import UTC, datetime, timedelta
from decimal import Decimal

import django
import pytest
import time_machine
from django.conf import settings
from django.core.management import call_command
from django.db import transaction
from django.test import override_settings
from kombu.utils.json import dumps

from tests.frameworks.test_celery import celery_app, random_crontab
from tests.support.waiting import wait_until
from tickonce import InvalidValue, Scheduler, at, cron, every
from tickonce.contrib.celery import dispatch, from_periodic_tasks, move_periodic_tasks, to_timetable
from tickonce.stores import MemoryStore
from tickonce.testing import Harness

settings.configure(
    INSTALLED_APPS=["django_celery_beat"],
    DATABASES={"default": {"ENGINE": "django.db.backends.sqlite3", "NAME": ":memory:"}},
    TIME_ZONE="America/Chicago",
    USE_TZ=True,
)
django.setup()
call_command("migrate", verbosity=0)

from django_celery_beat import models  # noqa: E402
from django_celery_beat.schedulers import ModelEntry  # noqa: E402

NOW = datetime(2027, 1, 1, 0, 0, 30, tzinfo=UTC)
HOUR, SECOND = timedelta(hours=1), timedelta(seconds=1)


@pytest.fixture(autouse=True)
def clock():
    with transaction.atomic(), time_machine.travel(NOW, tick=False) as traveller:
        yield traveller
        transaction.set_rollback(True)


def task(name, schedule, **fields):
    schedule.save()
    kind = type(schedule).__name__.removesuffix("Schedule").lower()
    row = models.PeriodicTask.objects.create(name=name, task="tasks.send", **{kind: schedule}, **fields)
    return models.PeriodicTask.objects.get(pk=row.pk)


def hours(count):
    return models.IntervalSchedule(every=count, period="hours")


def random_task(chance, name):
    """A row as beat leaves it: not overdue, since beat would have sent that."""
    fields, kind = {"enabled": chance.random() < 0.9}, chance.choice(["crontab", "interval", "clocked"])
    fields["one_off"] = kind == "clocked" or chance.random() < 0.15
    last_run = NOW - chance.randrange(30) * SECOND
    if kind == "crontab":
        zone = chance.choice(["UTC", "Asia/Kolkata", "Pacific/Honolulu", "Europe/Paris", "America/New_York"])
        written = {name: str(value).strip("[]").replace(" ", "") for name, value in random_crontab(chance).items()}
        schedule = models.CrontabSchedule(**written, timezone=zone)
    elif kind == "interval":
        unit = chance.choice(["days", "hours", "minutes", "seconds"])
        schedule = models.IntervalSchedule(every=chance.randint(2, 90), period=unit)
        last_run = NOW - chance.randrange(int(schedule.schedule.seconds)) * SECOND
    else:
        schedule = models.ClockedSchedule(clocked_time=NOW + chance.randint(1, 10**6) * SECOND)
    if chance.random() < 0.6:
        fields |= {"last_run_at": last_run, "total_run_count": chance.randint(0, 2)}
    if chance.random() < 0.3 or (fields["one_off"] and kind != "clocked" and "last_run_at" not in fields):
        fields["start_time"] = NOW + chance.randint(1, 10**4) * 60 * SECOND
    if chance.random() < 0.4:
        fields["expires"] = NOW + chance.choice([-HOUR, HOUR, 100 * HOUR, 5000 * HOUR])
    return task(name, schedule, **fields)


def beats_times(row, app, clock, count):
    """Sleep for as long as the entry asks, and send it when it says that it is due."""
    now, times = NOW, []
    clock.move_to(now)
    entry = ModelEntry(row, app=app)
    while len(times) < count and row.enabled:
        is_due, wait = entry.is_due()
        if is_due:
            times.append(now)
            entry = next(entry)
        else:
            clock.move_to(now := now + wait * SECOND)
    clock.move_to(NOW)
    return times


@pytest.mark.parametrize("seed", range(3))
def test_random_rows_fire_when_beat_would_send_them(clock, seed):
    chance, app = random.Random(seed), celery_app(timezone="Europe/Paris")
    rows = [random_task(chance, f"row-{number}") for number in range(200)]
    jobs, counts = from_periodic_tasks(app).declared, set()
    for row in rows:
        described, timetable = vars(row).copy(), jobs[row.name].definition.timetable
        found = [tick.astimezone(UTC) for tick in timetable.upcoming(8, NOW)] if timetable else []
        assert timetable is None or to_timetable(row, app) == timetable
        assert found == beats_times(row, app, clock, 8), (described, row.scheduler, timetable)
        counts.add(len(found))
    assert counts >= {0, 1, 8}


def test_a_one_off_that_saving_its_row_would_move_is_refused():
    with pytest.raises(InvalidValue, match="saving the row would send it again"):
        to_timetable(task("later", hours(1), one_off=True), celery_app())


def test_schedules_and_their_rows_are_read():
    app = celery_app()
    expected = [
        (models.CrontabSchedule(minute="0", hour="9", timezone="Asia/Tokyo"), cron("0 9 * * *", tz="Asia/Tokyo")),
        (hours(2), every("2h")),
        (models.ClockedSchedule(clocked_time=NOW), at(NOW)),
    ]
    for row, timetable in expected:
        assert to_timetable(row, app) == to_timetable(row.schedule, app) == timetable


def test_a_project_without_time_zones_has_its_times_read_as_beat_reads_them(clock):
    app = celery_app(timezone="Asia/Tokyo")
    app.set_current()  # as in beat, where such a crontab takes the current app's zone
    with override_settings(USE_TZ=False, DJANGO_CELERY_BEAT_TZ_AWARE=False):
        nine = models.CrontabSchedule(minute="0", hour="9", timezone="Europe/Paris")
        later = models.ClockedSchedule(clocked_time=(NOW + HOUR).replace(tzinfo=None))
        last_run_at = NOW.replace(tzinfo=None)
        for row in (task("nine", nine, last_run_at=last_run_at), task("later", later, one_off=True)):
            assert to_timetable(row, app).upcoming(3, NOW) == beats_times(row, app, clock, 3)


def test_tasks_are_sent_as_beat_sends_them_through_a_restart_and_the_rows_stay_as_they_are(namespace):
    app = celery_app()
    sent = {"args": '["acme"]', "kwargs": '{"full": true}', "headers": '{"team": "a"}', "queue": namespace}
    task("sync", hours(5), last_run_at=NOW - 4 * HOUR, priority=3, expire_seconds=60, **sent)
    task("overdue", models.ClockedSchedule(clocked_time=NOW - HOUR), one_off=True, queue=namespace)
    task("off", hours(1), enabled=False, queue=namespace)
    before = list(models.PeriodicTask.objects.values())
    scheduler = Scheduler()
    scheduler.include(jobs := from_periodic_tasks(app))
    with Harness(scheduler, start=NOW) as harness:
        harness.advance("2h")
        harness.downtime("1h")
        harness.advance("4h")
    with app.connection() as connection, connection.SimpleQueue(namespace, no_ack=True) as queue:
        messages = [queue.get_nowait() for _ in range(len(queue))]
    assert [message.headers["id"] for message in messages] == [
        "overdue@2026-12-31T23:00:30Z",
        "sync@2027-01-01T01:00:30Z",
        "sync@2027-01-01T06:00:30Z",
    ]
    last = messages[-1]
    assert (last.decode()[:2], last.properties["priority"]) == ([["acme"], {"full": True}], 3)
    assert (last.headers["team"], last.headers["periodic_task_name"]) == ("a", "sync")
    assert datetime.fromisoformat(last.headers["expires"]) == NOW + 60 * SECOND
    assert list(jobs.declared) == ["sync", "overdue", "off"]
    assert list(models.PeriodicTask.objects.values()) == before


def test_tenants_rows_move_into_one_job_with_their_arguments_and_queues(namespace):
    app, nine = celery_app(), models.CrontabSchedule(minute="0", hour="9", timezone="UTC")
    task("acme", nine, args="[7]", kwargs=dumps({"price": Decimal("1.50")}), queue=f"{namespace}-big", priority=3)
    task("tiny", hours(5), args='[8, "x"]', expires=NOW + 6 * HOUR)
    task("left", nine, enabled=False)
    models.PeriodicTask.objects.create(name="other", task="tasks.other", crontab=nine)
    scheduler = Scheduler()
    job = dispatch(scheduler, app, "tasks.send", options={"queue": namespace, "headers": {"team": "a"}})
    with Harness(scheduler, start=NOW) as harness:
        assert move_periodic_tasks(job, app) == {"left": "It is disabled."}
        harness.advance("12h")

    def sent_to(name):
        with app.connection() as connection, connection.SimpleQueue(name, no_ack=True) as queue:
            return [queue.get_nowait() for _ in range(len(queue))]

    [big], [small] = sent_to(f"{namespace}-big"), sent_to(namespace)
    assert (big.decode()[:2], big.properties["priority"]) == ([[7], {"price": Decimal("1.50")}], 3)
    assert (big.headers["team"], big.headers["periodic_task_name"]) == ("a", "acme")
    assert small.decode()[:2] == [[8, "x"], {}]
    assert datetime.fromisoformat(small.headers["expires"]) == NOW + 6 * HOUR


def test_a_tick_that_fell_due_after_beat_stopped_is_sent_once_however_often_the_rows_move(namespace):
    app, midnight = celery_app(), models.CrontabSchedule(minute="0", hour="0", timezone="UTC")
    task("missed", midnight, last_run_at=NOW - 24 * HOUR)
    task("missed-twice", hours(5), last_run_at=NOW - 11 * HOUR)
    task("sent", midnight, last_run_at=NOW - 20 * SECOND)
    scheduler = Scheduler()
    job = dispatch(scheduler, app, "tasks.send", options={"queue": namespace})
    with Harness(scheduler, start=NOW) as harness:
        for _ in range(2):
            move_periodic_tasks(job, app)
            harness.advance("1m")
        sent = {(run.key, run.scheduled_at) for run in scheduler.history(status="succeeded")}
        assert sent == {("missed", NOW - 30 * SECOND), ("missed-twice", NOW - HOUR)}
        assert len(scheduler.history(status="succeeded")) == 2


def run_rows(app, start, **options):
    """The ticks that a worker sends in its first minute, on an empty store."""
    scheduler = Scheduler()
    scheduler.include(from_periodic_tasks(app, **options))
    with Harness(scheduler, start=start) as harness:
        return sorted((run.job, run.scheduled_at) for run in harness.advance("1m") if run.status == "succeeded")


@pytest.mark.parametrize("missed", ["latest", "all"])
def test_a_rows_job_goes_on_from_beats_last_run_unless_that_is_long_past(namespace, missed):
    app, midnight = celery_app(), models.CrontabSchedule(minute="0", hour="0", timezone="UTC")
    task("missed", midnight, last_run_at=NOW - 24 * HOUR, queue=namespace)
    task("missed-twice", hours(5), last_run_at=NOW - 11 * HOUR, queue=namespace)
    task("sent", midnight, last_run_at=NOW - 20 * SECOND, queue=namespace)
    earlier = [("missed-twice", NOW - 6 * HOUR)] if missed == "all" else []
    assert run_rows(app, NOW, missed=missed) == [("missed", NOW - 30 * SECOND), *earlier, ("missed-twice", NOW - HOUR)]
    assert run_rows(app, NOW + 50 * HOUR, missed=missed) == []


def test_workers_that_read_the_same_rows_send_beats_missed_tick_once(namespace):
    app, store = celery_app(), MemoryStore(clock=lambda: int(NOW.timestamp() * 1000))
    task("missed", hours(5), last_run_at=NOW - 6 * HOUR, queue=namespace)
    for _ in range(2):
        scheduler = Scheduler(store)
        scheduler.include(from_periodic_tasks(app))
        with scheduler:
            wait_until(lambda: scheduler.history(status="succeeded"), "the tick")  # noqa: B023
            assert scheduler["missed"].get().next_tick_at == NOW + 4 * HOUR
    assert [run.scheduled_at for run in scheduler.history()] == [NOW - HOUR]


def test_no_row_moves_if_any_cannot():
    app, scheduler = celery_app(), Scheduler()
    rows = [task("fine", hours(1)), task("bad-json", hours(1), args="[1"), task("other", hours(1))]
    rows[-1].task = "tasks.other"
    job, plain = dispatch(scheduler, app, "tasks.send"), scheduler.job("plain")(lambda: None)
    with Harness(scheduler, start=NOW):
        with pytest.raises(InvalidValue, match=r"'bad-json': Its args.*\n.*'other': It sends tasks\.other"):
            move_periodic_tasks(job, app, rows)
        assert list(scheduler.schedules()) == []
        with pytest.raises(InvalidValue, match="does not send a Celery task"):
            move_periodic_tasks(plain, app)


def test_a_later_start_reads_the_same_timetables(clock):
    task("never-run", hours(5))
    task("once", models.CrontabSchedule(minute="0", hour="9"), one_off=True, start_time=NOW)

    def read():
        return [job.definition.timetable for job in from_periodic_tasks(celery_app()).declared.values()]

    first = read()
    clock.shift(100 * HOUR)
    assert read() == first


def test_beats_deadline_applies_to_crontab_rows():
    task("cron", models.CrontabSchedule())
    task("interval", hours(1))
    jobs = from_periodic_tasks(celery_app(beat_cron_starting_deadline=600))
    assert [job.definition.rules.lookback for job in jobs.declared.values()] == [600_000, None]


def test_every_row_that_would_change_meaning_is_refused_by_name():
    task("sun", models.SolarSchedule(event="sunrise", latitude=0, longitude=0))
    task("too-fine", models.IntervalSchedule(every=1500, period="microseconds"))
    task("bad-field", models.CrontabSchedule(minute="61"))
    task("bad-json", hours(1), kwargs="{'password': 'hunter2'}")
    task("not-a-list", hours(1), args='{"a": 1}')
    fine = task("fine", hours(1))
    with pytest.raises(InvalidValue) as refusal:
        from_periodic_tasks(celery_app())
    named = [line.split("'")[1] for line in str(refusal.value).splitlines()[1:]]
    assert named == ["sun", "too-fine", "bad-field", "bad-json", "not-a-list"]
    assert "hunter2" not in str(refusal.value)
    assert list(from_periodic_tasks(celery_app(), [fine]).declared) == ["fine"]


def test_bad_arguments_are_refused():
    row = task("off", hours(1), enabled=False)
    with pytest.raises(InvalidValue, match=r"off.* is disabled"):
        to_timetable(row, celery_app())
    with pytest.raises(InvalidValue, match="not a Celery app"):
        from_periodic_tasks([row])
    with pytest.raises(InvalidValue, match="not a list of PeriodicTask rows"):
        from_periodic_tasks(celery_app(), row)
