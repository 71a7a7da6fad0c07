"""Hearing of new work as it is written, so that it need not wait for a poll."""

import os
from collections.abc import Callable, Sequence
from contextlib import closing, suppress
from dataclasses import dataclass, field
from queue import Empty, SimpleQueue
from threading import Lock

from tickonce.cluster.namespace import Namespace
from tickonce.stores.contract import CONTROL, Change
from tickonce.stores.support import hints_for, merge_hints
from tickonce.stores.transactions import INBOX
from tickonce.worker.health import LISTENING
from tickonce.worker.part import Part


@dataclass
class Listener(Part):
    tell_limiter: Callable[[dict[str, int] | None], None]
    _connecting: Lock = field(default_factory=Lock, init=False)

    def serve(self) -> None:
        """Listen until the worker stops."""
        while not self.table.stopping:
            try:
                with self._connecting:
                    if self.table.stopping:
                        return
                    hints = self.namespace.store.subscribe(self.namespace.name) or OwnWrites(self.namespace)
                with closing(hints):
                    self.health.recovered(LISTENING)
                    self.poll_again()  # for what was written while nobody was listening
                    while not self.table.stopping:
                        self._hear(hints.wait(1))
            except Exception as error:
                if not self.table.stopping:
                    self.health.failed(LISTENING, error)
                    self.health.closed.wait(1)

    def wait_while_connecting(self, timeout: float) -> None:
        """A shutdown calls this before it closes the store, which a subscription under way would open again."""
        if self._connecting.acquire(timeout=timeout):
            self._connecting.release()

    def _hear(self, wakes: dict[str, int] | None) -> None:
        if wakes is None or CONTROL[0] in wakes or INBOX in wakes:
            self.poll_again()
        if wakes:
            self.carry_out(self.table.add_wakes(wakes))
        self.tell_limiter(wakes)


class OwnWrites:
    """Hints of what the app writes in this very process, for a store that gives none."""

    def __init__(self, namespace: Namespace) -> None:
        self._namespace = namespace
        self._process = os.getpid()
        self._written: SimpleQueue[dict[str, int]] = SimpleQueue()
        namespace.on_write = self._add

    def _add(self, changes: Sequence[Change]) -> None:
        # In a forked child, no thread would empty the queue.
        if os.getpid() == self._process and (wakes := hints_for(changes, self._namespace.clock.now())):
            self._written.put(wakes)

    def wait(self, timeout: float) -> dict[str, int]:
        wakes: dict[str, int] = {}
        with suppress(Empty):
            while True:
                merge_hints(wakes, self._written.get(block=not wakes, timeout=timeout))
        return wakes

    def close(self) -> None:
        if self._namespace.on_write == self._add:  # a restarted worker may have taken its place
            self._namespace.on_write = None
