"""What a store does. It keeps records and history rows, and knows nothing of what they mean.

Times are integer milliseconds since the Unix epoch, on the store's own clock.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from typing import Final, Protocol

from msgspec import Struct

NEVER: Final = 253_402_300_800_000
"""The `due_at` of a record that waits for an edit: the year 10000, which a double still holds exactly."""

ABSENT: Final = ""
"""The version of a record that does not exist."""

CONTROL: Final = ("tickonce:control", "")
"""The (job, key) of the record whose version `claim` checks and `lanes` reports."""

HINT_HORIZON: Final = 60_000
"""A write that falls due later than this needs no hint: a poll finds it in time."""

REPLAY_WINDOW: Final = 120_000
"""For at least this long, a store recognises a commit that it has applied."""

RecordId = tuple[str, str]
"""A record's job and key."""


class Record(Struct, array_like=True, gc=False):
    """One stored record. It wakes at `lease_until` while it is leased, and otherwise at `due_at`."""

    job: str
    key: str
    version: str
    """The `op` of the claim or commit that last wrote it. A renewal leaves it alone."""
    lane: str
    """The queue in which it waits to be claimed."""
    due_at: int
    body: str
    token: int = 0
    """The fencing token of its latest claim, kept when the lease is released."""
    lease_until: int = 0
    """0 unless it is leased. A record whose lease has run out counts as leased until a commit releases it."""
    claimed_at: int = 0
    """When it was first claimed since its last release, or 0."""
    mark: str = ""
    """The mark of that first claim, or "". A takeover changes neither this nor `claimed_at`."""


class Row(Struct, array_like=True, gc=False):
    """One history row. The caller keeps `(at, seq)` unique in a namespace, and it orders the rows."""

    job: str
    key: str
    status: str
    at: int
    seq: int
    """Below 2**53."""
    tick: int
    body: str


class Change(Struct, array_like=True, gc=False):
    """A write of one record that, with its rows and spawn, happens whole or not at all."""

    job: str
    key: str
    expect: str
    """The version that the record must have; `ABSENT` creates it."""
    body: str | None
    """None deletes the record, which must exist."""
    lane: str = ""
    due_at: int = NEVER
    release: bool = False
    """Whether to clear `lease_until`, `claimed_at` and `mark`. Otherwise the lease stays as it is."""
    rows: Sequence[Row] = ()
    spawn: Sequence["Change"] = ()
    """Other records to create, unless they exist. They have no rows or spawn of their own."""


class Want(Struct, array_like=True, gc=False):
    """How many records to claim from one lane, and the mark to leave on them."""

    lane: str
    limit: int
    mark: str


class Claimed(Struct, gc=False):
    """The answer to `claim`."""

    now: int
    control: str
    """The version of the `CONTROL` record."""
    records: list[Record]
    """As they are after the claim; within a lane, in the order in which they woke."""
    wakes: dict[str, int]
    """For each wanted lane that has other records, the earliest wake time among those, whatever `control` was."""


class Committed(Struct, gc=False):
    """The answer to `commit`."""

    now: int
    conflicts: dict[RecordId, Record | None]
    """The current record, or None where there is none, for each change that was not applied."""
    is_full: bool = False
    """The store is out of room, and took the commit all the same. Workers then prune its history early."""


class Lanes(Struct, gc=False):
    """The answer to `lanes`."""

    now: int
    control: str
    """The version of the `CONTROL` record."""
    wakes: dict[str, int]
    """The earliest wake time, `NEVER` included, of every lane that has a record."""


class HistoryQuery(Struct, kw_only=True, frozen=True):
    """Which history rows to read. A filter left as None matches every row."""

    job: str | None = None
    key: str | None = None
    """Given only with `job`."""
    tick: int | None = None
    """Given only with `key`."""
    statuses: Sequence[str] | None = None
    since: int | None = None
    """Rows with `at >= since`."""
    before: tuple[int, int] | None = None
    """Rows with `(at, seq) < before`."""
    limit: int = 100


class Pruned(Struct, gc=False):
    """The answer to `prune`."""

    count: int
    newest: int
    """The latest `at` among the deleted rows, or 0."""


class Hints(Protocol):
    """A subscription to the wake times that commits write. It may drop or repeat any of them."""

    def wait(self, timeout: float) -> dict[str, int] | None:
        """Wait up to `timeout` seconds, and return the earliest wake time written to each lane.

        Empty means that nothing came. None means that something was written, without saying what. Once the
        connection is lost it raises `StoreUnavailable`, and the caller subscribes again.
        """

    def close(self) -> None:
        """Give up the subscription's connection."""


class Store(ABC):
    """Where schedules and history live. Subclass it to keep them somewhere new.

    Methods block, for a bounded time, and are called from many threads. Constructing a store does no I/O: the
    first call connects and sets up. A forked child uses connections of its own. Every method raises
    `StoreUnavailable` when the same call may work later, and another `StoreError` when a person is needed;
    the caller does the retrying. Namespaces share nothing. Names and keys are any text without NUL, compared
    exactly, and ordered by code point.

    No call may cost more because of records that it does not touch, unless it says so.
    """

    @abstractmethod
    def now(self) -> int:
        """Return the store's time, by asking the store."""

    @abstractmethod
    def claim(
        self, namespace: str, op: str, wants: Sequence[Want], lease: int, control: str, *, replay: bool = False
    ) -> Claimed:
        """Lease the records that have woken in each lane, earliest first, up to its limit.

        If the `CONTROL` record's version is not `control`, claim nothing new. Otherwise each claimed record gets
        `version = op`, `lease_until = now + lease` and `token = max(token + 1, now in microseconds)`; one that
        was not leased also gets `claimed_at = now` and its lane's mark. No two claims get the same record. A token may
        be higher than that, and must be if a record of the same job and key once had as high a one.

        `replay` says that this `op` was sent before and no answer came. If any record is still leased by that
        claim, return exactly those records, with `lease_until = now + lease` and nothing else changed, whatever
        `control` is and even if they were edited since.
        """

    @abstractmethod
    def commit(self, namespace: str, op: str, changes: Sequence[Change], *, replay: bool = False) -> Committed:
        """Apply each change whose record has the expected version, and return that record `version = op`.

        Changes name different records, and one's conflict does not stop another. A record that is written
        without a lease and is due within `HINT_HORIZON` is hinted to subscribers.

        `replay` says that this `op` was sent before and no answer came. Within `REPLAY_WINDOW`, what it applied
        is not applied again and is no conflict, even if the record has been changed or deleted since. What
        was a conflict may be tried again.
        """

    @abstractmethod
    def renew(self, namespace: str, leases: Sequence[tuple[str, str, int]], lease: int) -> list[RecordId]:
        """Set `lease_until = now + lease` on each (job, key, token) still leased by that token; return the others."""

    @abstractmethod
    def lanes(self, namespace: str) -> Lanes:
        """Return every lane's earliest wake time. The cost grows with the number of lanes."""

    @abstractmethod
    def read(self, namespace: str, ids: Sequence[RecordId]) -> list[Record]:
        """Return those of these records that exist, in any order."""

    @abstractmethod
    def scan(self, namespace: str, job: str, *, prefix: str = "", after: str | None = None, limit: int) -> list[Record]:
        """Return a job's records whose keys start with `prefix` and sort after `after`, in key order."""

    @abstractmethod
    def held(self, namespace: str, *, job: str | None = None, limit: int) -> list[Record]:
        """Return leased records, those with expired leases too, in any order. The cost grows with all of them."""

    @abstractmethod
    def peek(self, namespace: str, lanes: Sequence[str], limit: int) -> list[Record]:
        """Return up to `limit` records of each lane, earliest wake time first within a lane."""

    @abstractmethod
    def count(self, namespace: str, lanes: dict[str, int], limit: int) -> dict[str, int]:
        """Count, up to `limit`, each lane's records that wake at or before the time given for it. None counts 0."""

    @abstractmethod
    def history(self, namespace: str, query: HistoryQuery) -> list[Row]:
        """Return the matching rows, newest first."""

    @abstractmethod
    def latest(self, namespace: str, jobs: Sequence[str], statuses: Sequence[str], limit: int) -> list[Row]:
        """Return each job's newest `limit` rows that have one of these statuses, newest first within a job."""

    @abstractmethod
    def prune(self, namespace: str, job: str, status: str, *, keep: int, before: int, limit: int) -> Pruned:
        """Delete up to `limit` of a job's rows of this status, oldest first.

        A row goes if it is not among the newest `keep`, or if its `at` is earlier than `before`.
        """

    @abstractmethod
    def purge(self, namespace: str, job: str | None, limit: int) -> int:
        """Delete about `limit` records and rows of a job, or of all jobs. Return how many: 0 once none is left."""

    def delete_rows(self, namespace: str, job: str, status: str, rows: Sequence[tuple[int, int]]) -> None:
        """Delete those of a job's rows of this status that have these `(at, seq)`.

        Without it, pruning can only delete a job's oldest rows, so a busy key pushes out the others' history.
        """
        raise NotImplementedError

    def secure(self, namespace: str, leases: Sequence[tuple[str, str, int]], lease: int) -> bool:
        """Wait until these leases, given as to `renew`, would outlast a failover. Return False if they may not.

        It is called before at-most-once runs start.
        """
        return True

    def subscribe(self, namespace: str) -> Hints | None:
        """Start listening for hints, or return None if this store has none."""
        return None

    def inspect(self) -> list[str]:
        """Return a sentence for each thing that puts stored data at risk. Workers ask at start, and now and then."""
        return []

    def opener(self) -> "Callable[[], Store] | None":
        """Return something that can be pickled, and that opens this store in another process; or None.

        A worker's helper process uses it to renew leases while a handler holds the GIL.
        """
        return None

    @abstractmethod
    def close(self) -> None:
        """Close the connections that this store opened. A later call opens new ones."""
