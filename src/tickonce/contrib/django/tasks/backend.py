"""Each task is a job, and each enqueued call is a one-shot of it."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from threading import RLock
from typing import Any, Final

from django.conf import settings
from django.tasks import Task, TaskResult
from django.tasks.backends.base import BaseTaskBackend
from django.tasks.exceptions import InvalidTask
from django.tasks.signals import task_enqueued
from django.utils import timezone
from django.utils.module_loading import import_string

from tickonce.api.declaring import job_for
from tickonce.api.jobs import Job
from tickonce.contrib.django.project import project_scheduler
from tickonce.contrib.django.tasks.calls import Call, new_result
from tickonce.contrib.django.tasks.handlers import handler_for
from tickonce.registry.definitions import Definition

_jobs: Final[dict[str, list["TaskJob"]]] = {}
"""The jobs of each task, by its dotted path, in the order of their declaration."""

_declaring: Final = RLock()


class TaskJob(Job[..., Any]):
    """What `scheduler.job` makes of a task. It still serves as that task, so the two decorators can be stacked."""

    def __init__(self, task: "Task[..., Any]", definition: Definition) -> None:
        super().__init__(task.func, definition)
        self.task = task

    def __getattr__(self, name: str) -> Any:
        return getattr(vars(self).get("task"), name)


class Backend(BaseTaskBackend):
    """Stores calls in the project's scheduler. Its `OPTIONS` are job options, such as `retries`."""

    supports_defer = True
    supports_async_task = True

    def validate_task(self, task: "Task[..., Any]") -> None:
        """Django calls this when a task is made, as its module is imported, so this is where its job is declared."""
        super().validate_task(task)
        with _declaring:
            if not any(job.name == task.module_path for job in _jobs_of(task)):
                project_scheduler().job(task.module_path, **self.options)(task)  # type: ignore[arg-type]
        declared = _job_of(task).task
        if task.queue_name != declared.queue_name:
            raise InvalidTask(
                f"{task.module_path} is in the queue {declared.queue_name!r}, and one call cannot go to "
                f"{task.queue_name!r}, since workers choose whole jobs. Define a second task in that queue."
            )

    def enqueue(self, task: "Task[..., Any]", args: Sequence[Any], kwargs: Mapping[str, Any]) -> "TaskResult[Any, Any]":
        """Store the call. Inside `atomic()`, it runs only if that block commits."""
        self.validate_task(task)
        result = new_result(task, "", Call(list(args), dict(kwargs), timezone.now()))  # Django checks the values
        stored = Call(result.args, result.kwargs, result.enqueued_at).stored_for(task)
        at = task.run_after
        if at is not None and timezone.is_naive(at):  # under USE_TZ = False
            at = timezone.make_aware(at, timezone.get_default_timezone())
        result = replace(result, id=_job_of(task).once(at=at, args=stored))
        task_enqueued.send(type(self), task_result=result)
        return result


def _job_of(task: "Task[..., Any]") -> TaskJob:
    """The first job that the app has declared for the task, or else the backend's own.

    The backend's stays declared either way, for the calls that were enqueued before the app had one.
    """
    return min(_jobs_of(task), key=lambda job: job.name == task.module_path)


@job_for.register(Task)
def _declare(task: "Task[..., Any]", define: Callable[..., Definition]) -> TaskJob:
    jobs = _jobs_of(task)
    definition = define(handler_for(task, Backend), None)
    definition.description = (task.func.__doc__ or "").strip().partition("\n")[0][:200]
    definition.tags = tuple(sorted({*definition.tags, task.queue_name}))
    jobs.append(job := TaskJob(task, definition))
    return job


@job_for.register(TaskJob)
def _declare_another(job: TaskJob, define: Callable[..., Definition]) -> TaskJob:
    return _declare(job.task, define)


def _jobs_of(task: "Task[..., Any]") -> list[TaskJob]:
    jobs = _jobs.setdefault(task.module_path, [])
    if jobs and jobs[0].task.func is not task.func:
        raise InvalidTask(
            f"Two tasks are named {task.module_path}, so a worker could not tell which to run. "
            "Give each a `def` of its own."
        )
    return jobs


def is_in_use() -> bool:
    return any(issubclass(import_string(each["BACKEND"]), Backend) for each in settings.TASKS.values())
