"""Keeping the store up to date with this worker: its heartbeat, and the jobs that its code declares."""

import os
import socket
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import Final

from tickonce.cluster import audit, directory, reads, steps, tallies
from tickonce.cluster.namespace import Namespace, Rewrite, editing, erase, isolating, overwrite
from tickonce.errors import UnreadableRecord
from tickonce.policy import deploys, edits, polling
from tickonce.policy.deploys import HEARTBEATS, MANIFESTS, REGISTRATIONS
from tickonce.policy.draft import Draft
from tickonce.policy.formats import AuditBody, Fault, Heartbeat, Manifest, Registration
from tickonce.policy.names import Tick, is_built_in
from tickonce.registry.definitions import Definition, Registry
from tickonce.registry.settings import Settings
from tickonce.stores.contract import CONTROL, Change, Record, RecordId
from tickonce.stores.support import in_batches
from tickonce.version import VERSION
from tickonce.worker.health import Health
from tickonce.worker.reporter import Reporter

JOBS_PER_BEAT: Final = 500
"""With nothing to suggest a change, each heartbeat checks this many declared jobs against the store, in turn."""

INSPECT_EVERY: Final = 300
REMOVAL_NOTICED_WITHIN: Final = 3_600_000


@dataclass
class Registrar:
    """Called from one thread only."""

    namespace: Namespace
    registry: Registry
    settings: Settings
    reporter: Reporter
    health: Health

    def __post_init__(self) -> None:
        self._id = self.reporter.worker_id
        self.is_superseded = False
        """The scheduler was started again, under the same id, while this worker's last threads finish."""
        self._started_at = 0
        self._declared: dict[str, tuple[Definition, Registration]] = {}
        self._unannounced: set[str] = set()
        self._manifest = Manifest({})
        self._digest = ""
        self._live: dict[str, Manifest] = {}
        self._next_job = 0
        self._warnings: list[str] = []
        self._inspected_at = 0.0
        self.fleet_size = 1

    @property
    def interval(self) -> float:
        return polling.beat_interval(self.settings.lease, self.settings.poll) / 1000

    def beat(self, stopping: bool = False, lingering: tuple[str, ...] = (), faults: tuple[Fault, ...] = ()) -> None:
        if self.is_superseded:
            return
        self._take_in_new_jobs()
        namespace = self.namespace
        stored = {record.key: record for record in namespace.scan(HEARTBEATS)}
        own = directory.readable(stored.get(self._id), Heartbeat)
        if own is None or own.manifest != self._digest:
            self._write_manifest()  # first, so that nobody sees a worker that seems to have no jobs
        self._write_heartbeat(stored.get(self._id), stopping, self.health.faults + faults, lingering)
        now = namespace.now()
        others = {key: directory.readable(record, Heartbeat) for key, record in stored.items() if key != self._id}
        beats = {key: beat for key, beat in others.items() if beat is not None and beat.expires_at > now}
        own_manifest = {self._digest: self._manifest}
        live = directory.manifests(namespace, beats, self._live | own_manifest) | own_manifest
        self.fleet_size = len(beats) + 1
        came_or_went = [live.get(digest) or self._live[digest] for digest in live.keys() ^ self._live.keys()]
        jobs = list(self._declared)
        # If this worker's own heartbeat is missing, the store has lost data, so every job is checked.
        if own is not None and self._live:
            first = self._next_job if self._next_job < len(jobs) else 0
            jobs, self._next_job = jobs[first : first + JOBS_PER_BEAT], first + JOBS_PER_BEAT
            mine = self._manifest.digests
            differing = {job for each in came_or_went for job, _ in each.digests.items() ^ mine.items() if job in mine}
            jobs = list(dict.fromkeys([*jobs, *self._unannounced, *differing]))
        for batch in in_batches(jobs):
            for part, answer in isolating(partial(self._declare, live=list(live.values())), batch):
                if isinstance(answer, Exception):
                    fault = Fault(f"the store refuses its job {part[0]!r}", (part[0],))
                    self.health.flag(part[0], fault, str(answer), lasts=2 * self.interval, is_grave=False)
        if came_or_went:
            # Timers may have left any number of names, so only the first beat reads them all.
            dropped = {job for each in came_or_went for job in each.digests.keys() - self._declared.keys()}
            known = directory.registrations(namespace, dropped if self._live else None)
            directory.mark_dormant(namespace, known, live.values())
        if own is None or not self._live or namespace.clock.monotonic() > self._inspected_at + INSPECT_EVERY:
            earlier, self._warnings = self._warnings, namespace.store.inspect()
            self._inspected_at = namespace.clock.monotonic()
            for warning in self._warnings:
                if warning not in earlier:
                    self.reporter.error(warning)
        self._live = live

    def leave(self) -> None:
        self.namespace.rewrite({(job, self._id): self._while_current(erase) for job in (HEARTBEATS, MANIFESTS)})

    def _while_current(self, rewrite: Rewrite) -> Rewrite:
        """Asked again after each lost race, so that a stopping worker never writes over its restarted self."""
        return lambda record, now: None if self.is_superseded else rewrite(record, now)

    def _take_in_new_jobs(self) -> None:
        jobs = list(self.registry.jobs.values())
        new = [job for job in jobs if self._declared.get(job.name, (None,))[0] is not job]
        if new or len(jobs) != len(self._declared) or not self._digest:
            self._declared |= {job.name: (job, job.registration()) for job in new}
            self._declared = {job.name: self._declared[job.name] for job in jobs}
            self._unannounced.intersection_update(self._declared)
            self._unannounced.update(job.name for job in new)
            excluded = frozenset(job.name for job in jobs if not self.registry.serves(job))
            self._manifest = Manifest(
                {name: registration.digest for name, (_, registration) in self._declared.items()}, excluded
            )
            self._digest = deploys.digest_of(self._manifest)

    def _write_manifest(self) -> None:
        own: RecordId = (MANIFESTS, self._id)
        self.namespace.rewrite({own: self._while_current(lambda record, _: overwrite(own, record, self._manifest))}, {})
        # If the store is emptied, this record's version changes, which workers notice at their next claim.
        self.namespace.rewrite({CONTROL: lambda record, now: None if record else overwrite(CONTROL, None, {})})

    def _write_heartbeat(
        self, stored: Record | None, stopping: bool, faults: tuple[Fault, ...], lingering: tuple[str, ...]
    ) -> None:
        own: RecordId = (HEARTBEATS, self._id)

        def heartbeat(record: Record | None, now: int) -> Change:
            self._started_at = self._started_at or now
            beat = Heartbeat(
                host=socket.gethostname(),
                pid=os.getpid(),
                release=VERSION,
                started_at=self._started_at,
                seen_at=now,
                expires_at=now + round(self.interval * 3000) + 1000,
                manifest=self._digest,
                concurrency=self.settings.concurrency,
                threads=self.settings.threads,
                paused=None in self.registry.paused,
                paused_jobs=self.registry.paused_jobs,
                stopping=stopping,
                processes=self.settings.processes,
                faults=faults,
                lingering=lingering,
                labels=self.registry.labels or (),
            )
            return overwrite(own, record, beat)

        self.namespace.rewrite({own: self._while_current(heartbeat)}, {own: stored})

    def _declare(self, jobs: Sequence[str], live: list[Manifest]) -> None:
        namespace = self.namespace
        records = namespace.read([id_ for job in jobs for id_ in ((REGISTRATIONS, job), (job, ""))])
        rewrites: dict[RecordId, Rewrite] = {}
        lost = []
        parents: dict[str, str | None] = {}
        for job in jobs:
            definition, mine = self._declared[job]
            starting = job in self._unannounced
            stored = directory.readable(records.get((REGISTRATIONS, job)), Registration)
            ruling = deploys.ruling_registration(job, stored, mine, live, starting=starting)
            if ruling is not stored:
                rewrites[REGISTRATIONS, job] = partial(_write_registration, job, mine, live, starting)
            record, is_rollback = records.get((job, "")), stored is not None and mine.digest in stored.replaced
            if ruling.digest == mine.digest and (definition.after or (stored and stored.declaration.after)):
                parents[job] = definition.after
            if ruling.digest == mine.digest and (record is not None or definition.timetable is not None):
                rewrites[job, ""] = partial(_write_declared, namespace, self._id, definition, is_rollback)
                if record is None and not starting and (stored is None or stored.digest == mine.digest):
                    lost.append(job)
        for cycle in steps.set_parents(namespace, parents) if parents else ():
            fault = Fault(f"its job {cycle[0]!r} would run in a cycle: {' after '.join(cycle)}", (cycle[0],))
            self.health.flag(cycle[0], fault, "Drop one `after`.", lasts=2 * self.interval, is_grave=False)
        changed = namespace.rewrite(rewrites, records)
        self._unannounced.difference_update(jobs)
        for job in jobs:
            self._declared[job][0].is_announced = True
        if lost := [job for job in lost if (job, "") in changed and not self._was_removed(job)]:
            self.reporter.error(
                f"The store had lost the declared schedule of {len(lost)} job(s), such as {lost[0]!r}. They are "
                "created again, but run-time schedules, pauses and history may be gone too.",
                job=lost[0] if len(lost) == 1 else None,
            )

    def _was_removed(self, job: str) -> bool:
        """Whether a job is missing because someone has called `remove()`, and not because the store lost it."""
        return audit.has_entry(self.namespace, "remove", job, since=self.namespace.now() - REMOVAL_NOTICED_WITHIN)


def _write_registration(
    job: str, mine: Registration, live: list[Manifest], starting: bool, record: Record | None, now: int
) -> Change | None:
    stored = directory.readable(record, Registration)
    ruling = deploys.ruling_registration(job, stored, mine, live, starting=starting)
    return None if ruling is stored else overwrite((REGISTRATIONS, job), record, ruling)


def _write_declared(
    namespace: Namespace, worker: str, job: Definition, is_rollback: bool, record: Record | None, now: int
) -> Change | None:
    def has_run(tick: Tick) -> bool:
        if reads.has_run(namespace, tick):
            return True
        return is_rollback and tick.at <= tallies.pruned_through(namespace, tick.job, tick.key, tick.at)

    def edit(draft: Draft, now: int) -> bool:
        was_declared = bool(draft.schedule.declared) and not is_built_in(job.name)
        changed = edits.declare(draft, job.timetable, job.rules, now, is_rollback=is_rollback, has_run=has_run)
        if changed and was_declared:
            declared = "no timetable" if job.timetable is None else f"{job.timetable!r:.2000}"
            entry = AuditBody(f"worker {worker}", "", f"the code now declares {declared}")
            draft.rows += (audit.as_row("reschedule", job.name, entry, now),)
        return changed

    declare = editing(job.name, "", edit)
    try:
        return declare(record, now)
    except UnreadableRecord:
        return None  # the worker that claims it will park and report it
