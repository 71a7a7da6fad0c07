"""Two workers on the topologies that people run, while those change."""

from tests.faults.fleet import every_tick, wait_for_health
from tests.servers.mongodb import MongoReplicaSet
from tests.servers.postgres import PgBouncer
from tests.servers.redis import RedisCluster, RedisSentinel


def start_two(fleet, **options):
    workers = [fleet.spawn({**fleet.ticking, "saves_late": {}}, **options) for _ in range(2)]
    for worker in workers:
        wait_for_health(worker)
    fleet.client["saves_late"].once()
    fleet.wait_for("saves_late")
    return workers


def finish_the_long_run(fleet, workers):
    for worker in workers:
        wait_for_health(worker).ask("open_gate")
    fleet.wait_for_success("saves_late")


def test_behind_pgbouncer_and_through_its_restart(fleet_on, postgres_server):
    with PgBouncer(postgres_server) as pooler, fleet_on(pooler.url_for(postgres_server.create_database())) as fleet:
        workers = start_two(fleet)
        fleet.wait_for_ticks()
        assert [worker.ask("errors") for worker in workers] == [[], []]
        pooler.restart()
        finish_the_long_run(fleet, workers)
        assert fleet.statuses("saves_late") == ["succeeded"]
        fleet.assert_each_tick_once()


def test_on_a_redis_cluster_while_the_slot_moves(fleet_on, namespace):
    with RedisCluster(2) as cluster, fleet_on(cluster.url) as fleet:
        workers = start_two(fleet)
        fleet.wait_for_ticks()
        with cluster.moving(namespace):
            wait_for_health(workers[0], False)
        finish_the_long_run(fleet, workers)
        assert fleet.statuses("saves_late") == ["succeeded"]
        fleet.assert_each_tick_once()


def test_a_sentinel_failover_loses_no_tick(fleet_on):
    with RedisSentinel() as group, fleet_on(group.url) as fleet:
        workers = start_two(fleet, lease=fleet.short_lease)
        fleet.wait_for_ticks()
        group.primary.wait_for_replicas()
        group.primary.kill()
        group.fail_over()
        finish_the_long_run(fleet, workers)
        ticks = fleet.wait_for_ticks()
        assert sorted(set(ticks)) == every_tick(
            ticks, fleet.period
        )  # replication is asynchronous, so a tick may repeat


def test_a_mongodb_step_down_repeats_and_loses_nothing(fleet_on):
    with MongoReplicaSet() as replica_set, fleet_on(replica_set.url) as fleet:
        workers = start_two(fleet, poll=2)
        fleet.wait_for("quick")
        replica_set.step_down()
        finish_the_long_run(fleet, workers)
        assert fleet.statuses("saves_late") == ["succeeded"]
        ticks = [line.tick for line in fleet.wait_for("quick", count=len(fleet.lines("quick")) + 2)]
        assert ticks == every_tick(ticks, fleet.period)
