"""Hints, by LISTEN on a connection of their own."""

import os
import socket
import threading
import time
from collections.abc import Callable
from contextlib import suppress

import msgspec

from tickonce.errors import TickonceError
from tickonce.stores.postgres.wire import Wire
from tickonce.stores.support import merge_hints


class Listener:
    """The `Hints` of one namespace."""

    def __init__(self, wire: Wire, explain: Callable[[Exception], TickonceError]) -> None:
        self._wire = wire
        self._explain = explain
        self._process = os.getpid()
        self._in_use = threading.Lock()

    def wait(self, timeout: float) -> dict[str, int] | None:
        """Wait for hints. Raises `StoreUnavailable` once the connection is lost."""
        deadline = time.monotonic() + timeout
        try:
            with self._in_use:
                while not (payloads := self._wire.notifications()):
                    if not self._wire.receive(deadline - time.monotonic()):
                        return {}
        except self._wire.errors as error:
            failure = self._explain(error)
        else:
            return _merged(payloads)
        raise failure

    def close(self) -> None:
        """Close the connection, unless it belongs to the parent of this process. That ends another thread's `wait`."""
        if os.getpid() != self._process:
            return
        if self._in_use.locked():
            with suppress(*self._wire.errors), socket.socket(fileno=socket.dup(self._wire.fileno())) as link:
                link.shutdown(socket.SHUT_RD)
        with self._in_use:
            self._wire.close()


def _merged(payloads: list[bytes]) -> dict[str, int] | None:
    hints: dict[str, int] = {}
    with suppress(msgspec.DecodeError):  # the payload is empty where the lanes did not fit in it
        for payload in payloads:
            merge_hints(hints, msgspec.json.decode(payload, type=dict[str, int]))
        return hints
    return None
