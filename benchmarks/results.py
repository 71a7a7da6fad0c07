"""Figures, the file that keeps them, and the targets that judge them."""

import os
import platform
import sqlite3
import subprocess
from collections.abc import Sequence
from contextlib import suppress
from datetime import UTC, datetime
from importlib import metadata
from pathlib import Path
from statistics import median
from typing import Final, Literal

import psutil
from msgspec import Struct, json

from benchmarks.contenders import APSCHEDULER4, OURS
from benchmarks.process import ROOT

PEERS: Final = ("apscheduler", "arq", "celery", "dbos", "huey", "pgqueuer", "pydocket")
DRIVERS: Final = ("asyncpg", "mysqlclient", "psycopg", "pymongo", "pymysql", "redis")


class Series(Struct):
    """What one contender did in one workload on one store."""

    run: str
    """When the command that measured it began."""
    samples: dict[str, list[float]] = {}
    """A value from each round, by the name of the figure."""
    error: str | None = None

    def median(self, figure: str) -> float | None:
        return median(self.samples[figure]) if figure in self.samples else None


Table = dict[str, dict[str, Series]]
"""A workload's series, by store and contender."""


class Environment(Struct):
    hardware: str
    load: float
    """The load average before the run."""
    versions: dict[str, str]
    seconds: dict[str, float] = {}
    """How long each workload took."""

    def __str__(self) -> str:
        versions = ", ".join(map(" ".join, self.versions.items()))
        return f"{self.hardware}, with a load average of {self.load} at the start. {versions}."


class Results(Struct):
    quick: bool = False
    runs: dict[str, Environment] = {}
    workloads: dict[str, Table] = {}

    @classmethod
    def load(cls, path: Path) -> "Results":
        return json.decode(path.read_bytes(), type=cls)

    def save(self, path: Path) -> None:
        draft = path.with_name(f"{path.name}.tmp")
        draft.write_bytes(json.format(json.encode(self), indent=1) + b"\n")
        draft.replace(path)

    def merge(self, workload: str, table: Table) -> None:
        """Replace what was measured again, and keep the rest. A failure is noted beside the older figures."""
        for store, contenders in table.items():
            kept = self.workloads.setdefault(workload, {}).setdefault(store, {})
            for name, series in contenders.items():
                if name in kept and not series.samples:
                    kept[name].error = series.error
                else:
                    kept[name] = series


def is_rate(figure: str) -> bool:
    """More of a rate is better. For every other figure, less is."""
    return figure.split()[0].endswith("/s")


class Verdict(Struct):
    outcome: Literal["met", "MISSED", "not measured"]
    value: float | None = None
    rival: str | None = None
    same_run: bool = True


class Target(Struct, frozen=True):
    """A bound on a figure, or with `against`, on its ratio to the best of those contenders'."""

    store: str
    figure: str
    bound: float
    against: Sequence[str] = ()
    who: str = OURS
    any_store: bool = False
    """Whether the contenders in `against` may be on other stores."""
    every_round: bool = False
    """Whether the worst round is judged, and not the median."""
    their_figure: str | None = None
    """What the contenders in `against` are judged by, if they lack `figure`."""

    def judge(self, table: Table) -> Verdict:
        contenders = table.get(self.store, {})
        series = contenders.get(self.who)
        if self.any_store:
            contenders = {name: each for store in table.values() for name, each in store.items()}
        if series and series.error:
            return Verdict("MISSED")
        if not series or (value := series.median(self.figure)) is None:
            return Verdict("not measured")
        if self.every_round:
            value = (min if is_rate(self.figure) else max)(series.samples[self.figure])
        rival = None
        if self.against:
            # A win over the peers that happened to be measured is no win over the best.
            theirs = {
                name: each
                for name in self.against
                if name in contenders and (each := contenders[name].median(self.their_figure or self.figure))
            }
            if len(theirs) < len(self.against):
                return Verdict("not measured")
            rival = (max if is_rate(self.figure) else min)(theirs, key=theirs.__getitem__)
            value /= theirs[rival]
        met = value >= self.bound if is_rate(self.figure) else value <= self.bound
        return Verdict("met" if met else "MISSED", value, rival, rival is None or contenders[rival].run == series.run)


def timestamp() -> str:
    return datetime.now(UTC).isoformat(timespec="seconds")


def environment() -> Environment:
    versions = {"Python": platform.python_version(), "SQLite": sqlite3.sqlite_version}
    for package in (OURS, *PEERS, *DRIVERS):
        with suppress(metadata.PackageNotFoundError):
            versions["redis-py" if package == "redis" else package] = metadata.version(package)
    for found in metadata.distributions(name="apscheduler", path=[str(APSCHEDULER4)]):
        versions["apscheduler4"] = found.version
    with suppress(OSError):
        versions["josk"] = json.decode((ROOT / "benchmarks/node_modules/josk/package.json").read_bytes())["version"]
    for name, argv in (("Node", ["node", "--version"]), ("commit", ["git", "describe", "--always", "--dirty"])):
        with suppress(OSError, subprocess.CalledProcessError):
            versions[name] = subprocess.check_output(argv, cwd=ROOT, text=True, stderr=subprocess.DEVNULL).strip()
    memory = psutil.virtual_memory().total / 2**30
    hardware = f"{os.cpu_count()} {platform.machine()} cores, {memory:.0f} GiB, {platform.system()}"
    return Environment(hardware, round(os.getloadavg()[0], 2), versions)
