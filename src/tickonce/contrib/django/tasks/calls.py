"""A call of a task, as a one-shot's args.

Values are stored under their parameters' names, like any job's. So they can be read in the dashboard, a step can
take them, and `job.schedule(args=...)` works on a task. What has no such name goes under `EXTRAS`.
"""

import inspect
from datetime import datetime
from functools import cache
from itertools import takewhile
from typing import Any, Final, NamedTuple

from django.tasks import Task, TaskResult, TaskResultStatus
from msgspec import Struct, convert

from tickonce.errors import InvalidValue

EXTRAS: Final = "_enqueued"
RESERVED: Final = ("run", EXTRAS)


class _Extras(Struct, omit_defaults=True):
    at: datetime | None = None
    by_position: int = 0
    """How many of the named values were given by position."""
    args: list[Any] = []
    """The positional values that follow those."""
    kwargs: dict[str, Any] = {}
    """Those with a reserved name."""


class Call(NamedTuple):
    args: list[Any]
    kwargs: dict[str, Any]
    enqueued_at: datetime | None
    """None for the tick of a timetable, and whatever else did not come from `enqueue`."""

    def stored_for(self, task: "Task[..., Any]") -> dict[str, Any]:
        named = dict(zip(_positional_names(task), self.args, strict=False))
        extras = _Extras(self.enqueued_at, len(named), self.args[len(named) :])
        if extras.args and (parameters := nameable_parameters(task)) is not None and _takes_no_more(parameters):
            raise InvalidValue(
                f"{task.module_path} takes {len(named)} positional argument(s), and got {len(self.args)}."
            )
        for name, value in self.kwargs.items():
            if name in named:
                raise InvalidValue(f"{task.module_path} got {name!r} both by position and by name. Give it once.")
            (extras.kwargs if name in RESERVED else named)[name] = value
        return named | {EXTRAS: extras}

    @staticmethod
    def read(task: "Task[..., Any]", stored: dict[str, Any]) -> "Call":
        named = dict(stored)
        extras = convert(named.pop(EXTRAS, {}), _Extras)
        names = list(takewhile(named.__contains__, _positional_names(task)[: extras.by_position]))
        args = [named.pop(name) for name in names]
        return Call(args + extras.args, named | extras.kwargs, extras.at)


def nameable_parameters(task: "Task[..., Any]") -> list[inspect.Parameter] | None:
    """Those that a call fills. None if one of them cannot be given by its name."""
    parameters = _parameters(task.func)
    if task.takes_context and parameters and parameters[0].name == "context":
        parameters = parameters[1:]
    is_nameable = all(each.kind is not each.POSITIONAL_ONLY and each.name not in RESERVED for each in parameters)
    return parameters if is_nameable else None


@cache
def _parameters(function: Any) -> list[inspect.Parameter]:
    """A decorator's own, since it may supply some of those of the function inside."""
    return list(inspect.signature(function, follow_wrapped=False).parameters.values())


def _positional_names(task: "Task[..., Any]") -> list[str]:
    return [each.name for each in nameable_parameters(task) or () if each.kind is each.POSITIONAL_OR_KEYWORD]


def _takes_no_more(parameters: list[inspect.Parameter]) -> bool:
    return all(each.kind is not each.VAR_POSITIONAL for each in parameters)


def new_result(task: "Task[..., Any]", id_: str, call: Call) -> "TaskResult[..., Any]":
    return TaskResult(
        task=task,
        id=id_,
        status=TaskResultStatus.READY,
        enqueued_at=call.enqueued_at,
        started_at=None,
        last_attempted_at=None,
        finished_at=None,
        args=call.args,
        kwargs=call.kwargs,
        backend=task.backend,
        errors=[],
        worker_ids=[],
    )
