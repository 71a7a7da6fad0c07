"""The state of every job, and its problems, from a few reads whose cost grows only with unresolved failures."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import cached_property
from itertools import groupby, islice
from operator import attrgetter
from typing import Final, get_args

from msgspec.structs import replace

from tickonce.cluster import awaiting, causes, directory, failures, limits, reads, steps
from tickonce.cluster.namespace import Namespace
from tickonce.cluster.tracebacks import whole
from tickonce.errors import InvalidValue, UnreadableRecord
from tickonce.policy import deploys, edits, pauses, problems
from tickonce.policy.codec import schedule_key
from tickonce.policy.draft import UNREADABLE_RETRY, Draft, decode, readable_body
from tickonce.policy.formats import Declaration, Status
from tickonce.policy.limits import limit_of_lane
from tickonce.policy.names import is_built_in, parse_lane
from tickonce.policy.pauses import is_paused
from tickonce.policy.records import Schedule
from tickonce.policy.retiming import given_timetable
from tickonce.policy.rules import Rules
from tickonce.policy.starts import open_record
from tickonce.policy.ticks import next_run_after_pauses, ticks_between
from tickonce.registry.options import show_options
from tickonce.stores.contract import NEVER, Record, Row
from tickonce.stores.support import in_batches
from tickonce.timetables import Timetable, from_spec
from tickonce.values.times import END, from_ms, roughly
from tickonce.views import JobInfo, Problem, ProblemKind, maybe_time, pauses_in_force, stored_run

COUNT_LIMIT: Final = 1000
COUNT_BUDGET: Final = 100_000
"""When very many lanes have problems at once, each is counted less far."""

WORST_FIRST: Final[tuple[ProblemKind, ...]] = ("dormant", "unreadable", "stuck", "lost", "failing", "overdue")
FINISHED: Final = tuple(status for status in get_args(Status) if status != "running")

_UNDECLARED: Final = Declaration()
_AS_DECLARED: Final = ("description", "tags", "rules", "max_per_worker", "isolation", "max_memory", "after")


class ClusterStatus:
    """One look at a namespace, or at some of its jobs. Unless `is_fresh`, it may reuse a count of many failures."""

    def __init__(self, namespace: Namespace, only: Sequence[str] | None = None, *, is_fresh: bool = False) -> None:
        self._namespace, self._is_fresh = namespace, is_fresh
        self.causes: dict[str, causes.Causes] = {}
        """Once `problems` has been called: those of each job that has failures."""
        self.counted_up_to = COUNT_LIMIT
        """Once `problems` has been called: a count this high may stand for more, unless it is of a cause."""
        self._lanes = lanes = namespace.lanes()
        self._now = lanes.now
        self._control = namespace.control()[0]
        self._registrations = directory.registrations(namespace, only)
        self._beats = directory.live_heartbeats(namespace)
        self._manifests = directory.manifests(namespace, self._beats)
        known = self._registrations.keys() | reads.scheduled_jobs(lanes.wakes)
        self.names = sorted(known if only is None else known.intersection(only))
        self._wakes: dict[str, dict[str, int]] = {name: {} for name in self.names}
        for lane, wake in lanes.wakes.items():
            self._wakes.get(parse_lane(lane).job, {})[lane] = wake
        self._leased: dict[str, list[reads.Leased]] = defaultdict(list)
        for leased in reads.leased_runs(namespace, only[0] if only is not None and len(only) == 1 else None):
            self._leased[leased.run.job].append(leased)
        self._lanes = lanes
        described = limits.describe(namespace, (each for name in self.names for each in self._declaration(name).limits))
        self._limits = {
            name: limits.of_job(self._declaration(name), described, self._wakes[name]) for name in self.names
        }
        live = self._manifests.values()
        self._dormant = {name for name in self.names if deploys.is_dormant(name, self._registrations.get(name), live)}

    def _declaration(self, job: str) -> Declaration:
        return registration.declaration if (registration := self._registrations.get(job)) else _UNDECLARED

    def problems(self) -> list[Problem]:
        """One for each job, kind and cause; by job, and then worst first."""
        return list(self._problems)

    @cached_property
    def _problems(self) -> list[Problem]:
        awake = [name for name in self.names if name not in self._dormant]
        found = [*self._dormant_problems(), *self._lane_problems(awake), *self._run_problems(awake)]
        found += [*self._orphan_problems(awake), *self._label_problems(awake)]
        found += self._frozen_problems({problem.job for problem in found if problem.kind == "stuck"})
        merged: dict[tuple[str, ProblemKind, str | None], list[Problem]] = defaultdict(list)
        for problem in found:
            # When workers are down, built-in jobs are late too. The app's own jobs already report that.
            if not is_built_in(problem.job) or problem.kind not in ("overdue", "dormant", "lost"):
                merged[problem.job, problem.kind, problem.cause].append(problem)
        return [_merge(merged[id_]) for id_ in sorted(merged, key=lambda id_: (id_[0], WORST_FIRST.index(id_[1])))]

    def stuck_runs(self) -> set[str]:
        """The id of every run that is stuck, where `problems` names one for each job."""
        found = (*self._run_problems(self.names), *self._frozen_problems(set()))
        return {problem.run_id for problem in found if problem.kind == "stuck" and problem.run_id}

    def _dormant_problems(self) -> Iterator[Problem]:
        for job in self._dormant:
            wakes = (wake for lane, wake in self._wakes[job].items() if not parse_lane(lane).only_remembers)
            if (wake := min(wakes, default=NEVER)) < NEVER:
                registration = self._registrations.get(job)
                since = (
                    registration.dormant_since if registration and registration.dormant_since else min(wake, self._now)
                )
                message = "No worker declares this job, so it does not run. Deploy its code, or remove it."
                yield Problem(job=job, kind="dormant", message=message, since=from_ms(since))

    def _orphan_problems(self, jobs: list[str]) -> Iterator[Problem]:
        links = [(job, "runs after", parent) for job in jobs if (parent := self._declaration(job).after)]
        links += [(job, "waits for", other) for job in jobs for other in self._declaration(job).wait_for]
        known = directory.registrations(self._namespace, {other for _, _, other in links}) if links else {}
        for job, link, other in links:
            if other not in known or not known[other].digest:
                yield self._unserved(
                    job, f"It {link} job {other!r}, which no worker has ever declared. Check that name."
                )

    def _label_problems(self, jobs: list[str]) -> Iterator[Problem]:
        for job in jobs:
            required = self._declaration(job).requires
            if required and self._beats and not self._workers_for(job):
                options = " ".join(f"--label {label}" for label in required)
                yield self._unserved(
                    job, f"No live worker has the labels that it requires and runs it. Start one with {options}."
                )

    def _unserved(self, job: str, message: str) -> Problem:
        since = min((beat.started_at for beat in self._beats.values()), default=self._now)
        return Problem(job=job, kind="dormant", message=message, since=from_ms(since))

    def _workers_for(self, job: str) -> int:
        manifests = (self._manifests.get(beat.manifest) for beat in self._beats.values())
        return sum(bool(each and job in each.digests and job not in each.excluded) for each in manifests)

    def holding_back(self, job: str, key: str | None) -> str | None:
        """Name the other job or the tenant's limit that a key waits for, or with None, that any key does."""
        if key is None:
            lanes = (name for name in self._wakes[job] if parse_lane(name).awaits or parse_lane(name).tenant)
            records = self._peek(list(islice(lanes, 1)), 1)
        else:
            records = list(self._namespace.read([(job, key)]).values())
        return next(map(self._cause_of_wait, records), None)

    def _cause_of_wait(self, record: Record) -> str | None:
        lane, declaration = parse_lane(record.lane), self._declaration(record.job)
        if lane.awaits:
            jobs = awaiting.with_earlier_jobs(declaration.wait_for, steps.stored_chains(self._namespace))
            if tick := awaiting.holding_back(self._namespace, record, jobs, self._control, 0, self._lanes):
                return f"key {tick.key!r} of job {tick.job!r}" if tick.key else f"job {tick.job!r}"
        if (limit := limit_of_lane(lane, declaration.limits)) is not None:
            return str(limits.describe(self._namespace, [limit], lane.tenant.partition(":")[2])[limit])
        return None

    def _lane_problems(self, jobs: list[str]) -> Iterator[Problem]:
        late: dict[str, int] = {}
        unhealthy: dict[str, int] = {}
        behind: list[str] = []
        for job in jobs:
            for name, wake in self._wakes[job].items():
                lane = parse_lane(name)
                rules = self._declaration(job).rules
                if wake <= (
                    through := problems.overdue_through(lane, rules, pauses.of_job(self._control, job), self._now)
                ):
                    late[name] = through
                if lane.behind and rules.missed == "all":
                    behind.append(name)
                if lane.health:
                    unhealthy[name] = NEVER
        first = {record.lane: record for record in self._peek(list(late | unhealthy), 1)}
        for name, count in self._count(late).items():
            if count and (record := first.get(name)):
                yield self._overdue(record, count)
        counts = self._count(unhealthy)
        for name, count in counts.items():
            if count and (record := first.get(name)) and (problem := self._unreadable(record, count)):
                yield problem
        yield from self._failures({name: n for name, n in counts.items() if parse_lane(name).health != "unreadable"})
        for record in self._peek([name for name in behind if name not in late], 100):
            with suppress(UnreadableRecord):
                if not record.lease_until:
                    yield from self._backlog(decode(record), "for a retry of an earlier one")

    def _backlog(self, draft: Draft, waits: str) -> Iterator[Problem]:
        job = draft.job
        since = problems.behind_since(draft.runnable, self._declaration(job).rules, pauses.of_job(self._control, job))
        if since <= self._now:
            due = draft.runnable.next_tick_due
            message = f"A tick has waited {roughly(self._now - due)} {waits}."
            yield Problem(job=job, kind="overdue", message=message, since=from_ms(due), key=draft.key)

    def _overdue(self, record: Record, count: int) -> Problem:
        due = record.lease_until or record.due_at
        full = (limit for limit in self._limits[record.job] if limit.is_full and not limit.per)
        what = self._cause_of_wait(record) or next(full, "a worker to start it")
        message = f"A tick has waited {roughly(self._now - due)} for {what}."
        if parse_lane(record.lane).unfit:
            message += " Its args do not fit the handler: see `tickonce check --app`."
        faults = (
            f" Worker {worker} cannot: {fault.message}."
            for worker, beat in self._beats.items()
            for fault in beat.faults
            if record.job in fault.stopped_among((record.job,))
        )
        message += next(faults, "")
        key = schedule_key(record.key)
        return Problem(job=record.job, kind="overdue", message=message, since=from_ms(due), count=count, key=key)

    def _failures(self, counts: dict[str, int]) -> Iterator[Problem]:
        """The jobs whose lanes were counted to their ends share one read."""
        with_many = {parse_lane(lane).job for lane, count in counts.items() if count >= self.counted_up_to}
        short = [lane for lane in counts if parse_lane(lane).job not in with_many]
        few = sorted(failures.among(self._peek(short, COUNT_LIMIT)), key=attrgetter("tick"))
        self.causes = {job: causes.of(own) for job, own in groupby(few, attrgetter("tick.job"))}
        for job in with_many:
            self.causes[job] = causes.of_many(self._namespace, job, self._lanes, may_reuse=not self._is_fresh)
        return (problem for own in self.causes.values() for problem in own.problems)

    def _unreadable(self, record: Record, count: int) -> Problem | None:
        job, key = record.job, schedule_key(record.key)
        try:
            decode(record)
        except UnreadableRecord as error:
            since = from_ms(self._now)
            return Problem(job=job, kind="unreadable", message=str(error), since=since, count=count, key=key)
        if parse_lane(record.lane).health == "unreadable":
            message = "A worker of an older release could not read it. It waits for a newer worker, so deploy one."
            since = from_ms(min(self._now, record.due_at - UNREADABLE_RETRY))
            return Problem(job=job, kind="unreadable", message=message, since=since, count=count, key=key)
        return None

    def _run_problems(self, jobs: list[str]) -> Iterator[Problem]:
        for job in jobs:
            for record, draft, run in self._leased.get(job, ()):
                kind: ProblemKind
                if run.status == "lost":
                    kind, since = "lost", record.lease_until + problems.TAKEOVER_ALLOWANCE
                    message = f"Worker {run.worker} died during a run, and no worker has taken it over."
                    if is_paused(pauses.of_job(self._control, job)) and not parse_lane(record.lane).manual:
                        message = f"Worker {run.worker} died during a run, and the pause holds its takeover back."
                else:
                    kind, since = "stuck", problems.stuck_since(draft.runnable, self._declaration(job).rules)
                    assert draft.body.running is not None
                    message = f"A run has gone on for {roughly(self._now - draft.body.running.started_at)}"
                    message += f" on worker {run.worker}."
                if since <= self._now:
                    yield Problem(job=job, kind=kind, message=message, since=from_ms(since), key=run.key, run_id=run.id)
                elif kind == "stuck":
                    yield from self._backlog(draft, "for the runs before it")

    def _frozen_problems(self, known: set[str]) -> Iterator[Problem]:
        for worker, beat in self._beats.items():
            for fault in beat.faults:
                for job in (self._wakes.keys() & fault.jobs) - known if fault.stuck_since is not None else ():
                    runs = (each.run for each in self._leased.get(job, ()) if each.run.worker == worker)
                    key, run_id = next(((run.key, run.id) for run in runs), ("", None))
                    message = f"It waits for worker {worker}: {fault.message}. Restart that worker."
                    since = from_ms(fault.stuck_since or 0)
                    yield Problem(job=job, kind="stuck", message=message, since=since, key=key, run_id=run_id)

    def jobs(self, names: Sequence[str], recent: int) -> list[JobInfo]:
        found: dict[str, list[Problem]] = defaultdict(list)
        for problem in self.problems():
            found[problem.job].append(problem)
        newest: dict[str, list[Row]] = defaultdict(list)
        for row in whole(self._namespace, latest_rows(self._namespace, names, FINISHED, recent)) if recent else ():
            newest[row.job].append(row)
        successes = {row.job: row.at for rows in newest.values() for row in rows[::-1] if row.status == "succeeded"}
        unknown = [name for name in names if name not in successes] if recent else []
        successes |= {row.job: row.at for row in latest_rows(self._namespace, unknown, ["succeeded"], 1)}
        next_times = self._next_times(names)
        jobs = {
            name: self._job(name, found[name], newest[name], successes.get(name), next_times[name]) for name in names
        }
        for (name, _), record in self._namespace.read([(name, "") for name in names if jobs[name].timetable]).items():
            if isinstance(body := readable_body(record), Schedule) and edits.is_overridden(body):
                jobs[name] = replace(
                    jobs[name], timetable=from_spec(given_timetable(body)), overridden=jobs[name].timetable
                )
        return list(jobs.values())

    def _job(self, name: str, found: list[Problem], recent: list[Row], succeeded: int | None, due: int) -> JobInfo:
        declaration = self._declaration(name)
        own = self._limits[name]
        options = show_options(declaration) | ({"limit": ", ".join(limit.terms for limit in own)} if own else {})
        pause = next(iter(in_force := pauses_in_force(self._control, name)), None)
        if pause is not None:
            due = self._next_after_pauses(name, declaration.rules) if all(each.until for each in in_force) else NEVER
        running = sum(leased.run.status == "running" for leased in self._leased.get(name, ()))
        return JobInfo(
            name=name,
            status=found[0].kind if found
            else "dormant" if name in self._dormant and not declaration.is_timer
            else "paused" if pause
            else "running" if running
            else "ok" if due < END
            else "idle",
            **{field: getattr(declaration, field) for field in _AS_DECLARED},
            options=options,
            timetable=_timetable(declaration.timetable),
            uses_threads=declaration.pool == "thread",
            capture_logs=options.get("capture_logs"),
            limits=own,
            limit=max(own, key=lambda limit: limit.is_full, default=None),
            wait_for=declaration.wait_for,
            requires=declaration.requires,
            next_at=from_ms(due) if due < END else None,
            running=running,
            workers=self._workers_for(name),
            paused_at=pause.at if pause else None,
            pauses=in_force,
            pause_reason=pause.reason if pause else None,
            problems=tuple(found),
            last_success_at=maybe_time(succeeded),
            recent=tuple(map(stored_run, recent)),
        )  # fmt: skip

    def _next_after_pauses(self, job: str, rules: Rules) -> int:
        """It goes by the schedules that are first in line, so with very many keys it may be somewhat late."""
        lanes = [lane for lane in self._wakes[job] if not parse_lane(lane).spent]
        schedules = (body for body in map(readable_body, self._peek(lanes, 100)) if isinstance(body, Schedule))
        return min(
            (next_run_after_pauses(each, self._control, job, rules, self._now) for each in schedules), default=NEVER
        )

    def _next_times(self, names: Sequence[str]) -> dict[str, int]:
        """Where a lease may be what wakes a lane, its wake time is no due time, so its first records are read."""
        due = dict.fromkeys(names, NEVER)
        woken_by_lease = []
        for job in names:
            leased = self._leased.get(job, ())
            leases = {(each.record.lane, each.record.lease_until) for each in leased}
            due[job] = min((each.draft.runnable.due_at(self._now) for each in leased), default=NEVER)
            for name, wake in self._wakes[job].items():
                if (lane := parse_lane(name)).spent or lane.health == "unreadable":
                    continue
                if any(name == leased_lane and wake <= until for leased_lane, until in leases) and wake > self._now:
                    woken_by_lease.append(name)
                else:
                    due[job] = min(due[job], wake)
        most_leased = max(map(len, self._leased.values()), default=0)
        for record in self._peek(woken_by_lease, min(most_leased, 200) + 1):
            if not record.lease_until:
                due[record.job] = min(due[record.job], record.due_at)
        return due

    def _peek(self, lanes: list[str], limit: int) -> list[Record]:
        return self._namespace.ask(self._namespace.store.peek, lanes, limit) if lanes else []

    def _count(self, lanes: dict[str, int]) -> dict[str, int]:
        limit = max(1, min(COUNT_LIMIT, COUNT_BUDGET // max(len(lanes), 1)))
        self.counted_up_to = min(self.counted_up_to, limit)
        return self._namespace.ask(self._namespace.store.count, lanes, limit) if lanes else {}


def paused_ticks(namespace: Namespace, job: str, key: str | None, *, catch_up: bool | None = None) -> tuple[int, int]:
    """Count the ticks that ending a job's or a key's pause would skip, and their schedules, up to `COUNT_LIMIT`."""
    lanes, rules = namespace.lanes(), directory.rules_of(namespace, [job]).get(job)
    due = [lane for lane, wake in lanes.wakes.items() if parse_lane(lane).job == job and wake <= lanes.now]
    records = (
        namespace.ask(namespace.store.peek, due, COUNT_LIMIT) if key is None else namespace.read([(job, key)]).values()
    )
    of_job, counts = namespace.control()[0].jobs.get(job, ()), []
    for record in records if rules is None or rules.missed != "all" or catch_up is False else ():
        with suppress(UnreadableRecord):
            schedule = open_record(record).body
            if isinstance(schedule, Schedule) and (pause := pauses.current(of_job if key is None else schedule.pauses)):
                spared = bool(catch_up) and (rules is None or rules.missed == "latest")
                counts.append(max(0, ticks_between(schedule, pause.since, lanes.now) - spared))
    return sum(counts), sum(map(bool, counts))


def may_still_run(namespace: Namespace, job: str | None = None) -> bool:
    """Whether a live worker runs this job, or any, or is free to start it."""
    status = ClusterStatus(namespace, None if job is None else [job])
    own = status.jobs([name for name in status.names if not is_built_in(name)], 0)
    is_free = any(info.workers and (info.running or not info.pauses) for info in own)
    return is_free or bool(running_despite_pauses(namespace, job))


def running_despite_pauses(namespace: Namespace, job: str | None = None, key: str | None = None) -> list[str]:
    """The jobs with triggers, retries or backfills that a live worker is yet to run. No pause holds those back."""
    if job is not None and key is not None:
        names = [record.lane for record in namespace.read([(job, key)]).values()]
    else:
        names = list(namespace.lanes().wakes)
    lanes = (lane for lane in map(parse_lane, names) if lane.manual and not (lane.spent or lane.unfit))
    if not (jobs := {lane.job for lane in lanes if job in (None, lane.job) and not is_built_in(lane.job)}):
        return []
    live = directory.manifests(namespace, directory.live_heartbeats(namespace)).values()
    return sorted(job for job in jobs if any(job in each.digests and job not in each.excluded for each in live))


def how_many(kind: str, count: int) -> str:
    """What a problem's count stands for."""
    if kind in ("failing", "lost"):
        return f"{count:,} ticks"
    return f"{count:,} or more schedules" if count >= COUNT_LIMIT else f"{count:,} schedules"


def latest_rows(namespace: Namespace, jobs: Sequence[str], statuses: Sequence[str], limit: int) -> list[Row]:
    batches = (namespace.ask(namespace.store.latest, batch, statuses, limit) for batch in in_batches(jobs))
    return [row for rows in batches for row in rows]


def _merge(same: list[Problem]) -> Problem:
    first, count = min(same, key=lambda problem: problem.since), sum(problem.count for problem in same)
    return replace(first, count=count if first.kind in ("failing", "lost") else min(count, COUNT_LIMIT))


def _timetable(spec: str) -> Timetable | None:
    with suppress(InvalidValue):  # a newer release may have declared it
        return from_spec(spec) if spec else None
    return None
