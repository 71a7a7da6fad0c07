"""Cron expressions. cronsim reads the fields and matches dates; it is never shown a zone."""

from __future__ import annotations

import re
from collections.abc import Callable
from dataclasses import dataclass
from datetime import date, datetime, tzinfo
from functools import lru_cache
from typing import TYPE_CHECKING, NamedTuple

from tickonce.errors import InvalidValue
from tickonce.timetables.rule import call
from tickonce.timetables.wallclock import WallClock
from tickonce.timetables.words import MONTHS, WEEKDAYS
from tickonce.values.checks import shown
from tickonce.values.times import HOUR, MINUTE, SECOND

if TYPE_CHECKING:
    from cronsim import CronSim

_LONGEST = 1000
_MACROS = {
    "@hourly": "0 * * * *",
    "@daily": "0 0 * * *",
    "@midnight": "0 0 * * *",
    "@weekly": "0 0 * * 0",
    "@monthly": "0 0 1 * *",
    "@yearly": "0 0 1 1 *",
    "@annually": "0 0 1 1 *",
}


class _Field(NamedTuple):
    name: str
    size: int
    values: str
    names: tuple[str, ...] = ()  # of the values from 1 up


_FIELDS = (
    _Field("second", 60, "0-59"),
    _Field("minute", 60, "0-59"),
    _Field("hour", 24, "0-23"),
    _Field("day-of-month", 31, "1-31, L (the last day) or LW (the last weekday)"),
    _Field("month", 12, "1-12 or JAN-DEC", MONTHS),
    _Field("day-of-week", 7, "0-7 or SUN-SAT, FRIL (the last Friday) or MON#2 (the second Monday)", WEEKDAYS),
)


@dataclass(frozen=True, slots=True, eq=False)
class Cron(WallClock):
    """A cron expression, in its canonical spelling."""

    expression: str

    @property
    def spec(self) -> str:
        return f"cron {self.expression}"

    def describe(self, zone: tzinfo) -> str:
        return _cronsim(self.expression).explain()

    def source(self, tz: str | None) -> str:
        return call("cron", self.expression, tz=tz)


@dataclass(frozen=True, slots=True, eq=False)
class _Grid:
    """Every combination of some hours, minutes and seconds, without listing up to 86,400 of them."""

    hours: tuple[int, ...]
    minutes: tuple[int, ...]
    seconds: tuple[int, ...]

    def __len__(self) -> int:
        return len(self.hours) * len(self.minutes) * len(self.seconds)

    def __getitem__(self, index: int, /) -> int:
        rest, second = divmod(index, len(self.seconds))
        hour, minute = divmod(rest, len(self.minutes))
        return self.hours[hour] * HOUR + self.minutes[minute] * MINUTE + self.seconds[second] * SECOND


def read_cron(expression: str) -> Cron:
    """The rule for an expression of five fields, six with seconds first, or a macro."""
    if not isinstance(expression, str) or len(expression) > _LONGEST:
        raise InvalidValue(
            f'cron: {shown(expression)} is not an expression. Give text such as "0 9 * * 1-5", '
            f"of at most {_LONGEST} characters."
        )
    try:
        return _read(expression)
    except InvalidValue as error:
        raise InvalidValue(f"cron: {shown(expression)}: {error}") from None


@lru_cache(maxsize=16_384)
def _read(expression: str) -> Cron:
    fields = [_canonical(place, text) for place, text in enumerate(_split(expression))]
    second, minute, hour, *dates = fields
    return Cron(
        times=_grid(second, minute, hour),
        fires_on=_date_test(*dates),
        fixed_time=not (minute.startswith("*") or hour.startswith("*")),
        expression=" ".join(fields[1:] if second == "0" else fields),
    )


def _split(expression: str) -> list[str]:
    """Six fields, seconds first."""
    text = expression.strip()
    if text.startswith("@"):
        if text.lower() not in _MACROS:
            raise InvalidValue(f"there is no such macro. Use one of {', '.join(_MACROS)}, or every() or Job.once().")
        text = _MACROS[text.lower()]
    fields = text.split()
    if len(fields) not in (5, 6):
        raise InvalidValue(
            f"expected 5 fields (minute hour day-of-month month day-of-week) or 6 (seconds first), not {len(fields)}."
        )
    return fields if len(fields) == 6 else ["0", *fields]


@lru_cache(maxsize=4096)
def _canonical(place: int, written: str) -> str:
    """One field, checked, with numbers in place of names."""
    from cronsim import CronSimError

    field = _FIELDS[place]
    text = re.sub(r"\b0+(?=[0-9])", "", written.upper())
    if text == "?" and field.name.startswith("day"):
        text = "*"
    for number, name in enumerate(field.names, 1):
        text = re.sub(rf"(?<![^,-]){name[:3].upper()}(?=L?\b)", "0" if name == "Sunday" else str(number), text)
    if field.names is WEEKDAYS:
        text = re.sub(r"\b([1-7])-0\b", r"\1-7", text)  # Sunday can also end a range
    try:
        _cronsim(" ".join(text if other is field else "*" for other in _FIELDS))
        readable = not re.search(r"[LW]/|/[0-9]*/", text)  # cronsim would pass these and ignore or compound the step
    except CronSimError:
        readable = False
    if not readable:
        raise InvalidValue(
            f"{shown(written)} is not a valid {field.name} field. It takes {field.values}; "
            "and *, lists (1,5), ranges from low to high (1-5) and steps (*/5)."
        )
    if any(int(step) > field.size for step in re.findall(r"/([0-9]+)", text)):
        raise InvalidValue(
            f"the step in the {field.name} field {shown(written)} is over {field.size}, where the count starts again. "
            'For a longer period use every(), such as every("90m").'
        )
    return text


@lru_cache(maxsize=16_384)
def _grid(second: str, minute: str, hour: str) -> _Grid:
    parsed = _cronsim(f"{second} {minute} {hour} * * *")
    return _Grid(tuple(sorted(parsed.hours)), tuple(sorted(parsed.minutes)), tuple(sorted(parsed.seconds)))


@lru_cache(maxsize=4096)
def _date_test(day: str, month: str, weekday: str) -> Callable[[date], bool]:
    months = _cronsim(f"0 0 * {month} *").months
    days = _cronsim(f"0 0 {day} * {weekday}")
    return lambda candidate: candidate.month in months and days.match_day(candidate)


def _cronsim(expression: str) -> CronSim:
    from cronsim import CronSim

    return CronSim(expression, datetime.min)
