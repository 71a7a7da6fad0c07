"""Exceptions as text."""

import traceback
from typing import Final

from tickonce.errors import CommandFailed

MAX_ERROR_CHARS: Final = 16_000


def describe(error: BaseException) -> str:
    """An exception in one line and then with the user's part of its traceback, as text that every store can hold."""
    if isinstance(error, CommandFailed):
        return str(error)
    frames = error.__traceback__
    while frames is not None and frames.tb_frame.f_globals.get("__name__", "").startswith("tickonce.worker."):
        frames = frames.tb_next
    try:
        report = traceback.TracebackException.from_exception(error.with_traceback(frames), compact=True)
        # A syntax error starts with the code that it is about, which is indented.
        first = next(line for line in report.format_exception_only() if not line.startswith(" ")).partition("\n")[0]
        text = f"{first[:1000]}\n\n{''.join(report.format())}"
    except Exception:  # an exception's own attributes may raise
        text = f"{type(error).__name__}\n\n{''.join(traceback.format_tb(frames))}"
    if len(text) > MAX_ERROR_CHARS:
        text = f"{text[: MAX_ERROR_CHARS // 2]}\n[...]\n{text[-MAX_ERROR_CHARS // 2 :]}"
    return text.encode(errors="backslashreplace").decode().rstrip()


def summary(error: BaseException) -> str:
    """An exception in one line."""
    return headline(describe(error))


def headline(error: str) -> str:
    """A stored error starts with the line that sums it up."""
    return error.strip().partition("\n")[0][:300]
