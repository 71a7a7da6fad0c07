"""What a store may add to the contract, so that an app's most frequent call costs it as little as can be."""

from abc import abstractmethod

from tickonce.stores.contract import Change, Committed, Record, Store

Added = int | tuple[int, list[Record]]
"""What a server answers: its time alone if the record is added, and otherwise with any record that is in the way."""


class AddingStore(Store):
    """A store with a short way to create one record."""

    @abstractmethod
    def add(
        self, namespace: str, op: str, change: Change, earliest: int, latest: int, *, yields: bool, replay: bool
    ) -> Committed:
        """As `commit`, for a change that creates a record and has no rows or spawn.

        It declines if the store's time is not from `earliest` to `latest`, or if it `yields` and there is an `INBOX`
        record. The change is then a conflict with None.

        A caller that knows the time sets no `latest`. If the time would cost a query, a success may then give it as 0.

        After any conflict, the same `op` may go to `commit` as a first attempt. At most one of the two is applied.
        """


def answer_to(change: Change, added: Added) -> Committed:
    if isinstance(added, int):
        return Committed(added, {})
    now, records = added
    return Committed(now, {(change.job, change.key): records[0] if records else None})
