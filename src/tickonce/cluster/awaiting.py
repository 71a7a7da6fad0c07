"""Finding a tick that holds back a job with `wait_for`, without reading every schedule of the jobs it waits for."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Final

from tickonce.cluster import directory, transactions
from tickonce.cluster.namespace import Namespace
from tickonce.cluster.reads import MAX_LEASED
from tickonce.policy import awaiting, pauses
from tickonce.policy.draft import readable_body
from tickonce.policy.formats import Control
from tickonce.policy.names import Tick, parse_lane
from tickonce.policy.rules import Rules
from tickonce.policy.steps import Chains
from tickonce.stores.contract import NEVER, Lanes, Record
from tickonce.stores.transactions import INBOX

FIRST_LOOK: Final = 20


def with_earlier_jobs(jobs: Iterable[str], chains: Chains) -> list[str]:
    """A step's tick may still be at a job before it. Looking in the order that ticks travel in misses none."""
    return list(dict.fromkeys(each for job in jobs for each in (*reversed(chains.before(job)), job)))


def holding_back(
    namespace: Namespace, record: Record, jobs: Sequence[str], control: Control, lease: int, lanes: Lanes
) -> Tick | None:
    """Return a tick of these jobs for which a record's first queued attempt waits."""
    queue = () if (body := readable_body(record)) is None else body.queue
    return unfinished(namespace, jobs, queue[0].tick, control, lease, lanes.wakes) if queue else None


def unfinished(
    namespace: Namespace,
    jobs: Sequence[str],
    through: int,
    control: Control,
    lease: int,
    wakes: Mapping[str, int] | None = None,
) -> Tick | None:
    """Return any tick of these jobs, up to this time, that is not over. `wakes` is a recent listing of the lanes."""
    for job in jobs:
        is_paused = pauses.is_paused(pauses.of_job(control, job))
        listing = namespace.lanes().wakes if wakes is None else wakes
        # A request becomes a record in one commit, so looking at the requests first misses neither.
        if INBOX in listing and (tick := transactions.requested_tick(namespace, job, through)):
            return tick
        for record in _candidates(namespace, job, through, lease, listing, is_paused=is_paused):
            if (tick := awaiting.earliest_unfinished(record, job_is_paused=is_paused)) and tick.at <= through:
                return tick
        if job not in directory.rules_of(namespace, [job]):  # its name is mistyped, or its code is not deployed yet
            return Tick(job, "", 0, False)
    return None


def _candidates(
    namespace: Namespace, job: str, through: int, lease: int, wakes: Mapping[str, int], *, is_paused: bool
) -> Iterator[Record]:
    """Yield the records that could have such a tick, the likeliest first, since one is enough."""

    def own_lanes(listing: Mapping[str, int]) -> set[str]:
        return {name for name in listing if (lane := parse_lane(name)).job == job and awaiting.may_have_ticks(lane)}

    store = namespace.store
    lanes = own_lanes(wakes) | {job}
    yield from namespace.ask(store.peek, list(lanes), 1)
    leased = namespace.ask(store.held, job=job, limit=MAX_LEASED)
    yield from leased
    # A record may be claimed and released between two reads. So one read has to take in every record that could be
    # leased, which wakes at the end of its lease, together with those that are due.
    spread = directory.rules_of(namespace, [job]).get(job, Rules()).spread
    soon = max(through + spread, namespace.now() + 2 * lease, *(record.lease_until for record in leased))
    limit = FIRST_LOOK
    while True:
        records = namespace.ask(store.peek, list(lanes), limit)
        counts = dict.fromkeys(lanes, 0)
        for record in records:
            lane = parse_lane(record.lane)
            bound = NEVER - 1 if lane.queued or lane.manual else -1 if is_paused else soon
            if (record.lease_until or record.due_at) <= bound or record.lease_until:
                counts[record.lane] += 1
                yield record
        new_lanes = own_lanes(namespace.lanes().wakes) - lanes  # a record may have moved to one meanwhile
        if not new_lanes and max(counts.values()) < limit:
            return
        lanes |= new_lanes
        limit *= 1 if new_lanes else 10
