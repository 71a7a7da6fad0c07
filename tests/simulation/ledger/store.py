"""A store that notes what it has accepted, and fails on request."""

from collections import deque

from tests.simulation.ledger.book import JOBS
from tickonce import StoreError
from tickonce.policy.deploys import AUDIT
from tickonce.policy.names import SEPARATOR, Tick
from tickonce.testing.virtual import VirtualStore


class Crash(BaseException):
    """Ends the pruning wherever it is."""


class Refusal(StoreError):
    """What the store says when a report is to be lost."""


class WatchedStore(VirtualStore):
    def __init__(self, clock):
        super().__init__(clock)
        self.news = deque()
        """Each is ("claimed", a record), ("row", a row) or ("apart", a tick that has got a record of its own)."""
        self.loses_reports = self.refuses_a_read = False
        self.writes_left = -1
        """The crash comes before the write that finds this at 0."""

    def claim(self, *args, **kwargs):
        claimed = super().claim(*args, **kwargs)
        self.news += (("claimed", record) for record in claimed.records if SEPARATOR not in record.key)
        return claimed

    def commit(self, namespace, op, changes, *, replay=False):
        self.count_write()
        committed = super().commit(namespace, op, changes, replay=replay)
        for change in changes:
            if (change.job, change.key) not in committed.conflicts:
                # How a run ends is decided before the ticks that it has overtaken are skipped.
                rows = (row for row in change.rows if row.job != AUDIT)
                self.news += (("row", row) for row in sorted(rows, key=lambda row: row.status == "skipped"))
                self.news += (("apart", tick_of(each)) for each in change.spawn if is_apart(each) and waits(each))
                has_ended = change.release and any(row.status != "skipped" for row in change.rows)
                self.refuses_a_read |= self.loses_reports and has_ended and is_report(change)
        self.written.clear()
        return committed

    def read(self, *args):
        if self.refuses_a_read:
            self.refuses_a_read = False
            raise Refusal("The store is away.")
        return super().read(*args)

    def prune(self, *args, **kwargs):
        self.count_write()
        return super().prune(*args, **kwargs)

    def delete_rows(self, *args):
        self.count_write()
        return super().delete_rows(*args)

    def count_write(self):
        self.writes_left -= 1
        if self.writes_left == -1:
            raise Crash


def is_apart(change):
    return change.job in JOBS and change.key.partition(SEPARATOR)[2][:1].isdigit()


def waits(change):
    """The report of a tick that is over has the same key as a tick that is yet to run apart."""
    return '"queue"' in change.body


def is_report(change):
    return is_apart(change) and change.body is not None and not waits(change)


def tick_of(change):
    key, _, time = change.key.partition(SEPARATOR)
    return Tick(change.job, key, int(time.removesuffix("~trigger")), time.endswith("~trigger"))
