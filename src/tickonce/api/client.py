"""The half of a scheduler that needs no worker: its store, its reads and its controls."""

from collections.abc import Iterable, Sequence
from datetime import datetime
from time import perf_counter
from typing import Final, get_args

from tickonce.api.core import Core
from tickonce.api.jobs import StoredJob, name_of, pause_terms
from tickonce.cluster import directory, failures, listing, reads
from tickonce.cluster.audit import Audited
from tickonce.cluster.status import ClusterStatus
from tickonce.errors import InvalidValue, NotFound
from tickonce.policy import pauses
from tickonce.policy.deploys import AUDIT, BOOKKEEPING
from tickonce.policy.formats import Action, Status
from tickonce.policy.names import Tick, check_job_name, check_key, is_built_in, parse_run_id
from tickonce.stores import Store
from tickonce.stores.contract import HistoryQuery
from tickonce.values.aio import blocking
from tickonce.values.checks import as_names, check_choice, check_count
from tickonce.values.times import Duration, from_ms, to_ms
from tickonce.views import AuditEntry, JobInfo, Page, Problem, RunRecord, ScheduleInfo, ScheduleStatus, WorkerInfo

MAX_PAGE: Final = 100_000


class Client:
    """Schedules, reads and controls. Every call that touches the store also has an awaitable `.aio`."""

    def __init__(self, core: Core) -> None:
        self.core = core
        """What tickonce's own integrations use. It is no part of the public API."""
        self._handles: dict[str, StoredJob] = {}

    @property
    def namespace(self) -> str:
        """The part of the store that this scheduler uses."""
        return self.core.settings.namespace

    @property
    def store(self) -> Store:
        """The store: the one given, or else the one that `TICKONCE_URL` names."""
        return self.core.namespace.store

    def __getitem__(self, name: str) -> StoredJob:
        """Return the controls of a job, whether or not this process has its code."""
        if check_job_name(name) in BOOKKEEPING:
            raise NotFound(f"There is no job named {name!r}.")
        return self._handles.get(name) or StoredJob(name, self.core)

    __iter__ = None  # or `name in scheduler` would try scheduler[0]

    @blocking
    def ping(self) -> float:
        """Ask the store for its time, and return the seconds that took. Raises `StoreError` if it cannot be used."""
        began = perf_counter()
        self.core.namespace.now(ask=True)
        return perf_counter() - began

    @blocking
    def now(self) -> datetime:
        """Return the store's time, which is what decides when ticks are due."""
        return from_ms(self.core.namespace.now())

    @blocking
    def history(
        self,
        job: str | StoredJob | None = None,
        *,
        key: str | None = None,
        status: Status | Iterable[Status] | None = None,
        since: datetime | None = None,
        until: datetime | None = None,
        limit: int = 100,
        cursor: str | None = None,
    ) -> Page[RunRecord]:
        """Return runs, newest first: those under way, then those that ended from `since` up to `until`.

        Built-in jobs appear only when they are named.
        """
        if key is not None and job is None:
            raise InvalidValue(f"key={key!r:.60} belongs to a job. Name the job too.")
        statuses = None if status is None else as_names(status, "status")
        query = HistoryQuery(
            job=name_of(job),
            key=None if key is None else check_key(key),
            statuses=statuses and [check_choice(each, "status", get_args(Status)) for each in statuses],
            since=None if since is None else to_ms(since, "since"),
            before=None if until is None else (to_ms(until, "until"), 0),
            limit=check_count(limit, "limit", maximum=MAX_PAGE),
        )
        return reads.history(self.core.namespace, query, cursor)

    @blocking
    def attempts(self, run_id: str) -> list[RunRecord]:
        """Return every attempt with this run id, newest first."""
        return reads.attempts(self.core.namespace, parse_run_id(run_id))

    @blocking
    def schedules(
        self,
        job: str | StoredJob | None = None,
        *,
        prefix: str = "",
        status: ScheduleStatus | None = None,
        limit: int = 1000,
        cursor: str | None = None,
    ) -> Page[ScheduleInfo]:
        """Return the stored schedules whose keys start with `prefix`, by job and then key.

        `status` asks for a fact, so "paused" also finds one that still runs, and "failing" any unresolved failure.
        """
        size = check_count(limit, "limit", maximum=MAX_PAGE)
        wanted = None if status is None else check_choice(status, "status", get_args(ScheduleStatus))
        name = name_of(job)
        return listing.schedules(self.core.caught_up(name), name, check_key(prefix), wanted, size, cursor)

    @blocking
    def audit(
        self,
        job: str | StoredJob | None = None,
        *,
        key: str | None = None,
        action: Action | Iterable[Action] | None = None,
        since: datetime | None = None,
        limit: int = 100,
        cursor: str | None = None,
    ) -> Page[AuditEntry]:
        """Return who paused, retried or otherwise stepped in, newest first."""
        actions = None if action is None else as_names(action, "action")
        query = HistoryQuery(
            job=AUDIT,
            key=name_of(job),
            statuses=actions and [check_choice(each, "action", get_args(Action)) for each in actions],
            since=None if since is None else to_ms(since, "since"),
            limit=check_count(limit, "limit", maximum=MAX_PAGE),
        )
        return reads.audit(self.core.namespace, query, None if key is None else check_key(key), cursor)

    @blocking
    def jobs(self, names: Sequence[str] | None = None, *, recent: int = 1) -> list[JobInfo]:
        """Return every stored job at a glance, or those named, each with its `recent` newest runs.

        `recent=0` reads no history, and leaves `last_success_at` None. Built-in jobs appear only when they are named.
        """
        only = None if names is None else [check_job_name(name) for name in as_names(names, "names")]
        status = ClusterStatus(self.core.caught_up(), only)
        listed = [name for name in status.names if only is not None or not is_built_in(name)]
        return status.jobs(listed, check_count(recent, "recent", minimum=0, maximum=1000))

    @blocking
    def workers(self) -> list[WorkerInfo]:
        """Return the live workers, and what each runs."""
        return reads.workers(self.core.namespace)

    @blocking
    def problems(self) -> list[Problem]:
        """Return what needs a person, grouped by job. It is worked out from the store, so it needs no live worker."""
        return ClusterStatus(self.core.caught_up()).problems()

    @blocking
    def retry(self, run_id: str) -> bool:
        """Run a tick that ended badly again, with its id and args. Returns False if it is already on its way."""
        return failures.retry(*self._audited("retry", run_id), self.core.settings.tz)

    @blocking
    def dismiss(self, run_id: str) -> bool:
        """Give up on a tick that failed or was lost: its problem and its hold end. Returns False if it had neither."""
        return failures.dismiss(*self._audited("dismiss", run_id))

    @blocking
    def abort(self, run_id: str) -> bool:
        """Cancel a run wherever it is, or drop one that waits, with no retry. Returns False if there is neither."""
        namespace, tick = self._audited("abort", run_id)
        aborted = failures.abort(namespace, tick)
        attempts = reads.attempts(namespace, tick)
        if not aborted and not attempts:
            raise NotFound(f"There is no run {run_id!r}.")
        if attempts and attempts[0].status == "running":
            directory.alert_workers(self.core.namespace)
        return aborted

    @blocking
    def pause_all(self, *, reason: str = "", until: datetime | Duration | None = None) -> bool:
        """Pause every job, in the whole cluster, and return whether anything changed. `until` is as for `pause`."""
        end, detail = pause_terms(self.core, reason, until)
        return Audited(self.core.namespace, "pause", None, None, detail).edit_control(
            lambda control, now: pauses.pause(control, None, reason, now, end), replace_unreadable=True
        )

    @blocking
    def resume_all(self, *, catch_up: bool = True) -> bool:
        """Undo `pause_all`, and return whether anything changed. Pauses of single jobs and keys stay.

        It counts as downtime. Without `catch_up`, ticks that fell in it are skipped, unless `missed="all"`.
        """
        return Audited(self.core.namespace, "resume", None, None, "catching up" if catch_up else "").edit_control(
            lambda control, now: pauses.resume(control, None, now, catch_up=catch_up or None)
        )

    @blocking
    def delete_all(self, *, confirm: str) -> None:
        """Delete every schedule and all history in the namespace, whose name `confirm` must repeat."""
        if confirm != self.namespace:
            raise InvalidValue(
                f"confirm={confirm!r} is not the namespace. Pass confirm={self.namespace!r} to delete it."
            )
        directory.purge(self.core.namespace, None)

    def _audited(self, action: Action, run_id: str) -> tuple[Audited, Tick]:
        tick = parse_run_id(run_id)
        return Audited(self.core.namespace, action, tick.job, tick.key, tick.id), tick
