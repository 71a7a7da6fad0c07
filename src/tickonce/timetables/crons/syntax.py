"""One field of a cron expression: checked, and in the one spelling that is stored."""

from __future__ import annotations

import re
from collections.abc import Iterable
from datetime import datetime
from functools import lru_cache
from itertools import groupby
from typing import TYPE_CHECKING, NamedTuple

from tickonce.errors import InvalidValue
from tickonce.timetables.words import MONTHS, WEEKDAYS, find_name
from tickonce.values.checks import shown

if TYPE_CHECKING:
    from cronsim import CronSim


class Field(NamedTuple):
    """One of an expression's places."""

    name: str
    low: int
    size: int
    values: str
    names: tuple[str, ...] = ()  # of the values from 1 up


SECOND = Field("second", 0, 60, "0-59")
MINUTE = Field("minute", 0, 60, "0-59")
HOUR = Field("hour", 0, 24, "0-23")
DAY = Field(
    "day-of-month",
    1,
    31,
    "1-31, L (the last day), L-2 (two days before it), LW (the last weekday) or 15W (the weekday nearest the 15th)",
)
MONTH = Field("month", 1, 12, "1-12 or JAN-DEC", MONTHS)
WEEKDAY = Field("day-of-week", 0, 7, "0-7 or SUN-SAT, FRIL (the last Friday) or MON#2 (the second Monday)", WEEKDAYS)
FIELDS = (SECOND, MINUTE, HOUR, DAY, MONTH, WEEKDAY)
WEEKDAY_FROM_1 = Field(
    "day-of-week", 1, 7, "1 (Sunday) to 7 or SUN-SAT, 6L (the last Friday) or 2#2 (the second Monday)"
)
YEAR = Field("year", 1970, 230, "1970-2199")

SINGLE_DAY = re.compile(r"(?:([1-9]|[12][0-9]|3[01])|L(?:-([1-9]|[12][0-9]|30))?)(W?)")
"""A day of the month by its number or its distance from the last, and whether the nearest weekday is meant."""


def parsed(expression: str) -> CronSim:
    """cronsim's reading. It is never shown a zone."""
    from cronsim import CronSim

    return CronSim(expression, datetime.min)


def has_moved_days(text: str) -> bool:
    """Whether a day-of-month field has a term such as 15W or L-2, which cronsim does not read."""
    return re.search("[0-9]W|L-", text) is not None


@lru_cache(maxsize=4096)
def canonical(field: Field, written: str) -> str:
    """One field, checked, with numbers in place of names and every range from low to high."""
    text = with_numbers(field, written)
    if text == "?" and field in (DAY, WEEKDAY):
        text = "*"
    if field is WEEKDAY:
        text = re.sub(r"\b([1-7])-0\b", r"\1-7", text)  # Sunday can also end a range
    text = ",".join(_unwrapped(field, term) for term in text.split(","))
    if not _is_readable(field, text):
        raise invalid(field, written)
    if any(int(step) > field.size for step in re.findall(r"/([0-9]+)", text)):
        raise InvalidValue(
            f"the step in the {field.name} field {shown(written)} is over {field.size}, where the count starts again. "
            'For a longer period use every(), such as every("90m").'
        )
    return text


def with_numbers(field: Field, written: str, sunday: int = 0) -> str:
    """A field in capitals, with no leading zeros, and with numbers in place of names."""

    def number(word: re.Match[str]) -> str:
        is_last = field is WEEKDAY and word[0].endswith("L")
        if (place := find_name(word[0][:-1] if is_last else word[0], field.names)) is None:
            return word[0]
        return f"{(place + 1) % 7 + sunday if field is WEEKDAY else place + 1}{'L' * is_last}"

    return re.sub(r"(?<![^,-])[A-Z]+\b", number, re.sub(r"\b0+(?=[0-9])", "", written.upper()))


def invalid(field: Field, written: str) -> InvalidValue:
    """The error for a field that cannot be read."""
    return InvalidValue(
        f"{shown(written)} is not a valid {field.name} field. It takes {field.values}; "
        "and *, lists (1,5), ranges (1-5) and steps (*/5)."
    )


def expand(term: str, low: int, high: int, size: int) -> list[int] | None:
    """The values of a term such as 5, 1-5, 22-2 or */2, in a field that repeats after `size`. None for any other."""
    if not (match := re.fullmatch(r"(?:\*|([0-9]{1,4})(?:-([0-9]{1,4}))?)(?:/([1-9][0-9]{0,3}))?", term)):
        return None
    first = int(match[1] or low)
    last = int(match[2] or (high if match[3] or not match[1] else first))
    step = int(match[3] or 1)
    if not (low <= first <= high and low <= last <= high and step <= size):
        return None
    return [(value - low) % size + low for value in range(first, last + 1 + size * (last < first), step)]


def compact(values: Iterable[int]) -> str:
    """Values as a list, with ranges for those that are consecutive."""
    ordered = enumerate(sorted(set(values)))
    runs = ([value for _, value in run] for _, run in groupby(ordered, lambda item: item[1] - item[0]))
    return ",".join(f"{run[0]}-{run[-1]}" if len(run) > 1 else str(run[0]) for run in runs)


def _unwrapped(field: Field, term: str) -> str:
    """A range that runs past the field's end, such as 22-2, as ranges that do not."""
    ends = re.match("([0-9]{1,2})-([0-9]{1,2})", term)
    if ends is None or int(ends[1]) <= int(ends[2]):
        return term
    values = expand(term, field.low, field.low + field.size - (field is not WEEKDAY), field.size)
    return compact(values) if values else term


def _is_readable(field: Field, text: str) -> bool:
    from cronsim import CronSimError

    if field is DAY and has_moved_days(text):
        return all(map(SINGLE_DAY.fullmatch, text.split(",")))
    try:
        parsed(" ".join(text if other is field else "*" for other in FIELDS))
    except CronSimError:
        return False
    return not re.search(r"[LW]/|/[0-9]*/", text)  # cronsim would pass these and ignore or compound the step
