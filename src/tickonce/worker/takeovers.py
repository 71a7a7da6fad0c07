"""Bringing a dead worker's runs out from behind their job's backlog.

A lease that has run out wakes in its lane like any tick, after all that fell due earlier.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Final

from tickonce.cluster.locks import AroundLocks
from tickonce.cluster.namespace import Namespace
from tickonce.policy.names import takeover_lane
from tickonce.stores.contract import NEVER, Change, Lanes

BACKLOG: Final = 1000
"""A lane whose first record has waited this many milliseconds has one."""

MOST_LEASES: Final = 100_000


@dataclass
class Takeovers:
    """It reads the leases only during a backlog, and then about once in a lease."""

    lease: int
    namespace: Namespace
    may_claim: Callable[[str], object]
    next_look: int = NEVER
    _none_ends_before: int = 0

    def bring_forward(self, lanes: Lanes) -> dict[str, int]:
        """Move the leases that have run out to lanes of their own, and return when those wake."""
        now, wakes = lanes.now, lanes.wakes
        has_backlog = any(wake < now - BACKLOG and self.may_claim(lane) for lane, wake in wakes.items())
        moves = []
        if has_backlog and now >= self._none_ends_before:
            leased = self.namespace.ask(self.namespace.store.held, limit=MOST_LEASES)
            moves = [
                Change(each.job, each.key, each.version, each.body, lane, each.due_at)
                for each in leased
                if wakes.get(each.lane, NEVER) < each.lease_until <= now
                and self.may_claim(each.lane)
                and (lane := takeover_lane(each.lane)) != each.lane
            ]
            AroundLocks(self.namespace).commit(moves)
            ends = (each.lease_until for each in leased if each.lease_until > now)
            self._none_ends_before = max(min((now + self.lease, *ends)), now + min(BACKLOG, self.lease) // 2)
        self.next_look = self._none_ends_before if has_backlog else NEVER
        return {move.lane: now for move in moves}
