"""Reading and pruning history."""

from collections.abc import Sequence
from itertools import groupby, islice, starmap
from operator import attrgetter

from msgspec import structs

from tickonce.stores.contract import HistoryQuery, Pruned, Row
from tickonce.stores.mysql.link import Link
from tickonce.stores.mysql.script import Script
from tickonce.stores.support import END_OF_HISTORY

_POSITION = attrgetter("at", "seq")


def search(link: Link, namespace: str, query: HistoryQuery) -> list[Row]:
    statuses = query.statuses
    if statuses is None:
        statuses = [status for (status,) in link.rows(Script(namespace=namespace).add("statuses"))]
    each = [{"status": status} for status in set(statuses)]
    script = _script(namespace, query).add_union("rows_of_all" if query.job is None else "rows_of_job", each)
    return sorted(starmap(Row, link.rows(script)), key=_POSITION, reverse=True)[: query.limit]


def latest(link: Link, namespace: str, jobs: Sequence[str], statuses: Sequence[str], limit: int) -> list[Row]:
    each = [{"job": job, "status": status} for job in set(jobs) for status in set(statuses)]
    found = starmap(Row, link.rows(_script(namespace, HistoryQuery(limit=limit)).add_union("rows_of_job", each)))
    by_job = groupby(sorted(found, key=attrgetter("job", "at", "seq"), reverse=True), attrgetter("job"))
    return [row for _, rows in by_job for row in islice(rows, limit)]


def prune(link: Link, namespace: str, job: str, status: str, keep: int, before: int, limit: int) -> Pruned:
    series = {"namespace": namespace, "job": job, "status": status}
    surplus = link.rows(Script(**series).add("first_surplus", before=before, keep=keep))
    at, seq = surplus[0] if surplus else (before - 1, 2**53)
    oldest = link.rows(Script(**series).add("oldest", at=at, seq=seq, limit=limit))
    count = delete(link, namespace, oldest)
    return Pruned(count, oldest[-1][2] if count else 0)


def delete(link: Link, namespace: str, rows: list[tuple[object, ...]]) -> int:
    """Delete rows by `(job, status, at, seq)`, and return how many there were."""
    return int(link.rows(Script(namespace=namespace).add("delete_rows", items=rows))[0][0]) if rows else 0


def _script(namespace: str, query: HistoryQuery) -> Script:
    at, seq = query.before or END_OF_HISTORY
    filters = {name: value for name, value in structs.asdict(query).items() if name in ("job", "key", "tick", "limit")}
    since = -END_OF_HISTORY[0] if query.since is None else query.since
    return Script(namespace=namespace, since=since, at=at, seq=seq, **filters)
