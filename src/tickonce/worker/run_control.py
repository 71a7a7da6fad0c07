"""What a handler may ask of its worker. Its writes go through only while its run has the lease."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from msgspec import Raw, Struct
from msgspec.structs import replace

from tickonce.cluster.connections import executor_for, require_store
from tickonce.cluster.namespace import Namespace, new_op, number_rows
from tickonce.errors import LeaseLost, StoreError
from tickonce.policy import edits, outcomes
from tickonce.policy.draft import Draft
from tickonce.policy.formats import NO_ARGS, Attempt, Status, StoredProgress
from tickonce.policy.records import Schedule
from tickonce.policy.starts import open_record
from tickonce.registry.definitions import Registry
from tickonce.run import Run
from tickonce.stores.contract import ABSENT, Change
from tickonce.stores.support import calling_for_a_run
from tickonce.stores.transactions import CompletingStore, Execute
from tickonce.values.tracebacks import summary
from tickonce.worker.claim import Claim
from tickonce.worker.committer import Committer
from tickonce.worker.reporter import Reporter
from tickonce.worker.runners.groups import ProcessGroup
from tickonce.worker.table import ClaimTable, Effects
from tickonce.worker.tracer import Tracer
from tickonce.worker.vitals import Vitals


@dataclass
class Runs:
    """What a runner calls just before and just after a handler."""

    lease: int
    namespace: Namespace
    table: ClaimTable
    committer: Committer
    reporter: Reporter
    carry_out: Callable[[Effects], None]
    registry: Registry
    vitals: Vitals

    def begin(self, claim: Claim) -> Run | None:
        """Return the `Run` for a launched claim, or None if its handler is no longer to be called."""
        attempt = claim.attempt
        assert attempt is not None
        if claim.definition.handler.required or attempt.args is not NO_ARGS:
            try:
                claim.values = self._fit(claim, attempt)
            except Exception as error:
                self._misfit(claim, error)
                return None
        if (effects := self.table.begin(claim)) is not None:
            self.carry_out(effects)
        if not claim.started_at:
            return None
        run = Run(claim.draft, attempt, ClaimControl(self, claim))
        self.reporter.started(claim, run)
        return run

    def _fit(self, claim: Claim, attempt: Attempt) -> dict[str, Any]:
        """A tick that has kept the args with which it fell due gets the newest, if only those fit the handler."""
        handler, body = claim.definition.handler, claim.draft.body
        try:
            return handler.fit(attempt.args, self.registry.provided)
        except Exception:
            if not (claim.mark.rules.missed == "all" and isinstance(body, Schedule) and body.timetable):
                raise
        values = handler.fit(body.args, self.registry.provided)
        attempt.args = body.args
        return values

    def _misfit(self, claim: Claim, error: Exception) -> None:
        """Leave the tick for a worker whose handler takes its args."""
        claim.misfit, job = str(error), claim.definition.name
        if self.reporter.is_news(f"args {job}"):
            self.reporter.error(f"{claim.run_id} waits for a worker whose handler takes its args. {error}", error, job)
        self.carry_out(self.table.withdraw([claim]))

    def found_no_child(self, claim: Claim, error: BaseException) -> None:
        """No child process could import its job, as when new code is on disk. Leave the tick for a worker that can."""
        if not (claim.is_decided or self.table.stopping):
            self.carry_out(self.vitals.note_no_child(claim.definition.name, summary(error)))
        self.carry_out(self.table.withdraw([claim]))

    def conclude(self, claim: Claim, ran: bool, error: BaseException | None) -> None:
        if error is not None and claim.is_decided and not claim.cancellation:
            message = f"A run of {claim.draft.job!r} raised {summary(error)} after it had released its tick."
            self.reporter.error(message, error, claim.draft.job)
        claim.conclude(ran, error, self.namespace.clock.now(), self.table.stopping, self.reporter.keep)
        self.table.board.ended(claim)

    def end(self, claims: list[Claim]) -> None:
        self.carry_out(self.table.end(claims))

    def cancel(self, claim: Claim, status: Status) -> None:
        self.carry_out(self.table.cancel([claim], status))


class ClaimControl(Struct, gc=False):
    """Connects a `Run` to its claim."""

    _runs: Runs
    _claim: Claim

    def is_stopping(self) -> bool:
        return self._runs.table.stopping

    def cancellation(self) -> Status | None:
        claim = self._claim
        # A process that was frozen past its lease must learn that here, as its watchdog may not have run yet.
        if claim.phase == "running" and self._runs.table.has_lapsed(claim):
            self._runs.carry_out(self._runs.table.check_times())
        if claim.group is not None and self._runs.table.board.was_killed(claim):
            self._runs.cancel(claim, "lost")  # even if its lease has been renewed since
        claim.noticed = claim.cancellation is not None
        return claim.cancellation

    @calling_for_a_run()
    def save(self, state: Raw) -> None:
        claim = self._claim
        if claim.is_decided or claim.cancellation == "lost":
            raise self._lost()

        def save(draft: Draft, now: int) -> bool:
            if draft.token != claim.draft.token or draft.body.running is None:
                raise self._lost()
            edits.save(draft, state)
            return True

        self._runs.namespace.edit(*claim.draft.record_id, save)

    @calling_for_a_run()
    def release(self, next_at: int | None) -> bool:
        claim, runs = self._claim, self._runs
        outcome = replace(claim.outcome_as("succeeded", runs.namespace.clock.now()), next_at=next_at)
        if self.cancellation() is not None or not runs.table.decide(claim, outcome):
            return False
        claim.draft = replace(claim.draft, body=replace(claim.draft.body))  # the `Run` still reads the first
        try:
            return runs.committer.write([claim])
        except StoreError:  # the decision stands, and the committer's thread gets it to the store
            runs.carry_out(Effects(commit=[claim]))
            return True

    def complete_in(self, connection: object) -> None:
        self.complete_with(lambda: executor_for(connection))

    @calling_for_a_run()
    def complete_with(self, executor: Callable[[], Execute]) -> None:
        claim, namespace = self._claim, self._runs.namespace
        store = require_store(namespace.store, CompletingStore, "complete_in", "a PostgreSQL store")  # type: ignore[type-abstract]
        execute, id_ = executor(), claim.draft.record_id
        try:
            while True:
                op, record = new_op(), namespace.get(id_)
                if claim.is_decided or record is None or not claim.still_leases(record):
                    change, token = Change(*id_, ABSENT, None), -1  # the store refuses it, and spoils the transaction
                else:
                    draft, outcome = open_record(record), claim.outcome_as("succeeded", namespace.clock.now())
                    draft.job_pauses = claim.mark.pauses
                    outcomes.finish(draft, outcome, claim.mark.rules, self._runs.committer.controls.chains)
                    change, token = draft.change(outcome.finished_at), record.token
                    number_rows([change])
                    claim.completion = replace(draft, version=op), change
                if store.commit_in(execute, namespace.name, op, change, token, self._runs.lease):
                    return
        except LeaseLost:
            raise self._lost() from None

    def adopt(self, group: ProcessGroup) -> None:
        claim = self._claim
        claim.group = group
        self._runs.table.board.runs_in(claim, group.id)
        if claim.cancellation is not None:
            group.stop(claim.cancellation)

    def report(self, progress: StoredProgress) -> None:
        self._tracer().progress = progress

    def write(self, output: bytes, exit_code: int | None = None) -> None:
        self._tracer().write(output, exit_code)

    def _tracer(self) -> Tracer:
        self._claim.tracer = self._claim.tracer or Tracer(self._runs.reporter.worker_id)
        return self._claim.tracer

    def _lost(self) -> LeaseLost:
        self._runs.cancel(self._claim, "lost")
        self._claim.noticed = True
        return LeaseLost(f"Run {self._claim.run_id} no longer holds its tick, so it cannot write.")
