"""What a SQL store adds to the contract, so that it can take part in the app's own transactions."""

from abc import abstractmethod
from collections.abc import Callable, Sequence
from typing import Any, Final

from tickonce.stores.contract import Change, Committed, RecordId, Store

INBOX: Final = "tickonce:inbox"
"""The job and lane of the records that `post` writes."""

Execute = Callable[[str, dict[str, Any]], Any]
"""Runs SQL with `:name` parameters on the app's connection, and returns the first value of its result, if any.

The value `database` is the name or the file of the store's database, for a session that has several to choose from.
"""


class TransactionalStore(Store):
    """A store in a database that the app also writes to."""

    @abstractmethod
    def post(self, execute: Execute, namespace: str, suffix: str, body: str) -> None:
        """Insert an `INBOX` record on the app's connection, locking nothing that a worker needs.

        It is due at the store's time. Its key is that time, at a fixed width, followed by `suffix`.
        """

    @abstractmethod
    def commit_together(self, namespace: str, op: str, changes: Sequence[Change], *, replay: bool = False) -> bool:
        """As `commit`, but apply all of the changes or none, and return which."""

    def commit_unless_posted(self, namespace: str, op: str, changes: Sequence[Change]) -> Committed | None:
        """As `commit`, but apply nothing and return None if there is an `INBOX` record. Its replay is a `commit`."""
        return None if self.scan(namespace, INBOX, limit=1) else self.commit(namespace, op, changes)


class CompletingStore(TransactionalStore):
    """A store that can also end a run inside the app's transaction."""

    @abstractmethod
    def commit_in(self, execute: Execute, namespace: str, op: str, change: Change, token: int, lease: int) -> bool:
        """Apply one change on the app's connection. Returns False if the record's version has moved on.

        If `token` does not hold the record, raise `LeaseLost` and leave the transaction unable to commit. The record
        stays locked until the transaction ends, so end one that sits idle for `lease`.
        """

    @abstractmethod
    def locked(self, namespace: str, ids: Sequence[RecordId]) -> list[RecordId]:
        """Return those of these records that an open transaction has locked, without waiting for it."""

    def commit_unless_locked(self, namespace: str, op: str, changes: Sequence[Change]) -> Committed | None:
        """As `commit`, but apply nothing and return None rather than wait long for a lock. Its replay is a `commit`."""
        is_locked = self.locked(namespace, [(change.job, change.key) for change in changes])
        return None if is_locked else self.commit(namespace, op, changes)
