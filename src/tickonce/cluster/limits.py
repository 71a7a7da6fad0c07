"""The records of cluster-wide limits."""

from collections.abc import Iterable

from msgspec import json

from tickonce.cluster import directory
from tickonce.cluster.namespace import Namespace, erase
from tickonce.policy import limits
from tickonce.policy.deploys import LIMITS, lane_of
from tickonce.policy.formats import StoredLimit, Usage
from tickonce.policy.limits import Grant, Need
from tickonce.policy.names import SEPARATOR
from tickonce.stores.contract import ABSENT, NEVER, Change, Record
from tickonce.views import LimitInfo


def lane_of_limit(key: str) -> str:
    """Stores hint a write by its lane, which tells waiting workers to look again."""
    return f"{lane_of(LIMITS)}{SEPARATOR}limit:{key.replace(SEPARATOR, ':')}"


def update(namespace: Namespace, limit: StoredLimit, worker: str, need: Need, lease: int) -> tuple[Grant, int]:
    """Return what this worker may do, and the time from which that counts."""
    answers: list[tuple[Grant, int]] = []

    def write(record: Record | None, now: int) -> Change | None:
        usage = directory.readable(record, Usage) or Usage()
        before = usage.workers.get(worker)
        answers.append((limits.update(usage, limit, worker, need, lease, now), now))
        own = usage.workers.get(worker)
        if not need.starts and not limits.is_worth_writing(usage, worker, before, now):
            return None
        if not usage.workers and not usage.starts:
            return erase(record)
        due_at = now if limits.is_news(before, own, len(need.starts)) else NEVER
        version, body = record.version if record else ABSENT, json.encode(usage).decode()
        return Change(LIMITS, limit.key, version, body, lane_of_limit(limit.key), due_at)

    namespace.rewrite({(LIMITS, limit.key): write})
    return answers[-1]


def prolong(namespace: Namespace, worker: str, lease: int) -> None:
    """Keep a frozen worker's permits for as long as its runs' leases."""

    def write(record: Record | None, now: int) -> Change | None:
        usage = directory.readable(record, Usage)
        if record is None or usage is None or not (own := usage.workers.get(worker)) or not own.permits:
            return None
        own.until = now + lease
        return Change(LIMITS, record.key, record.version, json.encode(usage).decode(), record.lane)

    records = {(LIMITS, record.key): record for record in namespace.scan(LIMITS)}
    namespace.rewrite(dict.fromkeys(records, write), records)


def describe(namespace: Namespace, stored: Iterable[StoredLimit]) -> dict[StoredLimit, LimitInfo]:
    distinct = set(stored)
    records, now, found = namespace.read([(LIMITS, limit.key) for limit in distinct]), namespace.now(), {}
    for limit in distinct:
        usage = directory.readable(records.get((LIMITS, limit.key)), Usage) or Usage()
        in_use, started = limits.in_use(usage, now), limits.started_within(usage, limit, now)
        found[limit] = LimitInfo(
            name=limits.name_of(limit),
            running=limit.running,
            rate=limits.rate_of(limit),
            in_use=in_use,
            started=started,
            is_full=in_use >= (limit.running or NEVER) or started >= (limit.starts or NEVER) * 0.9,
        )
    return found
