"""A Redis that forgets things under a running worker."""

import pytest

from tests.faults.fleet import wait_for_error, wait_for_health
from tests.servers.redis import RedisServer
from tests.support.waiting import wait_until
from tickonce.stores.redis.layout import key_prefix


def test_flushed_scripts_go_unnoticed(fleet_on):
    with RedisServer() as server, fleet_on(server.url) as fleet:
        worker = fleet.start(fleet.ticking)
        for _ in range(2):
            fleet.wait_for_ticks()
            server.admin.script_flush()
        fleet.assert_each_tick_once()
        assert worker.ask("errors") == []


def flush_all(admin, namespace):
    admin.flushall()


def evict_the_records(admin, namespace):
    assert admin.delete(f"{key_prefix(namespace)}records") == 1


def run_out_of_memory(admin, namespace):
    admin.config_set("maxmemory", 1)
    wait_until(lambda: not admin.exists(f"{key_prefix(namespace)}records"), "the eviction")
    admin.config_set("maxmemory", "1gb")


@pytest.mark.parametrize("lose", [flush_all, evict_the_records, run_out_of_memory])
def test_declared_jobs_resume_after_a_loss_and_both_the_risk_and_the_loss_are_reported(fleet_on, namespace, lose):
    config = ["maxmemory 1gb", "maxmemory-policy allkeys-lru"]
    with RedisServer(config=config) as server, fleet_on(server.url) as fleet:
        worker = fleet.start(fleet.ticking)
        wait_for_error(worker, "maxmemory-policy allkeys-lru")
        fleet.wait_for_ticks()

        lose(server.admin, namespace)
        wait_for_error(worker, "had lost the declared schedule")
        ticks = fleet.wait_for_ticks()
        assert len(set(ticks)) == len(ticks)
        tokens = [line.token for line in fleet.lines("quick")]
        assert tokens == sorted(set(tokens))
        wait_for_health(worker)
