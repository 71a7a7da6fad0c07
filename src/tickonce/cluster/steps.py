"""The record of which job each step follows, and reaching the ticks that wait in letters."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from functools import partial

from tickonce.cluster import directory
from tickonce.cluster.namespace import Namespace, erase, overwrite
from tickonce.errors import UnreadableRecord
from tickonce.policy import codec, edits, failures, steps
from tickonce.policy.deploys import STEPS
from tickonce.policy.draft import Draft, decode
from tickonce.policy.formats import Attempt
from tickonce.policy.records import Letter, Schedule
from tickonce.policy.steps import Chains
from tickonce.stores.contract import NEVER, Change, Record, RecordId
from tickonce.stores.support import in_batches


def stored_chains(namespace: Namespace) -> Chains:
    return Chains(_parents(namespace.get(STEPS)))


def _parents(record: Record | None) -> dict[str, str]:
    return directory.readable(record, dict[str, str]) or {}


def set_parents(namespace: Namespace, wanted: Mapping[str, str | None]) -> list[list[str]]:
    """Store which job each of these runs after, if any. Returns the cycles that it has refused."""
    cycles: list[list[str]] = []
    is_announced = True

    def write(record: Record | None, now: int) -> Change | None:
        nonlocal is_announced
        stored = _parents(record)
        cycles[:] = filter(None, (steps.cycle_through(job, {**stored, **wanted}) for job in wanted))
        merged = {**stored, **wanted, **{cycle[0]: None for cycle in cycles}}
        known = {job: parent for job, parent in merged.items() if parent is not None}
        is_announced = known == stored and (record is None or record.due_at == NEVER)
        return None if known == stored else overwrite(STEPS, record, known, due_at=now)

    namespace.rewrite({STEPS: write})
    if not is_announced:
        announce(namespace)
    return cycles


def announce(namespace: Namespace) -> None:
    """Have every worker read the steps before its next claim.

    Their record is due until this is done. If its writer dies first, the next poll of any worker finds it so.
    """
    record = namespace.get(STEPS)
    if record is not None and record.due_at < NEVER:
        directory.alert_workers(namespace)
        namespace.commit([Change(*STEPS, record.version, record.body, record.lane)])


def followed(namespace: Namespace, chains: Chains, ids: Sequence[RecordId]) -> dict[RecordId, Schedule]:
    """For each of these keys of steps, the schedule furthest up its chain from which ticks may still come."""
    records = namespace.read([(earlier, key) for job, key in ids for earlier in chains.before(job)])
    found = {}
    for job, key in ids:
        for record in filter(None, (records.get((earlier, key)) for earlier in chains.before(job))):
            try:
                schedule = decode(record).schedule
            except UnreadableRecord:  # a newer worker may be running it
                found[job, key] = Schedule()
                continue
            if schedule.timetable or edits.is_scheduled(schedule):
                found[job, key] = schedule
    return found


def expire(namespace: Namespace, chains: Chains, drafts: Sequence[Draft], now: int) -> None:
    """Apply `failures.expire` to claimed records whose time is up."""
    still_followed = followed(namespace, chains, [(draft.job, draft.key) for draft in drafts])
    own = [(draft.job, body.steps) for draft in drafts if isinstance(body := draft.body, Schedule) and body.steps]
    # A letter that outlasted the schedule which remembers it would be delivered again.
    namespace.rewrite({(job, key): erase for job, each in own for key in each.received})
    for _, each in own:
        each.received = ()
    for draft in drafts:
        failures.expire(draft, now, more_may_come=(draft.job, draft.key) in still_followed)


def in_letters(namespace: Namespace, job: str, key: str) -> Iterator[tuple[str, Attempt]]:
    """The key and the tick of each letter to a schedule, oldest first."""
    for record in namespace.scan(job, prefix=codec.letters_prefix(key)):
        with suppress(UnreadableRecord):
            if isinstance(letter := decode(record).body, Letter):
                yield record.key, letter.step


def drop_letters(
    namespace: Namespace,
    job: str,
    key: str,
    is_chosen: Callable[[Attempt], bool],
    log: Callable[[Draft, Attempt, int], None],
) -> int:
    """Drop some of the ticks that wait in letters, with a row for each, and return how many.

    The schedule receives each letter and discards its tick, so that a delivery at the same moment cannot also run it.
    """
    dropped: dict[str, Attempt] = {}

    def discard(letters: Mapping[str, Attempt], draft: Draft, now: int) -> bool:
        own = steps.steps_of(draft.schedule)
        existing = {key for _, key in namespace.read([(job, key) for key in {*letters, *own.received}])}
        dropped.clear()
        dropped.update((key, step) for key, step in letters.items() if key in existing and key not in own.received)
        own.received = (*(key for key in own.received if key in existing), *dropped)
        for step in dropped.values():
            log(draft, step, now)
        return bool(dropped)

    count = 0
    for batch in in_batches([each for each in in_letters(namespace, job, key) if is_chosen(each[1])]):
        namespace.edit(job, key, partial(discard, dict(batch)))
        namespace.rewrite({(job, letter): erase for letter, _ in batch})
        count += len(dropped)
    return count
