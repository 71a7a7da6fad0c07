"""A store in this process's memory, for tests and for apps with a single process."""

from __future__ import annotations

import heapq
import threading
import time
from collections import OrderedDict, defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import islice, takewhile

from msgspec.structs import replace
from sortedcontainers import SortedList

from tickonce.stores.contract import (
    ABSENT,
    CONTROL,
    REPLAY_WINDOW,
    Change,
    Claimed,
    Committed,
    Hints,
    HistoryQuery,
    Lanes,
    Pruned,
    Record,
    RecordId,
    Row,
    Store,
    Want,
)
from tickonce.stores.support import END_OF_HISTORY, after_fork, hints_for, merge_hints


class MemoryStore(Store):
    """Keeps everything in this process: schedulers share it only by being given the same object.

    `clock` gives the time in integer milliseconds since the epoch, for tests that move time by hand.
    """

    def __init__(self, clock: Callable[[], int] | None = None) -> None:
        self._clock = clock or (lambda: time.time_ns() // 1_000_000)
        self._spaces: defaultdict[str, _Namespace] = defaultdict(_Namespace)
        self._last_token = 0
        self._renew_lock()
        after_fork(self, MemoryStore._renew_lock)

    def __repr__(self) -> str:
        return "memory://"

    def now(self) -> int:
        return self._clock()

    def claim(
        self, namespace: str, op: str, wants: Sequence[Want], lease: int, control: str, *, replay: bool = False
    ) -> Claimed:
        with self._lock:
            space, now = self._spaces[namespace], self._clock()
            current = space.version(CONTROL)
            records = [space.records[id_] for id_, holder in space.holders.items() if holder == op] if replay else []
            if not records and current == control:
                # One counter for the store, so that tokens grow across a deletion while the clock stands still.
                self._last_token = max(self._last_token + 1, now * 1000)
                for want in wants:
                    records += space.take(want, op, now, self._last_token)
            for record in records:
                space.dequeue(record)
            wakes = {want.lane: space.lanes[want.lane][0][0] for want in wants if want.lane in space.lanes}
            for record in records:
                record.lease_until = now + lease
                space.enqueue(record)
            return Claimed(now, current, _copies(records), wakes)

    def commit(self, namespace: str, op: str, changes: Sequence[Change], *, replay: bool = False) -> Committed:
        with self._lock:
            space, now = self._spaces[namespace], self._clock()
            if replay and op in space.commits:
                refused = space.commits[op][1]
                changes = [change for change in changes if (change.job, change.key) in refused]
            conflicts: dict[RecordId, Record | None] = {}
            applied = []
            for change in changes:
                id_ = change.job, change.key
                record = space.records.get(id_)
                if space.version(id_) == change.expect and (record or change.body is not None):
                    applied.append(change)
                else:
                    conflicts[id_] = replace(record) if record else None
            space.apply(applied, op)
            space.remember(op, now, set(conflicts))
            if space.subscribers and (hints := hints_for(applied, now)):
                for subscriber in space.subscribers:
                    subscriber.send(hints)
            return Committed(now, conflicts)

    def renew(self, namespace: str, leases: Sequence[tuple[str, str, int]], lease: int) -> list[RecordId]:
        with self._lock:
            space, now = self._spaces[namespace], self._clock()
            lost = []
            for job, key, token in leases:
                if (job, key) in space.holders and (record := space.records[job, key]).token == token:
                    space.dequeue(record)
                    record.lease_until = now + lease
                    space.enqueue(record)
                else:
                    lost.append((job, key))
            return lost

    def lanes(self, namespace: str) -> Lanes:
        with self._lock:
            space = self._spaces[namespace]
            wakes = {lane: queue[0][0] for lane, queue in space.lanes.items()}
            return Lanes(self._clock(), space.version(CONTROL), wakes)

    def read(self, namespace: str, ids: Sequence[RecordId]) -> list[Record]:
        with self._lock:
            records = self._spaces[namespace].records
            return _copies(records[id_] for id_ in dict.fromkeys(ids) if id_ in records)

    def scan(self, namespace: str, job: str, *, prefix: str = "", after: str | None = None, limit: int) -> list[Record]:
        with self._lock:
            space = self._spaces[namespace]
            onward = space.ids.irange((job, prefix if after is None else max(prefix, after + "\0")))
            ids = takewhile(lambda id_: id_[0] == job and id_[1].startswith(prefix), onward)
            return _copies(space.records[id_] for id_ in islice(ids, limit))

    def held(self, namespace: str, *, job: str | None = None, limit: int) -> list[Record]:
        with self._lock:
            space = self._spaces[namespace]
            return _copies(islice((space.records[id_] for id_ in space.holders if job in (None, id_[0])), limit))

    def peek(self, namespace: str, lanes: Sequence[str], limit: int) -> list[Record]:
        with self._lock:
            space = self._spaces[namespace]
            return _copies(space.records[id_] for lane in lanes for _, id_ in islice(space.lanes.get(lane, ()), limit))

    def count(self, namespace: str, lanes: dict[str, int], limit: int) -> dict[str, int]:
        with self._lock:
            space = self._spaces[namespace]
            return {lane: len(space.woken(lane, until, limit)) for lane, until in lanes.items()}

    def history(self, namespace: str, query: HistoryQuery) -> list[Row]:
        with self._lock:
            space = self._spaces[namespace]
            rows = space.newest(space.rows if query.job is None else [query.job], query.statuses, query.before)
            recent = takewhile(lambda row: query.since is None or row.at >= query.since, rows)
            matching = (row for row in recent if query.key in (None, row.key) and query.tick in (None, row.tick))
            return [replace(row) for row in islice(matching, query.limit)]

    def latest(self, namespace: str, jobs: Sequence[str], statuses: Sequence[str], limit: int) -> list[Row]:
        with self._lock:
            space = self._spaces[namespace]
            return [replace(row) for job in jobs for row in islice(space.newest([job], statuses, None), limit)]

    def prune(self, namespace: str, job: str, status: str, *, keep: int, before: int, limit: int) -> Pruned:
        with self._lock:
            rows = self._spaces[namespace].rows.get(job, {}).get(status, SortedList())
            count = newest = 0
            while rows and count < limit and (len(rows) > keep or rows[0][0] < before):
                newest = rows[0][0]
                del rows[0]
                count += 1
            return Pruned(count, newest)

    def delete_rows(self, namespace: str, job: str, status: str, rows: Sequence[tuple[int, int]]) -> None:
        with self._lock:
            series = self._spaces[namespace].rows.get(job, {}).get(status, SortedList())
            for at, seq in rows:
                del series[series.bisect_left((at, seq)) : series.bisect_left((at, seq + 1))]  # type: ignore[arg-type]

    def purge(self, namespace: str, job: str | None, limit: int) -> int:
        with self._lock:
            space = self._spaces[namespace]
            ids = takewhile(lambda id_: job in (None, id_[0]), space.ids.irange((job or "", "")))
            doomed = list(islice(ids, limit))
            for id_ in doomed:
                space.delete(id_)
            count = len(doomed)
            for statuses in space.rows.values() if job is None else [space.rows.get(job, {})]:
                for rows in statuses.values():
                    while rows and count < limit:
                        del rows[0]
                        count += 1
            return count

    def subscribe(self, namespace: str) -> Hints:
        with self._lock:
            return _Subscriber(self._spaces[namespace].subscribers, self._lock)

    def close(self) -> None:
        """Do nothing: there are no connections, and the data stays."""

    def _renew_lock(self) -> None:
        self._lock = threading.Lock()


class _Namespace:
    """One namespace's data and its indexes. The caller holds the store's lock."""

    def __init__(self) -> None:
        self.records: dict[RecordId, Record] = {}
        self.ids: SortedList[RecordId] = SortedList()
        self.lanes: dict[str, SortedList[tuple[int, RecordId]]] = {}
        self.holders: dict[RecordId, str] = {}  # the op of each held record's claim, in the order of claiming
        self.rows: dict[str, dict[str, SortedList[tuple[int, int, Row]]]] = {}  # by job, then status
        self.commits: OrderedDict[str, tuple[int, set[RecordId]]] = OrderedDict()  # when, and what it refused
        self.subscribers: set[_Subscriber] = set()

    def version(self, id_: RecordId) -> str:
        record = self.records.get(id_)
        return record.version if record else ABSENT

    def enqueue(self, record: Record) -> None:
        if record.lane not in self.lanes:
            self.lanes[record.lane] = SortedList()
        self.lanes[record.lane].add(_place(record))

    def dequeue(self, record: Record) -> None:
        queue = self.lanes[record.lane]
        queue.remove(_place(record))
        if not queue:
            del self.lanes[record.lane]

    def woken(self, lane: str, until: int, limit: int) -> list[Record]:
        places = takewhile(lambda place: place[0] <= until, self.lanes.get(lane, ()))
        return [self.records[id_] for _, id_ in islice(places, limit)]

    def take(self, want: Want, op: str, now: int, token: int) -> list[Record]:
        records = self.woken(want.lane, now, want.limit)
        for record in records:
            if self.holders.pop((record.job, record.key), None) is None:
                record.claimed_at, record.mark = now, want.mark
            self.holders[record.job, record.key] = op
            record.version, record.token = op, token
        return records

    def apply(self, changes: Sequence[Change], op: str) -> None:
        for change in changes:
            self.write(change, op)
            for row in change.rows:
                statuses = self.rows.setdefault(row.job, {})
                if row.status not in statuses:
                    statuses[row.status] = SortedList()
                statuses[row.status].add((row.at, row.seq, replace(row)))
        for change in changes:
            for child in change.spawn:
                if (child.job, child.key) not in self.records:
                    self.write(child, op)

    def write(self, change: Change, op: str) -> None:
        id_ = change.job, change.key
        if change.body is None:
            self.delete(id_)
            return
        if record := self.records.get(id_):
            self.dequeue(record)
            record.version, record.lane, record.due_at, record.body = op, change.lane, change.due_at, change.body
            if change.release:
                record.lease_until, record.claimed_at, record.mark = 0, 0, ""
                self.holders.pop(id_, None)
        else:
            record = self.records[id_] = Record(*id_, op, change.lane, change.due_at, change.body)
            self.ids.add(id_)
        self.enqueue(record)

    def delete(self, id_: RecordId) -> None:
        self.dequeue(self.records.pop(id_))
        self.ids.remove(id_)
        self.holders.pop(id_, None)

    def remember(self, op: str, now: int, refused: set[RecordId]) -> None:
        self.commits[op] = now, refused
        self.commits.move_to_end(op)
        while next(iter(self.commits.values()))[0] < now - REPLAY_WINDOW:
            self.commits.popitem(last=False)

    def newest(
        self, jobs: Iterable[str], statuses: Sequence[str] | None, before: tuple[int, int] | None
    ) -> Iterator[Row]:
        streams = [
            rows.irange(None, before or END_OF_HISTORY, reverse=True)  # type: ignore[arg-type]  # (at, seq) sorts just before its row
            for job in jobs
            for status, rows in self.rows.get(job, {}).items()
            if statuses is None or status in statuses
        ]
        return (row for _, _, row in heapq.merge(*streams, reverse=True))


class _Subscriber:
    def __init__(self, subscribers: set[_Subscriber], lock: threading.Lock) -> None:
        self._subscribers = subscribers
        self._changed = threading.Condition(lock)
        self._pending: dict[str, int] = {}
        subscribers.add(self)

    def send(self, hints: dict[str, int]) -> None:
        merge_hints(self._pending, hints)
        self._changed.notify()

    def wait(self, timeout: float) -> dict[str, int]:
        with self._changed:
            self._changed.wait_for(lambda: self._pending or self not in self._subscribers, timeout)
            hints, self._pending = self._pending, {}
            return hints

    def close(self) -> None:
        with self._changed:
            self._subscribers.discard(self)
            self._changed.notify()


def _place(record: Record) -> tuple[int, RecordId]:
    return record.lease_until or record.due_at, (record.job, record.key)


def _copies(records: Iterable[Record]) -> list[Record]:
    return [replace(record) for record in records]
