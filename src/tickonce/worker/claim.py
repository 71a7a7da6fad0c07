"""One record that this worker has claimed, and the outcome of its run."""

from collections.abc import Callable
from dataclasses import dataclass
from math import inf
from typing import Any, Literal

from msgspec import Struct
from msgspec.structs import replace

from tickonce.errors import Cancelled
from tickonce.policy.draft import Draft
from tickonce.policy.formats import Attempt, Mark, Status, same_tick
from tickonce.policy.outcomes import Outcome
from tickonce.registry.definitions import Definition
from tickonce.registry.limits import is_stored_as
from tickonce.stores.contract import Change, Record
from tickonce.values.times import format_duration
from tickonce.values.tracebacks import describe
from tickonce.verdicts import LONGEST_CLOSING, Retry, verdict_in
from tickonce.worker.gates import Gate
from tickonce.worker.runners.groups import ProcessGroup
from tickonce.worker.tracer import Tracer

Phase = Literal[
    "preparing",  # its start has to be committed first
    "waiting",  # it was claimed ahead, and has no slot yet
    "launched",  # a runner has it, and has not called its handler yet
    "running",
    "cancelled",  # by a lost lease or a shutdown, which set no time limit
    "winding_down",  # cancelled by a timeout or an abort
    "ending",  # its outcome is decided, and has to be committed
    "done",
]
_WHY = {"lost": "Its worker could not renew the lease.", "interrupted": "Its worker shut down."}


@dataclass(eq=False)
class Raised:
    """An exception on its way to the log and the hooks."""

    error: BaseException
    text: str | None = None
    """Its traceback, if the frames were dropped."""


Keep = Callable[[BaseException, str | None], Raised]


class Claim(Struct, eq=False, gc=False):
    """Each group of fields has one writer, so that only the table needs a lock.

    The collector does not track claims, which spares a burst many scans. So the table has to clear `raised`, since
    its frames refer to the claim.
    """

    definition: Definition
    mark: Mark
    lane: str
    """The one that it was claimed from."""
    size: int
    """The length of its record's body."""
    asked_at: float
    """The monotonic time at which the store was first asked for it."""

    # The committer writes this, while the claim is preparing or ending.
    draft: Draft

    # The table writes these.
    phase: Phase
    deadline: float
    """The monotonic time at which its lease can no longer be relied on."""
    attempt: Attempt | None = None
    """Set once the store shows that it runs."""
    has_slot: bool = False
    started_at: int = 0
    cell: int = -1
    """Its place on the board, from its start until it is done."""
    time_limit: float = inf
    """The monotonic time by which it must leave its phase."""
    timeout_was_extended: bool = False
    cancellation: Status | None = None
    outcome: Outcome | None = None
    """What is recorded. None for a claim that ends without having started."""

    reported_rows: int = 0
    """The committer's count of its draft's rows that were reported when it was claimed."""

    is_unsafe: bool = False
    """Set before the table has it, if a failover could forget it."""
    admitted: Attempt | None = None
    """Set before the table has it, for a job that is checked after its claim: the attempt that passed."""
    awaits: bool = False
    """Set then too, if its tick has to wait for other jobs."""
    gates: tuple[Gate, ...] = ()
    """The limits that it counts against."""

    # Its handler's thread or task writes these.
    values: dict[str, Any] | None = None
    """Its args, as the handler takes them."""
    misfit: str = ""
    """Why its handler cannot take them."""
    unlogged_start: float = 0
    """The local time of its start, if that came in a burst and has no line in the log. The watchdog clears it."""
    noticed: bool = False
    """Its handler has learnt of the cancellation, so returning does not mean that the work is done."""
    result: Outcome | None = None
    """How its handler ended. The table may have decided another outcome before that."""
    raised: Raised | None = None
    """What made it fail, until that is reported."""
    closes: tuple[Gate, int] | None = None
    """The limit that its `Retry` holds back, and until when."""
    group: ProcessGroup | None = None
    """The processes that it runs in, if any."""
    tracer: Tracer | None = None
    completion: tuple[Draft, Change] | None = None
    """What `complete_in` wrote inside the handler's transaction, which may or may not commit."""

    @property
    def run_id(self) -> str:
        assert self.attempt is not None
        return self.draft.tick_of(self.attempt).id

    @property
    def is_decided(self) -> bool:
        """Whether its outcome is fixed, although its handler may go on."""
        return self.phase in ("ending", "done")

    @property
    def will_be_retried(self) -> bool:
        return self.attempt is not None and any(same_tick(queued, self.attempt) for queued in self.draft.body.queue)

    @property
    def has_lost_a_permit(self) -> bool:
        return any(gate.has_lapsed for gate in self.gates)

    def pass_gates(self) -> bool:
        """Count its start against all of its limits, or against none. The caller holds the table's lock."""
        if self.definition.is_checked_after_claim:
            # An edit since the check may have put another tick, or another tenant's args, in its place.
            passed, attempt = self.admitted, self.attempt
            if passed is None or attempt is None or (passed.tick, passed.args) != (attempt.tick, attempt.args):
                return False
        if not all(gate.may_begin for gate in self.gates):
            return False
        for gate in self.gates:
            gate.begin()
        return True

    def take_values(self) -> dict[str, Any]:
        values, self.values = self.values, None
        return values or {}

    def still_leases(self, record: Record | None) -> bool:
        return record is not None and record.token == self.draft.token and record.lease_until != 0

    def conclude(self, ran: bool, error: BaseException | None, now: int, stopping: bool, keep: Keep = Raised) -> None:
        """Set `result` to how its handler has just ended. `ran` is False if the job's `when` said not to run."""
        status = self.cancellation
        if ran and error is None and status is None:  # the usual case, spelt out for speed
            trace = self.tracer.trace() if self.tracer else None
            self.result = Outcome("succeeded", self.started_at, max(now, self.started_at), None, None, trace)
            return
        if status is None and stopping and isinstance(error, Cancelled):
            status = "interrupted"  # the handler hands its tick back
        if status is None or (status in ("lost", "interrupted") and not self.noticed and error is None):
            status = "failed" if error is not None else "succeeded" if ran else "skipped"
        verdict = verdict_in(error) if status == "failed" else None
        if isinstance(verdict, Retry):
            self.result = self._deferred(verdict, now)
            return
        result = replace(self.outcome_as(status, now, error), is_final=verdict is not None)
        if error is not None and status == "failed":
            self.raised = keep(error, result.error)
        self.result = result

    def _deferred(self, retry: Retry, now: int) -> Outcome:
        text, retry_at = str(retry), retry.due_ms(now)
        if retry.limit is not None:
            if gate := next((gate for gate in self.gates if is_stored_as(retry.limit, gate.limit)), None):
                self.closes = gate, min(retry_at or now + self.mark.rules.retry_delay(1, ""), now + LONGEST_CLOSING)
            else:
                text += f" No other tick waits, since its job does not have {retry.limit}. Add that to `limit=`."
        return replace(self.outcome_as("deferred", now), error=text, retry_at=retry_at)

    def outcome_as(self, status: Status, now: int, error: BaseException | None = None) -> Outcome:
        text = None if error is None or (isinstance(error, Cancelled) and status != "failed") else describe(error)
        if status == "timed_out":
            why = f"The run passed its timeout of {format_duration(self.mark.rules.timeout or 0)}."
        else:
            why = _WHY.get(status, "")
        text = f"{why}\n\n{text}" if text and why else text or why or None
        trace = self.tracer.trace() if self.tracer else None
        return Outcome(status, self.started_at or now, max(now, self.started_at), text, None, trace)
