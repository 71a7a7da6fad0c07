"""Getting this worker its part of cluster-wide limits, and giving back what it does not use."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from threading import Lock
from typing import Final

from tickonce.cluster import limits
from tickonce.stores.contract import NEVER
from tickonce.stores.support import in_batches
from tickonce.worker.gates import Gate, monotonic_ms
from tickonce.worker.health import LIMITING
from tickonce.worker.part import Part
from tickonce.worker.shutdown import HAND_BACK_WAIT

EXIT_TIME: Final = round(HAND_BACK_WAIT * 1000) + 3000
"""Threads go on until their process is gone, so their permits outlast an exit's own wait and then Python's."""


@dataclass
class Limiter(Part):
    """`update_all` is called from one thread only."""

    turn: Lock = field(default_factory=Lock)
    """Held around each `ask`, which the claimer calls too. Two at once could each give up what the other gets."""

    def __post_init__(self) -> None:
        self._records = limits.LimitRecords(self.namespace, self.reporter.worker_id)

    def hear(self, wakes: dict[str, int] | None) -> None:
        """Take in a hint, which may say that another worker has written a limit's record."""
        now = self.namespace.clock.now()
        for gate in self.table.gates.all():
            is_waiting = gate.due and gate.shut_until <= now
            if is_waiting and (wakes is None or wakes.get(limits.lane_of_limit(gate.limit.key), NEVER) < NEVER):
                gate.update_now()

    def update_all(self, may_claim: Callable[[], bool] = lambda: True) -> bool:
        """Update the records of the gates whose time has come, and say whether there were any.

        `may_claim` is asked just after the store has answered. If it says no, the worker asks for nothing new.
        """
        now = monotonic_ms(self.namespace.clock)
        due = [gate for gate in self.table.gates.all() if gate.update_at <= now]
        for gates in in_batches(due):
            with self.turn:
                try:
                    self.ask(self._wanted(list(gates), may_claim))
                except BaseException:
                    self._try_later(due)
                    raise
            self.health.recovered(LIMITING)
        with self.turn, self.table.lock:
            self.table.gates.drop_unused()
        return bool(due)

    def _wanted(self, gates: list[Gate], may_claim: Callable[[], bool]) -> dict[Gate, int]:
        """Count what is due at each gate. Permits that this worker took in vain would keep others waiting."""
        namespace, slots, wanted = self.namespace, self.table.slots, dict.fromkeys(gates, 0)
        with self.table.lock:
            for gate in gates if self.table.stopping else ():
                gate.due = {}
            rooms = {gate: room for gate in gates if gate.due and (room := slots.room_for(gate))}
        if not rooms:
            return wanted
        lanes = dict.fromkeys((lane for room in rooms.values() for lane in room), namespace.now())
        due = namespace.ask(namespace.store.count, lanes, max(max(room.values()) for room in rooms.values()))
        if may_claim():
            for gate, room in rooms.items():
                wanted[gate] = sum(min(free, due.get(lane, 0)) for lane, free in room.items())
        with self.table.lock:
            for gate, room in rooms.items():
                slots.forget_lanes(gate, [lane for lane in room if not due.get(lane)])
        if not all(map(due.get, lanes)):
            self.poll_again()  # for when the empty lanes next wake
        return wanted

    def ask(self, wanted: Mapping[Gate, int]) -> None:
        """Tell the records what these gates use, and ask for this many more ticks of each."""
        table, sent = self.table, self.namespace.clock.monotonic()
        with table.lock:
            needs = {gate: gate.need(more, table.gates.life) for gate, more in wanted.items()}
        asks = [limits.Ask(gate.limit, gate.tenant, need, not gate.tokens_until) for gate, need in needs.items()]
        try:
            lease = EXIT_TIME if table.is_exiting else self.lease
            answers = self._records.update(asks, lease)
        except BaseException:
            self._try_later(list(needs))
            raise
        self.carry_out(table.granted(needs, answers, sent))

    def _try_later(self, gates: list[Gate]) -> None:
        later = monotonic_ms(self.namespace.clock) + round(self.health.retry_pause * 1000)
        with self.table.lock:
            for gate in gates:
                gate.share, gate.update_at = 0, later
