"""The handlers of the hostile jobs. `until` is the time, in milliseconds, at which one relents."""

import asyncio
import ctypes
import logging
import os
import resource
import time
from pathlib import Path
from typing import Final, NamedTuple

from chaos.journal import Journal, true_time
from chaos.workload import GIL_LEASES, KILLED_BY_A_JOB, SLOW_LOG
from tickonce import Run

LONGEST_BLOCK: Final = 6
SECONDS_A_LINE: Final = 3


class Setting(NamedTuple):
    """What every handler here is given first. A child process gets a copy."""

    journal: Path
    lease: float

    def write(self, event: str, run: Run) -> None:
        Journal(self.journal).write(event, run)


class SlowHandler(logging.Handler):
    """Takes seconds over each line about one job, as a handler would that writes to a stalled network."""

    until = 0.0

    def filter(self, record: logging.LogRecord) -> bool:
        return getattr(record, "job", None) == SLOW_LOG

    def emit(self, record: logging.LogRecord) -> None:
        time.sleep(min(SECONDS_A_LINE, _seconds_to(self.until)))


slow_handler: Final = SlowHandler()


async def hang(setting: Setting, run: Run, until: float) -> None:
    setting.write("start", run)
    await asyncio.sleep(_seconds_to(until))
    setting.write("end", run)


def hang_on_thread(setting: Setting, run: Run, until: float) -> None:
    setting.write("start", run)
    time.sleep(_seconds_to(until))
    setting.write("end", run)


async def hang_for_ever(setting: Setting, run: Run, until: float) -> None:
    setting.write("start", run)
    await asyncio.Event().wait()


def hang_for_ever_on_thread(setting: Setting, run: Run, until: float) -> None:
    setting.write("start", run)
    time.sleep(10**6)


async def block_loop(setting: Setting, run: Run, until: float) -> None:
    setting.write("start", run)
    time.sleep(min(LONGEST_BLOCK, _seconds_to(until)))
    setting.write("end", run)


def hold_gil(setting: Setting, run: Run, until: float) -> None:
    setting.write("start", run)
    _sleep_with_gil(GIL_LEASES * setting.lease)
    setting.write("end", run)


def hold_gil_for_ever(setting: Setting, run: Run, until: float) -> None:
    setting.write("start", run)
    _sleep_with_gil(600)  # the probe comes long before, but an orphan of a killed chaos run ends by itself


def segfault(setting: Setting, run: Run, until: float) -> None:
    setting.write("start", run)
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    ctypes.string_at(0)


def kill_worker(setting: Setting, run: Run, until: float) -> None:
    setting.write("start", run)
    os._exit(KILLED_BY_A_JOB)


def kill_worker_once(setting: Setting, run: Run, until: float) -> None:
    setting.write("start", run)
    if run.attempt == 1:
        os._exit(KILLED_BY_A_JOB)
    setting.write("end", run)


async def fail(setting: Setting, run: Run, until: float) -> None:
    setting.write("start", run)
    raise RuntimeError("Every tick of this job fails.")


def log_slowly(setting: Setting, run: Run, until: float) -> None:
    """It fails, so that the worker has a line of its own for the slow handler."""
    setting.write("start", run)
    slow_handler.until = until
    logging.getLogger(__name__).warning("About to fail.", extra={"job": run.job, "run_id": run.id})
    raise RuntimeError("Every tick of this job fails.")


def _seconds_to(until: float) -> float:
    return max(0, until - true_time()) / 1000


def _sleep_with_gil(seconds: float) -> None:
    """Calls through `PyDLL` keep the GIL. A signal ends one early, so it is made again."""
    ends = true_time() + seconds * 1000
    while left := _seconds_to(ends):
        ctypes.PyDLL(None).usleep(round(left * 1e6))
