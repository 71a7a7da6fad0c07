import subprocess
from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryDirectory
from time import perf_counter, sleep
from typing import IO

import psutil

from benchmarks.bench import Bench, Figures, Workload
from benchmarks.contenders import NATIVE_STORES, ours
from benchmarks.filled import FULL, full_store
from benchmarks.process import Failed
from benchmarks.results import Target
from benchmarks.workloads.commands import TICKONCE

COMMANDS = ("export", "import")


def run(command: str, *arguments: str | Path, stdout: IO[bytes] | int = subprocess.DEVNULL) -> Figures:
    began, most = perf_counter(), 0
    with subprocess.Popen([TICKONCE, command, *arguments], stdout=stdout, stderr=subprocess.PIPE) as process:
        while process.poll() is None:
            with suppress(psutil.Error):
                most = max(most, psutil.Process(process.pid).memory_info().rss)
            sleep(0.05)
        if process.returncode:
            raise Failed(f"`tickonce {command}` exited with {process.returncode}: {process.communicate()[1][-500:]!r}")
    return {f"{command} s": perf_counter() - began, f"{command} MB": most / 1e6}


def measure(bench: Bench) -> None:
    for contender in bench.select(ours()):
        with bench.trial(contender) as figures, TemporaryDirectory(prefix="tickonce-") as folder:
            path = Path(folder, "export.jsonl")
            with path.open("wb") as file:
                figures |= run("export", "--url", full_store(bench, contender.store), stdout=file)
            figures["file MB"] = path.stat().st_size / 1e6
            with bench.servers.database(contender.store) as empty:
                figures |= run("import", "--backup", path, "--url", empty)


WORKLOAD = Workload(
    f"`tickonce export` of a store with {FULL}, and `tickonce import` into an empty one of its kind: the seconds from "
    "launch to exit, and the most memory that the command had.",
    measure,
    [
        Target(store, f"{command} {unit}", bound)
        for store in NATIVE_STORES
        for command in COMMANDS
        for unit, bound in (("s", 60), ("MB", 200))
    ],
    most_rounds=1,
)
