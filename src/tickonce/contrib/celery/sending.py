"""A job that sends a Celery task."""

import json
from collections.abc import Iterable, Mapping
from copy import deepcopy
from typing import Any, Final, Unpack
from weakref import WeakKeyDictionary

from celery import Celery
from celery.beat import BeatLazyFunc
from kombu.utils.json import dumps, loads

from tickonce import InvalidValue, Job, JobOptions, Jobs, Run, Scheduler, Timetable

_DEFAULTS: Final[JobOptions] = {"retries": 8}  # about 40 minutes: a broker's restart must not cost a tick
_MESSAGE: Final = "_celery"
_TASKS: Final[WeakKeyDictionary[Job[..., Any], str]] = WeakKeyDictionary()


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
        own = loads(json.dumps(scheduled.pop(_MESSAGE, {})))
        keywords = {key: _evaluated(value) for key, value in (kwargs or {}).items()} | own.get("kwargs", {}) | scheduled
        arguments = (*map(_evaluated, positional), *own.get("args", ()))
        # A signature keeps a registered task's own serializer and time limits, which send_task would not.
        signature = app.signature(task, args=arguments, kwargs=keywords)
        signature.apply_async(task_id=run.id, **_options(options or {}, own.get("options", {})))

    send.__doc__ = f"Send the Celery task {task}."
    job = scheduler.job(task if name is None else name, timetable, **_DEFAULTS | job_options)(send)
    _TASKS[job] = task
    return job


def task_of(job: Job[..., Any]) -> str:
    """The name of the task that a job sends."""
    if not isinstance(job, Job) or job not in _TASKS:
        raise InvalidValue(f"{job!r:.80} does not send a Celery task. Pass a job that dispatch() has returned.")
    return _TASKS[job]


def as_args(message: Mapping[str, Any]) -> dict[str, Any]:
    """The args of a schedule that sends these `args`, `kwargs` and `options`, in JSON that keeps their types."""
    return {_MESSAGE: json.loads(dumps(message))}


def _evaluated(value: Any) -> Any:
    return value() if isinstance(value, BeatLazyFunc) else value


def _options(of_job: Mapping[str, Any], of_schedule: Mapping[str, Any]) -> dict[str, Any]:
    options = {**of_job, **of_schedule}
    if "headers" in options:  # Celery and its plug-ins write into the headers, and runs share the job's
        options["headers"] = deepcopy(of_job.get("headers") or {}) | of_schedule.get("headers", {})
    return options
