"""Getting this worker its part of cluster-wide limits, and giving back what it does not use."""

from collections.abc import Callable
from typing import Final

from tickonce.cluster import limits
from tickonce.stores.contract import NEVER
from tickonce.worker.gates import Gate, monotonic_ms
from tickonce.worker.health import LIMITING
from tickonce.worker.part import Part
from tickonce.worker.table import Effects

EXIT_TIME: Final = 1000
"""Handlers on threads go on until their process is gone, so an exit keeps their permits for this many milliseconds."""


class Limiter(Part):
    """`update_all` is called from one thread only."""

    def hear(self, wakes: dict[str, int] | None) -> None:
        """Take in a hint, which may say that another worker has written a limit's record."""
        for gate in self.table.gates.all():
            if gate.due and (wakes is None or limits.lane_of_limit(gate.limit.key) in wakes):
                gate.update_at = 0
                self.carry_out(Effects())  # which wakes that thread

    def update_all(self, may_claim: Callable[[], bool] = lambda: True) -> bool:
        """Update the records of the gates whose time has come, and say whether there were any.

        `may_claim` is asked just after the store has answered. If it says no, the worker asks for nothing new.
        """
        clock = self.namespace.clock
        due = [gate for gate in self.table.gates.all() if gate.update_at <= monotonic_ms(clock)]
        for gate in due:
            try:
                self._update(gate, may_claim)
                self.health.recovered(LIMITING)
            except BaseException:
                with self.table.lock:
                    gate.share, gate.update_at = 0, monotonic_ms(clock) + round(self.health.retry_pause * 1000)
                raise
        return bool(due)

    def _update(self, gate: Gate, may_claim: Callable[[], bool]) -> None:
        namespace, sent = self.namespace, self.namespace.clock.monotonic()
        with self.table.lock:
            gate.update_at = NEVER
            if self.table.stopping:
                gate.due = {}
            room = {lane: slots for lane, slots in self.table.slots.room_for(gate).items() if slots > 0}
        more, empty = 0, []
        if room:  # permits that this worker took in vain would keep others waiting
            due = namespace.ask(namespace.store.count, dict.fromkeys(room, namespace.now()), max(room.values()))
            empty = [lane for lane in room if not due.get(lane)]
            if may_claim():
                more = sum(min(slots, due.get(lane, 0)) for lane, slots in room.items())
        with self.table.lock:
            self.table.slots.forget_lanes(gate, empty)
            need = gate.need(more)
        lease = EXIT_TIME if self.table.is_exiting else self.lease
        grant, now = limits.update(namespace, gate.limit, self.reporter.worker_id, need, lease)
        self.carry_out(self.table.granted(gate, need, grant, now, sent))
        if empty:
            self.poll_again()  # for when those lanes next wake
