"""Storing what runs show of themselves, now and then while they last."""

from dataclasses import dataclass, field
from functools import partial
from typing import Final

from tickonce.cluster import live
from tickonce.cluster.namespace import Namespace, Rewrite, erase, overwrite
from tickonce.policy.formats import Trace
from tickonce.stores.contract import Change, Record, RecordId
from tickonce.worker.claim import Claim
from tickonce.worker.tracer import Tracer

STORE_EVERY: Final = 1.0
MOST_BYTES_A_ROUND: Final = 1_000_000
"""When many runs have much to say, they take turns, so that the store keeps its time for ticks."""


@dataclass
class Traces:
    """`store` is called from one thread only."""

    namespace: Namespace
    worker: str
    _open: dict[Claim, Trace | None] = field(default_factory=dict)
    """With what was last sent to the store for each."""

    def of(self, claim: Claim) -> Tracer:
        if claim.tracer is None:
            claim.tracer = Tracer(self.worker)
            self._open[claim] = None
        return claim.tracer

    def forget_ended(self) -> None:
        """For a worker that stores none."""
        self._open = {claim: sent for claim, sent in self._open.items() if not claim.is_decided}

    def store(self) -> None:
        """Write what has changed, and delete the records of runs that have ended."""
        rewrites: dict[RecordId, Rewrite] = {}
        ended, room = [], MOST_BYTES_A_ROUND
        try:
            for claim, sent in self._open.copy().items():
                assert claim.attempt is not None and claim.tracer is not None
                if claim.phase == "done" and sent is None:
                    del self._open[claim]
                    continue
                id_ = live.record_id(claim.run_id, claim.attempt.number, self.worker)
                if claim.phase == "done":
                    rewrites[id_] = erase
                    ended.append(claim)
                elif room > 0 and not claim.is_decided and (trace := claim.tracer.trace()) != sent:
                    rewrites[id_], room = partial(_write, id_, trace), room - len(trace.output or "") - 200
                    del self._open[claim]  # to the back of the line
                    self._open[claim] = trace
            self.namespace.rewrite(rewrites)
        except BaseException:
            self._open |= {claim: Trace("") for claim, sent in self._open.copy().items() if sent}  # send them again
            raise
        else:
            for claim in ended:
                del self._open[claim]


def _write(id_: RecordId, trace: Trace, record: Record | None, now: int) -> Change:
    return overwrite(id_, record, trace)
