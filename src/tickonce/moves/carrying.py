"""What an export, an import and a rename share."""

import os
from collections.abc import Callable, Collection, Iterable, Iterator
from contextlib import suppress
from typing import Final, TypeVar

from tickonce.cluster import directory
from tickonce.cluster.namespace import Namespace, new_op, overwrite, read_body
from tickonce.errors import InvalidValue, StoreError, UnreadableRecord
from tickonce.policy import edits, outcomes
from tickonce.policy.codec import read_mark
from tickonce.policy.deploys import MOVES
from tickonce.policy.draft import readable_body
from tickonce.policy.formats import NO_STATE, Bookmark, Control
from tickonce.policy.pauses import current
from tickonce.policy.records import Schedule
from tickonce.policy.starts import open_record
from tickonce.stores.contract import ABSENT, Change, Record, Row

Item = TypeVar("Item", bound=Row | Record | Change)

Advance = Callable[[int], object]
"""Is told how many more records and rows are done."""

_BATCH_BYTES: Final = 1_000_000


class Place:
    """A move's bookmark. History rows are written in one step with it, so that going on never repeats one."""

    def __init__(self, namespace: Namespace, name: str) -> None:
        self._namespace, self._id = namespace, (MOVES, name)
        record = namespace.get(self._id)
        self.is_resumed = record is not None
        self._version = record.version if record else ABSENT
        self.bookmark = read_body(record, Bookmark) if record else Bookmark(2**52 + int.from_bytes(os.urandom(6)))

    def save(self, rows: Collection[Row] = ()) -> None:
        for row in rows:
            row.seq = self.bookmark.seq = self.bookmark.seq - 1
        change, op = overwrite(self._id, None, self.bookmark), new_op()
        # Stores index history by job. With many jobs' rows interleaved, SQLite would write each index page many times.
        change.expect, change.rows = self._version, sorted(rows, key=lambda row: row.job)
        if self._namespace.commit_as(op, [change]):
            raise StoreError("Another process is making the same move. Let that one finish.")
        self._version = op

    def forget(self) -> None:
        self._namespace.commit([Change(*self._id, self._version, None)])


def batches(items: Iterable[Item], most: int = 1000) -> Iterator[list[Item]]:
    batch: list[Item] = []
    size = 0
    for item in items:
        batch.append(item)
        size += len(item.key) + len(item.body or "")
        if len(batch) == most or size > _BATCH_BYTES:
            yield batch
            batch, size = [], 0
    if batch:
        yield batch


def without_lease(record: Record, now: int) -> Change:
    """The write that makes a record anew. A lease cannot move, so its run counts as one whose worker has died."""
    if record.lease_until:
        with suppress(UnreadableRecord):
            draft = open_record(record)
            draft.version, draft.releases = ABSENT, True
            if draft.body.running is not None:
                outcomes.recover(draft, read_mark(record.mark).rules, now)
            return draft.change(now)
    return Change(record.job, record.key, ABSENT, record.body, record.lane, record.due_at)


def is_only_declared(record: Record) -> bool:
    """Whether a worker has made a record from its code, and nothing has happened to it since."""
    if not isinstance(schedule := readable_body(record), Schedule):
        return False
    has_past = schedule.watermark or schedule.failure or schedule.queue or schedule.backfills or schedule.pauses
    is_as_declared = bool(schedule.declared) and not edits.is_overridden(schedule)
    return is_as_declared and not (has_past or record.lease_until) and schedule.state == NO_STATE


def refuse_live_workers(namespace: Namespace, jobs: Collection[str], advice: str) -> None:
    beats = directory.live_heartbeats(namespace)
    manifests = directory.manifests(namespace, beats)
    for worker, beat in beats.items():
        for job in manifests[beat.manifest].digests.keys() & jobs if beat.manifest in manifests else ():
            raise InvalidValue(f"Worker {worker} is alive and has job {job!r}. {advice} Nothing was changed.")


def add_pauses(control: Control, brought: Control) -> bool:
    """Where both have pauses, one that is in force stays so, and ticks that were waived stay waived."""
    if brought.everything and not current(control.everything):
        control.everything = brought.everything
    for job, pauses in brought.jobs.items():
        own = control.jobs.get(job, ())
        waived = tuple(pause for pause in pauses if pause.skips_all and pause not in own)
        control.jobs[job] = waived + own if current(own) else pauses
    return True
