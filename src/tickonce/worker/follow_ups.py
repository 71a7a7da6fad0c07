"""The calls that steps and overlapping ticks need, besides the commits of their own records."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Final

from tickonce.cluster import overlaps, steps
from tickonce.cluster.namespace import Namespace
from tickonce.errors import StoreError, UnreadableRecord
from tickonce.policy.names import SEPARATOR
from tickonce.stores.contract import Change, RecordId
from tickonce.worker.claim import Claim

LOCKED_WAIT: Final = 250
"""Milliseconds after which a letter is tried again, if its schedule was locked."""


def takes_more_calls(claim: Claim) -> bool:
    """Whether recording it may take other calls to the store, besides the commit that its batch shares."""
    schedule = claim.draft.schedule
    if claim.completion is not None or schedule.steps is not None or claim.mark.rules.route:
        return True
    return SEPARATOR in claim.draft.record_key or (schedule.running is not None and schedule.running.crashes > 0)


def deliver(namespace: Namespace, letters: list[RecordId], note: Callable[[dict[str, int]], None]) -> None:
    """`note` is told when lanes now wake. If this fails, the letters wake by themselves."""
    with suppress(StoreError, UnreadableRecord):
        received, held_up, written = steps.deliver(namespace, letters)
        note({change.lane: change.due_at for change in sorted(written, key=lambda change: -change.due_at)})
        soon = namespace.clock.now() + LOCKED_WAIT
        again = [Change(each.job, each.key, each.version, each.body, each.lane, soon) for each in held_up]
        namespace.commit([*again, *(Change(each.job, each.key, each.version, None) for each in received)])
        note({change.lane: soon for change in again})


def report_to_parents(namespace: Namespace, children: Sequence[Claim]) -> None:
    """If this fails, their records wake by themselves."""
    with suppress(StoreError, UnreadableRecord):
        overlaps.forget(namespace, overlaps.report(namespace, [(claim.draft, claim.mark.rules) for claim in children]))


def tend(namespace: Namespace, claims: Sequence[Claim]) -> None:
    """For records that have woken with nothing to start: do what their own workers did not get to."""
    children = [(claim.draft, claim.mark.rules) for claim in claims if claim.draft.has_to_report]
    reported = overlaps.report(namespace, children)
    steps.tend(namespace, [claim.draft for claim in claims])
    for draft in reported:
        draft.schedule.previous = None
