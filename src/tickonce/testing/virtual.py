"""A clock that moves only when it is told to, and a store that follows it."""

from collections.abc import Callable, Sequence
from itertools import count

from tickonce.cluster.clock import Clock
from tickonce.policy.deploys import AUDIT
from tickonce.stores.contract import ABSENT, Change, Committed, Row
from tickonce.stores.memory import MemoryStore
from tickonce.stores.transactions import INBOX, Execute, TransactionalStore


class VirtualClock(Clock):
    """Knows the store's time exactly, because the store reads it from here."""

    def __init__(self, time: int) -> None:
        self.time = time
        self.monotonic = lambda: self.time / 1000
        self.sleep = lambda seconds: None

    def observe(self, now: int, sent: float) -> None:
        """Learn nothing from an answer."""

    @property
    def is_fresh(self) -> bool:
        return True

    def now(self) -> int:
        return self.time

    def ceiling(self) -> int:
        return self.time


class VirtualStore(MemoryStore, TransactionalStore):
    """A store in which much happens within one millisecond, so its history keeps the order of writing."""

    def __init__(self, clock: Callable[[], int] | None = None) -> None:
        super().__init__(clock)
        self._seq = count(1)
        self.written: list[Row] = []
        """The runs that commits have added, until their reader clears them."""

    def commit(self, namespace: str, op: str, changes: Sequence[Change], *, replay: bool = False) -> Committed:
        for change in changes:
            for row in change.rows:
                row.seq = next(self._seq)
        committed = super().commit(namespace, op, changes, replay=replay)
        for change in changes:
            if (change.job, change.key) not in committed.conflicts:
                self.written += [row for row in change.rows if row.job != AUDIT]
        return committed

    def post(self, execute: Execute, namespace: str, suffix: str, body: str) -> None:
        """Take the app's transaction to commit, without using its connection."""
        now = self.now()
        self.commit(namespace, suffix, [Change(INBOX, f"{now:015}{suffix}", ABSENT, body, INBOX, now)])

    def commit_together(self, namespace: str, op: str, changes: Sequence[Change], *, replay: bool = False) -> bool:
        records = self.read(namespace, [(change.job, change.key) for change in changes])
        versions = {(record.job, record.key): record.version for record in records}
        if any(versions.get((change.job, change.key), ABSENT) != change.expect for change in changes):
            return False
        return not self.commit(namespace, op, changes, replay=replay).conflicts
