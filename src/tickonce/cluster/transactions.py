"""Edits made inside the app's own transaction.

Editing a schedule's record there would lock it against its worker until the transaction ends. So the app only inserts
a request, and whoever looks next applies it: a worker within moments, or any client before it reads or edits.
"""

import os
from itertools import islice
from time import monotonic_ns
from typing import Final

from msgspec import json

from tickonce.cluster import directory
from tickonce.cluster.connections import executor_for, require_store
from tickonce.cluster.namespace import Namespace, new_op, number_rows
from tickonce.errors import InvalidValue, UnreadableRecord
from tickonce.policy import edits
from tickonce.policy.draft import Draft
from tickonce.policy.formats import NO_ARGS, Entry, Request, Schedule
from tickonce.policy.names import SEPARATOR
from tickonce.policy.starts import open_record
from tickonce.stores.contract import ABSENT, Change, Record, RecordId
from tickonce.stores.transactions import INBOX, TransactionalStore

BATCH: Final = 200


def post(namespace: Namespace, connection: object, request: Request) -> bool:
    store = require_store(namespace.store, TransactionalStore, "connection=", "a PostgreSQL or SQLite store")  # type: ignore[type-abstract]
    suffix = f"{monotonic_ns():020}{os.urandom(4).hex()}"  # in order within a process, and unique across them
    store.post(executor_for(connection), namespace.name, suffix, json.encode(request).decode())
    return True  # whether it changes anything is not known until it is applied


def drain(namespace: Namespace, batches: int = 1000) -> bool:
    """Apply the requests whose transactions have committed, oldest first. Returns whether there were any."""
    store = namespace.store
    if not isinstance(store, TransactionalStore):
        return False
    found_any = False
    for _ in range(batches):
        stored = ((record, directory.readable(record, Request)) for record in namespace.scan(INBOX, batch=BATCH))
        waiting = list(islice(((record, request) for record, request in stored if request is not None), BATCH))
        if not waiting:
            break
        found_any = True
        if _apply(namespace, store, waiting) and len(waiting) < BATCH:
            break
    return found_any


def _apply(namespace: Namespace, store: TransactionalStore, waiting: list[tuple[Record, Request]]) -> bool:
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
