"""tickonce as a user starts it: this process stores daily tenants, and `tickonce run` runs them.

Options: a `step` after the job, and `own_starts` for a timetable for each tenant.
"""

import asyncio
import math
import os
import subprocess
import sys
import tempfile
from collections.abc import Sequence
from datetime import date, timedelta
from time import time
from typing import Final
from uuid import UUID

from benchmarks import billing
from benchmarks.adapters import tickonce as plain
from benchmarks.adapters.base import utc
from benchmarks.adapters.children import ChildStarts
from tickonce import daily

ZONES: Final = 10
PATIENCE: Final = 60


class Peer(plain.Peer):
    async def open(self) -> None:
        self.scheduler = billing.declare(self.url, has_step="step" in self.contender.options)
        self.scheduler.ping()
        self.runs = 0

    async def work(self) -> None:
        self.in_children = ChildStarts()
        self.log = tempfile.TemporaryFile()  # noqa: SIM115
        variables = {billing.URL: self.url, "BENCHMARK_STEP": str("step" in self.contender.options)}
        command = [sys.executable, "-m", "tickonce", "run", "benchmarks.billing:scheduler"]
        subprocess.Popen(command, stdin=subprocess.DEVNULL, stderr=self.log, env=os.environ | variables)
        await self._wait_for_lines(b" started on ", 1)

    async def add_many(self, keys: Sequence[str], due: float) -> float:
        due = math.ceil(max(due, time() + 1))  # a timetable that is stored after its tick waits for the next one
        local = [utc(due).astimezone(zone) for zone in plain.some_zones(ZONES)]
        shared = [daily(each.time(), tz=each.tzinfo) for each in local]
        timetables = [shared[number % ZONES] for number in range(len(keys))]
        if "own_starts" in self.contender.options:
            yesterday = date.today() - timedelta(days=1)
            timetables = [each.starting(yesterday - timedelta(days=n // ZONES)) for n, each in enumerate(timetables)]
        args = ({"tenant": key, "account": UUID(int=number), "seats": 5} for number, key in enumerate(keys))
        self.scheduler[plain.JOB].schedule_many(dict(zip(keys, zip(timetables, args, strict=True), strict=True)))
        self.runs += len(keys) * (2 if "step" in self.contender.options else 1)
        return due

    async def busy(self) -> bool:
        first = self.scheduler.store.peek(self.scheduler.namespace, [plain.JOB, "step"], 1)
        return any(each.lease_until or each.due_at <= time() * 1000 for each in first)

    async def logged_at(self) -> float:
        """Wait until the log has a line for the success of every run, and give the time of its last write."""
        await self._wait_for_lines(b" succeeded in ", self.runs)
        return os.fstat(self.log.fileno()).st_mtime

    async def _wait_for_lines(self, text: bytes, count: int) -> None:
        deadline, file = time() + PATIENCE, self.log.fileno()
        while (found := (log := os.pread(file, os.fstat(file).st_size, 0)).count(text)) != count:
            if found > count or time() > deadline:
                raise RuntimeError(f"The log has {text!r} {found} times, not {count}. It ends with {log[-1000:]!r}")
            await asyncio.sleep(0.2)
