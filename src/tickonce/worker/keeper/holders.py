"""Telling from outside which of a frozen process's threads may hold the GIL."""

from collections.abc import Collection
from contextlib import suppress
from time import sleep
from typing import Final

import psutil

SAMPLE: Final = 0.1


def possible_holders(worker: psutil.Process, threads: Collection[int]) -> set[int]:
    """A thread that waits for the GIL wakes every 5 ms. Its holder computes, or at least sleeps undisturbed."""
    if not threads:
        return set()
    before = _counters(worker)
    sleep(SAMPLE)
    after = _counters(worker)
    quiet = {thread for thread in before.keys() & after.keys() if after[thread][0] - before[thread][0] < 3}
    computing = {thread for thread in quiet if after[thread][1] - before[thread][1] >= SAMPLE / 5}
    return {thread for thread in threads if thread not in after or thread in (computing or quiet)}


def _counters(worker: psutil.Process) -> dict[int, tuple[int, float]]:
    """Each thread's voluntary context switches and CPU seconds. Only Linux gives them by the thread's id."""
    counters = {}
    for thread in worker.threads() if psutil.LINUX else ():
        with suppress(psutil.Error):
            switches = psutil.Process(thread.id).num_ctx_switches().voluntary
            counters[thread.id] = switches, thread.user_time + thread.system_time
    return counters
