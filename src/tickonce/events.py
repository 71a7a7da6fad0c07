"""What `scheduler.on(...)` and `job.on(...)` can listen for. A hook also hears the subclasses of its event."""

from collections.abc import Callable
from typing import Any, TypeVar, overload

from msgspec import Struct

from tickonce.errors import InvalidValue
from tickonce.run import Run
from tickonce.views import Problem, RunRecord


class Event(Struct, frozen=True):
    """Something that this process's worker did or found."""

    job: str | None


class RunStarted(Event, frozen=True):
    """A run began in this process. It may be heard before the end of the run before it, so pair by id and attempt."""

    run: Run


class RunFinished(Event, frozen=True):
    """The end of a run, with any status but `skipped`, is now in the history."""

    run: RunRecord


class RunSucceeded(RunFinished, frozen=True):
    """A run succeeded."""


class RunFailed(RunFinished, frozen=True):
    """A run failed or timed out."""

    exception: BaseException | None
    will_retry: bool


class RunSkipped(Event, frozen=True):
    """Ticks were skipped: see `run.reason` and `run.ticks`."""

    run: RunRecord


class ProblemRaised(Event, frozen=True):
    """A job began to need a person. One worker in the cluster hears it."""

    problem: Problem


class ProblemCleared(Event, frozen=True):
    """A problem that was raised is over. One worker in the cluster hears it."""

    problem: Problem


class SchedulerError(Event, frozen=True):
    """The worker met a fault outside a run, such as a store error or a failing hook, and goes on."""

    message: str
    exception: BaseException | None


AnyEvent = TypeVar("AnyEvent", bound=Event)
Hook = Callable[[Any], object]
AnyHook = TypeVar("AnyHook", bound=Hook)

Hooks = list[tuple[tuple[type[Event], ...], Hook]]
"""The hooks of a scheduler or of one job, each with the events that it hears."""


def hooks_for(hooks: Hooks, *kinds: type[Event]) -> list[Hook]:
    return [hook for wanted, hook in hooks if any(issubclass(kind, wanted) for kind in kinds)]


def name_of(hook: Hook) -> str:
    return getattr(hook, "__qualname__", type(hook).__name__)


class Hookable:
    """Returns `Scheduler` and `Job` their `on`."""

    _hooks: Hooks

    @overload
    def on(self, event: type[AnyEvent], /) -> Callable[[Callable[[AnyEvent], Any]], Callable[[AnyEvent], Any]]: ...
    @overload
    def on(self, first: type[Event], second: type[Event], /, *more: type[Event]) -> Callable[[AnyHook], AnyHook]: ...
    def on(self, /, *events: type[Event]) -> Callable[[Any], Any]:
        """Decorate a function, plain or async, to be called with this worker's events of these types."""
        for kind in events or (None,):
            if not isinstance(kind, type) or not issubclass(kind, Event):
                raise InvalidValue(f"{kind!r} is not an event type. Write @scheduler.on(RunFailed), or another event.")

        def add(hook: AnyHook) -> AnyHook:
            if not callable(hook):
                raise InvalidValue(f"The hook {hook!r:.60} cannot be called. Pass the function itself.")
            self._hooks.append((events, hook))
            return hook

        return add
