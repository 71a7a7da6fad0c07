"""Hints, read from the table of recent commits. SQLite tells nobody of a write, so a subscriber watches for them."""

import os
import threading
from pathlib import Path
from time import monotonic
from typing import Final

from tickonce.stores.sqlite.connection import Connection
from tickonce.stores.support import merge_hints
from tickonce.values.linux import FileWatch

GLANCE: Final = 0.02
"""Seconds between looks at when the write-ahead log was last written, which costs far less than a query."""

FIRST_GLANCE: Final = 0.001
"""After a write that ends a quiet spell, the pauses double from this."""

SETTLING: Final = 0.25
"""A commit shows only once its log is synced, so the table is read at each glance for this long after a write."""

QUIET_READ: Final = 1.0
"""Seconds between reads while the log seems unchanged. Not every system keeps an open file's time up to date."""


class Subscriber:
    """The store's own commits set its `nudges`, and are heard of at once."""

    def __init__(self, reader: Connection, nudges: set[threading.Event], namespace: str, path: Path) -> None:
        self._reader = reader
        self._nudges = nudges
        self._namespace = namespace
        self._seen = reader.fetch("last_commit", int)
        self._log = f"{path.resolve()}-wal"
        self._written = 0
        self._read_at = self._settled_at = 0.0
        self._watch, self._pause = FileWatch(self._log), GLANCE
        self._in_use = threading.Lock()
        self._closed = False
        self._nudge = threading.Event()
        nudges.add(self._nudge)

    def wait(self, timeout: float) -> dict[str, int]:
        deadline = monotonic() + timeout
        hints: dict[str, int] = {}
        with self._in_use:
            while not (hints or self._closed):
                is_nudged, now = self._sleep(deadline), monotonic()
                if not self._closed and (self._may_have_news(now) or is_nudged):
                    self._read_at = now
                    self._seen, commits = self._reader.fetch(
                        "hints", tuple[int, list[dict[str, int]]], namespace=self._namespace, after=self._seen
                    )
                    for written in commits:
                        merge_hints(hints, written)
                if now >= deadline:
                    break
        return hints

    def _sleep(self, deadline: float) -> bool:
        """Wait for the next glance, or while the log is quiet, for a write. Say whether a nudge came."""
        if monotonic() >= self._settled_at and self._watch.start() and not self._may_have_news(monotonic()):
            self._watch.wait(min(deadline, self._read_at + QUIET_READ) - monotonic())
            self._pause = FIRST_GLANCE
        if is_nudged := self._nudge.wait(min(self._pause, deadline - monotonic())):
            self._nudge.clear()
        self._pause = min(2 * self._pause, GLANCE)
        return is_nudged

    def _may_have_news(self, now: float) -> bool:
        try:
            written = os.stat(self._log).st_mtime_ns
        except OSError:  # no connection is open
            written = 0
        if written != self._written:
            self._written, self._settled_at = written, now + SETTLING
        return now < self._settled_at or now >= self._read_at + QUIET_READ

    def close(self) -> None:
        self._closed = True
        self._nudges.discard(self._nudge)
        self._nudge.set()
        with self._in_use:
            self._watch.close()
        self._reader.close()  # a wait that outlasted the store's own `close` has opened it again
