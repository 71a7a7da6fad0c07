"""Runs as they start and end, found by asking the store again and again."""

from collections.abc import Callable, Collection, Iterator
from datetime import datetime, timedelta
from functools import partial
from time import monotonic, sleep
from typing import Any, Final

from tickonce import JobInfo, RunRecord, Scheduler, TickonceError
from tickonce.api.client import MAX_PAGE
from tickonce.diagnosis import why
from tickonce.policy.codec import own_key
from tickonce.policy.draft import readable_body
from tickonce.policy.names import parse_run_id
from tickonce.wording import length

POLL: Final = 0.2
REREAD: Final = timedelta(seconds=10)
"""A run is stored a little after the time that it ended, so each look goes back this far."""


class Feed:
    """Returns each attempt once while it is running, if a look falls there, and once when it has ended."""

    def __init__(self, scheduler: Scheduler, job: str | None, since: datetime, **filters: Any) -> None:
        self._scheduler, self._job, self._since, self._filters = scheduler, job, since, filters
        self._seen: set[object] = set()

    def news(self) -> list[RunRecord]:
        """Return what the last call did not, oldest first."""
        now = self._scheduler.now()
        runs: dict[object, RunRecord] = {}
        cursor = None
        while True:
            page = self._scheduler.history(self._job, since=self._since, limit=2000, cursor=cursor, **self._filters)
            runs |= {_identity(run): run for run in page}
            if (cursor := page.cursor) is None:
                break
        seen, self._seen, self._since = self._seen, set(runs), max(self._since, now - REREAD)
        return [run for identity, run in reversed(runs.items()) if identity not in seen]

    def ignore(self, runs: Collection[RunRecord]) -> None:
        self._seen.update(map(_identity, runs))


def _identity(run: RunRecord) -> object:
    return run.id, run.attempt, run.status, run.started_at, run.finished_at


class Outcomes:
    """Follows ticks of a job or a key to their ends, through retries and takeovers. Make it before queuing them."""

    def __init__(self, scheduler: Scheduler, job: JobInfo, key: str | None, timeout: timedelta | None) -> None:
        self._scheduler, self._job, self._key, self._timeout = scheduler, job, key, timeout
        self._feed = Feed(scheduler, job.name, scheduler.now(), key=key)
        self.ended: dict[str, RunRecord] = {}
        """The latest attempt at each tick, once it has ended."""

    @property
    def bad(self) -> list[RunRecord]:
        return [run for run in self.ended.values() if run.status not in ("succeeded", "skipped")]

    def follow(self, is_wanted: Callable[[RunRecord], bool], count: int) -> Iterator[RunRecord]:
        """Yield each start and end of the wanted runs, until `count` ticks have no attempt to come."""
        began = monotonic()
        while True:
            coming = self._coming()  # read first, so that a retry is never missed between the two reads
            news = list(filter(is_wanted, self._feed.news()))
            for run in news:
                self.ended.pop(run.id, None)
                if self._may_be_last(run):
                    self.ended[run.id] = run
                yield run
            if len(self.ended) >= count and not (self.bad and (news or not coming.isdisjoint(self.ended))):
                return
            if self._timeout is not None and monotonic() - began > self._timeout.total_seconds():
                raise TickonceError(
                    f"Stopped waiting after {length(self._timeout)}; nothing was cancelled. "
                    + why(self._scheduler, self._job.name, self._key or "")
                )
            sleep(POLL)

    def _coming(self) -> set[str]:
        return self._coming_in_schedules() | self._coming_apart()

    def _coming_apart(self) -> set[str]:
        """Under `overlap=True`, a tick waits for its retry in a record of its own."""
        ids = {(self._job.name, own_key(parse_run_id(run.id))): run.id for run in self.bad}
        records = self._scheduler.core.namespace.read(list(ids))
        return {ids[id_] for id_, record in records.items() if (body := readable_body(record)) and body.has_work}

    def _coming_in_schedules(self) -> set[str]:
        if self._key is not None:
            schedules = [*filter(None, [self._scheduler[self._job.name].get(self._key)])]
        else:  # only a tick that has ended badly can have another attempt to come
            read = partial(self._scheduler.schedules, self._job.name, limit=MAX_PAGE)
            schedules = [*read(status="retrying"), *read(status="running")] if self.bad else []
        return {id_ for each in schedules for id_ in (*each.queued, *([each.running.id] if each.running else ()))}

    def _may_be_last(self, run: RunRecord) -> bool:
        if run.status == "deferred":
            return False
        if run.status in ("lost", "interrupted") and self._job.rules.delivery == "at_least_once":
            return False
        return run.finished_at is not None
