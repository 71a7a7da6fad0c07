"""Reading history, schedules and workers."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from itertools import islice
from typing import Final, NamedTuple

from msgspec import Raw, json
from msgspec.structs import replace

from tickonce import views
from tickonce.cluster import directory, tracebacks
from tickonce.cluster.namespace import Namespace
from tickonce.errors import InvalidValue, UnreadableRecord
from tickonce.policy import edits, pauses
from tickonce.policy.deploys import BOOKKEEPING
from tickonce.policy.draft import Draft, due_at_of, has_work
from tickonce.policy.formats import Attempt, Entry, Manifest, Pause, Schedule
from tickonce.policy.names import SEPARATOR, Tick, is_built_in, parse_lane
from tickonce.policy.starts import open_record
from tickonce.policy.ticks import count_ticks
from tickonce.stores.contract import NEVER, HistoryQuery, Record, Row
from tickonce.timetables import at, from_spec
from tickonce.values.payloads import UNDECODABLE
from tickonce.values.times import END, from_ms, zone
from tickonce.views import Page, RunRecord, ScheduleInfo, ScheduleStatus, WorkerInfo, stored_run

MAX_LEASED: Final = 100_000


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
            if (run := _running(record, draft, now)) is not None:
                found.append(Leased(record, draft, run))
    return sorted(found, key=lambda leased: (leased.run.started_at, leased.run.id), reverse=True)


def _running(record: Record, draft: Draft, now: int) -> RunRecord | None:
    attempt = draft.schedule.running
    if attempt is None:
        return None
    entry = Entry(attempt.number, attempt.cause, attempt.worker, attempt.started_at, attempt.delay, attempt.origin)
    entry.args = attempt.args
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


def rows_of(namespace: Namespace, tick: Tick) -> list[Row]:
    """The rows of one run id, newest first."""
    found = rows(namespace, HistoryQuery(job=tick.job, key=tick.key, tick=tick.at, since=tick.at - 60_000))
    own = [row for row in found if stored_run(row).id == tick.id]
    return sorted(
        own, key=lambda row: (row.at, views.read_entry(row).attempt), reverse=True
    )  # two may share a millisecond


def attempts(namespace: Namespace, tick: Tick) -> list[RunRecord]:
    now = namespace.now()
    records = namespace.read([(tick.job, tick.key), (tick.job, tick.own_key)]).values()
    running = [run for record in records if (run := _running(record, open_record(record), now)) and run.id == tick.id]
    finished = [stored_run(row) for row in tracebacks.whole(namespace, rows_of(namespace, tick))]
    return _still_running(running, finished) + finished


def history(namespace: Namespace, query: HistoryQuery, cursor: str | None) -> Page[RunRecord]:
    """Runs under way, then finished ones by when they ended."""
    shown, before = _read_history_cursor(cursor)
    running = (
        [] if before else [leased.run for leased in leased_runs(namespace, query.job) if _matches(leased.run, query)]
    )
    running = running[shown:]
    if len(running) >= query.limit:
        return Page(running[: query.limit], str(shown + query.limit))
    room = query.limit - len(running)
    stored = replace(query, before=min(filter(None, (before, query.before)), default=None), limit=room + 1)
    wanted = (row for row in rows(namespace, stored) if query.job is not None or not is_built_in(row.job))
    found = [] if query.statuses == ["running"] else list(islice(wanted, room + 1))
    finished = [stored_run(row) for row in tracebacks.whole(namespace, found[:room])]
    last = found[room - 1] if len(found) > room else None
    return Page(_still_running(running, finished) + finished, f"{last.at}.{last.seq}" if last else None)


def _read_history_cursor(cursor: str | None) -> tuple[int, tuple[int, int] | None]:
    parts = str(cursor or 0).split(".")
    if len(parts) > 2 or not all(part.isascii() and part.isdigit() and len(part) <= 16 for part in parts):
        raise _bad_cursor(cursor)
    return (int(parts[0]), None) if len(parts) == 1 else (0, (int(parts[0]), int(parts[1])))


def _bad_cursor(cursor: object) -> InvalidValue:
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


def schedules(namespace: Namespace, job: str | None, prefix: str, limit: int, cursor: str | None) -> Page[ScheduleInfo]:
    """In order of job, then key."""
    after_job, separator, after_key = str(cursor or "").partition(SEPARATOR)
    if cursor is not None and (not separator or "\0" in after_key):
        raise _bad_cursor(cursor)
    jobs = [job] if job else sorted(name for name in scheduled_jobs(namespace.lanes().wakes) if not is_built_in(name))
    control, now = namespace.control()[0], namespace.now()
    described = (
        describe_schedule(record, pauses.of_job(control, name), now)
        for name in jobs
        if name >= after_job
        for record in namespace.scan(
            name, prefix=prefix, after=after_key if name == after_job else None, batch=limit + 1
        )
        if SEPARATOR not in record.key
    )
    found = list(islice(filter(None, described), limit + 1))
    last = found[limit - 1] if len(found) > limit else None
    return Page(found[:limit], SEPARATOR.join((last.job, last.key)) if last else None)


def describe_schedule(record: Record, job_pauses: tuple[Pause, ...], now: int) -> ScheduleInfo | None:
    """Return None for a record that only remembers something."""
    try:
        draft = open_record(record)
        state = json.decode(draft.schedule.state)
    except (UnreadableRecord, *UNDECODABLE) as error:
        return ScheduleInfo(job=record.job, key=record.key, status="unreadable", error=str(error))
    schedule = draft.schedule
    if not edits.is_scheduled(schedule) and not (has_work(schedule) and schedule.running is None):
        return None
    tz = zone(schedule.tz)
    pause, failure = pauses.current(schedule.pauses + job_pauses), schedule.failure
    due = NEVER if pause else due_at_of(schedule, now)
    states: Sequence[tuple[object, ScheduleStatus]] = (
        (schedule.running, "running"),
        (failure and failure.held, "held"),
        (pause, "paused"),
        (any(attempt.cause == "retry" for attempt in schedule.queue), "retrying"),
    )
    one_shot = None if schedule.next is None else at(from_ms(schedule.next, tz))
    timetable = from_spec(schedule.timetable) if schedule.timetable else one_shot
    return ScheduleInfo(
        job=record.job,
        key=draft.key,
        status=next((status for applies, status in states if applies), "scheduled"),
        timetable=timetable,
        args=views.shown_args(schedule.args),
        next_at=from_ms(due, tz) if due < END else None,
        counted_from=from_ms(schedule.anchor, tz) if timetable and timetable.counts_from_anchor else None,
        last_success_at=views.maybe_time(schedule.watermark),
        state=state,
        running=_running(record, draft, now),
        queued=tuple(draft.tick_of(attempt).id for attempt in _waiting(schedule)),
        backfill_left=sum(map(count_ticks, schedule.backfills)),
        paused_at=from_ms(pause.since) if pause else None,
        pause_reason=pause.reason if pause else None,
        failed_run_id=draft.tick_of(failure).id if failure else None,
        error=failure.error if failure else None,
    )


def _waiting(schedule: Schedule) -> tuple[Attempt, ...]:
    return schedule.queue + (schedule.steps.waiting if schedule.steps else ())


def waiting_args(namespace: Namespace, job: str) -> Iterator[tuple[str, Raw]]:
    """The key and the args of all that a job has yet to start. A declared timetable has none."""
    for record in namespace.scan(job):
        with suppress(UnreadableRecord):
            draft = open_record(record)
            schedule = draft.schedule
            if not schedule.declared and (schedule.next is not None or schedule.owed or schedule.backfills):
                yield draft.key, schedule.args
            yield from ((draft.key, attempt.args) for attempt in _waiting(schedule))


def workers(namespace: Namespace) -> list[WorkerInfo]:
    beats = directory.live_heartbeats(namespace)
    claimed = {digest: claimed_jobs(manifest) for digest, manifest in directory.manifests(namespace, beats).items()}
    running: dict[str, list[RunRecord]] = {}
    for leased in leased_runs(namespace):
        if leased.run.status == "running" and not is_built_in(leased.run.job):
            running.setdefault(leased.run.worker, []).append(leased.run)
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
            faults={each.message: each.jobs or claimed.get(beat.manifest, ()) for each in reversed(beat.faults)},
        )
        for worker, beat in beats.items()
    ]


def claimed_jobs(manifest: Manifest) -> tuple[str, ...]:
    return tuple(sorted(job for job in manifest.digests.keys() - manifest.excluded if not is_built_in(job)))
