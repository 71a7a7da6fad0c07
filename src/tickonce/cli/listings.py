"""`tickonce list`, `schedules` and `workers`."""

from collections.abc import Iterable
from datetime import datetime
from typing import Annotated

import typer
from rich.text import Text

from tickonce import BackfillInfo, JobInfo, Problem, ScheduleInfo, Scheduler, WorkerInfo
from tickonce.cli.options import Json, Limit, MaybeJobName, Prefix
from tickonce.cli.output import Cell, badge, clock, complain, heading, plain, print_json, say, table
from tickonce.cli.target import targeted
from tickonce.cluster.status import how_many
from tickonce.diagnosis import find_job
from tickonce.wording import counted, relative, statuses


@targeted
def list_jobs(scheduler: Scheduler, *, json: Json = False) -> None:
    """List the jobs, each with its status, schedule, next run and last run."""
    jobs, now = scheduler.jobs(), scheduler.now()
    if json:
        return print_json(jobs)
    if not jobs:
        return say(
            f"Namespace {scheduler.namespace!r} has no jobs. They appear once a worker has started. "
            "If one has, check the store and --namespace."
        )
    rows = ((badges(job), job.name, in_words(job), _next(job.next_at, now), _last(job, now)) for job in jobs)
    table(("status", "job", "schedule", "next", "last run"), rows, cut=2)
    print_problems([problem for job in jobs for problem in job.problems])


@targeted
def schedules(
    scheduler: Scheduler,
    job: MaybeJobName = None,
    *,
    prefix: Prefix = "",
    status: Annotated[
        str | None, typer.Option("--status", "-s", metavar="STATUS", help="Such as failing, held, paused or ended.")
    ] = None,
    limit: Limit = 100,
    json: Json = False,
) -> None:
    """List the stored schedules, such as a job's one for each tenant."""
    if job is not None:
        find_job(scheduler, job, recent=0)
    page = scheduler.schedules(job, prefix=prefix, status=status, limit=limit)  # type: ignore[arg-type]
    if json:
        print_json(page)
    elif page:
        print_schedules(page, scheduler.now())
    else:
        say("No schedule matches.")
    if page.cursor:
        complain("There are more. Raise --limit, or narrow them with --prefix.", "dim")


@targeted
def workers(scheduler: Scheduler, *, json: Json = False) -> None:
    """List the live workers, and what each is running."""
    found, now = scheduler.workers(), scheduler.now()
    if json:
        return print_json(found)
    if not found:
        return say(f"No worker is alive in namespace {scheduler.namespace!r}.")
    table(("status", "worker", "version", "started", "jobs", "busy", "running"), (_worker(w, now) for w in found))
    for worker in found:
        if worker.labels:
            say(f"Worker {worker.id} has the labels: {', '.join(worker.labels)}.")
        for fault in worker.faults:
            say(f"Worker {worker.id}: {fault}.")
        for run_id in worker.lingering:
            say(f"Worker {worker.id}: the handler of {run_id} was cancelled, and is still running.")


def badges(subject: JobInfo | ScheduleInfo) -> Text:
    return Text(",").join(map(badge, statuses(subject)))


def in_words(job: JobInfo) -> str:
    if job.timetable is not None:
        return job.timetable.describe() + ", overriding the code" * (job.overridden is not None)
    if job.after is not None:
        return f"After {job.after}"
    return "On demand" if job.status == "idle" else "Set at run time"


def backfill_in_words(backfill: BackfillInfo) -> str:
    return f"{counted(backfill.left, 'tick')} left, from {clock(backfill.start)} to {clock(backfill.end)}"


def print_schedules(page: Iterable[ScheduleInfo], now: datetime) -> None:
    rows = (
        (badges(s), s.job, s.key, s.timetable.describe() if s.timetable else "", _next(s.next_at, now)) for s in page
    )
    table(("status", "job", "key", "schedule", "next"), rows, cut=3)


def print_problems(problems: list[Problem]) -> None:
    if problems:
        heading("Problems")
    for problem in problems:
        say("  ", badge(problem.kind), f"  {describe_problem(problem)}")


def describe_problem(problem: Problem) -> str:
    keys = f" (key {problem.key!r})" if problem.key else ""
    if problem.count > 1:
        keys = f" ({how_many(problem.kind, problem.count)}{f', such as of key {problem.key!r}' if problem.key else ''})"
    run = f" [run {problem.run_id}]" if problem.run_id else ""
    is_in_message = problem.cause is None or problem.cause.rstrip(".") in problem.message
    return f"{problem.job}{keys}: {problem.message}{run}" + ("" if is_in_message else f" [cause {problem.cause}]")


def _next(time: datetime | None, now: datetime) -> Text:
    return plain("-", "dim") if time is None else plain(relative(time, now), "" if time > now else "yellow")


def _last(job: JobInfo, now: datetime) -> Text:
    if not job.recent:
        return plain("never", "dim")
    run = job.recent[0]
    return Text.assemble(badge(run.status), f" {relative(run.finished_at or now, now)}")


def _worker(worker: WorkerInfo, now: datetime) -> tuple[Cell, ...]:
    return (
        badge("unwell" if worker.faults else "stopping" if worker.stopping else "paused" if worker.paused else "ok"),
        worker.id,
        worker.version,
        relative(worker.started_at, now),
        str(len(worker.jobs)),
        f"{len(worker.running)}/{worker.concurrency}",
        ", ".join(sorted({run.job for run in worker.running})),
    )
