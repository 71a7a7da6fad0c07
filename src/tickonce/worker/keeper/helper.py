"""The process that renews a frozen worker's leases. A worker that is stopped, or dead, gets nothing from it."""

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

from tickonce.cluster import directory, limits, steps
from tickonce.cluster.namespace import Namespace, overwrite
from tickonce.cluster.reads import MAX_LEASED
from tickonce.errors import StoreError, UnreadableRecord
from tickonce.policy import freezes, outcomes
from tickonce.policy.codec import read_mark
from tickonce.policy.deploys import HEARTBEATS
from tickonce.policy.draft import Draft
from tickonce.policy.formats import Attempt, Fault, Heartbeat, Status
from tickonce.policy.rules import Rules
from tickonce.policy.starts import open_record
from tickonce.policy.steps import NO_STEPS, Chains
from tickonce.stores.contract import NEVER, Change, Record
from tickonce.stores.support import caller
from tickonce.values.times import format_duration
from tickonce.worker import leases
from tickonce.worker.keeper.board import CUTOFF, KILLED, PULSE, Board, fingerprint
from tickonce.worker.keeper.holders import possible_holders
from tickonce.worker.keeper.keeper import SHORT_LEASE, Brief, silence_for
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
        Helper(brief, Board(mmap(descriptor, end - length))).serve()


class _Run(NamedTuple):
    """A leased record, with its place on the board and what that says."""

    record: Record
    draft: Draft
    place: int
    owner: int
    has_succeeded: bool

    @property
    def rules(self) -> Rules:
        return read_mark(self.record.mark).rules

    @property
    def times_out_at(self) -> int:
        attempt, timeout = self.draft.body.running, self.rules.timeout
        return NEVER if attempt is None or timeout is None else attempt.started_at + timeout

    def finish(self, status: Status, now: int, error: str | None = None, chains: Chains = NO_STEPS) -> None:
        assert self.draft.body.running is not None
        outcome = outcomes.Outcome(status, self.draft.body.running.started_at, now, error)
        outcomes.finish(self.draft, outcome, self.rules, chains)


class Helper:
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
            if self._frozen_for() > self._silence:
                needed_at = monotonic()
                with suppress(StoreError):  # if the store is out of reach, the leases are meant to run out
                    if self._worker.status() in _NOT_RUNNING:
                        self._kill_lapsing_groups()
                    else:
                        self._keep_leases()

    def _frozen_for(self) -> float:
        return monotonic() - self._board.times[PULSE]

    def _keep_leases(self) -> None:
        namespace, lease = self._namespace, self._brief.lease
        now, held = namespace.now(ask=True), self._held()
        self._board.times[CUTOFF] = monotonic()  # after the read, so that it covers every claim in `held`
        sleep(0.01)  # for a start that had just passed its look at the cutoff, to show on the board
        runs, unstarted = self._own_claims(held, now)
        if self._frozen_for() * 1000 > freezes.RENEWED_LEASES * lease:
            threads = {run.owner for run in runs if run.owner > 0}
            staying = freezes.threads_to_keep(threads, possible_holders(self._worker, threads))
            runs = [run for run in runs if run.owner in staying]
            self._kill_lapsing_groups()
        limits.prolong(namespace, self._brief.worker_id, lease)
        runs = self._renew(runs)
        for draft in unstarted:
            outcomes.withdraw(draft)
            draft.releases = True
        namespace.commit([draft.change(now) for draft in unstarted])  # what loses a race is met again in the next round
        runs = self._record_successes(runs, now)
        late = [run for run in runs if run.owner > 0 and now >= run.times_out_at]
        holders = possible_holders(self._worker, {run.owner for run in late})
        if self._frozen_for() > self._silence:
            namespace.commit([_time_out(run, now) for run in late if run.owner in holders])
            self._beat({run.draft.job for run in runs})

    def _kill_lapsing_groups(self) -> None:
        """The worker's commands and children go on without it, and would run beside their takeovers."""
        if groups := {place: -cell.owner for place, cell in self._board.cells() if cell.owner < 0}:
            now = self._namespace.now()
            for run in self._own_claims(self._held(), now)[0]:
                if run.record.lease_until - now > self._silence * 500:
                    groups.pop(run.place, None)
        for place, group in groups.items():
            self._board.set_renewed_until(place, KILLED)
            with suppress(OSError):
                os.killpg(group, signal.SIGKILL)

    def _held(self) -> list[Record]:
        return self._namespace.ask(self._namespace.store.held, limit=MAX_LEASED)

    def _own_claims(self, held: list[Record], now: int) -> tuple[list[_Run], list[Draft]]:
        """Return those that have started, and those that have not."""
        cells = {(cell.record, cell.token): (place, cell) for place, cell in self._board.cells()}
        newest_tokens = dict(sorted(cells))
        started, unstarted = [], []
        for record in held:
            with suppress(UnreadableRecord):
                draft, name = open_record(record), fingerprint(record.job, record.key)
                if found := cells.get((name, record.token)):
                    place, cell = found
                    started.append(_Run(record, draft, place, cell.owner, cell.has_succeeded))
                elif (attempt := draft.body.running) and self._is_own(record, attempt, now):
                    # After the store's clock is set back, a takeover's token can pass for ours. If the board has
                    # a start of this attempt under an older token, handing it back would run it twice unflagged.
                    has_started = newest_tokens.get(name, 0) // 1000 >= attempt.started_at
                    if not has_started:
                        unstarted.append(draft)
        return started, unstarted

    def _is_own(self, record: Record, attempt: Attempt, now: int) -> bool:
        """Whether this worker leased a record, and still does."""
        born_at = now - (monotonic() - self._brief.born_at) * 1000  # an earlier process may have had the same id
        # Until a takeover is committed, only its token, which is its time in microseconds, tells it from our claim.
        is_taken_over = (
            record.version != attempt.claim and record.token // 1000 > attempt.started_at + self._brief.lease / 2
        )
        is_leased = born_at < attempt.started_at and now < record.lease_until
        return attempt.worker == self._brief.worker_id and is_leased and not is_taken_over

    def _renew(self, runs: list[_Run]) -> list[_Run]:
        namespace, lease, sent = self._namespace, self._brief.lease, monotonic()
        by_id = {run.draft.record_id: run for run in runs}
        for id_ in leases.locked(namespace, list(by_id)):
            del by_id[id_]
        for id_ in leases.renew_drafts(namespace, [run.draft for run in by_id.values()], lease):
            del by_id[id_]
        for run in by_id.values():
            self._board.set_renewed_until(run.place, sent + lease / 1000 * TRUSTED_SHARE)
        return list(by_id.values())

    def _record_successes(self, runs: list[_Run], now: int) -> list[_Run]:
        """Let the schedules of runs that had ended just before the freeze go on. Returns the other runs."""
        if ended := [run for run in runs if run.has_succeeded and run.draft.body.running]:
            chains = steps.stored_chains(self._namespace)
            for run in ended:
                run.finish("succeeded", now, chains=chains)
            conflicts = self._namespace.commit([run.draft.change(now) for run in ended])
            for run in ended:
                if run.draft.record_id not in conflicts:
                    self._board.set_recorded(run.place)
        return [run for run in runs if not run.has_succeeded]

    def _beat(self, waiting_jobs: set[str]) -> None:
        """Without a heartbeat, the worker's jobs would pass for dormant, and nothing would say why they wait."""
        namespace, own = self._namespace, (HEARTBEATS, self._brief.worker_id)
        record = namespace.get(own)
        if (beat := directory.readable(record, Heartbeat)) is None:
            return
        now, faults = namespace.now(), [Fault(_FROZEN)]
        stuck_since = round(now - self._frozen_for() * 1000) + freezes.STUCK_LEASES * self._brief.lease
        if waiting_jobs and stuck_since < now:
            faults.append(Fault(_FROZEN, tuple(sorted(waiting_jobs)), stuck_since))
        beat = replace(beat, seen_at=now, expires_at=now + beat.expires_at - beat.seen_at, faults=tuple(faults))
        namespace.commit([overwrite(own, record, beat)])


def _time_out(run: _Run, now: int) -> Change:
    """Its lease stays, since its retry or its next tick would freeze another worker."""
    error = f"The run passed its timeout of {format_duration(run.rules.timeout or 0)} while it held the GIL."
    run.finish("timed_out", now, error)
    run.draft.releases = False
    return run.draft.change(now)
