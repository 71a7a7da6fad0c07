"""This worker's side of a cluster-wide limit. The table holds its lock around every use."""

from dataclasses import dataclass, field
from itertools import islice
from math import inf
from typing import Final

from tickonce.cluster.clock import Clock
from tickonce.cluster.namespace import new_op
from tickonce.policy.formats import StoredLimit
from tickonce.policy.limits import TOKEN_LIFE, Grant, Need
from tickonce.registry.definitions import Definition
from tickonce.stores.contract import NEVER
from tickonce.worker.claim import Claim

LOOK_AGAIN: Final = 500
"""Milliseconds between looks at a limit's record while it keeps work waiting. Hints bring most news sooner."""


@dataclass(eq=False)
class Gate:
    """Claims pass through it to start. Times are the store's, but for `trusted_until`."""

    cap: StoredLimit
    life: str = field(default_factory=new_op)
    due: dict[str, str] = field(default_factory=dict)
    """The lanes that have work for it, with their jobs."""
    not_brief: set[str] = field(default_factory=set)
    """The lanes whose ticks may be claimed only for a permit that is free."""
    planned: int = 0
    queue: dict[Claim, None] = field(default_factory=dict)
    passed: set[Claim] = field(default_factory=set)
    """Until their handlers end, which may be after their ticks do."""
    permits: int = 0
    tokens: int = 0
    """Not counting those of claims that have passed."""
    tokens_until: int = 0
    trusted_until: float = inf
    starts: list[int] = field(default_factory=list)
    settle_at: int = NEVER
    opens_at: int = 0
    blocked_since: int | None = None
    is_contested: bool = False
    was_served: bool = False
    ceiling: int = NEVER
    """While it is being settled: the permits that it is sure to keep."""

    @property
    def claimed(self) -> int:
        """How many of the worker's slots are taken for ticks that have not passed it."""
        return self.planned + len(self.queue)

    def room(self, now: int) -> int:
        """How many more ticks to claim. If all that is due is brief, one waits behind each run, so no permit idles."""
        room = NEVER
        if self.cap.running is not None:
            # No permit ever comes free that way, so any other job or worker would wait for the whole backlog.
            ahead = not self.is_contested and self.due.keys().isdisjoint(self.not_brief)
            room = self.permits * (1 + ahead) - len(self.passed)
        if self.cap.starts is not None:
            room = min(room, self.tokens if now < self.tokens_until else 0)
        return max(0, room - self.claimed)

    @property
    def has_run_dry(self) -> bool:
        """Whether it has used its tokens, and the rate may have more."""
        return self.cap.starts is not None and self.was_served and self.tokens <= 0

    def claim_answered(self, lane: str, planned: int, *, is_drained: bool) -> None:
        self.planned -= planned
        if is_drained:
            self.due.pop(lane, None)
            self._give_back_soon()

    def let_through(self, now: int) -> list[Claim]:
        room = NEVER if self.cap.running is None else min(self.permits, self.ceiling) - len(self.passed)
        if self.cap.starts is not None:
            room = min(room, self.tokens if now < self.tokens_until else 0)
        claims = list(islice((claim for claim in self.queue if claim.phase == "waiting"), max(room, 0)))
        for claim in claims:
            del self.queue[claim]
        self.passed.update(claims)
        self.tokens -= len(claims)
        return claims

    def leave(self, claim: Claim) -> bool:
        """Take in that a handler has ended or will never start, and say whether a lane waits for its place."""
        self.queue.pop(claim, None)
        self.passed.discard(claim)
        self._give_back_soon()
        return bool(self.due)

    def _give_back_soon(self) -> None:
        """Have it settled if it has more than it can use, or it is another worker's turn."""
        is_spare = self.permits > len(self.passed) + self.claimed or self.tokens > self.claimed or self.starts
        if self.is_contested or (not self.due and is_spare):
            self.settle_at = 0

    def need(self, more: int) -> Need:
        """Whatever this leaves out may be given away, so nothing else passes until `grant`."""
        under_way, jobs = len(self.passed), {*self.due.values(), *(claim.definition.name for claim in self.queue)}
        self.ceiling, self.tokens = under_way, 0
        self.was_served = False
        unbegun = sum(not claim.started_at for claim in self.passed)
        return Need(under_way, unbegun, self.claimed + more, tuple(sorted(jobs)), tuple(self.starts), self.life)

    def grant(self, need: Need, grant: Grant, now: int, renew_at: int) -> None:
        del self.starts[: len(need.starts)]
        self.permits, self.tokens, self.tokens_until = grant.permits, grant.tokens - need.unbegun, now + TOKEN_LIFE
        self.ceiling = NEVER
        self.is_contested, self.opens_at = grant.is_contested, grant.again_at
        is_short = need.more > 0 and (grant.permits < need.under_way + need.more or self.cap.starts is not None)
        self.blocked_since = (self.blocked_since or now) if is_short else None
        self.was_served = self.tokens > 0
        if not self.due and self.permits > len(self.passed) + self.claimed:  # a run has ended meanwhile
            self.settle_at = 0
        is_idle = grant.permits > need.under_way or grant.tokens > 0
        looks_again = now + LOOK_AGAIN if is_short or is_idle or (self.due and not need.more) else renew_at
        if need.under_way or need.more or self.due:
            self.settle_at = min(self.settle_at, grant.again_at, looks_again, renew_at)


class Gates:
    """A worker's gates, each made when a job first needs it."""

    def __init__(self, clock: Clock) -> None:
        self._clock = clock
        self._by_key: dict[str, Gate] = {}

    def of(self, job: Definition) -> Gate:
        assert job.limit is not None
        return self._by_key.get(job.limit.key) or self._by_key.setdefault(job.limit.key, Gate(job.limit))

    def all(self) -> list[Gate]:
        return list(self._by_key.values())

    @property
    def next_settling(self) -> int:
        return min(gate.settle_at for gate in self.all()) if self._by_key else NEVER

    def begin(self, claim: Claim) -> bool:
        """Count a start, unless its permit or its token has lapsed on the way."""
        gate, now = self.of(claim.definition), self._clock.ceiling()
        if not self.may_start(gate):
            return False
        gate.starts += [now] * (gate.cap.starts is not None)
        return True

    def may_start(self, gate: Gate) -> bool:
        return not self._has_lapsed(gate) and (gate.cap.starts is None or self._clock.ceiling() < gate.tokens_until)

    def has_lost_its_permit(self, claim: Claim) -> bool:
        return claim.definition.limit is not None and self._has_lapsed(self.of(claim.definition))

    def _has_lapsed(self, gate: Gate) -> bool:
        return gate.cap.running is not None and gate.trusted_until <= self._clock.monotonic()
