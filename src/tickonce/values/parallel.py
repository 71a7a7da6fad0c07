"""Making several calls to a store at once."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from contextvars import copy_context
from threading import Thread
from typing import TypeVar

Part = TypeVar("Part")
Answer = TypeVar("Answer")


def side_by_side(work: Callable[[Part], Answer], parts: Sequence[Part], most: int) -> list[Answer]:
    """Work on up to `most` parts at a time. An error begins no more, and is raised once the rest have ended.

    An executor would refuse the work at exit, while runs are still being recorded.
    """
    left = enumerate(parts)
    answers: dict[int, Answer] = {}
    errors: list[BaseException] = []

    def serve() -> None:
        try:
            while not errors and (taken := next(left, None)):
                answers[taken[0]] = work(taken[1])
        except BaseException as error:
            errors.append(error)

    helpers: list[Thread] = []
    with suppress(RuntimeError):  # no more threads can start, which leaves more parts to this one
        for _ in range(min(most, len(parts)) - 1):
            (helper := Thread(target=copy_context().run, args=[serve], name="tickonce-part", daemon=True)).start()
            helpers.append(helper)
    serve()
    for helper in helpers:
        helper.join()
    if errors:
        raise next((error for error in errors if not isinstance(error, Exception)), errors[0])  # Ctrl-C comes first
    return [answers[place] for place in range(len(parts))]
