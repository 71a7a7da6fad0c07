"""Finding out what became of the transactions in which handlers called `complete_in`."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from typing import Final

from tickonce.cluster.namespace import Namespace
from tickonce.stores.contract import HistoryQuery, Row
from tickonce.stores.transactions import CompletingStore
from tickonce.worker.claim import Claim

OTHERS_ROWS: Final = 20
"""How many rows of other workers a search reads for each of its own."""


def still_open(namespace: Namespace, claims: Iterable[Claim]) -> set[Claim]:
    """Writing to the record of one of these would hold up all the others in a batch."""
    completing = {each.draft.record_id: each for each in claims if each.completion is not None}
    if not completing or not isinstance(namespace.store, CompletingStore):
        return set()
    return {completing[id_] for id_ in namespace.store.locked(namespace.name, list(completing))}


def committed(namespace: Namespace, claims: Iterable[Claim]) -> set[Claim]:
    """A transaction has committed if its history row is there."""
    by_job: defaultdict[str, dict[tuple[int, int], Claim]] = defaultdict(dict)
    for claim in claims:
        if claim.completion is not None:
            row = claim.completion[1].rows[-1]
            by_job[row.job][row.at, row.seq] = claim
    found = (own.get((row.at, row.seq)) for job, own in by_job.items() for row in _around(namespace, job, sorted(own)))
    return set(filter(None, found))


def _around(namespace: Namespace, job: str, places: list[tuple[int, int]]) -> Iterator[Row]:
    """Read successes back from the newest place that is left, so that each page settles that one at least."""
    while places:
        (at, seq), limit = places[-1], (len(places) - 1) * OTHERS_ROWS + 1
        query = HistoryQuery(job=job, statuses=["succeeded"], since=places[0][0], before=(at, seq + 1), limit=limit)
        yield from (rows := namespace.store.history(namespace.name, query))
        places = [place for place in places if len(rows) == limit and place < (rows[-1].at, rows[-1].seq)]
