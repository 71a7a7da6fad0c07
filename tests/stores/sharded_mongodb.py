"""One namespace on two shards behind mongos. It takes minutes, so pytest runs this file only when it is named."""

from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from random import Random

import pymongo
import pytest

from chaos.cluster import SHARDED
from chaos.run import Options, run
from tests.servers.mongodb import DATABASE, ShardedMongo
from tests.stores.test_mongodb_cost import CALLS, fill, most_read_by
from tests.support.mongodb import Tap, claim, insert, new_op
from tickonce.stores import Change, HistoryQuery, Row, open_store
from tickonce.testing import StoreConformance

pytestmark = pytest.mark.timeout(1800)


@pytest.fixture(autouse=True)
def patience(monkeypatch):
    """Four servers, perhaps emulated, share this machine."""
    monkeypatch.setattr("chaos.run.CATCH_UP_SECONDS", 300)
    monkeypatch.setattr("tickonce.testing.conformance.space.PATIENCE", 600)


def test_a_short_chaos_run(tmp_path):
    options = Options(SHARDED, ticks=4, faults=14, workers=3, seed=1, lease=10, pause=3, neighbours=0, untimed=True)
    summary, violations = run(options, tmp_path)
    print(summary)
    assert violations == []


@pytest.fixture(scope="module")
def cluster():
    with ShardedMongo() as cluster:
        yield cluster


@pytest.fixture
def store(cluster):
    with closing(open_store(f"{cluster.url}?timeoutMS=120000")) as store:
        yield store


def test_one_namespace_lies_on_both_shards_and_no_call_reads_all_of_it(cluster):
    with Tap(cluster.url) as tap:
        fill(tap)
        for shard in cluster.members[1:]:
            with pymongo.MongoClient(shard.address, directConnection=True) as client:
                for name in ("tickonce_records", "tickonce_history"):
                    assert client[DATABASE][name].count_documents({}) > 500
        assert {name: count for name in CALLS if (count := most_read_by(tap, name)) > 30} == {}


class TestConformance(StoreConformance):
    @pytest.fixture
    def store(self, store):
        return store


def test_rivals_count_each_turn_once_while_chunks_move(cluster, store, namespace):
    store.commit(namespace, new_op(), [insert(str(key)) for key in range(40)])

    def move():
        random = Random(1)
        for name in ("tickonce_records", "tickonce_history") * 4:
            cluster.move_chunk(name, random)

    def take_turns():
        won = []
        while not moving.done():
            records = claim(store, namespace, limit=15)
            changes = [
                Change("job", each.key, each.version, f"{each.body}+", "lane", 1, release=True, rows=[row_of(each)])
                for each in records
            ]
            assert not changes or store.commit(namespace, new_op(), changes).conflicts == {}
            won += [record.key for record in records]
        return won

    def row_of(record):
        return Row("job", record.key, "succeeded", len(record.body), int(record.key), 0, "")

    with ThreadPoolExecutor() as threads:
        moving = threads.submit(move)
        rivals = [threads.submit(take_turns) for _ in range(3)]
    moving.result()
    turns = Counter(key for rival in rivals for key in rival.result())
    assert turns.total() > 40
    assert Counter({each.key: each.body.count("+") for each in store.scan(namespace, "job", limit=99)}) == turns
    assert Counter(row.key for row in store.history(namespace, HistoryQuery(limit=turns.total() + 1))) == turns
