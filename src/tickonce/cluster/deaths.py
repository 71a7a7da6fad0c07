"""Reading which ticks died together, for the rules in `policy.suspects`."""

from collections.abc import Iterable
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


def died_alone(namespace: Namespace, draft: Draft) -> bool:
    """Asked while the dead worker's attempt is still the draft's running one."""
    attempt = draft.body.running
    assert attempt is not None
    try:
        # Others that it left look alive from their takeover's claim until its commit.
        runs = [leased.run for leased in reads.leased_runs(namespace)] + _lost_after(namespace, attempt.started_at)
    except StoreError:
        return False  # which only puts off the verdict
    own = Death(draft.tick_of(attempt).id, attempt.number, attempt.worker, attempt.started_at)
    return not suspects.company(own, namespace.clock.now(), _deaths(runs))


def has_alibi(namespace: Namespace, draft: Draft) -> bool:
    """Asked of an attempt that has sat out, and is about to start."""
    assert draft.body.running is not None
    try:
        lost = reads.rows_of(namespace, draft.tick_of(draft.body.running), ["lost"])
        if not lost:
            return True
        [own] = _deaths([stored_run(lost[0])], built_in=True)
        runs = [leased.run for leased in reads.leased_runs(namespace) if leased.run.status == "lost"]
        return suspects.has_alibi(own, lost[0].at, _deaths(runs + _lost_after(namespace, own.started_at)))
    except StoreError:
        return True


def _lost_after(namespace: Namespace, time: int) -> list[RunRecord]:
    rows = reads.rows(namespace, HistoryQuery(statuses=["lost"], since=time + 1, limit=1000))
    return [stored_run(row) for row in islice(rows, MOST_READ)]


def _deaths(runs: Iterable[RunRecord], *, built_in: bool = False) -> list[Death]:
    return [
        Death(run.id, run.attempt, run.worker, to_ms(run.started_at or run.scheduled_at, "started_at"))
        for run in runs
        if built_in or not is_built_in(run.job)
    ]
