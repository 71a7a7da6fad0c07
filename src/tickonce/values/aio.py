"""`.aio`: the awaitable form of every call that touches the store."""

import os
from collections.abc import Callable
from contextvars import ContextVar, copy_context
from functools import cache, update_wrapper
from typing import TYPE_CHECKING, Any, Concatenate, Generic, ParamSpec, Self, TypeVar, overload

if TYPE_CHECKING:
    from asyncio import AbstractEventLoop
    from concurrent.futures import Executor

    from tickonce.values.awaiting import AwaitingTask

Owner = TypeVar("Owner")
Params = ParamSpec("Params")
Result = TypeVar("Result")

awaiting_task: "ContextVar[AwaitingTask | None]" = ContextVar("awaiting_task", default=None)
"""The task that awaits the `.aio` call that this thread is making."""


def calling_loop() -> "AbstractEventLoop | None":
    return task.loop if (task := awaiting_task.get()) else None


class Call(Generic[Params, Result]):
    """A method that blocks when it is called, and does not through `await method.aio(...)`."""

    def __init__(self, method: Callable[Params, Result]) -> None:
        self.__wrapped__ = method
        self.__doc__ = method.__doc__

    def __call__(self, /, *args: Params.args, **kwargs: Params.kwargs) -> Result:
        return self.__wrapped__(*args, **kwargs)

    async def aio(self, /, *args: Params.args, **kwargs: Params.kwargs) -> Result:
        """Make the call on a thread, leaving the event loop free."""
        from tickonce.values.awaiting import AwaitingTask

        task, context = AwaitingTask(), copy_context()
        context.run(awaiting_task.set, task)
        call = task.loop.run_in_executor(_threads(os.getpid()), lambda: context.run(self, *args, **kwargs))
        return await task.serve(call)


@cache
def _threads(pid: int) -> "Executor":
    """A pool of our own. A call may wait for the loop, which would deadlock if the loop needed that thread."""
    from concurrent.futures import ThreadPoolExecutor

    return ThreadPoolExecutor(256, "aio")  # it starts a thread only when none is idle


class blocking(Generic[Owner, Params, Result]):
    """Decorates a method that waits for the store, to give it `.aio`."""

    def __init__(self, method: Callable[Concatenate[Owner, Params], Result]) -> None:
        self._method = method
        update_wrapper(self, method)  # type: ignore[arg-type]

    @overload
    def __get__(self, instance: None, owner: type[Any]) -> Self: ...
    @overload
    def __get__(self, instance: Owner, owner: type[Any]) -> Call[Params, Result]: ...
    def __get__(self, instance: Owner | None, owner: type[Any]) -> Self | Call[Params, Result]:
        return self if instance is None else Call(self._method.__get__(instance))
