"""`tickonce show` and `why`."""

from datetime import datetime
from typing import Annotated, Final

import msgspec
import typer

from tickonce import JobInfo, LimitInfo, NotFound, RunRecord, ScheduleInfo, Scheduler, diagnosis
from tickonce.cli.history import print_runs
from tickonce.cli.listings import backfill_in_words, badges, in_words, print_problems, print_schedules
from tickonce.cli.options import JobName, Json, Key
from tickonce.cli.output import badge, block, facts, heading, moment, plain, print_json, say
from tickonce.cli.target import targeted
from tickonce.cluster import failures
from tickonce.policy.names import parse_run_id
from tickonce.wording import counted, length, outcome

SHOWN: Final = 10


@targeted
def why(scheduler: Scheduler, job: JobName, *, key: Key = None, json: Json = False) -> None:
    """Say in one sentence why a job is not running."""
    sentence = diagnosis.why(scheduler, job, key or "")
    if json:
        return print_json({"job": job, "key": key or "", "why": sentence})
    say(sentence)


@targeted
def show(
    scheduler: Scheduler,
    name: Annotated[str, typer.Argument(metavar="JOB|RUN", help="A job's name or a run's id.", show_default=False)],
    *,
    key: Key = None,
    json: Json = False,
) -> None:
    """Show a job, or a run with its traceback."""
    # A job's name may hold an "@" too.
    if "@" in name and name not in {job.name for job in scheduler.jobs(recent=0)}:
        return _show_run(scheduler, name, json)
    job = diagnosis.find_job(scheduler, name)
    sentence = diagnosis.why(scheduler, name, key or "")
    schedule = diagnosis.find_schedule(scheduler, name, key) if key else scheduler[name].get()
    runs = scheduler.history(name, key=key, limit=SHOWN)
    if key and schedule is None and not runs:
        raise NotFound(f"Job {name!r} has no key {key!r}. List its keys with `tickonce schedules`.")
    if json:
        return print_json({"job": job, "why": sentence, "schedule": schedule, "runs": runs})
    now = scheduler.now()
    say(
        plain(name, "bold"),
        f" (key {key!r})" if key else "",
        "  ",
        badge("idle") if key and not schedule else badges((key and schedule) or job),
    )
    say(sentence)
    say()
    own = _key_facts(job, schedule, scheduler.history(name, key=key, status="succeeded", limit=1), now) if key else {}
    facts({**_job_facts(job, now), **own, **(_schedule_facts(schedule) if schedule else {})})
    if not key:
        print_problems(list(job.problems))
        _print_keys(scheduler, name, now)
    if runs:
        heading("Latest runs")
        print_runs(runs)


def _job_facts(job: JobInfo, now: datetime) -> dict[str, str]:
    return {
        "About": job.description,
        "Schedule": in_words(job),
        "Next": moment(job.next_at, now),
        "Last success": moment(job.last_success_at, now),
        "Workers": str(job.workers),
        "Limit in use": "; ".join(map(_use_of, job.limits)),
        "Tags": ", ".join(job.tags),
        "Options": ", ".join(f"{name}={value}" for name, value in job.options.items()),
    }


def _use_of(limit: LimitInfo) -> str:
    if limit.per:
        return f"{limit.tenants_waiting:,} waiting by {limit.per}"
    return f"{limit.in_use:,} running, {limit.started:,} started lately"


def _key_facts(
    job: JobInfo, schedule: ScheduleInfo | None, successes: list[RunRecord], now: datetime
) -> dict[str, str]:
    """These replace the job's, which may be another key's."""
    timetable = schedule and schedule.timetable
    return {
        "Schedule": timetable.describe() if timetable else in_words(job) if job.after else "",
        "Next": moment(schedule.next_at if schedule else None, now),
        "Last success": moment(successes[0].finished_at if successes else None, now),
        "Last good tick": moment(schedule.last_success_at if schedule else None, now),
    }


def _schedule_facts(schedule: ScheduleInfo) -> dict[str, str]:
    return {
        "Args": _as_json(schedule.args or None),
        "State": _as_json(schedule.state),
        "Waiting": counted(schedule.queued_count, "run") if schedule.queued else "",
        "Queued": ", ".join(schedule.queued[:SHOWN]) + (", ..." if schedule.queued_count > SHOWN else ""),
        "Backfill": "; ".join(map(backfill_in_words, schedule.backfills))
        or (f"{counted(schedule.backfill_left, 'tick')} left" if schedule.backfill_left else ""),
    }


def _print_keys(scheduler: Scheduler, job: str, now: datetime) -> None:
    page = scheduler.schedules(job, limit=SHOWN)
    if any(schedule.key for schedule in page):
        heading("First schedules (`tickonce schedules` lists more)" if page.cursor else "Schedules")
        print_schedules(page, now)


def _show_run(scheduler: Scheduler, run_id: str, json: bool) -> None:
    attempts = scheduler.attempts(run_id)
    if not attempts and "abort" in failures.controls_for(scheduler.core.namespace, parse_run_id(run_id)):
        return (
            print_json({"run": None, "attempts": []}) if json else say(plain(run_id, "bold"), " is waiting to start.")
        )
    if not attempts:
        raise NotFound(f"The history has no run {run_id!r}. It has not started yet, or it has been pruned.")
    run = attempts[0]
    if json:
        return print_json({"run": run, "attempts": attempts})
    say(plain(run_id, "bold"), "  ", badge(run.status))
    say()
    facts(_run_facts(run, scheduler.now()))
    if len(attempts) > 1:
        heading("Attempts")
        print_runs(attempts)
    print_remains(run)


def _run_facts(run: RunRecord, now: datetime) -> dict[str, str]:
    return {
        "Job": run.job,
        "Key": run.key,
        "First tick" if run.ticks > 1 else "Tick": moment(run.scheduled_at, now),
        "Last tick": moment(run.last_tick_at, now) if run.ticks > 1 else "",
        "First period" if run.ticks > 1 else "Period": str(run.period or ""),
        "Skipped": outcome(run) if run.reason else "",
        "Attempt": f"{run.attempt} ({run.cause})" if run.attempt else "",
        "Worker": run.worker,
        "Started": moment(run.started_at, now),
        "Late by": length(run.lateness),
        "Took": length(run.duration),
        "Progress": str(run.progress or ""),
        "Args": _as_json(run.args),
        "Exit status": "" if run.exit_code is None else str(run.exit_code),
    }


def print_remains(run: RunRecord) -> None:
    """Print a run's output and its error, where it has them."""
    for title, text in (("Output", run.output), ("Error", None if run.reason else run.error)):
        if text:
            block(title, text)


def _as_json(value: object) -> str:
    return "" if value is None else msgspec.json.format(msgspec.json.encode(value), indent=0).decode()
