"""Finding the ends of runs that were stored without their worker learning of it.

A commit's answer may never have come, or the stand-in may have recorded a run while the worker was frozen. History has
no index by key, and thousands of leases can go at once, so this reads only the times at which such rows can be.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import suppress
from math import inf
from typing import Final

from tickonce.cluster import reads
from tickonce.cluster.namespace import Namespace
from tickonce.errors import StoreError
from tickonce.policy.formats import Status
from tickonce.stores.contract import NEVER, HistoryQuery, Record, Row
from tickonce.views import stored_run
from tickonce.worker.claim import Claim
from tickonce.worker.keeper.board import Board

SHORT_GAP: Final = 100
"""Reading through this many milliseconds of others' rows costs less than another search."""

_Span = tuple[int, int]


def find(namespace: Namespace, board: Board, raced: Iterable[tuple[Claim, Record | None]]) -> dict[Claim, Row]:
    """Take claims whose records have changed, each with its record, and return the row of each that has one."""
    wanted: dict[tuple[str, int, str], Claim] = {}
    spans: defaultdict[tuple[str, Status], list[_Span]] = defaultdict(list)
    for claim, record in raced:
        if (outcome := claim.outcome) is None or claim.attempt is None:
            continue
        is_covered = 0 < board.covered_until(claim) < inf  # by the stand-in
        if not is_covered and record is not None and claim.still_leases(record):  # it was only edited
            continue
        span = (outcome.started_at, NEVER) if is_covered else (outcome.finished_at, outcome.finished_at)
        for status in {outcome.status, "timed_out" if is_covered else outcome.status} - {"lost"}:
            wanted[claim.run_id, claim.attempt.number, status] = claim
            spans[claim.draft.job, status].append(span)
    found, keys = {}, {claim.draft.key for claim in wanted.values()}
    with suppress(StoreError):
        for (job, status), of_status in spans.items():
            for first, last in _joined(of_status):
                query = HistoryQuery(job=job, statuses=[status], since=first, before=(last + 1, 0), limit=200)
                for row in reads.rows(namespace, query):
                    if row.key in keys and (own := wanted.get(_identity(row))):
                        found[own] = row
    return found


def _identity(row: Row) -> tuple[str, int, str]:
    run = stored_run(row)
    return run.id, run.attempt, run.status


def _joined(spans: list[_Span]) -> Iterator[_Span]:
    (first, last), *later = sorted(spans)
    for start, end in later:
        if start > last + SHORT_GAP:
            yield first, last
            first = start
        last = max(last, end)
    yield first, last
