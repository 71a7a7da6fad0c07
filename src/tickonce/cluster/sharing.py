"""Edits of single schedules, in as few round trips as can be: one for a new key, shared by calls that come together."""

from collections.abc import Callable, Sequence
from typing import Final

from msgspec import Struct

from tickonce.cluster import transactions
from tickonce.cluster.namespace import PASSING, Namespace, Rewrite, new_op, split
from tickonce.errors import StoreUnavailable
from tickonce.stores.contract import Change, Committed, Record, RecordId
from tickonce.stores.transactions import CompletingStore, TransactionalStore
from tickonce.values.batches import Batcher

_ROUNDS: Final = 2
"""The first guesses that a record is absent, and its refusal brings the record for the second."""


class NotShared(Exception):
    """Raised by a rewrite that needs more than its record."""


class Write(Struct):
    """One caller's edit. If it comes back neither done nor failed, the caller makes it by itself."""

    id: RecordId
    rewrite: Rewrite
    """It writes something if the record is absent, which tests that guess."""
    is_new: bool = False
    """Its key was never used, so no request from a transaction can concern it."""
    is_done: bool = False
    error: Exception | None = None

    def is_left(self) -> bool:
        """Say whether it is still to be made, or raise its error."""
        if self.error is not None:
            raise self.error
        return not self.is_done


def batcher_for(namespace: Namespace) -> Batcher[Write]:
    return Batcher(lambda writes: _write_together(namespace, writes))


def _write_together(namespace: Namespace, writes: list[Write]) -> None:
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


def _write(namespace: Namespace, pending: dict[RecordId, Write]) -> None:
    """Take each write out of `pending` once its fate is known."""
    records: dict[RecordId, Record | None] = {}
    send: Callable[..., Committed] | None = None
    # A run's own transaction may have its record locked, and the others must not wait for that.
    avoids_locks = len(pending) > 1 and isinstance(namespace.store, CompletingStore)
    if not all(write.is_new for write in pending.values()):
        if avoids_locks:
            transactions.drain(namespace, awaits=pending.__contains__)
            records |= namespace.read(list(pending))
        elif isinstance(namespace.store, TransactionalStore):
            send = transactions.sending_after_requests(namespace, namespace.store)
    for _ in range(_ROUNDS):
        changes = _changes(pending, records, namespace.now(), avoids_locks)
        for part in split(changes):
            records |= (conflicts := namespace.commit_as(new_op(), changes[part], send=send))
            for change in changes[part]:
                if (id_ := (change.job, change.key)) not in conflicts:
                    pending.pop(id_).is_done = True
        if not pending:
            return
        send = None


def _changes(
    pending: dict[RecordId, Write], records: dict[RecordId, Record | None], now: int, avoids_locks: bool
) -> Sequence[Change]:
    changes = []
    for id_, write in list(pending.items()):
        record, change = records.get(id_), None
        try:
            if not (avoids_locks and record is not None and record.lease_until):
                change = write.rewrite(record, now)
                write.is_done = change is None
        except NotShared:
            pass
        except Exception as error:
            write.error = error
        if change is None:
            del pending[id_]
        else:
            changes.append(change)
    return changes
