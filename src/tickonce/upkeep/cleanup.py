"""The built-in `tickonce:cleanup` job, which keeps the store's size bounded."""

from functools import partial
from typing import Final

from msgspec import json

from tickonce.cluster import audit, directory, limits, reads, steps, tallies
from tickonce.cluster.live import sweep
from tickonce.cluster.namespace import Namespace, erase
from tickonce.cluster.schedules import Schedules
from tickonce.cluster.status import FINISHED, latest_rows
from tickonce.errors import Cancelled
from tickonce.policy import deploys
from tickonce.policy.codec import schedule_key
from tickonce.policy.deploys import HEARTBEATS, MANIFESTS, TALLIES
from tickonce.policy.draft import readable_body
from tickonce.policy.formats import Registration, StoredRetention, Tally
from tickonce.policy.names import is_built_in
from tickonce.policy.polling import cleanup_interval
from tickonce.policy.records import Letter, Schedule
from tickonce.policy.retention import bounds_of
from tickonce.policy.steps import ABANDONED_AFTER
from tickonce.proof import stats
from tickonce.registry.definitions import Definition
from tickonce.registry.handlers import Handler
from tickonce.registry.settings import Settings
from tickonce.run import Run
from tickonce.stores.contract import NEVER
from tickonce.timetables import every
from tickonce.upkeep.holidays import follow_holidays
from tickonce.upkeep.old_pauses import forget_old_pauses
from tickonce.upkeep.pruning import Pruner
from tickonce.values.times import to_ms

NAME: Final = "tickonce:cleanup"
FORGET_WORKERS_AFTER: Final = 600_000

_BUILT_IN: Final = StoredRetention(100, 100)


def cleanup_job(namespace: Namespace, settings: Settings) -> Definition:
    ages = (settings.retention.success_age, settings.retention.failure_age)
    period = max(
        1000, min(ms for ms in (cleanup_interval(settings.poll), settings.auto_clear, *ages) if ms is not None)
    )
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
            steps.set_parents(namespace, {job: None})
            directory.purge(namespace, job)
    for job in steps.stored_chains(namespace).parents.keys() & registrations.keys():
        since = registrations[job].dormant_since
        if since is not None and since + ABANDONED_AFTER <= now and deploys.is_dormant(job, registrations[job], live):
            _drop_waiting_steps(namespace, job)
    with_runs = {leased.run.worker for leased in reads.leased_runs(namespace)}  # a takeover keeps those runs' output
    sweep(namespace, with_runs | directory.heartbeats(namespace).keys())
    audit.prune(namespace)
    limits.sweep(namespace)
    try:
        _prune_history(namespace, settings, run, registrations, now)
        forget_old_pauses(namespace, run)
        follow_holidays(namespace, run, NAME, reads.scheduled_jobs(wakes))
    except Cancelled:
        if not run.stopping:
            raise


def _drop_waiting_steps(namespace: Namespace, job: str) -> None:
    """The step stays in its chain, so each later tick is on record too, and it goes on if it is deployed again."""
    keys = {
        schedule_key(record.key)
        for record in namespace.scan(job)
        if isinstance(body := readable_body(record), Letter) or (isinstance(body, Schedule) and body.steps is not None)
    }
    Schedules(namespace, job, None, "UTC").unschedule(list(keys))


def _prune_history(
    namespace: Namespace, settings: Settings, run: Run, registrations: dict[str, Registration], now: int
) -> None:
    stored = {record.key: directory.readable(record, Tally) for record in namespace.scan(TALLIES)}
    tally_of = {job: stored.get(job) or Tally() for job in registrations}
    before = {job: json.encode(tally) for job, tally in tally_of.items()}
    pruners = []
    newest_at: dict[str, int] = {}
    for status in sorted(FINISHED, key=lambda status: status == "succeeded"):  # the order in which they give way
        for newest in latest_rows(namespace, list(registrations), [status], 1):
            job, tally = newest.job, tally_of[newest.job]
            newest_at[job] = max(newest.at, newest_at.get(job, 0))
            kept = _BUILT_IN if is_built_in(job) else registrations[job].declaration.retention or settings.retention
            if tally.kept != kept:
                tally.kept, tally.series = kept, {}
            pruners.append(pruner := Pruner(namespace, run, job, status, bounds_of(kept, status), tally, now))
            counted = tally.series[status].counted_through if status in tally.series else 0
            if newest.at > counted or pruner.bounds.age is not None:
                pruner.prune(newest.at)
    for routine in (False, True):
        while namespace.ask_if_full() and sum(
            each.shed() for each in pruners if (each.status == "succeeded") == routine
        ):
            pass
    tallies.save(namespace, {job: tally for job, tally in tally_of.items() if json.encode(tally) != before[job]})
    stats.keep_up(namespace, newest_at, to_ms(run.last_success_at, "time") if run.last_success_at else now)
