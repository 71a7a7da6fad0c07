"""Finding the ticks that have failed for good, and retrying or dismissing them."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import Final, NamedTuple

from tickonce.cluster import directory, reads, tallies, transactions
from tickonce.cluster.namespace import Namespace, editing, erase
from tickonce.errors import InvalidValue, NotFound, UnreadableRecord
from tickonce.policy import edits, failures, pauses
from tickonce.policy.draft import Draft, decode
from tickonce.policy.formats import Entry, Failure
from tickonce.policy.names import EARLIER_FAILURE, Tick, parse_lane
from tickonce.policy.rules import Rules
from tickonce.stores.contract import ABSENT, Record
from tickonce.values.times import iso
from tickonce.views import read_entry

MOST_AT_ONCE: Final = 1_000_000


class Unresolved(NamedTuple):
    """A failure, with the record that keeps it: its schedule's, or one of its own."""

    tick: Tick
    failure: Failure
    draft: Draft

    @property
    def entry(self) -> Entry:
        """What a retry needs, for when the history no longer has the tick."""
        return Entry(1, "schedule", "", None, origin=self.failure.origin, args=self.draft.schedule.args)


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
            return edits.retry(draft, tick, kept.entry if last is None else read_entry(last), now)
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

    transactions.drain(namespace)
    queued = namespace.edit(tick.job, record_key_of(namespace, tick), retry)
    forget_earlier(namespace, [tick])
    return queued


def dismiss(namespace: Namespace, tick: Tick) -> bool:
    rules = directory.rules_of(namespace, [tick.job]).get(tick.job, Rules())
    keys = (record_key_of(namespace, tick), tick.failure_key)

    def dismiss(draft: Draft, now: int) -> bool:
        with suppress(UnreadableRecord):
            draft.job_pauses = pauses.of_job(namespace.control()[0], tick.job)
        return failures.dismiss(draft, tick, rules, now)

    if namespace.rewrite({(tick.job, key): editing(tick.job, key, dismiss) for key in keys}):
        return True
    if not reads.attempts(namespace, tick):
        raise NotFound(f"There is no run {tick.id!r}.")
    return False
