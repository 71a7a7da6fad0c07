"""The answers to requests that had an `Idempotency-Key`. They are in the store, so every replica gives the same one."""

from collections import deque
from collections.abc import Callable
from time import monotonic, sleep
from typing import Final

from fastapi import HTTPException
from msgspec import json
from msgspec.structs import replace

from tickonce import InvalidValue, NotFound, StoreError
from tickonce.cluster import directory
from tickonce.cluster.namespace import Namespace, erase, new_op, overwrite
from tickonce.policy.deploys import RECEIPTS, lane_of
from tickonce.policy.formats import Receipt
from tickonce.stores.contract import NEVER, REPLAY_WINDOW, Change, Record
from tickonce.values.times import HOUR

KEPT: Final = 10_000
KEPT_FOR: Final = 24 * HOUR
PATIENCE: Final = 5.0
"""How many seconds a repeat waits for the first request's answer."""

_SWEPT_AT_ONCE: Final = 20


class Receipts:
    """A receipt is written before its control is used, and gets the answer afterwards."""

    def __init__(self) -> None:
        self._broken_off: deque[str] = deque(maxlen=1000)
        """This process's tries that an error has ended. Another replica can only wait until they must be over."""

    def once(
        self, namespace: Namespace, key: str, request: str, act: Callable[[], str], has_acted: Callable[[int], bool]
    ) -> str:
        """Return what `act` returned for this key, calling it if nobody has.

        `has_acted` says whether the control may have been applied since a time, for a try that left no answer.
        """
        own = Receipt(request, new_op(), namespace.now())
        try:
            if (answer := self._begin(namespace, key, own, has_acted)) is not None:
                return answer
            _sweep(namespace)
            try:
                answer = act()
            except (InvalidValue, NotFound):  # nothing has changed, so the key is free for a corrected request
                _end(namespace, key, own, None)
                raise
        except Exception:
            self._broken_off.append(own.op)
            raise
        try:
            _end(namespace, key, own, answer)
        except StoreError:  # the control was applied, which the caller must still hear
            self._broken_off.append(own.op)
        return answer

    def _begin(self, namespace: Namespace, key: str, own: Receipt, has_acted: Callable[[int], bool]) -> str | None:
        """Take the key and return None, or return the answer of whoever had it first."""
        id_, deadline = (RECEIPTS, key), monotonic() + PATIENCE
        record = namespace.get(id_)
        while True:
            now, first = namespace.now(), directory.readable(record, Receipt)
            if first is not None and first.at + KEPT_FOR > now:
                if first.request != own.request:
                    raise InvalidValue("This Idempotency-Key was used for another request. Send a new key.")
                if first.answer is not None:
                    return first.answer
                if first.op not in self._broken_off and first.at + REPLAY_WINDOW > now:
                    if monotonic() > deadline:
                        detail = "The first request with this Idempotency-Key has not ended. Send it again later."
                        raise HTTPException(409, detail, {"Retry-After": "5"})
                    sleep(0.05)
                    record = namespace.get(id_)
                    continue
                if has_acted(first.at):
                    raise HTTPException(
                        409,
                        "The first try was cut short, but seems to have been applied, so it is not repeated. "
                        "See the audit trail. To do it anyway, send a new Idempotency-Key.",
                    )
            if not (raced := namespace.commit([overwrite(id_, record, own, due_at=own.at + KEPT_FOR)])):
                return None
            record = raced[id_]


def _end(namespace: Namespace, key: str, own: Receipt, answer: str | None) -> None:
    def write(record: Record | None, now: int) -> Change | None:
        if record is None or directory.readable(record, Receipt) != own:
            return None
        body = json.encode(replace(own, answer=answer)).decode()
        return Change(RECEIPTS, key, record.version, None if answer is None else body, record.lane, record.due_at)

    namespace.rewrite({(RECEIPTS, key): write})


def _sweep(namespace: Namespace) -> None:
    """Each new receipt deletes some old ones, so that they stay bounded with no worker's help."""
    lane, now = lane_of(RECEIPTS), namespace.now()
    excess = namespace.ask(namespace.store.count, {lane: NEVER}, KEPT + _SWEPT_AT_ONCE).get(lane, 0) - KEPT
    oldest = enumerate(namespace.ask(namespace.store.peek, [lane], _SWEPT_AT_ONCE))
    old = {(RECEIPTS, record.key): record for place, record in oldest if place < excess or record.due_at <= now}
    namespace.commit([change for record in old.values() if (change := erase(record))])
