"""Other systems, as far as Linux can play them. Each folder here takes away what one of them lacks."""

import sys
from pathlib import Path

import pytest

from tests.containment.conftest import Hostile
from tests.support.started import finished
from tests.support.waiting import wait_until
from tickonce import InvalidValue, Scheduler

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="Only Linux has all that these take away.")

PLAIN_APP = """
import os, sqlite3
from tickonce import InvalidValue, Scheduler, every
assert not hasattr(os, "fork")

scheduler = Scheduler("sqlite:///jobs.db")
for declare in (lambda: scheduler.command("a", ["dir"]), lambda: scheduler.job("b", isolation="process")(print)):
    try:
        declare()
    except InvalidValue as error:
        print(error)

scheduler.job("plain", every("200ms"))(lambda: None)

@scheduler.job("coroutine", every("200ms"))
async def coroutine(): ...

if __name__ == "__main__":
    job = scheduler.job("later")(lambda: None)
    scheduler.ping()
    with sqlite3.connect("jobs.db") as connection:
        for key in map(str, range(20)):
            job.once(key=key, delay="1h", connection=connection)
            job.unschedule(key, connection=connection)
    print("left:", len(scheduler.schedules("later")))
"""


def play(project, system):
    project.env["PYTHONPATH"] = str(Path(__file__).with_name(system))


@pytest.fixture
def windows(project):
    play(project, "windows")
    project.append("app.py", PLAIN_APP)
    return project


@pytest.fixture
def macos(project, client_of):
    play(project, "macos")
    return Hostile(project, client_of)


def test_on_windows_processes_are_refused_when_declared_and_edits_keep_their_order(windows):
    refusal = "needs process groups, which this system lacks. Run it on Linux or macOS."
    assert windows.run("python app.py").splitlines() == [f"Job 'a' {refusal}", f"Job 'b' {refusal}", "left: 0"]


def test_on_windows_the_command_runs_a_worker_and_reads_it(windows, client_of):
    worker, client = windows.start("tickonce run app.py"), client_of(f"sqlite:///{windows.folder}/jobs.db")
    for job in ("plain", "coroutine"):
        worker.until(lambda job=job: client.history(job, status="succeeded"), f"a run of {job}")
    assert "no helper" in windows.run("tickonce workers --app app.py")
    assert worker.stop() == 0


def test_on_windows_every_module_can_be_imported(windows):
    """The integrations are left out, since their libraries are not fooled."""
    imports = """
import importlib, pathlib, tickonce, tickonce.contrib.alerts, tickonce.contrib.crontab
root = pathlib.Path(tickonce.__file__).parent
for path in root.rglob("[a-z]*.py"):
    if not path.is_relative_to(root / "contrib"):
        importlib.import_module(".".join(path.relative_to(root.parent).with_suffix("").parts))
"""
    windows.run(["python", "-c", imports])


def test_on_macos_a_child_runs_and_its_memory_is_bounded(macos):
    worker = macos.start()
    for count in (1, 2):
        macos.client["report"].once(key="k", args={"month": "2027-01-01"})
        finished(macos.client, "report", "succeeded", count)
    macos.client["breaks"].once(args={"how": "leak"})
    assert "passed its max_memory" in finished(macos.client, "breaks", "failed")[0].error
    assert worker.stop() == 0


def test_on_macos_the_helper_keeps_the_leases_of_a_frozen_worker(macos):
    macos.start(LEASE=3)
    macos.client["holds_gil"].once()
    wait_until(lambda: macos.notes("holds_gil"), "the freeze")
    macos.start(LEASE=3)
    wait_until(lambda: [each for each in macos.client.problems() if each.kind == "stuck"], "the helper's report")
    macos.open("let_go")
    finished(macos.client, "holds_gil", "succeeded")
    assert macos.statuses("holds_gil") == ["succeeded"]


def test_a_bundled_app_refuses_process_jobs_when_they_are_declared(monkeypatch):
    monkeypatch.setattr(sys, "frozen", True, raising=False)
    Scheduler().command("command", ["true"])
    with pytest.raises(InvalidValue, match="which a bundled app lacks"):
        Scheduler().job("job", isolation="process")(print)
