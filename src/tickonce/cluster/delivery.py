"""Carrying messages to the schedules that they are for.

A message is a record, written in one step with whatever caused it. To deliver it is to read its schedule, apply the
message, write the schedule and delete the message. A message that is left over wakes, and is delivered by whoever
claims it. So a crash between any two of those steps loses nothing.

Letters and reports may be applied twice without harm. Requests may not, so they need a store that can do both writes in
one step, which is why only SQL stores have an inbox.
"""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import partial
from itertools import islice
from typing import Final

from tickonce.cluster import audit, directory, one_shots
from tickonce.cluster.locks import AroundLocks
from tickonce.cluster.namespace import MAX_RACES, Namespace, lost_every_race, new_op, number_rows
from tickonce.errors import InvalidValue, UnreadableRecord
from tickonce.policy import codec, edits, failures, messages
from tickonce.policy.draft import Draft, decode, new_draft
from tickonce.policy.formats import Request
from tickonce.policy.names import lane_name
from tickonce.policy.records import Letter, Report, message_lane
from tickonce.policy.rules import Rules
from tickonce.policy.starts import open_record, unstarted
from tickonce.policy.steps import MOST_WAITING
from tickonce.stores.contract import ABSENT, NEVER, Change, Record, RecordId
from tickonce.stores.transactions import INBOX, TransactionalStore

LOCKED_WAIT: Final = 250
"""Milliseconds after which a message is tried again, if a run's `complete_in` had its schedule locked."""

FEW_SCHEDULES: Final = 3
"""The letters of more schedules than this are looked for in their lanes, with one call in place of one for each."""

_Mail = defaultdict[RecordId, dict[str, Draft]]
"""For each schedule, its messages by their keys."""


def deliver(namespace: Namespace, ids: Sequence[RecordId], rules: Mapping[str, Rules]) -> list[Change]:
    """Deliver these letters and reports, and return all that was written.

    An id may also be that of a schedule that needs its letters. `rules` has those of each report's job.
    """
    writer, written = AroundLocks(namespace), list[Change]()
    for _ in range(MAX_RACES):
        # The schedules are read first, so a message that is delivered and deleted meanwhile makes their writes fail.
        addresses = list(set(map(_address, ids)))
        records, now = namespace.read(addresses), namespace.now()
        targets = {id_: open_record(records[id_]) if id_ in records else new_draft(*id_) for id_ in addresses}
        mail = _collect(namespace, targets, ids)
        earlier = _earlier_failures(namespace, mail)
        for address, own in mail.items():
            job_rules = rules.get(address[0], Rules())
            messages.apply(targets[address], [own[key] for key in sorted(own)], earlier, job_rules, now)
        changes = [change for address in mail if _is_a_write(change := targets[address].change(now))]
        raced = writer.commit(changes)
        undone = raced.keys() | writer.locked
        written += (change for change in changes if (change.job, change.key) not in undone)
        handled = [each for address, own in mail.items() if address not in undone for each in own.values()]
        # A failure is written before its report is deleted, or a crash between the two would leave it as it was.
        namespace.commit([each.change(now) for id_, each in earlier.items() if _address(id_) not in undone])
        afterwards = [each.change(now) for each in handled]
        held_up = [each.record_id for address in mail.keys() & writer.locked for each in mail[address].values()]
        for record in namespace.read(held_up).values():
            afterwards.append(
                Change(record.job, record.key, record.version, record.body, record.lane, now + LOCKED_WAIT)
            )
        namespace.commit(afterwards)
        written += afterwards
        if not (ids := [id_ for id_ in ids if _address(id_) in raced]):
            return written
    raise lost_every_race(ids[0])


def _address(message: RecordId) -> RecordId:
    return message[0], codec.schedule_key(message[1])


def _is_a_write(change: Change) -> bool:
    return change.body is not None or change.expect != ABSENT


def _collect(namespace: Namespace, targets: Mapping[RecordId, Draft], ids: Sequence[RecordId]) -> _Mail:
    """Read the messages, with the letters that must go before them and those that should have been deleted."""
    mail: _Mail = defaultdict(dict)

    def add(records: Iterable[Record]) -> None:
        for draft in map(decode, records):
            if isinstance(draft.body, Letter | Report):
                mail[_address(draft.record_id)][draft.record_key] = draft

    steps = {id_: draft.schedule.steps for id_, draft in targets.items() if draft.schedule.steps is not None}
    received = [(job, key) for (job, _), own in steps.items() for key in own.received]
    add(namespace.read([*{*ids, *received} - targets.keys()]).values())
    newest = {
        address: max(letters)
        for address, own in mail.items()
        if (letters := [key for key, each in own.items() if isinstance(each.body, Letter)])
        and not (address in steps and steps[address].has_letters)
    }
    add(each for each in _undelivered(namespace, newest) if each.key < newest.get(_address((each.job, each.key)), ""))
    for (job, key), own in steps.items():
        if targets[job, key].schedule.needs_letters:
            mail.setdefault((job, key), {})  # if none is left, it has to learn that
            wanted = len(own.received) + MOST_WAITING + 1  # one more than fits shows whether any are left
            add(islice(namespace.scan(job, prefix=codec.letters_prefix(key), batch=wanted), wanted))
    return mail


def _undelivered(namespace: Namespace, schedules: Iterable[RecordId]) -> Iterator[Record]:
    """Find the letters of these schedules, and perhaps others. Their workers may be slow or dead."""
    ids = list(schedules)
    if len(ids) > FEW_SCHEDULES:
        limit = 4 * len(ids) + 50
        lanes = [
            lane_name(message_lane(job, large=large)) for job in {job for job, _ in ids} for large in (False, True)
        ]
        heads = namespace.ask(namespace.store.peek, lanes, limit)
        if limit not in Counter(record.lane for record in heads if record.due_at < NEVER).values():
            return iter(heads)
    return (
        each for job, key in ids for each in namespace.scan(job, prefix=codec.letters_prefix(key), batch=MOST_WAITING)
    )


def _earlier_failures(namespace: Namespace, mail: _Mail) -> dict[RecordId, Draft]:
    """The records of the failures of the ticks that these reports are about."""
    ids = [
        (each.job, codec.failure_key(each.tick_of(each.body.attempt)))
        for own in mail.values()
        for each in own.values()
        if isinstance(each.body, Report)
    ]
    return {id_: decode(record) for id_, record in namespace.read(ids).items()}


def deliver_requests(
    namespace: Namespace,
    store: TransactionalStore,
    waiting: Sequence[tuple[Record, Request]],
    claimed: Mapping[RecordId, str],
) -> bool:
    """Edit the schedules and delete the requests in one step, which fails if anyone else got to either first.

    `claimed` has the op of each record that the caller has just claimed, and in which it has started nothing.
    """
    now, records = namespace.now(), namespace.read([(request.job, request.key) for _, request in waiting])
    rules = directory.rules_of(namespace, {request.job for _, request in waiting if not request.from_once})
    drafts: dict[RecordId, Draft] = {}
    changes: list[Change] = []

    def opened(record: Record) -> Draft:
        if (id_ := (record.job, record.key)) not in drafts:
            drafts[id_] = unstarted(record, claimed.get(id_))
        return drafts[id_]

    for posted, request in waiting:
        id_, done = (request.job, request.key), Change(INBOX, posted.key, posted.version, None)
        try:
            target = opened(records[id_]) if id_ in records else drafts.setdefault(id_, new_draft(*id_))
            others: list[Draft] = []
            if request.plan is None and target.may_have_others:
                others += map(opened, namespace.scan(request.job, prefix=codec.others_prefix(request.key)))
            if request.plan is None and id_ not in records and not target.body.has_work:
                audit.note_absent_key(namespace, *id_)
            has_run = partial(one_shots.has_run, namespace, from_once=request.from_once)
            job_rules = edits.rules_for_edit(None, rules.get(request.job))
            edits.carry_out(target, others, request, job_rules, posted.due_at, has_run)
        except (InvalidValue, UnreadableRecord) as error:  # its caller has returned, so it becomes a problem
            refused = failures.refused_request(request, posted.due_at, str(error), now)
            done.rows, done.spawn = refused.rows, refused.spawn
        changes.append(done)
    for write in (draft.change(now) for draft in drafts.values()):
        if _is_a_write(write):
            changes.append(write)
        else:  # it has come and gone within this batch
            changes[0].rows = (*changes[0].rows, *write.rows)
    number_rows(changes)
    op = new_op()
    return namespace.call(lambda replay: store.commit_together(namespace.name, op, changes, replay=replay))
