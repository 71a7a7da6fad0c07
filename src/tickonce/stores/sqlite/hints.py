"""Hints, read from the table of recent commits. SQLite tells nobody of a write, so a subscriber watches for them."""

import os
import threading
from collections.abc import Callable
from pathlib import Path
from time import monotonic
from typing import Any, Final

from tickonce.stores.support import merge_hints

GLANCE: Final = 0.02
"""Seconds between looks at when the write-ahead log was last written, which costs far less than a query."""

SETTLING: Final = 0.25
"""A commit shows only once its log is synced, so the table is read at each glance for this long after a write."""

QUIET_READ: Final = 0.5
"""Seconds between reads while the log seems unchanged. Not every system keeps an open file's time up to date."""


class Subscriber:
    """The store's own commits set its `nudges`, and are heard of at once."""

    def __init__(self, fetch: Callable[..., Any], nudges: set[threading.Event], namespace: str, path: Path) -> None:
        self._fetch = fetch
        self._nudges = nudges
        self._namespace = namespace
        self._seen: int = fetch("last_commit", int)
        self._log = f"{path.resolve()}-wal"
        self._written = 0
        self._read_at = self._settled_at = 0.0
        self._closed = False
        self._nudge = threading.Event()
        nudges.add(self._nudge)

    def wait(self, timeout: float) -> dict[str, int]:
        deadline = monotonic() + timeout
        hints: dict[str, int] = {}
        while not hints:
            if is_nudged := self._nudge.wait(min(GLANCE, deadline - monotonic())):
                self._nudge.clear()
            if self._closed:
                break
            now = monotonic()
            if is_nudged or self._may_have_news(now):
                self._read_at = now
                self._seen, commits = self._fetch("hints", Any, namespace=self._namespace, after=self._seen)
                for written in commits:
                    merge_hints(hints, written)
            if now >= deadline:
                break
        return hints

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
