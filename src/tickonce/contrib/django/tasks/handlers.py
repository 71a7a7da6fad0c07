"""A task as a job's handler, with the context and the signals that Django promises."""

from dataclasses import replace
from importlib import import_module
from inspect import Parameter, Signature, iscoroutinefunction
from traceback import format_exception
from typing import Any, Final

from django.tasks import Task, TaskContext, TaskResult, TaskResultStatus
from django.tasks.base import TaskError
from django.tasks.signals import task_finished, task_started
from django.utils import timezone

from tickonce.contrib.django.tasks.calls import EXTRAS, Call, nameable_parameters, new_result
from tickonce.errors import Cancelled
from tickonce.run import Run
from tickonce.verdicts import Retry, verdict_in

_handlers: Final[dict[str, "_Handler"]] = {}


def handler_for(task: "Task[..., Any]", sender: type) -> Any:
    kind = _AsyncHandler if iscoroutinefunction(task.func) else _SyncHandler
    return _handlers.setdefault(task.module_path, kind(task, sender))


def _imported_handler(module: str, path: str) -> "_Handler":
    import_module(module)
    return _handlers[path]


class _Handler:
    def __init__(self, task: "Task[..., Any]", sender: type) -> None:
        self._task, self._sender = task, sender
        self.__signature__ = _signature_for(task)

    def __reduce__(self) -> tuple[Any, ...]:
        """For `isolation="process"`."""
        return _imported_handler, (self._task.func.__module__, self._task.module_path)

    def _begin(self, run: Run, values: dict[str, Any]) -> "tuple[TaskResult[..., Any], dict[str, Any]]":
        """Return what Django shows of the run, and the values that come from an `around` and not from the store."""
        stored, now = run.args, timezone.now()
        provided = {name: values.pop(name) for name in values.keys() - stored.keys()}
        call = Call.read(self._task, values)
        result = new_result(self._task, run.key if call.enqueued_at else run.id, call)
        # Django counts the attempts by this list. Only the history knows who made the earlier ones.
        workers = [""] * (run.attempt - 1) + [run.worker]
        status = TaskResultStatus.RUNNING
        return replace(result, status=status, started_at=now, last_attempted_at=now, worker_ids=workers), provided

    def _call(self, result: "TaskResult[..., Any]", provided: dict[str, Any]) -> Any:
        context = [TaskContext(task_result=result)] if self._task.takes_context else []
        return self._task.func(*context, *result.args, **result.kwargs, **provided)


class _SyncHandler(_Handler):
    def __call__(self, /, run: Run, **values: Any) -> None:
        result, provided = self._begin(run, values)
        task_started.send_robust(self._sender, task_result=result)
        try:
            value = self._call(result, provided)
        except Exception as error:
            if _is_failure(error):
                task_finished.send_robust(self._sender, task_result=_failed(result, error))
            raise
        task_finished.send_robust(self._sender, task_result=_succeeded(result, value))


class _AsyncHandler(_Handler):
    async def __call__(self, /, run: Run, **values: Any) -> None:
        result, provided = self._begin(run, values)
        await task_started.asend_robust(self._sender, task_result=result)
        try:
            value = await self._call(result, provided)
        except Exception as error:
            if _is_failure(error):
                await task_finished.asend_robust(self._sender, task_result=_failed(result, error))
            raise
        await task_finished.asend_robust(self._sender, task_result=_succeeded(result, value))


def _signature_for(task: "Task[..., Any]") -> Signature:
    """The task's parameters as keywords, so that args are checked as for any job. Django converts none by its type."""
    own = [Parameter("run", Parameter.KEYWORD_ONLY), Parameter(EXTRAS, Parameter.KEYWORD_ONLY, default=None)]
    if (parameters := nameable_parameters(task)) is None:
        parameters = [Parameter("kwargs", Parameter.VAR_KEYWORD)]
    for each in parameters:
        if each.kind is not each.VAR_POSITIONAL:
            kind = each.kind if each.kind is each.VAR_KEYWORD else each.KEYWORD_ONLY
            own.append(each.replace(kind=kind, annotation=each.empty))
    return Signature(own)


def _is_failure(error: Exception) -> bool:
    return not isinstance(error, Cancelled) and not isinstance(verdict_in(error), Retry)


def _failed(result: "TaskResult[..., Any]", error: Exception) -> "TaskResult[..., Any]":
    path = f"{type(error).__module__}.{type(error).__qualname__}"
    errors = [TaskError(exception_class_path=path, traceback="".join(format_exception(error)))]
    return replace(result, status=TaskResultStatus.FAILED, finished_at=timezone.now(), errors=errors)


def _succeeded(result: "TaskResult[..., Any]", value: object) -> "TaskResult[..., Any]":
    result = replace(result, status=TaskResultStatus.SUCCESSFUL, finished_at=timezone.now())
    object.__setattr__(result, "_return_value", value)  # Django's own backends have no other way either
    return result
