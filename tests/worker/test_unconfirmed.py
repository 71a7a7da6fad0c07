"""Telling from the history which ends were stored."""

from random import Random
from unittest.mock import Mock

import pytest

from tickonce.cluster.namespace import Namespace
from tickonce.stores.contract import ABSENT, Change, Row
from tickonce.stores.memory import MemoryStore
from tickonce.worker import unconfirmed


@pytest.mark.parametrize(("own", "others", "most_calls"), [(1, 50, 1), (200, 600, 1), (5, 5000, 5), (0, 5, 0)])
def test_one_search_serves_a_batch_unless_its_rows_are_far_apart(own, others, most_calls):
    random, namespace = Random(own), Namespace(MemoryStore(), "n")
    rows = [Row("job", "", "succeeded", random.randrange(500), seq, 0, "") for seq in range(1, own + others + 1)]
    ends = [(Mock(), row) for row in rows[:own]]
    namespace.commit([Change("job", "", ABSENT, "", rows=rows[:own:2] + rows[own:])])
    namespace.store.history = Mock(wraps=namespace.store.history)
    assert unconfirmed.stored(namespace, ends) == {claim for claim, _ in ends[::2]}
    assert namespace.store.history.call_count <= most_calls
