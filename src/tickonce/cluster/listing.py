"""Reading schedules."""

from collections import defaultdict
from collections.abc import Container, Iterable, Iterator, Sequence
from contextlib import suppress
from functools import cache
from itertools import groupby, islice
from typing import Final

from msgspec import Raw, json

from tickonce import views
from tickonce.cluster import directory, live, reads
from tickonce.cluster.namespace import Namespace
from tickonce.errors import UnreadableRecord
from tickonce.policy import codec, edits, pauses
from tickonce.policy.backfills import can_be_cancelled, ticks_left
from tickonce.policy.codec import schedule_key
from tickonce.policy.draft import readable_body
from tickonce.policy.names import SEPARATOR, is_built_in, parse_lane
from tickonce.policy.pauses import is_paused
from tickonce.policy.records import EarlierFailure, Letter, Schedule
from tickonce.policy.retiming import given_timetable
from tickonce.policy.rules import Rules
from tickonce.policy.starts import open_record
from tickonce.policy.ticks import next_run_after_pauses
from tickonce.stores.contract import ABSENT, NEVER, Record
from tickonce.timetables import at, from_spec
from tickonce.values.payloads import UNDECODABLE
from tickonce.values.times import END, from_ms, zone
from tickonce.views import BackfillInfo, Page, ScheduleInfo, ScheduleStatus

FEW_FAILURES: Final = 10_000
"""Up to this many are found through their lanes. Among more, a scan by key soon fills a page."""

MOST_IDS: Final = 1000
"""How many ids of waiting runs a `ScheduleInfo` lists."""


class Look:
    """What describing any schedule needs, read once for a whole listing."""

    def __init__(self, namespace: Namespace) -> None:
        self.control, self.now = namespace.control()[0], namespace.now()
        self.rules = cache(lambda job: directory.rules_of(namespace, [job]).get(job, Rules()))


def schedules(
    namespace: Namespace,
    job: str | None,
    prefix: str,
    status: ScheduleStatus | None,
    limit: int,
    cursor: str | None,
    most_scanned: int | None = None,
) -> Page[ScheduleInfo]:
    """In order of job, then key. After `most_scanned` of one job's schedules the page ends early, with a cursor."""
    after_job, separator, after_key = str(cursor or "").partition(SEPARATOR)
    if cursor is not None and (not separator or "\0" in after_key):
        raise reads.bad_cursor(cursor)
    lanes = namespace.lanes().wakes if status or not job else {}
    jobs = [job] if job else sorted(name for name in reads.scheduled_jobs(lanes) if not is_built_in(name))
    look = Look(namespace)
    cut_short: list[str] = []

    def of_job(name: str) -> Iterator[ScheduleInfo]:
        after = after_key if name == after_job else None
        few = _few_candidates(namespace, name, status, lanes)
        records = namespace.scan(name, prefix=prefix, after=after, batch=limit + 1) if few is None else few
        is_paused_whole = status == "paused" and is_paused(pauses.of_job(look.control, name))
        sign = "" if is_paused_whole else codec.SIGNS_OF_STATUS.get(status or "", "")
        for scanned, (key, group) in enumerate(groupby(records, lambda record: schedule_key(record.key)), 1):
            own, *others = group
            if own.key != key:  # its schedule is gone, and its failures or its steps are left
                own, others = _absent(name, key), [own, *others]
            if not key.startswith(prefix) or (after is not None and key <= after):
                continue
            if sign in own.body and (status != "failing" or others or parse_lane(own.lane).health):
                info = describe(own, others, look, with_failed=status == "failing", with_ended=status == "ended")
                if info is not None and (status is None or _has(info, status)):
                    yield info
            if few is None and most_scanned is not None and scanned >= most_scanned:
                cut_short.append(SEPARATOR.join((name, key)))
                return

    every = (info for name in jobs if name >= after_job and not cut_short for info in of_job(name))
    found = list(islice(every, limit + 1))
    last = found[limit - 1] if len(found) > limit else None
    following = SEPARATOR.join((last.job, last.key)) if last else next(iter(cut_short), None)
    return Page(live.with_schedules(namespace, found[:limit]), following)


def with_key(namespace: Namespace, jobs: Iterable[str], key: str) -> list[ScheduleInfo]:
    """The schedule that each of these jobs has under one key."""
    return _described(namespace, namespace.read([(job, key) for job in jobs]).values())


def starting_with(namespace: Namespace, jobs: Iterable[str], prefix: str, limit: int) -> list[ScheduleInfo]:
    """Up to `limit` schedules whose keys have a prefix. It may ask the store once for each job."""
    records = (each for job in jobs for each in namespace.scan(job, prefix=prefix, batch=limit))
    return _described(namespace, islice(filter(codec.is_schedule, records), limit))


def waking_by(namespace: Namespace, jobs: Container[str], time: int, most: int) -> list[ScheduleInfo] | None:
    """Every schedule of these jobs that has work by a time, or None if there are more than `most`."""
    lanes = [
        name
        for name, wake in namespace.lanes().wakes.items()
        if wake <= time and (lane := parse_lane(name)).job in jobs and not lane.spent
    ]
    by_size: defaultdict[int, list[str]] = defaultdict(list)
    while lanes:
        # The lanes share what is left of `most`, so that counting costs no more for a million than for a few thousand.
        limit = most // len(lanes) + 1
        counts = namespace.ask(namespace.store.count, dict.fromkeys(lanes, time), limit)
        if sum(counts.values()) > most:
            return None
        for name in lanes:
            if (count := counts.get(name, 0)) < limit:
                by_size[count.bit_length()].append(name)
                most -= count
        lanes = [name for name in lanes if counts.get(name, 0) >= limit]
    peeked = (each for bits, names in by_size.items() for each in namespace.ask(namespace.store.peek, names, 2**bits))
    waking = {(each.job, each.key): each for each in peeked if (each.lease_until or each.due_at) <= time}
    return _described(namespace, filter(codec.is_schedule, waking.values()))


def _described(namespace: Namespace, records: Iterable[Record]) -> list[ScheduleInfo]:
    """For a glance: without the failures and the progress that have records of their own."""
    look = Look(namespace)
    return [info for record in records if (info := describe(record, (), look, with_failed=True, with_ended=True))]


def _few_candidates(
    namespace: Namespace, job: str, status: ScheduleStatus | None, lanes: Iterable[str]
) -> Iterator[Record] | None:
    """The records that may have a status, in key order, or None if only a scan can find them."""
    found = None
    if status == "running":
        found = namespace.ask(namespace.store.held, job=job, limit=reads.MAX_LEASED)
    elif status in ("failing", "held"):
        found = few_unhealthy(namespace, job, lanes)
    if found is None:
        return None
    by_key = {record.key: record for record in found}
    missing = [(job, key) for key in {schedule_key(key) for key in by_key} - by_key.keys()]
    by_key |= {key: record for (_, key), record in namespace.read(missing).items()}
    return (by_key[key] for key in sorted(by_key))


def few_unhealthy(namespace: Namespace, job: str, lanes: Iterable[str]) -> list[Record] | None:
    """A job's records that have a failure or cannot be read, or None if they are too many for one call."""
    if not (unhealthy := [lane for lane in lanes if parse_lane(lane).job == job and parse_lane(lane).health]):
        return []
    if (
        sum(namespace.ask(namespace.store.count, dict.fromkeys(unhealthy, NEVER), FEW_FAILURES).values())
        >= FEW_FAILURES
    ):
        return None
    return namespace.ask(namespace.store.peek, unhealthy, FEW_FAILURES)


def _has(info: ScheduleInfo, status: ScheduleStatus) -> bool:
    facts = {"paused": info.pauses, "held": info.held, "retrying": info.retrying, "failing": info.failed_run_id}
    return bool(facts.get(status, info.status == status))


def get(namespace: Namespace, job: str, key: str, *, even_if_over: bool = False) -> ScheduleInfo | None:
    """`even_if_over` also gives one that has only a failure left, or a timetable that has ended."""
    record = namespace.get((job, key))
    has_others = record is None or (isinstance(body := readable_body(record), Schedule) and body.has_other_records)
    others = list(namespace.scan(job, prefix=codec.others_prefix(key))) if has_others else []
    if record is None and not others:
        return None
    own, look = record or _absent(job, key), Look(namespace)
    info = describe(own, others, look, with_failed=even_if_over, with_ended=even_if_over, with_idle_step=True)
    return info and live.with_schedules(namespace, [info])[0]


def _absent(job: str, key: str) -> Record:
    """An empty schedule, for a key that has only records of other kinds."""
    return Record(job, key, ABSENT, job, NEVER, "{}")


def describe(
    record: Record,
    others: Sequence[Record],
    look: Look,
    *,
    with_failed: bool = False,
    with_ended: bool = False,
    with_idle_step: bool = False,
) -> ScheduleInfo | None:
    """`others` are its key's other records. Returns None for a record that only remembers something.

    The options describe some of those too: one with a failure, an ended timetable, and a step between its ticks.
    """
    control, now = look.control, look.now
    try:
        draft = open_record(record)
        state = json.decode(draft.schedule.state)
    except (UnreadableRecord, *UNDECODABLE) as error:
        return ScheduleInfo(job=record.job, key=record.key, status="unreadable", error=str(error))
    schedule = draft.schedule
    bodies = {each.key: readable_body(each) for each in others}
    earlier = [body.failure for body in bodies.values() if isinstance(body, EarlierFailure)]
    failure = schedule.failure or (earlier[-1] if earlier else None)
    received = schedule.steps.received if schedule.steps else ()
    in_letters = (body.step for key, body in bodies.items() if isinstance(body, Letter) and key not in received)
    waiting = (*edits.waiting_in(schedule), *in_letters)
    is_over = not (waiting or edits.is_scheduled(schedule) or (schedule.has_work and schedule.running is None))
    if with_idle_step and schedule.steps is not None and schedule.watermark is not None:
        is_over = False
    if is_over and not ((with_failed and failure) or (with_ended and schedule.has_ended)):
        return None
    schedule.pauses, tz = pauses.lapsed(schedule.pauses, now), zone(schedule.tz)
    in_force = views.pauses_in_force(control, record.job, schedule.pauses)
    due = schedule.due_at(now)
    if in_force:
        due = next_run_after_pauses(schedule, control, record.job, look.rules(record.job), now)
    retrying = any(attempt.cause == "retry" for attempt in schedule.queue)
    states: Sequence[tuple[object, ScheduleStatus]] = (
        (schedule.running, "running"),
        (is_over and with_ended and schedule.has_ended, "ended"),
        (is_over, "failing"),
        (schedule.is_held, "held"),
        (in_force, "paused"),
        (retrying, "retrying"),
    )
    backfills = ticks_left(schedule)
    one_shot = None if schedule.next is None else at(from_ms(schedule.next, tz))
    timetable = from_spec(given_timetable(schedule)) if schedule.timetable else one_shot
    return ScheduleInfo(
        job=record.job,
        key=draft.key,
        status=next((status for applies, status in states if applies), "scheduled"),
        timetable=timetable,
        args=views.shown_args(schedule.args),
        next_at=from_ms(due, tz) if due < END else None,
        next_tick_at=from_ms(tick, tz) if (tick := schedule.next_tick_due) < END else None,
        counted_from=from_ms(schedule.anchor, tz) if timetable and timetable.counts_from_anchor else None,
        last_success_at=views.maybe_time(schedule.watermark),
        state=state,
        running=reads.running_in(record, draft, now),
        queued=tuple(draft.tick_of(attempt).id for attempt in waiting[:MOST_IDS]),
        queued_count=len(waiting),
        backfill_left=sum(backfills.values()) + sum(map(can_be_cancelled, waiting)),
        backfills=tuple(
            BackfillInfo(start=from_ms(first, tz), end=from_ms(last, tz), left=left)
            for (first, last), left in backfills.items()
        ),
        paused_at=in_force[0].at if in_force else None,
        pause_reason=in_force[0].reason if in_force else None,
        pauses=in_force,
        held=schedule.is_held,
        retrying=retrying,
        failed_run_id=draft.tick_of(failure).id if failure else None,
        error=failure.error if failure else None,
    )


def waiting_args(namespace: Namespace, job: str) -> Iterator[tuple[str, Raw]]:
    """The key and the args of all that a job has yet to start. A declared timetable has none."""
    for record in namespace.scan(job):
        with suppress(UnreadableRecord):
            draft = open_record(record)
            body = draft.body
            if (
                isinstance(body, Schedule)
                and not body.declared
                and (body.next is not None or body.owed or body.backfills)
            ):
                yield draft.key, body.args
            yield from ((draft.key, attempt.args) for attempt in edits.waiting_in(body))
