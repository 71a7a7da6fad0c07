"""Applying edits to one job's stored schedules. What callers pass in is already checked."""

from collections.abc import Container, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime
from functools import partial
from itertools import islice
from typing import Final

from tickonce.cluster import directory, failures, reads, tallies, transactions
from tickonce.cluster.namespace import Edit, Namespace, editing, erase, in_parallel
from tickonce.errors import InvalidValue, NotFound, UnreadableRecord
from tickonce.policy import backfills, edits, pauses
from tickonce.policy.draft import Draft, has_ended
from tickonce.policy.formats import Plan, Registration
from tickonce.policy.names import SEPARATOR, Tick
from tickonce.policy.rules import Rules
from tickonce.policy.stand_ins import logged_time, stand_ins
from tickonce.policy.ticks import pending_spans
from tickonce.registry.definitions import Definition
from tickonce.stores.contract import ABSENT, Change, HistoryQuery, Record
from tickonce.timetables import from_spec
from tickonce.values.times import from_ms, iso, zone
from tickonce.views import read_entry

_WEEK: Final = 7 * 86_400_000
_YEAR: Final = 367 * 86_400_000


@dataclass
class Schedules:
    """Does the reads and writes around the edits in `policy.edits`."""

    namespace: Namespace
    job: str
    declared: Definition | None
    tz: str

    def put(self, plans: Mapping[str, Plan], *, from_once: bool = False, are_new: bool = False) -> int:
        """Create or replace schedules, and return how many changed. `are_new` says that the keys were never used."""
        rules = self.rules() if any(plan.timetable for plan in plans.values()) else edits.ONE_SHOT_RULES
        done = set() if are_new else self._already_run(plans, from_once)
        return sum(
            in_parallel(partial(self._put_batch, plans, rules, from_once), [key for key in plans if key not in done])
        )

    def _already_run(self, plans: Mapping[str, Plan], from_once: bool) -> set[str]:
        """The keys of one-shots whose very tick has run before, which left no record."""
        timed = {key: plan.at for key, plan in plans.items() if plan.at is not None and not plan.counted}
        now = self.namespace.now() if timed else 0
        if not (past := {key: at for key, at in timed.items() if at <= now}):
            return set()
        # A sync repeats its times for ever, so one that is older than the history is taken to have run.
        registration = None if from_once or min(past.values()) > now - _WEEK else self._registration()
        forgotten = min(registration.pruned_through, now - _WEEK) if registration else 0
        done = {key for key, at in past.items() if 0 < forgotten >= at}
        query, budget = HistoryQuery(job=self.job, since=min(past.values()), limit=200), 20 * len(past)
        rows = list(islice(reads.rows(self.namespace, query), budget)) if len(past) > 1 else []
        if len(rows) == budget or len(past) == 1:
            ticks = (Tick(self.job, key, at, False) for key, at in past.items() if key not in done)
            return done | {tick.key for tick in ticks if reads.has_run(self.namespace, tick)}
        return done | {row.key for row in rows if past.get(row.key) == row.tick and read_entry(row).attempt}

    def _put_batch(self, plans: Mapping[str, Plan], rules: Rules, from_once: bool, keys: Sequence[str]) -> int:
        created: dict[int, Change] = {}
        unchecked: set[str] = set()

        def rewrite(key: str, record: Record | None, now: int) -> Change | None:
            plan = plans[key]
            # Without `spread`, new records with one plan differ only in their keys. Copying makes bulk 1.5x as fast.
            if record is None and (alike := created.get(id(plan))) is not None:
                return Change(self.job, key, ABSENT, alike.body, alike.lane, alike.due_at)
            put = editing(self.job, key, lambda draft, now: edits.put(draft, plan, rules, now, from_once=from_once))
            change = put(record, now)
            if record is None and change is not None and not rules.spread:
                created[id(plan)] = change
            if record is None and change is None:
                unchecked.add(key)
            return change

        changed = self.namespace.rewrite({(self.job, key): partial(rewrite, key) for key in keys}, {})
        # A timetable with no tick left writes no new record, so nothing has tested the guess that its key has none.
        return len(changed | self.namespace.rewrite({(self.job, key): partial(rewrite, key) for key in unchecked}))

    def unschedule(self, keys: Sequence[str]) -> int:
        """Remove schedules, unreadable ones too, and return how many there were."""
        overlapping: list[str] = []
        ended: set[str] = set()

        def unschedule(draft: Draft, now: int) -> bool:
            if draft.schedule.overlaps or draft.version == ABSENT:  # its ticks' own records may outlast it
                overlapping.extend(
                    own.key for own in self.namespace.scan(self.job, prefix=draft.record_key + SEPARATOR)
                )
            if has_ended(draft.schedule) and draft.schedule.failure is None:
                ended.add(draft.record_key)
            return edits.unschedule(draft, now)

        def rewrite(key: str, record: Record | None, now: int) -> Change | None:
            try:
                return editing(self.job, key, unschedule)(record, now)
            except UnreadableRecord:
                return erase(record)

        def remove(batch: Sequence[str]) -> int:
            return len(self.namespace.rewrite({(self.job, key): partial(rewrite, key) for key in batch}))

        removed = sum(in_parallel(remove, keys)) - len(ended)
        in_parallel(remove, overlapping)
        return removed

    def keys_but(self, kept: Container[str]) -> list[str]:
        """The job's other run-time keys, with those of requests that have committed."""
        keys = transactions.requested_keys(self.namespace, self.job)  # first, as applying one moves it to the records
        keys += (record.key for record in self.namespace.scan(self.job))
        return [key for key in dict.fromkeys(keys) if key and key not in kept and SEPARATOR not in key]

    def edit(self, key: str, edit: Edit) -> bool:
        """Edit a schedule. The one declared in code counts as stored even before any worker has started."""

        def declare_and_edit(draft: Draft, now: int) -> object:
            if draft.version == ABSENT:
                draft.schedule.tz = self.tz
                if self.declared is not None and not key:
                    edits.declare(draft, self.declared.timetable, self.declared.rules, now)
            return edit(draft, now)

        return self.namespace.edit(self.job, key, declare_and_edit)

    def edit_with_ticks(self, key: str, edit: Edit) -> bool:
        """Edit a schedule, and then those of its ticks that have records of their own."""
        changed = self.edit(key, edit)
        for own_key in self._overlapping_keys(key):
            with suppress(NotFound):  # it has just ended
                self.namespace.edit(self.job, own_key, edit)
        return changed

    def backfill(self, key: str, first: int, last: int, *, rerun: bool, dry_run: bool) -> list[datetime]:
        queued: list[datetime] = []
        ticks: list[int] = []

        job_pauses, rules = pauses.of_job(self.namespace.control()[0], self.job), self.rules()

        def backfill(draft: Draft, now: int) -> bool:
            if not draft.schedule.timetable and (parent := self.parent()) is not None:
                raise InvalidValue(f"Job {self.job!r} has no ticks of its own. Backfill {parent!r}, with rerun=True.")
            if not draft.schedule.timetable:  # one that has ended still has its past ticks
                edits.require_schedule(draft)
            # Read between the record's read and its write, so that a tick that succeeds meanwhile is seen.
            taken = self._overlapping_ticks(draft) if draft.schedule.overlaps else set()
            pending, failure = pending_spans(draft.schedule, now), draft.schedule.failure
            failed = failures.earlier_ticks(self.namespace, draft)
            if failure is not None and failure.origin != "trigger":
                failed.add(failure.tick)
            if not rerun and draft.schedule.timetable:
                taken |= self._seen_to(draft, first, failed, taken)
            draft.job_pauses = job_pauses
            ticks[:] = backfills.backfill(draft, first, last, taken, rules, now)
            if not rerun:
                unknown = (tick for tick in ticks if tick not in failed and not backfills.within(pending, tick))
                self._require_history(key, next(unknown, None))
            queued[:] = (from_ms(tick, zone(draft.schedule.tz)) for tick in ticks)
            return bool(ticks) and not dry_run

        if self.edit(key, backfill):
            failures.forget_earlier(self.namespace, [Tick(self.job, key, tick, False) for tick in ticks])
        return queued

    def _registration(self) -> Registration | None:
        return directory.registrations(self.namespace, [self.job]).get(self.job)

    def rules(self) -> Rules:
        if self.declared is not None:
            return self.declared.rules
        return registration.declaration.rules if (registration := self._registration()) else Rules()

    def parent(self) -> str | None:
        """The job that this one runs after."""
        if self.declared is not None:
            return self.declared.after
        return registration.declaration.after if (registration := self._registration()) else None

    def _overlapping_keys(self, key: str) -> list[str]:
        past_failures = f'{key}{SEPARATOR}"'  # the character after `EARLIER_FAILURE`'s
        return [record.key for record in self.namespace.scan(self.job, prefix=key + SEPARATOR, after=past_failures)]

    def _overlapping_ticks(self, draft: Draft) -> set[int]:
        """The ticks that run, or wait to, in records of their own."""
        keys = self._overlapping_keys(draft.record_key) + [change.key for change in draft.spawn]
        return {int(tick) for key in keys if (tick := key.partition(SEPARATOR)[2]).isdigit()}

    def _seen_to(self, draft: Draft, since: int, failed: set[int], overlapping: set[int]) -> set[int]:
        """The ticks that have succeeded, or whose work was done or is still to be retried under another zone or day."""
        timetable = from_spec(draft.schedule.timetable)
        since -= _YEAR if timetable.names_times else 0
        statuses = None if timetable.names_times and (failed or overlapping) else ["succeeded"]
        query = HistoryQuery(job=self.job, key=draft.key, statuses=statuses, since=since, limit=2000)
        succeeded, times = set[int](), dict.fromkeys(failed | overlapping)
        for row in reads.rows(self.namespace, query):
            if (entry := read_entry(row)).origin != "trigger" and (row.status == "succeeded" or row.tick in times):
                times[row.tick] = logged_time(timetable, row.tick, entry) or times.get(row.tick)
                if row.status == "succeeded":
                    succeeded.add(row.tick)
        return succeeded | stand_ins(timetable, draft.schedule.anchor, times)

    def _require_history(self, key: str, tick: int | None) -> None:
        if tick is not None and tick <= (pruned := tallies.pruned_through(self.namespace, self.job, key, tick)):
            raise InvalidValue(
                f"The history of job {self.job!r} is pruned up to {iso(pruned)}, so it cannot tell whether the tick "
                f"at {iso(tick)} succeeded. Start after that, or pass rerun=True."
            )
