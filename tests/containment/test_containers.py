"""A worker in the barest of containers: it is PID 1, with no shell, no /dev/shm and nowhere to write but its store."""

import os
import subprocess
import sys

import psutil
import pytest

from tests.containment.conftest import is_gone
from tests.servers.base import require
from tests.support.started import finished
from tests.support.waiting import wait_until

APP = """
import ctypes, logging, os, sys
from tickonce import Scheduler

scheduler = Scheduler(namespace="default", lease=float(os.environ["LEASE"]), poll=0.25)

def command(name, code, **options):
    scheduler.command(name, [sys.executable, "-I", "-S", "-c", f"import os, sys, time\\n{code}"], **options)

command("echoes", "print(sys.stdin.read())", stdin="its input")
command("hangs", "os.fork(); print('began', flush=True); time.sleep(600)")
command("leaves", '''
if os.fork() == 0:
    while not os.path.exists("../go_on"): time.sleep(0.02)
    print("later" * 100_000, flush=True)
    open("survived", "w")
''', cwd="data")

@scheduler.job("isolated", isolation="process", max_memory="1GB")
def isolated():
    assert os.getppid() == 1 and not os.access("/bin/sh", os.X_OK) and not os.path.exists("/dev/shm")
    for folder in (".", "/tmp", "/var/tmp", "/"):
        assert not os.access(folder, os.W_OK), folder

@scheduler.job("holds_gil")
def holds_gil():
    ctypes.PyDLL(None).open(b"gate", os.O_RDONLY)

if __name__ == "__main__":
    logging.basicConfig()
    scheduler.run(timeout=1)
"""

# Each mount is private to the new namespace.
CONFINE = """
set -e
mount --bind data data
mount -t tmpfs none scratch
touch scratch/null scratch/urandom
mount --bind /dev/null scratch/null
mount --bind /dev/urandom scratch/urandom
mount --rbind scratch /dev
for program in /bin/sh /bin/cat; do mount --bind /dev/null $program; done
for folder in / /tmp /var/tmp .; do mount -o remount,bind,ro "$(findmnt -nfo TARGET -T $folder)"; done
"""


@pytest.fixture
def container(hostile):
    """Give a function that starts the app in new namespaces, and returns its worker's process."""
    unshare = [require("unshare"), "--mount", "--pid", "--fork", "--kill-child", "--mount-proc"]
    if subprocess.run([*unshare, "true"], capture_output=True).returncode:
        pytest.skip("This user may not make namespaces.")
    for name in ("data", "scratch"):
        (hostile.project.folder / name).mkdir()
    hostile.project.append("contained.py", APP)
    hostile.use(f"sqlite:///{hostile.project.folder}/data/jobs.db", "default")

    def start(lease=600):
        script = f"{CONFINE}exec {sys.executable} contained.py"
        outer = hostile.start([*unshare, "sh", "-c", script], LEASE=lease)
        return outer, psutil.Process(outer.popen.pid).children()[0]

    return start


def test_commands_and_process_jobs_work(hostile, container):
    outer, worker = container()
    for job in ("echoes", "isolated"):
        hostile.client[job].once()
        assert finished(hostile.client, job, ["succeeded", "failed"])[0].error is None
    assert hostile.client.history("echoes")[0].output == "its input\n"
    worker.terminate()
    assert outer.popen.wait(120) == 0 and outer.log == ""


def test_what_commands_leave_behind_is_collected(hostile, container):
    _, worker = container()
    hostile.client["leaves"].once()
    run_id = hostile.client["hangs"].trigger()
    wait_until(lambda: any(run.output for run in hostile.client.history("hangs")), "the fork")
    hostile.client.abort(run_id)
    finished(hostile.client, "hangs", "aborted")
    finished(hostile.client, "leaves", "succeeded")
    hostile.open("go_on")
    wait_until((hostile.project.folder / "data/survived").exists, "the background process")
    wait_until(lambda: not any(is_gone(each.pid) for each in worker.children()), "no zombie to be left")


def test_a_command_is_handed_back_when_every_process_gets_sigterm(hostile, container):
    outer, worker = container()
    hostile.client["hangs"].once()
    wait_until(lambda: any(run.output for run in hostile.client.history("hangs")), "its start")
    for process in (worker, *worker.children(recursive=True)):
        process.terminate()
    outer.popen.wait(120)
    assert hostile.statuses("hangs") == ["interrupted"]


def test_the_helper_process_speaks_for_a_frozen_worker(hostile, container):
    os.mkfifo(gate := hostile.project.folder / "gate")
    container(lease=10)
    hostile.client["holds_gil"].once()
    wait_until(lambda: any("frozen" in fault for fault in hostile.client.workers()[0].faults), "the helper's word")
    gate.write_text("")
    assert finished(hostile.client, "holds_gil", "succeeded")[0].attempt == 1
