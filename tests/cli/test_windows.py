"""Windows, as far as another system can play it: its paths, and the modules and functions that it lacks."""

import subprocess
import sys
from pathlib import Path

import pytest

from tickonce.cli import target

AS_ON_WINDOWS = """
import asyncio, os, signal, subprocess, sys, types
for name in ("fcntl", "pwd", "grp", "resource", "termios"):
    sys.modules[name] = None
for name in ("fork", "register_at_fork", "killpg", "setsid", "getuid", "geteuid", "uname", "sched_getaffinity"):
    delattr(os, name)
for name in ("SIGKILL", "SIGHUP", "SIGUSR1", "SIGPIPE"):
    delattr(signal, name)

import tickonce.api.declaring, tickonce.worker.keeper.keeper
from tickonce import InvalidValue, RunFinished, Scheduler
# Only these two, since pathlib would go on to make paths that this system cannot use.
tickonce.api.declaring.os = tickonce.worker.keeper.keeper.os = types.SimpleNamespace(**vars(os) | {"name": "nt"})

scheduler = Scheduler("sqlite:///jobs.db")
for declare in (lambda: scheduler.command("a", ["dir"]), lambda: scheduler.job("b", isolation="process")(print)):
    try:
        declare()
    except InvalidValue as error:
        print(error)

async def coroutine(): ...
scheduler.job("plain")(lambda: None).once()
scheduler.job("coroutine")(coroutine).once()
ended = []

@scheduler.on(RunFinished)
def stop_after_both(event):
    ended.append(event.run.status)
    if len(ended) == 2:
        scheduler.shutdown()

scheduler.run()
print(*ended)
"""


def test_functions_run_and_what_needs_process_groups_is_refused_when_declared():
    result = subprocess.run([sys.executable, "-c", AS_ON_WINDOWS], capture_output=True, text=True, timeout=120)
    refusal = "needs process groups, which this system lacks. Run it on Linux or macOS."
    assert result.stdout.splitlines() == [f"Job 'a' {refusal}", f"Job 'b' {refusal}", "succeeded succeeded"], result


@pytest.mark.parametrize("app", [r"C:\proj\shop.py:scheduler", r"C:\proj\shop.py", "C:/proj/shop.py:scheduler"])
def test_a_path_may_begin_with_a_drive(app, tmp_path, monkeypatch):
    (tmp_path / "C:/proj").mkdir(parents=True)
    (tmp_path / "C:/proj/shop.py").write_text("import tickonce\nscheduler = tickonce.Scheduler(namespace='shop')")
    monkeypatch.setattr(target, "Path", lambda path="": Path(path.replace("\\", "/")))
    assert target.load(app).namespace == "shop"
