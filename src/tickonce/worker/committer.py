"""Writing the ends of runs, and the starts that a claim alone does not mark, many records to a commit."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from typing import Final

from tickonce.cluster import deaths, reads
from tickonce.cluster.namespace import PASSING, Patience, isolating, new_op, split
from tickonce.errors import LeaseLost, StoreError, UnreadableRecord
from tickonce.policy import awaiting, misfits, outcomes, starts
from tickonce.policy.draft import park
from tickonce.policy.formats import Fault
from tickonce.policy.names import awaiting_lane, parse_lane
from tickonce.stores.contract import Change, Record, RecordId, Row
from tickonce.values.tracebacks import headline
from tickonce.worker import follow_ups, leases, unconfirmed
from tickonce.worker.claim import Claim
from tickonce.worker.health import COMMITTING
from tickonce.worker.part import Part

Write = tuple[Claim, Change]
_Answer = tuple[str, Sequence[Write], dict[RecordId, Record | None]]
"""A commit's op, what it sent, and the records that others had changed."""

REFUSED_WAIT: Final = 1.0


@dataclass
class Committer(Part):
    """Takes claims that are preparing or ending, and tells the table what became of each."""

    commit_later: Callable[[list[Claim], float], None]
    refused: set[Claim] = field(default_factory=set)
    """Claims whose writes the store refuses. They keep their leases, so that their ticks do not run again."""

    def commit(self, claims: list[Claim]) -> None:
        """Keep trying until the store answers."""
        patience = self.health.persisting(COMMITTING)
        locked: set[Claim] = set()
        try:
            if completing := {claim.draft.record_id: claim for claim in claims if claim.completion is not None}:
                ids = self.namespace.call(lambda _: leases.locked(self.namespace, list(completing)), patience)
                locked = {completing[id_] for id_ in ids}
                self.commit_later(list(locked), self.health.retry_pause)
                claims = self._not_completed([claim for claim in claims if claim not in locked], patience)
            self.write(claims, patience)
        except Exception as error:
            left = [claim for claim in claims if claim.phase in ("preparing", "ending") and claim not in locked]
            self.reporter.error(f"Could not record {len(left)} run(s), so their leases will run out: {error}", error)
            self._drop(left)

    def write(self, claims: list[Claim], patience: Patience | None = None) -> bool:
        """Return False if one of them has lost its lease."""
        none_lost, refused = True, []
        while claims:
            now = self.namespace.clock.now()
            first, claims = _one_per_record(claims)
            follow_ups.expire(self.namespace, self.controls.chains, first, now)
            follow_ups.keep_traces(self.namespace, first)
            writes = list(self._writes(first, now))
            for part in split([change for _, change in writes]):
                for sent, answer in isolating(partial(self._send, patience), writes[part]):
                    if isinstance(answer, Exception):
                        refused.append(self._set_aside(sent[0][0], answer))
                        continue
                    op, written, conflicts = answer
                    if conflicts:
                        written, raced = self._sort_out(written, conflicts)
                        reopened = [claim for claim in raced if self._reopen(claim, conflicts[claim.draft.record_id])]
                        claims += reopened
                        none_lost &= len(reopened) == len(raced)
                    self._confirm(written, op)
        self.commit_later(refused, REFUSED_WAIT)
        return none_lost

    def _send(self, patience: Patience | None, writes: Sequence[Write]) -> _Answer:
        op = new_op()
        try:
            conflicts = self.namespace.commit_as(op, [change for _, change in writes], patience)
        except Exception as error:
            [(claim, change), *others] = writes
            if isinstance(error, PASSING) or others or not change.rows:
                raise
            op, plain = new_op(), outcomes.without_text(claim.draft).change(self.namespace.clock.now())
            conflicts, writes = self.namespace.commit_as(op, [plain], patience), [(claim, plain)]
            self.reporter.error(f"The store refused the text of a run of {change.job!r}: {error}", error, change.job)
        self.health.answered(COMMITTING)
        return op, writes, conflicts

    def _sort_out(
        self, sent: Sequence[Write], conflicts: dict[RecordId, Record | None]
    ) -> tuple[list[Write], list[Claim]]:
        """Return the writes that are stored, and the claims that lost a race.

        After a long outage the store has forgotten a commit's op, and takes its replay for a conflict.
        """
        is_recorded = self.table.board.is_recorded  # by the helper, during a freeze
        raced = {each: change for each, change in sent if each.draft.record_id in conflicts and not is_recorded(each)}
        ends = [
            (claim, change.rows[-1])
            for claim, change in raced.items()
            if change.release and change.rows and not claim.still_leases(conflicts[claim.draft.record_id])
        ]
        with suppress(StoreError):
            for claim in unconfirmed.stored(self.namespace, ends):
                del raced[claim]
        return [(claim, change) for claim, change in sent if claim not in raced], list(raced)

    def _set_aside(self, claim: Claim, error: Exception) -> Claim:
        self.refused.add(claim)
        self.health.recovered(COMMITTING)
        fault = Fault(f"the store refuses to record a run of job {claim.draft.job!r}", (claim.draft.job,))
        self.health.flag(COMMITTING, fault, f"It keeps the lease, and keeps trying. {error}")
        return claim

    def _not_completed(self, claims: list[Claim], patience: Patience) -> list[Claim]:
        """Confirm the ticks that handlers have ended in transactions of their own, and return the other claims."""
        ends = [(claim, claim.completion[1].rows[-1]) for claim in claims if claim.completion is not None]
        completed = self.namespace.call(lambda _: unconfirmed.stored(self.namespace, ends), patience)
        writes = []
        for claim in claims:
            if claim.completion is None or claim.outcome is None:
                continue
            if claim in completed:
                claim.draft, change = claim.completion
                writes.append((claim, change))
                if claim.raised is not None:
                    error, job = headline(claim.outcome.error or ""), change.job
                    message = f"A run of {job!r} raised {error} after it had completed its tick."
                    self.reporter.error(message, claim.raised.error, job)
            elif claim.outcome.status == "succeeded":
                claim.outcome.status = "failed"
                claim.outcome.error = "The handler called complete_in, but that transaction did not commit."
        self._confirm(writes)
        return [claim for claim in claims if claim not in completed]

    def _writes(self, claims: list[Claim], now: int) -> Iterator[Write]:
        for claim in claims:
            try:
                change = self._change(claim, now)
            except Exception as error:
                self.reporter.error(
                    f"Could not record a run, so its lease will run out: {error}", error, claim.draft.job
                )
                self._drop([claim])
            else:
                yield claim, change

    def _change(self, claim: Claim, now: int) -> Change:
        draft = claim.draft
        if (attempt := draft.body.running) is not None:
            if claim.outcome is not None:
                claim.reported_rows = len(draft.rows)
                outcomes.finish(draft, claim.outcome, claim.mark.rules, self.controls.chains)
            elif claim.misfit and misfits.is_beyond_repair(draft.body, attempt):
                error = f"Its args are no longer the schedule's, and do not fit. Backfill it instead. {claim.misfit}"
                claim.misfit, claim.outcome = "", outcomes.Outcome("failed", now, now, error, is_final=True)
                return self._change(claim, now)
            elif claim.phase == "ending":
                outcomes.withdraw(draft)
                draft.releases = True
            elif deaths.must_fail(self.namespace, draft):
                outcomes.fail_for_crashes(draft, claim.mark.rules, now)
        change = draft.change(now)
        if claim.misfit:
            signature = claim.definition.handler.signature
            change.lane = misfits.lane_for(change.lane, parse_lane(claim.lane), signature, self.controls.born_at)
        elif claim.awaits and draft.releases:
            change.lane, change.due_at = awaiting_lane(change.lane), awaiting.place_in_lane(draft.body, change.due_at)
        return change

    def _reopen(self, claim: Claim, record: Record | None) -> bool:
        """After a conflict, start again from the current record, so that an edit made during the run is kept."""
        now = self.namespace.clock.now()
        try:
            if record is None or not claim.still_leases(record):
                if outcome := claim.outcome:
                    raise LeaseLost(f"{claim.run_id} lost its lease, so its end ({outcome.status}) was not recorded.")
            elif claim.phase == "ending":
                claim.draft = starts.open_record(record)
                claim.draft.job_pauses = claim.mark.pauses  # after a takeover, the stored mark is the dead worker's
                if claim.draft.body.running is None and claim.attempt:  # the helper has recorded its timeout
                    claim.draft.releases = True
                    for row in reads.rows_of(self.namespace, claim.draft.tick_of(claim.attempt), ["timed_out"])[:1]:
                        self.reporter.recorded(row, will_retry=claim.will_be_retried)
                return True
            else:
                claim.draft = starts.take(record, claim.mark, now)[0]
                return True
        except Exception as error:
            self.reporter.error(str(error), error, claim.draft.job)
            if isinstance(error, UnreadableRecord) and record is not None:
                with suppress(StoreError):  # whoever takes it over parks it too
                    self.namespace.commit([park(record, now, release=False)])
        self._drop([claim])
        return False

    def _confirm(self, writes: Sequence[Write], op: str = "") -> None:
        """Act on changes that the store has accepted. With no `op`, each draft has its new version already."""
        wakes: dict[str, int] = {}
        started, done, messages, successes = [], [], list[RecordId](), list[Row]()
        heard = set(filter(self.reporter.is_heard, {claim.definition for claim, _ in writes}))
        for claim, change in writes:
            if len(rows := change.rows) == 1 and rows[0].status == "succeeded":
                if claim.definition in heard:
                    successes += rows
            elif rows:
                self._report(claim, change)
            if change.spawn or change.body is not None:
                for write in (change, *change.spawn) if change.release else change.spawn:
                    _add_wake(wakes, write)
                messages += follow_ups.to_deliver(claim, change)
            if change.release:
                done.append(claim)
            else:
                claim.draft.version, claim.draft.rows, claim.draft.spawn = op, (), ()
                started.append(claim)
        self.reporter.recorded(*successes)
        leases.secure(self.namespace, self.health, started, self.lease)
        if messages:
            # A shutdown waits for the claims that the table has, so these stay there until their messages are through.
            self._tell_table(started, [], {})
            started = []
            for write in follow_ups.deliver(self.namespace, self.reporter, messages, (claim for claim, _ in writes)):
                _add_wake(wakes, write)
        self._tell_table(started, done, wakes)

    def _report(self, claim: Claim, change: Change) -> None:
        if claim.attempt is None:
            self.reporter.recorded(*change.rows)
        elif claim.outcome is not None:
            if claim.completion is None:
                self.reporter.recorded(*change.rows[claim.reported_rows : -1])
            self.reporter.recorded(change.rows[-1], raised=claim.raised, will_retry=claim.will_be_retried)

    def _drop(self, claims: list[Claim]) -> None:
        self._tell_table([], claims, {})

    def _tell_table(self, started: list[Claim], done: list[Claim], wakes: dict[str, int]) -> None:
        if self.refused:
            self.refused.difference_update(started, done)
            if not self.refused:
                self.health.clear(COMMITTING)
        self.carry_out(self.table.committed(started, done, wakes))


def _add_wake(wakes: dict[str, int], write: Change) -> None:
    if write.body is not None:
        wakes[write.lane] = min(write.due_at, wakes.get(write.lane, write.due_at))


def _one_per_record(claims: list[Claim]) -> tuple[list[Claim], list[Claim]]:
    """A commit may name a record only once, so a second claim of it waits for the next."""
    first = {(claim.draft.job, claim.draft.record_key): claim for claim in reversed(claims)}
    if len(first) == len(claims):
        return claims, []
    chosen = set(first.values())
    return list(chosen), [claim for claim in claims if claim not in chosen]
