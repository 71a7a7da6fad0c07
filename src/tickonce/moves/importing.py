"""Reading a file into a namespace: one pass checks everything, and a second writes."""

from collections.abc import Iterable, Iterator, Sequence
from functools import partial
from itertools import groupby, islice
from typing import Final

from msgspec import json

from tickonce.cluster import reads, steps
from tickonce.cluster.audit import Audited
from tickonce.cluster.namespace import Namespace, in_parallel
from tickonce.errors import InvalidValue
from tickonce.moves.carrying import Advance, Place, add_pauses, batches, is_only_declared, refuse_live_workers
from tickonce.moves.files import Reader, RecordLine, RowLine, Trailer
from tickonce.policy.codec import read_control, schedule_key
from tickonce.policy.deploys import STEPS
from tickonce.policy.names import is_built_in
from tickonce.stores.contract import ABSENT, CONTROL, Change, HistoryQuery, Record, Row
from tickonce.values.times import roughly

CLOCK_PATIENCE: Final = 10_000


class Import:
    """Making one reads the whole file, and raises `InvalidValue` if anything stands in the way."""

    def __init__(self, namespace: Namespace, reader: Reader, advance: Advance) -> None:
        self._namespace, self._reader = namespace, reader
        jobs: set[str] = set()
        for count, line in enumerate(reader, 1):
            jobs.add(line.job)
            if not count % 1000:
                advance(1000)
        self.trailer: Trailer = reader.trailer
        self._place = Place(namespace, self.trailer.sha256[:32])
        self.was_done = self._place.bookmark.is_done
        if not self.was_done:
            self._check({job for job in jobs if not is_built_in(job)})

    def _left(self) -> Iterator[RowLine | RecordLine]:
        return islice(self._reader, self._place.bookmark.line, None)

    def _check(self, jobs: set[str]) -> None:
        namespace = self._namespace
        refuse_live_workers(namespace, jobs, "Stop the workers of this store first.")
        if shared := jobs & reads.scheduled_jobs(namespace.lanes().wakes):
            for batch in batches(_change(e) for e in self._left() if isinstance(e, RecordLine) and e.job in shared):
                stored = namespace.read([(change.job, change.key) for change in batch])
                for change in batch:
                    _refuse_clash(change, stored.get((change.job, change.key)))
        for job in () if self._place.is_resumed else sorted(jobs):
            if namespace.ask(namespace.store.history, HistoryQuery(job=job, limit=1)):
                raise InvalidValue(f"Job {job!r} already has history in this store. {_REMOVE}")
        if (behind := self.trailer.tokens_below // 1000 + 1 - namespace.now(ask=True)) > CLOCK_PATIENCE:
            raise InvalidValue(
                f"This store's clock is {roughly(behind)} behind the export, so fencing tokens would shrink. "
                "Set it right, or wait that long. Nothing was changed."
            )
        namespace.clock.sleep(max(behind, 0) / 1000)

    def write(self, name: str, advance: Advance) -> None:
        place = self._place
        advance(place.bookmark.line)
        place.save()
        for is_record, lines in groupby(self._left(), lambda line: isinstance(line, RecordLine)):
            if is_record:
                for changes in batches(_changes(lines), 6000):
                    in_parallel(self._create, changes)
                    place.bookmark.line += len(changes)
                    place.save()
                    advance(len(changes))
            else:
                for rows in batches(_rows(lines), 10_000):
                    place.bookmark.line += len(rows)
                    place.save(rows)
                    advance(len(rows))
        Audited(self._namespace, "import", None, None, name).write_now()
        place.bookmark.is_done = True
        place.save()

    def _create(self, changes: Sequence[Change]) -> None:
        namespace, plain = self._namespace, {}
        for change in changes:
            if change.job == CONTROL[0]:
                brought = read_control(change.body or "")
                namespace.edit_control(lambda control, now: add_pauses(control, brought))  # noqa: B023 (used at once)
            elif change.job == STEPS[0]:
                steps.set_parents(namespace, json.decode(change.body or "", type=dict[str, str]))
            else:
                plain[change.job, change.key] = change
        existing = namespace.commit(list(plain.values()))
        namespace.rewrite({id_: partial(_replace, plain[id_]) for id_ in existing}, existing)


_REMOVE: Final = "Delete that with `tickonce remove`, or import into another --namespace. Nothing was changed."


def _changes(lines: Iterable[RowLine | RecordLine]) -> Iterator[Change]:
    return (_change(line) for line in lines if isinstance(line, RecordLine))


def _change(line: RecordLine) -> Change:
    return Change(line.job, line.key, ABSENT, line.body, line.lane, line.due_at)


def _rows(lines: Iterable[RowLine | RecordLine]) -> Iterator[Row]:
    return (Row(e.job, e.key, e.status, e.at, 0, e.tick, e.body) for e in lines if isinstance(e, RowLine))


def _refuse_clash(change: Change, record: Record | None) -> None:
    if (
        record is not None
        and record.body != change.body
        and not is_built_in(record.job)
        and not is_only_declared(record)
    ):
        key = schedule_key(record.key)
        raise InvalidValue(f"Job {record.job!r} already has another schedule with key {key!r} in this store. {_REMOVE}")


def _replace(change: Change, record: Record | None, now: int) -> Change | None:
    _refuse_clash(change, record)
    change.expect = record.version if record else ABSENT
    return None if record and record.body == change.body else change
