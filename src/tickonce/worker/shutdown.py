"""Shutting down: wait for runs, cancel those that outlast the timeout, and hand their ticks back."""

import atexit
import os
from collections.abc import Callable
from dataclasses import dataclass
from math import inf
from threading import Event
from time import monotonic, sleep
from typing import Final

from tickonce.worker.claim import Claim
from tickonce.worker.runners.loop import Loop
from tickonce.worker.table import ClaimTable, Effects

HAND_BACK_WAIT: Final = 2.0
"""The least time that a shutdown allows for cancelling and committing, however short its timeout."""


@dataclass
class Shutdown:
    """`close` ends the worker's threads, by the monotonic time that it is given."""

    table: ClaimTable
    loop: Loop
    lease: int
    carry_out: Callable[[Effects], None]
    close: Callable[[float], None]

    def __post_init__(self) -> None:
        self._cancel_at = self._give_up_at = inf
        self._pid = os.getpid()
        self._exiting = False
        self._closed = Event()
        self.asked = Event()
        self.drained = Event()
        """Set when `shutdown` may return, which can be before a hung thread has ended."""
        self.was_clean = False
        atexit.register(self._at_exit)

    def ask(self, timeout: float) -> None:
        """Begin the shutdown, or shorten one that has begun."""
        now = monotonic()
        self._cancel_at = min(self._cancel_at, now + timeout - min(1.0, timeout / 10))
        self._give_up_at = min(self._give_up_at, now + max(timeout, HAND_BACK_WAIT))
        self.table.stopping = True  # no lock is taken here, since a signal handler may be the caller
        self.asked.set()

    def drain(self) -> None:
        table = self.table
        self.carry_out(table.withdraw())
        wait_until(table.is_idle, lambda: self._cancel_at)
        unfinished = table.handlers()
        self.carry_out(table.cancel([claim for claim in unfinished if not self._is_thread(claim)], "interrupted"))
        wait_until(lambda: table.is_idle(filter(self._is_thread, table.handlers())), lambda: self._give_up_at)
        self.was_clean = not unfinished and table.is_idle()
        if not table.is_idle() or table.uses_permits():
            self.drained.set()
            # A live thread keeps its tick and its permit until it ends or the process does.
            wait_until(lambda: not (table.handlers() or table.uses_permits()) or self._exiting, lambda: inf)
            limit = monotonic() + self.lease / 1000
            wait_until(table.is_idle, lambda: limit)
        atexit.unregister(self._at_exit)
        try:
            self.close(max(monotonic() + 0.1, min(self._give_up_at, monotonic() + HAND_BACK_WAIT)))
        finally:
            self._closed.set()
            self.drained.set()

    def _is_thread(self, claim: Claim) -> bool:
        """Whether its handler is running on a thread, which nothing can interrupt."""
        return claim.definition.pool in ("thread", "built_in") and claim not in self.loop.tasks

    def _at_exit(self) -> None:
        """Hand back what still runs, since the process is about to take it along."""
        if os.getpid() == self._pid:
            self.ask(0)
            self.drained.wait()
            self.carry_out(self.table.abandon())
            self._exiting = True
            self._closed.wait(HAND_BACK_WAIT)


def wait_until(condition: Callable[[], object], limit: Callable[[], float]) -> None:
    pause = 0.001
    while not condition() and monotonic() < limit():
        sleep(pause)
        pause = min(pause * 2, 0.02)
