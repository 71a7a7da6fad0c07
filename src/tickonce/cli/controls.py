"""`tickonce trigger`, `abort` and `remove`, and what the commands that step in share."""

import shlex
from collections.abc import Callable
from typing import Annotated

import typer

from tickonce import InvalidValue, Job, JobInfo, NotFound, RunRecord, Scheduler
from tickonce.cli.feed import Outcomes
from tickonce.cli.history import print_run
from tickonce.cli.options import JobName, Key, MaybeJobName, RunId, Timeout, Wait, read_duration
from tickonce.cli.output import complain, console, defuse, progress_bar, say
from tickonce.cli.show import print_remains
from tickonce.cli.target import targeted
from tickonce.cluster.audit import Audited
from tickonce.diagnosis import find_job, find_schedule, refuse_forgotten_key
from tickonce.wording import counted

Everything = Annotated[bool, typer.Option("--all", help="The whole namespace, in place of one job.")]


@targeted
def trigger(
    scheduler: Scheduler, job: JobName, *, key: Key = None, wait: Wait = False, timeout: Timeout = None
) -> None:
    """Run a job now, even if it is paused. Its timetable does not move."""
    info = find_job(scheduler, job)
    if key is None:
        refuse_forgotten_key(scheduler, info, "--key")
    outcomes = watch(scheduler, info, key or "", timeout)
    run_id = scheduler[job].trigger(key or "")
    say(f"Queued {run_id}")
    warn_if_unserved(info)
    if wait or timeout:
        await_run(outcomes, run_id)


@targeted
def abort(scheduler: Scheduler, run: RunId) -> None:
    """Cancel a run wherever it is, or drop one that waits. It is not retried."""
    refuse_job_name(scheduler, run, "running")
    say(f"Aborting {run}" if scheduler.abort(run) else f"{run} has already ended, or been told to.")


@targeted
def remove(
    scheduler: Scheduler,
    job: MaybeJobName = None,
    *,
    key: Key = None,
    everything: Everything = False,
    yes: Annotated[bool, typer.Option("--yes", "-y", help="Do not ask first.")] = False,
) -> None:
    """Delete a job's schedules and history, or one key's schedule. It asks first."""
    what = subject(scheduler, job, key, everything)
    info = None if job is None else find_job(scheduler, job, recent=0)
    if job is not None and key is not None and find_schedule(scheduler, job, key) is None:
        raise NotFound(f"Job {job!r} has no schedule with key {key!r}. List its keys with `tickonce schedules`.")
    data = "all schedules and history" if key is None else "the schedule"
    if not yes and not typer.confirm(defuse(f"Delete {data} of {what} in {scheduler.store!r}?")):
        say("Nothing was deleted.")
        raise typer.Exit(1)
    if job is None:
        scheduler.delete_all(confirm=scheduler.namespace)
    elif key is None:
        scheduler[job].remove()
    else:
        scheduler[job].unschedule(key)
        Audited(scheduler.core.namespace, "remove", job, key).write_now()
    say(f"Deleted {data} of {what}.")
    if key is None and (info.workers if info else scheduler.workers()):
        complain("Live workers will create again what their code declares. To stop a job, pause it.", "yellow")


def watch(scheduler: Scheduler, job: JobInfo, key: str | None, timeout: str | None) -> Outcomes:
    return Outcomes(scheduler, job, key, read_duration(timeout, "--timeout") if timeout else None)


def warn_if_unserved(job: JobInfo) -> None:
    if not job.workers:
        complain(f"No live worker has job {job.name!r}, so nothing runs until one starts.", "yellow")


def await_run(outcomes: Outcomes, run_id: str) -> None:
    for run in outcomes.follow(lambda run: run.id == run_id, 1):
        print_run(run)
    print_remains(outcomes.ended[run_id])
    if outcomes.bad:
        raise typer.Exit(1)


def await_all(outcomes: Outcomes, is_wanted: Callable[[RunRecord], bool], count: int) -> None:
    """Show a bar on a terminal, and otherwise a line for each run."""
    has_bar, done = console(stderr=True).is_interactive, 0
    with progress_bar("Running", count) as advance:
        for run in outcomes.follow(is_wanted, count):
            advance(-done + (done := len(outcomes.ended)))
            if run.finished_at and not has_bar:
                print_run(run)
    for run in outcomes.bad if has_bar else ():
        print_run(run)
    say(f"{counted(count, 'tick')} done, of which {len(outcomes.bad):,} ended badly.")
    if outcomes.bad:
        raise typer.Exit(1)


def refuse_job_name(scheduler: Scheduler, run: str, statuses: str) -> None:
    """Answer a job's name, where a run's id belongs, with the way to the id."""
    if "@" in run or (job := next((job for job in scheduler.jobs(recent=0) if job.name == run), None)) is None:
        return
    troubled = next((problem.run_id for problem in job.problems if problem.run_id), None)
    advice = f"Its problem is with {troubled}. " if troubled else ""
    raise InvalidValue(
        f"{run!r} is a job, where a run's id belongs. {advice}"
        f"To list its runs: {command_line('history', run, '--status', statuses)}"
        + f". For all its failures, pass {shlex.join(('--job', run, '--failing'))}"
        * (statuses != "running")
    )


def command_line(*words: str) -> str:
    return shlex.join(("tickonce", *words))


def subject(scheduler: Scheduler, job: str | None, key: str | None, everything: bool) -> str:
    if everything == (job is not None) or (everything and key is not None):
        raise InvalidValue("Name one job, with or without --key, or else pass --all.")
    if job is None:
        return f"namespace {scheduler.namespace!r}"
    if not isinstance(scheduler[job], Job):  # one in the app's code can be paused ahead of its first deploy
        find_job(scheduler, job, recent=0)
    return f"job {job!r}" if key is None else f"key {key!r} of job {job!r}"
