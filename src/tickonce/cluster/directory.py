"""The stored list of jobs and workers, which lets any process see them without their code."""

from collections.abc import Collection, Iterable, Mapping
from contextlib import suppress
from functools import partial
from typing import TypeVar

from msgspec.structs import replace

from tickonce.cluster.namespace import BATCH_RECORDS, Namespace, erase, overwrite, read_body
from tickonce.errors import UnreadableRecord
from tickonce.policy.deploys import HEARTBEATS, LIMITS, MANIFESTS, PROOF, REGISTRATIONS, TALLIES, TRACEBACKS, is_dormant
from tickonce.policy.formats import Declaration, Heartbeat, Manifest, Registration
from tickonce.policy.names import SEPARATOR
from tickonce.policy.rules import Rules
from tickonce.stores.contract import Change, Record

Body = TypeVar("Body")


def readable(record: Record | None, kind: type[Body]) -> Body | None:
    """A bookkeeping record's body. One that cannot be read counts as missing, and its owner writes it again."""
    with suppress(UnreadableRecord):
        return None if record is None else read_body(record, kind)
    return None


def _by_key(records: Iterable[Record], kind: type[Body]) -> dict[str, Body]:
    return {record.key: body for record in records if (body := readable(record, kind)) is not None}


def registrations(namespace: Namespace, jobs: Iterable[str] | None = None) -> dict[str, Registration]:
    if jobs is None:
        return _by_key(namespace.scan(REGISTRATIONS, batch=BATCH_RECORDS), Registration)
    return _by_key(namespace.read([(REGISTRATIONS, job) for job in jobs]).values(), Registration)


def heartbeats(namespace: Namespace) -> dict[str, Heartbeat]:
    """Every worker that has not shut down, the dead among them."""
    return _by_key(namespace.scan(HEARTBEATS), Heartbeat)


def live_heartbeats(namespace: Namespace) -> dict[str, Heartbeat]:
    now = namespace.now()
    return {worker: beat for worker, beat in heartbeats(namespace).items() if beat.expires_at > now}


def manifests(
    namespace: Namespace, beats: dict[str, Heartbeat], known: dict[str, Manifest] | None = None
) -> dict[str, Manifest]:
    """These workers' manifests by digest, reading only those that are not `known`."""
    known = known or {}
    found = {beat.manifest: known[beat.manifest] for beat in beats.values() if beat.manifest in known}
    owners = {beat.manifest: worker for worker, beat in beats.items() if beat.manifest not in known}
    stored = _by_key(namespace.read([(MANIFESTS, worker) for worker in owners.values()]).values(), Manifest)
    return found | {digest: stored[worker] for digest, worker in owners.items() if worker in stored}


def mark_dormant(namespace: Namespace, jobs: Mapping[str, Registration | None], live: Collection[Manifest]) -> None:
    """Note since when no worker has declared each of these jobs, even one that none ever did."""

    def mark(job: str, record: Record | None, now: int) -> Change | None:
        registration = readable(record, Registration) or Registration(Declaration(), "")
        return (
            overwrite((REGISTRATIONS, job), record, replace(registration, dormant_since=now))
            if registration.dormant_since is None
            else None
        )

    unmarked = (job for job, registration in jobs.items() if registration is None or registration.dormant_since is None)
    namespace.rewrite({(REGISTRATIONS, job): partial(mark, job) for job in unmarked if is_dormant(job, None, live)})


def purge(namespace: Namespace, job: str | None) -> None:
    """Delete a job with its schedules and history, or the whole namespace."""
    while namespace.ask(namespace.store.purge, job, BATCH_RECORDS):
        pass
    if job is not None:
        own = [
            (kind, each.key) for kind in (TRACEBACKS, PROOF) for each in namespace.scan(kind, prefix=job + SEPARATOR)
        ]
        namespace.rewrite(dict.fromkeys([*own, (TALLIES, job), (LIMITS, SEPARATOR + job), (REGISTRATIONS, job)], erase))
        namespace.edit_control(lambda control, now: control.jobs.pop(job, None) is not None)


def rules_of(namespace: Namespace, jobs: Iterable[str]) -> dict[str, Rules]:
    """The rules of those of these jobs that a worker has declared."""
    return {job: each.declaration.rules for job, each in registrations(namespace, jobs).items() if each.digest}


def alert_workers(namespace: Namespace) -> None:
    """On any edit of the control record, workers look for aborted runs and read the steps."""
    with suppress(UnreadableRecord):
        namespace.edit_control(lambda control, now: True)
