"""Timetables: the pure rules that return a schedule's times."""

from tickonce.timetables.builders import at, cron, daily, every, hourly, monthly, quarterly, rrule, weekly, yearly
from tickonce.timetables.fields import Fields
from tickonce.timetables.specs import from_spec
from tickonce.timetables.timetable import Timetable

__all__ = [
    "Fields",
    "Timetable",
    "at",
    "cron",
    "daily",
    "every",
    "from_spec",
    "hourly",
    "monthly",
    "quarterly",
    "rrule",
    "weekly",
    "yearly",
]
