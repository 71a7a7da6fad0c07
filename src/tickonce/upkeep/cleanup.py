"""The built-in `tickonce:cleanup` job, which keeps the store's size bounded."""

from functools import partial
from typing import Final

from msgspec.structs import replace

from tickonce.cluster import directory, reads
from tickonce.cluster.namespace import BATCH_RECORDS, Namespace, erase, note
from tickonce.cluster.status import FINISHED, latest_rows
from tickonce.policy import deploys
from tickonce.policy.deploys import HEARTBEATS, MANIFESTS, REGISTRATIONS
from tickonce.policy.formats import Registration
from tickonce.policy.names import is_built_in
from tickonce.registry.definitions import Definition
from tickonce.registry.handlers import Handler
from tickonce.registry.settings import Retention, Settings, kept_of
from tickonce.run import Run
from tickonce.stores.contract import NEVER, Change, Pruned, Record
from tickonce.timetables import every

NAME: Final = "tickonce:cleanup"
FORGET_WORKERS_AFTER: Final = 600_000
LATE_COMMITS: Final = 600_000
"""A row may be committed this long after its time and still be noticed as new."""

_BUILT_IN_RETENTION: Final = Retention(successes=100, failures=100)


def cleanup_job(namespace: Namespace, settings: Settings) -> Definition:
    ages = (kept_of(settings.retention, status)[1] for status in ("succeeded", "failed"))
    period = max(1000, min(60_000, *(ms for ms in (60_000, settings.auto_clear, *ages) if ms is not None)))
    return Definition(
        name=NAME,
        handler=Handler(partial(clean_up, namespace, settings), NAME),
        pool="built_in",
        timetable=every(period / 1000, tz="UTC"),
        description="Prunes history, and forgets dead workers and long-dormant jobs.",
    )


def clean_up(namespace: Namespace, settings: Settings, run: Run) -> None:
    now = namespace.now()
    registrations = directory.registrations(namespace)
    beats = directory.heartbeats(namespace)
    dead = [key for key, beat in beats.items() if beat.expires_at < now - FORGET_WORKERS_AFTER]
    namespace.rewrite({(job, worker): erase for worker in dead for job in (HEARTBEATS, MANIFESTS)})
    live = directory.manifests(namespace, {key: beat for key, beat in beats.items() if beat.expires_at > now}).values()
    wakes = namespace.lanes().wakes
    directory.mark_dormant(namespace, dict.fromkeys(reads.scheduled_jobs(wakes)) | registrations, live)
    working = reads.scheduled_jobs(lane for lane, wake in wakes.items() if wake < NEVER)
    for job, registration in registrations.items():
        forgotten = deploys.is_forgotten(job, registration, settings.auto_clear, now, has_work=job in working)
        if forgotten and deploys.is_dormant(job, registration, live):
            directory.purge(namespace, job)
    # Only a job with new rows can have outgrown its count, unless the limits have changed.
    limits = repr(settings.retention)
    last_pass = run.state or {}
    since = last_pass["at"] - LATE_COMMITS if last_pass.get("limits") == limits else 0
    for status in FINISHED:
        for newest in latest_rows(namespace, list(registrations), [status], 1):
            keep, age = kept_of(_BUILT_IN_RETENTION if is_built_in(newest.job) else settings.retention, status)
            if newest.at >= since or age is not None:
                _prune(namespace, run, newest.job, status, keep, 0 if age is None else now - age)
            if run.stopping:
                return
    run.save({"at": now, "limits": limits})


def _prune(namespace: Namespace, run: Run, job: str, status: str, keep: int, before: int) -> None:
    def note_pruned(pruned: Pruned, record: Record | None, now: int) -> Change | None:
        registration = directory.readable(record, Registration)
        if registration is None or registration.pruned_through >= pruned.newest:
            return None
        return note((REGISTRATIONS, job), record, replace(registration, pruned_through=pruned.newest))

    while not run.stopping:
        run.check()
        pruned = namespace.ask(namespace.store.prune, job, status, keep=keep, before=before, limit=BATCH_RECORDS)
        if pruned.count and status == "succeeded":
            namespace.rewrite({(REGISTRATIONS, job): partial(note_pruned, pruned)})
        if pruned.count < BATCH_RECORDS:
            return
