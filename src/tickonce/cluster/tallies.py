"""How much of a job's history has been pruned, so that a missing success is never taken for a tick that did not run."""

from collections.abc import Mapping
from functools import partial
from itertools import islice

from msgspec.structs import replace

from tickonce.cluster import directory, reads
from tickonce.cluster.namespace import Namespace, overwrite
from tickonce.policy.deploys import REGISTRATIONS, TALLIES
from tickonce.policy.formats import Registration, Tally
from tickonce.stores.contract import Change, HistoryQuery, Record


def pruned_through(namespace: Namespace, job: str, key: str, asked: int) -> int:
    """The time up to which a key's successes may be gone. It stops looking once that is before `asked`."""
    records = namespace.read([(REGISTRATIONS, job), (TALLIES, job)])
    registration = directory.readable(records.get((REGISTRATIONS, job)), Registration)
    tally = directory.readable(records.get((TALLIES, job)), Tally) or Tally()
    if (through := max(registration.pruned_through if registration else 0, tally.pruned_through)) < asked:
        return through
    # A key's oldest rows go first, so any row that is left shows that none after it has gone.
    query = HistoryQuery(job=job, key=key, statuses=["succeeded"])
    if earlier := namespace.ask(namespace.store.history, replace(query, before=(asked, 0), limit=1)):
        return earlier[0].at
    left = list(islice(reads.rows(namespace, query), tally.key_rows))
    return tally.dropped_through if tally.pruned_through == through and len(left) < tally.key_rows else through


def record_pruning(namespace: Namespace, job: str, tally: Tally, through: int, dropped: int, key_rows: int) -> None:
    """Call this before deleting successes up to `through`, of which those after `dropped` were crowded out."""
    tally.key_rows = min(tally.key_rows or key_rows, key_rows)

    def write(record: Record | None, now: int) -> Change | None:
        registration = directory.readable(record, Registration)
        known = registration.pruned_through if registration else 0
        tally.dropped_through = max(tally.dropped_through, dropped, known if known > tally.pruned_through else 0)
        tally.pruned_through = max(tally.pruned_through, through, known)
        save(namespace, {job: tally})
        if registration is None or known == tally.pruned_through:
            return None
        return overwrite((REGISTRATIONS, job), record, replace(registration, pruned_through=tally.pruned_through))

    namespace.rewrite({(REGISTRATIONS, job): write})


def save(namespace: Namespace, tallies: Mapping[str, Tally]) -> None:
    def write(job: str, tally: Tally, record: Record | None, now: int) -> Change:
        stored = directory.readable(record, Tally) or tally  # a pruner that has lost its lease may write late
        tally.pruned_through = max(tally.pruned_through, stored.pruned_through)
        tally.dropped_through = max(tally.dropped_through, stored.dropped_through)
        return overwrite((TALLIES, job), record, tally)

    namespace.rewrite({(TALLIES, job): partial(write, job, tally) for job, tally in tallies.items()})
