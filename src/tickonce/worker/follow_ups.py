"""What a commit needs besides its own write: expiry and lost runs' output before it, and messages after it."""

from collections.abc import Iterable, Sequence
from contextlib import suppress
from functools import partial

from tickonce.cluster import delivery, live, steps
from tickonce.cluster.namespace import PASSING, Namespace, isolating
from tickonce.errors import StoreError, UnreadableRecord
from tickonce.policy.names import parse_lane
from tickonce.policy.records import EarlierFailure, Letter, Report, Schedule
from tickonce.policy.steps import Chains
from tickonce.stores.contract import Change, RecordId
from tickonce.worker.claim import Claim
from tickonce.worker.reporter import Reporter


def takes_more_calls(chains: Chains, claim: Claim) -> bool:
    """Whether recording it may take other calls to the store, besides the commit that its batch shares."""
    body = claim.draft.body
    if not isinstance(body, Schedule) or claim.draft.job in chains.routes:
        return True
    if body.steps is not None and (body.steps.has_letters or body.running is None):  # letters to fetch, or an expiry
        return True
    if (attempt := body.running) is not None and (
        attempt.crashes or (body.has_other_records and attempt.may_have_failed_before)
    ):
        return True
    return claim.completion is not None


def expire(namespace: Namespace, chains: Chains, claims: Iterable[Claim], now: int) -> None:
    """See to the records that have woken only because their time is up. If this fails, they wake again."""
    drafts = [
        claim.draft
        for claim in claims
        if claim.outcome is None
        and isinstance(body := claim.draft.body, Schedule | EarlierFailure)
        and not body.has_work
        and body.expires_at <= now
    ]
    if drafts:
        with suppress(*PASSING):
            steps.expire(namespace, chains, drafts, now)


def keep_traces(namespace: Namespace, claims: Iterable[Claim]) -> None:
    """If this fails, a lost run's row only lacks its output."""
    with suppress(StoreError, *PASSING):
        live.keep_in_rows(namespace, (row for claim in claims for row in claim.draft.rows))


def to_deliver(claim: Claim, change: Change) -> list[RecordId]:
    """The messages that a committed change has written, and its own schedule if that needs letters."""
    ids = [(each.job, each.key) for each in change.spawn if parse_lane(each.lane).has_messages]
    body = claim.draft.body
    if isinstance(body, Letter | Report) or (isinstance(body, Schedule) and body.needs_letters):
        ids.append(claim.draft.record_id)
    return ids


def deliver(namespace: Namespace, reporter: Reporter, ids: Sequence[RecordId], claims: Iterable[Claim]) -> list[Change]:
    """Return what was written. A message that could not be delivered wakes by itself."""
    rules, written = {claim.draft.job: claim.mark.rules for claim in claims}, []
    with suppress(*PASSING):
        for [(job, _), *_], answer in isolating(partial(delivery.deliver, namespace, rules=rules), ids):
            if not isinstance(answer, Exception):
                written += answer
            elif not isinstance(answer, UnreadableRecord):  # whoever claims such a record reports it
                reporter.error(f"Could not pass a tick on to a schedule of job {job!r}: {answer}", answer, job)
    return written
