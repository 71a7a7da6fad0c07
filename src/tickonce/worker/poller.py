"""Finding out what others have written: due work, requests from transactions, pauses and aborts."""

from contextlib import suppress
from dataclasses import dataclass, field
from itertools import islice
from typing import Final

from tickonce.cluster import awaiting, steps, transactions
from tickonce.cluster.locks import AroundLocks
from tickonce.cluster.reads import MAX_LEASED
from tickonce.errors import UnreadableRecord
from tickonce.policy.deploys import STEPS, lane_of
from tickonce.policy.names import parse_lane, takeover_lane
from tickonce.policy.starts import open_record
from tickonce.stores.contract import NEVER, Change, Lanes, Record
from tickonce.stores.transactions import INBOX
from tickonce.worker.health import POLLING
from tickonce.worker.part import Part

BACKLOG: Final = 1000
"""A lane whose first record has waited this many milliseconds has one."""


@dataclass
class Poller(Part):
    """Called from one thread only, but for `on_control_change`."""

    _aborts_seen: str | None = ""
    """The version of the control record at which aborted runs were last looked for."""
    _reported: set[str] = field(default_factory=set)
    _has_backlog: bool = False
    _no_lease_ends_before: int = 0

    @property
    def needed_at(self) -> int:
        """When a poll is needed, whatever anyone writes."""
        return min(self.controls.next_lapse, self._no_lease_ends_before if self._has_backlog else NEVER)

    def on_control_change(self) -> None:
        self._aborts_seen = None
        self.poll_again()

    def poll(self) -> Lanes:
        lanes = self.namespace.lanes()
        self.health.answered(POLLING)
        if INBOX in lanes.wakes and transactions.drain(self.namespace, 10, self._refused):  # it may unschedule a tick
            lanes = self.namespace.lanes()
            if INBOX in lanes.wakes:
                self.poll_again()
        elif INBOX in lanes.wakes:
            self._report_unreadable_requests()
        if lanes.wakes.get(lane_of(STEPS[0]), NEVER) < NEVER:
            steps.announce(self.namespace)
            lanes = self.namespace.lanes()
        if lanes.control != self.controls.version:
            self.controls.reload()
        self.controls.lapse(lanes.now)
        if self._aborts_seen != self.controls.version:
            self._cancel_aborted()
            self.poll_again(register=True)  # the store may have been emptied, and need this worker's jobs again
        self.controls.opened = frozenset(
            lane for lane in lanes.wakes if "awaits" in lane and self._may_open(lane, lanes)
        )
        self.carry_out(self.table.add_wakes(lanes.wakes))
        late = (lane for lane, wake in lanes.wakes.items() if wake < lanes.now - BACKLOG)
        self._has_backlog = any(map(self.controls.job_of, late))
        if self._has_backlog and lanes.now >= self._no_lease_ends_before:
            self._bring_takeovers_forward(lanes)
        return lanes

    def _may_open(self, name: str, lanes: Lanes) -> bool:
        """Whether the first tick in a lane that waits for other jobs has nothing left to wait for."""
        lane, (control, _) = parse_lane(name), self.controls.current
        job = self.controls.registry.jobs.get(lane.job)
        if not lane.awaits or job is None or not self.controls.registry.claims(job):
            return False
        jobs = awaiting.with_earlier_jobs(job.wait_for, self.controls.chains)
        first = self.namespace.ask(self.namespace.store.peek, [name], 1)
        return not any(awaiting.holding_back(self.namespace, each, jobs, control, self.lease, lanes) for each in first)

    def _bring_takeovers_forward(self, lanes: Lanes) -> None:
        """A lease that has run out wakes like any tick, behind its lane's backlog. So it moves to a lane of its own."""
        now, leased = lanes.now, self.namespace.ask(self.namespace.store.held, limit=MAX_LEASED)
        moves = [
            Change(each.job, each.key, each.version, each.body, lane, each.due_at)
            for each in leased
            if lanes.wakes.get(each.lane, NEVER) < each.lease_until <= now
            and self.controls.job_of(each.lane)
            and (lane := takeover_lane(each.lane)) != each.lane
        ]
        AroundLocks(self.namespace).commit(moves)
        ends = (each.lease_until for each in leased if each.lease_until > now)
        self._no_lease_ends_before = max(min((now + self.lease, *ends)), now + min(BACKLOG, self.lease) // 2)
        self.carry_out(self.table.add_wakes({move.lane: now for move in moves}))

    def _report_unreadable_requests(self) -> None:
        for record in islice(self.namespace.scan(INBOX, batch=100), 100):
            if transactions.readable_request(record) is None:
                self._report(record, "cannot be read. It is kept: upgrade tickonce if a newer release wrote it.")

    def _refused(self, record: Record, error: Exception) -> None:
        self._report(record, f"is kept and tried again, since the store refuses it: {error}")

    def _report(self, request: Record, trouble: str) -> None:
        if request.key not in self._reported:
            self._reported.add(request.key)
            self.reporter.error(f"The request {request.key}, made in a transaction of the app's, {trouble}")

    def _cancel_aborted(self) -> None:
        self._aborts_seen = self.controls.version  # first, so that a change during the read leads to another look
        claims = self.table.leased()
        try:
            records = self.namespace.read(list(claims))
        except Exception:
            self._aborts_seen = None
            raise
        for id_, record in records.items():
            with suppress(UnreadableRecord):
                running = open_record(record).body.running
                if running is not None and running.aborted and record.token == claims[id_].draft.token:
                    self.carry_out(self.table.cancel([claims[id_]], "aborted"))
