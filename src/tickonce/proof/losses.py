"""What pruning has removed from a job's history, so that a missing row is never taken for a tick that did not come."""

from collections.abc import Mapping

from msgspec import Struct

from tickonce.cluster import directory
from tickonce.cluster.namespace import Namespace, overwrite
from tickonce.policy.deploys import PROOF, REGISTRATIONS
from tickonce.policy.formats import Registration
from tickonce.policy.names import SEPARATOR
from tickonce.stores.contract import NEVER, Change, Record, RecordId


class Loss(Struct, frozen=True, omit_defaults=True, gc=False):
    """Of a job's rows of one status. Of any one key, it is always the oldest that go."""

    through: int = 0
    """No later row has gone."""
    any_key_through: int = 0
    """Later rows have gone only from keys that still have `rows_left`."""
    rows_left: int = NEVER
    triggers_through: int = 0
    """No later row of a trigger has gone."""

    def __or__(self, other: "Loss") -> "Loss":
        return Loss(
            max(self.through, other.through),
            max(self.any_key_through, other.any_key_through),
            min(self.rows_left, other.rows_left),
            max(self.triggers_through, other.triggers_through),
        )


def read(namespace: Namespace, job: str) -> dict[str, Loss]:
    """A job's losses, by status."""
    # The registration is written second, so it is read first. It is then ahead only where an older release pruned.
    registration = directory.readable(namespace.get((REGISTRATIONS, job)), Registration)
    losses = directory.readable(namespace.get(_id_of(job)), dict[str, Loss]) or {}
    if registration is not None and registration.pruned_through > losses.get("succeeded", Loss()).through:
        through = registration.pruned_through
        return _merged(losses, {"succeeded": Loss(through, through, triggers_through=through)})
    return losses


def record(namespace: Namespace, job: str, losses: Mapping[str, Loss]) -> None:
    """Call this before deleting rows."""
    known = _merged(read(namespace, job), losses)

    def write(stored: Record | None, now: int) -> Change | None:
        before = directory.readable(stored, dict[str, Loss]) or {}
        after = _merged(before, known)
        return None if after == before else overwrite(_id_of(job), stored, after)

    namespace.rewrite({_id_of(job): write})


def _merged(some: Mapping[str, Loss], others: Mapping[str, Loss]) -> dict[str, Loss]:
    return {status: some.get(status, Loss()) | others.get(status, Loss()) for status in {**some, **others}}


def _id_of(job: str) -> RecordId:
    return PROOF, f"{job}{SEPARATOR}losses"
