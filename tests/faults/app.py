"""The worker process of these tests. Its settings name its jobs, and its handlers write to the test's journal."""

import asyncio
import ctypes
import json
import os
import socket
import sys
import threading
import time
from pathlib import Path

from chaos.journal import Journal
from chaos.process import serve, settings, skew_clock
from tests.support.waiting import wait_until
from tickonce import LeaseLost, Limit, RunStarted, Scheduler, SchedulerError, every

given = settings()
journal = Journal(Path(given["journal"]))
scheduler = Scheduler(given["url"], **given["options"])
gate = threading.Event()
started = threading.Semaphore(0)
errors = []


def begin(run):
    journal.write("start", run)
    started.release()


def quick(run):
    begin(run)


def held(run):
    begin(run)
    gate.wait()
    journal.write("end", run)


extract = transform = load = mail = remind = report = quick


def fails_at_first(run, amount: int):
    begin(run)
    if run.attempt == 1:
        raise ValueError(f"{amount} was declined.\n" + "A long error is stored once for all its rows. " * 10)


async def held_async(run):
    begin(run)
    while not gate.is_set():
        await asyncio.sleep(0.02)


async def blocks_the_loop(run):
    held(run)


def saves_late(run):
    run.save(f"{run.worker} began")
    begin(run)
    gate.wait()
    try:
        run.save(f"{run.worker} ended")
    except LeaseLost:
        journal.write("refused", run, run.cancelled)


async def neighbour(run):
    begin(run)
    await asyncio.sleep(1000 if run.attempt == 1 else 0.05)


def poison(run, neighbours: int):
    begin(run)
    for _ in range(neighbours + 1 if run.attempt == 1 else 0):
        started.acquire(timeout=60)
    os._exit(7)


def dial(run, address, is_slow=True):
    """Call the test's `Service`."""
    connection = socket.create_connection(tuple(address))
    call = {"job": run.job, "worker": run.worker, "token": run.token, "is_slow": is_slow}
    connection.sendall(json.dumps(call).encode() + b"\n")
    return connection


def slow_call(run, address: list):
    with dial(run, address) as connection:
        connection.recv(1)


async def slow_call_async(run, address: list):
    with dial(run, address) as connection:
        connection.setblocking(False)
        await asyncio.get_running_loop().sock_recv(connection, 1)


def quick_call(run, address: list):
    with dial(run, address, is_slow=False) as connection:
        connection.recv(1)


def holds_the_gil(run, pipe: str):
    """Calls through `PyDLL` keep the GIL. This one writes more than a pipe holds, so it lasts until that is closed."""
    begin(run)
    with open(pipe, "wb") as writer:
        ctypes.PyDLL(None).write(writer.fileno(), bytes(10**7), 10**7)


def run():
    scheduler.run(timeout=0.3)


def run_when_told():
    gate.wait()
    run()


def run_with_a_hook_that_hangs():
    scheduler.on(RunStarted)(lambda event: gate.wait())
    run()


def return_from_main():
    scheduler.start()
    started.acquire()


def fork():
    """While a run is under way, fork a child that is first a client, then a worker, and then exits as usual."""
    scheduler.worker.pause("quick")
    scheduler.start()
    started.acquire()
    if os.fork() == 0:
        facts = {"healthy": scheduler.worker.healthy, "id": scheduler.worker.id}
        scheduler["quick"].once(key="from the child")
        scheduler.worker.resume("quick")
        with scheduler:
            wait_until(lambda: scheduler.history("quick", status="succeeded"), "the child's run")
        journal.path.with_name("child.json").write_text(json.dumps(facts))
        sys.exit()
    errors.extend(f"The child exited with {status}." for status in [os.wait()[1]] if status)
    journal.path.with_name("reaped").touch()
    time.sleep(1000)


for name, options in given["jobs"].items():
    timetable = every(options.pop("every")) if "every" in options else None
    is_paused = options.pop("is_paused", False)
    if "limit" in options:
        options["limit"] = Limit(**options["limit"])
    if "argv" in options:
        scheduler.command(name, options.pop("argv"), timetable, **options)
    else:
        scheduler.job(name, timetable, **options)(globals()[name])
    if is_paused:
        scheduler.worker.pause(name)
scheduler.on(SchedulerError)(lambda event: errors.append(event.message))
if given["skew"]:
    skew_clock(given["skew"])
serve(
    healthy=lambda: scheduler.worker.healthy,
    errors=lambda: errors,
    id=lambda: scheduler.worker.id,
    source=lambda: sys.modules["tickonce"].__file__,
    clock=lambda: time.time(),
    open_gate=gate.set,
    close_gate=gate.clear,
    pause=lambda job: scheduler.worker.pause(job),
    resume=lambda job: scheduler.worker.resume(job),
    once=lambda job, delay: scheduler[job].once(delay=delay),
)
globals()[given["main"]]()
