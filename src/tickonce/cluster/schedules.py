"""Applying edits to one job's stored schedules. What callers pass in is already checked."""

from collections.abc import Container, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime
from functools import partial
from typing import Final

from tickonce.cluster import directory, failures, reads, tallies
from tickonce.cluster.namespace import Edit, Namespace, editing, erase, in_parallel
from tickonce.errors import InvalidValue, NotFound, UnreadableRecord
from tickonce.policy import backfills, edits, pauses
from tickonce.policy.draft import Draft
from tickonce.policy.formats import Plan, Registration
from tickonce.policy.names import SEPARATOR, Tick
from tickonce.policy.retiming import stand_ins
from tickonce.policy.rules import Rules
from tickonce.policy.ticks import pending_spans
from tickonce.registry.definitions import Definition
from tickonce.stores.contract import ABSENT, Change, HistoryQuery, Record
from tickonce.timetables import from_spec
from tickonce.values.times import from_ms, iso, zone
from tickonce.views import read_entry

_YEAR: Final = 367 * 86_400_000


@dataclass
class Schedules:
    """Does the reads and writes around the edits in `policy.edits`."""

    namespace: Namespace
    job: str
    declared: Definition | None
    tz: str

    def put(self, plans: Mapping[str, Plan], *, from_once: bool = False) -> int:
        """Create or replace schedules, and return how many changed."""
        rules = self.rules() if any(plan.timetable for plan in plans.values()) else Rules()
        return sum(in_parallel(partial(self._put_batch, plans, rules, from_once), list(plans)))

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

        def unschedule(draft: Draft, now: int) -> bool:
            if draft.schedule.overlaps or draft.version == ABSENT:  # its ticks' own records may outlast it
                overlapping.extend(
                    own.key for own in self.namespace.scan(self.job, prefix=draft.record_key + SEPARATOR)
                )
            return edits.unschedule(draft, now)

        def rewrite(key: str, record: Record | None, now: int) -> Change | None:
            try:
                return editing(self.job, key, unschedule)(record, now)
            except UnreadableRecord:
                return erase(record)

        def remove(batch: Sequence[str]) -> int:
            return len(self.namespace.rewrite({(self.job, key): partial(rewrite, key) for key in batch}))

        removed = sum(in_parallel(remove, keys))
        in_parallel(remove, overlapping)
        return removed

    def unschedule_all_but(self, kept: Container[str]) -> int:
        stored = (record.key for record in self.namespace.scan(self.job))
        return self.unschedule([key for key in stored if key and key not in kept and SEPARATOR not in key])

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

        job_pauses = pauses.of_job(self.namespace.control()[0], self.job)

        def backfill(draft: Draft, now: int) -> bool:
            if not draft.schedule.timetable:  # one that has ended still has its past ticks
                edits.require_schedule(draft)
            # Read between the record's read and its write, so that a tick that succeeds meanwhile is seen.
            taken = self._overlapping_ticks(draft) if draft.schedule.overlaps else set()
            pending, failure = pending_spans(draft.schedule, now), draft.schedule.failure
            taken |= set() if rerun else self._succeeded(draft, first)
            ticks[:] = backfills.backfill(draft, first, last, taken, job_pauses, now)
            if not rerun:
                failed = failures.earlier_ticks(self.namespace, draft) | {failure and failure.tick}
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

    def _overlapping_keys(self, key: str) -> list[str]:
        past_failures = f'{key}{SEPARATOR}"'  # the character after `EARLIER_FAILURE`'s
        return [record.key for record in self.namespace.scan(self.job, prefix=key + SEPARATOR, after=past_failures)]

    def _overlapping_ticks(self, draft: Draft) -> set[int]:
        """The ticks that run, or wait to, in records of their own."""
        keys = self._overlapping_keys(draft.record_key) + [change.key for change in draft.spawn]
        return {int(tick) for key in keys if (tick := key.partition(SEPARATOR)[2]).isdigit()}

    def _succeeded(self, draft: Draft, since: int) -> set[int]:
        timetable = from_spec(draft.schedule.timetable) if draft.schedule.timetable else None
        since -= _YEAR if timetable and timetable.names_times else 0
        query = HistoryQuery(job=self.job, key=draft.key, statuses=["succeeded"], since=since, limit=2000)
        ticks = {row.tick for row in reads.rows(self.namespace, query) if read_entry(row).origin != "trigger"}
        return ticks | stand_ins(timetable, draft.schedule.anchor, ticks) if timetable else ticks

    def _require_history(self, key: str, tick: int | None) -> None:
        if tick is not None and tick <= (pruned := tallies.pruned_through(self.namespace, self.job, key, tick)):
            raise InvalidValue(
                f"The history of job {self.job!r} is pruned up to {iso(pruned)}, so it cannot tell whether the tick "
                f"at {iso(tick)} succeeded. Start after that, or pass rerun=True."
            )
