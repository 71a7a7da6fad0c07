"""Finding the ticks that have failed for good, and retrying or dismissing them."""

from collections.abc import Callable, Container, Iterator, Mapping, Sequence
from contextlib import suppress
from functools import partial
from itertools import groupby
from typing import Final, NamedTuple

from msgspec.structs import replace

from tickonce.cluster import directory, reads, tallies, transactions
from tickonce.cluster.namespace import MAX_RACES, Edit, Namespace, editing, erase
from tickonce.errors import InvalidValue, NotFound, UnreadableRecord
from tickonce.policy import edits, failures, pauses
from tickonce.policy.draft import Draft, decode
from tickonce.policy.formats import Action, Control, Entry, Failure, Schedule
from tickonce.policy.names import EARLIER_FAILURE, Tick, parse_lane
from tickonce.policy.rules import Rules
from tickonce.policy.starts import open_record
from tickonce.stores.contract import ABSENT, NEVER, HistoryQuery, Record, RecordId
from tickonce.stores.support import in_batches
from tickonce.values.times import iso
from tickonce.views import read_entry

MOST_AT_ONCE: Final = 1_000_000
MOST_QUEUED: Final = 1000
MOST_QUEUED_BYTES: Final = 200_000
"""How many retries one schedule's record takes, and how much of their args. The rest stay failed for another call."""

_ENDED_BADLY: Final = ("failed", "timed_out", "lost", "interrupted", "aborted", "deferred")


class Unresolved(NamedTuple):
    """A failure, with the record that keeps it: its schedule's, or one of its own."""

    tick: Tick
    failure: Failure
    draft: Draft

    @property
    def is_apart(self) -> bool:
        return self.draft.record_key != self.tick.key

    def entry(self, last: Entry | None) -> Entry:
        """What a retry needs, given the tick's last row if the history still has it."""
        entry = last or Entry(1, "schedule", "", None, origin=self.failure.origin, args=self.draft.schedule.args)
        return replace(entry, tz=entry.tz or self.failure.tz or self.draft.schedule.tz)


def unresolved(namespace: Namespace, job: str) -> Iterator[Unresolved]:
    lanes = [lane for lane in namespace.lanes().wakes if parse_lane(lane).job == job and parse_lane(lane).health]
    for record in namespace.ask(namespace.store.peek, lanes, MOST_AT_ONCE) if lanes else ():
        if (found := _in(record)) is not None:
            yield found


def _in(record: Record | None) -> Unresolved | None:
    with suppress(UnreadableRecord):
        if record is not None and (failure := (draft := decode(record)).schedule.failure) is not None:
            return Unresolved(draft.tick_of(failure), failure, draft)
    return None


def earlier_ticks(namespace: Namespace, draft: Draft) -> set[int]:
    """The ticks of a schedule's timetable whose failures have records of their own."""
    records = namespace.scan(draft.job, prefix=draft.key + EARLIER_FAILURE) if draft.schedule.overlaps else ()
    return {found.tick.at for record in records if (found := _in(record)) and not found.tick.triggered}


def forget_earlier(namespace: Namespace, ticks: Sequence[Tick]) -> None:
    """Delete the failures' own records, now that the ticks are queued again. One that fails again is noted again."""
    namespace.rewrite({(tick.job, tick.failure_key): erase for tick in ticks})


def record_key_of(namespace: Namespace, tick: Tick) -> str:
    """The key of the record in which a tick runs or waits."""
    own = namespace.read([(tick.job, tick.own_key)]).get((tick.job, tick.own_key))
    return tick.own_key if own is not None and not parse_lane(own.lane).spent else tick.key


def retry(namespace: Namespace, tick: Tick, tz: str) -> bool:
    transactions.drain(namespace, awaits=lambda id_: id_ == (tick.job, tick.key))
    queued = namespace.edit(tick.job, record_key_of(namespace, tick), _retrier(namespace, tick, tz))
    forget_earlier(namespace, [tick])
    return queued


def controls_for(namespace: Namespace, tick: Tick) -> list[Action]:
    """Which of retry, dismiss and abort would change something now. Each edit is tried, and none is written."""
    key, dismissal = record_key_of(namespace, tick), partial(_dismisser(namespace, tick.job), tick)
    records, now = namespace.read([(tick.job, key), (tick.job, tick.failure_key)]), namespace.now()
    tries: list[tuple[Action, str, Edit]] = [
        ("retry", key, _retrier(namespace, tick, "UTC")),
        ("dismiss", key, dismissal),
        ("dismiss", tick.failure_key, dismissal),
        ("abort", key, lambda draft, now: edits.abort(draft, tick, now)),
    ]
    possible: list[Action] = []
    for action, record_key, edit in tries:
        with suppress(InvalidValue, NotFound, UnreadableRecord):
            if editing(tick.job, record_key, edit)(records.get((tick.job, record_key)), now):
                possible.append(action)
    return possible


def _retrier(namespace: Namespace, tick: Tick, tz: str) -> Edit:
    def retry(draft: Draft, now: int) -> bool:
        # Read between the record's read and its write, so that an attempt that succeeds meanwhile is seen.
        rows = reads.rows_of(namespace, tick)
        last = next((row for row in rows if read_entry(row).attempt or row.status != "skipped"), None)
        kept = _in(namespace.read([(tick.job, tick.failure_key)]).get((tick.job, tick.failure_key)))
        if draft.schedule.failure is not None and draft.tick_of(draft.schedule.failure) == tick:
            kept = Unresolved(tick, draft.schedule.failure, draft)
        if draft.version == ABSENT:
            draft.schedule.tz = tz
        if kept is not None and (last is None or last.at < kept.failure.at or last.status != "succeeded"):
            return edits.retry(draft, tick, kept.entry(read_entry(last) if last else None), now)
        if last is None and not rows:
            raise NotFound(f"The history has no run {tick.id!r}, or no finished run of it. Copy an id from there.")
        if last is None or last.status in ("succeeded", "skipped"):
            status = "skipped" if last is None else last.status
            raise InvalidValue(f"Run {tick.id} {status}, so there is nothing to retry. Use a backfill.")
        is_waiting = any(
            draft.tick_of(each) == tick for each in (*draft.schedule.queue, draft.schedule.running) if each
        )
        # Failures outlast successes in the history, so an old failure may be all that is left of a tick that succeeded.
        if not is_waiting and last.at <= (pruned := tallies.pruned_through(namespace, tick.job, tick.key, last.at)):
            raise InvalidValue(
                f"Successes up to {iso(pruned)} have been pruned from the history, so it cannot tell whether a retry "
                f"of {tick.id} succeeded. To run it anyway, backfill it with rerun=True or schedule it again."
            )
        return edits.retry(draft, tick, read_entry(last), now)

    return retry


def dismiss(namespace: Namespace, tick: Tick) -> bool:
    dismissal, keys = _dismisser(namespace, tick.job), (record_key_of(namespace, tick), tick.failure_key)
    if namespace.rewrite({(tick.job, key): editing(tick.job, key, partial(dismissal, tick)) for key in keys}):
        return True
    if not reads.attempts(namespace, tick):
        raise NotFound(f"There is no run {tick.id!r}.")
    return False


def _dismisser(namespace: Namespace, job: str) -> Callable[[Tick, Draft, int], bool]:
    rules, control = directory.rules_of(namespace, [job]).get(job, Rules()), Control()
    with suppress(UnreadableRecord):
        control = namespace.control()[0]

    def dismiss(tick: Tick, draft: Draft, now: int) -> bool:
        draft.job_pauses = pauses.of_job(control, job)
        return failures.dismiss(draft, tick, rules, now)

    return dismiss


def matching(namespace: Namespace, job: str, prefix: str, since: int, until: int) -> list[Unresolved]:
    """By key, and then oldest first."""
    found = unresolved(namespace, job)
    wanted = (each for each in found if each.tick.key.startswith(prefix) and since <= each.failure.at <= until)
    return sorted((each for each in wanted if not each.draft.is_overlapping_tick), key=lambda each: each.tick)


def dismiss_all(namespace: Namespace, job: str, found: Sequence[Unresolved]) -> list[str]:
    dismissal = _dismisser(namespace, job)
    changed = namespace.rewrite(
        {each.draft.record_id: editing(*each.draft.record_id, partial(dismissal, each.tick)) for each in found}
    )
    return [each.tick.id for each in found if each.draft.record_id in changed]


def retry_all(namespace: Namespace, job: str, found: Sequence[Unresolved], tz: str, *, dry_run: bool) -> list[str]:
    """Queue each that is not on its way already, as far as its schedule has room."""
    last = _last_attempts(namespace, job, found)
    by_key = [list(own) for _, own in groupby(found, lambda each: each.tick.key)]
    queued: list[Tick] = []
    for pending in in_batches(by_key):
        for _ in range(MAX_RACES):
            # The schedules are read first, so a failure that is resolved meanwhile makes their writes fail.
            records = namespace.read([(job, own[0].tick.key) for own in pending])
            apart = namespace.read([each.draft.record_id for own in pending for each in own if each.is_apart])
            now, ticks, changes = namespace.now(), {}, []
            for own in pending:
                id_ = job, own[0].tick.key
                with suppress(UnreadableRecord):
                    draft = open_record(records[id_]) if id_ in records else Draft(*id_, Schedule(tz=tz))
                    ticks[id_] = _queue(draft, own, apart, last, now)
                    changes += [draft.change(now)] if ticks[id_] else []
            raced = {} if dry_run else namespace.commit(changes)
            done = [tick for id_, own_ticks in ticks.items() if id_ not in raced for tick in own_ticks]
            forget_earlier(namespace, [tick for tick in done if (job, tick.failure_key) in apart and not dry_run])
            queued += done
            if not (pending := [own for own in pending if (job, own[0].tick.key) in raced]):
                break
    return [tick.id for tick in queued]


def _queue(
    draft: Draft, own: list[Unresolved], apart: Container[RecordId], last: Mapping[Tick, Entry], now: int
) -> list[Tick]:
    queued: list[Tick] = []
    size = sum(len(attempt.args) for attempt in draft.schedule.queue)
    for each in own:
        if len(draft.schedule.queue) >= MOST_QUEUED or (queued and size > MOST_QUEUED_BYTES):
            break
        is_open = each.draft.record_id in apart if each.is_apart else draft.schedule.failure == each.failure
        if is_open and edits.retry(draft, each.tick, entry := each.entry(last.get(each.tick)), now, MOST_QUEUED):
            queued.append(each.tick)
            size += len(entry.args)
    return queued


def _last_attempts(namespace: Namespace, job: str, found: Sequence[Unresolved]) -> dict[Tick, Entry]:
    """The row with which each tick failed has its args and the number of its attempt."""
    wanted, last = {each.tick for each in found}, dict[Tick, Entry]()
    since = min((min(each.failure.at, each.tick.at) for each in found), default=NEVER)
    query = HistoryQuery(job=job, statuses=_ENDED_BADLY, since=since, limit=1000)
    for row in reads.rows(namespace, query) if found else ():
        entry = read_entry(row)
        if (tick := Tick(job, row.key, row.tick, entry.origin == "trigger")) in wanted:
            last.setdefault(tick, entry)
            if len(last) == len(wanted):
                break
    return last
