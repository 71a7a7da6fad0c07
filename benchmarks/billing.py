"""The app that `tickonce run` runs in the `tenants` workload."""

import os
from threading import Thread
from time import sleep
from typing import Final
from uuid import UUID

from benchmarks.adapters.base import STARTS, record
from benchmarks.adapters.children import hand_over
from benchmarks.adapters.tickonce import JOB
from tickonce import Scheduler

URL: Final = "BENCHMARK_URL"
"""The environment variable that names the store."""


def bill(tenant: str, account: UUID, seats: int) -> None:
    record(tenant)


def measure_usage(tenant: str, account: UUID, seats: int) -> None:
    """Where there is a step, this comes first, and `bill` is the step."""


def declare(url: str, *, has_step: bool) -> Scheduler:
    scheduler = Scheduler(url)
    scheduler.job(JOB, missed="all")(measure_usage if has_step else bill)
    if has_step:
        scheduler.job("step", after=JOB)(bill)
    return scheduler


def _keep_handing_over() -> None:
    """The handler only notes its start in memory, as every other contender's does."""
    while True:
        sleep(0.1)
        starts = STARTS[:]
        del STARTS[: len(starts)]
        hand_over(starts)


if URL in os.environ:
    scheduler = declare(os.environ[URL], has_step=os.environ["BENCHMARK_STEP"] == "True")
    Thread(target=_keep_handing_over, daemon=True).start()
