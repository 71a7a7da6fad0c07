"""One sentence on what a job is doing, or on why it is not running."""

from itertools import islice

from tickonce.api.jobs import Job
from tickonce.api.scheduler import Scheduler
from tickonce.cluster import listing
from tickonce.cluster.status import COUNT_LIMIT, ClusterStatus, how_many, paused_ticks
from tickonce.errors import InvalidValue, NotFound
from tickonce.policy.names import check_key, parse_run_id
from tickonce.policy.shares import fair_share
from tickonce.values.checks import suggest
from tickonce.views import JobInfo, LimitInfo, PauseInfo, Problem, ScheduleInfo, WorkerInfo, pauses_in_force
from tickonce.wording import counted, length, outcome, purpose, relative

_PASSIVE = ("aborted", "interrupted", "lost", "skipped", "deferred")
_KEYS_COUNTED = 20
_NEVER_STARTED = "is declared in code, but no worker has started with it on this store"


def why(scheduler: Scheduler, job: str, key: str = "") -> str:
    """Say what a job, or one of its keys, is doing or waiting for. Raises `NotFound` if there is no such job.

    With no key, it speaks of the key that has the job's worst problem, if one has.
    """
    if isinstance(scheduler[job], Job) and not scheduler.jobs([job], recent=0):
        return f"It {_NEVER_STARTED}."
    info = find_job(scheduler, job)
    subject, besides = "It", "" if key else _other_causes(info.problems) + _override(info)
    if not key and info.problems and info.status != "dormant" and (problem := info.problems[0]).key:
        key = problem.key
        among = f", among {how_many(problem.kind, problem.count)} with this problem,"
        subject = f"Key {key!r}{among * (problem.count > 1)}"
    diagnosis = _Diagnosis(scheduler, info, key)
    return f"{subject} {diagnosis.finding()}{diagnosis.waiting_steps()}{besides}."


def skipped_by_resuming(scheduler: Scheduler, job: str, key: str | None, *, catch_up: bool | None = None) -> str:
    """Say what a `resume` now would skip, or nothing if that is nothing."""
    ticks, schedules = paused_ticks(scheduler.core.caught_up(), job, key, catch_up=catch_up)
    if not ticks:
        return ""
    whose = f" of {'at least ' * (schedules >= COUNT_LIMIT)}{schedules:,} schedules" if schedules > 1 else ""
    return f"It skips {counted(ticks, 'tick')}{whose} that fell in the pause, which a backfill can still run."


def pauses_over(scheduler: Scheduler, job: str | None, key: str | None) -> tuple[PauseInfo, ...]:
    """Return the pauses that cover a key, a job or, with neither, the whole namespace; narrowest first."""
    if job is not None and key is not None and (schedule := scheduler[job].get(key)) is not None:
        return schedule.pauses
    return pauses_in_force(scheduler.core.namespace.control()[0], job or "")


def misfit_problems(scheduler: Scheduler) -> list[Problem]:
    """Read every schedule of this process's jobs, and return a problem for each job that could not take some args."""
    namespace, registry, found = scheduler.core.caught_up(), scheduler.core.registry, []
    for job in [job for job in registry.jobs.values() if job.pool != "built_in"]:
        errors: dict[str, Exception] = {}
        for key, args in listing.waiting_args(namespace, job.name):
            try:
                job.handler.fit(args, registry.provided)
            except Exception as error:
                errors[key] = error
        for key, first in islice(errors.items(), 1):
            message = f"This code would leave its ticks waiting, since their args do not fit. {first}"
            found.append(
                Problem(
                    job=job.name, kind="overdue", message=message, since=scheduler.now(), count=len(errors), key=key
                )
            )
    for info in scheduler.jobs(recent=0) if registry.jobs else ():
        if (
            info.name not in registry.jobs
            and info.next_at
            and info.status != "dormant"
            and not info.name.startswith("cron:")
        ):
            message = "This code does not declare it, so its schedules would stop. Keep it, or remove it."
            found.append(Problem(job=info.name, kind="dormant", message=message, since=scheduler.now()))
    return found


def find_job(scheduler: Scheduler, name: str, *, recent: int = 1) -> JobInfo:
    """Return a stored job, or raise `NotFound` with the name that was probably meant."""
    for info in scheduler.jobs([name], recent=recent):
        return info
    if isinstance(scheduler[name], Job):
        raise NotFound(f"Job {name!r} {_NEVER_STARTED}. Start one first.")
    known = [info.name for info in scheduler.jobs(recent=0)]
    job, slash, key = name.partition("/")
    if not known:
        advice = " It has no jobs at all, so check the store and the namespace."
    elif slash and job in known:
        advice = f" Give the job {job!r} and the key {key!r} separately."
    else:
        advice = suggest(name, known)
    raise NotFound(f"There is no job named {name!r} in namespace {scheduler.namespace!r}.{advice}")


def find_schedule(scheduler: Scheduler, job: str, key: str) -> ScheduleInfo | None:
    """As a job's `get`, but also for a schedule whose timetable has ended, or that has only a failure left."""
    return listing.get(scheduler.core.caught_up(job, check_key(key)), job, key, even_if_over=True)


def refuse_forgotten_key(scheduler: Scheduler, job: JobInfo, option: str) -> None:
    """Raise `InvalidValue` if all of a job's schedules have keys, so that a run with none would be for nobody.

    `option` is what the person calls the key, such as "--key".
    """
    if job.timetable is None and (first := scheduler.schedules(job.name, limit=1)) and first[0].key:
        raise InvalidValue(
            f"Job {job.name!r} has a schedule for each key, such as {first[0].key!r}. Choose one with {option}. "
            f'If you do mean no key, give {option} as "".'
        )


class _Diagnosis:
    """Each check returns the end of the sentence, or None if it has nothing to say."""

    def __init__(self, scheduler: Scheduler, job: JobInfo, key: str) -> None:
        self._scheduler, self._job, self._key = scheduler, job, key
        self._schedule = scheduler[job.name].get(key)
        self._workers = scheduler.workers()
        self._able = [worker for worker in self._workers if job.name in worker.jobs]
        self._now = scheduler.now()
        self._next_at = self._schedule.next_at if key and self._schedule else job.next_at
        self._last = next(iter(job.recent), None)
        if key:
            self._last = next((run for run in scheduler.history(job.name, key=key, limit=5) if run.finished_at), None)

    def finding(self) -> str:
        return self._running() or self._gone() or self._stopped() or self._unserved() or self._due() or self._waiting()

    def waiting_steps(self) -> str:
        """For a step: how many ticks wait at this key, or with no key, at the job's first keys."""
        if not self._job.after:
            return ""
        if self._key:
            count, is_partial = self._schedule.queued_count if self._schedule else 0, False
        else:
            page = self._scheduler.schedules(self._job.name, limit=_KEYS_COUNTED)
            count, is_partial = sum(each.queued_count for each in page), page.cursor is not None
        verb = "waits" if count == 1 else "wait"
        return f"; {'at least ' * is_partial}{counted(count, 'tick')} {verb} at this step" if count else ""

    def _gone(self) -> str | None:
        if self._schedule is not None and self._schedule.status == "unreadable":
            return f"cannot run, because its stored record is unreadable: {_clause(self._schedule.error)}"
        for problem in self._job.problems:
            if problem.kind == "unreadable" and problem.key == self._key:
                return "cannot run on the workers of an older release, and waits for a newer one"
        if self._job.status == "stuck" and not self._job.running and not self._key:
            return f"is stuck: {_clause(self._job.problems[0].message).replace('It', 'it', 1)}"
        if self._schedule is None and self._key and not self._job.after:
            return f"has nothing more scheduled{self._last_run()}" if self._last else "has no schedule with that key"
        return None

    def _running(self) -> str | None:
        run = self._schedule.running if self._schedule else None
        if run is None and (self._job.running or self._job.status == "lost"):
            # Its runs are those of other keys, or overlapping ones, which a schedule does not show.
            runs = self._scheduler.history(self._job.name, key=self._key or None, status=("running", "lost"), limit=1)
            run = next((run for run in runs if run.finished_at is None), None)
        if run is None or run.started_at is None:
            return None
        if run.status == "lost":
            paused = self._job.paused_at and "the pause holds its takeover back"
            then = paused or self._unserved() or self._full() or "is about to be taken over"
            return f"was cut off when worker {run.worker} stopped answering, and {then}"
        where = f"on worker {run.worker} for {length(self._now - run.started_at)}"
        where += f" (period {run.period})" if run.period else ""
        if any(problem.kind == "stuck" and problem.run_id == run.id for problem in self._job.problems):
            faults = (self._fault(worker) for worker in self._workers if worker.id == run.worker)
            because = next((f", and {fault}" for fault in faults if fault), "")
            return f"is stuck: run {run.id} has been running {where}{because}"
        if self._job.running > 1 and not self._key:
            return f"has {self._job.running:,} runs under way{self._behind_limit()}"
        blocks = self._schedule is not None and self._schedule.running is not None and self._is_due()
        where += f" ({run.progress})" if run.progress else ""
        if stopped := self._stopped():
            return f"has been running {where}, and {stopped}"
        return f"has been running {where}" + (
            ", and its next tick waits for that run" if blocks else self._behind_limit()
        )

    def _behind_limit(self) -> str:
        limit = self._job.limit
        return f", and more wait for {limit}" if limit and limit.is_full and self._is_due() and not self._key else ""

    def _stopped(self) -> str | None:
        schedule, job = self._schedule, self._job
        facts = [self._paused(pause) for pause in (schedule.pauses if schedule else job.pauses)]
        if schedule is not None and schedule.held:
            failed = self._scheduler.attempts(schedule.failed_run_id) if schedule.failed_run_id else []
            tick = f"the tick {purpose(failed[0])}" if failed and failed[0].period else "a tick"
            facts.insert(
                0, f"is held until someone retries or dismisses it, because {tick} failed: {_clause(schedule.error)}"
            )
        return "; and it ".join(facts) or None

    def _paused(self, pause: PauseInfo) -> str:
        how = (
            " with every other job"
            if pause.scope == "all"
            else " with its job" * (pause.scope == "job" and bool(self._key))
        )
        ending = f", and resumes {relative(pause.until, self._now)}" if pause.until else ""
        return f"was paused {relative(pause.at, self._now)}{how}{ending}{_because(pause.reason)}"

    def _unserved(self) -> str | None:
        if not self._workers:
            due = f", and a tick fell due {self._next()}" if self._is_due() else ""
            return f"cannot run, because no worker is alive{due}"
        if self._job.status == "dormant" and self._able:
            return _clause(self._job.problems[0].message).removeprefix("It ").removesuffix(". Check that name")
        if self._job.requires and not self._able and not any(map(self._has_labels, self._workers)):
            labels = " together with ".join(map(repr, self._job.requires))
            return f"cannot run, because no live worker has the label {labels}"
        if self._job.status == "dormant":
            return "cannot run, because no live worker has its code"
        if not self._able:
            return "cannot run, because each live worker lacks its code or was started without it (only or exclude)"
        if not self._willing():
            return "cannot run, because each worker that has it has paused it locally or is shutting down"
        if all(map(self._fault, willing := self._willing())):
            others = ", and no other worker can run it" if len(willing) > 1 else ""
            return f"cannot run on worker {willing[0].id}, because {self._fault(willing[0])}{others}"
        return None

    def _due(self) -> str | None:
        if not self._is_due():
            return None
        if any("do not fit" in problem.message and problem.key == self._key for problem in self._job.problems):
            return f"fell due {self._next()}, and waits for a worker whose handler takes its args"
        if self._job.wait_for or any(limit.per for limit in self._job.limits):
            status = ClusterStatus(self._scheduler.core.namespace, [self._job.name])
            if cause := status.holding_back(self._job.name, self._key or None):
                return f"fell due {self._next()}, and waits for {cause}"
        return self._full() or f"fell due {self._next()}, and waits for a worker to claim it"

    def _waiting(self) -> str:
        schedule, last = self._schedule, self._last
        if schedule is None and last is not None and last.status in ("failed", "timed_out", "deferred"):
            schedule = self._scheduler[self._job.name].get(last.key)
        if schedule is not None and schedule.status == "retrying" and schedule.next_at and schedule.next_at > self._now:
            which = f" of key {schedule.key!r}" if schedule.key != self._key else ""
            was = "put off by its handler" if last and last.status == "deferred" else "backing off after a failed run"
            return f"is {was}{which}, and tries again {relative(schedule.next_at, self._now)}"
        then = f"runs next {self._next()}" if self._next_at else "has nothing scheduled"
        if self._job.after and not self._next_at:
            then = f"runs after each success of job {self._job.after!r}"
        if schedule is not None and schedule.error:
            which = "an earlier" if last is not None and last.status == "succeeded" else "its last"
            return f"{then}, but {which} tick ended badly: {_clause(schedule.error)}"
        if self._next_at and self._schedule is None:
            return f"has a schedule for each key, and the earliest {then}{self._last_run()}"
        return then + self._last_run()

    def _full(self) -> str | None:
        for limit in (limit for limit in self._job.limits if limit.is_full and not limit.per):
            stuck = (
                f", which the cancelled run {id_} still holds on worker {w.id}"
                for w in self._workers
                for id_ in w.lingering
                if self._shares(limit, id_)
            )
            return f"waits for {limit}{next(stuck, '')}"
        limits = {self._limit_reached(worker) for worker in self._willing()}
        if not limits or "" in limits:
            return None
        return f"waits because each worker that has it is full ({', '.join(sorted(limits))})"

    def _shares(self, limit: LimitInfo, run_id: str) -> bool:
        name = parse_run_id(run_id).job
        others = self._scheduler.jobs([name], recent=0) if limit.name else []
        return name == self._job.name or any(each.name == limit.name for other in others for each in other.limits)

    def _has_labels(self, worker: WorkerInfo) -> bool:
        return set(self._job.requires) <= set(worker.labels)

    def _limit_reached(self, worker: WorkerInfo) -> str:
        job, running = self._job, worker.running
        taken = sum(run.job == job.name for run in running)
        if job.max_per_worker and taken >= job.max_per_worker:
            return f"max_per_worker={job.max_per_worker}"
        served = self._scheduler.jobs(worker.jobs, recent=0) if running else []
        pools = [("concurrency", worker.concurrency, set(worker.jobs))]
        if job.uses_threads:
            pools.append(("threads", worker.threads, {other.name for other in served if other.uses_threads}))
        if job.isolation:
            pools.append(("processes", worker.processes, {other.name for other in served if other.isolation}))
        for option, limit, jobs in pools if running else ():
            if (free := limit - sum(run.job in jobs for run in running)) <= 0:
                return f"{option}={limit}"
            if len(jobs) > 1 and not job.max_per_worker and not fair_share(limit, free, taken):
                return f"{option}={limit}, less what is kept for other jobs"
        return ""

    def _fault(self, worker: WorkerInfo) -> str:
        return next((fault for fault, jobs in worker.faults.items() if self._job.name in jobs), "")

    def _willing(self) -> list[WorkerInfo]:
        return [each for each in self._able if not (each.paused or each.stopping or self._job.name in each.paused_jobs)]

    def _is_due(self) -> bool:
        return self._next_at is not None and self._next_at <= self._now

    def _next(self) -> str:
        return relative(self._next_at or self._now, self._now)

    def _last_run(self) -> str:
        last = self._last
        if last is None or last.finished_at is None:
            return ""
        ended = f"was {last.status}" if last.status in _PASSIVE else last.status.replace("_", " ")
        which = f"its last run, {purpose(last)}," if last.period else "its last run"
        if any(last.id in worker.lingering for worker in self._workers):
            return f"; {which} {ended}, but its handler is still running on worker {last.worker}"
        return f"; {which} {ended} {relative(last.finished_at, self._now)}{_because(outcome(last))}"


def _other_causes(problems: tuple[Problem, ...]) -> str:
    """The sentence speaks of the first problem, so this adds the failures that have other causes."""
    others = [problem for problem in problems[1:] if problem.cause is not None]
    if not others:
        return ""
    ticks = counted(sum(problem.count for problem in others), "tick")
    return f"; and {ticks} ended badly " + ("with other causes" if others[1:] else f"with {_clause(others[0].cause)}")


def _override(job: JobInfo) -> str:
    return (
        f"; its timetable was rescheduled, and overrides the code's: {job.overridden.describe()}"
        if job.overridden
        else ""
    )


def _clause(text: str | None) -> str:
    return (text or "").rstrip(". ")


def _because(reason: str | None) -> str:
    return f": {_clause(reason)}" if reason else ""
