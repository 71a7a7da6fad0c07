"""All that only Linux offers. On other systems, and where `/proc` is missing, each of these makes do without."""

import os
import select
import sys
from contextlib import suppress
from io import FileIO
from math import ceil
from pathlib import Path
from typing import IO, TYPE_CHECKING, Final

if TYPE_CHECKING:
    import psutil

IS_LINUX: Final = sys.platform == "linux"

_MODIFIED_OR_DELETED: Final = 0x2 | 0x400


def usable_cpus() -> int:
    """The CPUs that this process may run on, or fewer if its container has a quota."""
    if not IS_LINUX:
        return os.cpu_count() or 1
    count = len(os.sched_getaffinity(0))
    with suppress(OSError, ValueError):  # with no quota, the file says "max"
        quota, period = map(int, Path("/sys/fs/cgroup/cpu.max").read_text("ascii").split())
        return min(count, ceil(quota / period))
    return count


def nameless_file() -> IO[bytes]:
    """An unbuffered scratch file. On Linux it is in memory, so that it needs no folder that can be written to."""
    if hasattr(os, "memfd_create"):
        return open(os.memfd_create("tickonce"), "r+b", buffering=0)
    from tempfile import TemporaryFile

    return TemporaryFile(buffering=0)


def be_killed_first() -> None:
    """When memory runs out, have the system kill this process and not its parent."""
    with suppress(OSError):
        Path("/proc/self/oom_score_adj").write_text("1000", "ascii")


def proportional_size(process: "psutil.Process") -> int:
    """A process's memory, with its share of the pages that others use too. Elsewhere, those count in full."""
    import psutil

    with suppress(psutil.AccessDenied):  # it belongs to another user
        if IS_LINUX:
            return process.memory_full_info().pss
    return process.memory_info().rss


def thread_counters(process: "psutil.Process") -> dict[int, tuple[int, float]]:
    """Each thread's voluntary context switches and CPU seconds, by its id. Elsewhere, no thread's."""
    import psutil

    counters = {}
    for thread in process.threads() if IS_LINUX else ():
        with suppress(psutil.Error):
            switches = psutil.Process(thread.id).num_ctx_switches().voluntary
            counters[thread.id] = switches, thread.user_time + thread.system_time
    return counters


class FileWatch:
    """Sleeps until a file is written. Waking 50 times a second to look, as elsewhere, costs 0.6% of a core."""

    def __init__(self, path: str) -> None:
        self._path = os.fsencode(path)
        self._events: FileIO | None = None
        if IS_LINUX and hasattr(select, "poll"):  # eventlet takes that away
            from ctypes import CDLL

            self._libc = CDLL(None)
            if (descriptor := self._libc.inotify_init1(os.O_NONBLOCK | os.O_CLOEXEC)) >= 0:  # a user has only so many
                self._events, self._poll = FileIO(descriptor), select.poll()
                self._poll.register(descriptor, select.POLLIN)

    def start(self) -> bool:
        """Forget earlier writes, and say whether later ones will be noticed. The file may be a new one each time."""
        if self._events is None:
            return False
        self._events.read()
        return bool(self._libc.inotify_add_watch(self._events.fileno(), self._path, _MODIFIED_OR_DELETED) >= 0)

    def wait(self, timeout: float) -> None:
        self._poll.poll(max(timeout, 0) * 1000)

    def close(self) -> None:
        if self._events is not None:
            self._events.close()
