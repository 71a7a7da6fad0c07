"""A scheduler that is started again keeps its id, while its old worker may still be writing."""

import threading

from tests.support.waiting import wait_until
from tickonce import Scheduler
from tickonce.stores import MemoryStore


class SlowFarewell(MemoryStore):
    """Holds back the first heartbeat that says `stopping`."""

    def __init__(self):
        super().__init__()
        self.held_thread, self.let_go, self.polled_again = None, threading.Event(), threading.Event()

    def commit(self, namespace, op, changes, *, replay=False):
        if self.held_thread is None and any('"stopping":true' in (change.body or "") for change in changes):
            self.held_thread = threading.current_thread()
            self.let_go.wait(60)
        return super().commit(namespace, op, changes, replay=replay)

    def lanes(self, namespace):
        if threading.current_thread() is self.held_thread:
            self.polled_again.set()
        return super().lanes(namespace)


def test_a_late_heartbeat_of_the_old_worker_does_not_replace_the_new_ones():
    store, started, finish = SlowFarewell(), threading.Event(), threading.Event()
    scheduler = Scheduler(store)
    scheduler.job("slow")(lambda: (started.set(), finish.wait(60))).once()
    scheduler.start()
    wait_until(started.is_set, "the run")
    scheduler.shutdown(0)
    wait_until(lambda: store.held_thread, "the old worker's heartbeat")
    with scheduler:
        wait_until(lambda: scheduler.worker.healthy, "the new worker's heartbeat")
        store.let_go.set()
        wait_until(store.polled_again.is_set, "the old worker to go on")
        stopping = [worker.stopping for worker in scheduler.workers()]
        finish.set()
    assert stopping == [False]
