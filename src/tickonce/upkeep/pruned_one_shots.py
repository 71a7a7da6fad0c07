"""Keeping a digest of each recent one-shot whose row is pruned. `cluster.one_shots` reads them."""

import re
from collections import defaultdict
from itertools import takewhile
from typing import Final

from tickonce.cluster import one_shots
from tickonce.cluster.namespace import Namespace, erase, new_op, overwrite
from tickonce.policy.codec import read_entry
from tickonce.policy.deploys import PROOF
from tickonce.policy.names import is_built_in
from tickonce.stores.contract import Row
from tickonce.stores.support import in_batches

_MADE_UP_KEY: Final = re.compile("[0-9a-f]{27}")
"""`once` makes such a key up for each call that gives none, so no later call can repeat it."""


class PrunedOneShots:
    """Is shown the rows that are about to go, of keys that do not recur."""

    def __init__(self, namespace: Namespace, job: str, now: int) -> None:
        self._namespace, self._job, self._since = namespace, job, now - one_shots.REMEMBERED
        self._digests: defaultdict[str, list[str]] = defaultdict(list)

    def add(self, row: Row) -> None:
        may_be_repeated = row.tick > self._since and not (is_built_in(row.job) or _MADE_UP_KEY.fullmatch(row.key))
        if may_be_repeated and read_entry(row).attempt:
            self._digests[one_shots.prefix_of(self._job, row.tick)].append(one_shots.digest_of(row.key, row.tick))

    def save(self) -> None:
        """Call this before deleting the rows. It also deletes the digests that are too old."""
        namespace, first_kept = self._namespace, one_shots.prefix_of(self._job, self._since)
        oldest_first = namespace.scan(PROOF, prefix=one_shots.prefix_of(self._job), batch=1)
        changes = [erase(record) for record in takewhile(lambda record: record.key < first_kept, oldest_first)]
        for prefix, digests in self._digests.items():
            changes += (overwrite((PROOF, prefix + new_op()), None, batch) for batch in in_batches(digests))
        namespace.commit(list(filter(None, changes)))
