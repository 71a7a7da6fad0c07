"""Reads a timetable's stored text: its rule, then any zone and filters.

    cron 0 9 * * 1-5;tz=Asia/Tokyo
    every 15m;tz=UTC;on=mon-fri;between=09:00-17:00
    at 2027-01-05T03:11:00Z;tz=Europe/Paris

Stores hold this text, so a spelling that has been released keeps its meaning for good.
"""

from __future__ import annotations

import copyreg
from datetime import datetime
from functools import lru_cache

from tickonce.errors import InvalidValue
from tickonce.timetables import calendars
from tickonce.timetables.crontab import read_cron
from tickonce.timetables.filters import NO_FILTERS
from tickonce.timetables.intervals import Instant, Interval
from tickonce.timetables.rule import Rule
from tickonce.timetables.timetable import Timetable
from tickonce.values.checks import shown
from tickonce.values.times import duration_ms, to_ms, zone_name

_LONGEST = 20_000


def from_spec(spec: str) -> Timetable:
    """The timetable whose `spec` this is. Raises `InvalidValue` for any other text."""
    try:
        if not isinstance(spec, str) or len(spec) > _LONGEST:
            raise InvalidValue(f"It must be text of at most {_LONGEST} characters.")
        return _read(spec)
    except ValueError as error:
        raise InvalidValue(f"{shown(spec)} is not a stored timetable that this release can read. {error}") from None


@lru_cache(maxsize=65_536)
def _read(spec: str) -> Timetable:
    rule, *options = spec.split(";")
    filters, tz = NO_FILTERS, None
    for option in options:
        name, _, value = option.partition("=")
        match name, value.split("-"):
            case "tz", _:
                tz = zone_name(value)
            case _ if rule.startswith("at "):
                raise InvalidValue("A single time takes no filters.")
            case "on", _:
                filters = filters.on(value)
            case "between", [start, end]:
                filters = filters.between(start, end)
            case "unless_between", [start, end]:
                filters = filters.unless_between(start, end)
            case _:
                raise InvalidValue(f"The option {shown(option)} is unknown.")
    # Whether it ever fires is not asked again: new zone rules must not make a stored schedule unreadable.
    timetable = Timetable(_read_rule(rule), filters, tz)
    if timetable.spec != spec:
        raise InvalidValue(f"It would be written {shown(timetable.spec)}.")
    return timetable


def _read_rule(text: str) -> Rule:
    match text.split(" "):
        case ["cron", *fields]:
            return read_cron(" ".join(fields))
        case ["every", period]:
            return Interval(duration_ms(period, "every"), from_finish=False)
        case ["every", period, "from_finish"]:
            return Interval(duration_ms(period, "every", allow_zero=True), from_finish=True)
        case ["at", instant]:
            return Instant(to_ms(datetime.fromisoformat(instant), "at"))
        case ["daily", *times]:
            return calendars.read_daily(*times)
        case ["weekly", days, *times]:
            return calendars.read_weekly(days, *times)
        case ["monthly", day, *times]:
            return calendars.read_monthly(_day(day), *times)
        case ["quarterly", month, day, *times]:
            return calendars.read_quarterly(int(month), _day(day), *times)
        case ["yearly", month, day, *times]:
            return calendars.read_yearly(month, _day(day), *times)
    raise InvalidValue(f"The rule {shown(text)} is unknown.")


def _day(text: str) -> int | str:
    return text if text == "last" else int(text)


copyreg.pickle(Timetable, lambda timetable: (from_spec, (timetable.spec,)))
