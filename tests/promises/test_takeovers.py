"""A takeover does not wait for its job's backlog."""

from datetime import timedelta

import pytest

from tests.support.waiting import wait_until
from tickonce import at
from tickonce.testing.stepping import SteppedWorker


def stepped(cluster, **options):
    scheduler = cluster.scheduler(threads=2, **options)
    scheduler.job("job")(lambda: None)
    worker = SteppedWorker(scheduler.core)
    worker.registrar.beat()
    return worker


def next_runs(worker):
    worker.poller.poll()
    worker.claim()
    worker.commit()
    return list(worker.launched)


@pytest.mark.parametrize("dies", [True, False])
def test_a_dead_or_stopping_workers_runs_start_before_the_rest(store_cluster, dies):
    cluster, client = store_cluster, store_cluster.client
    client["job"].schedule_many(dict.fromkeys(map(str, range(50)), at(client.now() - timedelta(hours=1))))
    first, second = stepped(cluster, lease="10m"), stepped(cluster, lease="10m")
    claims = next_runs(first)
    assert all(first.runs.begin(claim) for claim in claims)
    if dies:
        client.store.renew(client.namespace, [(*claim.draft.record_id, claim.draft.token) for claim in claims], 1)
        renewed = client.store.now()
        wait_until(lambda: client.store.now() > renewed + 1, "the leases to run out")
    else:
        first.carry_out(first.table.abandon())
        first.commit()
        handed_back = client.store.now()
        wait_until(lambda: second.namespace.now(ask=True) > handed_back, "the next millisecond")
    started = {(claim.attempt.cause, claim.attempt.number) for claim in next_runs(second)}
    assert started == {("schedule", 1), ("takeover", 2)}
