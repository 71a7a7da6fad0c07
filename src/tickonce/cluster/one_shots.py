"""Whether a one-shot at a past time has run before. It leaves no record, so only its row can tell.

A busy job's rows are pruned within minutes. So pruning keeps a digest of each one-shot that is under a week old.
"""

from collections.abc import Mapping
from hashlib import blake2b
from itertools import islice
from typing import Final

from tickonce.cluster import directory, reads, tallies
from tickonce.cluster.namespace import Namespace
from tickonce.errors import InvalidValue
from tickonce.policy.codec import read_entry
from tickonce.policy.deploys import PROOF
from tickonce.policy.names import SEPARATOR, Tick
from tickonce.stores.contract import HistoryQuery
from tickonce.values.times import DAY, HOUR, iso

REMEMBERED: Final = 7 * DAY


def digest_of(key: str, tick: int) -> str:
    return blake2b(f"{key}{SEPARATOR}{tick}".encode(), digest_size=8).hexdigest()


def prefix_of(job: str, tick: int | None = None) -> str:
    """What the keys of a job's records of digests start with, or of those for one tick's hour."""
    return f"{job}{SEPARATOR}one-shots{SEPARATOR}{'' if tick is None else f'{tick // HOUR:08}'}"


def has_run(namespace: Namespace, tick: Tick, *, from_once: bool = False) -> bool:
    return bool(already_run(namespace, tick.job, {tick.key: tick.at}, from_once=from_once))


def already_run(namespace: Namespace, job: str, past: Mapping[str, int], *, from_once: bool) -> set[str]:
    """The keys that have run at these times.

    A sync repeats its times for ever, so one that is too old to tell is taken to have run. `once` refuses it.
    """
    week_ago, forgotten = namespace.now() - REMEMBERED, set[str]()
    if not from_once and min(past.values()) <= week_ago:
        pruned = (
            registration.pruned_through if (registration := directory.registrations(namespace, [job]).get(job)) else 0
        )
        forgotten = {key for key, at in past.items() if 0 < min(pruned, week_ago) >= at}
    done = _with_rows(namespace, job, {key: at for key, at in past.items() if key not in forgotten})
    # The rows are read first, since pruning writes a digest before it deletes its row.
    others = {key: at for key, at in past.items() if key not in done and key not in forgotten}
    digests: set[str] = set()
    for prefix in {prefix_of(job, at) for at in others.values() if at > week_ago}:
        for record in namespace.scan(PROOF, prefix=prefix, batch=20):
            digests.update(directory.readable(record, list[str]) or ())
    for key, at in others.items():
        if digests and digest_of(key, at) in digests:
            done.add(key)
        elif from_once and at <= week_ago and 0 < tallies.pruned_through(namespace, job, key, at) >= at:
            raise InvalidValue(
                f"The history of job {job!r} is pruned past {iso(at)}, so it cannot tell whether key {key!r} has run "
                "at that time. To run it now in any case, leave out at=."
            )
    return done | forgotten


def _with_rows(namespace: Namespace, job: str, past: Mapping[str, int]) -> set[str]:
    """One pass over the job's rows answers for all keys, unless that is more work than a query for each."""
    if len(past) > 1:
        query, budget = HistoryQuery(job=job, since=min(past.values()), limit=200), 20 * len(past)
        if len(rows := list(islice(reads.rows(namespace, query), budget))) < budget:
            return {row.key for row in rows if past.get(row.key) == row.tick and read_entry(row).attempt}
    return {key for key, at in past.items() if reads.has_run(namespace, Tick(job, key, at, False))}
