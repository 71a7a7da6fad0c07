"""This worker's side of a cluster-wide limit. The table holds its lock around every use.

A lane waits at one gate, and its ticks are claimed only for permits and tokens that the worker already has there. Any
other limits of a tick are asked once it is claimed, as `worker.admission` describes.
"""

from math import inf
from threading import Event
from typing import Final

from msgspec import Raw, Struct

from tickonce.cluster.clock import Clock
from tickonce.cluster.namespace import new_op
from tickonce.policy import limits
from tickonce.policy.formats import StoredLimit
from tickonce.policy.limits import TOKEN_LIFE, Grant, Need
from tickonce.policy.names import parse_lane
from tickonce.registry.definitions import Definition
from tickonce.stores.contract import NEVER

LOOK_AGAIN: Final = 500
"""Milliseconds between looks at a limit's record while it keeps work waiting. Hints bring most news sooner."""

LONGEST_SLEEP: Final = 60_000
"""The same for a tenant that has used up its rate, since thousands of those may wait for hours."""


class Gate(Struct, eq=False, gc=False):
    """What this worker has of one limit, or of one tenant's part of it, and what it uses."""

    limit: StoredLimit
    tenant: str
    clock: Clock
    needs_update: Event
    due: dict[str, str] = {}
    """The lanes that wait at it, with their jobs."""
    in_use: int = 0
    """The ticks that are being claimed for it, or have been. Each counts until its handler ends."""
    running: int = 0
    starts: list[int] = []
    """The starts that the limit's record does not have yet."""
    closes_until: int = 0
    """What a handler's `Retry` has asked for, if the record does not have that yet."""

    permits: int = 0
    """How many handlers may run at once."""
    share: int = 0
    """How many of the permits may be used again. The others are to go to another worker."""
    trusted_until: float = inf
    """The monotonic time at which the permits lapse."""
    tokens: int = 0
    tokens_until: int = 0
    opens_at: int = NEVER
    shut_until: int = 0
    blocked_since: int | None = None
    is_contested: bool = False
    was_served: bool = False
    update_at: int = NEVER
    """When to update the record, in monotonic milliseconds, so that setting the store's clock delays no renewal."""

    @property
    def rank(self) -> tuple[str, str]:
        """An order that all workers agree on."""
        return self.tenant, self.limit.key

    @property
    def unstarted(self) -> int:
        return self.in_use - self.running

    @property
    def room(self) -> int:
        """How many more ticks it may take without asking."""
        room = NEVER if self.limit.running is None else self.share - self.in_use
        return room if self.limit.starts is None else min(room, self._usable_tokens() - self.unstarted)

    @property
    def refuses(self) -> bool:
        """Whether asking for more would be in vain, since ticks wait for it already."""
        return bool(self.due) and self.blocked_since is not None and not self.was_served and self.room <= 0

    @property
    def is_unused(self) -> bool:
        return self.update_at == NEVER and not (self.due or self.in_use or self.permits or self.tokens)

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
        count = min(most, -(-max(self.room, 0) // len(self.due)))
        has_used_its_tokens = self.was_served and self.tokens <= self.unstarted
        if not count and (is_new or has_used_its_tokens):
            self.update_now()
        self.in_use += count
        return count

    def forget(self, lane: str) -> None:
        self.due.pop(lane, None)
        self.give_back_soon()

    @property
    def may_begin(self) -> bool:
        """False if a permit or a token has gone since a tick was claimed for it."""
        if self.limit.running is not None and (self.has_lapsed or self.running >= self.permits):
            return False
        if self.shut_until and self.clock.now() < self.shut_until:
            return False
        return self.limit.starts is None or self._usable_tokens() > 0

    def begin(self) -> None:
        if self.limit.starts is not None:
            self.tokens -= 1
            self.starts.append(self.clock.ceiling())
        self.running += 1

    def leave(self, *, has_started: bool) -> None:
        """Take in that a handler has ended or will never start."""
        self.in_use -= 1
        self.running -= has_started
        if self.is_contested:  # the record decides whose turn is next
            self.share = min(self.share, self.in_use)
        self.give_back_soon()

    def close(self, until: int) -> None:
        """Start nothing before this time, and tell the other workers."""
        self.closes_until, self.shut_until = max(self.closes_until, until), max(self.shut_until, until)
        self.share = self.tokens = 0
        self.update_now()

    def update_now(self) -> None:
        self.update_at = 0
        if not self.needs_update.is_set():
            self.needs_update.set()

    def _usable_tokens(self) -> int:
        return self.tokens if self.clock.ceiling() < self.tokens_until else 0

    def give_back_soon(self) -> None:
        if self.is_contested or (not self.due and self._has_spare()):
            self.update_now()

    def _has_spare(self) -> bool:
        return self.permits > self.in_use or self.tokens > self.unstarted or bool(self.starts)

    def need(self, more: int, life: str) -> Need:
        """What this does not report as in use may go to another worker, so it is given up until `grant`."""
        in_use, unstarted = self.in_use, self.unstarted
        self.permits, self.share = min(self.permits, in_use), min(self.share, in_use)
        self.tokens, self.was_served, self.update_at = min(self.tokens, unstarted), False, NEVER
        jobs = tuple(sorted(set(self.due.values()))) if self.due else ()
        return Need(in_use, unstarted, more, jobs, tuple(self.starts), life, self.closes_until)

    def grant(self, need: Need, grant: Grant, now: int, renew_after: int) -> None:
        """Take in the record's answer, which counts from the store's time `now`."""
        del self.starts[: len(need.starts)]
        self.permits, self.share = grant.permits, grant.share
        self.tokens, self.tokens_until = grant.tokens - len(self.starts), now + TOKEN_LIFE
        self.is_contested, self.opens_at, self.shut_until = grant.is_contested, grant.again_at, grant.shut_until
        self.blocked_since = (self.blocked_since or now) if grant.must_wait else None
        self.was_served = grant.tokens > need.unstarted
        if self.closes_until > need.closes_until:
            return self.close(self.closes_until)
        self.closes_until = 0
        if not self.due and not need.more and self._has_spare():  # a run has ended meanwhile
            self.update_now()
        elif need.under_way or self.due or grant.permits or grant.tokens:
            wait = self._pause_after(need, grant, renew_after)
            self.update_at = min(self.update_at, monotonic_ms(self.clock) + wait)
        return None

    def _pause_after(self, need: Need, grant: Grant, renew_after: int) -> int:
        now = self.clock.now()
        if self.tenant and not need.under_way and grant.shut_until > now:
            return min(grant.shut_until - now, LONGEST_SLEEP)
        has_spare = grant.permits > need.under_way or grant.tokens > 0
        return min(LOOK_AGAIN if self.due or has_spare else NEVER, renew_after, grant.again_at - now)


class Gates:
    """A worker's gates, each made when it is first needed."""

    def __init__(self, clock: Clock) -> None:
        self._clock = clock
        self._gates: dict[tuple[str, str], Gate] = {}
        self.life = new_op()
        self.needs_update = Event()
        self.refused_by: dict[str, Gate] = {}
        """The lanes that wait at another gate than their usual one, since that has refused one of their ticks."""

    def of(self, limit: StoredLimit, tenant: str = "") -> Gate:
        if (gate := self._gates.get((limit.key, tenant))) is None:
            gate = self._gates[limit.key, tenant] = Gate(limit, tenant, self._clock, self.needs_update)
        return gate

    def of_tick(self, job: Definition, args: Raw) -> tuple[Gate, ...]:
        return tuple(
            [
                self.of(limit, limits.tenant_of(job.handler.value_of(limit.per, args)) if limit.per else "")
                for limit in job.limits
            ]
        )

    def of_lane(self, lane: str, job: Definition) -> Gate | None:
        """The gate at which a lane waits, if it has one."""
        if job.only_limit is not None:
            return self.of(job.only_limit)
        if lane in self.refused_by:
            return self.refused_by[lane]
        limit = limits.limit_of_lane(parsed := parse_lane(lane), job.limits)
        return None if limit is None else self.of(limit, parsed.tenant.partition(":")[2])

    def all(self) -> list[Gate]:
        return list(self._gates.values())

    def drop_unused(self) -> None:
        """An idle tenant costs nothing."""
        for key in [key for key, gate in self._gates.items() if gate.tenant and gate.is_unused]:
            del self._gates[key]


def monotonic_ms(clock: Clock) -> int:
    return round(clock.monotonic() * 1000)
