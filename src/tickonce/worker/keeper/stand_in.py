"""The process that looks after a frozen worker's claims. One that is stopped, or dead, gets nothing from it."""

import os
import pickle
import signal
from contextlib import suppress
from math import inf
from mmap import mmap
from select import select
from time import monotonic, sleep
from typing import Final, NamedTuple

import psutil
from msgspec.structs import replace

from tickonce.cluster import directory
from tickonce.cluster.namespace import Namespace, isolating, note
from tickonce.cluster.reads import MAX_LEASED
from tickonce.errors import StoreError, UnreadableRecord
from tickonce.policy import freezes, outcomes
from tickonce.policy.deploys import HEARTBEATS
from tickonce.policy.draft import Draft, has_work
from tickonce.policy.formats import Attempt, Fault, Heartbeat, Status
from tickonce.policy.freezes import Frozen
from tickonce.policy.rules import Rules
from tickonce.policy.starts import open_record, read_mark
from tickonce.stores.contract import Change, RecordId
from tickonce.stores.support import caller, in_batches
from tickonce.stores.transactions import CompletingStore
from tickonce.values.times import format_duration
from tickonce.worker.keeper.board import RUNNING, SUCCEEDED, Board, Cell, fingerprint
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
    place: int
    cell: Cell


class StandIn:
    """It acts only while the worker's pulse is silent."""

    def __init__(self, brief: Brief, board: Board) -> None:
        self._brief = brief
        self._board = board
        self._worker = psutil.Process(brief.pid)
        self._namespace = Namespace(brief.open_store(), brief.namespace)
        self._silence = silence_for(brief.lease)

    def serve(self) -> None:
        """The standard input closes when the worker dies."""
        linger = inf if self._brief.lease < SHORT_LEASE else LINGER
        needed_at, pause = monotonic(), 0.0
        while not select([0], [], [], pause)[0] and monotonic() < needed_at + linger:
            pause = self._silence / 4
            if self._is_frozen() and self._worker.status() not in _NOT_RUNNING:
                needed_at = monotonic()
                with suppress(StoreError):  # if the store is out of reach, the leases are meant to run out
                    self._look_after()

    def _is_frozen(self) -> bool:
        return monotonic() - self._board.pulse > self._silence

    def _look_after(self) -> None:
        namespace = self._namespace
        now = self._board.recalled_before = namespace.now(ask=True)
        sleep(0.01)  # for a start that had just passed its look at the recall, to show on the board
        started, unstarted = self._own_claims(now)
        started = self._renew(started)
        for draft in unstarted:
            outcomes.withdraw(draft)
            draft.releases = True
        self._commit([draft.change(now) for draft in unstarted])
        threads = {each.cell.owner for each in started if each.cell.state == RUNNING and each.cell.owner > 0}
        holders = possible_holders(self._worker, threads) if threads else set()
        if self._is_frozen():
            frozen_for = round((monotonic() - self._board.pulse) * 1000)
            waiting = self._settle(started, holders, frozen_for, namespace.now())
            self._beat(waiting, frozen_for)

    def _own_claims(self, now: int) -> tuple[list[_Started], list[Draft]]:
        cells: dict[int, list[tuple[int, Cell]]] = {}
        for place, cell in self._board.cells():
            cells.setdefault(cell.record, []).append((place, cell))
        started, unstarted = [], []
        for record in self._namespace.ask(self._namespace.store.held, limit=MAX_LEASED):
            with suppress(UnreadableRecord):
                draft, runs = open_record(record), cells.get(fingerprint(record.job, record.key), [])
                attempt = draft.schedule.running
                if own := [(place, cell) for place, cell in runs if cell.token == record.token]:
                    started.append(_Started(draft, read_mark(record.mark).rules, *own[0]))
                elif attempt and record.lease_until > now and self._is_unstarted(attempt, runs, now):
                    unstarted.append(draft)
        return started, unstarted

    def _is_unstarted(self, attempt: Attempt, runs: list[tuple[int, Cell]], now: int) -> bool:
        born_at = now - (monotonic() - self._brief.born_at) * 1000  # an earlier process may have had the same id
        is_own = attempt.worker == self._brief.worker_id and born_at < attempt.started_at < now
        # With a start under another token on the board, this is somebody's takeover of that run.
        return is_own and all(cell.started_at < attempt.started_at for _, cell in runs)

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

    def _settle(self, started: list[_Started], holders: set[int], frozen_for: int, now: int) -> set[str]:
        """Record the runs that have a verdict, and return the jobs of those that still wait for this worker."""
        runs = [
            Frozen(
                cell.started_at,
                rules.timeout,
                is_running,
                cell.state == SUCCEEDED,
                is_running and cell.owner in holders,
            )
            for _, rules, _, cell in started
            for is_running in [cell.state == RUNNING]
        ]
        holder, changes, waiting = freezes.culprit(runs), [], set()
        for each, run, status in zip(
            started, runs, freezes.verdicts(runs, frozen_for, self._brief.lease, now), strict=True
        ):
            draft = each.draft
            if status is not None and draft.schedule.running is not None:
                self._finish(each, status, now)
                # Its retry or its next tick would freeze another worker, so the lease stays until this one is gone.
                draft.releases = run is not holder or not has_work(draft.schedule)
                changes.append(draft.change(now))
            if not draft.releases:
                waiting.add(draft.job)
        self._commit(changes)
        return waiting

    def _finish(self, run: _Started, status: Status, now: int) -> None:
        if run.cell.state == RUNNING and run.cell.owner < 0:
            with suppress(OSError):
                os.killpg(-run.cell.owner, signal.SIGKILL)
        error = {
            "timed_out": f"The run passed its timeout of {format_duration(run.rules.timeout or 0)}, "
            "while a call that holds the GIL had frozen its worker.",
            "interrupted": "A call that holds the GIL froze its worker.",
        }.get(status)
        outcomes.finish(run.draft, outcomes.Outcome(status, run.cell.started_at, now, error), run.rules)

    def _commit(self, changes: list[Change]) -> None:
        for _ in isolating(self._namespace.commit, changes):
            pass  # what is refused, or loses a race, is looked at again in the next round

    def _beat(self, waiting: set[str], frozen_for: int) -> None:
        """Without a heartbeat, the worker's jobs would pass for dormant, and nothing would say why they wait."""
        namespace, own = self._namespace, (HEARTBEATS, self._brief.worker_id)
        record = namespace.read([own]).get(own)
        if (beat := directory.readable(record, Heartbeat)) is None:
            return
        now, faults = namespace.now(), [Fault(_FROZEN)]
        if waiting and (overdue := frozen_for - freezes.STUCK_LEASES * self._brief.lease) > 0:
            faults.append(Fault(_FROZEN, tuple(sorted(waiting)), now - overdue))
        beat = replace(beat, seen_at=now, expires_at=now + beat.expires_at - beat.seen_at, faults=tuple(faults))
        namespace.commit([note(own, record, beat)])
