"""Telling from outside which of a frozen process's threads may hold the GIL."""

from collections.abc import Collection
from time import sleep
from typing import Final

import psutil

from tickonce.values.linux import thread_counters

SAMPLE: Final = 0.1


def possible_holders(worker: psutil.Process, threads: Collection[int]) -> set[int]:
    """A thread that waits for the GIL wakes every 5 ms. Its holder computes, or at least sleeps undisturbed."""
    if not threads:
        return set()
    before = thread_counters(worker)
    sleep(SAMPLE)
    after = thread_counters(worker)
    quiet = {thread for thread in before.keys() & after.keys() if after[thread][0] - before[thread][0] < 3}
    computing = {thread for thread in quiet if after[thread][1] - before[thread][1] >= SAMPLE / 5}
    return {thread for thread in threads if thread not in after or thread in (computing or quiet)}
