"""Reads a timetable's stored text: its rule, then any zone, filters and bounds.

    cron 0 9 * * 1-5;tz=Asia/Tokyo
    every 15m;tz=UTC;on=mon-fri;between=09:00-17:00
    at 2027-01-05T03:11:00Z;tz=Europe/Paris
    weekly tue 09:00 every=2;tz=UTC;weekend=sat,sun;holidays=DE;roll=back;starting=2027-01-05;times=12
    rrule FREQ=MONTHLY BYDAY=2TU DTSTART=2027-01-01T09:00:00 COUNT=12;tz=Europe/Paris
    nth_business_day 4 09:00 weekend=sat,sun holidays=DE;tz=UTC
    union [daily 09:00;on=mon-fri] [weekly sat 11:00];tz=UTC;times=12

Stores hold this text, so a spelling that has been released keeps its meaning for good. Any text that would not be
written back exactly is refused, which is what makes a release park a later one's timetable and not misread it.
"""

from __future__ import annotations

import copyreg
import re
from datetime import date, datetime
from functools import lru_cache
from typing import Any

from tickonce.errors import InvalidValue
from tickonce.timetables import calendars
from tickonce.timetables.bounds import NO_BOUNDS, Bounds, Edge, read_edge, read_times
from tickonce.timetables.business import read_business_days
from tickonce.timetables.business_day_rule import read_nth_business_day
from tickonce.timetables.crons import rule as cron_rule
from tickonce.timetables.filters import NO_FILTERS, Filters
from tickonce.timetables.intervals import Instant, Interval
from tickonce.timetables.rrules import recurrence
from tickonce.timetables.rule import LONGEST_SPEC, Rule
from tickonce.timetables.timetable import Timetable, checked, require_start, why_unbounded
from tickonce.timetables.unions import Side, union
from tickonce.values.checks import shown
from tickonce.values.times import duration_ms, to_ms, zone_name

_BOUNDS = re.compile("(?s)((?:;[^;]*)*?)(?:;starting=([^;]*))?(?:;until=([^;]*))?(?:;times=([^;]*))?")


def from_spec(spec: str) -> Timetable:
    """The timetable whose `spec` this is. Raises `InvalidValue` for any other text."""
    try:
        return _read(spec)
    except (ValueError, TypeError) as error:  # the cache cannot take a list or a dict
        raise InvalidValue(f"{shown(spec)} is not a stored timetable that this release can read. {error}") from None


def typed_spec(text: str, tz: str | None) -> Timetable | None:
    """The timetable of a spec that a person has typed, in `tz` if it names no zone. None if the text is no spec."""
    if not re.match("(cron|every|daily|weekly|monthly|quarterly|yearly|rrule|nth_business_day|union) [^(]", text):
        return None
    found = from_spec(text.strip())
    if found.tz and tz and zone_name(tz) != found.tz:
        raise InvalidValue(f"{shown(text)} names the zone {found.tz}, but tz is {zone_name(tz)}. Keep one.")
    return checked(found.rule, found.filters, found.tz or tz, found.bounds)


@lru_cache(maxsize=65_536)
def _read(spec: str) -> Timetable:
    if not isinstance(spec, str) or len(spec) > LONGEST_SPEC:
        raise InvalidValue(f"It must be text of at most {LONGEST_SPEC} characters.")
    (rule, filters, bounds), tz = _read_side(spec)
    # Whether it ever fires is not asked again: new zone rules must not make a stored schedule unreadable.
    timetable = Timetable(rule, filters, tz, bounds)
    if timetable.spec != spec:
        raise InvalidValue(f"It would be written {shown(timetable.spec)}.")
    require_start(timetable)
    if timetable.instant is not None and filters != NO_FILTERS:
        raise InvalidValue("A single time takes no filters.")
    if bounds is not NO_BOUNDS and (reason := why_unbounded(timetable)):
        raise InvalidValue(f"It {reason}.")
    return timetable


def _read_side(spec: str) -> tuple[Side, str | None]:
    sides, bracket, rest = spec.rpartition("]")
    rule, _, rest = rest.partition(";")
    options, bounds = _split_bounds(rest)
    tz, filters = _read_options(options)
    return Side(_read_union(sides) if bracket else _read_rule(rule), filters, bounds), tz


@lru_cache(maxsize=4096)
def _read_union(text: str) -> Rule:
    specs = text.removeprefix("union [").split("] [")
    if any("]" in spec for spec in specs):
        raise InvalidValue("A union's side is no union.")
    return union(_read_side(spec)[0] for spec in specs).rule


def _split_bounds(text: str) -> tuple[str, Bounds]:
    """The bounds come last. They differ from one tenant to the next, while the other options are mostly shared."""
    options, starting, until, times = _BOUNDS.fullmatch(f";{text}").groups()  # type: ignore[union-attr]
    if not (starting or until or times):
        return options, NO_BOUNDS
    return options, Bounds(_edge(starting), _edge(until), read_times(int(times)) if times else None)


def _edge(text: str | None) -> Edge | None:
    if not text:
        return None
    return read_edge((datetime if "T" in text else date).fromisoformat(text), "The start or end")


@lru_cache(maxsize=4096)
def _read_options(text: str) -> tuple[str | None, Filters]:
    filters, tz = NO_FILTERS, None
    business: dict[str, Any] = {}
    for option in filter(None, text.split(";")):
        name, _, value = option.partition("=")
        match name, value.split("-"):
            case "tz", _:
                tz = zone_name(value)
            case "on", _:
                filters = filters.on(value)
            case "between", [start, end]:
                filters = filters.between(start, end)
            case "unless_between", [start, end]:
                filters = filters.unless_between(start, end)
            case "weekend" | "roll", _:
                business[name] = value
            case "holidays", _:
                business[name] = value.split(",")
            case _:
                raise InvalidValue(f"The option {shown(option)} is unknown.")
    if business:
        filters = filters.business_days(read_business_days(*map(business.get, ("holidays", "weekend", "roll"))))
    return tz, filters


def _read_rule(text: str) -> Rule:
    if text.startswith("rrule "):
        return recurrence.read_stored(text.removeprefix("rrule "))
    return _read_shared_rule(text)


@lru_cache(maxsize=16_384)
def _read_shared_rule(text: str) -> Rule:
    if counted := re.fullmatch("nth_business_day (.*?) (.*?)(?: weekend=(.*?))?(?: holidays=(.*))?", text):
        n, times_of_day, weekend, holidays = counted.groups()
        business = read_business_days(holidays and holidays.split(","), weekend, None)
        return read_nth_business_day(int(n), times_of_day.split(" "), business)
    rule, _, step = text.partition(" every=")
    every = int(step or 1)
    match rule.split(" "):
        case ["cron", *fields]:
            return cron_rule.read_stored(fields)
        case ["every", period]:
            return Interval(duration_ms(period, "every"), from_finish=False)
        case ["every", period, "from_finish"]:
            return Interval(duration_ms(period, "every", allow_zero=True), from_finish=True)
        case ["at", instant]:
            return Instant(to_ms(datetime.fromisoformat(instant), "at"))
        case ["daily", *times]:
            return calendars.read_daily(*times, every=every)
        case ["weekly", days, *times]:
            return calendars.read_weekly(days, *times, every=every)
        case ["monthly", day, *times]:
            return calendars.read_monthly(_day(day), *times, every=every)
        case ["quarterly", month, day, *times]:
            return calendars.read_quarterly(int(month), _day(day), *times)
        case ["yearly", month, day, *times]:
            return calendars.read_yearly(month, _day(day), *times, every=every)
    raise InvalidValue(f"The rule {shown(text)} is unknown.")


def _day(text: str) -> int | str:
    return text if text == "last" else int(text)


copyreg.pickle(Timetable, lambda timetable: (from_spec, (timetable.spec,)))
