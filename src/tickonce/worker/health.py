"""Whether this worker can do its work, and how its threads wait while the store does not answer."""

import logging
from math import inf
from threading import Event
from typing import Final, NamedTuple

from tickonce.cluster.clock import Clock
from tickonce.cluster.namespace import PASSING, Patience
from tickonce.policy.formats import Fault
from tickonce.registry.settings import Settings
from tickonce.worker.reporter import Reporter

POLLING: Final = "reach the store"
DECLARING: Final = "store this worker's jobs"
LISTENING: Final = "listen for new work"
CLAIMING: Final = "claim due work"
RENEWING: Final = "renew leases"
COMMITTING: Final = "record finished runs"
LIMITING: Final = "share a limit with other workers"
READING_PAUSES: Final = "read the stored pauses"


class _Flag(NamedTuple):
    fault: Fault
    is_grave: bool
    until: float


class Health:
    """Each activity above belongs to one thread, which says here how its last try went."""

    def __init__(self, clock: Clock, settings: Settings, reporter: Reporter) -> None:
        self._clock = clock
        self._poll = settings.poll / 1000
        self._lease = settings.lease / 1000
        self._reporter = reporter
        self._failing: set[str] = set()
        self._faults: dict[str, _Flag] = {}
        self._answered_at: float | None = None
        self._claim_from = 0.0
        self.retry_pause = min(0.25, self._lease / 10)
        self.closed = Event()
        """Set once the worker has shut down, which ends every thread's retries."""

    @property
    def is_good(self) -> bool:
        if self._answered_at is None or self._failing - {LISTENING}:
            return False
        is_grave = any(flag.is_grave for flag in self._current_flags())
        return not is_grave and self._clock.monotonic() - self._answered_at < self._poll + 3

    @property
    def faults(self) -> tuple[Fault, ...]:
        return tuple(flag.fault for flag in self._current_flags())

    def _current_flags(self) -> list[_Flag]:
        now = self._clock.monotonic()
        return [flag for flag in list(self._faults.values()) if flag.until > now]

    def flag(self, name: str, fault: Fault, advice: str, *, lasts: float = inf, is_grave: bool = True) -> None:
        """Note a fault until it is cleared or lapses, and report it once a minute. A grave one ends `healthy`."""
        self._faults[name] = _Flag(fault, is_grave, self._clock.monotonic() + lasts)
        if self._reporter.is_news(f"fault {name}"):
            job = fault.jobs[0] if len(fault.jobs) == 1 else None
            self._reporter.error(f"Worker {self._reporter.worker_id}: {fault.message}. {advice}", job=job)

    def clear(self, name: str) -> None:
        self._faults.pop(name, None)

    @property
    def may_claim(self) -> bool:
        return COMMITTING not in self._failing and self._clock.monotonic() >= self._claim_from

    def delay_claims(self, seconds: float) -> None:
        self._claim_from = self._clock.monotonic() + seconds

    def answered(self, activity: str) -> None:
        now = self._clock.monotonic()
        silence = 0 if self._answered_at is None else now - self._answered_at
        if silence > self._lease / 2 + self._poll or activity in self._failing:
            # Leases may have run out only because the store was unavailable. Their workers get to renew them first.
            self.delay_claims(3 * self.retry_pause)
        self._answered_at = now
        self.recovered(activity)

    def recovered(self, activity: str) -> None:
        if activity in self._failing:
            self._failing.discard(activity)
            self._reporter.log(logging.WARNING, "Able to %s again.", activity)

    def failed(self, activity: str, error: Exception) -> None:
        """Report a fault that may repeat many times a second: at once, and then once a minute."""
        if self._reporter.is_news(activity) or activity not in self._failing:
            self._failing.add(activity)
            self._reporter.error(f"Could not {activity}, and will keep trying: {error}", error)

    def persisting(self, activity: str) -> Patience:
        """For a write whose outcome must be learnt: it is replayed until the store answers, or refuses it twice."""
        in_doubt_until = 0.0

        def persist(error: Exception, failures: int) -> bool:
            nonlocal in_doubt_until
            if isinstance(error, PASSING):  # it may have been applied, which matters for as long as a lease
                in_doubt_until = self._clock.monotonic() + self._lease
            elif failures and self._clock.monotonic() >= in_doubt_until:
                return False
            if failures:  # the first failure is usually just a connection that had gone stale
                self.failed(activity, error)
                self._clock.sleep(self.retry_pause)
            return not self.closed.is_set()

        return persist
