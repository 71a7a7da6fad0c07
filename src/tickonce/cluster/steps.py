"""The reads and writes around `policy.steps`."""

from bisect import insort
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from itertools import islice
from typing import Final, NamedTuple

from tickonce.cluster import directory
from tickonce.cluster.locks import AroundLocks
from tickonce.cluster.namespace import MAX_RACES, Namespace, erase, note
from tickonce.errors import StoreError
from tickonce.policy import steps
from tickonce.policy.deploys import STEPS
from tickonce.policy.draft import Draft, decode
from tickonce.policy.formats import Schedule
from tickonce.policy.names import LETTER, lane_name, schedule_key
from tickonce.policy.starts import open_record
from tickonce.stores.contract import NEVER, Change, Record, RecordId

FEW_SCHEDULES: Final = 3
"""The letters of more schedules than this are looked for in their lanes, with one call in place of one for each."""


class Delivery(NamedTuple):
    received: list[Record]
    """Letters that may now be deleted."""
    held_up: list[Record]
    """Letters whose schedules are locked."""
    written: list[Change]
    """To their schedules."""


def deliver(namespace: Namespace, letters: Sequence[RecordId]) -> Delivery:
    pending: defaultdict[RecordId, list[RecordId]] = defaultdict(list)
    for job, key in sorted(letters):
        pending[job, schedule_key(key)].append((job, key))
    writer, delivery = AroundLocks(namespace), Delivery([], [], [])
    for _ in range(MAX_RACES):
        # The schedules are read first, so a letter that is delivered and deleted meanwhile makes their writes fail.
        records, now = namespace.read(list(pending)), namespace.now()
        drafts = {id_: open_record(records[id_]) if id_ in records else Draft(*id_, Schedule()) for id_ in pending}
        for letter in _left_behind(namespace, {id_: pending[id_] for id_ in drafts if _has_room(drafts[id_])}):
            insort(pending[letter.job, schedule_key(letter.key)], (letter.job, letter.key))
        known = [(each.job, key) for each in drafts.values() for key in _received(each)]
        stored = namespace.read([*known, *(letter for own in pending.values() for letter in own)])
        for id_, draft in drafts.items():
            existing = {key for key in _received(draft) if (draft.job, key) in stored}
            steps.deliver(draft, [decode(stored[letter]) for letter in pending[id_] if letter in stored], existing)
        changes = [change for draft in drafts.values() if (change := draft.change(now)).body is not None]
        raced = writer.commit(changes)
        undone = raced.keys() | writer.locked
        delivery.written.extend(change for change in changes if (change.job, change.key) not in undone)
        done = (draft for id_, draft in drafts.items() if id_ not in undone)
        delivery.received.extend(stored[draft.job, key] for draft in done for key in _received(draft))
        held_up = (letter for id_ in pending.keys() & writer.locked for letter in pending[id_])
        delivery.held_up.extend(stored[letter] for letter in held_up if letter in stored)
        if not (pending := defaultdict(list, {id_: pending[id_] for id_ in raced})):
            return delivery
    raise StoreError(f"Other writers changed {next(iter(pending))} {MAX_RACES} times in a row.")


def _left_behind(namespace: Namespace, pending: Mapping[RecordId, list[RecordId]]) -> list[Record]:
    """Return the letters that come before these. Their workers are slow or dead, and steps must keep their order."""
    found: Iterable[Record] = (
        letter for job, key in pending for letter in namespace.scan(job, prefix=key + LETTER, batch=steps.MOST_WAITING)
    )
    if len(pending) > FEW_SCHEDULES:
        jobs, limit = {job for job, _ in pending}, 4 * sum(map(len, pending.values())) + 50
        lanes = [lane_name(job, "", True, True, is_large) for job in jobs for is_large in (False, True)]
        heads = namespace.ask(namespace.store.peek, lanes, limit)
        counts = Counter(record.lane for record in heads if record.due_at < NEVER)
        if limit not in counts.values():
            found = (record for record in heads if LETTER in record.key)

    def is_earlier(letter: Record) -> bool:
        own = pending.get((letter.job, schedule_key(letter.key)))
        return own is not None and letter.key < own[-1][1] and (letter.job, letter.key) not in own

    return list(filter(is_earlier, found))


def _has_room(draft: Draft) -> bool:
    return draft.schedule.steps is None or not draft.schedule.steps.has_letters


def _received(draft: Draft) -> tuple[str, ...]:
    return draft.schedule.steps.received if draft.schedule.steps else ()


def tend(namespace: Namespace, drafts: Sequence[Draft]) -> None:
    """For claimed records with nothing to start: deliver letters, and have schedules fetch those that waited."""
    with_steps = [(draft, draft.schedule.steps) for draft in drafts if draft.schedule.steps is not None]
    if letters := [draft for draft, _ in with_steps if draft.is_letter]:
        delivery = deliver(namespace, [draft.record_id for draft in letters])
        received, held_up = ({(each.job, each.key) for each in own} for own in (delivery.received, delivery.held_up))
        for letter in letters:
            if letter.record_id not in held_up:  # or else it wakes again
                steps.settle_letter(letter, was_received=letter.record_id in received)
    schedules = [(draft, own) for draft, own in with_steps if not draft.is_letter]
    namespace.rewrite({(draft.job, key): erase for draft, own in schedules for key in own.received})
    for draft, own in schedules:
        own.received = ()
        if own.has_letters and not own.waiting:
            waited = namespace.scan(draft.job, prefix=draft.key + LETTER, batch=steps.MOST_WAITING)
            steps.refill(draft, [decode(record) for record in islice(waited, steps.MOST_WAITING)])


def parents(record: Record | None) -> dict[str, str]:
    return directory.readable(record, dict[str, str]) or {}


def stored_parents(namespace: Namespace) -> dict[str, str]:
    return parents(namespace.read([STEPS]).get(STEPS))


def set_parents(namespace: Namespace, wanted: Mapping[str, str | None]) -> list[list[str]]:
    """Store which job each of these runs after, if any. Returns the cycles that it has refused."""
    cycles: list[list[str]] = []

    def write(record: Record | None, now: int) -> Change | None:
        stored = parents(record)
        cycles[:] = filter(None, (steps.cycle_through(job, {**stored, **wanted}) for job in wanted))
        merged = {**stored, **wanted, **{cycle[0]: None for cycle in cycles}}
        known = {job: parent for job, parent in merged.items() if parent is not None}
        return None if known == stored else note(STEPS, record, known)

    if namespace.rewrite({STEPS: write}):
        directory.alert_workers(namespace)  # no claim gets anything until its worker has read this
    return cycles
