"""Writing to records that other runs hold, whose `complete_in` transactions may keep them locked."""

from collections.abc import Sequence
from functools import partial
from typing import Final

from tickonce.cluster.namespace import Namespace, new_op, split
from tickonce.stores.contract import Change, Committed, Record, RecordId
from tickonce.stores.transactions import CompletingStore

_TRIES: Final = 5


class AroundLocks(Namespace):
    """A namespace that waits for no locked record. It leaves that change out, and notes the record in `locked`."""

    def __init__(self, namespace: Namespace) -> None:
        super().__init__(namespace.store, namespace.name, namespace.clock)
        self.locked: set[RecordId] = set()

    def commit(self, changes: Sequence[Change]) -> dict[RecordId, Record | None]:
        if not isinstance(self.store, CompletingStore):
            return super().commit(changes)
        conflicts: dict[RecordId, Record | None] = {}
        for part in split(changes):
            conflicts |= self.commit_as(new_op(), changes[part], send=partial(self._send, self.store))
        return conflicts

    def _send(self, store: CompletingStore, name: str, op: str, changes: Sequence[Change], replay: bool) -> Committed:
        for _ in range(0 if replay else _TRIES):
            if (committed := store.commit_unless_locked(name, op, self._unlocked(changes))) is not None:
                return committed
            self.locked.update(store.locked(name, [(change.job, change.key) for change in changes]))
        return store.commit(name, op, self._unlocked(changes), replay=replay)

    def _unlocked(self, changes: Sequence[Change]) -> list[Change]:
        return [change for change in changes if (change.job, change.key) not in self.locked]
