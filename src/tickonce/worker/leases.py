"""Renewing the leases of a worker's claims."""

from tickonce.cluster.namespace import Namespace
from tickonce.stores.contract import RecordId
from tickonce.stores.support import in_batches
from tickonce.worker import completions
from tickonce.worker.table import ClaimTable, Effects


def renew(namespace: Namespace, table: ClaimTable, lease: int) -> Effects:
    sent, claims = namespace.clock.monotonic(), table.leased()
    locked = completions.still_open(namespace, claims.values())
    claims = {id_: claim for id_, claim in claims.items() if claim not in locked}
    lost: list[RecordId] = []
    for batch in in_batches([(*id_, claim.draft.token) for id_, claim in claims.items()]):
        lost += namespace.store.renew(namespace.name, batch, lease)
    gone = [claims.pop(id_) for id_ in lost]
    return table.renewed(claims.values(), gone, sent)
