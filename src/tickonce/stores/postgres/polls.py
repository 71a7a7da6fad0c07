"""Keep a worker's polls cheap while an old snapshot is open.

Each run leaves dead rows at the head of its lane, which the first poll to pass them marks as such. While any session
can still see them it cannot, and every poll visits them all. Most polls then start from where the last whole one found
each lane's head. Such a poll misses a record that was written with a time further back, until its hint or the next
whole poll. Claims always start from the head.
"""

from collections.abc import Callable
from typing import Final, NamedTuple

from msgspec import Struct, json

from tickonce.stores.contract import Lanes
from tickonce.stores.postgres.schema import MANY_DEAD_ROWS
from tickonce.stores.support import caller
from tickonce.stores.transactions import INBOX

WHOLE_POLL_EVERY: Final = 10_000
SLACK: Final = 2_000
"""How long after its due time a write may commit, and still be seen by every poll."""


class _Answer(Struct):
    now: int
    control: str
    wakes: dict[str, int]
    passed: int


class _Floor(NamedTuple):
    until: int
    since: int
    earlier: dict[str, int]
    """The lanes that are read from further back."""


class Polls:
    def __init__(self, call: Callable[..., bytes]) -> None:
        self._call = call
        self._was_costly: set[str] = set()
        self._floors: dict[str, _Floor] = {}

    def lanes(self, namespace: str) -> Lanes:
        if caller.get() != "worker":
            answer = self._ask(namespace)
        elif floor := self._floors.get(namespace):
            answer = self._ask(namespace, since=floor.since, earlier=floor.earlier)
            if not floor.since < answer.now < floor.until:
                self._floors.pop(namespace, None)
        else:
            self._learn_from(namespace, answer := self._ask(namespace))
        return Lanes(answer.now, answer.control, answer.wakes)

    def _ask(self, namespace: str, **floor: object) -> _Answer:
        return json.decode(self._call("lanes", namespace=namespace, **floor), type=_Answer)

    def _learn_from(self, namespace: str, whole: _Answer) -> None:
        if whole.passed < MANY_DEAD_ROWS:
            self._was_costly.discard(namespace)
        elif namespace not in self._was_costly:  # once is usual after a burst
            self._was_costly.add(namespace)
        else:
            since = whole.now - SLACK
            # A request is dated from its call, however long its transaction stays open.
            earlier = {lane: wake for lane, wake in whole.wakes.items() if wake < since} | {INBOX: 0}
            self._floors[namespace] = _Floor(whole.now + WHOLE_POLL_EVERY, since, earlier)
