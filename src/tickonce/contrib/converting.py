"""What the readers of other schedulers' schedules share."""

from collections.abc import Collection
from datetime import timedelta, tzinfo
from typing import Final

from tickonce import InvalidValue, Timetable, every
from tickonce.timetables.crons.syntax import compact

_WEEKDAYS: Final = ("sun", "mon", "tue", "wed", "thu", "fri", "sat")


def type_name(value: object) -> str:
    """The value's exact type, by which it can be told without importing its package."""
    return f"{type(value).__module__}.{type(value).__name__}"


def cron_field(values: Collection[int], size: int, *, steps: bool = False) -> str:
    """Values as a cron field that has `size` of them. With `steps`, those that count up from 0 read as `*/15`."""
    if len(values) == size:
        return "*"
    found = (step for step in range(2, size // 2 if steps else 0) if set(values) == set(range(0, size, step)))
    return next((f"*/{step}" for step in found), compact(values))


def on_weekdays(timetable: Timetable, weekdays: Collection[int]) -> Timetable:
    """Keep the ticks on these days, with Sunday as 0. Cron's own field would take a date that matches either day."""
    return timetable if len(weekdays) == 7 else timetable.on(",".join(_WEEKDAYS[day] for day in sorted(weekdays)))


def every_exactly(period: timedelta, tz: tzinfo | None = None) -> Timetable:
    """An interval, unless rounding its period would make it drift from the original."""
    if period % timedelta(milliseconds=1):
        raise InvalidValue(f"The interval {period} is not a whole number of milliseconds. Round it.")
    return every(period, tz=tz)
