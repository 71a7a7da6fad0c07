"""Telling a schedule what became of its ticks that ran beside others, from records of their own."""

from collections import defaultdict
from collections.abc import Sequence
from functools import partial

from tickonce.cluster.locks import AroundLocks
from tickonce.cluster.namespace import Namespace, editing
from tickonce.policy import failures
from tickonce.policy.draft import Draft, has_work
from tickonce.policy.names import tick_in_key
from tickonce.policy.rules import Rules
from tickonce.stores.contract import Change, RecordId


def report(namespace: Namespace, children: Sequence[tuple[Draft, Rules]]) -> list[Draft]:
    """Return the children that are reported: all but those whose schedules are locked."""
    by_parent: defaultdict[RecordId, list[tuple[Draft, Rules]]] = defaultdict(list)
    failed = {(c.job, c.tick_of(c.schedule.failure).failure_key): c for c, _ in children if c.schedule.failure}
    known = {failed[id_].record_id for id_ in namespace.read(list(failed))}  # reported before, and since kept apart
    for child, rules in children:
        if child.record_id not in known:
            by_parent[child.job, child.key].append((child, rules))
    writer = AroundLocks(namespace)
    writer.rewrite({id_: editing(*id_, partial(_take_in, own)) for id_, own in by_parent.items()})
    return [child for child, _ in children if (child.job, child.key) not in writer.locked]


def _take_in(children: list[tuple[Draft, Rules]], parent: Draft, now: int) -> bool:
    is_there = has_work(parent.schedule) or parent.schedule.steps is not None
    news = [(child, rules) for child, rules in children if is_there or child.schedule.failure]
    for child, rules in news:
        failures.report_to_parent(parent, child, tick_in_key(child.job, child.record_key), rules)
    return bool(news)


def forget(namespace: Namespace, children: Sequence[Draft]) -> None:
    """Delete the records of those that are over and reported, unless somebody has written them since."""
    namespace.commit([Change(*child.record_id, child.version, None) for child in children if child.has_to_report])
