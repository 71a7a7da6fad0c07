"""What pruning the history leaves possible."""

import pytest

from tests.support.started import finished
from tests.support.waiting import wait_until
from tickonce import InvalidValue


def test_a_tick_whose_later_success_was_pruned_is_not_retried(make):
    scheduler = make(retention=1)
    job = scheduler.job("bill", retries=1, backoff=0)(lambda run: 1 / (run.key != "invoice" or run.attempt > 1))
    job.once(key="invoice")
    scheduler.start()
    run_id = finished(scheduler, "bill", "succeeded")[0].id
    job.once(key="later")
    finished(scheduler, "bill", "succeeded", key="later")
    cleanup = scheduler["tickonce:cleanup"].trigger()
    wait_until(lambda: any(run.status == "succeeded" for run in scheduler.attempts(cleanup)), "the cleanup")
    assert [run.status for run in scheduler.attempts(run_id)] == ["failed"]
    with pytest.raises(InvalidValue, match="pruned"):
        scheduler.retry(run_id)
