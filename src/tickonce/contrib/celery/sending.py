"""A job that sends a Celery task."""

from collections.abc import Iterable, Mapping
from copy import deepcopy
from typing import Any, Final, Unpack

from celery import Celery
from celery.beat import BeatLazyFunc

from tickonce import InvalidValue, Job, JobOptions, Jobs, Run, Scheduler, Timetable

_DEFAULTS: Final[JobOptions] = {"retries": 8}  # about 40 minutes: a broker's restart must not cost a tick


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


def _evaluated(value: Any) -> Any:
    return value() if isinstance(value, BeatLazyFunc) else value


def _with_own_headers(options: Mapping[str, Any]) -> dict[str, Any]:
    """Celery and its plug-ins write into the headers, and runs share the options."""
    return {key: deepcopy(value) if key == "headers" else value for key, value in options.items()}
