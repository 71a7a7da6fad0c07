"""Telling which handlers' transactions have committed."""

from random import Random
from types import SimpleNamespace
from unittest.mock import Mock

import pytest

from tickonce.cluster.namespace import Namespace
from tickonce.stores.contract import ABSENT, Change, Row
from tickonce.stores.memory import MemoryStore
from tickonce.worker import completions


@pytest.mark.parametrize(("own", "others", "most_calls"), [(1, 50, 1), (200, 600, 1), (5, 5000, 5), (0, 5, 0)])
def test_one_search_serves_a_batch_unless_its_rows_are_far_apart(own, others, most_calls):
    random, namespace = Random(own), Namespace(MemoryStore(), "n")
    rows = [Row("job", "", "succeeded", random.randrange(500), seq, 0, "") for seq in range(1, own + others + 1)]
    claims = [Mock(completion=(None, SimpleNamespace(rows=[row]))) for row in rows[:own]]
    namespace.commit([Change("job", "", ABSENT, "", rows=rows[:own:2] + rows[own:])])
    namespace.store.history = Mock(wraps=namespace.store.history)
    assert completions.committed(namespace, [*claims, Mock(completion=None)]) == set(claims[::2])
    assert namespace.store.history.call_count <= most_calls
