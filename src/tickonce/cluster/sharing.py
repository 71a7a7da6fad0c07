"""Storing one-shots in as few round trips as can be: one for a new key, shared by calls that come together."""

from collections.abc import Callable, Sequence
from functools import partial
from operator import attrgetter
from typing import Final

from msgspec import Struct

from tickonce.cluster import transactions
from tickonce.cluster.clock import Reading
from tickonce.cluster.namespace import PASSING, Namespace, edited, new_op, split
from tickonce.errors import StoreUnavailable
from tickonce.policy import edits
from tickonce.policy.draft import Draft
from tickonce.policy.formats import Plan
from tickonce.stores.contract import Change, Committed, Record, RecordId
from tickonce.stores.transactions import CompletingStore, TransactionalStore
from tickonce.values.batches import Batcher

_ROUNDS: Final = 2
"""The first guesses that a record is absent, and its refusal brings the record for the second."""


class OneShot(Struct):
    """One call of `once`. If it comes back neither done nor failed, the caller makes it by itself."""

    id: RecordId
    plan: Plan
    delay: int
    """If the plan has no time, this counts from when it is stored."""
    is_done: bool = False
    error: Exception | None = None

    def is_left(self) -> bool:
        """Say whether it is still to be made, or raise its error."""
        if self.error is not None:
            raise self.error
        return not self.is_done

    def put(self, draft: Draft, now: int) -> bool:
        return edits.put(draft, self.plan, edits.ONE_SHOT_RULES, now, from_once=True)


def batcher_for(namespace: Namespace) -> Batcher[OneShot]:
    return Batcher(partial(_write_together, namespace))


def _write_together(namespace: Namespace, writes: list[OneShot]) -> None:
    pending = {write.id: write for write in reversed(writes)}  # of those for one key, the first
    try:
        _write(namespace, pending)
    except PASSING as error:
        for write in pending.values():
            write.error = error if len(pending) == 1 else StoreUnavailable(str(error))
    except Exception as error:  # a refusal, which may concern only one of them
        if len(writes) == 1:
            writes[0].error = error
    except BaseException:
        for write in pending.values():
            write.error = StoreUnavailable("The thread that was storing this was interrupted. It may be stored.")
        raise


def _write(namespace: Namespace, pending: dict[RecordId, OneShot]) -> None:
    """Take each write out of `pending` once its fate is known."""
    records: dict[RecordId, Record | None] = {}
    send: Callable[..., Committed] | None = None
    # A run's own transaction may have its record locked, and the others must not wait for that.
    avoids_locks = len(pending) > 1 and isinstance(namespace.store, CompletingStore)
    if not all(map(attrgetter("plan.has_new_key"), pending.values())):
        if avoids_locks:
            transactions.drain(namespace, awaits=pending.__contains__)
            records |= namespace.read(list(pending))
        elif isinstance(namespace.store, TransactionalStore):
            send = transactions.sending_after_requests(namespace, namespace.store)
    for _ in range(_ROUNDS):
        changes = _changes(pending, records, namespace.reading(), avoids_locks)
        for part in split(changes):
            records |= (conflicts := namespace.commit_as(new_op(), changes[part], send=send))
            for change in changes[part]:
                if (id_ := (change.job, change.key)) not in conflicts:
                    pending.pop(id_).is_done = True
        if not pending:
            return
        send = None


def _changes(
    pending: dict[RecordId, OneShot], records: dict[RecordId, Record | None], reading: Reading, avoids_locks: bool
) -> Sequence[Change]:
    changes, now = [], reading.now
    for id_, write in list(pending.items()):
        plan, record, change = write.plan, records.get(id_), None
        is_locked = avoids_locks and record is not None and record.lease_until
        # Only the history can tell whether a time that is past has run.
        may_have_run = plan.at is not None and plan.at <= now and not (plan.counted or plan.has_new_key)
        if not (is_locked or may_have_run):
            if plan.at is None:
                plan.at = reading.after(write.delay)
            try:
                change = edited(*id_, write.put, record, now)
                write.is_done = change is None
            except Exception as error:
                write.error = error
        if change is None:
            del pending[id_]
        else:
            changes.append(change)
    return changes
