"""Ticks that hand their work to Celery, in place of Celery beat."""

import re
from collections.abc import Collection, Iterable, Mapping
from contextlib import suppress
from copy import deepcopy
from datetime import timedelta, tzinfo
from hashlib import blake2b
from typing import Any, Final, Unpack

from tickonce import ConfigurationError, InvalidValue, Job, JobOptions, Jobs, Run, Scheduler, Timetable, cron, every
from tickonce.policy.names import check_job_name
from tickonce.timetables.crons.syntax import compact

try:
    from celery import Celery, schedules
    from celery.app.backends import by_url
    from celery.beat import BeatLazyFunc
except ModuleNotFoundError as error:
    raise ConfigurationError(f"This needs {error.name}, which is not installed. Run: pip install celery") from error

__all__ = ["dispatch", "from_beat", "to_timetable"]

_WEEKDAYS: Final = ("sun", "mon", "tue", "wed", "thu", "fri", "sat")
_ENTRY_KEYS: Final = {"task", "schedule", "args", "kwargs", "options", "relative"}
_DEFAULTS: Final[JobOptions] = {"retries": 8}  # about 40 minutes: a broker's restart must not cost a tick
_CLEANUP: Final = "celery.backend_cleanup"


def dispatch(
    scheduler: Scheduler | Jobs,
    app: Celery,
    task: str,
    timetable: Timetable | None = None,
    *,
    name: str | None = None,
    args: Iterable[Any] = (),
    kwargs: Mapping[str, Any] | None = None,
    options: Mapping[str, Any] | None = None,
    **job_options: Unpack[JobOptions],
) -> Job[..., None]:
    """Declare a job that sends a Celery task, with `run.id` as its task id. The run ends once the task is sent.

    Args:
        scheduler: Where to declare it.
        app: The Celery app. It need not have the task's code.
        task: The task's name.
        timetable: When to send it. With none, when the job is scheduled or triggered.
        name: The job's name. By default, the task's.
        args: The task's positional arguments.
        kwargs: Its keyword arguments. A schedule's own `args` are added to these.
        options: For `apply_async`, such as `queue` or `expires`.
        job_options: As for `Scheduler.job`, except that `retries` is 8 by default.
    """
    if not isinstance(task, str):
        raise InvalidValue(f"task={task!r:.80} is not a task's name. Pass text, such as the task's `.name`.")
    if isinstance(args, str | Mapping) or not isinstance(args, Iterable):
        raise InvalidValue(f"args={args!r:.80} is not a list of positional arguments. Pass a list, or use kwargs=.")
    if "task_id" in (options or {}):
        raise InvalidValue("options cannot hold 'task_id', since that is the run's id. Remove it.")
    positional = list(args)

    def send(run: Run, **scheduled: Any) -> None:
        keywords = {key: _evaluated(value) for key, value in (kwargs or {}).items()} | scheduled
        # A signature keeps a registered task's own serializer and time limits, which send_task would not.
        signature = app.signature(task, args=tuple(map(_evaluated, positional)), kwargs=keywords)
        signature.apply_async(task_id=run.id, **_with_own_headers(options or {}))

    send.__doc__ = f"Send the Celery task {task}."
    return scheduler.job(task if name is None else name, timetable, **_DEFAULTS | job_options)(send)


def from_beat(app: Celery, **job_options: Unpack[JobOptions]) -> Jobs:
    """Return a job for each entry of the app's `beat_schedule`, under the entry's name, for `Scheduler.include`.

    If some entries cannot keep their meaning, the error names them all.
    """
    app.finalize()  # which runs the hooks that call add_periodic_task
    jobs, refusals = Jobs(), []
    for name, entry in (_built_in_entries(app) | dict(app.conf.beat_schedule)).items():
        try:
            _declare_entry(jobs, app, name, entry, job_options)
        except InvalidValue as error:
            refusals.append(f"\n  {name!r}: {error}")
    if refusals:
        raise InvalidValue(f"Take these out of beat_schedule, and declare them with dispatch():{''.join(refusals)}")
    return jobs


def to_timetable(schedule: object, app: Celery) -> Timetable:
    """Return the timetable of a beat entry's schedule: a `crontab`, in the app's zone, or an interval."""
    if isinstance(schedule, int | float | timedelta):
        return every(schedule)
    if type(schedule) not in (schedules.crontab, schedules.schedule):  # a subclass may be due at any time
        raise InvalidValue(f"A {type(schedule).__name__} schedule has no timetable. Use a crontab or an interval.")
    known: Any = schedule
    if known.nowfun is not None:
        raise InvalidValue("A schedule with nowfun= has a clock of its own. For a zone, write cron(..., tz=...).")
    if isinstance(schedule, schedules.crontab):
        return _from_crontab(schedule, _zone(app))
    if known.relative:
        raise InvalidValue("relative=True rounds an interval's times. For round times, write cron(...) or hourly().")
    return every(known.run_every)


def _declare_entry(jobs: Jobs, app: Celery, name: str, entry: Mapping[str, Any], job_options: JobOptions) -> None:
    if not {"task", "schedule"} <= entry.keys() <= _ENTRY_KEYS:
        raise InvalidValue(
            f"It has the keys {', '.join(entry)}. An entry needs task and schedule, and may have args, kwargs, "
            "options and relative."
        )
    schedule = entry["schedule"]
    if entry.get("relative") and isinstance(schedule, int | float | timedelta):
        schedule = schedules.schedule(schedule, relative=True)
    if isinstance(schedule, schedules.crontab) and (deadline := app.conf.beat_cron_starting_deadline):
        job_options = {"lookback": deadline, **job_options}
    sent = {key: entry[key] for key in ("args", "kwargs", "options") if entry.get(key)}
    task = entry["task"]
    dispatch(jobs, app, task, to_timetable(schedule, app), name=_job_name(name, task), **sent, **job_options)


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


def _from_crontab(crontab: Any, zone: str | tzinfo) -> Timetable:
    """Built from the values that Celery has read, since its ranges, steps and order of fields differ from cron's."""
    minute = _steps(crontab.minute) or _field(crontab.minute, 60)
    day = _field(crontab.day_of_month, 31)
    fields = f"{minute} {_field(crontab.hour, 24)} {day} {_field(crontab.month_of_year, 12)}"
    weekday = _field(crontab.day_of_week, 7)
    if "*" in (day, weekday):
        return cron(f"{fields} {weekday}", tz=zone)
    # Celery needs both days to match, and cron either.
    return cron(f"{fields} *", tz=zone).on(",".join(_WEEKDAYS[number] for number in sorted(crontab.day_of_week)))


def _steps(minutes: set[int]) -> str | None:
    return next((f"*/{step}" for step in range(2, 30) if minutes == set(range(0, 60, step))), None)


def _field(values: Collection[int], size: int) -> str:
    return "*" if len(values) == size else compact(values)


def _zone(app: Celery) -> str | tzinfo:
    if app.conf.timezone or app.conf.enable_utc:
        return app.conf.timezone or "UTC"
    raise InvalidValue("With enable_utc=False, each host would use its own zone. Set the Celery app's timezone.")


def _evaluated(value: Any) -> Any:
    return value() if isinstance(value, BeatLazyFunc) else value


def _with_own_headers(options: Mapping[str, Any]) -> dict[str, Any]:
    """Celery and its plug-ins write into the headers, and runs share the options."""
    return {key: deepcopy(value) if key == "headers" else value for key, value in options.items()}
