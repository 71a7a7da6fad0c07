"""Checking claimed ticks against what a claim cannot know: other jobs' progress, and limits that depend on the tick.

A tick that has to wait for other jobs goes back to a lane that the poll opens again. One that a limit refuses goes back
as it was. If that limit is its tenant's, it goes to a lane for that tenant, where it holds up nobody else. Otherwise
its whole lane now waits for that limit.
"""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Final

from tickonce.cluster import awaiting
from tickonce.policy.formats import Attempt
from tickonce.policy.names import parse_lane, tenant_lane
from tickonce.stores.contract import Change, Record, RecordId
from tickonce.worker.claim import Claim
from tickonce.worker.gates import Gate
from tickonce.worker.limiter import Limiter
from tickonce.worker.part import Part
from tickonce.worker.slots import Share

BUSY_TENANT: Final = 10
RECENT: Final = 1000
"""A tenant that has had `BUSY_TENANT` of this many ticks of a backlog gets its own lane, even if its limit has room."""


@dataclass
class Admission(Part):
    """Called from the claimer's thread, before the table has the claims. The table starts only those admitted here."""

    limiter: Limiter
    _recent: dict[str, Counter[str]] = field(default_factory=dict)
    """For each shared lane that has a backlog: the tenants that it has served lately."""
    _trying_again: set[str] = field(default_factory=set)

    def check(
        self,
        shares: Sequence[Share],
        claims: dict[str, list[Claim]],
        records: Mapping[RecordId, Record],
        wakes: dict[str, int],
    ) -> None:
        """Take what is put back out of `claims`, and add its lanes to `wakes`."""
        starting = {
            share.lane: self._not_waiting(share, [each for each in claims[share.lane] if each.draft.body.running])
            for share in shares
        }
        limited = [share for share in shares if share.job.limit is not None and share.job.only_limit is None]
        refused = self._take_permits(limited, starting, wakes) if limited else {}
        for claim in (claim for each in starting.values() for claim in each if claim not in refused):
            claim.admitted = claim.draft.body.running
        put_back = self._put_back(refused, records, wakes)
        for share in limited if put_back else ():
            claims[share.lane] = [claim for claim in claims[share.lane] if claim not in put_back]

    def _not_waiting(self, share: Share, claims: list[Claim]) -> list[Claim]:
        """Leave out the ticks that other jobs hold back. Takeovers too, as a worker may have died before this check."""
        if not share.job.wait_for:
            return claims
        jobs, control = awaiting.with_earlier_jobs(share.job.wait_for, self.controls.chains), self.controls.current[0]
        unsure = claims
        while unsure:
            latest = max(_attempt_of(claim).tick for claim in unsure)
            if (unfinished := awaiting.unfinished(self.namespace, jobs, latest, control, self.lease)) is None:
                break
            self.controls.opened = frozenset()
            for claim in unsure:
                claim.awaits = _attempt_of(claim).tick >= unfinished.at
            unsure = [claim for claim in unsure if not claim.awaits]
        return [claim for claim in claims if not claim.awaits]

    def _take_permits(
        self, shares: Sequence[Share], claims: Mapping[str, list[Claim]], wakes: dict[str, int]
    ) -> dict[Claim, str]:
        """Give each tick room under all of its limits, or under none. Return the others, with their new lanes."""
        table, now = self.table, self.namespace.clock.now()
        refused: dict[Claim, str] = {}
        with self.limiter.turn:
            with table.lock:
                for share in shares:
                    share.release_gate()
                hopeful = [
                    each
                    for share in shares
                    for each in self._sort(share, claims[share.lane], wakes.get(share.lane, now + 1) <= now, refused)
                ]
                demand = Counter(gate for _, _, gates in hopeful for gate in gates)
                wanted = {gate: count for gate, count in demand.items() if count > gate.room}
            if wanted:
                self.limiter.ask(wanted)
            with table.lock:
                for share, claim, gates in hopeful:
                    if full := [gate for gate in gates if gate.room <= 0]:
                        refused[claim] = _lane_to_wait_in(share, full)
                        continue
                    claim.gates = gates
                    for gate in gates:
                        gate.in_use += 1
                for gate in demand:
                    gate.give_back_soon()
                for share in shares:
                    self._redirect(share, [refused.get(claim, share.lane) for claim in claims[share.lane]])
        return refused

    def _sort(
        self, share: Share, claims: list[Claim], has_backlog: bool, refused: dict[Claim, str]
    ) -> list[tuple[Share, Claim, tuple[Gate, ...]]]:
        """Return the ticks that are worth asking for, with their gates, and add the others to `refused`."""
        hopeful: list[tuple[Share, Claim, tuple[Gate, ...]]] = []
        recent = self._recent.pop(share.lane, Counter())
        is_crowded = has_backlog and not parse_lane(share.lane).tenant
        for claim in claims:
            gates = self.table.gates.of_tick(share.job, _attempt_of(claim).args)
            if full := [gate for gate in gates if gate.refuses or recent[gate.tenant] >= BUSY_TENANT]:
                refused[claim] = _lane_to_wait_in(share, full)
            elif len(hopeful) >= share.slots + share.ahead:
                refused[claim] = share.lane
            else:
                hopeful.append((share, claim, gates))
                if is_crowded and (tenant := next((each.tenant for each in gates if each.tenant), "")):
                    recent[tenant] += 1
        if is_crowded and recent.total() < RECENT:
            self._recent[share.lane] = recent
        return hopeful

    def _redirect(self, share: Share, lanes: list[str]) -> None:
        """Decide where a lane waits from now on, given the lanes that its ticks have gone to."""
        slots, held, refusing = self.table.slots, share.gate, share.refused_by
        is_sorting = 2 * sum(lane != share.lane for lane in lanes) > len(lanes)
        slots.sort_next(share, is_sorting)
        # Two workers may each hold what the other lacks, and would swap for ever. So one of them tries again first.
        keeps_its_gate = held is not None and refusing is not None and held.rank < refusing.rank
        if keeps_its_gate and share.lane not in self._trying_again:
            self._trying_again.add(share.lane)
            return
        self._trying_again.discard(share.lane)
        if is_sorting or refusing is not None:
            slots.send_to(share, None if is_sorting or refusing is None or refusing.tenant else refusing)

    def _put_back(
        self, refused: Mapping[Claim, str], records: Mapping[RecordId, Record], wakes: dict[str, int]
    ) -> set[Claim]:
        """Undo these claims. One that has found more than a due tick is left to the table, which hands it back."""
        changes: dict[Claim, Change] = {}
        for claim, lane in refused.items():
            record, op = records[claim.draft.record_id], claim.mark.op
            has_reported_rows = claim.phase == "waiting" and bool(claim.draft.rows)
            if record.version == op and op in record.mark and not has_reported_rows:
                changes[claim] = Change(record.job, record.key, op, record.body, lane, record.due_at, release=True)
                wakes[lane] = min(record.due_at, wakes.get(lane, record.due_at))
        conflicts = self.namespace.commit(list(changes.values()))
        return {claim for claim in changes if claim.draft.record_id not in conflicts}


def _lane_to_wait_in(share: Share, full: list[Gate]) -> str:
    """Return the lane for a tick that these gates have no room for. A tenant's own gate comes first."""
    gate, lane = next((gate for gate in full if gate.tenant), full[0]), share.lane
    if gate.tenant:
        lane = tenant_lane(lane, f"{share.job.limits.index(gate.limit)}:{gate.tenant}")
    if lane == share.lane:
        share.refused_by = gate
    return lane


def _attempt_of(claim: Claim) -> Attempt:
    assert claim.draft.body.running is not None
    return claim.draft.body.running
