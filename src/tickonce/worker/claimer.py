"""Claiming what is due, as far as there is room to start it."""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from operator import attrgetter
from typing import Final, NamedTuple

from tickonce.cluster import transactions
from tickonce.cluster.namespace import PASSING, isolating, new_op
from tickonce.errors import UnreadableRecord
from tickonce.policy import codec, pauses, starts
from tickonce.policy.draft import park
from tickonce.policy.formats import Control, Fault, Mark
from tickonce.policy.names import parse_lane
from tickonce.registry.definitions import Definition
from tickonce.stores.contract import Change, Claimed, Record, RecordId, Want
from tickonce.stores.transactions import INBOX, TransactionalStore
from tickonce.worker import leases
from tickonce.worker.admission import Admission
from tickonce.worker.claim import Claim
from tickonce.worker.health import CLAIMING
from tickonce.worker.part import Part
from tickonce.worker.slots import Share

_Marks = dict[str, tuple[Definition, Mark]]

CONTENDED_WAIT: Final = 5
"""Milliseconds to leave a lane whose due records another worker is claiming right now; longer if claims are slow."""

REFUSED_WAIT: Final = 1000


class _Answer(NamedTuple):
    claimed: Claimed
    marks: _Marks
    asked_at: float
    """When the claim was first sent. If its reply was lost, `sent` is the time of the replay that was answered."""
    sent: float


@dataclass
class Claimer(Part):
    """Makes the claims that the table plans, one at a time."""

    admission: Admission
    on_control_change: Callable[[], None]

    def claim(self, shares: list[Share]) -> None:
        control, version = self.controls.current
        claims: dict[str, list[Claim]] = {share.lane: [] for share in shares}
        wakes: dict[str, int] = {}
        parked: list[Change] = []
        stored_version = version
        try:
            for part, answer in isolating(partial(self._send, control, version), shares):
                if isinstance(answer, Exception):
                    wakes[part[0].lane] = self._refused(part[0].job, answer)
                else:
                    wakes |= self._wakes(part, answer)
                    parked += self._open(answer, claims)
                    stored_version = answer.claimed.control
                    if checked := [share for share in part if share.job.is_checked_after_claim]:
                        records = {(record.job, record.key): record for record in answer.claimed.records}
                        self.admission.check(checked, claims, records, wakes)
                    strict = (share.lane for share in part if share.job.rules.delivery == "at_most_once")
                    ready = (claim for lane in strict for claim in claims[lane] if claim.phase == "waiting")
                    leases.secure(self.namespace, self.health, ready, self.lease)
        finally:
            self.carry_out(self.table.admit(shares, claims, wakes))
        for _ in isolating(self.namespace.commit, parked):
            pass  # one that the store refuses has been reported, and is met again when its lease ends
        if stored_version != version:
            self.controls.reload()
        if self.controls.version != version:  # a run may have been aborted before the table had its claim
            self.on_control_change()

    def _wakes(self, shares: Sequence[Share], answer: _Answer) -> dict[str, int]:
        claimed, clock = answer.claimed, self.namespace.clock
        later = clock.now() + max(CONTENDED_WAIT, round((clock.monotonic() - answer.sent) * 1000))
        got = Counter(map(attrgetter("lane"), claimed.records))
        short = {share.lane for share in shares if got[share.lane] < share.records}
        wakes = ((lane, at) for lane, at in claimed.wakes.items() if lane != INBOX)
        return {lane: later if at <= claimed.now and lane in short else at for lane, at in wakes}

    def _after_requests(self, records: list[Record], op: str) -> list[Record]:
        """A transaction that committed before the claim may have unscheduled or replaced what it got."""
        tokens = {(record.job, record.key): record.token for record in records}

        def catch_up(_: bool) -> dict[RecordId, Record]:
            transactions.drain(self.namespace, claimed=dict.fromkeys(tokens, op))
            return self.namespace.read(list(tokens))

        current = self.namespace.call(catch_up, self.health.persisting(CLAIMING))
        return [record for id_, token in tokens.items() if (record := current.get(id_)) and record.token == token]

    def _refused(self, job: Definition, error: Exception) -> int:
        """Report a lane that the store does not let this worker claim, and return when to try it again."""
        fault = Fault(f"the store refuses its claims for job {job.name!r}", (job.name,))
        self.health.flag(CLAIMING, fault, f"It keeps trying. {error}", lasts=2 * REFUSED_WAIT / 1000)
        self.health.recovered(CLAIMING)
        return self.namespace.clock.now() + REFUSED_WAIT

    def _mark(self, op: str, share: Share, control: Control) -> Mark:
        job, limited_since = share.job, share.gate.blocked_since if share.gate else None
        if job.limit is not None and parse_lane(share.lane).tenant:
            limited_since = 1  # its ticks were in time when they were sent there
        return Mark(op, self.reporter.worker_id, job.rules, pauses.of_job(control, job.name), limited_since)

    def _send(self, control: Control, version: str, shares: Sequence[Share]) -> _Answer:
        namespace, op = self.namespace, new_op()
        marks = {share.lane: (share.job, self._mark(op, share, control)) for share in shares}
        wants = [Want(each.lane, each.records, codec.write_mark(marks[each.lane][1])) for each in shares]
        if isinstance(namespace.store, TransactionalStore):
            wants.append(Want(INBOX, 0, ""))  # the answer then says whether any request waits

        def claim(replay: bool) -> tuple[Claimed, float]:
            # After an outage, only ask what the lost claim got. No record has this control version.
            sent, expected = namespace.clock.monotonic(), "?" if replay else version
            return namespace.store.claim(namespace.name, op, wants, self.lease, expected, replay=replay), sent

        def persist(error: Exception, failures: int) -> bool:
            errors.append(error)
            return patience(error, failures)

        errors: list[Exception] = []
        patience, asked_at = self.health.persisting(CLAIMING), namespace.clock.monotonic()
        claimed, sent = namespace.call(claim, persist)
        if errors and not claimed.records and not isinstance(errors[0], PASSING):
            raise errors[0]  # the replay has only shown that the refused claim got nothing
        namespace.clock.observe(claimed.now, sent)
        self.health.answered(CLAIMING)
        return _Answer(claimed, marks, asked_at, sent)

    def _open(self, answer: _Answer, claims: dict[str, list[Claim]]) -> list[Change]:
        """Add each record to its lane's claims, and return the changes that park those that cannot be read."""
        claimed, marks, asked_at, sent = answer
        if INBOX in claimed.wakes and claimed.records:
            claimed.records = self._after_requests(claimed.records, next(iter(marks.values()))[1].op)
        parked, deadline = [], self.table.deadline_from(sent)
        for record in claimed.records:
            lane = record.lane
            if lane not in marks:  # an edit has moved a replayed claim's record to another lane of its job
                lane = next(lane for lane, (job, _) in marks.items() if job.name == record.job)
            job, mark = marks[lane]
            try:
                draft, may_start = starts.take(record, mark, claimed.now)
            except Exception as error:
                parked.append(self._park(record, mark, error, claimed.now))
                continue
            if may_start:
                claims[lane].append(
                    Claim(job, mark, lane, len(record.body), asked_at, draft, "waiting", deadline, draft.body.running)
                )
                for row in draft.rows:
                    self.reporter.recorded(row)
            else:
                claims[lane].append(Claim(job, mark, lane, len(record.body), asked_at, draft, "preparing", deadline))
        return parked

    def _park(self, record: Record, mark: Mark, error: Exception, now: int) -> Change:
        known = isinstance(error, UnreadableRecord)
        message = str(error) if known else f"The schedule {record.key!r} of job {record.job!r} is faulty: {error!r}"
        self.reporter.error(message, error, record.job)
        # After a takeover, the earlier claim's mark is the only trace of what it started. Releasing would clear it.
        return park(record, now, release=mark.op in record.mark)
