"""Getting this worker its part of cluster-wide limits, and giving back what it does not use."""

from collections.abc import Callable
from dataclasses import dataclass

from tickonce.cluster import limits
from tickonce.cluster.namespace import Namespace
from tickonce.stores.contract import NEVER
from tickonce.worker.gates import Gate
from tickonce.worker.slots import Slots
from tickonce.worker.table import ClaimTable, Effects


@dataclass
class Limiter:
    """Called from one thread only."""

    worker_id: str
    lease: int
    namespace: Namespace
    table: ClaimTable
    slots: Slots
    carry_out: Callable[[Effects], None]
    poll_again: Callable[[], None]

    def hear(self, wakes: dict[str, int] | None) -> None:
        """Take in a hint, which may say that another worker has written a limit's record."""
        for gate in self.slots.gates.all():
            if gate.due and (wakes is None or limits.lane_of_limit(gate.cap.key) in wakes):
                gate.settle_at = 0

    def settle_all(self, may_claim: Callable[[], bool] = lambda: True) -> bool:
        """Settle the gates whose time has come, and say whether there were any.

        `may_claim` is asked just after the store has answered. If it says no, the worker asks for nothing new.
        """
        due = [gate for gate in self.slots.gates.all() if gate.settle_at <= self.namespace.clock.now()]
        for gate in due:
            try:
                self._settle(gate, may_claim)
            except BaseException:
                with self.table.at_gate(gate):
                    gate.permits = gate.settle_at = 0
                raise
        return bool(due)

    def _settle(self, gate: Gate, may_claim: Callable[[], bool]) -> None:
        namespace, sent = self.namespace, self.namespace.clock.monotonic()
        with self.table.at_gate(gate) as effects:
            gate.settle_at, gate.due = NEVER, {} if self.table.stopping else gate.due
            room = {lane: slots for lane, slots in self.slots.room_for(gate).items() if slots}
        self.carry_out(effects)
        # Permits that this worker took in vain would keep others waiting.
        due = (
            namespace.ask(namespace.store.count, dict.fromkeys(room, namespace.now()), max(room.values()))
            if room
            else {}
        )
        more = sum(min(slots, due.get(lane, 0)) for lane, slots in room.items()) if room and may_claim() else 0
        with self.table.at_gate(gate) as effects:
            self.slots.forget_lanes(gate, empty := [lane for lane in room if not due.get(lane)])
            need = gate.need(more)
        self.carry_out(effects)
        grant, now = limits.settle(namespace, gate.cap, self.worker_id, need, self.lease)
        self.carry_out(self.table.settled(gate, need, grant, now, sent))
        if empty:
            self.poll_again()  # for when those lanes next wake
