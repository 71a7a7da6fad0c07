"""A store that goes away under a running worker, and replies that never arrive."""

import contextlib

import pytest

from chaos.cluster import durable_server
from tests.faults.fleet import SLACK, on, wait_for_health, waiting_out
from tests.support.waiting import wait_until
from tickonce import Scheduler, StoreUnavailable


@contextlib.contextmanager
def outage_under_a_run(fleet, url, begin, end):
    """A run finishes during an outage that outlasts its lease. Were anything claimed first, it would run again."""
    worker = fleet.start({**fleet.ticking, "held": {}}, url=url, lease=fleet.short_lease)
    fleet.client["held"].once()
    fleet.wait_for("held")
    fleet.wait_for_ticks()

    begin()
    worker.ask("open_gate")
    with waiting_out(fleet.short_lease):
        yield
        wait_for_health(worker, False)
    end()

    wait_for_health(worker)
    fleet.wait_for_success("held")
    fleet.assert_each_tick_once()
    assert fleet.statuses("held") == ["succeeded"]
    assert len(fleet.lines("held")) == 1


@pytest.mark.parametrize("kind", ["postgres", "mysql", "redis"])
def test_work_resumes_after_the_server_crashes(fleet_on, kind):
    with (
        durable_server(kind) as server,
        fleet_on(server.url) as fleet,
        outage_under_a_run(fleet, server.url, server.kill, server.start),
        pytest.raises(StoreUnavailable),
    ):
        fleet.client.ping()


@on("postgres", "mysql", "redis")
def test_work_resumes_after_a_silence_in_which_no_call_hangs(fleet, proxy, monkeypatch):
    monkeypatch.setattr("tickonce.stores.pool.TIMEOUT", 2)
    url = proxy.reroute(fleet.url)
    client = Scheduler(f"{url}?{'socket_timeout=1' if url.startswith('redis') else 'connect_timeout=2'}")
    with contextlib.closing(client.store):
        client.ping()
        with outage_under_a_run(fleet, url, proxy.black_hole, proxy.heal):
            began = fleet.client.now()
            with pytest.raises(StoreUnavailable):
                client.ping()
            assert fleet.client.now() - began < 2 * SLACK


@on("postgres", "mysql", "redis", "mongodb")
def test_dropped_connections_and_lost_replies_repeat_nothing_and_wait_out_no_lease(fleet, proxy):
    worker = fleet.start({"held": {"delivery": "at_most_once"}, "quick": {}}, url=proxy.reroute(fleet.url))
    fleet.client["quick"].once()
    fleet.wait_for_success("quick")
    proxy.cut()

    proxy.drop_next_reply(b"at_most_once")  # a claim carries the rules of the jobs that are due
    key = fleet.client["held"].once()
    fleet.wait_for("held")
    assert proxy.dropped_replies == 1

    proxy.drop_next_reply(key.encode())  # the next request to name the run is its commit
    worker.ask("open_gate")
    wait_until(lambda: proxy.dropped_replies == 2, "the commit's reply to be dropped")
    fleet.client["quick"].once()  # its commit comes after the replay
    wait_until(lambda: fleet.statuses("quick") == ["succeeded"] * 2, "the next run")

    assert [(row.status, row.attempt) for row in fleet.attempts("held")] == [("succeeded", 1)]
    assert len(fleet.lines("held")) == 1
    assert [error for error in worker.ask("errors") if "lease" in error] == []


def test_a_one_shot_that_has_run_is_not_stored_again_when_its_lost_call_is_replayed(fleet, monkeypatch):
    fleet.start({"quick": {}})
    commit = fleet.client.store.commit

    def commit_and_lose_the_reply(*arguments, **options):
        monkeypatch.undo()
        commit(*arguments, **options)
        fleet.wait_for_success("quick")
        raise StoreUnavailable("The reply was lost.")

    monkeypatch.setattr(fleet.client.store, "commit", commit_and_lose_the_reply)
    key = fleet.client["quick"].once()
    assert fleet.client["quick"].get(key) is None
    assert fleet.statuses("quick") == ["succeeded"]
    assert len(fleet.lines("quick")) == 1
