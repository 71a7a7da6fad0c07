"""An app whose jobs misbehave. Tests copy it to a folder, where its handlers leave notes."""

import asyncio
import ctypes
import logging
import multiprocessing
import os
import re
import signal
import subprocess
import sys
import threading
import time
from datetime import date
from pathlib import Path

from tickonce import Cancelled, RunFailed, RunSucceeded, Scheduler, every

scheduler = Scheduler(
    namespace=os.environ["TICKONCE_NAMESPACE"], lease=float(os.environ.get("LEASE", 600)), poll=0.25, processes=4
)
in_process = {"isolation": "process"}


def note(name, *words):
    with open(f"{name}.notes", "a") as file:
        print(*words, file=file)


def hold_gil_until(gate):
    """One C call, which ends once the file exists."""
    ctypes.PyDLL(None).system(f"while [ ! -e {gate} ] && kill -0 {os.getpid()}; do sleep 0.05; done".encode())


@scheduler.around(provides="wrapped_in")
def wrap():
    yield {"wrapped_in": os.getpid()}


@scheduler.on(RunFailed)
def failed(event):
    note("failed", event.job, type(event.exception).__name__)


@scheduler.job("beat", every("200ms"), missed="all")
def beat(): ...


@scheduler.job("holds_gil")
def holds_gil(run):
    note("holds_gil", "began")
    hold_gil_until("let_go")
    run.check()
    note("holds_gil", "ended")


@scheduler.job("blocks_its_sibling", delivery="at_most_once")
async def blocks_its_sibling(run):
    note("blocks_its_sibling", run.key)
    hold_gil_until("let_go")


@scheduler.job("never_lets_go", timeout="2s", retries=3, backoff=0)
def never_lets_go():
    note("never_lets_go", os.getpid())
    re.match("(a*)*b", "a" * 100)


@scheduler.job("holds_gil_too_long", timeout="1s", retries=1, backoff=0)
def holds_gil_too_long():
    hold_gil_until("let_go")


@scheduler.job("ends_just_before")
async def ends_just_before():
    asyncio.get_running_loop().call_soon(hold_gil_until, "let_go")


@scheduler.on(RunSucceeded)
def succeeded(event):
    if event.job == "ends_just_before":
        note("succeeded", event.job)


@scheduler.job("freezes")
async def freezes(how):
    note("freezes", how)
    if how == "itself":
        hold_gil_until("never")
    await asyncio.to_thread(hold_gil_until, "never")


script = "echo began > ends_in_time.notes; while [ ! -e go_on ]; do sleep 0.05; done"
scheduler.command("ends_in_time", ["sh", "-c", script], timeout="5s")
scheduler.command("waits_as_command", ["sh", "-c", "echo $$ >> waits_as_command.notes; sleep 600"])


@scheduler.job("litters", **in_process)
def litters(threads):
    signal.alarm(1)
    note("surroundings", os.environ.get("LITTER"), os.getcwd(), os.umask(0o777 - 0o600), time.strftime("%z"))
    os.environ.update(LITTER="1", TZ="XXX-7:13")
    time.tzset()
    note("pids", os.getpid())
    os.chdir("/")
    if threads:
        threading.Thread(target=time.sleep, args=(600,), daemon=True).start()


@scheduler.job("follows_up", **in_process)
def follows_up():
    assert (signal.alarm(0), os.environ.get("LITTER")) == (0, None)
    note("pids", os.getpid())
    beat.once(key="follow-up", delay="1h")


@scheduler.job("bystander")
async def bystander(run):
    note("bystander", run.attempt, os.getpid())
    while not Path("go_on").exists():
        await asyncio.sleep(0.02)


@scheduler.job("blocks_loop")
async def blocks_loop():
    note("blocks_loop", os.getpid())
    while not Path("let_go").exists():
        time.sleep(0.02)


@scheduler.job("kills_worker")
def kills_worker():
    time.sleep(0.3)
    os._exit(137)


@scheduler.job("report", when=lambda month: month.month != 8, **in_process)
def report(run, month: date, wrapped_in):
    logging.getLogger("reports").info("Made %s in attempt %d", month, run.attempt, extra={"lock": object()})
    run.save({"pid": os.getpid(), "wrapped_in": wrapped_in, "month": month.month, "before": run.state})
    note("report", os.getpid())


@scheduler.job("waits", **in_process)
async def waits(run):
    note("waits", os.getpid())
    try:
        while not run.stopping:
            await asyncio.sleep(0.02)
    except asyncio.CancelledError:
        note("waits", "cancelled")
        raise
    raise Cancelled


class TokenRevoked(Exception):
    pass


@scheduler.job("breaks", retries=1, backoff=0, max_memory="200MB", **in_process)
def breaks(how):
    if how == "segfault":
        ctypes.string_at(0)
    elif how == "oom":
        os.kill(os.getpid(), signal.SIGKILL)
    elif how == "exit":
        os._exit(3)
    elif how == "leak":
        kept = []
        while len(kept) < 200:
            kept.append(b"x" * 5_000_000)
            time.sleep(0.01)
    elif how == "leak_below":
        subprocess.run([sys.executable, "-c", "import time; kept = b'x' * 300_000_000; time.sleep(100)"])
    raise TokenRevoked(how)


@scheduler.job("leaks_a_little", max_memory="200MB", **in_process)
def leaks_a_little(kept=[]):  # noqa: B006
    kept.append(b"x" * 60_000_000)
    time.sleep(0.1)


@scheduler.job("shares_memory", max_memory="250MB", **in_process)
def shares_memory():
    table = b"x" * 100_000_000
    with multiprocessing.get_context("fork").Pool(4) as pool:
        pool.map(time.sleep, [1] * 4)  # the worker searches for descendants twice a second
    del table


# Like pg_dump, it exits with 1 on SIGTERM.
DUMP = """
import signal, sys, time
signal.signal(signal.SIGTERM, lambda *_: sys.exit(1))
with open("dumps.notes", "a") as notes: print("began", file=notes)
time.sleep(600)
"""
scheduler.command("dumps", [sys.executable, "-c", DUMP])


@scheduler.job("dumps_in_child", **in_process)
def dumps_in_child():
    subprocess.run([sys.executable, "-c", DUMP], check=True)


@scheduler.job("dies_of_sigterm", **in_process)
def dies_of_sigterm():
    signal.signal(signal.SIGTERM, signal.SIG_DFL)
    note("dumps", "began")
    time.sleep(600)


def hang_in_c():
    helpers = [subprocess.Popen(["sleep", "600"], start_new_session=own) for own in (False, "DETACH" in os.environ)]
    signal.signal(signal.SIGTERM, signal.SIG_IGN)
    note("hangs", os.getpid(), *(helper.pid for helper in helpers))
    ctypes.PyDLL(None).sleep(600)


scheduler.job("hangs", **in_process)(hang_in_c)
scheduler.job("hangs_past_timeout", timeout="2s", **in_process)(hang_in_c)


if __name__ == "__main__":
    logging.basicConfig(level=logging.INFO, format="%(name)s: %(message)s")
    scheduler.run(only=os.environ["ONLY"].split() if "ONLY" in os.environ else None, timeout=1)
