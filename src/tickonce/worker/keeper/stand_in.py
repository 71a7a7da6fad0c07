"""The process that looks after a frozen worker's claims. One that is stopped, or dead, gets nothing from it."""

import os
import pickle
import signal
from contextlib import suppress
from math import inf
from mmap import mmap
from select import select
from time import monotonic, sleep
from typing import Any, Final, NamedTuple

import psutil
from msgspec.structs import replace

from tickonce.cluster import directory, limits, steps
from tickonce.cluster.namespace import Namespace, isolating, overwrite
from tickonce.cluster.reads import MAX_LEASED
from tickonce.errors import StoreError, UnreadableRecord
from tickonce.policy import freezes, outcomes
from tickonce.policy.codec import read_mark
from tickonce.policy.deploys import HEARTBEATS
from tickonce.policy.draft import Draft
from tickonce.policy.formats import Attempt, Fault, Heartbeat, Status
from tickonce.policy.freezes import Frozen
from tickonce.policy.rules import Rules
from tickonce.policy.starts import open_record
from tickonce.policy.steps import NO_STEPS, Chains
from tickonce.stores.contract import Change, Record, RecordId
from tickonce.stores.support import caller, in_batches
from tickonce.stores.transactions import CompletingStore
from tickonce.values.times import format_duration
from tickonce.worker.keeper.board import RUNAWAY, RUNNING, SUCCEEDED, Board, Cell, fingerprint
from tickonce.worker.keeper.keeper import SHORT_LEASE, Brief, silence_for
from tickonce.worker.keeper.threads import possible_holders
from tickonce.worker.table import TRUSTED_SHARE

LINGER: Final = 60.0
"""Seconds for which it stays after a freeze, in case of another."""

_NOT_RUNNING: Final = (psutil.STATUS_STOPPED, psutil.STATUS_TRACING_STOP, psutil.STATUS_ZOMBIE)
_FROZEN: Final = "its process is frozen by a call that holds the GIL"


def main(descriptor: int) -> None:
    end = os.fstat(descriptor).st_size - 4
    length = int.from_bytes(os.pread(descriptor, 4, end))
    brief: Brief = pickle.loads(os.pread(descriptor, length, end - length))
    caller.set("worker")
    with suppress(psutil.NoSuchProcess):
        StandIn(brief, Board(mmap(descriptor, brief.board_size))).serve()


class _Started(NamedTuple):
    draft: Draft
    rules: Rules
    lease_until: int
    place: int
    cell: Cell

    def as_frozen(self, holders: set[int]) -> Frozen:
        cell, strict = self.cell, self.rules.delivery == "at_most_once"
        state: Any = {RUNNING: "running", SUCCEEDED: "succeeded"}.get(cell.state, "ended")
        holds = cell.state in (RUNNING, RUNAWAY) and cell.owner in holders
        return Frozen(cell.started_at, self.rules.timeout, state, holds, cell.owner < 0, strict)


class StandIn:
    """It acts only while the worker's pulse is silent."""

    def __init__(self, brief: Brief, board: Board) -> None:
        self._brief = brief
        self._board = board
        self._worker = psutil.Process(brief.pid)
        self._namespace = Namespace(brief.open_store(), brief.namespace)
        self._silence = silence_for(brief.lease)
        self._blamed: str | None = None

    def serve(self) -> None:
        """The standard input closes when the worker dies."""
        linger = inf if self._brief.lease < SHORT_LEASE else LINGER
        needed_at, pause = monotonic(), 0.0
        while not select([0], [], [], pause)[0] and monotonic() < needed_at + linger:
            pause = self._silence / 4
            if not self._is_frozen():
                self._blamed = None
            elif self._worker.status() in _NOT_RUNNING:
                self._stop_what_is_taken_over()
            else:
                needed_at = monotonic()
                with suppress(StoreError):  # if the store is out of reach, the leases are meant to run out
                    self._look_after()

    def _is_frozen(self) -> bool:
        return monotonic() - self._board.pulse > self._silence

    def _stop_what_is_taken_over(self) -> None:
        """A stopped worker's commands and children go on, and would run beside their takeovers."""
        groups = {place: cell for place, cell in self._board.cells() if cell.state == RUNNING and cell.owner < 0}
        with suppress(StoreError):
            now = self._namespace.now() if groups else 0
            for each in self._own_claims(now)[0] if groups else ():
                if each.lease_until - now > self._silence * 500:
                    groups.pop(each.place, None)
            for cell in groups.values():
                _kill(cell)

    def _look_after(self) -> None:
        namespace = self._namespace
        now = self._board.recalled_before = namespace.now(ask=True)
        sleep(0.01)  # for a start that had just passed its look at the recall, to show on the board
        started, unstarted = self._own_claims(now)
        limits.prolong(namespace, self._brief.worker_id, self._brief.lease)
        started = self._renew(started)
        for draft in unstarted:
            outcomes.withdraw(draft)
            draft.releases = True
        self._commit([draft.change(now) for draft in unstarted])
        cells = [cell for _, cell in self._board.cells() if cell.state in (RUNNING, RUNAWAY) and cell.owner > 0]
        holders = possible_holders(self._worker, {cell.owner for cell in cells}) if cells else set()
        if not self._is_frozen():
            return
        frozen_for, now = round((monotonic() - self._board.pulse) * 1000), namespace.now()
        runs = [each.as_frozen(holders) for each in started]
        culprit = self._blamed
        if (holder := freezes.culprit(runs)) is not None and (holder.is_late(now) or frozen_for > freezes.BLAME_AFTER):
            culprit = next(each.draft.job for each, run in zip(started, runs, strict=True) if run is holder)
        if not any(run.may_hold_gil for run in runs):
            culprit = self._job_of([cell for cell in cells if cell.owner in holders]) or culprit
        waiting = self._settle(started, runs, frozen_for, now)
        self._beat(waiting, frozen_for, self._blamed or culprit)

    def _job_of(self, runaways: list[Cell]) -> str | None:
        jobs = {fingerprint(job, ""): job for job in directory.registrations(self._namespace)} if runaways else {}
        return jobs.get(max(runaways, key=lambda cell: cell.started_at).job) if runaways else None

    def _own_claims(self, now: int) -> tuple[list[_Started], list[Draft]]:
        cells: dict[int, list[tuple[int, Cell]]] = {}
        for place, cell in self._board.cells():
            cells.setdefault(cell.record, []).append((place, cell))
        started, unstarted = [], []
        for record in self._namespace.ask(self._namespace.store.held, limit=MAX_LEASED):
            with suppress(UnreadableRecord):
                draft, runs = open_record(record), cells.get(fingerprint(record.job, record.key), [])
                attempt = draft.body.running
                if own := [(place, cell) for place, cell in runs if cell.token == record.token]:
                    started.append(_Started(draft, read_mark(record.mark).rules, record.lease_until, *own[0]))
                elif attempt and record.lease_until > now and self._is_unstarted(record, attempt, now):
                    unstarted.append(draft)
        return started, unstarted

    def _is_unstarted(self, record: Record, attempt: Attempt, now: int) -> bool:
        """For a record that is not on the board."""
        born_at = now - (monotonic() - self._brief.born_at) * 1000  # an earlier process may have had the same id
        # Until a takeover is committed, only its token, which is its time in microseconds, tells it from our claim.
        is_taken_over = (
            record.version != attempt.claim and record.token // 1000 > attempt.started_at + self._brief.lease / 2
        )
        return attempt.worker == self._brief.worker_id and born_at < attempt.started_at < now and not is_taken_over

    def _renew(self, started: list[_Started]) -> list[_Started]:
        namespace, lease, sent = self._namespace, self._brief.lease, monotonic()
        kept: dict[RecordId, _Started] = {each.draft.record_id: each for each in started}
        if kept and isinstance(namespace.store, CompletingStore):
            for id_ in namespace.store.locked(namespace.name, list(kept)):
                del kept[id_]
        for batch in in_batches([(*id_, each.draft.token) for id_, each in kept.items()]):
            for id_ in namespace.store.renew(namespace.name, batch, lease):
                del kept[id_]
        for each in kept.values():
            self._board.cover(each.place, sent + lease / 1000 * TRUSTED_SHARE)
        return list(kept.values())

    def _settle(self, started: list[_Started], runs: list[Frozen], frozen_for: int, now: int) -> set[str]:
        """Record the runs that have a verdict, and return the jobs of those that still wait for this worker."""
        is_alone = not directory.live_heartbeats(self._namespace).keys() - {self._brief.worker_id}
        verdicts = freezes.verdicts(runs, frozen_for, self._brief.lease, now, is_alone=is_alone)
        holder, changes, waiting = freezes.culprit(runs), [], set()
        chains = steps.stored_chains(self._namespace) if "succeeded" in verdicts else NO_STEPS
        for each, run, status in zip(started, runs, verdicts, strict=True):
            draft = each.draft
            if status is not None and draft.body.running is not None:
                self._finish(each, status, chains, now)
                # Its retry or its next tick would freeze another worker, so the lease stays until this one is gone.
                draft.releases = run is not holder or not draft.body.has_work
                changes.append(draft.change(now))
            if not draft.releases:
                waiting.add(draft.job)
        self._commit(changes)
        return waiting

    def _finish(self, run: _Started, status: Status, chains: Chains, now: int) -> None:
        if run.cell.state == RUNNING and run.cell.owner < 0:
            _kill(run.cell)
        error = {
            "timed_out": f"The run passed its timeout of {format_duration(run.rules.timeout or 0)}, "
            "while a call that holds the GIL had frozen its worker.",
            "interrupted": "A call that holds the GIL froze its worker.",
        }.get(status)
        outcome = outcomes.Outcome(status, run.cell.started_at, now, error)
        outcomes.finish(run.draft, outcome, run.rules, chains)

    def _commit(self, changes: list[Change]) -> None:
        for _ in isolating(self._namespace.commit, changes):
            pass  # what is refused, or loses a race, is looked at again in the next round

    def _beat(self, waiting: set[str], frozen_for: int, culprit: str | None) -> None:
        """Without a heartbeat, the worker's jobs would pass for dormant, and nothing would say why they wait."""
        namespace, own = self._namespace, (HEARTBEATS, self._brief.worker_id)
        record = namespace.read([own]).get(own)
        if (beat := directory.readable(record, Heartbeat)) is None:
            return
        message = _FROZEN if culprit is None else f"{_FROZEN}, probably in job {culprit!r}"
        now, faults = namespace.now(), [Fault(message, (), culprit)]
        if waiting and (overdue := frozen_for - freezes.STUCK_LEASES * self._brief.lease) > 0:
            faults.append(Fault(message, tuple(sorted(waiting)), stuck_since=now - overdue))
        beat = replace(beat, seen_at=now, expires_at=now + beat.expires_at - beat.seen_at, faults=tuple(faults))
        if not namespace.commit([overwrite(own, record, beat)]) and culprit != self._blamed:
            directory.alert_workers(namespace)
            self._blamed = culprit


def _kill(cell: Cell) -> None:
    with suppress(OSError):
        os.killpg(-cell.owner, signal.SIGKILL)
