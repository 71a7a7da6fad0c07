"""Applying edits to one job's stored schedules. What callers pass in is already checked."""

from collections.abc import Container, Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime
from functools import partial
from itertools import islice
from typing import Final

from tickonce.cluster import directory, failures, reads, steps, tallies, transactions
from tickonce.cluster.namespace import Edit, Namespace, edited, editing, erase, in_parallel
from tickonce.errors import InvalidValue, NotFound, UnreadableRecord
from tickonce.policy import backfills, codec, edits, pauses
from tickonce.policy.codec import read_entry
from tickonce.policy.draft import Draft, decode, readable_body
from tickonce.policy.formats import Attempt, Plan, Registration, SkipReason
from tickonce.policy.names import Tick
from tickonce.policy.records import Letter, OwnTick, Report, Schedule
from tickonce.policy.rules import Rules
from tickonce.policy.stand_ins import logged_time, stand_ins
from tickonce.policy.steps import Chains
from tickonce.policy.ticks import pending_spans
from tickonce.registry.definitions import Definition
from tickonce.stores.contract import ABSENT, Change, HistoryQuery, Record
from tickonce.timetables import from_spec
from tickonce.values.times import from_ms, iso, zone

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
        return sum(in_parallel(self._unschedule_batch, keys))

    def _unschedule_batch(self, keys: Sequence[str]) -> int:
        """A key's other records go first, so that a call which is cut short leaves none without its schedule."""
        records, were_over, with_others = self.namespace.read([(self.job, key) for key in keys]), set(), set()

        def unschedule(draft: Draft, now: int) -> bool:
            if draft.may_have_others:
                with_others.add(draft.record_key)
            if not edits.is_scheduled(draft.schedule) and draft.schedule.failure is None:
                were_over.add(draft.record_id)
            return edits.unschedule(draft, now)

        for record in records.values():
            with suppress(UnreadableRecord):
                if (draft := decode(record)).may_have_others and not draft.schedule.declared:
                    with_others.add(record.key)
        self._unschedule_others(with_others)
        removed = self.namespace.rewrite(
            {(self.job, key): partial(self._remove, key, unschedule) for key in keys}, records
        )
        self._unschedule_others(with_others)  # for those that were created meanwhile
        return len(removed - were_over)

    def _unschedule_others(self, keys: Iterable[str]) -> None:
        others, with_letters = {}, set()
        for record in (each for key in keys for each in self.namespace.scan(self.job, prefix=codec.others_prefix(key))):
            if isinstance(readable_body(record), Letter):
                with_letters.add(codec.schedule_key(record.key))
            else:
                others[self.job, record.key] = record
        for key in with_letters:
            steps.drop_letters(self.namespace, self.job, key, lambda step: True, partial(_log_dropped, "unscheduled"))
        self.namespace.rewrite({id_: partial(self._remove, id_[1], edits.unschedule) for id_ in others}, others)

    def _remove(self, key: str, unschedule: Edit, record: Record | None, now: int) -> Change | None:
        try:
            return edited(self.job, key, unschedule, record, now)
        except UnreadableRecord:
            return erase(record)

    def keys_but(self, kept: Container[str]) -> list[str]:
        """The job's other run-time keys, with those of requests that have committed."""
        keys = transactions.requested_keys(self.namespace, self.job)  # first, as applying one moves it to the records
        keys += (codec.schedule_key(record.key) for record in self.namespace.scan(self.job))
        return [key for key in dict.fromkeys(keys) if key and key not in kept]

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
        for own in list(
            self.namespace.scan(self.job, prefix=codec.others_prefix(key), after=codec.before_own_ticks(key))
        ):
            with suppress(NotFound):  # it has just ended
                self.namespace.edit(self.job, own.key, lambda draft, now: draft.body.has_work and edit(draft, now))
        return changed

    def followed(self, key: str) -> Schedule | None:
        """For a step: the schedule from which this key's ticks come, if there is one."""
        if self.declared is not None and self.declared.after is None:
            return None
        chains = steps.stored_chains(self.namespace)
        if self.declared is not None and self.declared.after is not None:  # perhaps no worker has stored it yet
            chains = Chains({**chains.parents, self.job: self.declared.after})
        if self.job not in chains.parents:
            return None
        found = steps.followed(self.namespace, chains, [(self.job, key)]).get((self.job, key))
        first = chains.before(self.job)[-1]
        if found is None and not key and (other := next(self.namespace.scan(first, after="", batch=1), None)):
            raise InvalidValue(
                f"Job {self.job!r} runs after each key of {first!r}. "
                f"Give one of them, such as {codec.schedule_key(other.key)!r}."
            )
        return found

    def cancel_backfill(self, key: str) -> int:
        """Drop a backfill's ticks that wait at this job and at each step after it, and return how many."""
        counts: dict[str, int] = {}

        def cancel(draft: Draft, now: int) -> int:
            counts[draft.job] = edits.cancel_backfill(draft, now)
            return counts[draft.job]

        in_letters, log = 0, partial(_log_dropped, "cancelled")
        for job in (self.job, *steps.stored_chains(self.namespace).after(self.job)):
            in_letters += steps.drop_letters(self.namespace, job, key, backfills.can_be_cancelled, log)
            self.namespace.edit(job, key, cancel)
        return in_letters + sum(counts.values())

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
            taken = self._overlapping_ticks(draft) if draft.schedule.has_other_records else set()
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

        self.edit(key, backfill)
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

    def _overlapping_ticks(self, draft: Draft) -> set[int]:
        """The ticks that have records of their own: to run in, or to report a failure."""
        prefix, after = codec.others_prefix(draft.key), codec.before_own_ticks(draft.key)
        spawned = (Record(each.job, each.key, ABSENT, each.lane, each.due_at, each.body or "") for each in draft.spawn)
        attempts: list[Attempt | None] = []
        for body in map(readable_body, (*self.namespace.scan(self.job, prefix=prefix, after=after), *spawned)):
            if isinstance(body, OwnTick):
                attempts += (body.running, *body.queue)
            elif isinstance(body, Report) and not body.has_succeeded:
                attempts.append(body.attempt)
        return {each.tick for each in attempts if each is not None and each.origin != "trigger"}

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


def _log_dropped(reason: SkipReason, draft: Draft, attempt: Attempt, now: int) -> None:
    draft.log_dropped(attempt, reason, now)
