import random
import re
import sys
from datetime import UTC, datetime, timedelta

import pytest
from celery import Celery
from celery.beat import BeatLazyFunc
from celery.schedules import crontab, schedule

from tests.servers.redis import RedisServer
from tests.support.manual import ROOT, blocks
from tickonce import ConfigurationError, InvalidValue, Scheduler, cron, daily, every
from tickonce.contrib.celery import dispatch, from_beat, from_periodic_tasks, to_timetable
from tickonce.testing import Harness


def celery_app(**settings):
    app = Celery(broker="memory://", set_as_current=False, fixups=[])
    app.conf.update(settings)
    return app


def sent_to(app, queue):
    """Take the id, task, args and kwargs of each message in a queue."""
    with app.connection() as connection, connection.SimpleQueue(queue, no_ack=True) as messages:
        taken = [messages.get_nowait() for _ in range(len(messages))]
    return [(message.headers["id"], message.headers["task"], *message.decode()[:2]) for message in taken]


def test_a_real_worker_gets_each_tick_once_under_its_run_id(project, client_of):
    with RedisServer() as redis:
        project.copy("examples/celery", REDIS_URL=redis.url)
        worker = project.start("celery -A tasks worker --concurrency 1 --loglevel info --without-mingle")
        clocks = [project.start("tickonce run clock") for _ in range(2)]
        client = client_of(redis.url)
        clocks[0].until(lambda: len(client.workers()) == 2, "both clocks")
        together = client.now()
        client["tasks.report"].once(key="acme", args={"tenant": "acme"})
        [report] = clocks[0].until(lambda: client.history("tasks.report", status="succeeded"), "the report")
        clocks[0].until(lambda: len(client.history("poll-feeds", status="succeeded", since=together)) >= 2, "ticks")
        assert [clock.stop() for clock in clocks] == [0, 0]

        expected = {run.id: "polled news" for run in client.history("poll-feeds", status="succeeded", limit=1000)}
        expected[report.id] = "reported on acme"
        results = celery_app(result_backend=redis.url).backend
        worker.until(lambda: {id: results.get_result(id) for id in expected} == expected, "every task's result")
        assert [worker.log.count(f"[{id}] received") for id in expected] == [1] * len(expected)
        worker.kill()


def celerys_next(fields, app, after):
    """The time at which Celery's own crontab is next due."""
    oracle = crontab(**fields, app=app, nowfun=lambda: after)
    due = after.astimezone(UTC) + oracle.remaining_estimate(after)
    return due.astimezone(app.timezone)


def assert_same_times(fields, zone, after, count):
    app = celery_app(timezone=zone)
    for tick in to_timetable(crontab(**fields), app).upcoming(count, after):
        assert tick == celerys_next(fields, app, after.astimezone(app.timezone)), (fields, after)
        after = tick


@pytest.mark.parametrize("zone", ["UTC", "Europe/Paris", "America/Los_Angeles"])
@pytest.mark.parametrize(
    "fields",
    [
        {},
        {"hour": 9},
        {"minute": "*/7", "hour": "22-0"},
        {"minute": 0, "hour": 9, "day_of_week": "mon", "day_of_month": "1-7"},
        {"minute": 0, "hour": 9, "day_of_week": "friday", "day_of_month": 13},
        {"minute": [5, 50], "hour": "5-23/6", "day_of_week": "fri-mon"},
        {"minute": 0, "hour": 0, "day_of_month": "*/2", "day_of_week": "*/2"},
        {"minute": 0, "hour": 12, "day_of_month": 31, "month_of_year": "nov-mar"},
        {"minute": 0, "hour": 12, "day_of_month": 29, "month_of_year": 2},
    ],
    ids=str,
)
def test_a_crontab_fires_when_celery_says(fields, zone):
    assert_same_times(fields, zone, datetime(2027, 1, 1, tzinfo=UTC), 40 if "day_of_month" not in fields else 15)


def random_crontab(chance):
    ranges = {"minute": (0, 59), "hour": (0, 23), "day_of_week": (0, 6), "day_of_month": (1, 28)}
    ranges["month_of_year"] = (1, 12)

    def field(low, high):
        a, b, step = chance.randint(low, high), chance.randint(low, high), chance.randint(1, 9)
        return chance.choice(["*", a, [a, b], f"{a}-{b}", f"*/{step}", f"{a}-{b}/{step}", f"{a},*/{step}"])

    return {name: field(*bounds) for name, bounds in ranges.items()}


def test_random_crontabs_fire_when_celery_says():
    chance = random.Random(0)
    for _ in range(150):
        fields = random_crontab(chance)
        after = datetime(2027, 1, 1, tzinfo=UTC) + timedelta(seconds=chance.randrange(10**8))
        assert_same_times(fields, chance.choice(["UTC", "Asia/Kolkata", "Pacific/Honolulu"]), after, 8)


def test_conversions_read_as_a_person_would_write_them():
    app = celery_app(timezone="Asia/Tokyo")
    assert to_timetable(crontab("*/15", "9-17", "mon-fri"), app) == cron("*/15 9-17 * * 1-5", tz="Asia/Tokyo")
    assert to_timetable(crontab(0, 9, "mon", "1-7"), celery_app()) == cron("0 9 1-7 * *", tz="UTC").on("mon")
    assert {to_timetable(each, app) for each in (90, 90.0, timedelta(seconds=90), schedule(90))} == {every("90s")}


def test_every_entry_that_would_change_meaning_is_refused_by_name():
    class Holidays(crontab):
        pass

    entries = {
        "subclass": {"schedule": Holidays()},
        "own-clock": {"schedule": crontab(nowfun=datetime.now)},
        "relative": {"schedule": 60, "relative": True},
        "misspelled": {"schedule": 60, "kwarg": {}},
        "fixed-id": {"schedule": 60, "options": {"task_id": "x"}},
        "host-zone": {"schedule": crontab()},
        "fine": {"schedule": 60},
    }
    app = celery_app(enable_utc=False, beat_schedule={name: {"task": "t"} | entry for name, entry in entries.items()})
    with pytest.raises(InvalidValue) as refusal:
        from_beat(app)
    assert [line.split("'")[1] for line in str(refusal.value).splitlines()[1:]] == list(entries)[:-1]


def test_entries_keep_their_arguments_and_their_tasks_queue(namespace):
    app = celery_app(result_backend="cache+memory://", task_routes={"count": {"queue": namespace}})
    numbers = iter(range(10))

    @app.task(name="count", shared=False)
    def count(number, unit): ...

    @app.on_after_finalize.connect
    def add_entries(sender, **_):
        sender.add_periodic_task(crontab(0, 9), count.s(BeatLazyFunc(next, numbers), unit="kg"), name="morning")

    scheduler = Scheduler()
    scheduler.include(from_beat(app))
    with Harness(scheduler) as harness:
        harness.advance("2d")
    assert sent_to(app, namespace) == [
        ("morning@2024-01-01T09:00:00Z", "count", [0], {"unit": "kg"}),
        ("morning@2024-01-02T09:00:00Z", "count", [1], {"unit": "kg"}),
    ]


def test_beats_deadline_and_its_cleanup_of_results_carry_over(tmp_path):
    app = celery_app(result_backend=f"file://{tmp_path}", beat_cron_starting_deadline=600)
    scheduler = Scheduler()
    scheduler.include(from_beat(app))
    with Harness(scheduler) as harness:
        harness.downtime("5h")
        harness.advance("1d")
        runs = [(run.scheduled_at.day, run.status) for run in scheduler.history("celery.backend_cleanup")]
    assert runs == [(2, "succeeded"), (1, "skipped")]


def test_a_tick_outlasts_a_broker_that_is_down(namespace, monkeypatch):
    app, scheduler = celery_app(), Scheduler()
    dispatch(scheduler, app, "bill", daily("09:00"), options={"queue": namespace})

    def refuse(*args, **options):
        raise ConnectionRefusedError

    with Harness(scheduler) as harness:
        with monkeypatch.context() as outage:
            outage.setattr(app, "send_task", refuse)
            assert {run.status for run in harness.advance("9h20m", raise_errors=False)} == {"failed"}
        harness.advance("1h")
    assert sent_to(app, namespace) == [("bill@2024-01-01T09:00:00Z", "bill", [], {})]


def test_bad_arguments_are_refused():
    with pytest.raises(InvalidValue, match="not a task's name"):
        dispatch(Scheduler(), celery_app(), print)
    with pytest.raises(InvalidValue, match="use kwargs="):
        dispatch(Scheduler(), celery_app(), "bill", args={"tenant": "acme"})


def test_unnamed_entries_get_short_names_that_every_process_agrees_on():
    lazy = []  # kept, so that the two apps' arguments have different addresses

    def names():
        app = celery_app()
        lazy.append(BeatLazyFunc(list))
        for args in (["a" * 300], ["a" * 300 + "b"], [lazy[-1]], [1]):
            app.add_periodic_task(60, app.signature("tasks.send", args=args))
        return list(from_beat(app).declared)

    first = names()
    assert first == names()
    assert [name[:11] for name in first] == ["tasks.send-"] * 3 + ["tasks.send("]
    assert max(map(len, first)) < 30


def test_the_rows_of_django_celery_beat(project):
    """Django can be set up only once in a process, and then stays so."""
    project.run([sys.executable, "-m", "pytest", "-p", "no:cacheprovider", f"{ROOT}/tests/frameworks/beat_rows.py"])


def test_rows_cannot_be_read_before_django_is_set_up():
    with pytest.raises(ConfigurationError, match=r"call django\.setup\(\) first"):
        from_periodic_tasks(celery_app())


SETTINGS = """
INSTALLED_APPS = ["django_celery_beat", "tickonce.contrib.django"]
DATABASES = {"default": {"ENGINE": "django.db.backends.sqlite3", "NAME": "shop.db"}}
USE_TZ = True
"""

ADDS_A_ROW = """
from django_celery_beat.models import IntervalSchedule, PeriodicTask
second = IntervalSchedule.objects.create(every=1, period="seconds")
PeriodicTask.objects.create(name="Poll feeds", task="poll", interval=second)
"""


def test_the_manuals_clock_sends_a_django_projects_rows(project):
    [clock] = [code for _, code in blocks(ROOT / "docs/frameworks.md", "py") if "from_periodic_tasks" in code]
    (project.folder / "shop").mkdir()
    project.append("clock.py", clock)
    project.append("shop/settings.py", SETTINGS)
    project.append("shop/celery.py", 'from celery import Celery\napp = Celery(broker="memory://")')
    project.env["DJANGO_SETTINGS_MODULE"] = "shop.settings"
    project.run([sys.executable, "-m", "django", "migrate"])
    project.run([sys.executable, "-m", "django", "shell", "-c", ADDS_A_ROW])
    worker = project.start("tickonce run clock")
    worker.until(lambda: re.search(r"Poll feeds@\S+ succeeded", worker.log), "a task to be sent")
    assert worker.stop() == 0
