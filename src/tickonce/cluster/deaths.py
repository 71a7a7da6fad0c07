"""Reading which ticks died together, for the rules in `policy.suspects`."""

from itertools import islice
from typing import Final

from tickonce.cluster import reads
from tickonce.cluster.namespace import Namespace
from tickonce.errors import StoreError
from tickonce.policy import suspects
from tickonce.policy.draft import Draft
from tickonce.policy.names import is_built_in
from tickonce.policy.suspects import Death
from tickonce.stores.contract import HistoryQuery
from tickonce.values.times import to_ms
from tickonce.views import RunRecord, stored_run

MOST_READ: Final = 10_000


def must_fail(namespace: Namespace, draft: Draft) -> bool:
    """Whether the attempt that is about to start has been lost too often, with no other tick to explain that."""
    attempt = draft.body.running
    if attempt is None or attempt.crashes < suspects.MAX_CRASHES:
        return False
    if attempt.crashes >= suspects.MAX_EXCUSED_CRASHES:
        return True
    try:
        own_rows = reads.rows_of(namespace, draft.tick_of(attempt), ["lost"])
        if not own_rows:  # they have been pruned
            return False
        own = _death(stored_run(own_rows[0]))
        rows = reads.rows(namespace, HistoryQuery(statuses=["lost"], since=own.started_at + 1, limit=1000))
        runs = [stored_run(row) for row in islice(rows, MOST_READ)]
        runs += [leased.run for leased in reads.leased_runs(namespace) if leased.run.status == "lost"]
    except StoreError:
        return False
    deaths = [_death(run) for run in runs if not is_built_in(run.job)]
    return not suspects.has_other_cause(own, own_rows[0].at, deaths)


def _death(run: RunRecord) -> Death:
    return Death(run.id, run.attempt, run.worker, to_ms(run.started_at or run.scheduled_at, "started_at"))
