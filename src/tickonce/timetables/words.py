"""Times of day, days of the week and months, as people write them."""

from __future__ import annotations

import re
from collections.abc import Sequence
from datetime import date, datetime, time
from functools import lru_cache
from itertools import groupby

from tickonce.errors import InvalidValue
from tickonce.values.checks import shown
from tickonce.values.times import DAY, HOUR, MINUTE, SECOND

WEEKDAYS = ("Monday", "Tuesday", "Wednesday", "Thursday", "Friday", "Saturday", "Sunday")
MONTHS = (
    *("January", "February", "March", "April", "May", "June"),
    *("July", "August", "September", "October", "November", "December"),
)
_LONGEST_DAYS = 200

TimeOfDay = str | time
"""A time on the 24-hour clock: "09:00", "09:00:30" or a `datetime.time` with no zone."""


def read_time(value: TimeOfDay, what: str) -> int:
    """A time of day as milliseconds since midnight."""
    text = value.isoformat() if isinstance(value, time) and value.tzinfo is None else value
    if isinstance(text, str) and (match := re.fullmatch(r"([01]?[0-9]|2[0-3]):([0-5][0-9])(?::([0-5][0-9]))?", text)):
        hour, minute, second = map(int, match.groups("0"))
        return hour * HOUR + minute * MINUTE + second * SECOND
    raise InvalidValue(
        f'{what}: {shown(value)} is not a time of day. Give "HH:MM" or "HH:MM:SS" from "00:00" (midnight) '
        'to "23:59:59", and any zone as tz=.'
    )


def format_time(ms: int) -> str:
    """Milliseconds since midnight as "09:00", or "09:00:30" where there are seconds."""
    minutes, seconds = divmod(ms % DAY // SECOND, 60)
    return f"{minutes // 60:02}:{minutes % 60:02}" + (f":{seconds:02}" if seconds else "")


def format_moment(when: date) -> str:
    """A date as "on 2027-03-01", and a datetime as "at 2027-03-01 09:00", with seconds only where it has some."""
    if not isinstance(when, datetime):
        return f"on {when.isoformat()}"
    text = when.replace(tzinfo=None).isoformat(" ", "milliseconds")
    return f"at {text.removesuffix('.000').removesuffix(':00')}"


def is_whole(value: object, low: int, high: int) -> bool:
    """Whether the value is an integer from `low` to `high`, and not a bool."""
    return isinstance(value, int) and not isinstance(value, bool) and low <= value <= high


def ordinal(n: int) -> str:
    """A place as "3rd", or from the end as "last" and "2nd-last"."""
    if n < 0:
        return "last" if n == -1 else f"{ordinal(-n)}-last"
    return f"{n}{'th' if n % 100 in (11, 12, 13) else {1: 'st', 2: 'nd', 3: 'rd'}.get(n % 10, 'th')}"


def counted(n: int, noun: str) -> str:
    """A number of things, as "1 time" or "12 times"."""
    return f"{n:,} {noun}{'' if n == 1 else 's'}"


def each(n: int, unit: str) -> str:
    """A step, as "every week" or "every 2nd week"."""
    return f"every {unit}" if n == 1 else f"every {ordinal(n)} {unit}"


def abbreviate(name: str) -> str:
    """The three-letter form of a day's or a month's name."""
    return name[:3].lower()


def find_name(text: str, names: Sequence[str]) -> int | None:
    """The place in `names` of a name that is given in full or by its first three letters or more."""
    start = text.strip().lower()
    return next((place for place, name in enumerate(names) if len(start) >= 3 and name.lower().startswith(start)), None)


def read_weekdays(value: str, what: str) -> frozenset[int]:
    """Days such as "mon-fri", "mon,thu" or "fri-mon" as numbers, with Monday as 0."""
    if isinstance(value, str) and len(value) <= _LONGEST_DAYS and (days := _weekdays(value)):
        return days
    raise InvalidValue(
        f'{what}: {shown(value)} does not name days of the week. Give text such as "mon", "mon,thu" or "mon-fri".'
    )


@lru_cache(maxsize=256)
def _weekdays(text: str) -> frozenset[int] | None:
    days: set[int] = set()
    for term in text.split(","):
        ends = [find_name(name, WEEKDAYS) for name in term.split("-", 1)]
        first, last = ends[0], ends[-1]
        if first is None or last is None:
            return None
        days.update((first + step) % 7 for step in range((last - first) % 7 + 1))
    return frozenset(days)


def format_weekdays(days: frozenset[int]) -> str:
    """Days of the week as "mon-wed,fri"."""
    return ",".join("-".join(map(abbreviate, term)) for term in _terms(days))


def describe_weekdays(days: frozenset[int]) -> str:
    """Days of the week as "Monday through Wednesday and Friday"."""
    return listed([" through ".join(term) for term in _terms(days)])


def _terms(days: frozenset[int]) -> list[list[str]]:
    """Each day's name by itself, but three days or more in a row as their first and last."""
    terms = []
    for wanted, group in groupby(range(7), days.__contains__):
        names = [WEEKDAYS[day] for day in group]
        if wanted:
            terms += [[names[0], names[-1]]] if len(names) >= 3 else [[name] for name in names]
    return terms


def listed(items: Sequence[str]) -> str:
    """Items as "a, b and c"."""
    return f"{', '.join(items[:-1])} and {items[-1]}" if len(items) > 1 else items[0]


def call(name: str, *arguments: object, **options: object) -> str:
    """A Python call as text, without the options that are not set."""
    parts = [*map(repr, arguments), *(f"{option}={value!r}" for option, value in options.items() if value)]
    return f"{name}({', '.join(parts)})"
