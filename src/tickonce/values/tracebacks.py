"""Exceptions as text."""

import re
import traceback
from typing import Final

from tickonce.errors import CommandFailed, ProcessFailed

MAX_ERROR_CHARS: Final = 16_000


class ChildTraceback(Exception):
    """The `__cause__` of an exception that comes from a child process: what `describe` made of it there."""


def describe(error: BaseException) -> str:
    """An exception in one line and then with the user's part of its traceback, as text that every store can hold."""
    if isinstance(error.__cause__, ChildTraceback):
        return str(error.__cause__)
    text = str(error) if isinstance(error, CommandFailed | ProcessFailed) else _with_traceback(error)
    if len(text) > MAX_ERROR_CHARS:
        text = f"{text[: MAX_ERROR_CHARS // 2]}\n[...]\n{text[-MAX_ERROR_CHARS // 2 :]}"
    return storable(text).rstrip()


def storable(text: str) -> str:
    """Spell out lone surrogates, which is what Python makes of a file name that is not UTF-8."""
    return text.encode(errors="backslashreplace").decode()


def _with_traceback(error: BaseException) -> str:
    frames = error.__traceback__
    while frames is not None and frames.tb_frame.f_globals.get("__name__", "").startswith("tickonce.worker."):
        frames = frames.tb_next
    try:
        report = traceback.TracebackException.from_exception(error.with_traceback(frames), compact=True)
        # A syntax error starts with the code that it is about, which is indented.
        first = next(line for line in report.format_exception_only() if not line.startswith(" ")).partition("\n")[0]
        return f"{with_public_name(first)[:1000]}\n\n{''.join(report.format())}"
    except Exception:  # an exception's own attributes may raise
        return f"{type(error).__name__}\n\n{''.join(traceback.format_tb(frames))}"


def with_public_name(line: str) -> str:
    """An error's first line, with one of tickonce's own exceptions named as users write it."""
    return re.sub(r"^tickonce\.(\w+\.)*", "", line)


def drop_frames(error: BaseException) -> None:
    """Let go of the local variables that an exception, and those behind it, keep alive."""
    pending: list[BaseException | None] = [error]
    seen = set()
    while pending:
        if (each := pending.pop()) is not None and id(each) not in seen:
            seen.add(id(each))
            each.with_traceback(None)
            pending += (each.__cause__, each.__context__)
            pending += each.exceptions if isinstance(each, BaseExceptionGroup) else ()


def summary(error: BaseException) -> str:
    """An exception in one line."""
    return headline(describe(error))


def headline(error: str) -> str:
    """A stored error starts with the line that sums it up."""
    return error.strip().partition("\n")[0][:300]
