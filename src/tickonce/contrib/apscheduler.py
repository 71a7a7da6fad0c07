"""The timetables of APScheduler 3's triggers."""

from collections.abc import Sequence
from datetime import date, datetime
from typing import Any, Final

from tickonce import InvalidValue, Timetable, at, daily, monthly, rrule, weekly, yearly
from tickonce.contrib.converting import cron_field, every_exactly, on_weekdays, type_name
from tickonce.timetables.crons.rule import cron_rule
from tickonce.timetables.crons.syntax import YEAR, compact
from tickonce.timetables.filters import NO_FILTERS
from tickonce.timetables.timetable import checked, joined
from tickonce.timetables.words import WEEKDAYS
from tickonce.values.checks import shown

__all__ = ["to_timetable"]

_RANGES: Final = {
    "year": range(YEAR.low, YEAR.low + YEAR.size),
    "month": range(1, 13),
    "day": range(1, 32),
    "week": range(1, 54),
    "day_of_week": range(7),
    "hour": range(24),
    "minute": range(60),
    "second": range(60),
}
_LAST: Final = 5
"""The `option_num` of a day such as "last fri". Those of "1st" to "5th" count from 0."""


def to_timetable(trigger: Any) -> Timetable:
    """Return the timetable of a cron, interval, calendar interval or date trigger, or of an `OrTrigger` of those.

    It keeps the zone, start and end. What would fire at other times is refused: jitter, `AndTrigger` and subclasses.
    """
    if not hasattr(trigger, "get_next_fire_time"):
        raise InvalidValue(f"{shown(trigger)} is not a trigger of APScheduler 3. Pass one, such as a job's .trigger.")
    try:
        return _convert(trigger)
    except InvalidValue as error:
        raise InvalidValue(f"{trigger!r:.300}: {error}") from None


def _convert(trigger: Any) -> Timetable:
    match type_name(trigger).removeprefix("apscheduler.triggers."):
        case "date.DateTrigger":
            return at(trigger.run_date)
        case "interval.IntervalTrigger":
            timetable = every_exactly(trigger.interval, trigger.timezone)
        case "calendarinterval.CalendarIntervalTrigger":
            timetable = _from_calendar_interval(trigger)
        case "cron.CronTrigger":
            timetable = _from_cron(trigger)
        case "combining.OrTrigger":
            _refuse_jitter(trigger)
            return _either(trigger.triggers)
        case "combining.AndTrigger":
            raise InvalidValue("there is no & of timetables. Convert one of its .triggers, and narrow it with filters.")
        case _:
            raise InvalidValue(f"a {type(trigger).__name__} may fire at any time. Write its timetable by hand.")
    _refuse_jitter(trigger)
    if trigger.start_date:
        timetable = timetable.starting(trigger.start_date)
    return timetable.until(trigger.end_date) if trigger.end_date else timetable


def _refuse_jitter(trigger: Any) -> None:
    if trigger.jitter:
        raise InvalidValue(
            f"a timetable has no jitter. Set the trigger's jitter to None, and give the job spread={trigger.jitter}."
        )


def _either(triggers: Sequence[Any]) -> Timetable:
    if not triggers:
        raise InvalidValue("it has no triggers, so it never fires. Leave it out.")
    return joined([_convert(each) for each in triggers])


def _from_calendar_interval(trigger: Any) -> Timetable:
    months, days = 12 * trigger.years + trigger.months, 7 * trigger.weeks + trigger.days
    time = trigger._time.replace(tzinfo=None)  # noqa: SLF001 (it has no public name)
    start, tz = trigger.start_date, trigger.timezone
    if months and days:
        raise InvalidValue("a step of both months and days moves through the month. Step by one of them.")
    if days % 7:
        return daily(time, every=days, tz=tz)
    if days:
        return weekly(WEEKDAYS[start.weekday()], time, every=days // 7, tz=tz)
    if start.day > 28:  # APScheduler passes over a month that lacks the day, where `monthly` takes its last
        return rrule(f"FREQ=MONTHLY;INTERVAL={months}", start=datetime.combine(start, time, tz))
    if months % 12:
        return monthly(start.day, time, every=months, tz=tz)
    return yearly(start.month, start.day, time, every=months // 12, tz=tz)


def _from_cron(trigger: Any) -> Timetable:
    terms = {field.name: field.expressions for field in trigger.fields}
    values = {name: {n for term in terms[name] for n in _numbers(term, every)} for name, every in _RANGES.items()}
    narrowed = {name for name, every in _RANGES.items() if len(values[name]) < len(every)}
    weekdays = {(day + 1) % 7 for day in values["day_of_week"]}  # it counts from Monday
    positions = [term for term in terms["day"] if hasattr(term, "option_num") and "day" in narrowed]
    has_last = "day" in narrowed and any(str(term) == "last" for term in terms["day"])
    if "week" in narrowed:
        if positions or "year" in narrowed:
            raise InvalidValue(
                "week cannot be kept beside year or a day such as '2nd mon'. "
                "Use start_date and end_date for the year, and day_of_week for the day."
            )
        return _in_weeks(values, has_last, trigger.timezone)
    if not values["year"]:
        raise InvalidValue(f"its years lie outside {YEAR.values}. Choose earlier ones.")

    def field(name: str, *, steps: bool = False) -> str:
        return cron_field(values[name], len(_RANGES[name]), steps=steps)

    # Cron takes a date that matches either of its two day fields, as APScheduler takes any term of its `day`.
    day = ",".join(filter(None, [field("day"), "L" * has_last])) or "*"
    weekday = ",".join(map(_position, positions)) or "*"
    if day == weekday == "*":
        weekday, weekdays = cron_field(weekdays, 7), set(range(7))
    clock = [field("second", steps=True), field("minute", steps=True), field("hour")]
    rule = cron_rule([*clock, day, field("month"), weekday, compact(values["year"]) if "year" in narrowed else "*"])
    return on_weekdays(checked(rule, NO_FILTERS, trigger.timezone), weekdays)


def _numbers(term: Any, every: range) -> range:
    """The values of a term such as `*/2` or `1-5`. "last" and "2nd mon" have none that hold for every month."""
    if hasattr(term, "first"):
        return range(term.first, every.stop if term.last is None else min(term.last + 1, every.stop), term.step or 1)
    return every[:: term.step] if str(term).startswith("*") else range(0)


def _position(term: Any) -> str:
    return f"{(term.weekday + 1) % 7}{'L' if term.option_num == _LAST else f'#{term.option_num + 1}'}"


def _in_weeks(values: dict[str, set[int]], has_last: bool, tz: Any) -> Timetable:
    """Cron has no field for the week of the year, and a recurrence rule has."""
    parts: dict[str, list[Any]] = {
        "BYWEEKNO": sorted(values["week"]),
        "BYMONTH": sorted(values["month"]) if len(values["month"]) < 12 else [],
        "BYMONTHDAY": sorted(values["day"]) + [-1] * has_last if len(values["day"]) < 31 else [],
        "BYDAY": [WEEKDAYS[day][:2] for day in sorted(values["day_of_week"])],
        **{f"BY{name.upper()}": sorted(values[name]) for name in ("hour", "minute", "second")},
    }
    text = ";".join(f"{name}={','.join(map(str, numbers))}" for name, numbers in parts.items() if numbers)
    return rrule(f"FREQ=YEARLY;{text}", start=date(2000, 1, 1), tz=tz)
