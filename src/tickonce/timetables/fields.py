"""What a calendar form was made from."""

from __future__ import annotations

import re
from datetime import date, tzinfo
from typing import Any, Literal, Required, TypedDict, cast

from tickonce.timetables.bounds import Bounds, as_given
from tickonce.timetables.business import Roll
from tickonce.timetables.business_day_rule import NthBusinessDay
from tickonce.timetables.calendars import Calendar, Form
from tickonce.timetables.crons.rule import Cron
from tickonce.timetables.filters import Filters
from tickonce.timetables.rule import Rule
from tickonce.timetables.words import MONTHS, find_name, format_time, format_weekdays

_ARGUMENTS = {"daily": (), "weekly": ("days",), "monthly": ("day",)}


class Fields(TypedDict, total=False):
    """A calendar form's arguments, under their own names. A key is there only if the timetable has such a setting."""

    kind: Required[Form | Literal["hourly", "nth_business_day"]]
    tz: Required[str | None]
    minute: int
    n: int
    days: str
    month: int
    """Of the year, or for `quarterly`, of the quarter."""
    day: int | Literal["last"]
    times: list[str]
    """The times of day."""
    every: int
    starting: date
    until: date
    count: int
    """The argument of `times()`."""
    on: str
    between: tuple[str, str]
    unless_between: list[tuple[str, str]]
    holidays: list[str | date]
    weekend: str
    roll: Roll | None


def fields_of(rule: Rule, filters: Filters, bounds: Bounds, tz: str | None, zone: tzinfo) -> Fields | None:
    """The fields of a calendar form; None for any other rule."""
    calendars = rule.business_calendars + filters.calendars
    if (found := _of_rule(rule)) is None or len(calendars) > 1:
        return None
    found["tz"] = tz
    for name, edge in (("starting", bounds.starting), ("until", bounds.until)):
        if edge is not None:
            found[name] = as_given(edge, zone)
    if bounds.times is not None:
        found["count"] = bounds.times
    for name, arguments in filters.calls():
        if name == "unless_between":
            found.setdefault(name, []).append(arguments)
        else:
            found[name] = arguments[0] if name == "on" else arguments
    for business in calendars:
        found |= {"holidays": business.holidays, "weekend": format_weekdays(business.weekend), "roll": business.roll}
    return cast(Fields, found)


def _of_rule(rule: Rule) -> dict[str, Any] | None:
    if isinstance(rule, Cron) and (hourly := re.fullmatch(r"([0-9]+) \* \* \* \*", rule.expression)):
        return {"kind": "hourly", "minute": int(hourly[1])}  # `hourly` is stored as this expression
    if isinstance(rule, NthBusinessDay):
        return {"kind": "nth_business_day", "n": rule.n, "times": [format_time(ms) for ms in rule.times]}
    if not isinstance(rule, Calendar):
        return None
    found: dict[str, Any] = {"kind": rule.form}
    found |= zip(_ARGUMENTS.get(rule.form, ("month", "day")), rule.arguments, strict=True)
    if rule.form == "yearly":
        found["month"] = (find_name(found["month"], MONTHS) or 0) + 1
    found["times"] = [format_time(ms) for ms in rule.times]
    return found if rule.form == "quarterly" else found | {"every": rule.every}
