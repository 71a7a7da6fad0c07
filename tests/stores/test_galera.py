"""Two Galera nodes that both take writes, as behind a load balancer."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from threading import Barrier

import pytest

from tests.servers.mysql import galera_nodes
from tests.support.postgres import create, unique
from tickonce.stores import ABSENT, Change, Want, open_store


@pytest.fixture(scope="module")
def nodes():
    with galera_nodes() as (first, second):
        assert second.sql("SHOW STATUS LIKE 'wsrep_cluster_size'") == [("wsrep_cluster_size", "2")]
        yield first, second


@pytest.fixture
def stores(nodes):
    with closing(open_store(nodes[0].url)) as first, closing(open_store(nodes[1].url)) as second:
        yield first, second


def race(stores, call):
    """Call on both nodes at the same moment."""
    start = Barrier(2)

    def on_one(store):
        start.wait()
        return call(store)

    with ThreadPoolExecutor(2) as threads:
        return list(threads.map(on_one, stores))


def test_racing_claims_and_commits_have_one_winner(stores, namespace):
    def claim(store):
        return store.claim(namespace, unique(), [Want("lane", 9, "")], 600_000, ABSENT).records

    for number in range(100):
        create(stores[number % 2], namespace, f"{number}a", f"{number}b")
        claimed = [record for records in race(stores, claim) for record in records]
        assert sorted(record.key for record in claimed) == [f"{number}a", f"{number}b"]
        edits = [Change("job", record.key, record.version, "done", release=True) for record in claimed]
        answers = race(stores, lambda store, edits=edits: store.commit(namespace, unique(), edits))
        assert sorted(len(answer.conflicts) for answer in answers) == [0, 2]


def test_a_read_sees_what_the_other_node_has_committed(stores, namespace):
    for number in range(100):
        create(stores[number % 2], namespace, str(number))
        assert stores[1 - number % 2].read(namespace, [("job", str(number))])
