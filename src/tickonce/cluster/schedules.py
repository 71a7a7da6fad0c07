"""Applying edits to one job's stored schedules. What callers pass in is already checked."""

from collections.abc import Container, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime
from functools import partial
from typing import Final

from msgspec.structs import replace

from tickonce.cluster import directory, one_shots, reads, steps, tallies, transactions
from tickonce.cluster.namespace import Edit, Namespace, edited, erase, in_parallel
from tickonce.errors import InvalidValue, NotFound, UnreadableRecord
from tickonce.policy import backfills, codec, edits, pauses, periods
from tickonce.policy.codec import read_entry
from tickonce.policy.draft import Draft, readable_body
from tickonce.policy.formats import Attempt, Failure, Plan, Registration, SkipReason
from tickonce.policy.records import EarlierFailure, Letter, OwnTick, Report, Schedule
from tickonce.policy.rules import Rules
from tickonce.policy.starts import open_record
from tickonce.policy.steps import Chains
from tickonce.policy.ticks import pending_spans
from tickonce.registry.definitions import Definition
from tickonce.stores.contract import ABSENT, NEVER, Change, HistoryQuery, Record, RecordId
from tickonce.timetables import Period, Timetable, from_spec
from tickonce.values.times import from_ms, iso, zone

_NO_TERMS: Final = edits.terms_of(Schedule())


@dataclass
class Schedules:
    """Does the reads and writes around the edits in `policy.edits`."""

    namespace: Namespace
    job: str
    declared: Definition | None
    tz: str
    seen: Mapping[str, object] | None = None
    """From `look`. If it is given, `put` and `unschedule` leave alone each key that has been edited since."""

    def look(self) -> dict[str, object]:
        seen: dict[str, object] = {}
        for record in self.namespace.scan(self.job):
            seen.setdefault(codec.schedule_key(record.key), _NO_TERMS)
            with suppress(UnreadableRecord):
                if codec.is_schedule(record):
                    seen[record.key] = edits.terms_of(open_record(record).schedule)
        return seen

    def _is_as_seen(self, draft: Draft) -> bool:
        return self.seen is None or self.seen.get(draft.key, _NO_TERMS) == edits.terms_of(draft.schedule)

    def put(self, plans: Mapping[str, Plan], *, from_once: bool = False) -> int:
        """Create or replace schedules, and return how many changed."""
        rules = edits.ONE_SHOT_RULES if from_once else self.rules()
        done = self._already_run(plans, from_once)
        return sum(in_parallel(partial(self._put_batch, plans, rules, from_once, done), list(plans)))

    def _already_run(self, plans: Mapping[str, Plan], from_once: bool) -> set[str]:
        """The keys of one-shots whose very tick has run before, which left no record."""
        may_have_run = ((key, plan) for key, plan in plans.items() if not (plan.counted or plan.has_new_key))
        timed = {key: plan.at for key, plan in may_have_run if plan.at is not None}
        now = self.namespace.now() if timed else 0
        past = {key: at for key, at in timed.items() if at <= now}
        return one_shots.already_run(self.namespace, self.job, past, from_once=from_once) if past else set()

    def _put_batch(
        self, plans: Mapping[str, Plan], rules: Rules, from_once: bool, done: Container[str], keys: Sequence[str]
    ) -> int:
        created: dict[int, Change] = {}
        unchecked: set[str] = set()

        def rewrite(key: str, record: Record | None, now: int) -> Change | None:
            plan = plans[key]
            # Without `spread`, new records with one plan differ only in their keys. Copying makes bulk 1.5x as fast.
            is_new = record is None and key not in done and key not in (self.seen or ())
            if is_new and (alike := created.get(id(plan))) is not None:
                return Change(self.job, key, ABSENT, alike.body, alike.lane, alike.due_at)

            def put(draft: Draft, now: int) -> bool:
                return self._is_as_seen(draft) and edits.put(
                    draft, plan, rules, now, from_once=from_once, has_run=lambda tick: key in done
                )

            change = edited(self.job, key, put, record, now)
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
        return sum(in_parallel(partial(self._unschedule_batch, self.rules()), keys))

    def _unschedule_batch(self, rules: Rules, keys: Sequence[str]) -> int:
        were_over: set[RecordId] = set()

        def unschedule(draft: Draft, now: int) -> bool:
            if not self._is_as_seen(draft):
                return False
            may_have_others = draft.may_have_others
            if not edits.is_scheduled(draft.schedule) and draft.schedule.failure is None:
                were_over.add(draft.record_id)
            changed = edits.unschedule(draft, now, rules)
            # The other records go before the schedule is written, so a call that is cut short leaves none behind.
            # If the schedule creates one more meanwhile, its write fails and this runs again.
            if may_have_others:
                self._unschedule_others(draft.key)
            return changed

        removed = self.namespace.rewrite({(self.job, key): partial(self._remove, key, unschedule) for key in keys})
        return len(removed - were_over)

    def _unschedule_others(self, key: str) -> None:
        records = list(self.namespace.scan(self.job, prefix=codec.others_prefix(key)))
        others = {(self.job, each.key): each for each in records if not isinstance(readable_body(each), Letter)}
        if len(others) < len(records):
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
        for record in self.namespace.scan(self.job):
            if (key := codec.schedule_key(record.key)) not in kept and not edits.only_remembers(readable_body(record)):
                keys.append(key)
        return [
            key for key in dict.fromkeys(keys) if key and key not in kept and (self.seen is None or key in self.seen)
        ]

    def edit(self, key: str, edit: Edit) -> bool:
        """Edit a schedule. The one declared in code counts as stored even before any worker has started."""

        def declare_and_edit(draft: Draft, now: int) -> object:
            if draft.version == ABSENT:
                draft.schedule.tz = self.tz
                if self.declared is not None and not key:
                    edits.declare(draft, self.declared.timetable, self.declared.rules, now)
            return edit(draft, now)

        return self.namespace.edit(self.job, key, declare_and_edit)

    def rescheduling(self, timetable: Timetable | None) -> Edit:
        if (parent := self.parent()) is not None:
            raise InvalidValue(f"Job {self.job!r} has no timetable of its own. Reschedule {parent!r}.")
        rules, has_run = self.rules(), partial(one_shots.has_run, self.namespace)
        return lambda draft, now: edits.reschedule(draft, timetable, rules, now, has_run)

    def edit_with_ticks(self, key: str, edit: Edit) -> bool:
        """Edit a schedule, and then those of its ticks that have records of their own."""
        changed = self.edit(key, edit)
        self._edit_own_ticks(self.job, key, edit)
        return changed

    def _edit_own_ticks(self, job: str, key: str, edit: Edit) -> None:
        for own in list(self.namespace.scan(job, prefix=codec.others_prefix(key), after=codec.before_own_ticks(key))):
            with suppress(NotFound):  # it has just ended
                self.namespace.edit(job, own.key, lambda draft, now: draft.body.has_work and edit(draft, now))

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

    def cancel_backfill(self, key: str, start: int, end: int) -> int:
        """Drop a backfill's ticks that wait at this job and at each step after it, and return how many."""
        counts, rules, chains = dict[RecordId, int](), self.rules(), steps.stored_chains(self.namespace)
        parents = chains.parents

        def is_cancelled(job: str, attempt: Attempt) -> bool:
            # A deploy may have moved the step since, so the tick's own route says where it came from.
            is_from_here = job == self.job or self.job in Chains(dict(attempt.route) or parents).before(job)
            return start <= attempt.tick <= end and backfills.can_be_cancelled(attempt) and is_from_here

        def cancel(draft: Draft, now: int) -> int:
            count = edits.cancel_waiting(draft, partial(is_cancelled, draft.job), now)
            if draft.record_id == (self.job, key):
                count += backfills.drop_backfills(draft, start, end, "cancelled", rules, now)
            counts[draft.record_id] = count
            return count

        in_letters, log = 0, partial(_log_dropped, "cancelled")
        for job in (self.job, *sorted(parents.keys() - {self.job}, key=lambda step: len(chains.before(step)))):
            in_letters += steps.drop_letters(self.namespace, job, key, partial(is_cancelled, job), log)
            self.namespace.edit(job, key, cancel)
            self._edit_own_ticks(job, key, cancel)
        return in_letters + sum(counts.values())

    def backfill(
        self, key: str, start: int | Period, end: int | Period, *, rerun: bool, dry_run: bool
    ) -> list[datetime]:
        queued: list[datetime] = []
        job_pauses, rules = pauses.of_job(self.namespace.control()[0], self.job), self.rules()

        def backfill(draft: Draft, now: int) -> bool:
            schedule, draft.job_pauses = draft.schedule, job_pauses
            if not schedule.timetable and (parent := self.parent()) is not None:
                raise InvalidValue(f"Job {self.job!r} has no ticks of its own. Backfill {parent!r}, with rerun=True.")
            if not schedule.timetable:  # one that has ended still has its past ticks
                edits.require_schedule(draft)
            first, last = backfills.time_range(draft, start, end)
            if first == NEVER:  # the timetable ends before that period
                return False
            # Read between the record's read and its write, so that a tick that succeeds meanwhile is seen.
            overlapping, unresolved = self._in_other_records(draft)
            unresolved += [schedule.failure] if schedule.failure else []
            succeeded = None if rerun else self._succeeded(draft, first, rules)
            known = backfills.Known(succeeded, unresolved, overlapping)
            pending, failed = pending_spans(schedule, now), {each.tick for each in unresolved}
            ticks = backfills.backfill(draft, first, last, known, rules, now)
            unknown = (tick for tick in ticks if tick not in failed and not backfills.within(pending, tick))
            if not rerun and (oldest := next(unknown, None)) is not None:
                self._require_history(draft, oldest, rules)
            queued[:] = (from_ms(tick, zone(schedule.tz)) for tick in ticks)
            return bool(ticks) and not dry_run

        self.edit(key, backfill)
        return queued

    def _registration(self) -> Registration | None:
        return directory.registrations(self.namespace, [self.job]).get(self.job)

    def rules(self) -> Rules:
        own = self.declared.rules if self.declared is not None else None
        return edits.rules_for_edit(own, directory.rules_of(self.namespace, [self.job]).get(self.job))

    def parent(self) -> str | None:
        """The job that this one runs after."""
        if self.declared is not None:
            return self.declared.after
        return registration.declaration.after if (registration := self._registration()) else None

    def _in_other_records(self, draft: Draft) -> tuple[list[Attempt], list[Failure]]:
        """The attempts and the failures that a key has outside its schedule, each with its own zone."""
        attempts, unresolved = list[Attempt](), list[Failure]()
        prefix = codec.others_prefix(draft.key)
        stored = self.namespace.scan(self.job, prefix=prefix) if draft.schedule.has_other_records else ()
        spawned = (Record(each.job, each.key, ABSENT, each.lane, each.due_at, each.body or "") for each in draft.spawn)
        for body in map(readable_body, (*stored, *spawned)):
            if isinstance(body, OwnTick):
                attempts += (replace(each, tz=each.tz or body.tz) for each in (body.running, *body.queue) if each)
            elif isinstance(body, Report | EarlierFailure) and body.failure is not None:
                unresolved.append(replace(body.failure, tz=body.failure.tz or body.tz))
        return attempts, unresolved

    def _succeeded(self, draft: Draft, first: int, rules: Rules) -> set[str | int]:
        """The time and the purpose of each success that may stand for a tick from `first` on."""
        timetable, found = from_spec(draft.schedule.timetable), set[str | int]()
        since = periods.earliest_run_for(timetable, rules, first)
        query = HistoryQuery(job=self.job, key=draft.key, statuses=["succeeded"], since=since, limit=2000)
        for row in reads.rows(self.namespace, query):
            if (entry := read_entry(row)).origin != "trigger":
                found |= {row.tick, *periods.purposes_of_row(timetable, rules, row.tick, entry)}
        return found

    def _require_history(self, draft: Draft, tick: int, rules: Rules) -> None:
        asked = min(tick, periods.period_begins(from_spec(draft.schedule.timetable), rules, tick))
        if asked <= (pruned := tallies.pruned_through(self.namespace, self.job, draft.key, asked)):
            raise InvalidValue(
                f"The history of job {self.job!r} is pruned up to {iso(pruned)}, so it cannot tell whether the tick "
                f"at {iso(tick)} succeeded. Start after that, or pass rerun=True."
            )


def _log_dropped(reason: SkipReason, draft: Draft, attempt: Attempt, now: int) -> None:
    draft.log_dropped(attempt, reason, now)
