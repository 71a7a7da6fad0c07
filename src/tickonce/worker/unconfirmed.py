"""Finding out from the history whether a run's end was stored, when the worker was not told.

That is so after `complete_in`, whose transaction is the handler's, and after a commit whose answer never came.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from typing import Final

from tickonce.cluster.namespace import Namespace
from tickonce.stores.contract import HistoryQuery, Row
from tickonce.worker.claim import Claim

OTHERS_ROWS: Final = 20
"""How many rows of other workers a search reads for each of its own."""

_Place = tuple[int, int]


def stored(namespace: Namespace, ends: Iterable[tuple[Claim, Row]]) -> set[Claim]:
    """Return the claims whose rows are in the history."""
    wanted: defaultdict[tuple[str, str], dict[_Place, Claim]] = defaultdict(dict)
    for claim, row in ends:
        wanted[row.job, row.status][row.at, row.seq] = claim
    found = (own.get(place) for kind, own in wanted.items() for place in _around(namespace, *kind, sorted(own)))
    return set(filter(None, found))


def _around(namespace: Namespace, job: str, status: str, places: list[_Place]) -> Iterator[_Place]:
    """Read back from the newest place that is left, so that each page answers for that one at least."""
    while places:
        (at, seq), limit = places[-1], (len(places) - 1) * OTHERS_ROWS + 1
        query = HistoryQuery(job=job, statuses=[status], since=places[0][0], before=(at, seq + 1), limit=limit)
        read = [(row.at, row.seq) for row in namespace.store.history(namespace.name, query)]
        yield from read
        places = [place for place in places if len(read) == limit and place < read[-1]]
