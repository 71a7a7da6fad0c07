"""The thread that sleeps until something is due, and claims as much as there is room to start."""

from collections import defaultdict
from functools import partial
from threading import Condition, Lock
from typing import TYPE_CHECKING, Final

from msgspec import json

from tickonce.definitions import Definition
from tickonce.errors import UnreadableRecord
from tickonce.ledger import new_op
from tickonce.policy import starts
from tickonce.policy.draft import park
from tickonce.policy.model import Mark
from tickonce.stores.contract import Change, Claimed, Record, Want
from tickonce.worker import committer
from tickonce.worker.agenda import Agenda
from tickonce.worker.holding import Holding
from tickonce.worker.pace import AHEAD_PATIENCE, MOST_AHEAD, Pace

if TYPE_CHECKING:
    from tickonce.worker.worker import Worker

ACTIVITY: Final = "claim due work"

CONTENDED_WAIT: Final = 5
"""Milliseconds to leave a lane whose due records another worker is claiming right now; longer if claims are slow."""

Share = tuple[str, Definition, int]


class Claimer:
    """Owns the agenda."""

    def __init__(self, worker: "Worker") -> None:
        self._worker = worker
        self._agenda = Agenda(worker.settings, worker.gate.job_of)
        self._changed = Condition(Lock())
        self._paces: defaultdict[str, Pace] = defaultdict(Pace)
        self._not_before = 0.0
        self.is_claiming = False

    def note(self, wakes: dict[str, int]) -> None:
        with self._changed:
            if self._agenda.note(wakes):
                self._changed.notify()

    def free(self, holdings: list[Holding], wakes: dict[str, int] | None = None) -> None:
        """Pass these holdings' slots to ticks that were claimed ahead, or else give them back."""
        successors = []
        with self._changed:
            for holding in holdings:
                if holding.has_slot:
                    holding.has_slot = False
                    if (successor := self._paces[holding.definition.name].pass_on(holding)) is None:
                        self._agenda.occupy(holding.definition, -1)
                        if holding.definition.is_timer:  # there may be no end of their names
                            del self._paces[holding.definition.name]
                    else:
                        successor.has_slot = True
                        successors.append(successor)
            if (wakes and self._agenda.note(wakes)) or (len(successors) < len(holdings) and self._agenda.has_due()):
                self._changed.notify()
        if successors:
            self._worker.runs.dispatch(successors)

    def wake(self) -> None:
        with self._changed:
            self._changed.notify()

    def hold_off(self, seconds: float) -> None:
        self._not_before = self._worker.ledger.clock.monotonic() + seconds

    def claim_forever(self) -> None:
        while shares := self._wait_for_work():
            try:
                self.claim(shares)
            except Exception as error:
                self._worker.reporter.failed(ACTIVITY, error)
                self.hold_off(1)
            finally:
                self.is_claiming = False

    def _wait_for_work(self) -> list[Share]:
        worker, clock = self._worker, self._worker.ledger.clock
        with self._changed:
            while not worker.stopping:
                if not self._may_claim():
                    self._changed.wait(0.02)
                    continue
                self.is_claiming = True
                if shares := self._agenda.share_out(clock.now()):
                    return shares
                self.is_claiming = False
                # Not for ever: the store's clock may be set forward while this thread sleeps.
                self._changed.wait(min(clock.seconds_until(self._agenda.next_wake()), worker.settings.poll / 1000))
        return []

    def _may_claim(self) -> bool:
        """What we hold comes first: claiming while its commits or renewals lag would take over our own runs."""
        worker = self._worker
        if committer.ACTIVITY in worker.reporter.failing or self._worker.ledger.clock.monotonic() < self._not_before:
            return False
        runs = worker.runs
        uncommitted = len(runs.live) - len(runs.launched)
        return uncommitted <= worker.settings.concurrency + MOST_AHEAD and (not runs.live or worker.leases.are_current)

    def claim(self, shares: list[Share]) -> None:
        worker = self._worker
        ledger, op = worker.ledger, new_op()
        control, version = worker.gate.control
        marks = {
            lane: Mark(op, worker.id, definition.rules, control.pauses_of(definition.name))
            for lane, definition, _ in shares
        }
        limits = self._limits(shares)
        wants = [Want(lane, limit, json.encode(marks[lane]).decode()) for lane, limit in limits.items()]
        sent = 0.0

        def claim(replay: bool) -> Claimed:
            nonlocal sent
            sent = self._worker.ledger.clock.monotonic()
            # After an outage, only ask what the lost claim got. No record has this control version.
            expected = "?" if replay else version
            return ledger.store.claim(ledger.namespace, op, wants, worker.settings.lease, expected, replay=replay)

        claimed = ledger.call(claim, partial(worker.persist, ACTIVITY))
        ledger.clock.observe(claimed.now, sent)
        worker.answered(ACTIVITY)
        by_lane: dict[str, list[Record]] = {lane: [] for lane in limits}
        for record in claimed.records:
            lane = record.lane
            if lane not in by_lane:  # an edit has moved a replayed claim's record to another lane of its job
                lane = next(lane for lane, definition, _ in shares if definition.name == record.job)
            by_lane[lane].append(record)
        for lane, wake in claimed.wakes.items():
            if wake <= claimed.now and len(by_lane[lane]) < limits[lane]:
                claimed.wakes[lane] = ledger.clock.now() + max(
                    CONTENDED_WAIT, round((self._worker.ledger.clock.monotonic() - sent) * 1000)
                )
        self.note(claimed.wakes)
        self._start([(share, marks[share[0]], by_lane[share[0]]) for share in shares], claimed.now, sent)
        if claimed.control != version:
            worker.gate.reload()
        elif worker.gate.control[1] != version:
            worker.scout.on_control_change()  # it may have looked for aborted runs before these were known

    def _limits(self, shares: list[Share]) -> dict[str, int]:
        limits = {lane: slots for lane, _, slots in shares}
        room = min(MOST_AHEAD, self._worker.settings.batch_size - sum(limits.values()))
        for lane, definition, slots in shares:
            if definition.rules.delivery == "at_least_once":  # otherwise a crash would lose the ticks that waited
                limits[lane] += max(0, min(room // len(shares), self._paces[definition.name].ahead(slots)))
        return limits

    def _start(self, lanes: list[tuple[Share, Mark, list[Record]]], now: int, sent: float) -> None:
        worker = self._worker
        deadline, patience = worker.leases.deadline_from(sent), self._worker.ledger.clock.monotonic() + AHEAD_PATIENCE
        ready: list[Holding] = []
        to_commit: list[Holding] = []
        parked: list[Change] = []
        seated: list[tuple[Definition, int, list[Holding]]] = []
        for (_, definition, slots), mark, records in lanes:
            first_ready, first_to_commit = len(ready), len(to_commit)
            for record in records:
                try:
                    draft, may_start = starts.take(record, mark, now)
                except Exception as error:
                    parked.append(self._park(record, mark, error, now))
                    continue
                if may_start:
                    ready.append(Holding(definition, mark, draft, deadline, draft.schedule.running))
                    for row in draft.rows:
                        worker.reporter.recorded(row)
                else:
                    to_commit.append(Holding(definition, mark, draft, deadline))
            holdings = to_commit[first_to_commit:] + ready[first_ready:]
            for holding in holdings[slots:]:
                holding.has_slot, holding.time_limit = False, patience
            seated.append((definition, min(slots, len(holdings)), [each for each in holdings[slots:] if each.attempt]))
        if to_commit:
            worker.runs.supersede([holding.draft for holding in to_commit])
        worker.runs.live.update(ready, to_commit)
        starting = worker.runs.expect(ready)
        with self._changed:
            for definition, slots, waiting in seated:
                self._agenda.occupy(definition, slots)
                if waiting:
                    self._paces[definition.name].wait(waiting)
        worker.runs.dispatch(starting)
        worker.committer.add(to_commit)
        worker.leases.watch(deadline if len(starting) == len(ready) else min(deadline, patience))
        if parked:
            worker.ledger.commit(parked)

    def _park(self, record: Record, mark: Mark, error: Exception, now: int) -> Change:
        known = isinstance(error, UnreadableRecord)
        message = str(error) if known else f"The schedule {record.key!r} of job {record.job!r} is faulty: {error!r}"
        self._worker.reporter.error(message, error, record.job)
        # An earlier holder's mark is the only trace of what it started, so that one stays.
        return park(record, now, release=mark.op in record.mark)
