"""Edits made inside the app's own transaction.

Editing a schedule's record there would lock it against its worker until the transaction ends. So the app only inserts
a request, and whoever looks next applies it: a worker within moments, or any client before it reads or edits.
"""

import os
from collections.abc import Callable, Sequence
from itertools import islice
from time import monotonic_ns
from typing import Final

from msgspec import json

from tickonce.cluster import directory
from tickonce.cluster.connections import executor_for, require_store
from tickonce.cluster.namespace import Namespace, isolating, new_op, number_rows
from tickonce.errors import InvalidValue, UnreadableRecord
from tickonce.policy import edits
from tickonce.policy.draft import Draft
from tickonce.policy.formats import NO_ARGS, Entry, Request, Schedule
from tickonce.policy.names import SEPARATOR
from tickonce.policy.starts import open_record
from tickonce.stores.contract import ABSENT, Change, Record, RecordId
from tickonce.stores.transactions import INBOX, CompletingStore, TransactionalStore

BATCH: Final = 200
LOCK_PATIENCE: Final = 2.0
"""Seconds that a client waits for a locked record. A worker comes back to it at its next poll."""

Waiting = tuple[Record, Request]


def post(namespace: Namespace, connection: object, request: Request) -> bool:
    store = require_store(namespace.store, TransactionalStore, "connection=", "a PostgreSQL or SQLite store")  # type: ignore[type-abstract]
    suffix = f"{monotonic_ns():020}{os.urandom(4).hex()}"  # in order within a process, and unique across them
    store.post(executor_for(connection), namespace.name, suffix, json.encode(request).decode())
    return True  # whether it changes anything is not known until it is applied


def drain(
    namespace: Namespace, batches: int = 1000, on_refusal: Callable[[Record, Exception], None] | None = None
) -> bool:
    """Apply the requests whose transactions have committed, oldest first. Returns whether any could be.

    One that the store refuses, or whose schedule a `complete_in` has locked, waits with all others for that schedule.
    """
    store = namespace.store
    if not isinstance(store, TransactionalStore):
        return False
    applied_any = False
    held_up: set[RecordId] = set()

    def apply(part: Sequence[Waiting]) -> bool:
        free = [(record, request) for record, request in part if (request.job, request.key) not in held_up]
        return not free or _apply(namespace, store, free)

    for _ in range(batches):
        stored = ((record, directory.readable(record, Request)) for record in namespace.scan(INBOX, batch=BATCH))
        open_ = (
            (record, request) for record, request in stored if request and (request.job, request.key) not in held_up
        )
        if not (waiting := list(islice(open_, BATCH))):
            break
        targets = {(request.job, request.key) for _, request in waiting}
        if isinstance(store, CompletingStore):
            held_up.update(_locked(namespace, store, list(targets), LOCK_PATIENCE if on_refusal is None else 0))
        raced = False
        for [(record, request), *_], answer in isolating(apply, waiting):
            if isinstance(answer, Exception):
                held_up.add((request.job, request.key))
                if on_refusal is not None:
                    on_refusal(record, answer)
            elif raced := not answer:
                break
        applied_any |= not targets <= held_up
        if not raced and len(waiting) < BATCH:
            break
    return applied_any


def _locked(namespace: Namespace, store: CompletingStore, ids: list[RecordId], patience: float) -> list[RecordId]:
    limit = namespace.clock.monotonic() + patience
    while (ids := namespace.ask(store.locked, ids)) and namespace.clock.monotonic() < limit:
        namespace.clock.sleep(0.01)
    return ids


def _apply(namespace: Namespace, store: TransactionalStore, waiting: list[Waiting]) -> bool:
    """Edit the schedules and delete the requests in one step, which fails if anyone else got to either first."""
    now = namespace.now()
    records = namespace.read([(request.job, request.key) for _, request in waiting])
    drafts: dict[RecordId, Draft] = {}
    changes: list[Change] = []
    for posted, request in waiting:
        id_ = (request.job, request.key)
        done = Change(INBOX, posted.key, posted.version, None)
        try:
            if id_ not in drafts:
                drafts[id_] = open_record(records[id_]) if id_ in records else Draft(*id_, Schedule())
            if request.plan is None and drafts[id_].schedule.overlaps:
                for own in namespace.scan(request.job, prefix=request.key + SEPARATOR):
                    edits.unschedule(drafts.setdefault((own.job, own.key), open_record(own)))
            edits.carry_out(drafts[id_], request, posted.due_at)
        except (InvalidValue, UnreadableRecord) as error:  # its caller has returned, so the history reports it
            refused = Draft(*id_, Schedule())
            args = request.plan.args if request.plan else NO_ARGS
            refused.log("failed", posted.due_at, now, Entry(0, "schedule", "", None, error=str(error), args=args))
            done.rows = refused.rows
        changes.append(done)
    writes = (draft.change(now) for draft in drafts.values())
    changes += [write for write in writes if write.body is not None or write.expect != ABSENT]
    number_rows(changes)
    op = new_op()
    return namespace.call(lambda replay: store.commit_together(namespace.name, op, changes, replay=replay))
