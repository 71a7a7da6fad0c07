"""Sharing out a cluster-wide limit.

Each limit has one record. A worker takes permits there for the handlers that it runs, and keeps them while it has work.
For a rate it takes tokens, and later says when it used them; until then, they count as if used at their last moment.

A worker that wants more says so in the record. Without that, jobs that share a limit would not take turns across
workers: whoever had the permits would keep them for as long as its backlog lasted.

Under `per`, each tenant has such a record, for as long as that has anything to remember.
"""

from collections.abc import Sequence
from hashlib import blake2b
from typing import Final

from msgspec import Struct, json

from tickonce.policy.formats import Allowance, StoredLimit, Usage
from tickonce.policy.names import SEPARATOR, Lane
from tickonce.stores.contract import NEVER
from tickonce.values.times import format_duration

TOKEN_LIFE: Final = 1000
WAITING_LIFE: Final = 3000
"""A worker that waits says so again within a third of this."""

MOST_TIMES: Final = 128


class Need(Struct, gc=False):
    """What a worker says of itself."""

    under_way: int
    """Its handlers that run or are about to."""
    unstarted: int
    """Those of them that have not started yet, and so still need their tokens."""
    more: int
    """How many others it could start."""
    jobs: tuple[str, ...]
    starts: tuple[int, ...]
    """When it has started runs since it last said."""
    life: str
    closes_until: int = 0
    """One of its handlers has asked that nothing start before this."""


class Grant(Struct, gc=False):
    """What the worker may do now. The counts include what is under way."""

    permits: int
    share: int
    """How many of the permits it may use again."""
    tokens: int
    again_at: int
    """When the rate next has room, if that is what it lacks."""
    is_contested: bool
    """Another worker waits with other jobs, so each run's end is a chance to take turns."""
    must_wait: bool
    shut_until: int
    """Nothing can start before this, whatever other workers do."""


def tenant_of(value: object) -> str:
    """What a tick counts under, given the value of its arg. Values that read alike, such as 7 and "7", are one."""
    text = value.encode() if isinstance(value, str) else json.encode(value, order="sorted")
    return blake2b(text, digest_size=8).hexdigest()


def limit_of_lane(lane: Lane, limits: Sequence[StoredLimit]) -> StoredLimit | None:
    """The limit that a tenant's lane waits for. There is none if a deploy has changed the job's limits since."""
    place = lane.tenant.partition(":")[0]
    return limits[int(place)] if place and int(place) < len(limits) and limits[int(place)].per else None


def record_key(limit: StoredLimit, tenant: str) -> str:
    return f"{limit.key}{SEPARATOR}{tenant}" if tenant else limit.key


def update(usage: Usage, limit: StoredLimit, worker: str, need: Need, lease: int, now: int) -> Grant:
    """Bring a limit's record up to date with one worker."""
    own = usage.workers.pop(worker, None) or Allowance(0, life=need.life)
    if own.life != need.life:  # the worker was restarted under its id, and knows nothing of what it had used
        usage.workers[f"{worker}{SEPARATOR}{own.life}"], own = own, Allowance(0)
    if limit.starts is not None or usage.starts or usage.workers:
        _count_starts(usage, limit, need.starts, now)
    usage.closed_until = max(usage.closed_until, need.closes_until)
    if usage.closed_until <= now:
        usage.closed_until = 0
    others = usage.workers
    rivals = [each for each in others.values() if each.waiting_until > now and not set(each.jobs) <= set(need.jobs)]
    share, permits, tokens, again_at, shut_until = need.under_way + need.more, 0, 0, NEVER, 0
    if limit.running is not None:
        free = limit.running - sum(each.permits for each in others.values())
        share = max(0, min(share, free, _even_part(limit.running, own, rivals, of_permits=True)))
        # If its permits had lapsed, others may have those that it has not started to use.
        permits = max(need.under_way - need.unstarted, min(need.under_way, free))
    if limit.starts is not None:
        free = max(0, limit.starts - started_within(usage, limit, now))
        tokens = min(need.unstarted, free)
        part = _even_part(free - tokens, own, rivals)
        if new := min(part, need.more, share):
            tokens += max(new, min(part, limit.starts // 20))  # a larger helping spares a write for each claim
        elif need.more:
            share = min(share, need.under_way)
            counted = [(at + _counted_for(limit), count) for at, count in usage.starts]
            again_at = next((end for end, _ in counted if end > now), NEVER)
            if not tokens and sum(count for end, count in counted if end > now) >= limit.starts:
                shut_until = again_at
    if usage.closed_until:
        share, tokens = 0, 0
        again_at = shut_until = max(usage.closed_until, shut_until)
    if limit.running is not None:
        permits = max(permits, share)
    must_wait = need.more > 0 and (share < need.under_way + need.more or limit.starts is not None)
    # Until this answer reaches it, the worker may use the tokens that it has for its unstarted runs.
    counted_tokens = max(tokens, min(need.unstarted, own.tokens))
    if permits or counted_tokens or (must_wait and not (limit.per and shut_until)):
        others[worker] = Allowance(
            until=now + max(lease if permits else 0, WAITING_LIFE if must_wait else 0),
            permits=permits,
            tokens=counted_tokens,
            tokens_until=now + TOKEN_LIFE if counted_tokens else 0,
            jobs=need.jobs,
            waiting_until=now + WAITING_LIFE if must_wait else 0,
            served_at=now if share > need.under_way else own.served_at,
            life=need.life,
        )
    return Grant(permits, share, tokens, again_at, bool(rivals), must_wait, shut_until)


def _even_part(total: int, own: Allowance, rivals: list[Allowance], *, of_permits: bool = False) -> int:
    """What is left over goes to those who have waited longest, or who still hold it."""
    part, left_over = divmod(max(total, 0), len(rivals) + 1)
    if not left_over:
        return part
    ahead = (each.served_at < own.served_at or (of_permits and each.permits > part) for each in rivals)
    return part + (sum(ahead) < left_over)


def is_worth_writing(usage: Usage, worker: str, before: Allowance | None, now: int) -> bool:
    """A worker that has nothing and gets nothing need not say so, if another is there for the same jobs."""
    own = usage.workers.get(worker)
    if (own and own.holds_any) or (before and before.holds_any):
        return True
    if own is None:
        return before is not None
    if before is not None:
        return before.jobs != own.jobs or before.waiting_until - now < WAITING_LIFE * 2 // 3
    return not any(set(own.jobs) <= set(each.jobs) for key, each in usage.workers.items() if key != worker)


def is_news(before: Allowance | None, own: Allowance | None, started: int) -> bool:
    """Whether other workers should look at once: this one has given something back, or has begun to wait."""
    before, own = before or Allowance(0), own or Allowance(0)
    has_begun_to_wait = own.waiting_until > 0 and not before.waiting_until
    return own.permits < before.permits or own.tokens < before.tokens - started or has_begun_to_wait


def expires_at(usage: Usage) -> int:
    """When a record has nothing left to remember."""
    held = (max(each.until, each.tokens_until + usage.window) for each in usage.workers.values())
    return max(usage.closed_until, usage.starts[-1][0] + usage.window if usage.starts else 0, *held)


def _count_starts(usage: Usage, limit: StoredLimit, own_starts: tuple[int, ...], now: int) -> None:
    counts = dict(usage.starts)
    spent = [(at, 1) for at in own_starts]
    for worker, each in list(usage.workers.items()):
        if each.tokens and each.tokens_until <= now:  # its worker has not said, so all count as used
            spent.append((each.tokens_until, each.tokens))
            each.tokens = 0
        if each.until <= now:
            each.permits = 0
            if not each.tokens:
                del usage.workers[worker]
    for at, count in spent:
        counts[at] = counts.get(at, 0) + count
    usage.window = max(_counted_for(limit), usage.window if usage.starts else 0)
    usage.starts = sorted(start for start in counts.items() if start[0] + usage.window > now) if counts else []
    if len(usage.starts) > MOST_TIMES:
        usage.starts = _coarser(usage.starts, usage.window // MOST_TIMES + 1)


def _coarser(starts: list[tuple[int, int]], step: int) -> list[tuple[int, int]]:
    """Count starts that are close together at the latest of their times."""
    merged: dict[int, tuple[int, int]] = {}
    for at, count in starts:
        merged[at // step] = at, count + merged.get(at // step, (0, 0))[1]
    return list(merged.values())


def _counted_for(limit: StoredLimit) -> int:
    """A little longer than the window, since calls reach the service that counts them with varying delays."""
    return limit.window + min(limit.window // 50, 250)


def started_within(usage: Usage, limit: StoredLimit, now: int) -> int:
    """How much of its rate is used or given out."""
    since = now - _counted_for(limit)
    given_out = sum(each.tokens for each in usage.workers.values() if each.tokens_until > since)
    return given_out + sum(count for at, count in usage.starts if at > since)


def in_use(usage: Usage, now: int) -> int:
    return sum(each.permits for each in usage.workers.values() if each.until > now)


def name_of(limit: StoredLimit) -> str | None:
    return None if limit.key.startswith(SEPARATOR) else limit.key


def rate_of(limit: StoredLimit) -> str | None:
    return None if limit.starts is None else f"{limit.starts}/{format_duration(limit.window)}"
