"""The progress and output of runs under way. Each has a record of its own, so that its lease never waits for it."""

from collections.abc import Container, Iterable, Sequence
from hashlib import blake2b

from msgspec.structs import replace

from tickonce.cluster import directory
from tickonce.cluster.namespace import Namespace, erase
from tickonce.policy.codec import read_entry, write_entry
from tickonce.policy.deploys import LIVE
from tickonce.policy.formats import Trace
from tickonce.stores.contract import RecordId, Row
from tickonce.views import Progress, RunRecord, ScheduleInfo, stored_run


def record_id(run_id: str, attempt: int, worker: str) -> RecordId:
    return LIVE, blake2b(f"{run_id} {attempt} {worker}".encode(), digest_size=12).hexdigest()


def with_traces(namespace: Namespace, runs: Iterable[RunRecord]) -> list[RunRecord]:
    """Return runs under way with what they have shown of themselves."""
    ids = [(record_id(run.id, run.attempt, run.worker), run) for run in runs]
    records = namespace.read([id_ for id_, _ in ids])
    return [_with(run, directory.readable(records[id_], Trace)) if id_ in records else run for id_, run in ids]


def with_schedules(namespace: Namespace, schedules: Sequence[ScheduleInfo]) -> list[ScheduleInfo]:
    runs = iter(with_traces(namespace, (each.running for each in schedules if each.running)))
    return [replace(each, running=next(runs)) if each.running else each for each in schedules]


def _with(run: RunRecord, trace: Trace | None) -> RunRecord:
    return replace(run, progress=trace.progress and Progress(*trace.progress), output=trace.output) if trace else run


def keep_in_rows(namespace: Namespace, rows: Iterable[Row]) -> None:
    """Give the rows that takeovers write for dead workers what those runs had shown of themselves."""
    entries = ((row, read_entry(row)) for row in rows if row.status in ("lost", "aborted"))
    by_id = {record_id(stored_run(row).id, entry.attempt, entry.worker): (row, entry) for row, entry in entries}
    for id_, record in namespace.read(list(by_id)).items():
        if (trace := directory.readable(record, Trace)) is not None:
            row, entry = by_id[id_]
            row.body = write_entry(replace(entry, output=trace.output, progress=trace.progress))


def sweep(namespace: Namespace, workers: Container[str]) -> None:
    """Delete what any but these workers have left behind."""
    traces = ((record.key, directory.readable(record, Trace)) for record in namespace.scan(LIVE, batch=100))
    namespace.rewrite({(LIVE, key): erase for key, trace in traces if trace is None or trace.worker not in workers})
