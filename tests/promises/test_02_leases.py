"""Leases renew themselves, and a run that has lost its lease is cancelled and fenced off."""

import asyncio
from datetime import timedelta

import pytest

from tests.support.inprocess import heard
from tests.support.waiting import wait_until
from tickonce import LeaseLost, RunSucceeded, SchedulerError, StoreUnavailable, at


def test_a_lease_is_renewed_while_its_handler_blocks_the_apps_event_loop(cluster):
    holder, rival = cluster.scheduler(lease="2s"), cluster.spy()

    @holder.job("job")
    async def block_the_loop(run):
        cluster.worker(rival)
        until = cluster.now() + timedelta(seconds=2.3)
        wait_until(lambda: cluster.now() > until, "the first lease to be over")
        run.check()

    async def app():
        async with holder:
            await block_the_loop.once.aio()
            return await asyncio.to_thread(cluster.statuses, 1)

    assert asyncio.run(app()) == ["succeeded"]
    assert rival.runs == []


def test_a_tick_is_taken_over_when_its_lease_ends_and_not_before(cluster):
    first, second = cluster.spy(blocked=True), cluster.spy()
    dying = cluster.worker(first, lease="1h")
    dying["job"].once()
    first.started()
    dying.store.freeze()
    cluster.worker(second)
    cluster.jump(minutes=55)
    assert second.runs == []
    cluster.jump(minutes=5)
    assert second.started().id == first.runs[0].id


@pytest.mark.parametrize("fault", ["cut", "freeze"])
def test_a_worker_that_cannot_renew_cancels_its_coroutine_with_no_word_from_the_store(cluster, fault):
    worker, cancelled = cluster.scheduler(lease="300ms"), []

    @worker.job("job")
    async def job(run):
        getattr(worker.store, fault)()
        try:
            await asyncio.Event().wait()
        finally:
            cancelled.append(run)

    cluster.start(worker)
    job.once()
    run = wait_until(lambda: cancelled, "the cancellation")[0]
    assert run.cancelled
    with pytest.raises(LeaseLost):
        run.check()


def test_a_thread_sees_its_cancellation_before_another_worker_starts_the_tick(cluster):
    first, verdicts = cluster.spy(blocked=True), []
    cut_off = cluster.worker(first, lease="500ms")
    cut_off["job"].once()
    first.started()
    cut_off.store.freeze()
    cluster.worker(lambda: verdicts.append(first.runs[-1].cancelled))
    assert wait_until(lambda: verdicts, "the takeover") == [True]


def test_a_worker_that_wakes_after_a_takeover_can_neither_save_nor_release_nor_commit(cluster):
    first, second = cluster.spy(blocked=True), cluster.spy(blocked=True)
    frozen = cluster.worker(first, lease="1h")
    errors = heard(frozen["job"], SchedulerError)
    frozen["job"].once(key="k")
    stale = first.started()
    frozen.store.freeze()
    cluster.worker(second)
    cluster.jump(hours=2)
    second.started().save("new")
    frozen.store.restore()

    with pytest.raises(LeaseLost):
        stale.save("stale")
    assert stale.cancelled
    assert stale.release() is False
    first.unblock()
    assert "lost its lease" in wait_until(lambda: errors, "the refused commit")[0].message

    stored = cluster.client["job"].get("k")
    assert (stored.state, stored.running.attempt) == ("new", 2)
    assert not second.runs[0].cancelled
    second.unblock()
    assert cluster.statuses(2) == ["lost", "succeeded"]


def test_takeover_and_fencing_on_each_store(store_cluster):
    first, second = store_cluster.spy(blocked=True), store_cluster.spy()
    frozen = store_cluster.worker(first, lease="1s")
    frozen["job"].once(key="k", args={"n": 1})
    first.started()
    frozen.store.freeze()
    store_cluster.worker(second)
    taken, stale = second.started(), first.runs[-1]
    assert (taken.id, taken.args, taken.cause) == (stale.id, {"n": 1}, "takeover")
    assert taken.attempt > stale.attempt
    assert taken.token > stale.token
    assert store_cluster.statuses(taken.attempt)[-2:] == ["lost", "succeeded"]
    frozen.store.restore()
    with pytest.raises(LeaseLost):
        stale.save("stale")


def test_a_worker_that_has_lost_many_leases_does_not_search_the_history_for_each(cluster):
    keys, spy, searches = [str(number) for number in range(80)], cluster.spy(blocked=True), []
    frozen = cluster.scheduler(lease="1h", threads=200, concurrency=200)
    job = frozen.job("job", max_per_worker=100)(spy)
    errors = heard(job, SchedulerError)
    job.schedule_many(dict.fromkeys(keys, at(cluster.now())))
    cluster.start(frozen)
    spy.started(len(keys))
    frozen.store.freeze()
    spy.unblock()
    wait_until(lambda: not frozen.core.worker.table.handlers(), "the handlers to end")
    cluster.worker(cluster.spy())
    cluster.jump(hours=2)
    cluster.ended(2 * len(keys))
    frozen.store.history = lambda *args: searches.append(args[1]) or cluster.store.history(*args)
    frozen.store.restore()
    wait_until(lambda: len(errors) == len(keys), "each loss to be reported")
    own = [query for query in searches if query.job == "job"]
    assert 0 < len(own) < len(keys) / 2
    assert not [row for query in own for row in cluster.store.history(cluster.namespace, query)]


def test_an_end_whose_answer_never_came_is_reported_as_it_was_stored(cluster):
    worker = cluster.worker(cluster.spy())
    errors, successes = heard(worker["job"], SchedulerError), heard(worker["job"], RunSucceeded)

    def commit(namespace, op, changes, replay):
        if not any(change.job == "job" for change in changes):
            return cluster.store.commit(namespace, op, changes, replay=replay)
        committed = cluster.store.commit(namespace, op + "'" * replay, changes)  # by then it has forgotten the op
        if not replay:
            raise StoreUnavailable("The reply was lost.")
        return committed

    worker.store.commit = commit
    cluster.client["job"].once(key="k")
    wait_until(lambda: successes, "the report")
    assert (cluster.statuses(1), len(successes), errors) == (["succeeded"], 1, [])
