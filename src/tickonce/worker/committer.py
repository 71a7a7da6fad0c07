"""Writing the ends of runs, and the starts that a claim alone does not mark, many records to a commit."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass

from tickonce.cluster.namespace import Namespace, Patience, new_op, split
from tickonce.errors import LeaseLost
from tickonce.policy import outcomes, starts
from tickonce.policy.draft import Draft, same_tick
from tickonce.policy.formats import Attempt
from tickonce.policy.names import SEPARATOR
from tickonce.stores.contract import Change, HistoryQuery, Record, Row
from tickonce.stores.transactions import CompletingStore
from tickonce.values.tracebacks import summary
from tickonce.views import read_entry
from tickonce.worker.claim import Claim
from tickonce.worker.health import COMMITTING, Health
from tickonce.worker.reporter import Reporter
from tickonce.worker.table import ClaimTable, Effects

Write = tuple[Claim, Change]


@dataclass
class Committer:
    """Takes claims that are preparing or ending, and tells the table what became of each."""

    namespace: Namespace
    table: ClaimTable
    health: Health
    reporter: Reporter
    carry_out: Callable[[Effects], None]

    def commit(self, claims: list[Claim]) -> list[Claim]:
        """Keep trying until the store answers. Returns those that have to wait for their handlers' transactions."""
        patience = self.health.persisting(COMMITTING)
        locked: set[Claim] = set()
        try:
            if any(claim.completion is not None for claim in claims):
                locked = self.namespace.call(lambda _: locked_by_handlers(self.namespace, claims), patience)
                claims = [claim for claim in claims if claim not in locked and not self._was_completed(claim, patience)]
            self.write(claims, patience)
        except Exception as error:
            left = [claim for claim in claims if claim.phase in ("preparing", "ending") and claim not in locked]
            self.reporter.error(f"Could not record {len(left)} run(s), so their leases will run out: {error}", error)
            self._drop(left)
        return list(locked)

    def write(self, claims: list[Claim], patience: Patience | None = None) -> bool:
        """Return whether all of them were written, which one that has lost its lease is not."""
        all_written = True
        while claims:
            now = self.namespace.clock.now()
            first, claims = _one_per_record(claims)
            changes = [self._change(claim, now) for claim in first]
            for part in split(changes):
                op, writes = new_op(), list(zip(first[part], changes[part], strict=True))
                if conflicts := self.namespace.commit_as(op, changes[part], patience):
                    raced = [(claim, conflicts[id_]) for claim, c in writes if (id_ := (c.job, c.key)) in conflicts]
                    reopened = [claim for claim, record in raced if self._reopen(claim, record, now)]
                    claims += reopened
                    all_written &= len(reopened) == len(raced)
                    writes = [(claim, change) for claim, change in writes if (change.job, change.key) not in conflicts]
                self.health.answered(COMMITTING)
                self._confirm(writes, op)
        return all_written

    def _was_completed(self, claim: Claim, patience: Patience) -> bool:
        """Find out whether the handler ended its tick in a transaction of its own that has committed."""
        if claim.completion is None:
            return False
        assert claim.outcome is not None
        draft, change = claim.completion
        namespace, row = self.namespace, change.rows[-1]
        query = HistoryQuery(job=row.job, statuses=[row.status], since=row.at, before=(row.at, row.seq + 1), limit=1)
        found = namespace.call(lambda _: namespace.store.history(namespace.name, query), patience)
        if not found or found[0].seq != row.seq:
            if claim.outcome.status == "succeeded":
                claim.outcome.status = "failed"
                claim.outcome.error = "The handler called complete_in, but that transaction did not commit."
            return False
        if claim.exception is not None:
            message = f"A run of {row.job!r} raised {summary(claim.exception)} after it had completed its tick."
            self.reporter.error(message, claim.exception, row.job)
        claim.draft = draft
        self._confirm([(claim, change)], "")
        return True

    def _change(self, claim: Claim, now: int) -> Change:
        draft = claim.draft
        if (attempt := draft.schedule.running) is not None:
            if claim.outcome is not None:
                outcomes.finish(draft, claim.outcome, claim.mark.rules)
            elif claim.phase == "ending":
                outcomes.withdraw(draft)
                draft.releases = True
            elif not self.table.may_start(claim, attempt):
                outcomes.withdraw(draft, now + starts.SUSPECT_WAIT)
                draft.releases = True
        return draft.change(now)

    def _reopen(self, claim: Claim, record: Record | None, now: int) -> bool:
        """After a conflict, start again from the current record, so that an edit made during the run is kept."""
        try:
            if record is not None and claim.still_leases(record):
                is_ending = claim.phase == "ending"
                claim.draft = starts.open_record(record) if is_ending else starts.take(record, claim.mark, now)[0]
                return True
            if claim.outcome is not None:
                raise LeaseLost(f"{claim.run_id} lost its lease, so its end ({claim.outcome.status}) was not recorded.")
        except Exception as error:
            self.reporter.error(str(error), error, claim.draft.job)
        self._drop([claim])
        return False

    def _confirm(self, writes: list[Write], op: str) -> None:
        """Act on changes that the store has accepted."""
        wakes: dict[str, int] = {}
        started, done = [], []
        heard = set(filter(self.reporter.is_heard, {claim.definition for claim, _ in writes}))
        for claim, change in writes:
            if change.rows and (change.rows[-1].status != "succeeded" or claim.definition in heard):
                self._report(claim, change)
            if change.spawn or change.body is not None:
                for write in (change, *change.spawn) if change.release else change.spawn:
                    if write.body is not None:
                        wakes[write.lane] = min(write.due_at, wakes.get(write.lane, write.due_at))
            if not change.release:
                claim.draft.version, claim.draft.rows, claim.draft.spawn = op, (), ()
                started.append(claim)
                continue
            done.append(claim)
            if change.rows and SEPARATOR in change.key:
                self._report_to_parent(claim.draft, change.rows[-1])
        self.carry_out(self.table.committed(started, done, wakes))

    def _report(self, claim: Claim, change: Change) -> None:
        if claim.attempt is None:
            for row in change.rows:
                self.reporter.recorded(row)
        elif claim.outcome is not None:
            will_retry = any(same_tick(queued, claim.attempt) for queued in claim.draft.schedule.queue)
            self.reporter.recorded(change.rows[-1], claim.exception, will_retry=will_retry)

    def _report_to_parent(self, child: Draft, row: Row) -> None:
        def edit(parent: Draft, now: int) -> bool:
            return outcomes.report_to_parent(
                parent, child.schedule, Attempt(row.tick, origin=read_entry(row).origin), row.status
            )

        try:
            self.namespace.edit(child.job, child.key, edit)
        except Exception as error:
            self.reporter.error(f"Could not update the schedule of an overlapping run: {error}", error, child.job)

    def _drop(self, claims: list[Claim]) -> None:
        self.carry_out(self.table.committed((), claims, {}))


def locked_by_handlers(namespace: Namespace, claims: Iterable[Claim]) -> set[Claim]:
    """Those whose `complete_in` transaction is still open. Writing to one would hold up all the others in a batch."""
    completing = {each.draft.record_id: each for each in claims if each.completion is not None}
    if not completing or not isinstance(namespace.store, CompletingStore):
        return set()
    return {completing[id_] for id_ in namespace.store.locked(namespace.name, list(completing))}


def _one_per_record(claims: list[Claim]) -> tuple[list[Claim], list[Claim]]:
    """A commit may name a record only once, so a second claim of it waits for the next."""
    first = {(claim.draft.job, claim.draft.record_key): claim for claim in reversed(claims)}
    if len(first) == len(claims):
        return claims, []
    chosen = set(first.values())
    return list(chosen), [claim for claim in claims if claim not in chosen]
