"""The state of a worker: every claim that it has, and every move between their phases.

The table does no I/O and starts nothing. Each method takes the lock once, and returns the `Effects` that its caller
must carry out. docs/architecture.md draws the phases.
"""

from collections import defaultdict, deque
from collections.abc import Iterable, Mapping, Sequence
from itertools import groupby
from math import inf
from operator import attrgetter
from threading import Lock
from typing import Final

from msgspec import Struct

from tickonce.cluster.clock import Clock
from tickonce.policy import suspects
from tickonce.policy.formats import Status
from tickonce.policy.limits import Grant, Need
from tickonce.policy.outcomes import Outcome
from tickonce.policy.suspects import SUSPECT_AFTER
from tickonce.registry.definitions import Definition
from tickonce.stores.contract import NEVER, RecordId
from tickonce.worker.claim import Claim
from tickonce.worker.gates import Gate
from tickonce.worker.keeper.board import CUTOFF, PULSE, Board
from tickonce.worker.slots import Share, Slots

_UNSTARTED: Final = ("waiting", "launched")
_UNDER_WAY: Final = ("running", "cancelled", "winding_down")

TRUSTED_SHARE: Final = 0.9
"""A lease is relied on for this share of its length, which leaves the rest for a cancelled run to stop in."""

AHEAD_PATIENCE: Final = 0.25
"""Seconds after which a tick that was claimed ahead, and still has no slot, goes back to the store."""

WIND_DOWN: Final = {"async": 5.0, "command": 5.0, "process": 5.0, "thread": 1.0, "built_in": 1.0}
"""Seconds that a handler has to end after a timeout or an abort, before its tick goes on without it."""

AFTER_A_FREEZE: Final = 0.75
"""After a freeze of this many seconds, runs whose timeouts fell in it get as long to show that they had ended."""


class Effects(Struct, gc=False):
    """What has to happen after a change to the table."""

    launch: list[Claim] = []
    cancel: list[Claim] = []
    """Their tasks, if they have any."""
    commit: list[Claim] = []
    fenced_off: list[Claim] = []
    """To be reported: their ticks go on while their handlers still run."""
    wake_claimer: bool = False
    """A slot has come free for a lane that is due, or a lane falls due sooner."""
    wake_watchdog: bool = False


class ClaimTable:
    """A claim is in the table until it is done. Its slot is taken until its handler ends, which may be later."""

    def __init__(self, slots: Slots, clock: Clock, lease: int, board: Board) -> None:
        self.board = board
        self.slots, self.gates = slots, slots.gates
        self._clock = clock
        self._trusted = lease / 1000 * TRUSTED_SHARE
        self.lock = Lock()
        """It guards the slots and the gates too."""
        self._claims: set[Claim] = set()
        self._handlers: set[Claim] = set()
        self._runaways: set[Claim] = set()
        self._suspects: dict[Claim, float] = {}  # with the end of each one's probation
        self._lease = lease / 1000
        self._ahead: defaultdict[Definition, deque[Claim]] = defaultdict(deque)
        self._is_claiming = False
        self._renewed_until = self.deadline_from(clock.monotonic())
        self.next_check = 0.0
        """The monotonic time at which `check_times` next has something to do."""
        self.stopping = False
        """Once it is set, no claim is planned and no handler starts."""
        self.is_exiting = False

    def deadline_from(self, sent: float) -> float:
        """Return how long a lease can be relied on, given when the claim or the renewal was sent."""
        return sent + self._trusted

    # Claiming

    def add_wakes(self, wakes: dict[str, int]) -> Effects:
        with self.lock:
            return Effects(wake_claimer=self.slots.add_wakes(wakes))

    @property
    def may_claim(self) -> bool:
        """False while commits or renewals lag, when a claim could take over this worker's own runs."""
        count = len(self._claims)
        return not count or (count <= self.slots.most_claims and self._clock.monotonic() < self._renewed_until)

    def plan(self) -> tuple[list[Share], int]:
        """Set slots aside for one claim, until `admit`. Also returns when the next lane wakes."""
        with self.lock:
            slots, now = self.slots, self._clock.now()
            slots.suspect_room = self._suspect_room()
            shares = [] if self.stopping else slots.share_out(now, self._ahead)
            self._is_claiming = bool(shares)
            # No event marks the end of a probation, so the claimer looks again while any suspect runs.
            return shares, min(slots.next_wake(), now + 100 if self._suspects else NEVER)

    def stop_jobs(self, jobs: frozenset[str]) -> Effects:
        """Claim nothing of these jobs, in place of those given before, and hand back what has not started."""
        with self.lock:
            effects = Effects(wake_claimer=not self.slots.stopped <= jobs)
            self.slots.stopped = jobs
            self._withdraw([claim for claim in self._claims if claim.definition.name in jobs] if jobs else (), effects)
        return effects

    def admit(self, planned: list[Share], claimed: dict[str, list[Claim]], wakes: dict[str, int]) -> Effects:
        """Take in what a planned claim got from each lane, as waiting or preparing."""
        arrivals = [claim for claims in claimed.values() for claim in claims]
        effects = Effects(commit=[claim for claim in arrivals if claim.phase == "preparing"])
        patience = self._clock.monotonic() + AHEAD_PATIENCE
        with self.lock:
            for share in planned:
                if not claimed.get(share.lane):
                    self.slots.stand_by(share.lane)
            self.slots.add_wakes(wakes)
            if taken := {claim.draft.record_id: claim.draft.token for claim in effects.commit}:
                # A takeover of this worker's own expired lease means that the earlier claim has lost it.
                earlier = [each for each in self._claims if each.draft.token < taken.get(each.draft.record_id, 0)]
                self._cancel(earlier, "lost", effects)
            self._claims.update(arrivals)
            self.slots.weigh(arrivals, 1)
            for claim in effects.commit:
                if (attempt := claim.draft.body.running) is not None and attempt.crashes >= SUSPECT_AFTER:
                    self._suspects[claim] = self._clock.monotonic() + suspects.probation(attempt.crashes, self._lease)
            self._is_claiming = False
            for share in planned:
                lane, job, slots, claims = share.lane, share.job, share.slots, claimed.get(share.lane, [])
                self._seat(job, claims[:slots], effects)
                for claim in (ahead := claims[slots:]):
                    claim.time_limit = patience
                if ahead:
                    self._ahead[job] += ahead
                    self._check_by(patience, effects)
                if share.gate is not None:
                    self.slots.claim_answered(share, is_drained=wakes.get(lane, NEVER) > self._clock.now())
                self._vacate(job, slots - len(claims), effects)
            if arrivals:  # seldom sooner than the regular check, which spares a burst a scan for each claim
                self._check_by(arrivals[0].deadline, effects)
            if self.stopping:
                self._withdraw(arrivals, effects)
        return effects

    # Running

    def begin(self, claim: Claim) -> Effects | None:
        """Move a claim to running, and set its `started_at`, unless its handler is no longer to be called."""
        with self.lock:
            if claim.phase != "launched":
                return None
            attempt, now = claim.attempt, self._clock.monotonic()
            assert attempt is not None
            # Publish the start before reading the helper's cutoff, or both could act on the tick.
            self.board.add(claim)
            is_late = now >= claim.deadline or claim.asked_at < self.board.times[CUTOFF]
            may_start = not (is_late or claim.is_unsafe or attempt.aborted or self.stopping)
            job = claim.definition
            if not may_start or ((claim.gates or job.is_checked_after_claim) and not claim.pass_gates()):
                self.board.remove([claim])
                self._cancel([claim], "aborted" if attempt.aborted else "interrupted", effects := Effects())
                return effects
            claim.phase = "running"
            self._handlers.add(claim)
            claim.started_at = max(self._clock.now(), attempt.started_at)
            if (timeout := claim.mark.rules.timeout) is None:
                return None
            claim.time_limit = now + timeout / 1000
            self._check_by(claim.time_limit, effects := Effects())
            return effects

    def end(self, claims: Sequence[Claim]) -> Effects:
        """Take the results of handlers that have ended, and free their slots."""
        with self.lock:
            self._end(claims, effects := Effects())
        return effects

    def decide(self, claim: Claim, outcome: Outcome) -> bool:
        """Fix the outcome of a handler that goes on, unless it is cancelled. If so, the caller must commit it."""
        with self.lock:
            if is_open := claim.phase == "running":
                claim.phase, claim.outcome = "ending", outcome
            return is_open

    def cancel(self, claims: Iterable[Claim], status: Status) -> Effects:
        """Tell handlers to end. Those that have not started never will."""
        with self.lock:
            self._cancel(claims, status, effects := Effects())
        return effects

    def withdraw(self, claims: Iterable[Claim] | None = None) -> Effects:
        """Hand back to the store those of these claims, or of all, that have not started."""
        with self.lock:
            self._withdraw(self._claims if claims is None else claims, effects := Effects())
        return effects

    # Committing

    def committed(self, started: Iterable[Claim], done: Sequence[Claim], wakes: dict[str, int]) -> Effects:
        """Take in claims whose starts are now stored, and those whose records are released or no longer ours."""
        effects = Effects()
        with self.lock:
            for claim in started:
                claim.attempt = claim.draft.body.running
                claim.phase = "launched" if claim.has_slot else "waiting"
                if claim.cancellation is not None or self.stopping:
                    self._cancel([claim], claim.cancellation or "interrupted", effects)
                elif claim.has_slot:
                    effects.launch.append(claim)
                else:
                    self._check_by(claim.time_limit, effects)
            for claim in done:
                claim.phase, claim.raised = "done", None
            self.board.remove(done)
            self._claims.difference_update(done)
            self.slots.time_runs(done)
            effects.wake_claimer = self.slots.weigh(done, -1)
            self._free([claim for claim in done if not claim.started_at], effects)
            if wakes and self.slots.add_wakes(wakes):
                effects.wake_claimer = True
        return effects

    # Leases and time limits

    def leased(self) -> dict[RecordId, Claim]:
        """Return the newest claim of each record. An older one stays in the table until its commit is confirmed."""
        with self.lock:
            claims = list(self._claims)
        return {claim.draft.record_id: claim for claim in sorted(claims, key=lambda claim: claim.draft.token)}

    def renewed(self, renewed: Iterable[Claim], lost: Iterable[Claim], sent: float) -> Effects:
        """Take in the answer to a renewal of every lease, which was sent at this monotonic time."""
        with self.lock:
            self._renewed_until = self.deadline_from(sent)
            for claim in renewed:
                claim.deadline = max(claim.deadline, self._renewed_until)
            # A handler's own transaction may be what has released the record.
            self._cancel([claim for claim in lost if claim.completion is None], "lost", effects := Effects())
        return effects

    def check_times(self) -> Effects:
        """Act on the leases and time limits that have run out, and set `next_check`."""
        effects, now = Effects(), self._clock.monotonic()
        with self.lock:
            if 0 < self.board.times[PULSE] < now - AFTER_A_FREEZE:
                self._extend_timeouts(now)
            self._withdraw([claim for claim in self._claims if claim.time_limit <= now], effects)
            for claim in self._claims:
                if claim.phase in _UNDER_WAY and claim.result is not None:
                    self._end([claim], effects)  # its event loop is too busy to say that it has ended
                elif claim.phase == "winding_down" and claim.time_limit <= now:
                    self._fence_off(claim, effects)
                elif claim.phase in _UNDER_WAY and claim.time_limit <= now:
                    self._cancel([claim], "timed_out", effects)
                if claim.deadline <= now or claim.has_lost_a_permit:
                    claim.deadline = self.board.renewed_until(claim)
                    if claim.deadline <= now:
                        self._cancel([claim], "lost", effects)
            trusted = (gate.trusted_until for gate in self.gates.all() if gate.trusted_until > now)
            self.next_check = min((now + self._trusted / 2, *map(_next_check_of, self._claims), *trusted))
        effects.wake_watchdog = False
        return effects

    # Cluster-wide limits

    def granted(self, needs: Mapping[Gate, Need], answers: Sequence[tuple[Grant, int]], sent: float) -> Effects:
        """Take in limits' answers. They do not revive what had lapsed, which another worker may have been given."""
        effects, renew_after = Effects(), round(self._lease * 250)
        with self.lock:
            for (gate, need), (grant, now) in zip(needs.items(), answers, strict=True):
                if gate.has_lapsed:
                    running = (claim for claim in self._handlers if gate in claim.gates)
                    lapsed = [each for each in running if self.board.renewed_until(each) <= self._clock.monotonic()]
                    self._cancel(lapsed, "lost", effects)
                gate.grant(need, grant, now, renew_after)
                gate.trusted_until = self.deadline_from(sent)
                effects.wake_claimer |= self.slots.wake_for(gate)
        return effects

    def has_lapsed(self, claim: Claim) -> bool:
        """Whether its lease or its permit may have run out, so that `check_times` should look."""
        return self._clock.monotonic() >= claim.deadline or claim.has_lost_a_permit

    # Shutting down

    def handlers(self) -> list[Claim]:
        """Return the claims whose handlers are under way and have slots."""
        with self.lock:
            return list(self._handlers)

    def runaways(self) -> list[Claim]:
        """Return the claims whose handlers ignored their cancellation, and go on without a slot."""
        with self.lock:
            return list(self._runaways)

    def uses_permits(self) -> bool:
        """Whether a handler counts against a limit on running ones, as it does even after it is fenced off."""
        return any(gate.running and gate.limit.running for gate in self.gates.all())

    def is_idle(self, but_for: Iterable[Claim] = ()) -> bool:
        """Whether nothing is being claimed, run or committed, but for these."""
        excepted = set(but_for)
        with self.lock:
            return not self._is_claiming and self._claims <= excepted and self._handlers <= excepted

    def abandon(self) -> Effects:
        """End every tick that is under way, since the process is about to exit."""
        effects = Effects()
        with self.lock:
            for claim in list(self._handlers):
                self._cancel([claim], "interrupted", effects)
                if claim.phase in _UNDER_WAY:
                    self._fence_off(claim, effects)
            self.is_exiting = True
            for gate in self.gates.all():
                gate.update_now()
        return effects

    # The moves themselves. Their callers hold the lock.

    def _seat(self, job: Definition, claims: list[Claim], effects: Effects) -> None:
        if job.only_limit is not None:
            gate = self.gates.of(job.only_limit)
            gate.in_use += len(claims)
            for claim in claims:
                claim.gates = (gate,)
        for claim in claims:
            claim.has_slot, claim.time_limit = True, inf
            if claim.phase == "waiting":
                claim.phase = "launched"
                effects.launch.append(claim)

    def _end(self, claims: Sequence[Claim], effects: Effects) -> None:
        for claim in claims:
            if claim.phase in _UNDER_WAY:
                claim.phase, claim.outcome = "ending", claim.result
                effects.commit.append(claim)
            else:
                self._runaways.discard(claim)
                if claim.phase == "done":
                    claim.raised = None
        self._free(claims, effects)

    def _withdraw(self, claims: Iterable[Claim], effects: Effects, *, aborted: bool = False) -> None:
        unstarted = [claim for claim in claims if claim.phase in _UNSTARTED]
        for claim in unstarted:
            claim.phase, claim.outcome = "ending", claim.outcome_as("aborted", self._clock.now()) if aborted else None
        effects.commit += unstarted
        self._free(unstarted, effects)

    def _cancel(self, claims: Iterable[Claim], status: Status, effects: Effects) -> None:
        for claim in claims:
            # A shutdown also cancels a handler that has released its tick and goes on.
            if claim.result is not None or (claim.is_decided and status != "interrupted"):
                continue
            if claim.cancellation is None:
                claim.cancellation = status
                if claim.started_at:
                    effects.cancel.append(claim)
            if claim.phase in _UNSTARTED:
                self._withdraw([claim], effects, aborted=status == "aborted")
            elif claim.phase in ("running", "cancelled") and status in ("timed_out", "aborted"):
                claim.phase = "winding_down"
                claim.time_limit = self._clock.monotonic() + WIND_DOWN[claim.definition.pool]
                self._check_by(claim.time_limit, effects)
            elif claim.phase == "running":
                claim.phase = "cancelled"

    def _extend_timeouts(self, now: float) -> None:
        for claim in self._handlers:
            if claim.phase == "running" and claim.time_limit <= now and not claim.timeout_was_extended:
                claim.time_limit, claim.timeout_was_extended = now + AFTER_A_FREEZE, True

    def _fence_off(self, claim: Claim, effects: Effects) -> None:
        """End a tick whose cancelled handler goes on. Whatever that writes later is refused."""
        status = claim.cancellation or "interrupted"
        claim.phase, claim.outcome = "ending", claim.result or claim.outcome_as(status, self._clock.now())
        effects.commit.append(claim)
        if status != "interrupted":
            effects.fenced_off.append(claim)
        self._runaways.add(claim)
        self._free([claim], effects)

    def _suspect_room(self) -> int:
        self._suspects = {claim: until for claim, until in self._suspects.items() if claim.has_slot}
        on_probation = sum(self._clock.monotonic() < until for until in self._suspects.values())
        return suspects.room(on_probation, len(self._suspects) - on_probation)

    def _free(self, claims: Iterable[Claim], effects: Effects) -> None:
        for job, group in groupby(claims, attrgetter("definition")):
            own = list(group)
            if job.limit is not None:
                self._leave_gates(set(own) - self._runaways, effects)
            seated = [claim for claim in own if claim.has_slot]
            for claim in seated:
                claim.has_slot = False
            self._handlers.difference_update(seated)
            self._vacate(job, len(seated), effects)

    def _leave_gates(self, claims: Iterable[Claim], effects: Effects) -> None:
        for claim in claims:
            if claim.closes is not None:
                claim.closes[0].close(claim.closes[1])
            for gate in claim.gates:
                gate.leave(has_started=bool(claim.started_at))
                effects.wake_claimer |= self.slots.wake_for(gate)
            claim.gates, claim.closes = (), None

    def _vacate(self, job: Definition, slots: int, effects: Effects) -> None:
        """Pass slots on to the job's ticks that were claimed ahead, and return the rest."""
        successors: list[Claim] = []
        if (ahead := self._ahead.get(job)) is not None:
            while len(successors) < slots and ahead:
                if (claim := ahead.popleft()).phase in ("waiting", "preparing"):
                    successors.append(claim)
            self._seat(job, successors, effects)
            if not ahead:
                del self._ahead[job]
        if slots > len(successors) and self.slots.vacate(job, slots - len(successors)):
            effects.wake_claimer = True

    def _check_by(self, time: float, effects: Effects) -> None:
        if time < self.next_check:
            self.next_check, effects.wake_watchdog = time, True


def _next_check_of(claim: Claim) -> float:
    if claim.is_decided:
        return inf
    deadline = claim.deadline if claim.cancellation is None else inf
    return deadline if claim.phase == "preparing" else min(deadline, claim.time_limit)
