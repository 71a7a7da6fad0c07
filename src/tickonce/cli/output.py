"""Printing. All text goes through `plain`, so that none of it can act as markup or as a terminal escape."""

import re
import sys
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from datetime import datetime, timedelta
from functools import partial
from typing import Any, Final

import msgspec
from rich.console import Console
from rich.text import Text

from tickonce import Period, RunRecord, Timetable
from tickonce.wording import relative, tone, uncoloured

Cell = str | Text

GAP: Final = "  "
_NARROWEST_CUT: Final = 10
# Control characters but for tab and newline, and those that reorder text or that no encoding can write.
_UNSAFE: Final = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")
_STYLES: Final = {"good": "green", "busy": "cyan", "bad": "bold red", "warn": "yellow", "calm": "blue"}


def console(*, stderr: bool = False) -> Console:
    return Console(stderr=stderr, markup=False, emoji=False, highlight=False, soft_wrap=True)


def defuse(text: str) -> str:
    """Spell out the characters that a terminal would obey."""
    return _UNSAFE.sub(lambda found: ascii(found[0])[1:-1], text.replace("\r\n", "\n"))


def plain(text: Cell, style: str = "") -> Text:
    """Return text for one line, with any line breaks in it turned into spaces."""
    return text if isinstance(text, Text) else Text(re.sub("[\n\t]", " ", defuse(text)), style)


def say(*parts: Cell) -> None:
    console().print(Text().join(map(plain, parts)))


def complain(message: str, style: str = "red") -> None:
    console(stderr=True).print(Text(defuse(message), style))


def heading(title: str) -> None:
    say()
    say(plain(title, "bold"))


def block(title: str, text: str) -> None:
    """Print stored text of many lines, indented so that it cannot pass for the command's own."""
    heading(title)
    console().print(Text("\n".join(GAP + line for line in defuse(uncoloured(text)).rstrip().split("\n"))))


def table(header: Sequence[str], rows: Iterable[Sequence[Cell]], *, cut: int = -1) -> None:
    """Print one line a row, so that ids can be copied and grepped. Only column `cut` gives way to a narrow terminal."""
    lines = [[plain(title.upper(), "dim") for title in header]] if header else []
    lines += [[plain(cell) for cell in row] for row in rows]
    widths = [max(cell.cell_len for cell in column) for column in zip(*lines, strict=True)]
    screen = console()
    if header and screen.is_terminal and (excess := sum(widths) + len(GAP) * (len(widths) - 1) - screen.width) > 0:
        widths[cut] = min(widths[cut], max(widths[cut] - excess, _NARROWEST_CUT))
    if lines:
        screen.print(Text("\n").join(aligned(line, widths) for line in lines))


def aligned(cells: Sequence[Text], widths: Sequence[int]) -> Text:
    for cell, width in zip(cells, widths, strict=True):
        cell.truncate(width, overflow="ellipsis", pad=True)
    line = Text(GAP).join(cells)
    line.rstrip()
    return line


def facts(pairs: Mapping[str, Cell | None]) -> None:
    """Print labels and values, leaving out the empty ones."""
    table((), ((plain(label, "dim"), value) for label, value in pairs.items() if value))


def print_json(value: object) -> None:
    """Print one line of JSON, all ASCII. Times are ISO 8601, and lengths of time are seconds."""
    import json

    built_in = msgspec.to_builtins(_with_computed(value), builtin_types=(timedelta,))
    sys.stdout.write(json.dumps(built_in, default=timedelta.total_seconds).replace("\x7f", "\\u007f") + "\n")


def _with_computed(value: Any) -> Any:
    if isinstance(value, Period):
        return str(value)
    if isinstance(value, Timetable):
        return {"spec": value.spec, "description": value.describe()}
    if isinstance(value, msgspec.Struct):
        computed = {"duration": value.duration} if isinstance(value, RunRecord) else {}
        return _with_computed(msgspec.structs.asdict(value) | computed)
    if isinstance(value, dict):
        return {name: _with_computed(item) for name, item in value.items()}
    return [_with_computed(item) for item in value] if isinstance(value, list | tuple) else value


def badge(status: str) -> Text:
    return plain(status, _STYLES[tone(status)])


def clock(time: datetime) -> str:
    return f"{time:%Y-%m-%d %H:%M:%S %Z}"


def moment(time: datetime | None, now: datetime) -> str:
    """Return a time in this machine's zone, and how far off it is."""
    return f"{clock(time.astimezone())} ({relative(time, now)})" if time else ""


@contextmanager
def progress_bar(title: str, total: int | None = None) -> Iterator[Callable[[int], None]]:
    """Yield what counts up. It shows on a terminal only, and leaves nothing behind."""
    screen = console(stderr=True)
    if not screen.is_interactive:
        yield lambda count: None
        return
    from rich.progress import BarColumn, MofNCompleteColumn, Progress, TimeElapsedColumn

    columns = title, BarColumn(), MofNCompleteColumn(), TimeElapsedColumn()
    with Progress(*columns, console=screen, transient=True, redirect_stdout=False) as progress:
        yield partial(progress.advance, progress.add_task("", total=total))
