"""Sends one job's pings, in order, on a thread of its own."""

import atexit
import logging
from collections import deque
from contextvars import Context
from threading import Condition, Thread
from time import monotonic, sleep
from typing import Final, NamedTuple
from weakref import WeakSet

from tickonce.contrib.alerts.endpoint import Endpoint, EndpointError
from tickonce.stores.support import after_fork, notice_fork
from tickonce.values.tracing import mute_tracing

MAX_WAITING: Final = 100
RETRY_AFTER: Final = (0.5, 2.0)
EXIT_WAIT: Final = 3.0
"""Seconds that an exiting process gives all its pingers together."""

logger = logging.getLogger("tickonce")
_pingers: WeakSet["Pinger"] = WeakSet()


class Ping(NamedTuple):
    """One request."""

    suffix: str
    query: str
    body: str


class Pinger:
    """When the endpoint falls behind, the oldest pings go: the newest say how the job is doing now."""

    def __init__(self, endpoint: Endpoint, job: str) -> None:
        self._endpoint = endpoint
        self._job = job
        self._reset()
        after_fork(self, Pinger._reset)
        _pingers.add(self)

    def _reset(self) -> None:
        self._waiting: deque[Ping] = deque(maxlen=MAX_WAITING)
        self._changed = Condition()
        self._has_thread = self._is_sending = False
        self._dropped = 0

    def add(self, ping: Ping) -> None:
        notice_fork()
        with self._changed:
            self._dropped += len(self._waiting) == MAX_WAITING
            self._waiting.append(ping)
            self._changed.notify_all()
            if not self._has_thread:
                # In a context of its own, or Sentry would add each ping's URL to the app's breadcrumbs.
                Thread(target=Context().run, args=(self._send_forever,), name="tickonce-pings", daemon=True).start()
                self._has_thread = True

    def flush(self, timeout: float) -> None:
        with self._changed:
            self._changed.wait_for(lambda: not self._waiting and not self._is_sending, timeout)

    def _send_forever(self) -> None:
        mute_tracing()
        while True:
            with self._changed:
                self._is_sending = False
                self._changed.notify_all()
                self._changed.wait_for(lambda: self._waiting)
                ping, self._is_sending = self._waiting.popleft(), True
                dropped, self._dropped = self._dropped, 0
            if dropped:
                self._warn(f"Dropped {dropped} ping(s), as the endpoint is {MAX_WAITING} behind.")
            self._send(ping)

    def _send(self, ping: Ping) -> None:
        for pause in (*RETRY_AFTER, None):
            try:
                self._endpoint.post(ping.body.encode(), suffix=ping.suffix, query=ping.query)
                return
            except EndpointError as error:
                if pause is None:
                    self._warn(f"Gave up on the ping for {ping.body}. {error}")
                sleep(max(pause or 0, error.retry_after or 0))

    def _warn(self, message: str) -> None:
        logger.warning("%s: %s", self._job, message, extra={"job": self._job})


@atexit.register
def _flush_all() -> None:
    limit = monotonic() + EXIT_WAIT
    for pinger in list(_pingers):
        pinger.flush(limit - monotonic())
