"""Tell workers of the requests that the app's transactions have posted.

A NOTIFY inside such a transaction would hold a lock on the whole server while its commit waits for the disk, so that
commits went one at a time. A thread watches for the transaction's end instead, and sends the hint on its own.
"""

import threading
from collections.abc import Callable
from contextlib import suppress
from typing import Final

from msgspec import json

from tickonce.errors import TickonceError
from tickonce.stores.support import after_fork, calling_for_a_run, notice_fork

_SHORTEST_PAUSE: Final = 0.005
_LONGEST_PAUSE: Final = 0.25


class Announcer:
    """Its thread lives while a transaction is open. A hint that it fails to send is made up for by the next poll."""

    def __init__(self, call: Callable[..., bytes]) -> None:
        self._call = call
        self._start_afresh()
        after_fork(self, Announcer._start_afresh)

    def _start_afresh(self) -> None:
        self._changed = threading.Condition()
        self._open: dict[str, set[int]] = {}
        self._pause = _SHORTEST_PAUSE
        self._thread: threading.Thread | None = None

    def watch(self, namespace: str, transaction: int) -> None:
        """Send the namespace a hint once the transaction with this id has ended."""
        notice_fork()
        with self._changed:
            self._open.setdefault(namespace, set()).add(transaction)
            if self._pause > 4 * _SHORTEST_PAUSE:  # it has slowed down for a transaction that stays open
                self._changed.notify()
            self._pause = _SHORTEST_PAUSE
            if self._thread is None:
                thread = threading.Thread(target=self._announce, name="tickonce-announce", daemon=True)
                with suppress(RuntimeError):  # the process is exiting, or may start no more threads
                    thread.start()
                    self._thread = thread

    def close(self) -> None:
        """Take one last look, and forget the transactions that are still open."""
        notice_fork()
        with self._changed:
            thread, self._thread = self._thread, None
            self._changed.notify_all()
        if thread is not None:
            thread.join()

    @calling_for_a_run()  # which keeps it off the app's pool
    def _announce(self) -> None:
        own = threading.current_thread()
        while True:
            with self._changed:
                if self._thread is own:
                    self._changed.wait(self._pause)
                self._pause = min(self._pause * 1.5, _LONGEST_PAUSE)
                watched, self._open = self._open, {}
            still_open = {namespace: self._hint_if_ended(namespace, ids) for namespace, ids in watched.items()}
            with self._changed:
                if self._thread is not own:
                    return
                for namespace, ids in still_open.items():
                    if ids:
                        self._open.setdefault(namespace, set()).update(ids)
                if not self._open:
                    self._thread = None
                    return

    def _hint_if_ended(self, namespace: str, transactions: set[int]) -> set[int]:
        with suppress(TickonceError):
            return json.decode(self._call("announce", namespace=namespace, transactions=transactions), type=set[int])
        return set()
