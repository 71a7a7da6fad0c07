"""The suite ends every server that it starts."""

from tests.servers.redis import RedisCluster


def test_a_node_that_joins_a_cluster_later_ends_with_it():
    with RedisCluster(1) as cluster:
        cluster.add_replica(cluster.nodes[0])
    assert [node.running for node in cluster.nodes] == [False, False]
