"""A claimed tick's life in this process: started, perhaps cancelled, and settled exactly once."""

from collections.abc import Iterable
from contextvars import ContextVar
from math import inf
from threading import Lock
from typing import TYPE_CHECKING, Final

from tickonce.errors import Cancelled
from tickonce.policy import starts
from tickonce.policy.draft import Draft
from tickonce.policy.model import Attempt, Status
from tickonce.policy.outcomes import Outcome
from tickonce.run import Run
from tickonce.stores.contract import RecordId
from tickonce.times import format_duration
from tickonce.worker.calls import describe, summary
from tickonce.worker.fence import Fence
from tickonce.worker.holding import Holding
from tickonce.worker.runners import TaskRunner, ThreadRunner

if TYPE_CHECKING:
    from tickonce.worker.worker import Worker

WIND_DOWN: Final = {"async": 5.0, "command": 5.0, "thread": 1.0, "built_in": 1.0}
"""Seconds that a handler has to end after a timeout or an abort, before its tick goes on without it."""

MAX_RUNAWAYS: Final = 100
"""So many handlers that ignore their cancellation give up their slots. Further ones keep them."""


class Runs:
    """The holdings of one worker."""

    def __init__(self, worker: "Worker") -> None:
        self._worker = worker
        self._clock = worker.ledger.clock
        self.loop = worker.loop
        self.arounds = worker.registry.arounds
        self.inside = ContextVar("inside", default=False)
        """True in handlers and hooks, which a shutdown must not wait for on their own behalf."""
        self.live: set[Holding] = set()
        """Those whose leases are ours to renew."""
        self.launched: set[Holding] = set()
        """Those whose handlers are about to run or running."""
        self._unstarted: dict[Holding, bool] = {}
        self._suspects: dict[Holding, Attempt] = {}
        self._runaways: set[Holding] = set()
        self._lock = Lock()
        self._tasks = TaskRunner(self)
        self._threads = ThreadRunner(self)

    def by_record(self) -> dict[RecordId, Holding]:
        """The newest holding of each record. An older one stays live until its commit is confirmed."""
        oldest_first = sorted(self.live.copy(), key=lambda holding: holding.draft.token)
        return {holding.draft.record_id: holding for holding in oldest_first}

    def admit(self, holding: Holding, attempt: Attempt) -> bool:
        """Whether an attempt has a slot and may start beside the suspects that already run."""
        if attempt.crashes < starts.SUSPECT_AFTER or not holding.has_slot:
            return holding.has_slot
        with self._lock:
            self._suspects = {other: each for other, each in self._suspects.items() if other.has_slot}
            self._suspects.pop(holding, None)
            if admitted := starts.may_join(attempt, self._suspects.values()):
                self._suspects[holding] = attempt
        return admitted

    def expect(self, holdings: list[Holding]) -> list[Holding]:
        """Take in holdings whose start the store shows, and give those that have a slot."""
        self.launched.update(holdings)
        self._unstarted.update(dict.fromkeys(holdings, True))
        return [holding for holding in holdings if holding.has_slot]

    def dispatch(self, holdings: list[Holding]) -> None:
        on_threads = [holding for holding in holdings if holding.definition.pool != "async"]
        on_loop = [holding for holding in holdings if holding.definition.pool == "async"] if on_threads else holdings
        for runner, batch in ((self._tasks, on_loop), (self._threads, on_threads)):
            try:
                if batch:
                    runner.launch(batch)
            except RuntimeError as error:  # the loop is closed, or the system has no more threads
                self._worker.cannot_start(error)
                self.withdraw(batch)

    def begin(self, holding: Holding) -> Run | None:
        """Mark the start of a handler, unless there is reason not to call it any more."""
        holding.time_limit = inf
        if not self._unstarted.pop(holding, False):
            return None
        worker, attempt = self._worker, holding.attempt
        assert attempt is not None
        now = self._clock.monotonic()
        if worker.stopping or now >= holding.deadline or holding.cancellation or attempt.aborted:
            self._end_unstarted(holding, "aborted" if attempt.aborted else holding.cancellation)
            return None
        holding.started_at = max(self._clock.now(), attempt.started_at)
        if (timeout := holding.mark.rules.timeout) is not None:
            holding.time_limit = now + timeout / 1000
            worker.leases.watch(holding.time_limit)
        run = Run(holding.draft, attempt, Fence(worker, holding))
        if worker.reporter.is_heard(holding.definition):
            worker.reporter.started(run)
        return run

    def conclude(self, holding: Holding, ran: bool, error: BaseException | None) -> None:
        """Work out the outcome of a handler that has just ended."""
        holding.task = None
        if holding.settled:
            if error is not None and not holding.cancellation:
                message = f"A run of {holding.draft.job!r} raised {summary(error)} after it had released its tick."
                self._worker.reporter.error(message, error, holding.draft.job)
            return
        status = holding.cancellation
        if status is None and isinstance(error, Cancelled) and self._worker.stopping:
            status = "interrupted"  # the handler hands its tick back
        if status is None or (status in ("lost", "interrupted") and not holding.noticed and error is None):
            status = "failed" if error is not None else "succeeded" if ran else "skipped"
        holding.exception = error if status == "failed" else None
        holding.outcome = self.outcome(holding, status, error)

    def outcome(self, holding: Holding, status: Status, error: BaseException | None = None) -> Outcome:
        text = None if error is None or (isinstance(error, Cancelled) and status != "failed") else describe(error)
        if status != "succeeded" and (why := _explain(status, holding)):
            text = f"{why}\n\n{text}" if text else why
        finished_at = max(self._clock.now(), holding.started_at)
        return Outcome(status, holding.started_at, finished_at, text, None, holding.exit_code, holding.output)

    def end(self, holdings: list[Holding]) -> None:
        """Commit the outcomes of handlers that have ended, and free their slots."""
        self._worker.committer.add(self.settle(holdings))
        self.launched.difference_update(holdings)
        if self._runaways:
            self._runaways.difference_update(holdings)
        self._worker.claimer.free(holdings)

    def settle(self, holdings: Iterable[Holding]) -> list[Holding]:
        """Give those whose end the caller is the first to decide."""
        with self._lock:
            unsettled = [holding for holding in holdings if not holding.settled]
            for holding in unsettled:
                holding.settled = True
        return unsettled

    def cancel(self, holdings: Iterable[Holding], status: Status) -> None:
        """Tell handlers to end. Those that have not started never will."""
        for holding in holdings:
            if holding.settled and status != "interrupted":
                continue
            is_first = holding.cancellation is None
            holding.cancellation = holding.cancellation or status
            if self._unstarted.pop(holding, False):
                self._end_unstarted(holding, status)
                continue
            if status in ("timed_out", "aborted") and not holding.winding_down:
                holding.time_limit = self._clock.monotonic() + WIND_DOWN[holding.definition.pool]
                holding.winding_down = True
                self._worker.leases.watch(holding.time_limit)
            if is_first:
                self.loop.cancel(holding)

    def lose(self, holding: Holding) -> None:
        """Let go of a record that another claim has taken."""
        self.live.discard(holding)
        self.cancel([holding], "lost")

    def supersede(self, drafts: list[Draft]) -> None:
        """Let go of our earlier holdings of records that we have just taken over, so that none is held twice."""
        taken = {draft.record_id for draft in drafts}
        for holding in list(self.live):
            if holding.draft.record_id in taken and not holding.draft.releases:
                self.lose(holding)

    def withdraw(self, holdings: Iterable[Holding]) -> None:
        """Give back to the store those that have not started."""
        self.end([holding for holding in holdings if self._unstarted.pop(holding, False)])

    def is_unstoppable(self, holding: Holding) -> bool:
        """Whether its handler is running on a thread, which nothing can interrupt."""
        return holding in self.launched and holding.definition.pool in ("thread", "built_in") and holding.task is None

    def abandon(self, holdings: Iterable[Holding]) -> None:
        """Settle ticks whose cancelled handlers go on regardless. Whatever these write later is refused."""
        for holding in holdings:
            if holding.outcome is not None and not holding.settled:  # it has ended, and its loop is too busy to say so
                self.end([holding])
                continue
            outcome = self.outcome(holding, holding.cancellation or "interrupted")
            if not self.settle([holding]):
                continue
            holding.outcome = outcome
            self._worker.committer.add([holding])
            if outcome.status != "interrupted":
                self._worker.reporter.error(
                    f"{holding.run_id} was cancelled ({outcome.status}), but its handler still runs. It is fenced off, "
                    "and its schedule goes on. Call run.check() between steps so that it can stop.",
                    job=holding.draft.job,
                )
            if len(self._runaways) < MAX_RUNAWAYS:
                self._runaways.add(holding)
                self.launched.discard(holding)
                self._worker.claimer.free([holding])

    def close(self) -> None:
        self._threads.close()

    def _end_unstarted(self, holding: Holding, status: Status | None) -> None:
        if status == "aborted":
            holding.started_at = self._clock.now()
            holding.outcome = self.outcome(holding, status)
        self.end([holding])


def _explain(status: Status, holding: Holding) -> str | None:
    if status == "timed_out":
        return f"The run passed its timeout of {format_duration(holding.mark.rules.timeout or 0)}."
    return {"lost": "Its worker could not renew the lease.", "interrupted": "Its worker shut down."}.get(status)
