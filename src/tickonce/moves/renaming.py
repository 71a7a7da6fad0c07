"""Giving a job another name. Each step can be taken again, so a rename that was cut short goes on."""

from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from functools import partial
from hashlib import sha256
from typing import Final

from msgspec import json
from msgspec.structs import replace

from tickonce.cluster import directory, one_shots, reads, steps
from tickonce.cluster.audit import FOUND_NOTHING, Audited
from tickonce.cluster.namespace import Namespace, editing, erase, in_parallel, overwrite
from tickonce.cluster.schedules import Schedules
from tickonce.cluster.status import may_still_run
from tickonce.errors import InvalidValue, UnreadableRecord
from tickonce.moves.carrying import (
    Advance,
    Place,
    add_pauses,
    batches,
    is_only_declared,
    refuse_live_workers,
    without_lease,
)
from tickonce.policy import edits, pauses
from tickonce.policy.codec import schedule_key
from tickonce.policy.deploys import AUDIT, PROOF, REGISTRATIONS, TALLIES, TRACEBACKS
from tickonce.policy.draft import Draft, decode, readable_body
from tickonce.policy.formats import AuditBody, Control, Registration
from tickonce.policy.names import SEPARATOR, Tick, is_built_in, parse_lane
from tickonce.policy.pauses import is_paused
from tickonce.policy.records import Letter, Schedule
from tickonce.policy.starts import open_record
from tickonce.proof import losses, stats
from tickonce.stores.contract import ABSENT, Change, HistoryQuery, Record, RecordId

CLOCKS_DIFFER_BY: Final = 100
"""Each process estimates the store's time, so an entry may be dated this many milliseconds before an earlier event."""


class Rename:
    def __init__(self, namespace: Namespace, old: str, new: str, *, new_ids: bool = False) -> None:
        """`new_ids` allows a tick that has had an attempt to have its next under the new name."""
        if old == new or is_built_in(old) or is_built_in(new):
            raise InvalidValue(f"{old!r} cannot become {new!r}. Give two different names of the app's own jobs.")
        self._namespace, self._old, self._new, self._new_ids = namespace, old, new, new_ids
        self._place = Place(namespace, sha256(f"{old}{SEPARATOR}{new}".encode()).hexdigest()[:32])
        self.is_resumed = self._place.is_resumed

    def carry_out(self, advance: Advance) -> None:
        namespace, old, new, place = self._namespace, self._old, self._new, self._place
        self._check()
        is_queued_twice = not self.is_resumed and self._is_queued_twice()
        self._check_keys(is_queued_twice)
        for records in batches(namespace.scan(new)) if is_queued_twice else ():
            namespace.rewrite({(new, each.key): erase for each in records if _only_follows(each)})
        if not self.is_resumed:
            place.bookmark.began_at = namespace.now(ask=True)
            if pause := pauses.current(namespace.control()[0].jobs.get(new, ())):
                self._unschedule_those_that_left(old, pause.since)
            # The rows that are copied must lie before the time from which the new name counts.
            stats.count_through(namespace, new, stats.count_through(namespace, old, namespace.now(ask=True)))
        place.save()
        self._copy_bookkeeping()  # first, so that a worker with the new name finds the pause before any schedule
        self._rename_in_routes()
        # Before any tick moves, or one that succeeded under the new name would look for its steps under the old.
        parents = self._parents
        moved = {new if job == old else job: new if parent == old else parent for job, parent in parents.items()}
        steps.set_parents(namespace, {**moved, old: None})
        for rows in batches(reads.rows(namespace, HistoryQuery(job=old, before=place.bookmark.before, limit=200))):
            place.bookmark.before = rows[-1].at, rows[-1].seq
            place.save([replace(row, job=new) for row in rows])
            advance(len(rows))
        while any(namespace.scan(old, batch=1)):  # again for those that were edited meanwhile
            for records in batches(namespace.scan(old), 6000):
                advance(sum(in_parallel(self._move, records)))
        self._unschedule_those_that_left(new, place.bookmark.began_at)
        directory.purge(namespace, old)
        for job, detail in ((old, f"to {new}"), (new, f"from {old}")):
            Audited(namespace, "rename", job, None, detail).write_now()
        place.forget()

    def _check(self) -> None:
        namespace, old = self._namespace, self._old
        refuse_live_workers(namespace, [old], "Stop it, or deploy the new name first.")
        for leased in reads.leased_runs(namespace, old):
            if leased.run.status == "running":
                raise InvalidValue(f"Run {leased.run.id} still has its lease. Wait for it. Nothing was changed.")
        if (parent := self._parents.get(old)) is not None and may_still_run(namespace, parent):
            raise InvalidValue(
                f"Job {old!r} runs after {parent!r}, whose next success could be lost in the move. "
                f"Run `tickonce pause {parent} --wait` first. Nothing was changed."
            )
        if not (self._new_ids or self.is_resumed) and (begun := sorted(self._unfinished_ticks())):
            raise InvalidValue(
                f"Job {old!r} has {len(begun):,} tick(s) that began and did not succeed, such as {begun[0].id}. "
                "A run id has the job's name in it, so another attempt would not be known as a repeat. Retry them "
                "under the old name, or dismiss them. If run ids are not your idempotency keys, pass --new-ids. "
                "Nothing was changed."
            )

    def _unfinished_ticks(self) -> set[Tick]:
        """Those that have failed, were cut off, or wait for another attempt."""
        ticks: set[Tick] = set()
        for record in self._namespace.scan(self._old):
            with suppress(UnreadableRecord):
                body = (draft := open_record(record)).body
                again = (attempt for attempt in body.queue if attempt.number > 1)
                ticks.update(draft.tick_of(each) for each in (body.failure, body.running, *again) if each is not None)
        return ticks

    def _unschedule_those_that_left(self, job: str, since: int) -> None:
        """Since the deploy, the app has unscheduled keys under the new name, and not found those of the old."""
        query = HistoryQuery(job=AUDIT, key=self._new, statuses=["remove"], since=since - CLOCKS_DIFFER_BY, limit=200)
        left_at: dict[str, int] = {}
        for row in reads.rows(self._namespace, query):
            entry = json.decode(row.body, type=AuditBody)
            if entry.detail == FOUND_NOTHING and entry.key is not None:
                left_at.setdefault(entry.key, row.at)
        if job == self._new:  # a key that has been scheduled here since then has come back
            for (_, key), record in self._namespace.read([(job, key) for key in left_at]).items():
                if isinstance(body := readable_body(record), Schedule) and body.anchor >= left_at[key]:
                    del left_at[key]
        Schedules(self._namespace, job, None, "UTC").unschedule(sorted(left_at))

    @property
    def _parents(self) -> Mapping[str, str]:
        return steps.stored_chains(self._namespace).parents

    def _is_queued_twice(self) -> bool:
        """Whether a parent's successes since the deploy wait under both names. Refuses what may be another job."""
        namespace, old, new = self._namespace, self._old, self._new
        if next(reads.rows(namespace, HistoryQuery(job=new, limit=1)), None) is not None:
            if not is_paused(pauses.of_job(namespace.control()[0], new)):
                raise InvalidValue(
                    f"Job {new!r} has a history of its own, so it may be another job. To merge {old!r} into it, "
                    f"run `tickonce pause {new}` first. Nothing was changed."
                )
            return False
        return (parent := self._parents.get(old)) is not None and parent == self._parents.get(new)

    def _check_keys(self, is_queued_twice: bool) -> None:
        namespace, old = self._namespace, self._old
        for records in batches(namespace.scan(self._new)):
            kept = {(each.job, each.key): each for each in records if not (is_queued_twice and _only_follows(each))}
            self._refuse_clashes(namespace.read([(old, key) for _, key in kept]).values(), kept)

    def _refuse_clashes(self, records: Iterable[Record], taken: Mapping[RecordId, Record]) -> None:
        for record in records:
            other = taken.get((self._new, record.key))
            if other is None or other.body == record.body:
                continue
            if not (is_only_declared(other) or _has_left(other)):
                raise InvalidValue(
                    f"Jobs {self._old!r} and {self._new!r} both have a schedule with key {schedule_key(record.key)!r}, "
                    f"or remember one. Unschedule it in {self._new!r}, rename, and then schedule it again. "
                    f"If {self._new!r} is declared in code, pause it before it is deployed."
                )

    def _rename_in_routes(self) -> None:
        """A step's tick keeps the route that it began with, which may name the job."""

        def renamed(job: str) -> str:
            return self._new if job == self._old else job

        def rename(draft: Draft, now: int) -> bool:
            attempts = filter(None, (draft.body.running, *edits.waiting_in(draft.body)))
            naming_it = [each for each in attempts if any(self._old in pair for pair in each.route)]
            for attempt in naming_it:
                # Since the deploy a route may have both names. The old one's place is that with which the tick began.
                route = sorted(attempt.route, key=lambda pair: pair[0] == self._old)
                attempt.route = tuple({renamed(step): renamed(parent) for step, parent in route}.items())
            return bool(naming_it)

        for job in self._parents:
            for records in batches(each for each in self._namespace.scan(job) if readable_body(each) is not None):
                known = {(job, each.key): each for each in records}
                self._namespace.rewrite({id_: editing(*id_, rename) for id_ in known}, known)

    def _copy_bookkeeping(self) -> None:
        namespace, old, new = self._namespace, self._old, self._new
        namespace.edit_control(
            lambda control, now: old in control.jobs and add_pauses(control, Control(jobs={new: control.jobs[old]}))
        )
        stats.copy(namespace, old, new)
        losses.record(namespace, new, losses.read(namespace, old))
        own = [*namespace.read([(TALLIES, old)]).values(), *namespace.scan(TRACEBACKS, prefix=old + SEPARATOR)]
        own += namespace.scan(PROOF, prefix=one_shots.prefix_of(old), batch=20)
        namespace.commit([replace(without_lease(each, 0), key=new + each.key.removeprefix(old)) for each in own])
        if (registration := directory.registrations(namespace, [old]).get(old)) is not None:
            namespace.rewrite({(REGISTRATIONS, new): partial(self._register, registration)})

    def _register(self, old: Registration, record: Record | None, now: int) -> Change:
        own = directory.readable(record, Registration) or replace(old, dormant_since=None)
        through = max(own.pruned_through, old.pruned_through)
        return overwrite((REGISTRATIONS, self._new), record, replace(own, pruned_through=through))

    def _move(self, records: Sequence[Record]) -> int:
        """Each record is deleted in the same step that makes its copy."""
        namespace, now = self._namespace, self._namespace.now()
        taken = namespace.read([(self._new, record.key) for record in records])
        self._refuse_clashes(records, taken)
        changes = []
        for record in records:
            copy = without_lease(record, now)
            created = [self._renamed(each) for each in (copy, *copy.spawn) if each.body is not None]
            rows = [replace(row, job=self._new) for row in copy.rows]
            changes.append(Change(self._old, record.key, record.version, None, release=True, rows=rows, spawn=created))
        if taken:  # a live worker may declare it again at any moment, so it is written over and not deleted first
            kept = [change.spawn[0] for change in changes if change.spawn and (self._new, change.key) in taken]
            over = [replace(each, expect=taken[each.job, each.key].version) for each in kept]
            if namespace.commit(over):
                return 0
        return len(changes) - len(namespace.commit(changes))

    def _renamed(self, change: Change) -> Change:
        return Change(
            self._new, change.key, ABSENT, change.body, self._new + change.lane.removeprefix(self._old), change.due_at
        )


def _has_left(record: Record) -> bool:
    """Whether it only remembers the last period of a key that was unscheduled."""
    return parse_lane(record.lane).only_remembers and edits.only_remembers(readable_body(record))


def _only_follows(record: Record) -> bool:
    body = decode(record).body
    if record.lease_until or not isinstance(body, Schedule):
        return isinstance(body, Letter)
    return body.steps is not None and body.next is None and not body.queue
