"""A handler's own writes, which go through only while its run holds the lease."""

from collections.abc import Callable
from typing import TYPE_CHECKING

from msgspec import Raw

from tickonce.connections import executor_for, require_store
from tickonce.errors import LeaseLost, StoreError
from tickonce.ledger import new_op, number_rows
from tickonce.policy import edits, outcomes
from tickonce.policy.draft import Draft
from tickonce.policy.model import Status
from tickonce.policy.starts import open_record
from tickonce.run import RunControl
from tickonce.stores.contract import ABSENT, Change
from tickonce.stores.transactions import CompletingStore
from tickonce.worker.holding import Completion, Holding

if TYPE_CHECKING:
    from tickonce.worker.worker import Worker


class Fence(RunControl):
    """Connects a `Run` to its worker."""

    __slots__ = ("holding", "worker")

    def __init__(self, worker: "Worker", holding: Holding) -> None:
        self.worker = worker
        self.holding = holding

    def is_stopping(self) -> bool:
        return self.worker.stopping

    def cancellation(self) -> Status | None:
        holding = self.holding
        # A process that has just thawed must not wait for its watchdog to be scheduled.
        if (
            holding.cancellation is None
            and not holding.settled
            and self.worker.ledger.clock.monotonic() >= holding.deadline
        ):
            self.worker.runs.cancel([holding], "lost")
        holding.noticed = holding.cancellation is not None
        return holding.cancellation

    def save(self, state: Raw) -> None:
        if self.holding.settled or self.holding.cancellation == "lost":
            raise self._lost()
        self._write(lambda draft: edits.save(draft, state))

    def release(self, next_at: int | None) -> bool:
        holding, runs = self.holding, self.worker.runs
        if self.cancellation() is not None or not runs.settle([holding]):
            return False
        outcome = runs.outcome(holding, "succeeded")
        outcome.next_at = next_at

        def finish(draft: Draft) -> None:
            outcomes.finish(draft, outcome, holding.mark.rules)
            holding.draft = draft

        claimed = holding.draft
        holding.outcome = outcome
        try:
            self._write(finish)
        except LeaseLost:
            runs.live.discard(holding)
            return False
        except StoreError:  # the decision stands, and the committer gets it to the store
            holding.draft = claimed
            self.worker.committer.add([holding])
            return True
        self.worker.committer.confirm([(holding, holding.draft.change(outcome.finished_at))])
        return True

    def complete_in(self, connection: object) -> None:
        holding, ledger = self.holding, self.worker.ledger
        store = require_store(ledger.store, CompletingStore, "complete_in", "a PostgreSQL store")  # type: ignore[type-abstract]
        execute = executor_for(connection)
        id_ = holding.draft.record_id
        try:
            while True:
                record = ledger.read([id_]).get(id_)
                if holding.settled or record is None or not holding.holds(record):
                    change, token = Change(*id_, ABSENT, None), -1  # the store refuses it, and spoils the transaction
                else:
                    draft, outcome = open_record(record), self.worker.runs.outcome(holding, "succeeded")
                    outcomes.finish(draft, outcome, holding.mark.rules)
                    change, token = draft.change(outcome.finished_at), record.token
                    number_rows([change])
                    holding.completion = Completion(draft, change, outcome)
                if store.commit_in(execute, ledger.namespace, new_op(), change, token, self.worker.settings.lease):
                    return
        except LeaseLost:
            self.worker.runs.cancel([holding], "lost")
            raise self._lost() from None

    def record_output(self, exit_code: int, output: str) -> None:
        self.holding.exit_code, self.holding.output = exit_code, output

    def _write(self, change: Callable[[Draft], None]) -> None:
        claimed = self.holding.draft

        def edit(draft: Draft, now: int) -> bool:
            if draft.token != claimed.token or draft.schedule.running is None:
                self.worker.runs.cancel([self.holding], "lost")
                raise self._lost()
            change(draft)
            return True

        self.worker.ledger.edit(claimed.job, claimed.record_key, edit)

    def _lost(self) -> LeaseLost:
        self.holding.noticed = True
        return LeaseLost(f"Run {self.holding.run_id} no longer holds its tick, so it cannot write.")
