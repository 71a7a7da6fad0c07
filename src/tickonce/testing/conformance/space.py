"""Shorthand for the conformance tests."""

import itertools
import time
import uuid
from collections.abc import Callable, Iterable
from typing import Any, Final

from tickonce.stores import ABSENT, Change, Claimed, HistoryQuery, Record, RecordId, Row, Store, Want

JOB: Final = "job"
LANE: Final = "lane"
PAST: Final = 1_600_000_000_000
FUTURE: Final = 4_000_000_000_000
LEASE: Final = 3_600_000
PATIENCE: Final = 60

_sequence = itertools.count(1)


def new_op() -> str:
    """Return an operation id that was never used."""
    return uuid.uuid4().hex


def create(key: str, due_at: int = PAST, *, job: str = JOB, lane: str = LANE, body: str = "new", **more: Any) -> Change:
    """Return the change that creates a record."""
    return Change(job, key, ABSENT, body, lane, due_at, **more)


def edit(record: Record, **changed: Any) -> Change:
    """Return the change that rewrites a record, or with `body=None` deletes it."""
    fields: dict[str, Any] = {"body": "edited", "lane": record.lane, "due_at": record.due_at, **changed}
    return Change(record.job, record.key, record.version, **fields)


def row(at: int, *, job: str = JOB, key: str = "", status: str = "succeeded", seq: int = 0, tick: int = 0) -> Row:
    """Return a history row, with a `seq` of its own unless one is given."""
    return Row(job, key, status, PAST + at, seq or next(_sequence), tick, f"row {at}")


def keys(records: Iterable[Record]) -> list[str]:
    """Return the records' keys, in their order."""
    return [record.key for record in records]


def eventually(condition: Callable[[], object], what: str) -> None:
    """Wait until the condition holds."""
    deadline = time.monotonic() + PATIENCE
    while not condition():
        assert time.monotonic() < deadline, f"Waited {PATIENCE} seconds for {what}."
        time.sleep(0.005)


class Space:
    """One namespace of the store under test."""

    def __init__(self, store: Store, name: str | None = None) -> None:
        self.store = store
        self.name = name or f"conformance-{new_op()[:12]}"
        self._neighbours: list[Space] = []

    def neighbour(self, suffix: str) -> "Space":
        """Return another namespace, whose name starts with this one's."""
        self._neighbours.append(Space(self.store, self.name + suffix))
        return self._neighbours[-1]

    def write(self, *changes: Change) -> str:
        """Commit changes that must not conflict, and return the op."""
        op = new_op()
        assert self.store.commit(self.name, op, changes).conflicts == {}
        return op

    def conflicts(self, *changes: Change, op: str = "", replay: bool = False) -> dict[RecordId, Record | None]:
        """Commit changes, and return their conflicts."""
        return self.store.commit(self.name, op or new_op(), changes, replay=replay).conflicts

    def log(self, *rows: Row) -> None:
        """Add history rows, each job's through a record of that job that is deleted again."""
        carriers = [
            create(new_op(), job=job, rows=[row for row in rows if row.job == job]) for job in {row.job for row in rows}
        ]
        op = self.write(*carriers)
        self.write(*(Change(carrier.job, carrier.key, op, None) for carrier in carriers))

    def claim(
        self, *wants: Want, op: str = "", lease: int = LEASE, control: str = ABSENT, replay: bool = False
    ) -> Claimed:
        """Claim, by default up to 100 records of the usual lane."""
        wanted = wants or [Want(LANE, 100, "mark")]
        return self.store.claim(self.name, op or new_op(), wanted, lease, control, replay=replay)

    def hold(self, key: str, *, op: str = "") -> Record:
        """Create a record and claim it."""
        self.write(create(key))
        [record] = self.claim(op=op).records
        return record

    def abandon(self, key: str, *, op: str = "") -> Record:
        """Create a record, claim it, and let the lease run out."""
        self.write(create(key))
        [record] = self.claim(op=op, lease=1).records
        eventually(lambda: self.store.now() > record.lease_until, "the lease to run out")
        return record

    def renew(self, *records: Record, lease: int = 2 * LEASE) -> list[RecordId]:
        """Renew these records' leases, and return the lost ones."""
        return self.store.renew(self.name, [(record.job, record.key, record.token) for record in records], lease)

    def find(self, key: str, job: str = JOB) -> Record | None:
        """Read one record, if it exists."""
        return next(iter(self.store.read(self.name, [(job, key)])), None)

    def get(self, key: str, job: str = JOB) -> Record:
        """Read one record that must exist."""
        record = self.find(key, job)
        assert record is not None
        return record

    def scan(self, job: str = JOB, *, prefix: str = "", after: str | None = None, limit: int = 5000) -> list[str]:
        """Return the keys that a scan finds."""
        return keys(self.store.scan(self.name, job, prefix=prefix, after=after, limit=limit))

    def wakes(self) -> dict[str, int]:
        """Return every lane's earliest wake time."""
        return self.store.lanes(self.name).wakes

    def history(self, **query: Any) -> list[Row]:
        """Read history."""
        return self.store.history(self.name, HistoryQuery(**query))

    def purge(self, job: str | None = None) -> None:
        """Purge until nothing is left."""
        eventually(lambda: self.store.purge(self.name, job, 5000) == 0, "purge to give 0")

    def clean_up(self) -> None:
        """Empty this namespace and its neighbours."""
        for space in (self, *self._neighbours):
            space.purge()
