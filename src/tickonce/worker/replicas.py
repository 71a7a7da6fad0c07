"""An at-most-once run starts only once a failover of the store could no longer forget its claim."""

from collections.abc import Iterable
from contextlib import suppress

from tickonce.cluster.namespace import Namespace
from tickonce.errors import StoreError
from tickonce.policy.formats import Fault
from tickonce.worker.claim import Claim
from tickonce.worker.health import Health


def secure(namespace: Namespace, health: Health, claims: Iterable[Claim], lease: int) -> None:
    """Mark those that could not be secured, which the table then hands back."""
    if not (strict := [claim for claim in claims if claim.mark.rules.delivery == "at_most_once"]):
        return
    with suppress(StoreError):
        if namespace.store.secure(
            namespace.name, [(*each.draft.record_id, each.draft.token) for each in strict], lease
        ):
            return
    jobs = tuple({claim.definition.name for claim in strict})
    fault = Fault("no replica of the store confirms its claims", jobs)
    health.flag("replicas", fault, "At-most-once ticks wait until one does.", lasts=2, is_grave=False)
    for claim in strict:
        claim.is_unsafe = True
