"""Read history by merging the streams, of which there is one for each job and status."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from operator import attrgetter
from typing import Final

from tickonce.stores.contract import HistoryQuery, Row
from tickonce.stores.redis.layout import decode_row, join, row_bound, row_needle
from tickonce.stores.redis.link import Link
from tickonce.stores.support import in_batches

_ROWS_PER_SCRIPT: Final = 10_000
_STREAMS_PER_SCRIPT: Final = 2_000
_LARGEST_PAGE: Final = 2_000


def search(link: Link, namespace: str, query: HistoryQuery) -> list[Row]:
    """Return the matching rows, newest first. Each round reads further into the streams that may still hold one."""
    top = b"+" if query.before is None else b"(" + row_bound(*query.before)
    ceilings = dict.fromkeys(_streams(link, namespace, query), top)
    if not ceilings or query.limit <= 0:
        return []
    floor = row_bound(query.since or 0)
    needle = row_needle(query.key, query.tick)
    size = _LARGEST_PAGE if needle else query.limit // len(ceilings) + 1
    found: list[Row] = []
    while ceilings:
        size = min(size, _LARGEST_PAGE)
        unfinished = {}
        for stream, values, last in _pages(link, namespace, ceilings, size, b"[" + floor, needle):
            rows = filter(None, (decode_row(stream, value) for value in values))
            found += [row for row in rows if query.key in (None, row.key) and query.tick in (None, row.tick)]
            unfinished[stream] = last
        found.sort(key=attrgetter("at", "seq"), reverse=True)
        del found[query.limit :]
        if len(found) == query.limit:
            floor = row_bound(found[-1].at, found[-1].seq + 1)
        ceilings = {stream: b"(" + last for stream, last in unfinished.items() if last > floor}
        size *= 4
    return found


def latest(link: Link, namespace: str, jobs: Sequence[str], statuses: Sequence[str], limit: int) -> list[Row]:
    """Return each job's newest rows that have one of these statuses."""
    if limit <= 0:
        return []
    ceilings = {join(job, status): b"+" for job in jobs for status in statuses}
    by_job: dict[str, list[tuple[bytes, str]]] = defaultdict(list)
    for stream, values, _ in _pages(link, namespace, ceilings, limit, b"-", b""):
        by_job[stream.partition("\0")[0]] += [(value, stream) for value in values]
    newest = (entry for entries in by_job.values() for entry in sorted(entries, reverse=True)[:limit])
    return [row for value, stream in newest if (row := decode_row(stream, value))]


def _streams(link: Link, namespace: str, query: HistoryQuery) -> list[str]:
    if query.job is not None and query.statuses is not None:
        return [join(query.job, status) for status in query.statuses]
    names = map(bytes.decode, link.run("streams", namespace, ("" if query.job is None else join(query.job, ""),)))
    return [name for name in names if query.statuses is None or name.partition("\0")[2] in query.statuses]


def _pages(
    link: Link, namespace: str, ceilings: dict[str, bytes], size: int, floor: bytes, needle: bytes
) -> Iterator[tuple[str, list[bytes], bytes]]:
    for chunk in in_batches(list(ceilings), min(_ROWS_PER_SCRIPT // size + 1, _STREAMS_PER_SCRIPT)):
        bounds = [ceilings[stream] for stream in chunk]
        for stream, values, last in link.run("rows", namespace, (chunk, size), floor, needle, *bounds):
            yield stream.decode(), values, last
