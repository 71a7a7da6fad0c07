"""Writing a namespace to a file."""

from collections.abc import Iterator
from typing import IO, Final

from tickonce.cluster import reads
from tickonce.cluster.namespace import Namespace
from tickonce.errors import InvalidValue
from tickonce.moves.carrying import Advance, batches, without_lease
from tickonce.moves.files import FORMAT, Header, RecordLine, RowLine, Trailer, Writer
from tickonce.policy.deploys import AUDIT, PROOF, REGISTRATIONS, STEPS, TALLIES, TRACEBACKS
from tickonce.policy.names import is_built_in
from tickonce.stores.contract import CONTROL, Change, HistoryQuery, Record, Row
from tickonce.stores.transactions import INBOX
from tickonce.version import VERSION

CARRIED: Final = (CONTROL[0], STEPS[0], REGISTRATIONS, TALLIES, PROOF, TRACEBACKS)
"""The rest of the bookkeeping is about live workers, which make it again, as they do the built-in jobs."""


def export(namespace: Namespace, file: IO[bytes], advance: Advance, *, is_live: bool = False) -> Trailer:
    lanes, writer = namespace.lanes(), Writer(file)
    if INBOX in lanes.wakes:
        raise InvalidValue(
            "Edits from the app's transactions still wait. Let a worker of the newest release take them."
        )
    jobs = sorted(job for job in reads.scheduled_jobs(lanes.wakes) if not is_built_in(job))
    trailer = Trailer(0, 0, 0, "")
    lost: list[Row] = []

    def records() -> Iterator[Record | Change]:
        for record in (record for job in (*CARRIED, *jobs) for record in namespace.scan(job)):
            trailer.tokens_below = max(trailer.tokens_below, record.token + 1)
            if record.lease_until:
                change = without_lease(record, lanes.now)
                lost.extend(change.rows)
                stored = namespace.read([(each.job, each.key) for each in change.spawn])
                yield from (each for each in (change, *change.spawn) if (each.job, each.key) not in stored)
            elif record.job not in CARRIED or not is_built_in(record.key):
                yield record

    def write_rows(rows: list[Row]) -> None:
        writer.write([RowLine(row.job, row.key, row.status, row.at, row.tick, row.body) for row in rows])
        trailer.rows += len(rows)
        advance(len(rows))

    writer.write([Header(FORMAT, VERSION, namespace.name, is_live)])
    # Records come first, so that a run which ends meanwhile is at worst repeated, with its success in the history.
    for batch in batches(records()):
        lines = [RecordLine(e.job, e.key, e.lane, e.due_at, e.body) for e in batch if e.body is not None]
        writer.write([*lines])
        trailer.records += len(lines)
        advance(len(lines))
    write_rows(lost[::-1])
    history = reads.rows(namespace, HistoryQuery(limit=200))
    for rows in batches(row for row in history if row.job == AUDIT or not is_built_in(row.job)):
        write_rows(rows)
    trailer.tokens_below = max(trailer.tokens_below, 1000 * (namespace.now(ask=True) + 1))
    trailer.sha256 = writer.digest.hexdigest()
    writer.write([trailer])
    return trailer
