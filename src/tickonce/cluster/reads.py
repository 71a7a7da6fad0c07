"""Reading runs, the audit trail and workers."""

import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from itertools import islice
from typing import Final, NamedTuple
from zlib import crc32

from msgspec import json
from msgspec.structs import asdict, replace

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
    finished = [stored_run(row) for row in tracebacks.whole(namespace, all_rows_of(namespace, tick))]
    return live.with_traces(namespace, _still_running(running, finished)) + finished


def history(namespace: Namespace, query: HistoryQuery, cursor: str | None) -> Page[RunRecord]:
    """Runs under way, then finished ones by when they ended. A run that ends between two pages is on one of them."""
    numbers = _read_cursor(cursor, (2, 3, 5))
    before = (numbers[-2], numbers[-1]) if len(numbers) in (2, 5) else None
    # Where runs under way filled a page: when it was read, and the place of the last that was shown.
    began, *last_shown = numbers[:3] if len(numbers) > 2 else (namespace.now(), NEVER, 0)
    leased = () if before else leased_runs(namespace, query.job)
    running = [each.run for each in leased if _matches(each.run, query) and _place(each.run) < last_shown]
    running.sort(key=_place, reverse=True)
    if len(running) >= query.limit:
        return Page(
            live.with_traces(namespace, running[: query.limit]), _as_cursor(began, *_place(running[query.limit - 1]))
        )
    room = query.limit - len(running)
    stored = replace(query, before=min(filter(None, (before, query.before)), default=None), limit=room + 1)
    wanted = (
        row
        for row in rows(namespace, stored)
        if (query.job is not None or not is_built_in(row.job))
        and (row.at < began or _place(stored_run(row)) < last_shown)
    )
    found = [] if query.statuses == ["running"] else list(islice(wanted, room + 1))
    finished = [stored_run(row) for row in tracebacks.whole(namespace, found[:room])]
    last = found[room - 1] if len(found) > room else None
    following = _as_cursor(*(numbers[:3] if len(numbers) > 2 else ()), last.at, last.seq) if last else None
    return Page(live.with_traces(namespace, _still_running(running, finished)) + finished, following)


def _place(run: RunRecord) -> list[int]:
    """Orders runs by what does not change when they end."""
    return [max(0, to_ms(run.scheduled_at, "tick")), crc32(run.id.encode())]


def audit(namespace: Namespace, query: HistoryQuery, key: str | None, cursor: str | None) -> Page[AuditEntry]:
    if numbers := _read_cursor(cursor, (2,)):
        query = replace(query, before=(numbers[0], numbers[1]))
    bodies = (
        (row, json.decode(row.body, type=AuditBody)) for row in rows(namespace, replace(query, limit=query.limit + 1))
    )
    found = list(islice(((row, body) for row, body in bodies if key in (None, body.key)), query.limit + 1))
    entries = (
        AuditEntry(at=from_ms(row.at), action=row.status, job=row.key or None, **asdict(body))  # type: ignore[arg-type]
        for row, body in found[: query.limit]
    )
    last = found[-2][0] if len(found) > query.limit else None
    return Page(entries, _as_cursor(last.at, last.seq) if last else None)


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
            faults={each.message: each.stopped_among(claimed.get(beat.manifest, ())) for each in reversed(beat.faults)},
        )
        for worker, beat in beats.items()
    ]


def claimed_jobs(manifest: Manifest) -> tuple[str, ...]:
    return tuple(sorted(job for job in manifest.digests.keys() - manifest.excluded if not is_built_in(job)))
