"""Jobs for what beat would send: the entries of `beat_schedule`, or django-celery-beat's rows."""

import re
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from datetime import timedelta
from functools import partial
from hashlib import blake2b
from typing import Any, Final, Unpack

from celery import Celery, schedules
from celery.app.backends import by_url

from tickonce import InvalidValue, Job, JobOptions, Jobs, Timetable
from tickonce.contrib.celery import rows
from tickonce.contrib.celery.resuming import resume_jobs, resume_keys
from tickonce.contrib.celery.schedules import read_schedule
from tickonce.contrib.celery.sending import as_args, dispatch, task_of
from tickonce.policy.names import check_job_name, check_key
from tickonce.values.checks import shown
from tickonce.values.times import to_ms

_ENTRY_KEYS: Final = {"task", "schedule", "args", "kwargs", "options", "relative"}
_CLEANUP: Final = "celery.backend_cleanup"


def from_beat(app: Celery, **job_options: Unpack[JobOptions]) -> Jobs:
    """Return a job for each entry of the app's `beat_schedule`, under the entry's name, for `Scheduler.include`.

    If some entries cannot keep their meaning, the error names them all.
    """
    app.finalize()  # which runs the hooks that call add_periodic_task
    entries = _built_in_entries(app) | dict(app.conf.beat_schedule)
    advice = "Take these out of beat_schedule, and declare them with dispatch()"
    return _declare_all(entries, _declare_entry, app, job_options, advice)


def from_periodic_tasks(app: Celery, tasks: Iterable[Any] | None = None, **job_options: Unpack[JobOptions]) -> Jobs:
    """Return a job for each of django-celery-beat's `PeriodicTask` rows, or for those given, under the row's name.

    The rows are read now, and never written. One that beat would not send again becomes a job with no timetable. If
    some cannot keep their meaning, the error names them all.
    """
    if not isinstance(app, Celery):
        raise InvalidValue(f"{shown(app)} is not a Celery app. Write from_periodic_tasks(app, tasks).")
    advice = "Change these periodic tasks, or leave them out of tasks= and declare them with dispatch()"
    due: dict[str, int] = {}
    jobs = _declare_all(rows.by_name(tasks), partial(_declare_row, due), app, job_options, advice)
    resume_jobs(jobs, due)
    return jobs


def move_periodic_tasks(job: Job[..., Any], app: Celery, tasks: Iterable[Any] | None = None) -> dict[str, str]:
    """Store django-celery-beat's rows as schedules of a job from `dispatch`, each with the row's name as its key.

    By default, those are all the rows of the job's task. Each keeps its arguments, queue and other options. If some
    cannot keep their meaning, the error names them all, and nothing is stored.

    Returns:
        The names of the rows that were left out because beat would not send them again, each with the reason.
    """
    task = task_of(job)
    plans, due, left_out, refusals = {}, {}, {}, []
    for name, row in rows.by_name(tasks, task).items():
        try:
            if row.task != task:
                raise InvalidValue(f"It sends {row.task}, and the job sends {task}.")
            if isinstance(found := rows.timetable_of(row, app), str):
                left_out[name] = f"It {found}."
            else:
                plans[check_key(name)] = found, as_args(rows.message_of(row))
                if (first := rows.next_due(row, app)) is not None:
                    due[name] = to_ms(first, "Its next time")
        except InvalidValue as error:
            refusals.append(f"\n  {name!r}: {error}")
    if refusals:
        raise InvalidValue(f"Change these periodic tasks, or leave them out of tasks=:{''.join(refusals)}")
    job.schedule_many(plans)
    if (transaction := job.cores[-1].open_transaction()) is None:
        resume_keys(job, due)
    else:
        transaction.on_commit(partial(resume_keys, job, due))
    return left_out


def to_timetable(schedule: object, app: Celery) -> Timetable:
    """Return the timetable of a beat entry's schedule, or of one of django-celery-beat's rows.

    A `PeriodicTask` brings its start, its expiry and its interval's phase, which its schedule alone does not have.
    """
    if not rows.is_task(schedule):
        return read_schedule(rows.schedule_in(schedule), app)
    if isinstance(found := rows.timetable_of(schedule, app), str):
        raise InvalidValue(f"The periodic task {shown(str(schedule))} {found}. For its times, pass its .schedule.")
    return found


def _declare_all(
    entries: Mapping[str, Any],
    declare: Callable[[Jobs, Celery, str, Any, JobOptions], None],
    app: Celery,
    job_options: JobOptions,
    advice: str,
) -> Jobs:
    jobs, refusals = Jobs(), []
    for name, entry in entries.items():
        try:
            declare(jobs, app, name, entry, job_options)
        except InvalidValue as error:
            refusals.append(f"\n  {name!r}: {error}")
    if refusals:
        raise InvalidValue(f"{advice}:{''.join(refusals)}")
    return jobs


def _declare_entry(jobs: Jobs, app: Celery, name: str, entry: Mapping[str, Any], job_options: JobOptions) -> None:
    if not {"task", "schedule"} <= entry.keys() <= _ENTRY_KEYS:
        raise InvalidValue(
            f"It has the keys {', '.join(entry)}. An entry needs task and schedule, and may have args, kwargs, "
            "options and relative."
        )
    schedule = entry["schedule"]
    if entry.get("relative") and isinstance(schedule, int | float | timedelta):
        schedule = schedules.schedule(schedule, relative=True)
    if isinstance(schedule, schedules.crontab):
        job_options = _with_deadline(app, job_options)
    sent = {key: entry[key] for key in ("args", "kwargs", "options") if entry.get(key)}
    task = entry["task"]
    dispatch(jobs, app, task, to_timetable(schedule, app), name=_job_name(name, task), **sent, **job_options)


def _declare_row(due: dict[str, int], jobs: Jobs, app: Celery, name: str, row: Any, job_options: JobOptions) -> None:
    """If the row recurs, `due` gets the time at which beat would next send it."""
    found = rows.timetable_of(row, app)
    if row.crontab is not None:
        job_options = _with_deadline(app, job_options)
    timetable = None if isinstance(found, str) else found
    job = dispatch(
        jobs, app, row.task, timetable, name=_job_name(name, row.task), **rows.message_of(row), **job_options
    )
    if timetable is not None and timetable.instant is None and (first := rows.next_due(row, app)) is not None:
        due[job.name] = to_ms(first, "Its next time")


def _with_deadline(app: Celery, job_options: JobOptions) -> JobOptions:
    deadline = app.conf.beat_cron_starting_deadline
    return {"lookback": deadline, **job_options} if deadline else job_options


def _job_name(name: str, task: str) -> str:
    """Celery names an unnamed entry after its call, which can be too long, or differ from one process to the next."""
    if not isinstance(name, str) or not name.startswith(f"{task}("):
        return name
    stable = re.sub(" at 0x[0-9A-Fa-f]+>", ">", name)
    if stable == name:
        with suppress(InvalidValue):
            return check_job_name(name)
    digest = blake2b(stable.encode(errors="backslashreplace"), digest_size=6).hexdigest()
    return f"{task.encode()[:150].decode(errors='ignore')}-{digest}"


def _built_in_entries(app: Celery) -> dict[str, Any]:
    """Beat also deletes old results, from backends that do not expire them."""
    if not app.conf.result_backend or not app.conf.result_expires:
        return {}
    found: Any = by_url(app.conf.result_backend, app.loader)  # the class and its URL: app.backend may connect
    if found[0].supports_autoexpire:
        return {}
    return {_CLEANUP: {"task": _CLEANUP, "schedule": schedules.crontab(0, 4), "options": {"expires": 12 * 3600}}}
