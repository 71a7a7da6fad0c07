"""Who stepped in, and how. Entries are history rows, so each is written in one step with its edit."""

import os
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from functools import cache
from typing import Final, Self, get_args
from zlib import crc32

from msgspec import json

from tickonce.cluster import reads
from tickonce.cluster.namespace import BATCH_RECORDS, Namespace
from tickonce.errors import UnreadableRecord
from tickonce.policy.deploys import AUDIT
from tickonce.policy.formats import Action, AuditBody
from tickonce.policy.pauses import is_paused
from tickonce.stores.contract import Change, HistoryQuery, Record, RecordId, Row
from tickonce.values.checks import check_text

KEPT: Final = 10_000
"""Entries of each action, so that an app's triggers do not push out the pauses."""

MOST_KEYS: Final = 5000

FOUND_NOTHING: Final = "unscheduled, though it had no schedule"

_actor: Final[ContextVar[str | None]] = ContextVar("actor", default=None)


@contextmanager
def acting_as(name: str) -> Iterator[None]:
    """Have the audit trail name this person or program for the controls that are used within the block."""
    token = _actor.set(check_text(name, "The name", 200))
    try:
        yield
    finally:
        _actor.reset(token)


class Audited(Namespace):
    """A namespace that adds an entry to the first write that goes through. An edit that changes nothing gets none."""

    def __init__(
        self, namespace: Namespace, action: Action, job: str | None, key: str | None, detail: str = ""
    ) -> None:
        super().__init__(namespace.store, namespace.name, namespace.clock)
        self.on_write = namespace.on_write
        self._action, self._job = action, job or ""
        self.entry = AuditBody(_actor.get() or _user_at_host(), key, detail)
        self._is_written = False

    def on_keys(self, keys: Collection[str]) -> Self:
        """Note which keys an action in bulk touches, so that it shows in the trail of each."""
        digests = {crc32(key.encode()) for key in keys}
        self.entry.key_digests = tuple(digests) if len(digests) <= MOST_KEYS else ()
        self.entry.prefix = os.path.commonprefix(list(keys))  # noqa: RUF071 (these are no paths)
        return self

    def commit(self, changes: Sequence[Change]) -> dict[RecordId, Record | None]:
        if self._is_written or not changes:
            return super().commit(changes)
        first = changes[0]
        first.rows = (*first.rows, as_row(self._action, self._job, self.entry, self.now()))
        conflicts = super().commit(changes)
        self._is_written = (first.job, first.key) not in conflicts
        return conflicts

    def write_now(self) -> None:
        """Write the entry, unless an edit has carried it."""
        if not self._is_written:
            self.edit_control(lambda control, now: True)


def as_row(action: Action, job: str, entry: AuditBody, now: int) -> Row:
    return Row(AUDIT, job, action, now, 0, now, json.encode(entry).decode())


def note_absent_key(namespace: Namespace, job: str, key: str) -> None:
    """Call this when `unschedule` finds nothing. A paused job may be waiting for a rename, which must drop that key."""
    with suppress(UnreadableRecord):
        if is_paused(namespace.control()[0].jobs.get(job, ())):
            Audited(namespace, "remove", job, key, FOUND_NOTHING).write_now()


def has_entry(namespace: Namespace, action: Action, job: str, since: int) -> bool:
    query = HistoryQuery(job=AUDIT, statuses=[action], since=since, limit=BATCH_RECORDS)
    return any(row.key == job for row in reads.rows(namespace, query))


def prune(namespace: Namespace) -> None:
    for action in get_args(Action) if namespace.ask(namespace.store.history, HistoryQuery(job=AUDIT, limit=1)) else ():
        while namespace.ask(namespace.store.prune, AUDIT, action, keep=KEPT, before=0, limit=BATCH_RECORDS).count:
            pass


@cache
def _user_at_host() -> str:
    import getpass
    import socket

    try:
        user = os.environ.get("SUDO_USER") or getpass.getuser()
    except (KeyError, OSError):  # a container's user often has no name
        user = "unknown"
    return f"{user}@{socket.gethostname()}"
