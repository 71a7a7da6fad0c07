"""Calling `reschedule` and `once` over and over, and noting each call for the checker."""

import threading
import time
from collections.abc import Callable
from functools import partial
from random import Random
from typing import Final

from chaos.edits import Call
from chaos.journal import true_time
from chaos.timeline import Span
from chaos.workload import DEBOUNCED, DELAY_LEASES, MAX_DELAY_LEASES, RESCHEDULED, args_of, grid
from tests.support.waiting import wait_until
from tickonce import Scheduler, StoreError

PATIENCE_SECONDS: Final = 120
CHANCES_OF_A_CALL: Final = {"busy": 1, "fitful": 0.4, "quiet": 0.15}
"""In each quarter of a lease. The busy key is due only by `max_delay`, and the quiet one mostly by `delay`."""


class Editor:
    """Create it before the workers start, since they store the key "". The lease is in milliseconds."""

    def __init__(self, client: Scheduler, lease: int, random: Random) -> None:
        self._client = client
        self._lease = lease
        self._seed = random.random()
        self._created_at = true_time()
        self.reschedules: dict[str, list[Call]] = {}
        self.debounces: dict[str, list[Call]] = {key: [] for key in CHANCES_OF_A_CALL}

    def schedule(self) -> None:
        """Store the keys, once the workers are up."""
        job = self._client[RESCHEDULED]
        wait_until(job.get, "the timetable in code")
        self.reschedules[""] = [Call(Span(self._created_at, true_time()))]
        for key in ("1", "2"):
            store = partial(job.schedule, grid(self._lease), key=key, args=args_of(RESCHEDULED, key))
            self.reschedules[key] = [self._insist(store)]

    def keep_rescheduling(self, until: threading.Event) -> None:
        """Shift the ticks of one key after another. The key "" also goes back to the timetable in code."""
        random = Random(self._seed)
        while not until.wait(self._lease / 1000 * random.uniform(0, 1)):
            key, phase = random.choice(list(self.reschedules)), random.randrange(1, self._lease)
            is_reset = not key and random.random() < 0.3
            timetable = None if is_reset else grid(self._lease, phase)
            call = self._insist(partial(self._client[RESCHEDULED].reschedule, timetable, key))
            self.reschedules[key].append(call._replace(phase=0 if is_reset else phase))

    def keep_debouncing(self, until: threading.Event) -> None:
        """Each call has its number in its args."""
        random, lease = Random(self._seed), self._lease / 1000
        once = partial(self._client[DEBOUNCED].once, delay=DELAY_LEASES * lease, max_delay=MAX_DELAY_LEASES * lease)
        while not until.wait(lease / 4):
            for key, calls in self.debounces.items():
                if random.random() < CHANCES_OF_A_CALL[key]:
                    calls.append(self._insist(partial(once, key=key, args={"call": len(calls)})))

    def _insist(self, call: Callable[[], object]) -> Call:
        began, tries = true_time(), 1
        while True:
            try:
                call()
            except StoreError:
                if true_time() > began + PATIENCE_SECONDS * 1000:
                    raise
                tries += 1
                time.sleep(self._lease / 4000)
            else:
                return Call(Span(began, true_time()), tries)
