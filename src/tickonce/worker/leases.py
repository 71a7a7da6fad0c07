"""Renewing leases, and cancelling runs whose lease or timeout runs out.

These are two threads, so that a renewal that hangs cannot delay the cancellation that it makes necessary.
"""

from threading import Event
from time import sleep
from typing import TYPE_CHECKING, Final

from tickonce.ledger import in_batches
from tickonce.worker.holding import locked_by_handlers

if TYPE_CHECKING:
    from tickonce.worker.worker import Worker

ACTIVITY: Final = "renew leases"

TRUSTED_SHARE: Final = 0.9
"""A lease is relied on for this share of its length, which leaves the rest for a cancelled run to stop in."""


class Leases:
    """Keeps the leases of a worker's live holdings."""

    def __init__(self, worker: "Worker") -> None:
        self._worker = worker
        self._lease = worker.settings.lease / 1000
        self._renewed_at = self._worker.ledger.clock.monotonic()
        self._next_check = float("inf")
        self._check_sooner = Event()

    def deadline_from(self, sent: float) -> float:
        return sent + self._lease * TRUSTED_SHARE

    @property
    def are_current(self) -> bool:
        return self._worker.ledger.clock.monotonic() < self.deadline_from(self._renewed_at)

    def renew_forever(self) -> None:
        worker = self._worker
        pause = self._lease / 4
        while not worker.closed.wait(pause):
            began = self._worker.ledger.clock.monotonic()
            try:
                self._renew()
                self._renewed_at = began
                pause = max(0, began + self._lease / 4 - self._worker.ledger.clock.monotonic())
            except Exception as error:
                worker.reporter.failed(ACTIVITY, error)
                pause = worker.retry_pause

    def _renew(self) -> None:
        worker = self._worker
        ledger = worker.ledger
        held = worker.runs.by_record().values()
        locked = locked_by_handlers(ledger, held)
        for holdings in in_batches([each for each in held if each not in locked]):
            leases = [(each.draft.job, each.draft.record_key, each.draft.token) for each in holdings]
            sent = self._worker.ledger.clock.monotonic()
            lost = set(ledger.store.renew(ledger.namespace, leases, worker.settings.lease))
            deadline = self.deadline_from(sent)
            for holding, (job, key, _) in zip(holdings, leases, strict=True):
                if (job, key) not in lost:
                    holding.deadline = deadline
                elif not holding.settled and holding.completion is None:  # else its own transaction may have ended it
                    worker.runs.lose(holding)
        worker.reporter.recovered(ACTIVITY)

    def watch(self, time: float) -> None:
        """Have the watchdog look at this monotonic time, or before."""
        if time < self._next_check:
            self._check_sooner.set()

    def watch_forever(self) -> None:
        runs = self._worker.runs
        while not self._worker.closed.is_set():
            self._next_check = float("inf")
            self._check_sooner.clear()
            now = self._worker.ledger.clock.monotonic()
            next_check = now + self._lease / 2
            runs.withdraw([each for each in list(runs.launched) if not each.started_at and each.time_limit <= now])
            for holding in list(runs.launched):
                if holding.settled:
                    continue
                if holding.started_at and holding.time_limit <= now:
                    if holding.winding_down:
                        runs.abandon([holding])
                        continue
                    runs.cancel([holding], "timed_out")
                if holding.cancellation is None:
                    if holding.deadline <= now:
                        runs.cancel([holding], "lost")
                    else:
                        next_check = min(next_check, holding.deadline)
                next_check = min(next_check, holding.time_limit)
            self._next_check = next_check
            self._check_sooner.wait(next_check - self._worker.ledger.clock.monotonic())
            sleep(0.005)  # a burst of runs with timeouts would otherwise have us scan for each

    def close(self) -> None:
        self._check_sooner.set()
