"""Replicas that start together, apart, with wrong clocks, or before their store."""

import time
from datetime import timedelta

import pytest

from tests.faults.fleet import on, wait_for_error, wait_for_health
from tests.support.waiting import wait_until

HOURS = 3600


@pytest.fixture
def empty_url(store_url, request, namespace):
    if store_url.startswith(("postgres", "mysql")):
        server = request.getfixturevalue(f"{request.node.callspec.params['store_url']}_server")
        return server.url_for(server.create_database())
    return f"{store_url}-{namespace}" if store_url.startswith("mongodb") else store_url


def test_eight_processes_start_together_on_an_empty_database(fleet_on, empty_url):
    jobs = {"quick": {}, "held": {"every": "1h"}, "held_async": {"every": "1d"}}
    with fleet_on(empty_url) as fleet:
        workers = [fleet.spawn(jobs, main="run_when_told", poll=5) for _ in range(8)]
        ids = [worker.ask("id") for worker in workers]
        for worker in workers:
            worker.ask("open_gate")
        for worker in workers:
            wait_for_health(worker)

        assert sorted(worker.id for worker in fleet.client.workers()) == sorted(ids)
        assert [(each.job, each.key) for each in fleet.client.schedules()] == [("held", ""), ("held_async", "")]
        workers[0].ask("once", "quick", 0)
        fleet.wait_for_success("quick")
        assert len(fleet.lines("quick")) == 1
        assert [error for worker in workers for error in worker.ask("errors")] == []


@on("sqlite")
def test_replicas_that_start_apart_share_one_interval(fleet):
    for _ in range(3):
        fleet.start(fleet.ticking)
        fleet.wait_for_ticks()
    fleet.assert_each_tick_once()


@on("postgres", "mysql", "redis")
def test_wall_clocks_that_are_hours_off_change_nothing(fleet):
    jobs = {**fleet.ticking, "held": {}, "held_async": {}}
    behind = fleet.start(jobs, skew=-5 * HOURS)
    fleet.client["held"].once()
    fleet.wait_for("held")
    ahead = fleet.start(jobs, skew=5 * HOURS)
    assert behind.ask("clock") + 4 * HOURS < time.time() < ahead.ask("clock") - 4 * HOURS

    delay = timedelta(milliseconds=300)
    earliest = fleet.client.now() + delay
    for client in (behind, ahead):
        client.ask("once", "held_async", delay.total_seconds())
    starts = fleet.wait_for("held_async", count=2)
    assert all(earliest.timestamp() * 1000 <= start.tick <= start.at for start in starts)

    fleet.assert_each_tick_once()
    assert fleet.statuses("held") == ["running"]  # its lease has not run out, although `ahead` might think so
    assert len(fleet.client.workers()) == 2


@on("postgres", "mysql", "redis")
def test_a_worker_whose_store_is_down_at_start_says_so_and_begins_when_it_is_up(fleet, proxy):
    proxy.cut(refuse=True)
    worker = fleet.spawn(fleet.ticking, url=proxy.reroute(fleet.url))
    wait_for_error(worker, "will keep trying")
    assert worker.ask("healthy") is False

    proxy.heal()
    wait_until(lambda: fleet.lines("quick"), "the first tick")
    wait_for_health(worker)
    fleet.assert_each_tick_once()
