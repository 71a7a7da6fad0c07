"""`isolation="process"`, with real children."""

import os
import signal
from functools import partial

import psutil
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


def test_a_run_gets_nothing_that_the_same_job_left_for_another_key(hostile):
    hostile.start()
    for count, key in enumerate("ab", 1):
        hostile.client["litters"].once(key=key, args={"threads": False})
        finished(hostile.client, "litters", "succeeded", count)
    first, second = hostile.notes("surroundings")
    assert second == first and len(set(hostile.notes("pids"))) == 1


def test_pages_that_forks_share_count_once(hostile):
    hostile.start()
    hostile.client["shares_memory"].once()
    assert finished(hostile.client, "shares_memory", ["succeeded", "failed"])[0].error is None


DUMPS = ("dumps", "dumps_in_child", "dies_of_sigterm")


def start_dumps(hostile):
    """Return a worker that runs each of them, and its descendants."""
    worker = hostile.start()
    for job in DUMPS:
        hostile.client[job].once(key="k")
    wait_until(lambda: len(hostile.notes("dumps")) == len(DUMPS), "the starts")
    return worker, psutil.Process(worker.popen.pid).children(recursive=True)


@pytest.mark.parametrize("worker_is", ["first", "last"])
def test_runs_are_handed_back_when_every_process_gets_sigterm(hostile, worker_is):
    worker, family = start_dumps(hostile)
    for process in [worker.popen, *family] if worker_is == "first" else [*family, worker.popen]:
        process.terminate()
    worker.popen.wait(120)
    assert [hostile.statuses(job) for job in DUMPS] == [["interrupted"]] * len(DUMPS)
    assert all(hostile.client[job].get("k").next_at for job in DUMPS)


def test_sigterm_fails_runs_whose_worker_goes_on(hostile):
    for process in start_dumps(hostile)[1]:
        process.terminate()
    for job in DUMPS:
        finished(hostile.client, job, "failed")


SHOP = "def send(): ..."
SHOP_APP = """
import shop, tickonce
scheduler = tickonce.Scheduler(namespace="default", poll=0.25)
scheduler.job("send", isolation="process", delivery="at_most_once")(shop.send)
scheduler.job("other")(lambda: None)
if __name__ == "__main__":
    scheduler.run()
"""


def fault_of(client, job):
    return next((fault for worker in client.workers() for fault, jobs in worker.faults.items() if job in jobs), None)


@pytest.mark.parametrize(
    ("new_code", "said"),
    [("def renamed(): ...", "AttributeError"), ("def send(to): ...", "other parameters"), ("exit(3)", "SystemExit")],
)
def test_ticks_wait_for_the_restart_when_new_code_is_on_disk(hostile, new_code, said):
    shop = hostile.project.folder / "shop.py"
    shop.write_text(SHOP)
    hostile.project.append("script.py", SHOP_APP)
    old = hostile.start("python -B script.py")
    shop.write_text(new_code)
    hostile.client["send"].once()
    assert said in old.until(lambda: fault_of(hostile.client, "send"), "the fault")
    hostile.client["other"].once()
    finished(hostile.client, "other", "succeeded")
    assert old.stop() == 0 and hostile.statuses("send") == []
    shop.write_text(SHOP)
    hostile.start("python -B script.py")
    assert finished(hostile.client, "send", "succeeded")[0].attempt == 1


POOLS = """
import multiprocessing, tickonce
from concurrent.futures import ProcessPoolExecutor
if __package__:
    from . import sibling
scheduler = tickonce.Scheduler(namespace="default")

def square(number):
    return number * number

@scheduler.job("job", isolation="process", when=lambda: True)
def use_pools():
    for method in ("spawn", "forkserver"):
        with ProcessPoolExecutor(1, multiprocessing.get_context(method)) as pool:
            assert pool.submit(square, 3).result() == 9

if __name__ == "__main__":
    use_pools()
    scheduler.run()
"""


@pytest.mark.parametrize("command", ["python package/script.py", "python -m package.script"])
def test_a_script_and_its_process_job_can_both_spawn(hostile, command):
    (hostile.project.folder / "package").mkdir()
    hostile.project.append("package/sibling.py", "")
    hostile.project.append("package/script.py", POOLS)
    hostile.start(command)
    hostile.client["job"].once()
    assert finished(hostile.client, "job", ["succeeded", "failed"])[0].error is None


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
    assert "if __name__ == '__main__'" in wait_until(lambda: fault_of(hostile.client, "job"), "the fault")
    assert (len(hostile.client.workers()), len(hostile.client.schedules("job"))) == (1, 1)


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
