"""Finding the ticks that have failed for good, and retrying or dismissing them."""

from collections.abc import Callable, Container, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from functools import partial
from itertools import groupby
from typing import Final, NamedTuple

from msgspec.structs import replace

from tickonce.cluster import directory, listing, reads, steps, tallies, transactions
from tickonce.cluster.namespace import Edit, Namespace, edited, editing
from tickonce.errors import InvalidValue, NotFound, UnreadableRecord
from tickonce.policy import codec, edits, failures, pauses
from tickonce.policy.backfills import is_period_coming
from tickonce.policy.causes import Group, cause_of
from tickonce.policy.codec import failure_key, read_entry
from tickonce.policy.draft import Draft, decode, readable_body
from tickonce.policy.formats import Action, Control, Entry, Failure
from tickonce.policy.names import Tick, parse_lane
from tickonce.policy.records import EarlierFailure, OwnTick, Schedule
from tickonce.policy.rules import Rules
from tickonce.policy.starts import open_record
from tickonce.stores.contract import ABSENT, NEVER, Change, HistoryQuery, Record, RecordId
from tickonce.stores.support import in_batches
from tickonce.values.times import iso

MOST_QUEUED: Final = 1000
MOST_QUEUED_BYTES: Final = 200_000
"""How many retries one schedule's record takes, and how much of their args. The rest stay failed for another call."""

_ENDED_BADLY: Final = ("failed", "timed_out", "lost", "interrupted", "aborted", "deferred")


class Unresolved(NamedTuple):
    """A failure, with the record that keeps it: its schedule's, or one of its own."""

    tick: Tick
    failure: Failure
    record_id: RecordId
    body: Schedule | EarlierFailure

    @property
    def is_apart(self) -> bool:
        return isinstance(self.body, EarlierFailure)

    @property
    def group(self) -> Group:
        return self.failure.kind, cause_of(self.failure.error, self.tick.key)

    def entry(self, last: Entry | None) -> Entry:
        """What a retry needs, given the tick's last row if the history still has it."""
        entry = last or Entry(1, "schedule", "", None, origin=self.failure.origin, args=self.body.args)
        return replace(
            entry, tz=entry.tz or self.failure.tz or self.body.tz, period=entry.period or self.failure.period
        )


def unresolved(namespace: Namespace, job: str, lanes: Iterable[str]) -> Iterator[Unresolved]:
    few = listing.few_unhealthy(namespace, job, lanes)
    return among(few if few is not None else (each for each in namespace.scan(job) if parse_lane(each.lane).health))


def among(records: Iterable[Record]) -> Iterator[Unresolved]:
    return filter(None, map(_in, records))


def _in(record: Record | None) -> Unresolved | None:
    with suppress(UnreadableRecord):
        return None if record is None else _of(decode(record))
    return None


def _of(draft: Draft) -> Unresolved | None:
    if isinstance(body := draft.body, Schedule | EarlierFailure) and body.failure is not None:
        return Unresolved(draft.tick_of(body.failure), body.failure, draft.record_id, body)
    return None


def _edit_tick(edit_record: Callable[[str, str, Edit], bool], tick: Tick, edit: Edit) -> bool:
    """Edit the record in which a tick runs or waits: its own if it has one, and otherwise its schedule."""
    has_own = False

    def edit_own(draft: Draft, now: int) -> object:
        nonlocal has_own
        has_own = isinstance(draft.body, OwnTick)
        return has_own and edit(draft, now)

    changed = edit_record(tick.job, codec.own_key(tick), edit_own)
    return changed if has_own else edit_record(tick.job, tick.key, edit)


def retry(namespace: Namespace, tick: Tick, tz: str) -> bool:
    transactions.drain(namespace, awaits=lambda id_: id_ == (tick.job, tick.key))
    return _edit_tick(namespace.edit, tick, _retrier(namespace, tick, tz))


def abort(namespace: Namespace, tick: Tick) -> bool:
    """A step's tick moves from its letter to its schedule, and from there perhaps to a record of its own."""

    def abort_in(draft: Draft, now: int) -> bool:
        return edits.abort(draft, tick, now)

    if _edit_tick(namespace.edit, tick, abort_in) or steps.drop_letters(
        namespace, tick.job, tick.key, tick.is_of, edits.log_aborted
    ):
        return True
    return _edit_tick(namespace.edit, tick, abort_in)


def controls_for(namespace: Namespace, tick: Tick) -> list[Action]:
    """Which of retry, dismiss and abort would change something now. Each edit is tried, and none is written."""
    records = namespace.read([(tick.job, key) for key in (tick.key, codec.own_key(tick), failure_key(tick))])
    now, dismissal = namespace.now(), partial(_dismisser(namespace, tick.job), tick)

    def would_change(job: str, key: str, edit: Edit) -> bool:
        with suppress(InvalidValue, NotFound, UnreadableRecord):
            return edited(job, key, edit, records.get((job, key)), now) is not None
        return False

    possible: list[Action] = []
    if _edit_tick(would_change, tick, _retrier(namespace, tick, "UTC")):
        possible.append("retry")
    if _edit_tick(would_change, tick, dismissal) or would_change(tick.job, failure_key(tick), dismissal):
        possible.append("dismiss")
    if _edit_tick(would_change, tick, lambda draft, now: edits.abort(draft, tick, now)):
        possible.append("abort")
    body = readable_body(record) if (record := records.get((tick.job, tick.key))) else None
    if "abort" not in possible and isinstance(body, Schedule) and body.steps is not None and body.steps.has_letters:
        waiting = (step for _, step in steps.in_letters(namespace, tick.job, tick.key))
        possible += ["abort"] if any(map(tick.is_of, waiting)) else []
    return possible


def _retrier(namespace: Namespace, tick: Tick, tz: str) -> Edit:
    def retry(draft: Draft, now: int) -> bool:
        # Read between the record's read and its write, so that an attempt that succeeds meanwhile is seen.
        rows = reads.all_rows_of(namespace, tick)
        last = next((row for row in rows if read_entry(row).attempt or row.status != "skipped"), None)
        kept = _in(namespace.get((tick.job, failure_key(tick))))
        if (latest := _of(draft)) is not None and latest.tick == tick:
            kept = latest
        if draft.version == ABSENT:
            draft.schedule.tz = tz
        if kept is not None and (last is None or last.at < kept.failure.at or last.status != "succeeded"):
            return edits.retry(draft, tick, kept.entry(read_entry(last) if last else None), now, is_apart=kept.is_apart)
        if last is None and any(map(tick.is_of, edits.waiting_in(draft.body))):
            return False
        if last is None and not rows:
            raise NotFound(f"The history has no run {tick.id!r}, or no finished run of it. Copy an id from there.")
        if last is None or last.status in ("succeeded", "skipped"):
            status = "skipped" if last is None else last.status
            raise InvalidValue(f"Run {tick.id} {status}, so there is nothing to retry. Use a backfill.")
        is_waiting = any(tick.is_of(each) for each in (*draft.body.queue, draft.body.running) if each)
        # Failures outlast successes in the history, so an old failure may be all that is left of a tick that succeeded.
        if not is_waiting and last.at <= (pruned := tallies.pruned_through(namespace, tick.job, tick.key, last.at)):
            raise InvalidValue(
                f"Successes up to {iso(pruned)} have been pruned from the history, so it cannot tell whether a retry "
                f"of {tick.id} succeeded. To run it anyway, backfill it with rerun=True or schedule it again."
            )
        if (
            (period := read_entry(last).period)
            and not is_waiting
            and _has_other_tick(namespace, draft, period, last.at)
        ):
            raise InvalidValue(
                f"Another tick for {period} has succeeded or is on its way, so {tick.id} would double it."
            )
        return edits.retry(draft, tick, read_entry(last), now)

    return retry


def _has_other_tick(namespace: Namespace, draft: Draft, period: str, since: int) -> bool:
    """Once a failure is given up on, a backfill on a new timetable can run its period under another id."""
    later = reads.rows(namespace, HistoryQuery(job=draft.job, key=draft.key, statuses=["succeeded"], since=since))
    return is_period_coming(draft.body, period) or any(read_entry(row).period == period for row in later)


def dismiss(namespace: Namespace, tick: Tick) -> bool:
    if found := _in(namespace.get((tick.job, failure_key(tick)))):
        return bool(dismiss_all(namespace, tick.job, [found]))
    if _edit_tick(namespace.edit, tick, partial(_dismisser(namespace, tick.job), tick)):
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


def dismiss_all(namespace: Namespace, job: str, found: Sequence[Unresolved]) -> list[str]:
    """A tick that is running again is left alone. Each schedule comes first, so that no retry starts afterwards."""
    dismissal = _dismisser(namespace, job)
    dismissed: dict[Tick, bool] = {}

    def dismiss_in(own: list[Unresolved], draft: Draft, now: int) -> bool:
        running, changed = draft.body.running, False
        for each in own:
            is_done = dismissal(each.tick, draft, now)
            dismissed[each.tick] = not (running and each.tick.is_of(running)) if each.is_apart else is_done
            changed |= is_done
        return changed

    by_key = {key: list(own) for key, own in groupby(found, lambda each: each.tick.key)}
    namespace.rewrite({(job, key): editing(job, key, partial(dismiss_in, own)) for key, own in by_key.items()})
    apart = {each.record_id: each.tick for each in found if each.is_apart and dismissed[each.tick]}
    deleted = namespace.rewrite({id_: editing(*id_, partial(dismissal, tick)) for id_, tick in apart.items()})
    dismissed |= {tick: id_ in deleted for id_, tick in apart.items()}
    return [tick.id for tick, is_done in dismissed.items() if is_done]


def retry_all(namespace: Namespace, job: str, found: Sequence[Unresolved], tz: str, *, dry_run: bool) -> list[str]:
    """Queue each that is not on its way already, as far as its schedule has room."""
    last = _last_attempts(namespace, job, found)
    by_key = {key: list(own) for key, own in groupby(found, lambda each: each.tick.key)}
    queued: dict[str, list[Tick]] = {}

    def still_apart(keys: Iterable[str]) -> Container[RecordId]:
        return namespace.read([each.record_id for key in keys for each in by_key[key] if each.is_apart])

    def retry_in(key: str, record: Record | None, now: int) -> Change | None:
        is_first_try = queued.pop(key, None) is None
        with suppress(UnreadableRecord):
            draft = open_record(record) if record else Draft(job, key, Schedule(tz=tz))
            queued[key] = _queue(draft, by_key[key], apart if is_first_try else still_apart([key]), last, now)
            return draft.change(now) if queued[key] and not dry_run else None
        return None

    for keys in in_batches(list(by_key)):
        # The schedules are read first, so a failure that is resolved meanwhile makes their writes fail.
        records = namespace.read([(job, key) for key in keys])
        apart = still_apart(keys)
        namespace.rewrite({(job, key): partial(retry_in, key) for key in keys}, records)
    return [tick.id for key in by_key for tick in queued.get(key, ())]


def _queue(
    draft: Draft, own: list[Unresolved], apart: Container[RecordId], last: Mapping[Tick, Entry], now: int
) -> list[Tick]:
    queued: list[Tick] = []
    size = sum(len(attempt.args) for attempt in draft.schedule.queue)
    for each in own:
        if len(draft.schedule.queue) >= MOST_QUEUED or (queued and size > MOST_QUEUED_BYTES):
            break
        is_open = each.record_id in apart if each.is_apart else draft.schedule.failure == each.failure
        entry = each.entry(last.get(each.tick))
        if is_open and edits.retry(draft, each.tick, entry, now, MOST_QUEUED, is_apart=each.is_apart):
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
