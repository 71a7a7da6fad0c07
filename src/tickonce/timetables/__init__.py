"""Timetables: the pure rules that return a schedule's times."""

from tickonce.timetables.builders import (
    at,
    cron,
    daily,
    every,
    hourly,
    monthly,
    nth_business_day,
    quarterly,
    rrule,
    weekly,
    yearly,
)
from tickonce.timetables.fields import Fields
from tickonce.timetables.periods import Period
from tickonce.timetables.specs import from_spec
from tickonce.timetables.timetable import Timetable

__all__ = [
    "Fields",
    "Period",
    "Timetable",
    "at",
    "cron",
    "daily",
    "every",
    "from_spec",
    "hourly",
    "monthly",
    "nth_business_day",
    "quarterly",
    "rrule",
    "weekly",
    "yearly",
]
