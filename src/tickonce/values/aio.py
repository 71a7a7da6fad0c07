"""`.aio`: the awaitable form of every call that touches the store."""

import os
from collections.abc import Callable, Coroutine
from concurrent.futures import Future, wait
from contextvars import ContextVar
from functools import partial, update_wrapper
from typing import TYPE_CHECKING, Any, Concatenate, Final, Generic, ParamSpec, Self, TypeVar, overload

from msgspec import Struct

from tickonce.errors import InvalidValue
from tickonce.values.batches import Batcher
from tickonce.values.threads import on_shared_pool

if TYPE_CHECKING:
    from asyncio import AbstractEventLoop

    from tickonce.values.awaiting import AwaitingTask

Item = TypeVar("Item")
Owner = TypeVar("Owner")
Params = ParamSpec("Params")
Result = TypeVar("Result")

awaiting_task: "ContextVar[AwaitingTask | None]" = ContextVar("awaiting_task", default=None)
"""The task that awaits the `.aio` call that this thread is making."""

MOST_CALLS: Final = 32
MOST_CALLS_ON_CONNECTIONS: Final = 256
"""Calls on the app's connections have a pool of their own. They may wait for a task that is in one of the others."""

_cancelled: dict[Future[Any], tuple[int, str]] = {}
"""The calls that go on although their tasks were cancelled, each with its process and its subject."""


def calling_loop() -> "AbstractEventLoop | None":
    return task.loop if (task := awaiting_task.get()) else None


def result_of(function: Callable[[], object]) -> object:
    """Call a function of the app's from a blocking method. If it is async, the task that called `.aio` awaits it."""
    result = function()
    if not isinstance(result, Coroutine):
        return result
    if (task := awaiting_task.get()) is None:
        result.close()
        raise InvalidValue(f"{function!r:.200} is async. Pass it to the awaitable form of this call, `.aio`.")
    return task.on_task(lambda: result)


class Call(Generic[Params, Result]):
    """A method that blocks when it is called, and does not through `await method.aio(...)`.

    A thread cannot be cancelled. So a call with a `subject` first waits for cancelled calls on that subject, whose
    threads may still write and would undo it.
    """

    def __init__(self, method: Callable[Params, Result], subject: str | None) -> None:
        self.__wrapped__ = method
        self.__doc__ = method.__doc__
        self._subject = subject

    def __call__(self, /, *args: Params.args, **kwargs: Params.kwargs) -> Result:
        if _cancelled:
            wait(self._earlier())
        return self.__wrapped__(*args, **kwargs)

    async def aio(self, /, *args: Params.args, **kwargs: Params.kwargs) -> Result:
        """Make the call on a thread, leaving the event loop free."""
        return await self._on_thread(partial(self.__wrapped__, *args, **kwargs), kwargs)

    async def _on_thread(self, work: Callable[[], Item], kwargs: dict[str, Any]) -> Item:
        from tickonce.values.awaiting import AwaitingTask

        def in_turn() -> Item:
            awaiting_task.set(task)
            if earlier:
                wait(earlier)
            return work()

        task, earlier = AwaitingTask(), self._earlier()
        if kwargs.get("connection") is not None or self.__wrapped__.__name__ == "complete_in":
            call = on_shared_pool("connection", MOST_CALLS_ON_CONNECTIONS, in_turn)
        else:
            call = on_shared_pool("aio", MOST_CALLS, in_turn)
        try:
            return await task.serve(call)
        finally:
            self._remember_if_under_way(call)

    def _remember_if_under_way(self, call: Future[Any]) -> None:
        if not call.done() and self._subject is not None:
            _cancelled[call] = os.getpid(), self._subject
            call.add_done_callback(lambda _: _cancelled.pop(call, None))

    def _earlier(self) -> list[Future[Any]]:
        return [call for call, owner in _cancelled.copy().items() if owner == (os.getpid(), self._subject)]


class Ending(Struct):
    """All of a call's waiting: for a batch, if it has a part in one, and then for the `rest`, if that is needed."""

    rest: Callable[[], object]
    is_rest_needed: Callable[[], bool] = lambda: True
    part: tuple[Batcher[Any], object] | None = None


_endings: ContextVar[list[Ending] | None] = ContextVar("endings", default=None)


def end_with(ending: Ending) -> None:
    """The last thing that a method under `blocking_last` does. Under `.aio`, it is done after the return."""
    if (endings := _endings.get()) is not None:
        endings.append(ending)
        return
    if ending.part is not None:
        ending.part[0].wait(ending.part[1])
    if ending.is_rest_needed():
        ending.rest()


class _CallThatBlocksLast(Call[Params, Result]):
    async def aio(self, /, *args: Params.args, **kwargs: Params.kwargs) -> Result:
        import asyncio

        if _cancelled and self._earlier():
            return await super().aio(*args, **kwargs)
        endings: list[Ending] = []
        token = _endings.set(endings)
        try:
            result = self.__wrapped__(*args, **kwargs)
        finally:
            _endings.reset(token)
        for ending in endings:
            if (part := ending.part) is not None:
                has_ended, end = part[0].start(part[1], asyncio.get_running_loop())
                try:
                    await has_ended.wait()
                except asyncio.CancelledError:
                    self._remember_if_under_way(end)
                    raise
            if ending.is_rest_needed():
                await self._on_thread(ending.rest, kwargs)
        return result


class blocking(Generic[Owner, Params, Result]):
    """Decorates a method that waits for the store, to give it `.aio`. Its owner may name a `_subject`."""

    _call: type[Call[Any, Any]] = Call

    def __init__(self, method: Callable[Concatenate[Owner, Params], Result]) -> None:
        self._method = method
        update_wrapper(self, method)  # type: ignore[arg-type]

    @overload
    def __get__(self, instance: None, owner: type[Any]) -> Self: ...
    @overload
    def __get__(self, instance: Owner, owner: type[Any]) -> Call[Params, Result]: ...
    def __get__(self, instance: Owner | None, owner: type[Any]) -> Self | Call[Params, Result]:
        if instance is None:
            return self
        return self._call(self._method.__get__(instance), getattr(instance, "_subject", None))


class blocking_last(blocking[Owner, Params, Result]):
    """The same for a method that waits only in `end_with`. Its coroutines then need no thread each."""

    _call = _CallThatBlocksLast
