"""`isolation="process"`, with real children."""

import os
import signal
from functools import partial

import pytest

from tests.containment.conftest import is_gone
from tests.servers.base import free_port
from tests.support.started import finished
from tests.support.waiting import wait_until
from tickonce import InvalidValue, Jobs, Scheduler, every
from tickonce.testing import Harness


@pytest.mark.parametrize("command", ["python app.py", "python -m app", "tickonce run app.py:scheduler"])
def test_a_child_has_args_wrappers_when_logging_and_its_run_and_is_used_again(hostile, command):
    worker, report = hostile.start(command), hostile.client["report"]
    for count, month in enumerate(["2027-01-01", "2027-02-01"], 1):
        report.schedule(every("1d"), key="k", args={"month": month})
        report.trigger("k")
        finished(hostile.client, "report", "succeeded", count)
    report.once(args={"month": "2027-08-01"})
    assert finished(hostile.client, "report", "skipped")[0].reason == "when"
    state = report.get("k").state
    assert state["pid"] == state["wrapped_in"] == state["before"]["pid"] != worker.popen.pid
    assert (state["month"], state["before"]["month"]) == (2, 1)
    assert worker.stop() == 0
    assert worker.log.count("Made 2027-02-01 in attempt 1") == 1
    assert is_gone(state["pid"])


@pytest.mark.parametrize(
    ("how", "said", "exception"),
    [
        ("segfault", ["crashed with SIGSEGV", "in breaks"], "ProcessFailed"),
        ("oom", ["killed by SIGKILL", "out of memory"], "ProcessFailed"),
        ("exit", ["exited with status 3"], "ProcessFailed"),
        ("leak", ["passed its max_memory of 200 MB"], "ProcessFailed"),
        ("leak_below", ["passed its max_memory of 200 MB"], "ProcessFailed"),
        ("raise", ["TokenRevoked: raise", "raise TokenRevoked(how)"], "TokenRevoked"),
    ],
)
def test_a_broken_child_fails_its_run_alone_and_is_retried(hostile, how, said, exception):
    worker = hostile.start()
    hostile.client["waits"].once()
    [neighbour] = wait_until(lambda: hostile.notes("waits"), "the neighbour")
    hostile.client["breaks"].once(args={"how": how})
    runs = finished(hostile.client, "breaks", "failed", 2)
    assert [run.cause for run in runs] == ["retry", "schedule"]
    assert all(words in run.error for words in said for run in runs), runs[0].error
    worker.until(lambda: hostile.notes("failed") == [f"breaks {exception}"] * 2, "both events")
    assert not is_gone(neighbour) and hostile.statuses("waits") == ["running"]


@pytest.mark.parametrize("threads", [False, True])
def test_a_child_has_its_workers_store_and_nothing_that_another_job_left(hostile, threads):
    url = hostile.project.env["TICKONCE_URL"]
    hostile.start(f"tickonce run app.py --url {url}", TICKONCE_URL="sqlite:///replaced.db")
    for job, args in (("litters", {"threads": threads}), ("follows_up", None)):
        hostile.client[job].once(args=args)
        finished(hostile.client, job, "succeeded")
    assert len(set(hostile.notes("pids"))) == 1 + threads
    assert hostile.client["beat"].get("follow-up") is not None


def test_what_earlier_runs_leaked_fails_no_later_one(hostile):
    hostile.start()
    for count in range(1, 6):
        hostile.client["leaks_a_little"].once()
        finished(hostile.client, "leaks_a_little", ["succeeded", "failed"], count)
    assert hostile.statuses("leaks_a_little") == ["succeeded"] * 5


@pytest.mark.parametrize("status", ["timed_out", "aborted", "interrupted"])
def test_a_hang_in_c_is_killed_with_its_own_children(hostile, status):
    worker = hostile.start(DETACH=1)
    job = "hangs_past_timeout" if status == "timed_out" else "hangs"
    run_id = hostile.client[job].trigger()
    pids = wait_until(lambda: hostile.notes("hangs"), "the hang")[0].split()
    if status == "aborted":
        hostile.client.abort(run_id)
    elif status == "interrupted":
        worker.stop()
    finished(hostile.client, job, status)
    wait_until(lambda: all(map(is_gone, pids)), "its processes to end")


def test_a_coroutine_is_cancelled_and_sees_a_shutdown(hostile):
    worker = hostile.start()
    run_id = hostile.client["waits"].trigger()
    wait_until(lambda: hostile.notes("waits"), "its start")
    hostile.client.abort(run_id)
    finished(hostile.client, "waits", "aborted")
    assert hostile.notes("waits")[1:] == ["cancelled"]
    hostile.client["waits"].trigger()
    child = wait_until(lambda: hostile.notes("waits")[2:], "the second start")[0]
    os.kill(int(child), signal.SIGTERM)  # as systemd does, to every process of the service
    worker.stop()
    assert hostile.statuses("waits") == ["aborted", "interrupted"]


def test_a_killed_worker_leaves_no_process(hostile):
    import psutil

    worker = hostile.start()
    hostile.client["hangs"].once()
    hostile.client["report"].once(args={"month": "2027-01-01"})
    wait_until(lambda: hostile.notes("hangs") and hostile.notes("report"), "a busy child and another")
    family = psutil.Process(worker.popen.pid).children(recursive=True)
    assert len(family) >= 5
    worker.popen.kill()
    wait_until(lambda: all(is_gone(each.pid) for each in family), "the orphans to end")


UNGUARDED = """
import tickonce
scheduler = tickonce.Scheduler(namespace="default")
@scheduler.job("job", isolation="process")
def job(): ...
{}
"""


@pytest.mark.parametrize("ending", ["scheduler.run()", "job.once(); scheduler.start(); import time; time.sleep(600)"])
def test_a_script_with_no_guard_is_told_so_and_starts_nothing_in_its_child(hostile, ending):
    hostile.project.append("script.py", UNGUARDED.format(ending))
    hostile.start("python script.py")
    if "once" not in ending:
        hostile.client["job"].once()
    assert "if __name__ == '__main__'" in finished(hostile.client, "job", "failed")[0].error
    assert (len(hostile.client.workers()), hostile.statuses("job")) == (1, ["failed"])


def test_a_handler_under_the_guard_is_refused_when_declared(hostile):
    guarded = "if __name__ == '__main__':\n    @scheduler.job('inner', isolation='process')\n    def inner(): ..."
    hostile.project.append("script.py", UNGUARDED.format(guarded))
    assert "Job 'inner' cannot be imported" in hostile.project.run("python script.py", status=1)


def write_pid(path):
    with open(path, "w") as file:
        file.write(str(os.getpid()))


def test_a_partial_of_an_importable_function_runs_in_a_child_but_under_the_harness_here(make, tmp_path):
    scheduler, path = make(), tmp_path / "pid"
    job = scheduler.job("job", isolation="process")(partial(write_pid, str(path)))
    with Harness(scheduler) as harness:
        job.once()
        harness.advance()
    assert int(path.read_text()) == os.getpid()
    job.once()
    scheduler.start()
    finished(scheduler, "job", "succeeded")
    assert int(path.read_text()) != os.getpid()
    assert scheduler.jobs(["job"])[0].isolation == "process"


def test_what_a_child_could_not_import_is_refused():
    scheduler = Scheduler("memory://")
    with pytest.raises(InvalidValue, match="Job 'job' cannot be imported"):
        scheduler.job("job", isolation="process")(lambda: None)
    with pytest.raises(InvalidValue, match="The `when` of job 'job' cannot be imported"):
        scheduler.job("job", isolation="process", when=lambda: True)(write_pid)
    scheduler.job("job", isolation="process")(write_pid)

    @scheduler.around
    def local():
        yield

    with pytest.raises(InvalidValue, match=r"The `around` .*local cannot be imported"):
        scheduler.start()


@pytest.mark.parametrize(
    ("size", "count"), [("2GB", 2 * 10**9), ("1.5 GiB", 3 << 29), ("500m", 5 * 10**8), (10**8, 10**8)]
)
def test_sizes(size, count):
    assert Jobs().job("job", isolation="process", max_memory=size)(write_pid).definition.max_memory == count


@pytest.mark.parametrize(
    ("options", "said"),
    [
        ({"max_memory": "1GB"}, "needs isolation='process'"),
        ({"isolation": "proces"}, "Did you mean 'process'"),
        ({"isolation": "process", "max_memory": 512}, "512 bytes"),
        ({"isolation": "process", "max_memory": "lots"}, "not a size"),
    ],
)
def test_bad_options(options, said):
    with pytest.raises(InvalidValue, match=said):
        Jobs().job("job", **options)


DJANGO_JOB = """
import os
from django.db import connection, transaction

@scheduler.job("orders:import", isolation="process", retries=1, backoff=0)
def import_orders(run):
    with transaction.atomic():
        Order.objects.create()
        run.complete_in(connection)
        if run.attempt == 1:
            os.abort()
"""
ASGI = """
import os
os.environ["DJANGO_SETTINGS_MODULE"] = "mysite.settings"
import django
django.setup()
from fastapi import FastAPI
from tickonce.contrib.django import scheduler
app = FastAPI(lifespan=scheduler.lifespan)
"""
WSGI = ASGI.partition("from fastapi")[0] + "from django.core.wsgi import get_wsgi_application as make\napp = make()"
HOOKS = """
from tickonce.contrib.gunicorn import hooks
post_worker_init, worker_exit = hooks("tickonce.contrib.django:scheduler")
"""


@pytest.mark.parametrize(
    "command",
    [
        "python manage.py tickonce run",
        "uvicorn served_async:app --workers 2 --port {}",
        "gunicorn served:app --config hooks.py --preload --workers 2 --bind 127.0.0.1:{}",
    ],
)
def test_djangos_orm_and_complete_in_work_in_a_child(project, client_of, postgres_server, command):
    project.copy("examples/django")
    url = postgres_server.url_for(name := postgres_server.create_database())
    login = dict(zip(("USER", "PASSWORD"), url.partition("//")[2].partition("@")[0].split(":"), strict=True))
    entry = {"ENGINE": "django.db.backends.postgresql", "NAME": name, "HOST": "127.0.0.1", "PORT": postgres_server.port}
    project.append("mysite/settings.py", f"DATABASES = {{'default': {entry | login!r}}}")
    for file, text in {
        "shop/jobs.py": DJANGO_JOB,
        "served_async.py": ASGI,
        "served.py": WSGI,
        "hooks.py": HOOKS,
    }.items():
        project.append(file, text)
    project.run("python manage.py migrate")
    server, client = project.start(command.format(free_port())), client_of(url, namespace="shop")
    client["orders:import"].once()
    server.until(lambda: client.history("orders:import", status="succeeded"), "the second attempt")
    crashed, succeeded = reversed(client.history("orders:import"))
    assert (crashed.status, succeeded.attempt) == ("failed", 2) and "SIGABRT" in crashed.error
    assert postgres_server.sql("SELECT count(*) FROM shop_order", url=url) == [(1,)]
    assert server.stop() == 0
