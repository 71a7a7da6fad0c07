"""What this process has to work with."""

import os
import sys
from contextlib import suppress
from math import ceil
from pathlib import Path
from typing import IO


def usable_cpus() -> int:
    """The CPUs that it may run on, or fewer if its container has a quota."""
    count = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    with suppress(OSError, ValueError):  # with no quota, the file says "max"
        quota, period = map(int, Path("/sys/fs/cgroup/cpu.max").read_text("ascii").split())
        return min(count, ceil(quota / period))
    return count


def python_executable() -> str:
    """In an embedding server such as uWSGI, `sys.executable` is that server."""
    if Path(sys.executable or "").name.lower().startswith(("python", "pypy")):
        return sys.executable
    return str(Path(sys.exec_prefix, "bin", f"python{sys.version_info.major}.{sys.version_info.minor}"))


def nameless_file() -> IO[bytes]:
    """An unbuffered scratch file. On Linux it is in memory, so that it needs no folder that can be written to."""
    if hasattr(os, "memfd_create"):
        return open(os.memfd_create("tickonce"), "r+b", buffering=0)
    from tempfile import TemporaryFile

    return TemporaryFile(buffering=0)
