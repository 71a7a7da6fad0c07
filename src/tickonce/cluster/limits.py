"""The records of cluster-wide limits."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from functools import lru_cache, partial

from msgspec import Struct, json
from msgspec.structs import replace

from tickonce.cluster import directory
from tickonce.cluster.namespace import Namespace, erase, new_op, split
from tickonce.policy import limits
from tickonce.policy.deploys import LIMITS, lane_of
from tickonce.policy.formats import Declaration, StoredLimit, Usage
from tickonce.policy.limits import Grant, Need
from tickonce.policy.names import SEPARATOR, parse_lane
from tickonce.stores.contract import ABSENT, NEVER, Change, Record, RecordId
from tickonce.values.times import from_ms
from tickonce.views import LimitInfo


class Ask(Struct, gc=False):
    limit: StoredLimit
    tenant: str
    need: Need
    is_new: bool
    """The worker has not met this record lately. A tenant's is then most likely absent, so it is not read first."""


@lru_cache(maxsize=1024)
def lane_of_limit(key: str) -> str:
    """Stores hint a write by its lane, which tells waiting workers to look again. A limit's tenants share one."""
    return f"{lane_of(LIMITS)}{SEPARATOR}limit:{key.replace(SEPARATOR, ':')}"


class LimitRecords(Namespace):
    """One worker's way to the limits' records, for one thread at a time.

    Between taking a permit and giving it back, a worker is usually the only one to write a tenant's record.
    So it keeps what it wrote, which spares it a read. A wrong guess costs one more commit.
    """

    def __init__(self, namespace: Namespace, worker: str) -> None:
        super().__init__(namespace.store, namespace.name, namespace.clock)
        self._worker = worker
        self._answers: dict[str, tuple[Grant, int]] = {}
        self._written: dict[RecordId, Record] = {}

    def update(self, asks: Sequence[Ask], lease: int) -> list[tuple[Grant, int]]:
        """Return what this worker may do under each limit, and the time from which that counts."""
        by_id = {(LIMITS, limits.record_key(ask.limit, ask.tenant)): ask for ask in asks}
        known = {id_: self._written.pop(id_) for id_ in by_id if id_ in self._written}
        known |= self.read([id_ for id_, ask in by_id.items() if not (ask.tenant and ask.is_new) and id_ not in known])
        self.rewrite({id_: partial(self._updated, id_[1], ask, lease) for id_, ask in by_id.items()}, known)
        return [self._answers.pop(key) for _, key in by_id]

    def _updated(self, key: str, ask: Ask, lease: int, record: Record | None, now: int) -> Change | None:
        worker, need = self._worker, ask.need
        usage = Usage() if record is None else directory.readable(record, Usage) or Usage()
        before = usage.workers.get(worker)
        self._answers[key] = limits.update(usage, ask.limit, worker, need, lease, now), now
        if not (need.starts or need.closes_until or limits.is_worth_writing(usage, worker, before, now)):
            return None
        if not (usage.workers or usage.starts or usage.closed_until):
            return erase(record)
        has_listeners = not ask.tenant or len(usage.workers) > (worker in usage.workers)
        is_news = need.closes_until or (
            has_listeners and limits.is_news(before, usage.workers.get(worker), len(need.starts))
        )
        version, body = record.version if record else ABSENT, json.encode(usage).decode()
        return Change(LIMITS, key, version, body, lane_of_limit(ask.limit.key), now if is_news else NEVER)

    def commit(self, changes: Sequence[Change]) -> dict[RecordId, Record | None]:
        conflicts: dict[RecordId, Record | None] = {}
        for part in split(changes):
            conflicts |= self.commit_as(op := new_op(), changes[part])
            for change in changes[part]:
                id_, (grant, _) = (LIMITS, change.key), self._answers[change.key]
                # Whoever holds something writes at its next update, and so finds out if the record has changed.
                if change.body is not None and (grant.permits or grant.tokens) and id_ not in conflicts:
                    self._written[id_] = Record(*id_, op, change.lane, change.due_at, change.body)
        return conflicts


def sweep(namespace: Namespace) -> None:
    """Delete the records that have nothing left to remember, such as those of tenants that have gone idle."""

    def erase_if_expired(record: Record | None, now: int) -> Change | None:
        usage = directory.readable(record, Usage)
        return erase(record) if usage is not None and limits.expires_at(usage) <= now else None

    now = namespace.now()
    expired = {(LIMITS, each.key): each for each in namespace.scan(LIMITS) if erase_if_expired(each, now)}
    namespace.rewrite(dict.fromkeys(expired, erase_if_expired), expired)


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


def describe(namespace: Namespace, stored: Iterable[StoredLimit], tenant: str = "") -> dict[StoredLimit, LimitInfo]:
    ids = {limit: (LIMITS, limits.record_key(limit, tenant)) for limit in stored}
    records, now, found = namespace.read(list(ids.values())), namespace.now(), {}
    for limit, id_ in ids.items():
        usage = directory.readable(records.get(id_), Usage) or Usage()
        in_use, started = limits.in_use(usage, now), limits.started_within(usage, limit, now)
        is_closed = usage.closed_until > now
        found[limit] = LimitInfo(
            name=limits.name_of(limit),
            running=limit.running,
            rate=limits.rate_of(limit),
            in_use=in_use,
            started=started,
            is_full=is_closed or in_use >= (limit.running or NEVER) or started >= (limit.starts or NEVER) * 0.9,
            per=limit.per or None,
            closed_until=from_ms(usage.closed_until) if is_closed else None,
        )
    return found


def of_job(job: Declaration, described: Mapping[StoredLimit, LimitInfo], lanes: Iterable[str]) -> tuple[LimitInfo, ...]:
    """Add to a job's limits how many of its tenants wait for each."""
    if not any(limit.per for limit in job.limits):
        return tuple(described[limit] for limit in job.limits)
    by_tenant = {lane.tenant: lane for lane in map(parse_lane, lanes)}
    waiting = Counter(limits.limit_of_lane(lane, job.limits) for lane in by_tenant.values())
    return tuple(
        replace(described[limit], is_full=True, tenants_waiting=waiting[limit]) if waiting[limit] else described[limit]
        for limit in job.limits
    )
