"""Pruning one job's history, by the rules of `policy.retention`."""

from array import array
from collections.abc import Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass
from functools import partial
from itertools import islice
from typing import Final

from tickonce.cluster import reads, tallies, tracebacks
from tickonce.cluster.namespace import BATCH_RECORDS, Namespace, erase
from tickonce.cluster.one_shots import REMEMBERED
from tickonce.errors import Cancelled
from tickonce.policy import retention
from tickonce.policy.codec import read_entry
from tickonce.policy.deploys import TRACEBACKS
from tickonce.policy.draft import readable_body
from tickonce.policy.formats import Series, Tally
from tickonce.policy.names import is_built_in
from tickonce.policy.records import Schedule
from tickonce.policy.retention import Bounds, Sieve, Verdict
from tickonce.proof import losses, stats
from tickonce.proof.losses import Loss
from tickonce.run import Run
from tickonce.stores.contract import ABSENT, NEVER, Change, HistoryQuery, Row
from tickonce.stores.support import in_batches
from tickonce.upkeep.pruned_one_shots import PrunedOneShots

ROW_BYTES: Final = 50
"""Roughly what a row takes besides its key and its body."""

LATE_COMMITS: Final = 600_000
"""A row may be committed this long after its time."""


@dataclass
class Pruner:
    """Works on one series. Before any row is deleted, it is counted in the stats and its loss is recorded."""

    namespace: Namespace
    run: Run
    job: str
    status: str
    bounds: Bounds
    tally: Tally
    now: int

    def prune(self, newest_at: int) -> None:
        series = self.tally.series.setdefault(self.status, Series())
        if self.bounds.age is not None and self._drop_before(self.now - self.bounds.age):
            self._sweep_tracebacks(self._rows())
        new = self._rows(since=series.counted_through + 1) if series.counted_through else None
        for row in new or ():
            series.new_rows, series.new_size = series.new_rows + 1, series.new_size + _size(row) + _shared_size(row)
            if retention.is_due_for_a_sweep(self.bounds, series):
                break
        series.counted_through = newest_at
        if new is None or retention.is_due_for_a_sweep(self.bounds, series):
            self._sweep(newest_at)

    def shed(self) -> bool:
        """Give up the older half, for a store that is out of room. Returns whether there was more than the least."""
        times = array("q", (row.at for row in self._rows()))
        if len(times) <= retention.WHEN_FULL:
            return False
        self._drop_before(times[max(len(times) // 2, retention.WHEN_FULL)] + 1)
        self._sweep_tracebacks(self._rows())
        self.tally.series.pop(self.status, None)
        return True

    def _sweep(self, newest_at: int) -> None:
        sieve, doomed, oldest_kept = Sieve(self.bounds, self.now), array("q"), NEVER
        newest: dict[Verdict, int] = {}
        newest_trigger, one_shots = 0, PrunedOneShots(self.namespace, self.job, self.now)
        recurring: set[str] = set()
        shared: set[str] = set()
        rows = self._rows()
        while page := list(islice(rows, BATCH_RECORDS)):
            recurring |= self._recurring({row.key for row in page} - recurring)
            for row in page:
                key, size = tracebacks.shared_by(row) or ("", 0)
                verdict = sieve.judge(row, _size(row) + (0 if key in shared else size), recurring)
                if verdict == "kept":
                    oldest_kept = row.at
                    shared.update([key] if key else ())
                else:
                    doomed.extend((row.at, row.seq))
                    newest.setdefault(verdict, row.at)
                    if not newest_trigger and _was_triggered(row):
                        newest_trigger = row.at
                    if row.key not in recurring:
                        one_shots.add(row)
        if doomed:
            one_shots.save()
            self._note(newest, newest_trigger)
            self._delete_all_before(oldest_kept)
            self._delete_each(
                [(at, seq) for at, seq in zip(doomed[-2::-2], doomed[::-2], strict=True) if at >= oldest_kept]
            )
            self._sweep_tracebacks((), shared)
        self.tally.series[self.status] = Series(sieve.rows, sieve.bytes, counted_through=newest_at)

    def _recurring(self, keys: set[str]) -> set[str]:
        records = self.namespace.read([(self.job, key) for key in keys]).values()
        bodies = ((each.key, readable_body(each)) for each in records)
        return {key for key, body in bodies if isinstance(body, Schedule) and (body.timetable or body.steps)}

    def _delete_each(self, oldest_first: list[tuple[int, int]]) -> None:
        try:
            for batch in in_batches(oldest_first):
                self._check()
                self.namespace.ask(self.namespace.store.delete_rows, self.job, self.status, batch)
        except NotImplementedError:
            self._drop_before(oldest_first[-1][0] + 1)

    def _drop_before(self, time: int) -> bool:
        newest = next(self._rows(before=time), None)
        if newest is not None:
            newest_trigger = next((row.at for row in self._rows(before=time) if _was_triggered(row)), 0)
            self._keep_one_shots(self._rows(since=self.now - REMEMBERED, before=time))
            self._note({"dropped": newest.at}, newest_trigger)
            self._delete_all_before(newest.at + 1)
        return newest is not None

    def _keep_one_shots(self, doomed: Iterator[Row]) -> None:
        one_shots = PrunedOneShots(self.namespace, self.job, self.now)
        while page := list(islice(doomed, BATCH_RECORDS)):
            recurring = self._recurring({row.key for row in page})
            for row in page:
                if row.key not in recurring:
                    one_shots.add(row)
        one_shots.save()

    def _delete_all_before(self, before: int) -> None:
        prune = partial(self.namespace.store.prune, keep=2**31 - 1, before=before, limit=BATCH_RECORDS)
        while self.namespace.ask(prune, self.job, self.status).count == BATCH_RECORDS:
            self._check()

    def _note(self, newest: Mapping[Verdict, int], newest_trigger: int) -> None:
        """Takes the time of the newest row that is about to go for each reason, and of the newest trigger's."""
        namespace, job, through = self.namespace, self.job, max(newest.values())
        if not is_built_in(job):
            stats.count_through(namespace, job, through)
            loss = Loss(through, newest.get("dropped", 0), self.bounds.least_rows, newest_trigger)
            losses.record(namespace, job, {self.status: loss})
        if self.status == "succeeded":
            dropped = max(newest.get("dropped", 0), newest.get("outlived", 0))
            tallies.record_pruning(namespace, job, self.tally, through, dropped, self.bounds.key_rows)

    def _sweep_tracebacks(self, rows: Iterable[Row], used: Collection[str] = ()) -> None:
        """Delete the shared records that neither these rows use nor `used` names."""
        namespace = self.namespace
        stored = {
            record.key: record
            for record in namespace.scan(TRACEBACKS, prefix=tracebacks.prefix_of(self.job, self.status))
        }
        if not stored or not (unused := stored.keys() - used - _shared_by(rows)):
            return
        namespace.rewrite({(TRACEBACKS, key): erase for key in unused})
        # A run that failed meanwhile may have found its record still there.
        needed = unused & _shared_by(self._rows(since=self.now - LATE_COMMITS))
        namespace.commit([Change(TRACEBACKS, key, ABSENT, stored[key].body, stored[key].lane) for key in needed])

    def _rows(self, since: int | None = None, before: int | None = None) -> Iterator[Row]:
        end = None if before is None else (before, 0)
        query = HistoryQuery(job=self.job, statuses=[self.status], since=since, before=end, limit=BATCH_RECORDS // 4)
        for count, row in enumerate(reads.rows(self.namespace, query)):
            if not count % BATCH_RECORDS:
                self._check()
            yield row

    def _check(self) -> None:
        self.run.check()
        if self.run.stopping:
            raise Cancelled("The worker is shutting down.")


def _was_triggered(row: Row) -> bool:
    return read_entry(row).origin == "trigger"


def _size(row: Row) -> int:
    return len(row.body) + len(row.key) + ROW_BYTES


def _shared_size(row: Row) -> int:
    return shared[1] if (shared := tracebacks.shared_by(row)) else 0


def _shared_by(rows: Iterable[Row]) -> set[str]:
    return {shared[0] for row in rows if (shared := tracebacks.shared_by(row))}
