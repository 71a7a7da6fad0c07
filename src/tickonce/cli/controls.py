"""`tickonce trigger`, `retry`, `abort`, `pause`, `resume` and `remove`. Each holds for the whole cluster."""

import shlex
from typing import Annotated

import typer

from tickonce import InvalidValue, Job, JobInfo, NotFound, Scheduler
from tickonce.cli.feed import Outcomes
from tickonce.cli.history import print_run
from tickonce.cli.options import JobName, Key, MaybeJobName, RunId, Timeout, Wait, read_duration
from tickonce.cli.output import complain, defuse, say
from tickonce.cli.show import print_remains
from tickonce.cli.target import targeted
from tickonce.diagnosis import find_job, refuse_forgotten_key, skipped_by_resuming, why
from tickonce.policy.names import parse_run_id

_ENDED_BADLY = "failed,timed_out,aborted,lost"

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
        _await(outcomes, run_id)


@targeted
def retry(scheduler: Scheduler, run: RunId, *, wait: Wait = False, timeout: Timeout = None) -> None:
    """Run a tick that ended badly again, with the same id and args."""
    _refuse_job_name(scheduler, run, _ENDED_BADLY)
    tick = parse_run_id(run)
    info = find_job(scheduler, tick.job)
    outcomes = watch(scheduler, info, tick.key, timeout)
    say(f"Queued {tick.id}" if scheduler.retry(run) else f"{tick.id} is already on its way.")
    warn_if_unserved(info)
    if wait or timeout:
        _await(outcomes, tick.id)


@targeted
def dismiss(scheduler: Scheduler, run: RunId) -> None:
    """Give up on a tick that failed or was lost. Its problem and its hold end."""
    _refuse_job_name(scheduler, run, _ENDED_BADLY)
    say(f"Dismissed {run}" if scheduler.dismiss(run) else f"Nothing changed: {run} is not an open failure.")


@targeted
def abort(scheduler: Scheduler, run: RunId) -> None:
    """Cancel a run wherever it is, or drop one that waits. It is not retried."""
    _refuse_job_name(scheduler, run, "running")
    say(f"Aborting {run}" if scheduler.abort(run) else f"{run} has already ended, or been told to.")


@targeted
def pause(
    scheduler: Scheduler,
    job: MaybeJobName = None,
    *,
    key: Key = None,
    reason: Annotated[str, typer.Option(metavar="TEXT", help="Shown to whoever asks why it is not running.")] = "",
    everything: Everything = False,
) -> None:
    """Stop a job's ticks from starting. Runs under way finish."""
    what = _subject(scheduler, job, key, everything)
    changed = scheduler.pause_all(reason=reason) if job is None else scheduler[job].pause(key, reason=reason)
    say(f"Paused {what}." if changed else f"Nothing changed: {what} is already paused.")


@targeted
def resume(
    scheduler: Scheduler,
    job: MaybeJobName = None,
    *,
    key: Key = None,
    everything: Everything = False,
    catch_up: Annotated[
        bool | None, typer.Option(help="Treat the pause as downtime, so that the newest tick in it runs. --all does.")
    ] = None,
) -> None:
    """Undo a pause. Ticks that fell in it are skipped, unless the job has missed="all"."""
    what = _subject(scheduler, job, key, everything)
    if job is None:
        changed = scheduler.resume_all(catch_up=catch_up is not False)
        return say(f"Resumed {what}." if changed else f"Nothing changed: {what} has no pause of its own.")
    skips = "" if catch_up else skipped_by_resuming(scheduler, job, key)
    changed = scheduler[job].resume(key, catch_up=bool(catch_up))
    say(f"Resumed {what}. {skips}".rstrip() if changed else f"Nothing changed: {what} has no pause of its own.")
    if (schedule := scheduler[job].get(key or "")) and schedule.status == "held" and schedule.failed_run_id:
        ways = (_command(verb, schedule.failed_run_id) for verb in ("retry", "dismiss"))
        complain(f"It is held after a failure. To go on: {', or '.join(ways)}", "yellow")
    elif any(info.paused_at for info in scheduler.jobs([job], recent=0)):
        wider = "Resume the job, or --all" if key is not None else "Run `tickonce resume --all`"
        complain(f"A wider pause still covers it. {why(scheduler, job, key or '')} {wider}.", "yellow")
    elif key is None and not changed:
        complain(why(scheduler, job), "yellow")
    return None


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
    what = _subject(scheduler, job, key, everything)
    info = None if job is None else find_job(scheduler, job, recent=0)
    if job is not None and key is not None and scheduler[job].get(key) is None:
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
    say(f"Deleted {data} of {what}.")
    if key is None and (info.workers if info else scheduler.workers()):
        complain("Live workers will create again what their code declares. To stop a job, pause it.", "yellow")


def watch(scheduler: Scheduler, job: JobInfo, key: str, timeout: str | None) -> Outcomes:
    return Outcomes(scheduler, job, key, read_duration(timeout, "--timeout") if timeout else None)


def warn_if_unserved(job: JobInfo) -> None:
    if not job.workers:
        complain(f"No live worker has job {job.name!r}, so nothing runs until one starts.", "yellow")


def _await(outcomes: Outcomes, run_id: str) -> None:
    for run in outcomes.follow(lambda run: run.id == run_id, 1):
        print_run(run)
    print_remains(outcomes.ended[run_id])
    if outcomes.bad:
        raise typer.Exit(1)


def _refuse_job_name(scheduler: Scheduler, run: str, statuses: str) -> None:
    """Answer a job's name, where a run's id belongs, with the way to the id."""
    if "@" in run or (job := next((job for job in scheduler.jobs(recent=0) if job.name == run), None)) is None:
        return
    troubled = next((problem.run_id for problem in job.problems if problem.run_id), None)
    advice = f"Its problem is with {troubled}. " if troubled else ""
    raise InvalidValue(
        f"{run!r} is a job, where a run's id belongs. {advice}"
        f"To list its runs: {_command('history', run, '--status', statuses)}"
    )


def _command(*words: str) -> str:
    return shlex.join(("tickonce", *words))


def _subject(scheduler: Scheduler, job: str | None, key: str | None, everything: bool) -> str:
    if everything == (job is not None) or (everything and key is not None):
        raise InvalidValue("Name one job, with or without --key, or else pass --all.")
    if job is None:
        return f"namespace {scheduler.namespace!r}"
    if not isinstance(scheduler[job], Job):  # one in the app's code can be paused ahead of its first deploy
        find_job(scheduler, job, recent=0)
    return f"job {job!r}" if key is None else f"key {key!r} of job {job!r}"
