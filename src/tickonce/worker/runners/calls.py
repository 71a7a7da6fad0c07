"""Calling a handler, inside its wrappers and behind its `when`. One coroutine serves both tasks and threads."""

import inspect
from collections.abc import Awaitable, Callable, Coroutine, Mapping, Sequence
from concurrent.futures import Future
from contextlib import AsyncExitStack
from typing import Any, TypeVar

from tickonce.errors import InvalidValue
from tickonce.registry.definitions import Around, Definition
from tickonce.run import Run
from tickonce.worker.runners.capture import capturing

Result = TypeVar("Result")

Resolve = Callable[[Any], Awaitable[Any]]
"""Waits for an awaitable or a future in the way that suits where the handler runs."""

EnterAsync = Callable[[AsyncExitStack, Any], Awaitable[Any]]
"""Enters an async context manager in the way that suits where the handler runs."""


def call_handler(
    definition: Definition,
    values: dict[str, Any],
    run: Run,
    arounds: Sequence[Around],
    resolve: Resolve,
    enter_async: EnterAsync = AsyncExitStack.enter_async_context,
) -> Coroutine[Any, Any, bool]:
    """The coroutine returns False if the job's `when` said not to run."""
    if not arounds and definition.capture_logs is None:
        return _call(definition, values, {}, run, resolve)
    return _call_wrapped(definition, values, run, arounds, resolve, enter_async)


async def _call_wrapped(
    job: Definition, values: dict[str, Any], run: Run, arounds: Sequence[Around], resolve: Resolve, enter: EnterAsync
) -> bool:
    provided: dict[str, Any] = {}
    raised: list[BaseException] = []
    try:
        async with AsyncExitStack() as stack:
            stack.enter_context(capturing(job.capture_logs, run.control.write))
            for around in [around for around in arounds if around.wraps(job)]:
                context = around.context(run)
                yielded = await enter(stack, context) if around.is_async else stack.enter_context(context)
                provided |= _as_values(yielded)
            try:
                return await _call(job, values, provided, run, resolve)
            except BaseException as error:
                raised.append(error)
                raise
        raise raised[0]  # a wrapper has swallowed it, which must not make the run a success
    finally:
        raised.clear()  # its traceback has this frame, and the cycle would keep the handler's locals


def _as_values(yielded: object) -> Mapping[str, Any]:
    if yielded is not None and not isinstance(yielded, Mapping):
        raise InvalidValue(f"An `around` yielded {yielded!r:.60}. Yield a dict by parameter name, or nothing.")
    return yielded or {}


async def _call(
    definition: Definition, args: dict[str, Any], provided: dict[str, Any], run: Run, resolve: Resolve
) -> bool:
    if (when := definition.when) is not None:
        verdict = when.function(**when.accepted(args), **when.accepted(provided | {"run": run}, by_name_only=True))
        while _is_pending(verdict):
            verdict = await resolve(verdict)
        if not verdict:
            return False
    handler = definition.handler
    if provided:
        args = handler.accepted(provided, by_name_only=True) | args
    if handler.wants_run:
        args["run"] = run
    result = handler.function(**args)
    if handler.is_async:
        result = await result
    while result is not None and _is_pending(result):
        result = await resolve(result)
    if result is not None and (inspect.isgenerator(result) or inspect.isasyncgen(result)):
        raise InvalidValue(f"{handler.what} returned a generator, whose code never ran. Remove its `yield`.")
    return True


def _is_pending(result: object) -> bool:
    return inspect.isawaitable(result) or isinstance(result, Future)


def drive(coroutine: Coroutine[Any, Any, Result]) -> Result:
    """Run, with no event loop, a coroutine whose every wait blocks the thread."""
    try:
        coroutine.send(None)
    except StopIteration as stop:
        result: Result = stop.value
        return result
    raise AssertionError("a coroutine on a thread tried to suspend")
