"""Reading runs, the audit trail and workers."""

import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from itertools import islice, takewhile
from typing import Final, NamedTuple
from zlib import crc32

from msgspec import json
from msgspec.structs import replace

from tickonce import views
from tickonce.cluster import directory, live, tracebacks
from tickonce.cluster.namespace import Namespace
from tickonce.errors import InvalidValue, UnreadableRecord
from tickonce.policy.codec import own_key, read_entry
from tickonce.policy.deploys import BOOKKEEPING
from tickonce.policy.draft import Draft
from tickonce.policy.formats import AuditBody, Entry, Manifest
from tickonce.policy.names import Tick, is_built_in, parse_lane
from tickonce.policy.starts import open_record
from tickonce.stores.contract import NEVER, HistoryQuery, Record, Row
from tickonce.values.times import from_ms, to_ms
from tickonce.views import AuditEntry, Page, RunRecord, WorkerInfo, stored_run

MAX_LEASED: Final = 100_000
_LONGEST_PERIOD: Final = 380 * 86_400_000


class Leased(NamedTuple):
    """A record with a run under way, or with one whose lease has run out."""

    record: Record
    draft: Draft
    run: RunRecord


def leased_runs(namespace: Namespace, job: str | None = None) -> list[Leased]:
    """Newest first."""
    records = namespace.ask(namespace.store.held, job=job, limit=MAX_LEASED)
    now = namespace.now()
    found = []
    for record in records:
        with suppress(UnreadableRecord):
            draft = open_record(record)
            if (run := running_in(record, draft, now)) is not None:
                found.append(Leased(record, draft, run))
    return sorted(found, key=lambda leased: (leased.run.started_at, leased.run.id), reverse=True)


def running_in(record: Record, draft: Draft, now: int) -> RunRecord | None:
    attempt = draft.body.running
    if attempt is None:
        return None
    entry = Entry(attempt.number, attempt.cause, attempt.worker, attempt.started_at, attempt.delay, attempt.origin)
    entry.args, entry.period = attempt.args, attempt.period
    return views.run_record(
        draft.job, draft.key, attempt.tick, "running" if record.lease_until > now else "lost", None, entry
    )


def rows(namespace: Namespace, query: HistoryQuery) -> Iterator[Row]:
    """Every matching row, newest first, read `query.limit` at a time."""
    while True:
        found = namespace.ask(namespace.store.history, query)
        yield from found
        if len(found) < query.limit:
            return
        query = replace(query, before=(found[-1].at, found[-1].seq), limit=_page_after(found))


def _page_after(found: list[Row]) -> int:
    """Rows may be as large as args, so pages grow only while they are small."""
    return min(2000, max(200, 2_000_000 * len(found) // sum(len(row.body) + 1 for row in found)), 8 * len(found) + 200)


def rows_of(
    namespace: Namespace, tick: Tick, statuses: Sequence[str] | None = None, *, may_be_early: bool = False
) -> list[Row]:
    """The rows of one run id, newest first."""
    since = tick.at - (_LONGEST_PERIOD if may_be_early else 60_000)
    query = HistoryQuery(job=tick.job, key=tick.key, tick=tick.at, statuses=statuses, since=since)
    own = [row for row in rows(namespace, query) if stored_run(row).id == tick.id]
    return sorted(own, key=lambda row: (row.at, read_entry(row).attempt), reverse=True)  # two may share a millisecond


def all_rows_of(namespace: Namespace, tick: Tick) -> list[Row]:
    """The same for any run id. Under `once_per`, a trigger may have run the tick long before its time."""
    rules = directory.rules_of(namespace, [tick.job]).get(tick.job)
    return rows_of(namespace, tick, may_be_early=rules is not None and rules.once_per is not None)


def has_run(namespace: Namespace, tick: Tick) -> bool:
    return any(read_entry(row).attempt for row in rows_of(namespace, tick))


def attempts(namespace: Namespace, tick: Tick) -> list[RunRecord]:
    now = namespace.now()
    records = namespace.read([(tick.job, tick.key), (tick.job, own_key(tick))]).values()
    running = [run for record in records if (run := running_in(record, open_record(record), now)) and run.id == tick.id]
    finished = _finished(namespace, all_rows_of(namespace, tick))
    return live.with_traces(namespace, _still_running(running, finished)) + finished or _skipped_among(namespace, tick)


def _skipped_among(namespace: Namespace, tick: Tick) -> list[RunRecord]:
    """A stretch of skipped ticks has one row, under the id of its first."""
    later = rows(namespace, HistoryQuery(job=tick.job, key=tick.key, statuses=["skipped"], since=tick.at))
    stretches = (stored_run(row) for row in later if row.tick < tick.at <= (read_entry(row).last_tick or 0))
    return [] if tick.triggered else list(islice(stretches, 1))


def _finished(namespace: Namespace, found: Iterable[Row]) -> list[RunRecord]:
    return [stored_run(row) for row in tracebacks.whole(namespace, list(found))]


def history(namespace: Namespace, query: HistoryQuery, cursor: str | None) -> Page[RunRecord]:
    """Runs under way, then finished ones by when they ended.

    A cursor has the position in the history at which finished runs go on. While runs under way fill the pages, it also
    has the place of the last that was shown. One that ends meanwhile keeps its place among them, so it is shown once.
    """
    numbers = _read_cursor(cursor, (2, 4))
    first = [] if numbers else _under_way(namespace, query)
    if len(first) >= query.limit:
        newest = next(_stored(namespace, replace(query, limit=1)), None)
        numbers = [newest.at, newest.seq + 1, NEVER, 0] if newest else [0, 0, NEVER, 0]
    position, last_shown = (numbers[0], numbers[1]) if numbers else query.before, numbers[2:]
    if last_shown:
        first = [run for run in _under_way_since(namespace, query, numbers[0], numbers[1]) if _place(run) < last_shown]
    first.sort(key=_place, reverse=True)
    room = query.limit - len(first)
    found = list(islice(_stored(namespace, replace(query, before=position, limit=room + 1)), max(0, room + 1)))
    following = None
    if room < 0:
        first = first[: query.limit]
        following = _as_cursor(*numbers[:2], *_place(first[-1]))
    elif len(found) > room:
        following = _as_cursor(found[room].at, found[room].seq + 1)
    running = [run for run in first if run.finished_at is None]
    finished = [run for run in first if run.finished_at is not None] + _finished(namespace, found[:room])
    return Page(live.with_traces(namespace, _still_running(running, finished)) + finished, following)


def _under_way(namespace: Namespace, query: HistoryQuery) -> list[RunRecord]:
    return [each.run for each in leased_runs(namespace, query.job) if _matches(each.run, query)]


def _under_way_since(namespace: Namespace, query: HistoryQuery, at: int, seq: int) -> list[RunRecord]:
    """The runs that had not ended at a position in the history, as they are now."""
    running = _under_way(namespace, query)  # read first, so that a run which ends between the two reads is in both
    newer = _stored(namespace, replace(query, since=max(at, query.since or 0), limit=200))
    ended = _finished(namespace, takewhile(lambda row: (row.at, row.seq) >= (at, seq), newer))
    return _still_running(running, ended) + ended


def _stored(namespace: Namespace, query: HistoryQuery) -> Iterator[Row]:
    found = () if query.statuses == ["running"] else rows(namespace, query)
    return (row for row in found if query.job is not None or not is_built_in(row.job))


def _place(run: RunRecord) -> list[int]:
    """Orders runs by what does not change when they end."""
    return [max(0, to_ms(run.scheduled_at, "tick")), crc32(f"{run.id} {run.attempt}".encode())]


def audit(namespace: Namespace, query: HistoryQuery, key: str | None, cursor: str | None) -> Page[AuditEntry]:
    if numbers := _read_cursor(cursor, (2,)):
        query = replace(query, before=(numbers[0], numbers[1]))
    bodies = (
        (row, json.decode(row.body, type=AuditBody)) for row in rows(namespace, replace(query, limit=query.limit + 1))
    )
    wanted = ((row, body) for row, body in bodies if key is None or _has_touched(body, key, query.key is not None))
    found = list(islice(wanted, query.limit + 1))
    entries = (
        AuditEntry(
            at=from_ms(row.at),
            by=body.by,
            action=row.status,  # type: ignore[arg-type]
            job=row.key or None,
            key=body.key,
            detail=body.detail,
        )
        for row, body in found[: query.limit]
    )
    last = found[-2][0] if len(found) > query.limit else None
    return Page(entries, _as_cursor(last.at, last.seq) if last else None)


def _has_touched(entry: AuditBody, key: str, is_of_its_job: bool) -> bool:
    """An entry that names no keys is for a whole job, which has to be the key's own."""
    if entry.key is not None:
        return entry.key == key
    if entry.key_digests:
        return crc32(key.encode()) in entry.key_digests
    return is_of_its_job and key.startswith(entry.prefix)


def _as_cursor(*numbers: int) -> str:
    return ".".join(map(str, numbers))


def _read_cursor(cursor: str | None, lengths: tuple[int, ...]) -> list[int]:
    parts = str(cursor).split(".") if cursor else []
    if parts and not (len(parts) in lengths and all(re.fullmatch("[0-9]{1,16}", part) for part in parts)):
        raise bad_cursor(cursor)
    return list(map(int, parts))


def bad_cursor(cursor: object) -> InvalidValue:
    return InvalidValue(f"cursor={cursor!r:.60} did not come from this call. Pass the `cursor` of the page before.")


def _matches(run: RunRecord, query: HistoryQuery) -> bool:
    assert run.started_at is not None
    return (
        (query.job is not None or not is_built_in(run.job))
        and query.key in (None, run.key)
        and (query.statuses is None or run.status in query.statuses)
        and (query.before is None or run.started_at < from_ms(query.before[0]))
    )


def _still_running(running: list[RunRecord], finished: list[RunRecord]) -> list[RunRecord]:
    """Leave out runs that ended between the two reads."""
    ended = {(run.id, run.attempt, run.worker): run.finished_at for run in reversed(finished)}
    return [
        run
        for run in running
        if not (end := ended.get((run.id, run.attempt, run.worker))) or not run.started_at or end < run.started_at
    ]


def scheduled_jobs(lanes: Iterable[str]) -> set[str]:
    return {parse_lane(lane).job for lane in lanes} - BOOKKEEPING


def workers(namespace: Namespace) -> list[WorkerInfo]:
    beats = directory.live_heartbeats(namespace)
    claimed = {digest: claimed_jobs(manifest) for digest, manifest in directory.manifests(namespace, beats).items()}
    running: dict[str, list[RunRecord]] = {}
    runs = (each.run for each in leased_runs(namespace) if each.run.status == "running")
    for run in live.with_traces(namespace, (run for run in runs if not is_built_in(run.job))):
        running.setdefault(run.worker, []).append(run)
    return [
        WorkerInfo(
            id=worker,
            host=beat.host,
            pid=beat.pid,
            version=beat.release,
            started_at=from_ms(beat.started_at),
            seen_at=from_ms(beat.seen_at),
            concurrency=beat.concurrency,
            threads=beat.threads,
            jobs=claimed.get(beat.manifest, ()),
            running=tuple(running.get(worker, ())),
            paused=beat.paused,
            paused_jobs=beat.paused_jobs,
            stopping=beat.stopping,
            processes=beat.processes,
            lingering=beat.lingering,
            labels=beat.labels,
            faults={each.message: each.stopped_among(claimed.get(beat.manifest, ())) for each in reversed(beat.faults)},
        )
        for worker, beat in beats.items()
    ]


def claimed_jobs(manifest: Manifest) -> tuple[str, ...]:
    return tuple(sorted(job for job in manifest.digests.keys() - manifest.excluded if not is_built_in(job)))
