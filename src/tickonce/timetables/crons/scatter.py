"""Jenkins's H and OpenBSD's ~, which pick a value for each job. Here a job's `spread` does that."""

from __future__ import annotations

import re
from collections.abc import Sequence
from typing import NamedTuple

from tickonce.timetables.crons.syntax import FIELDS, HOUR, MINUTE, SECOND, Field
from tickonce.values import times

_TERM = re.compile(r"(?i)(?:H(?:\(([0-9]{1,2})-([0-9]{1,2})\))?|([0-9]{0,2})~([0-9]{0,2}))(?:/([1-9][0-9]?))?")
_LENGTHS = {SECOND: times.SECOND, MINUTE: times.MINUTE, HOUR: times.HOUR}


class Unscattered(NamedTuple):
    """An expression at the earliest values that it could pick, and the `spread` that covers the others."""

    expression: str
    spread: str | None
    is_exact: bool
    """Whether every time within the spread is one that the expression could have picked."""


def unscatter(written: Sequence[str]) -> Unscattered | None:
    """Our spelling of five fields, or six with seconds first. None if they have no H or ~."""
    fields, picked, spread = list(written), [], 0
    for place, field in enumerate(FIELDS[-len(fields) :]):
        if (found := _earliest(field, fields[place])) is not None:
            fields[place], choices = found
            picked.append(field)
            if field in _LENGTHS:
                spread = (spread or _LENGTHS[field]) + (choices - 1) * _LENGTHS[field]
    if not picked:
        return None
    return Unscattered(" ".join(fields), times.format_duration(spread) if spread else None, picked == [MINUTE])


def _earliest(field: Field, text: str) -> tuple[str, int] | None:
    """A field at its earliest choice, and how many choices it has."""
    if not (match := _TERM.fullmatch(text)):
        return None
    whole = field.low, field.low + field.size - 1
    low, high = int(match[1] or match[3] or whole[0]), int(match[2] or match[4] or whole[1])
    if not whole[0] <= low <= high <= whole[1]:
        return None
    if match[5] is None:
        return str(low), high - low + 1
    return f"{'*' if (low, high) == whole else f'{low}-{high}'}/{match[5]}", min(int(match[5]), high - low + 1)
