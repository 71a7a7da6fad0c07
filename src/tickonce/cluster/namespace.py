"""One namespace of a store: calls that survive a lost reply, and edits that survive a race."""

import os
import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack
from functools import cache, partial
from itertools import chain, count
from json import dumps
from operator import attrgetter
from threading import RLock
from typing import Concatenate, Final, ParamSpec, TypeVar
from weakref import WeakValueDictionary

from msgspec import json

from tickonce.cluster.clock import Clock, Reading
from tickonce.errors import StoreError, StoreUnavailable, UnreadableRecord
from tickonce.policy import codec, deploys, pauses
from tickonce.policy.draft import Draft, new_draft, unreadable
from tickonce.policy.formats import Control
from tickonce.policy.records import Runnable
from tickonce.policy.starts import open_record
from tickonce.stores.contract import (
    ABSENT,
    CONTROL,
    NEVER,
    REPLAY_WINDOW,
    Change,
    Committed,
    Lanes,
    Record,
    RecordId,
    Row,
    Store,
)
from tickonce.stores.support import caller, in_batches
from tickonce.values.payloads import UNDECODABLE
from tickonce.values.threads import side_by_side

Answer = TypeVar("Answer")
Body = TypeVar("Body")
Params = ParamSpec("Params")

Edit = Callable[[Draft, int], object]
"""Changes a draft, given the store's time, and says whether it did. It runs again if another writer got there first."""

Rewrite = Callable[[Record | None, int], Change | None]
Patience = Callable[[Exception, int], bool]
"""Given an error and how many came before it, waits and says whether to try again."""

BATCH_RECORDS: Final = 1000
BATCH_BYTES: Final = 4_000_000
CLIENT_PATIENCE: Final = 2.0
MAX_RACES: Final = 200

PASSING: Final = (StoreUnavailable, OSError)
"""Errors that say nothing about what was sent. Any other is a refusal, which the same call would meet again."""

_contended: "WeakValueDictionary[tuple[object, ...], RLock]" = WeakValueDictionary()


def new_op() -> str:
    return os.urandom(8).hex()


class Namespace:
    """Everything above the store contract reaches the store through here."""

    def __init__(self, store: Store, name: str, clock: Clock | None = None) -> None:
        self.store = store
        self.name = name
        self.clock = clock or Clock()
        self.is_full = False
        """What the store said in its answer to the last commit."""
        self.on_write: Callable[[Sequence[Change]], None] | None = None
        """Told of the app's commits, for a worker in this process."""

    def call(self, operation: Callable[[bool], Answer], patience: Patience | None = None) -> Answer:
        """Call `operation(replay)` until the store answers or patience runs out."""
        began, failures = self.clock.monotonic(), 0
        while True:
            try:
                return operation(failures > 0)
            except Exception as error:
                if not (patience or partial(_client_patience, self.clock, began))(error, failures):
                    raise
            failures += 1

    def ask(
        self, method: Callable[Concatenate[str, Params], Answer], *args: Params.args, **kwargs: Params.kwargs
    ) -> Answer:
        """Call one of the store's methods on this namespace, again if the store is briefly unavailable."""
        return self.call(lambda _: method(self.name, *args, **kwargs))

    def now(self, *, ask: bool = False) -> int:
        """The store's time, asked for only if no recent answer tells it."""
        if ask or not self.clock.is_fresh:
            self.call(self._ask_time)
        return self.clock.now()

    def reading(self) -> Reading:
        return Reading(self.now(), self.clock.ceiling())

    def _ask_time(self, _: bool) -> None:
        sent = self.clock.monotonic()
        self.clock.observe(self.store.now(), sent)

    def lanes(self) -> Lanes:
        sent = self.clock.monotonic()
        lanes = self.ask(self.store.lanes)
        self.clock.observe(lanes.now, sent)
        return lanes

    def read(self, ids: Sequence[RecordId]) -> dict[RecordId, Record]:
        records = (record for batch in in_batches(ids) for record in self.ask(self.store.read, batch))
        return {(record.job, record.key): record for record in records}

    def get(self, id_: RecordId) -> Record | None:
        return self.read([id_]).get(id_)

    def scan(self, job: str, *, prefix: str = "", after: str | None = None, batch: int = 1000) -> Iterator[Record]:
        """A job's records in key order, read as they are needed."""
        while True:
            records = self.ask(self.store.scan, job, prefix=prefix, after=after, limit=batch)
            yield from records
            if len(records) < batch:
                return
            after, batch = records[-1].key, max(batch, min(8 * batch, 5000))  # a reader that passes over many

    def commit(self, changes: Sequence[Change]) -> dict[RecordId, Record | None]:
        """Write changes, and return the current record of each that lost a race."""
        conflicts: dict[RecordId, Record | None] = {}
        for part in split(changes):
            conflicts |= self.commit_as(new_op(), changes[part])
        return conflicts

    def commit_as(
        self,
        op: str,
        changes: Sequence[Change],
        patience: Patience | None = None,
        send: Callable[..., Committed] | None = None,
    ) -> dict[RecordId, Record | None]:
        """The same in one call to the store. `op` becomes the version of each record that is written."""
        number_rows(changes)

        def commit(replay: bool) -> dict[RecordId, Record | None]:
            sent = self.clock.monotonic()
            committed = (send or self.store.commit)(self.name, op, changes, replay=replay)
            if not replay:
                self.clock.observe(committed.now, sent)
            self.is_full = committed.is_full
            return committed.conflicts

        try:
            conflicts = self.call(commit, patience)
        except Exception as error:
            if isinstance(error, PASSING) or not _escape_to_ascii(changes):
                raise
            conflicts = self.call(lambda _: commit(True), patience)
        if caller.get() == "app" and (tell := self.on_write) is not None:
            tell(changes)
        # After a long outage the store has forgotten the op, but a record that bears it is still our own write.
        return conflicts and {id_: each for id_, each in conflicts.items() if each is None or each.version != op}

    def ask_if_full(self) -> bool:
        """Ask again, if the store was out of room. A change that cannot apply gets its answer as well as any."""
        if self.is_full:
            self.commit([Change(*CONTROL, "?", None)])
        return self.is_full

    def rewrite(
        self, rewrites: Mapping[RecordId, Rewrite], known: Mapping[RecordId, Record | None] | None = None
    ) -> set[RecordId]:
        """Commit what each function makes of its record, and return the records that changed.

        `known` saves the read: records missing from it are taken to be absent, and a wrong guess costs one more commit.
        """
        if not rewrites:
            return set()
        records = self.read(list(rewrites)) if known is None else known
        changed: set[RecordId] = set()
        pending: Iterable[RecordId] = rewrites
        with ExitStack() as turn:
            for lost in range(MAX_RACES):
                now = self.now()
                changes = [change for id_ in pending if (change := rewrites[id_](records.get(id_), now)) is not None]
                pending = records = self.commit(changes)
                changed.update(id_ for change in changes if (id_ := (change.job, change.key)) not in records)
                if not records:
                    return changed
                # Each race has one winner, so threads that all edit one record would lose quadratically many.
                if not lost and len(rewrites) == 1 and caller.get() != "worker":
                    lock = _contended.setdefault((os.getpid(), self.name, *records), RLock())
                    if lock.acquire(timeout=CLIENT_PATIENCE * 5):
                        turn.callback(lock.release)
        raise lost_every_race(next(iter(records)))

    def edit(self, job: str, key: str, edit: Edit) -> bool:
        """Apply an edit to one schedule, and say whether it changed."""
        return bool(self.rewrite({(job, key): editing(job, key, edit)}))

    def control(self) -> tuple[Control, str]:
        """The pauses of whole jobs, and the version of the record that holds them."""
        control, version = read_control(self.get(CONTROL))
        return pauses.lapsed_control(control, self.now()) if pauses.next_lapse(control) < NEVER else control, version

    def edit_control(self, edit: Callable[[Control, int], bool], *, replace_unreadable: bool = False) -> bool:
        """Change the control record, which makes every worker look again at its pauses and its runs."""

        def rewrite(record: Record | None, now: int) -> Change | None:
            try:
                control = pauses.lapsed_control(read_control(record)[0], now)
            except UnreadableRecord:
                if not replace_unreadable:
                    raise
                control = Control()
            # Stores hint only writes that are due soon, so this one is due at once. Nothing claims its lane.
            return overwrite(CONTROL, record, codec.stored_control(control), due_at=0) if edit(control, now) else None

        return bool(self.rewrite({CONTROL: rewrite}))


def lost_every_race(id_: RecordId) -> StoreError:
    return StoreError(f"Other writers changed {id_} {MAX_RACES} times in a row. Try again.")


def _client_patience(clock: Clock, began: float, error: Exception, failures: int) -> bool:
    # A first try that timed out is still replayed, unless the store may have forgotten its op by now.
    limit = CLIENT_PATIENCE if failures else REPLAY_WINDOW / 2000
    if not isinstance(error, StoreUnavailable) or clock.monotonic() - began > limit:
        return False
    clock.sleep(min(0.1 * failures, 0.5))
    return True


def isolating(
    call: Callable[[Sequence[Body]], Answer], items: Sequence[Body]
) -> Iterator[tuple[Sequence[Body], Answer | Exception]]:
    """Call with all items, or with halves after a refusal. Yields parts with answers, and single items with errors."""
    try:
        answer = call(items)
    except PASSING:
        raise
    except Exception as error:
        if len(items) < 2:
            yield items, error
            return
    else:
        yield items, answer
        return
    yield from isolating(call, items[: len(items) // 2])
    yield from isolating(call, items[len(items) // 2 :])


def _escape_to_ascii(changes: Sequence[Change]) -> bool:
    """A database in LATIN1 refuses most characters, but bodies are JSON, which can spell them all in ASCII."""
    found = False
    for change in changes:
        writes: tuple[Change | Row, ...] = (change, *change.spawn, *change.rows)
        for write in writes:
            if write.body is not None and not write.body.isascii():
                write.body, found = re.sub(r"[^\x00-\x7f]+", lambda text: dumps(text[0])[1:-1], write.body), True
    return found


def split(changes: Sequence[Change]) -> Iterator[slice]:
    """Divide changes into parts that are small enough for one commit."""
    first = 0
    while first < len(changes):
        end = min(first + BATCH_RECORDS, len(changes))
        while end - first > 1 and _size(changes[first:end]) > BATCH_BYTES:
            end = (first + end) // 2
        yield slice(first, end)
        first = end


def _size(changes: Sequence[Change]) -> int:
    writes = chain(changes, chain.from_iterable(map(attrgetter("rows"), changes)))
    return sum(map(len, filter(None, map(attrgetter("body"), writes))))


def number_rows(changes: Sequence[Change]) -> None:
    """Give history rows that have none numbers that keep their order."""
    numbers = _row_numbers(os.getpid())
    for row in chain.from_iterable(map(attrgetter("rows"), changes)):
        row.seq = row.seq or next(numbers)


@cache
def _row_numbers(pid: int) -> Iterator[int]:
    return count(int.from_bytes(os.urandom(6)) << 4)  # a random start keeps processes' numbers apart


def editing(job: str, key: str, edit: Edit) -> Rewrite:
    """Turn an edit of a schedule into a rewrite of its record."""
    return partial(edited, job, key, edit)


def edited(job: str, key: str, edit: Edit, record: Record | None, now: int) -> Change | None:
    draft = new_draft(job, key) if record is None else open_record(record)
    if isinstance(draft.body, Runnable) and draft.body.pauses:
        draft.body.pauses = pauses.lapsed(draft.body.pauses, now)
    if not edit(draft, now):
        return None
    change = draft.change(now)
    return None if record is None and change.body is None else change


def overwrite(id_: RecordId, record: Record | None, body: object, *, due_at: int = NEVER) -> Change:
    """Write a bookkeeping record over what was read of it."""
    return Change(
        *id_, record.version if record else ABSENT, json.encode(body).decode(), deploys.lane_of(id_[0]), due_at
    )


def erase(record: Record | None, now: int = 0) -> Change | None:
    """A rewrite that deletes its record."""
    return None if record is None else Change(record.job, record.key, record.version, None)


def read_body(record: Record, kind: type[Body]) -> Body:
    try:
        return json.decode(record.body, type=kind)
    except UNDECODABLE as error:
        raise unreadable(record, error) from error


def read_control(record: Record | None) -> tuple[Control, str]:
    try:
        return (Control(), ABSENT) if record is None else (codec.read_control(record.body), record.version)
    except UNDECODABLE as error:
        raise UnreadableRecord(
            f"The stored pauses cannot be read: {error}. No job runs until they can. Upgrade tickonce if a newer "
            "release wrote them; otherwise replace them with `tickonce pause --all`, and resume."
        ) from error


def in_parallel(work: Callable[[Sequence[Body]], Answer], items: Sequence[Body]) -> list[Answer]:
    """Prepare one batch while the store is busy with another, which is 1.3x as fast on PostgreSQL and Redis."""
    if len(items) <= BATCH_RECORDS:
        return [work(items)]
    return side_by_side(work, list(in_batches(items)), 3)
