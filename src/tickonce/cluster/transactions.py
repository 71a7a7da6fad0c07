"""Edits made inside the app's own transaction.

Editing a schedule's record there would lock it against its worker until the transaction ends. So the app only inserts
a request, and whoever looks next applies it: a worker within moments, or any client before it reads or edits.
"""

import os
from collections.abc import Callable, Container, Iterator, Mapping, Sequence
from contextlib import suppress
from itertools import islice
from time import perf_counter_ns
from typing import Final

from msgspec import Struct

from tickonce.cluster import directory
from tickonce.cluster.connections import executor_for, require_store
from tickonce.cluster.delivery import deliver_requests
from tickonce.cluster.namespace import Namespace, isolating
from tickonce.errors import InvalidValue
from tickonce.policy import codec
from tickonce.policy.formats import Request
from tickonce.policy.names import Tick
from tickonce.stores.contract import Change, Committed, Record, RecordId
from tickonce.stores.transactions import INBOX, CompletingStore, TransactionalStore
from tickonce.timetables import from_spec
from tickonce.values.payloads import UNDECODABLE

BATCH: Final = 200
LOCK_PATIENCE: Final = 2.0
"""Seconds that a client waits for a locked record. A worker comes back to it at its next poll."""

Waiting = tuple[Record, Request]


class _Target(Struct, gc=False):
    """What can be read of any release's request."""

    job: str
    key: str


def post(namespace: Namespace, connection: object, request: Request) -> bool:
    store = require_store(namespace.store, TransactionalStore, "connection=", "a SQL store")  # type: ignore[type-abstract]
    # In order within a process, and unique across them. On Windows, `monotonic` can stand still for 16 ms.
    suffix = f"{perf_counter_ns():020}{os.urandom(4).hex()}"
    try:
        store.post(executor_for(connection), namespace.name, suffix, codec.write_request(request))
    except UnicodeEncodeError as error:
        raise InvalidValue(
            f"The key or args for job {request.job!r} have {error.object[error.start : error.end][:60]!r}, which the "
            "connection's encoding lacks. Use a UTF-8 database and connection. Nothing was stored."
        ) from None
    return True  # whether it changes anything is not known until it is applied


def drain(
    namespace: Namespace,
    batches: int = 1000,
    on_refusal: Callable[[Record, Exception], None] | None = None,
    claimed: Mapping[RecordId, str] | None = None,
    awaits: Callable[[RecordId], bool] = lambda id_: False,
) -> bool:
    """Apply the requests whose transactions have committed, oldest first. Returns whether any could be.

    One that cannot be read or is refused, or whose schedule a `complete_in` has locked, waits with the later ones for
    that schedule. With `claimed`, the op that has just claimed each record, it applies only the requests for those.
    `awaits` says which schedules the caller is about to read or edit, so that it first waits a while for their locks.
    """
    store = namespace.store
    if not isinstance(store, TransactionalStore):
        return False
    applied_any = False
    held_up: set[RecordId] = set()
    only = None if claimed is None else {(job, codec.schedule_key(key)) for job, key in claimed}

    def apply(part: Sequence[Waiting]) -> bool:
        free = [(record, request) for record, request in part if (request.job, request.key) not in held_up]
        return not free or deliver_requests(namespace, store, free, claimed or {})

    for _ in range(batches):
        if not (waiting := list(islice(_waiting(namespace, held_up, only), BATCH))):
            break
        targets = {(request.job, request.key) for _, request in waiting}
        if isinstance(store, CompletingStore) and claimed is None:
            held_up.update(_locked(namespace, store, list(targets), awaits))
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


def sending_after_requests(namespace: Namespace, store: TransactionalStore) -> Callable[..., Committed]:
    """Return a `commit` that comes after the requests that have committed, in one round trip if there are none."""

    def commit(name: str, op: str, changes: Sequence[Change], *, replay: bool) -> Committed:
        if replay or (committed := store.commit_unless_posted(name, op, changes)) is None:
            drain(namespace, awaits={(change.job, change.key) for change in changes}.__contains__)
            return store.commit(name, op, changes, replay=replay)
        return committed

    return commit


def requested_keys(namespace: Namespace, job: str) -> list[str]:
    targets = (directory.readable(record, _Target) for record in namespace.scan(INBOX))
    return [target.key for target in targets if target is not None and target.job == job]


def requested_tick(namespace: Namespace, job: str, through: int) -> Tick | None:
    """Return a tick of this job, up to this time, that a request may bring once it is applied."""
    for record, request in _waiting(namespace, set(), None):
        if request.job == job and request.plan is not None:
            at = request.plan.at or record.due_at + (request.delay or 0)
            if at <= through:
                return Tick(job, request.key, at, False)
    return None


def readable_request(record: Record) -> Request | None:
    """None if it needs a newer release, or an extra that is not installed here."""
    with suppress(*UNDECODABLE, InvalidValue):
        request = codec.read_request(record.body)
        if request.plan is not None and request.plan.timetable:
            from_spec(request.plan.timetable)
        return request
    return None


def _waiting(namespace: Namespace, held_up: set[RecordId], only: Container[RecordId] | None) -> Iterator[Waiting]:
    unreadable: set[RecordId] = set()
    for record in namespace.scan(INBOX, batch=BATCH):
        if (target := directory.readable(record, _Target)) is None:
            continue
        id_ = target.job, target.key
        if id_ not in held_up and id_ not in unreadable and (only is None or id_ in only):
            if (request := readable_request(record)) is None:
                unreadable.add(id_)
            else:
                yield record, request


def _locked(
    namespace: Namespace, store: CompletingStore, ids: list[RecordId], awaits: Callable[[RecordId], bool]
) -> list[RecordId]:
    limit = namespace.clock.monotonic() + LOCK_PATIENCE
    while any(map(awaits, ids := namespace.ask(store.locked, ids))) and namespace.clock.monotonic() < limit:
        namespace.clock.sleep(0.01)
    return ids
