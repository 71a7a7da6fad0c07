"""This worker's side of a cluster-wide limit. The table holds its lock around every use.

A tick is claimed only for a permit and a token that the worker already has, or to follow a brief run on its permit.
"""

from dataclasses import dataclass, field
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
    """What this worker has of one limit, and what it uses."""

    limit: StoredLimit
    clock: Clock
    life: str = field(default_factory=new_op)
    due: dict[str, str] = field(default_factory=dict)
    """The lanes that have work for it, with their jobs."""
    planned: int = 0
    claims: set[Claim] = field(default_factory=set)
    """Each stays until its handler ends, which may be after its tick does."""
    running: int = 0
    starts: list[int] = field(default_factory=list)
    """The starts that the limit's record does not have yet."""

    permits: int = 0
    """How many handlers may run at once."""
    share: int = 0
    """How many of the permits may be used again. The others are to go to another worker."""
    trusted_until: float = inf
    """The monotonic time at which the permits lapse."""
    tokens: int = 0
    tokens_until: int = 0
    opens_at: int = 0
    blocked_since: int | None = None
    is_contested: bool = False
    was_served: bool = False
    update_at: int = NEVER
    """When to update the record, in monotonic milliseconds, so that setting the store's clock delays no renewal."""

    @property
    def in_use(self) -> int:
        return self.planned + len(self.claims)

    @property
    def unstarted(self) -> int:
        return self.in_use - self.running

    @property
    def has_lapsed(self) -> bool:
        return self.limit.running is not None and self.trusted_until <= self.clock.monotonic()

    @property
    def may_pass_permits_on(self) -> bool:
        """Whether a run that ends may give its permit straight to its job's next tick, without cheating another."""
        return self.limit.starts is None and not self.is_contested and len(self.due) == 1

    def reserve(self, lane: str, job: str, most: int) -> int:
        """Return how many ticks to claim from a due lane, and ask for more if that is none."""
        is_new, self.due[lane] = lane not in self.due, job
        room = NEVER if self.limit.running is None else self.share - self.in_use
        if self.limit.starts is not None:
            room = min(room, self._usable_tokens() - self.unstarted)
        count = min(most, -(-max(room, 0) // len(self.due)))
        has_used_its_tokens = self.was_served and self.tokens <= self.unstarted
        if not count and (is_new or has_used_its_tokens):
            self.update_at = 0
        self.planned += count
        return count

    def claim_answered(self, lane: str, planned: int, *, is_drained: bool) -> None:
        self.planned -= planned
        if is_drained:
            self.due.pop(lane, None)
            self._give_back_soon()

    def begin(self) -> bool:
        """Count a start, unless its permit or its token has gone since its tick was claimed."""
        if self.limit.running is not None and (self.has_lapsed or self.running >= self.permits):
            return False
        if self.limit.starts is not None:
            if self._usable_tokens() <= 0:
                return False
            self.tokens -= 1
            self.starts.append(self.clock.ceiling())
        self.running += 1
        return True

    def leave(self, claim: Claim) -> None:
        """Take in that a handler has ended or will never start."""
        if claim in self.claims:
            self.claims.remove(claim)
            self.running -= bool(claim.started_at)
            if self.is_contested:  # the record decides whose turn is next
                self.share = min(self.share, self.in_use)
            self._give_back_soon()

    def _usable_tokens(self) -> int:
        return self.tokens if self.clock.ceiling() < self.tokens_until else 0

    def _give_back_soon(self) -> None:
        has_spare = self.permits > self.in_use or self.tokens > self.unstarted or self.starts
        if self.is_contested or (not self.due and has_spare):
            self.update_at = 0

    def need(self, more: int) -> Need:
        """What this does not report as in use may go to another worker, so it is given up until `grant`."""
        self.permits, self.share = min(self.permits, self.in_use), min(self.share, self.in_use)
        self.tokens, self.was_served = min(self.tokens, self.unstarted), False
        jobs = tuple(sorted(set(self.due.values())))
        return Need(self.in_use, self.unstarted, more, jobs, tuple(self.starts), self.life)

    def grant(self, need: Need, grant: Grant, now: int, renew_after: int) -> None:
        """Take in the record's answer, which counts from the store's time `now`."""
        del self.starts[: len(need.starts)]
        self.permits, self.share = grant.permits, grant.share
        self.tokens, self.tokens_until = grant.tokens - len(self.starts), now + TOKEN_LIFE
        self.is_contested, self.opens_at = grant.is_contested, grant.again_at
        self.blocked_since = (self.blocked_since or now) if grant.must_wait else None
        self.was_served = grant.tokens > need.unstarted
        if not self.due and self.permits > self.in_use:  # a run has ended meanwhile
            self.update_at = 0
        elif need.under_way or self.due:
            has_spare = grant.permits > need.under_way or grant.tokens > 0
            after = min(LOOK_AGAIN, renew_after) if self.due or has_spare else renew_after
            after = min(after, grant.again_at - self.clock.now())
            self.update_at = min(self.update_at, monotonic_ms(self.clock) + after)


class Gates(dict[str, Gate]):
    """A worker's gates by their limits' keys, each made when a job first needs it."""

    def __init__(self, clock: Clock) -> None:
        self._clock = clock

    def of(self, job: Definition) -> Gate:
        assert job.limit is not None
        return self.get(job.limit.key) or self.setdefault(job.limit.key, Gate(job.limit, self._clock))

    def all(self) -> list[Gate]:
        return list(self.values())

    def has_lost_its_permit(self, claim: Claim) -> bool:
        return claim.definition.limit is not None and self.of(claim.definition).has_lapsed


def monotonic_ms(clock: Clock) -> int:
    return round(clock.monotonic() * 1000)
