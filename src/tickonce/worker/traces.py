"""Storing what runs show of themselves, now and then while they last."""

from collections.abc import Iterable
from functools import partial
from typing import Final

from tickonce.cluster import live
from tickonce.cluster.namespace import Namespace, Rewrite, erase, overwrite
from tickonce.policy.formats import Trace
from tickonce.stores.contract import Change, Record, RecordId
from tickonce.worker.claim import Claim

STORE_EVERY: Final = 1.0
MOST_BYTES_A_ROUND: Final = 1_000_000
"""When many runs have much to say, they take turns, so that the store keeps its time for ticks."""


class Traces:
    """`store` is called from one thread only."""

    def __init__(self, namespace: Namespace) -> None:
        self._namespace = namespace
        self._stored: dict[RecordId, Trace | None] = {}
        """What each record holds, or None if a write of it failed. The one written longest ago comes first."""

    def store(self, claims: Iterable[Claim]) -> None:
        """Write what has changed for these claims, and delete the records of all others."""
        traces = {
            live.record_id(claim.run_id, claim.attempt.number, claim.tracer.worker): claim.tracer.trace()
            for claim in claims
            if claim.attempt is not None and claim.tracer is not None
        }
        rewrites: dict[RecordId, Rewrite] = dict.fromkeys(self._stored.keys() - traces.keys(), erase)
        room = MOST_BYTES_A_ROUND
        for id_ in [*(traces.keys() - self._stored.keys()), *self._stored]:
            if room > 0 and id_ in traces and traces[id_] != self._stored.get(id_):
                rewrites[id_] = partial(_write, id_, traces[id_])
                room -= len(traces[id_].output or "") + 200
        self._stored |= dict.fromkeys(rewrites)
        self._namespace.rewrite(rewrites)
        for id_ in rewrites:
            del self._stored[id_]
        self._stored |= {id_: traces[id_] for id_ in rewrites if id_ in traces}


def _write(id_: RecordId, trace: Trace, record: Record | None, now: int) -> Change:
    return overwrite(id_, record, trace)
