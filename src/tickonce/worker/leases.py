"""Making sure of a worker's leases: renewing them, and having the store's replicas confirm them."""

from collections.abc import Iterable
from contextlib import suppress

from tickonce.cluster.namespace import Namespace
from tickonce.errors import StoreError
from tickonce.policy.draft import Draft
from tickonce.policy.formats import Fault
from tickonce.stores.contract import RecordId
from tickonce.stores.support import in_batches
from tickonce.stores.transactions import CompletingStore
from tickonce.worker.claim import Claim
from tickonce.worker.health import Health
from tickonce.worker.table import ClaimTable, Effects


def renew(namespace: Namespace, table: ClaimTable, lease: int) -> Effects:
    sent, claims = namespace.clock.monotonic(), table.leased()
    for id_ in locked(namespace, [id_ for id_, claim in claims.items() if claim.completion is not None]):
        del claims[id_]
    lost = [claims.pop(id_) for id_ in renew_drafts(namespace, [claim.draft for claim in claims.values()], lease)]
    return table.renewed(claims.values(), lost, sent)


def renew_drafts(namespace: Namespace, drafts: list[Draft], lease: int) -> list[RecordId]:
    """Return those whose leases are lost."""
    batches = in_batches([(*draft.record_id, draft.token) for draft in drafts])
    return [id_ for batch in batches for id_ in namespace.store.renew(namespace.name, batch, lease)]


def locked(namespace: Namespace, ids: list[RecordId]) -> list[RecordId]:
    """The records that `complete_in` has locked in open transactions. Writing to one would hold up its whole batch."""
    store = namespace.store
    return store.locked(namespace.name, ids) if ids and isinstance(store, CompletingStore) else []


def secure(namespace: Namespace, health: Health, claims: Iterable[Claim], lease: int) -> None:
    """An at-most-once run may start only once a failover of the store could no longer forget its claim.

    Those that no replica confirms are marked as unsafe, and the table then hands them back.
    """
    if not (strict := [claim for claim in claims if claim.mark.rules.delivery == "at_most_once"]):
        return
    leases = [(*claim.draft.record_id, claim.draft.token) for claim in strict]
    with suppress(StoreError):
        if namespace.store.secure(namespace.name, leases, lease):
            return
    fault = Fault("no replica of the store confirms its claims", tuple({claim.definition.name for claim in strict}))
    health.flag("replicas", fault, "At-most-once ticks wait until one does.", lasts=2, is_grave=False)
    for claim in strict:
        claim.is_unsafe = True
