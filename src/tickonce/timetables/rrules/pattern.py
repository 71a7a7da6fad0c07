"""The parts of an RRULE that say which dates and times repeat, checked and in one spelling."""

from __future__ import annotations

import re
from collections.abc import Mapping
from dataclasses import dataclass
from functools import lru_cache
from typing import NamedTuple

from tickonce.errors import InvalidValue
from tickonce.timetables.days import MOST_UNITS, Unit
from tickonce.values.checks import shown, suggest
from tickonce.values.times import DAY, HOUR, MINUTE, SECOND

WEEKDAY_CODES = ("MO", "TU", "WE", "TH", "FR", "SA", "SU")


class Frequency(NamedTuple):
    """A value of FREQ."""

    noun: str
    unit: Unit
    """What INTERVAL counts, for a frequency of a day or more."""
    length: int
    """In milliseconds, but at most a day."""


_FREQUENCIES = {
    "YEARLY": Frequency("year", "year", DAY),
    "MONTHLY": Frequency("month", "month", DAY),
    "WEEKLY": Frequency("week", "week", DAY),
    "DAILY": Frequency("day", "day", DAY),
    "HOURLY": Frequency("hour", "day", HOUR),
    "MINUTELY": Frequency("minute", "day", MINUTE),
    "SECONDLY": Frequency("second", "day", SECOND),
}
# A lowest value below 0 means that the part also counts from the end, and has no 0.
_RANGES = {
    "BYMONTH": (1, 12),
    "BYWEEKNO": (-53, 53),
    "BYYEARDAY": (-366, 366),
    "BYMONTHDAY": (-31, 31),
    "BYHOUR": (0, 23),
    "BYMINUTE": (0, 59),
    "BYSECOND": (0, 59),
    "BYSETPOS": (-366, 366),
}
_NOT_WITH = {
    "BYWEEKNO": _FREQUENCIES.keys() - {"YEARLY"},
    "BYYEARDAY": {"MONTHLY", "WEEKLY", "DAILY"},
    "BYMONTHDAY": {"WEEKLY"},
}
_IN_ORDER = ("FREQ", "INTERVAL", "WKST", *list(_RANGES)[:4], "BYDAY", *list(_RANGES)[4:])
_PARTS = (*_IN_ORDER, "COUNT", "UNTIL")


@dataclass(frozen=True, slots=True, eq=False)
class Pattern:
    """An RRULE without its COUNT or UNTIL. Tenants share one, and with it all that is cached about it."""

    parts: tuple[str, ...]
    frequency: Frequency
    interval: int
    week_start: int
    weekdays: tuple[tuple[int, int], ...]
    """BYDAY: each day with Monday as 0, and which of them in the month or year, with 0 for all."""
    months: tuple[int, ...]
    weeks: tuple[int, ...]
    year_days: tuple[int, ...]
    month_days: tuple[int, ...]
    hours: tuple[int, ...]
    minutes: tuple[int, ...]
    seconds: tuple[int, ...]
    positions: tuple[int, ...]

    @property
    def is_within_day(self) -> bool:
        """Whether it steps by hours, minutes or seconds."""
        return self.frequency.length < DAY

    @property
    def has_own_times(self) -> bool:
        """Whether it has times of day other than that of its start."""
        return self.is_within_day or bool(self.hours or self.minutes or self.seconds)

    @property
    def has_fixed_times(self) -> bool:
        """Whether it names times of day, as `daily` does, and does not run on through the day, as `hourly` does."""
        length = self.frequency.length
        return length * self.interval >= DAY or bool(self.hours and (self.minutes or length == HOUR))


def split_parts(text: str) -> dict[str, str]:
    """The parts of an RRULE's value, by name."""
    parts: dict[str, str] = {}
    for part in filter(None, "".join(text.upper().split()).split(";")):
        name, _, value = part.partition("=")
        if name not in _PARTS:
            raise InvalidValue(
                f"{shown(name)} is not a part of a rule.{suggest(name, _PARTS)} The parts are {', '.join(_PARTS)}."
            )
        if name in parts:
            raise InvalidValue(f"{name} is given twice. List its values in one part, with commas.")
        parts[name] = value
    return parts


def read_pattern(parts: Mapping[str, str]) -> Pattern:
    """The pattern of an RRULE's parts."""
    return _read(tuple((name, parts[name]) for name in _IN_ORDER if name in parts))


def refuse_ambiguous(pattern: Pattern) -> None:
    """Some libraries take a yearly rule's missing part from its start, and others take every value of it.

    Only new rules are refused. A stored one goes on taking every value.
    """
    if pattern.frequency.unit != "year" or pattern.year_days:
        return
    if pattern.weeks and not (pattern.weekdays or pattern.month_days):
        cause, one = "BYWEEKNO but no BYDAY", "one day, add a part such as BYDAY=MO"
        every = f"BYDAY={','.join(WEEKDAY_CODES)}"
    elif pattern.month_days and not (pattern.months or pattern.weeks):
        cause, one = "BYMONTHDAY but no BYMONTH", "one month, add a part such as BYMONTH=3"
        every = "BYMONTH=1,2,3,4,5,6,7,8,9,10,11,12"
    else:
        return
    raise InvalidValue(f"calendars disagree about FREQ=YEARLY with {cause}. For {one}. For all of them, add {every}.")


def read_number(name: str, text: str, most: int) -> int:
    """The value of INTERVAL or COUNT."""
    if not re.fullmatch("[0-9]{1,12}", text) or not 1 <= int(text) <= most:
        raise InvalidValue(f"{name}={shown(text)} is not a whole number from 1 to {most:,}.")
    return int(text)


@lru_cache(maxsize=4096)
def _read(given: tuple[tuple[str, str], ...]) -> Pattern:
    parts = dict(given)
    if (frequency := _FREQUENCIES.get(parts.get("FREQ", ""))) is None:
        fault = f"FREQ={shown(parts['FREQ'])} is not a frequency" if "FREQ" in parts else "it has no FREQ"
        raise InvalidValue(f"{fault}. Give FREQ= and one of {', '.join(_FREQUENCIES)}.")
    most = MOST_UNITS[frequency.unit] * DAY // frequency.length
    interval = read_number("INTERVAL", parts.get("INTERVAL", "1"), most)
    if (week_start := parts.get("WKST", "MO")) not in WEEKDAY_CODES:
        raise InvalidValue(f"WKST={shown(week_start)} is not a day. Give one of {', '.join(WEEKDAY_CODES)}.")
    _check_combination(parts)
    numbers = {name: _numbers(name, parts[name]) if name in parts else () for name in _RANGES}
    weekdays = _weekdays(parts) if "BYDAY" in parts else ()
    spelt = {name: ",".join(map(str, values)) for name, values in numbers.items()} | {
        "FREQ": parts["FREQ"],
        "INTERVAL": "" if interval == 1 else str(interval),
        "WKST": "" if week_start == "MO" else week_start,
        "BYDAY": ",".join(f"{nth or ''}{WEEKDAY_CODES[day]}" for day, nth in weekdays),
    }
    text = tuple(f"{name}={spelt[name]}" for name in _IN_ORDER if spelt[name])
    return Pattern(text, frequency, interval, WEEKDAY_CODES.index(week_start), weekdays, *numbers.values())


def _check_combination(parts: Mapping[str, str]) -> None:
    for name, frequencies in _NOT_WITH.items():
        if name in parts and parts["FREQ"] in frequencies:
            raise InvalidValue(f"RFC 5545 does not allow {name} with FREQ={parts['FREQ']}. Use FREQ=YEARLY.")
    if [name for name in parts if name.startswith("BY")] == ["BYSETPOS"]:
        raise InvalidValue("BYSETPOS has nothing to pick from. Add another BY part, such as BYDAY=MO,TU,WE,TH,FR.")


def _numbers(name: str, text: str) -> tuple[int, ...]:
    low, high = _RANGES[name]
    for term in (terms := set(text.split(","))):
        if not re.fullmatch("[+-]?[0-9]{1,3}", term) or not low <= int(term) <= high or (low and not int(term)):
            takes = f"1 to {high}, or -1 to {low} from the end" if low < 0 else f"{low} to {high}"
            raise InvalidValue(f"{shown(term)} is not a value of {name}. It takes {takes}, with commas between.")
    return tuple(sorted(set(map(int, terms)), key=lambda number: (number < 0, number)))


def _weekdays(parts: Mapping[str, str]) -> tuple[tuple[int, int], ...]:
    found = set()
    most = 53 if parts["FREQ"] == "YEARLY" and "BYMONTH" not in parts else 5
    for term in parts["BYDAY"].split(","):
        match = re.fullmatch(f"([+-]?[0-9]{{1,2}})?({'|'.join(WEEKDAY_CODES)})", term)
        if not match or (match[1] and not 1 <= abs(int(match[1])) <= most):
            raise InvalidValue(
                f"{shown(term)} is not a value of BYDAY. It takes {', '.join(WEEKDAY_CODES)}, with commas between, "
                f"and before each, 1 to {most} or -1 to -{most}: 2TU is the second Tuesday."
            )
        if match[1] and (parts["FREQ"] not in ("MONTHLY", "YEARLY") or "BYWEEKNO" in parts):
            raise InvalidValue(
                f"BYDAY={term} has a number, which needs FREQ=MONTHLY, or FREQ=YEARLY with no BYWEEKNO. "
                f"For every second week, write FREQ=WEEKLY;INTERVAL=2;BYDAY={match[2]}."
            )
        found.add((WEEKDAY_CODES.index(match[2]), int(match[1] or 0)))
    return tuple(sorted(found))
