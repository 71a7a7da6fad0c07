"""The functions that make timetables. Without `tz`, a timetable takes its scheduler's zone."""

from __future__ import annotations

from datetime import date, datetime, timedelta, timezone, tzinfo
from typing import Literal

from tickonce.errors import InvalidValue
from tickonce.timetables import calendars
from tickonce.timetables.business import Holidays, read_business_days
from tickonce.timetables.business_day_rule import read_nth_business_day
from tickonce.timetables.crons.dialects import Dialect, read_cron
from tickonce.timetables.filters import NO_FILTERS
from tickonce.timetables.intervals import Instant, Interval
from tickonce.timetables.rrules.icalendar import read_rrule
from tickonce.timetables.timetable import Timetable, checked
from tickonce.timetables.words import TimeOfDay, is_whole
from tickonce.values.checks import shown
from tickonce.values.times import Duration, duration_ms, to_ms, zone_name

DayOfMonth = int | Literal["last"]
"""1 to 31, or "last". In a month that is too short for it, a day means that month's last."""


def cron(expr: str, tz: str | tzinfo | None = None, *, dialect: Dialect | None = None) -> Timetable:
    """The times of a cron expression: five fields, six with seconds first, or a macro such as "@daily".

    `dialect` reads it as "quartz", "spring" or "aws" would, whose fields and numbers for weekdays differ from Unix's.
    """
    rule, filters, own_zone, _ = read_cron(expr, dialect)
    if own_zone is not None and tz is not None and zone_name(tz) != own_zone:
        raise InvalidValue(f"cron: {shown(expr)} names the zone {own_zone}, but tz is {zone_name(tz)}. Keep one.")
    return checked(rule, filters, own_zone or tz)


def rrule(rule: str, *, start: date | datetime | None = None, tz: str | tzinfo | None = None) -> Timetable:
    """The times of an RFC 5545 recurrence rule: `rrule("FREQ=MONTHLY;BYDAY=2TU", start=when)`.

    The text may also be what a calendar exports, with DTSTART in place of `start`, and with EXDATE and RDATE. The start
    sets the phase, and whatever the rule leaves out, such as the time of day. Without `tz`, its zone is the rule's.
    """
    recurrence, name = read_rrule(rule, start, tz)
    return checked(recurrence, NO_FILTERS, name)


def every(duration: Duration, *, from_finish: bool = False, tz: str | tzinfo | None = None) -> Timetable:
    """A tick each `duration` from `starting` or first registration, or with `from_finish` that long after each run.

    The period is real time, whatever the clocks do; `tz` is the zone of the filters and of `Run.scheduled_at`.
    """
    if not isinstance(from_finish, bool):
        raise InvalidValue(f"every: from_finish={shown(from_finish)} is not a bool. Give True or False.")
    return checked(Interval(duration_ms(duration, "every", allow_zero=from_finish), from_finish), NO_FILTERS, tz)


def at(when: datetime) -> Timetable:
    """A single tick at an aware datetime, in that datetime's zone."""
    instant = Instant(to_ms(when, "at"))
    try:
        tz = zone_name(when.tzinfo or "UTC")
    except InvalidValue:  # another library's zone has no name that we can store; its offset serves for one instant
        minute = timedelta(minutes=1)
        tz = zone_name(timezone((when.utcoffset() or timedelta()) // minute * minute))
    return Timetable(instant, NO_FILTERS, tz)


def hourly(minute: int = 0, *, tz: str | tzinfo | None = None) -> Timetable:
    """Every hour, at this minute."""
    if not is_whole(minute, 0, 59):
        raise InvalidValue(f"hourly: {shown(minute)} is not a minute. Give a whole number from 0 to 59.")
    return cron(f"{minute} * * * *", tz)


def daily(*times: TimeOfDay, every: int = 1, tz: str | tzinfo | None = None) -> Timetable:
    """Every day at these times, or at midnight: `daily("09:00", "17:30")`.

    `every=2` is every second day, counted from the one in which `starting` lies.
    """
    return checked(calendars.read_daily(*times, every=every), NO_FILTERS, tz)


def weekly(days: str = "mon", *times: TimeOfDay, every: int = 1, tz: str | tzinfo | None = None) -> Timetable:
    """On these days of the week at these times, or at midnight: `weekly("mon,thu", "09:00")`.

    `every=2` is every second week, counted from the one in which `starting` lies. Weeks begin on Monday.
    """
    return checked(calendars.read_weekly(days, *times, every=every), NO_FILTERS, tz)


def monthly(day: DayOfMonth = 1, *times: TimeOfDay, every: int = 1, tz: str | tzinfo | None = None) -> Timetable:
    """On this day of every month: `monthly("last", "18:00")`. A month that is too short fires on its last day.

    `every=2` is every second month, counted from the one in which `starting` lies.
    """
    return checked(calendars.read_monthly(day, *times, every=every), NO_FILTERS, tz)


def quarterly(
    day: DayOfMonth = 1, *times: TimeOfDay, month: int | None = None, tz: str | tzinfo | None = None
) -> Timetable:
    """On this day of January, April, July and October; `quarterly("last")` is the last day of each quarter.

    `month` (1, 2 or 3) picks another month of the quarter.
    """
    if month is None:
        month = 3 if day == "last" else 1
    return checked(calendars.read_quarterly(month, day, *times), NO_FILTERS, tz)


def yearly(
    month: int | str = 1, day: DayOfMonth = 1, *times: TimeOfDay, every: int = 1, tz: str | tzinfo | None = None
) -> Timetable:
    """On this date every year: `yearly("apr", 6, "09:00")`. Outside leap years, 29 February fires on the 28th.

    `every=2` is every second year, counted from the one in which `starting` lies.
    """
    return checked(calendars.read_yearly(month, day, *times, every=every), NO_FILTERS, tz)


def nth_business_day(
    n: int,
    *times: TimeOfDay,
    holidays: Holidays | None = None,
    weekend: str | None = None,
    tz: str | tzinfo | None = None,
) -> Timetable:
    """On this business day of every month: `nth_business_day(4, "09:00", holidays="DE")`. -1 is the last.

    `holidays` and `weekend` are as for `Timetable.business_days`. A month with too few fires on the last one counted.
    """
    return checked(read_nth_business_day(n, times, read_business_days(holidays, weekend, None)), NO_FILTERS, tz)
