"""Applying edits to one job's stored schedules. What callers pass in is already checked."""

from collections.abc import Container, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime
from functools import partial

from tickonce.cluster import directory, reads
from tickonce.cluster.namespace import Edit, Namespace, editing, erase, in_parallel
from tickonce.errors import InvalidValue, NotFound, UnreadableRecord
from tickonce.policy import edits
from tickonce.policy.draft import Draft
from tickonce.policy.formats import Plan, Registration
from tickonce.policy.names import SEPARATOR
from tickonce.policy.rules import Rules
from tickonce.registry.definitions import Definition
from tickonce.stores.contract import ABSENT, Change, HistoryQuery, Record
from tickonce.values.times import from_ms, iso, zone
from tickonce.views import read_entry


@dataclass
class Schedules:
    """Does the reads and writes around the edits in `policy.edits`."""

    namespace: Namespace
    job: str
    declared: Definition | None
    tz: str

    def put(self, plans: Mapping[str, Plan]) -> int:
        """Create or replace schedules, and return how many changed."""
        rules = self._rules() if any(plan.timetable for plan in plans.values()) else Rules()
        return sum(in_parallel(partial(self._put_batch, plans, rules), list(plans)))

    def _put_batch(self, plans: Mapping[str, Plan], rules: Rules, keys: Sequence[str]) -> int:
        created: dict[int, Change] = {}
        unchecked: set[str] = set()

        def rewrite(key: str, record: Record | None, now: int) -> Change | None:
            plan = plans[key]
            # Without `spread`, new records with one plan differ only in their keys. Copying makes bulk 1.5x as fast.
            if record is None and (alike := created.get(id(plan))) is not None:
                return Change(self.job, key, ABSENT, alike.body, alike.lane, alike.due_at)
            change = editing(self.job, key, lambda draft, now: edits.put(draft, plan, rules, now))(record, now)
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
            if draft.schedule.overlaps:
                overlapping.extend(self._overlapping_keys(draft.record_key))
            return edits.unschedule(draft)

        def rewrite(record: Record | None, now: int) -> Change | None:
            try:
                return editing(record.job, record.key, unschedule)(record, now) if record else None
            except UnreadableRecord:
                return erase(record)

        def remove(batch: Sequence[str]) -> int:
            return len(self.namespace.rewrite({(self.job, key): rewrite for key in batch}))

        removed = sum(in_parallel(remove, keys))
        remove(overlapping)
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

        def backfill(draft: Draft, now: int) -> bool:
            # Read between the record's read and its write, so that a tick that succeeds meanwhile is seen.
            taken = self._overlapping_ticks(draft) if draft.schedule.overlaps else set()
            ticks = edits.backfill(draft, first, last, taken if rerun else taken | self._succeeded(key, first), now)
            if ticks and not rerun:
                self._require_history(ticks[0])
            queued[:] = (from_ms(tick, zone(draft.schedule.tz)) for tick in ticks)
            return bool(ticks) and not dry_run

        self.edit(key, backfill)
        return queued

    def _registration(self) -> Registration | None:
        return directory.registrations(self.namespace, [self.job]).get(self.job)

    def _rules(self) -> Rules:
        if self.declared is not None:
            return self.declared.rules
        return registration.declaration.rules if (registration := self._registration()) else Rules()

    def _overlapping_keys(self, key: str) -> list[str]:
        return [record.key for record in self.namespace.scan(self.job, prefix=key + SEPARATOR)]

    def _overlapping_ticks(self, draft: Draft) -> set[int]:
        """The ticks that run, or wait to, in records of their own."""
        keys = self._overlapping_keys(draft.record_key) + [change.key for change in draft.spawn]
        return {int(tick) for key in keys if (tick := key.partition(SEPARATOR)[2]).isdigit()}

    def _succeeded(self, key: str, since: int) -> set[int]:
        query = HistoryQuery(job=self.job, key=key, statuses=["succeeded"], since=since, limit=2000)
        return {row.tick for row in reads.rows(self.namespace, query) if read_entry(row).origin != "trigger"}

    def _require_history(self, tick: int) -> None:
        if (registration := self._registration()) is not None and tick <= registration.pruned_through:
            raise InvalidValue(
                f"The history of job {self.job!r} is pruned up to {iso(registration.pruned_through)}, so it "
                f"cannot tell whether the tick at {iso(tick)} succeeded. Start after that, or pass rerun=True."
            )
