"""History, schedules, jobs and workers; paging; namespaces."""

import os

import pytest

from tests.support.inprocess import HOURLY, hour, on_quick_stores
from tests.support.waiting import wait_until
from tickonce import InvalidValue, __version__, at, every


def pages(read, **query):
    found = [read(**query)]
    while found[-1].cursor is not None:
        found.append(read(**query, cursor=found[-1].cursor))
    assert all(len(page) <= query["limit"] for page in found)
    return [item for page in found for item in page]


def test_history_is_newest_first_and_filters_by_job_key_status_and_time(cluster):
    spy, worker = cluster.spy(failures=1), cluster.scheduler()
    job, other = worker.job("job")(spy), worker.job("other")(spy)
    cluster.start(worker)
    for number, (each, key) in enumerate([(job, "b"), (job, "a"), (other, "a"), (job, "a")], 1):
        each.once(at=hour(number), key=key)
        cluster.go_to(hour(number))
        cluster.ended(number, None)
    spy.block()
    job.once(at=hour(5), key="c")
    cluster.go_to(hour(5))
    spy.started(5)

    def hours(*job, **filters):
        return [row.scheduled_at.hour for row in cluster.client.history(*job, **filters)]

    assert hours() == [5, 4, 3, 2, 1]
    assert hours("job") == hours(job) == [5, 4, 2, 1]
    assert hours("job", key="a") == [4, 2]
    assert hours(status="failed") == [1]
    assert hours(status=["running", "failed"]) == [5, 1]
    assert hours(since=hour(1.5), until=hour(3.5)) == [3, 2]
    assert hours(limit=2) == [5, 4]
    assert hours("nobody") == hours(since=hour(6), status="succeeded") == []


def test_ticks_that_are_caught_up_in_a_rush_stay_in_order_in_the_history(cluster):
    async def instant(): ...

    cluster.worker(instant, HOURLY, missed="all")
    cluster.go_to(hour(100))
    cluster.ended(100)
    assert [row.scheduled_at for row in cluster.client.history()] == [hour(n) for n in range(100, 0, -1)]


@on_quick_stores
def test_pages_give_every_run_and_schedule_exactly_once(store_cluster):
    cluster, spy = store_cluster, store_cluster.spy()
    job = cluster.worker(spy)["job"]
    job.schedule_many(dict.fromkeys("abcde", at(cluster.now())))
    cluster.ended(5)
    spy.block()
    job.schedule_many(dict.fromkeys("xyz", at(cluster.now())))
    spy.started(8)
    cluster.client["another"].schedule_many(dict.fromkeys(["t-2", "t-1", "u"], every("1h")))
    for limit in (2, 3):
        rows = pages(cluster.client.history, limit=limit)
        assert [row.status for row in rows] == ["running"] * 3 + ["succeeded"] * 5
        assert sorted(row.key for row in rows) == list("abcdexyz")
        assert [each.key for each in pages(cluster.client.schedules, limit=limit)] == ["t-1", "t-2", "u", *"xyz"]
    assert [each.key for each in pages(cluster.client.schedules, job="another", prefix="t-", limit=1)] == ["t-1", "t-2"]


def test_new_rows_do_not_shift_the_next_page(cluster):
    job = cluster.worker(cluster.spy())["job"]
    job.schedule_many(dict.fromkeys("abcd", at(hour(0))))
    cluster.ended(4)
    first = cluster.client.history(limit=2)
    cluster.jump(minutes=1)
    job.once(key="new")
    cluster.ended(5)
    assert sorted(row.key for row in first + cluster.client.history(cursor=first.cursor)) == list("abcd")


def test_a_client_with_no_code_sees_jobs_and_workers(cluster):
    spy, worker = cluster.spy(blocked=True), cluster.scheduler(worker_id="web-1", concurrency=7)

    @worker.job("job", HOURLY, tags="billing", retries=2)
    def bill(run):
        """Bill everyone."""
        spy(run)

    cluster.start(worker)
    run_id = bill.trigger()
    spy.started()
    (job,), (info,) = cluster.client.jobs(), cluster.client.workers()
    assert (job.name, job.description, job.tags, job.status) == ("job", "Bill everyone.", ("billing",), "running")
    assert (job.next_at, job.running, job.workers, job.rules.retries) == (hour(1), 1, 1, 2)
    assert (info.id, info.pid, info.version, info.concurrency) == ("web-1", os.getpid(), __version__, 7)
    assert [run.id for run in info.running] == [run_id]
    assert cluster.client["job"].get().running.id == run_id


def test_a_dead_worker_drops_out_of_the_list(cluster):
    cluster.worker(cluster.spy()).store.freeze()
    assert len(cluster.client.workers()) == 1
    cluster.jump(minutes=1)
    assert cluster.client.workers() == []


@on_quick_stores
def test_namespaces_share_nothing_and_delete_all_needs_the_name(store_cluster):
    cluster, name = store_cluster, store_cluster.namespace
    mine, theirs = cluster.spy(), cluster.spy()
    worker, neighbour = cluster.worker(mine), cluster.scheduler(namespace=f"{name}:job")
    neighbour.job("job")(theirs).schedule(every("1d"), key="kept")
    cluster.start(neighbour)
    worker["job"].once(key="mine")
    cluster.ended(1)
    worker.pause_all()
    neighbour["job"].once(key="theirs")
    wait_until(lambda: neighbour.history(status="succeeded"), "the neighbour's run")
    assert [[run.key for run in spy.runs] for spy in (mine, theirs)] == [["mine"], ["theirs"]]
    assert len(worker.workers()) == 1
    worker.shutdown()
    worker["job"].once()
    with pytest.raises(InvalidValue, match=name):
        worker.delete_all(confirm="default")
    assert worker.history()
    worker.delete_all(confirm=name)
    assert worker.history() == worker.schedules() == worker.jobs() == []
    assert (len(neighbour.history()), [each.key for each in neighbour.schedules()]) == (1, ["kept"])
