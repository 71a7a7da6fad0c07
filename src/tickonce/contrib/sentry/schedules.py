"""A timetable as a Sentry monitor's schedule, which is five cron fields or a number of minutes."""

from datetime import tzinfo

from tickonce.errors import InvalidValue
from tickonce.timetables import Timetable
from tickonce.timetables.calendars import Calendar
from tickonce.timetables.crons.rule import Cron
from tickonce.timetables.crons.syntax import compact, has_moved_days
from tickonce.timetables.filters import NO_FILTERS, Filters
from tickonce.timetables.words import read_weekdays
from tickonce.values.times import HOUR, MINUTE, zone_name


def schedule_of(timetable: Timetable | None, job: str) -> dict[str, object]:
    """Refuse a timetable that Sentry cannot follow, as it would then report ticks as missed that were never due."""
    if timetable is not None and timetable.bounds.until is None and timetable.bounds.times is None:
        period = timetable.period
        if period and period % MINUTE == 0 and not timetable.from_finish and timetable.filters == NO_FILTERS:
            return {"type": "interval", "value": period // MINUTE, "unit": "minute"}
        if fields := _filtered(_cron_fields(timetable), timetable.filters):
            return {"type": "crontab", "value": " ".join(fields)}
    what = "a schedule that is not declared in code" if timetable is None else f"{timetable!r:.200}"
    raise InvalidValue(
        f"Job {job!r}: Sentry's monitors cannot follow {what}. Say when to expect a run, such as "
        'schedule={"type": "interval", "value": 4, "unit": "day"} for the longest gap.'
    )


def zone_for_sentry(zone: str | tzinfo) -> str:
    if (name := zone_name(zone)).startswith(("+", "-")):
        raise InvalidValue(f'Sentry takes no offset such as {name}. Give monitor() a timezone=, such as "Asia/Dubai".')
    return name


def _cron_fields(timetable: Timetable) -> list[str] | None:
    rule, form = timetable.rule, timetable.fields
    if isinstance(rule, Cron):
        second, *fields = rule.fields
        return fields if second == "0" and not rule.years and not has_moved_days(fields[2]) else None
    if not isinstance(rule, Calendar) or form is None or rule.every > 1:
        return None
    hours, minutes = {time // HOUR for time in rule.times}, {time % HOUR // MINUTE for time in rule.times}
    if set(rule.times) != {hour * HOUR + minute * MINUTE for hour in hours for minute in minutes}:
        return None
    day = form.get("day", "*")
    if day in (29, 30):  # these move to the end of February, which cron has no word for
        return None
    month = compact(range(form["month"], 13, 3)) if rule.form == "quarterly" else form.get("month", "*")
    weekday = _weekdays(read_weekdays(form["days"], "weekly")) if rule.form == "weekly" else "*"
    return [compact(minutes), compact(hours), "L" if day == "last" else str(day), str(month), weekday]


def _filtered(fields: list[str] | None, filters: Filters) -> list[str] | None:
    if fields is None or filters == NO_FILTERS:
        return fields
    if filters == Filters(filters.weekdays) and fields[2] == fields[4] == "*":
        return [*fields[:4], _weekdays(filters.weekdays)]
    return None


def _weekdays(from_monday: frozenset[int]) -> str:
    return compact((day + 1) % 7 for day in from_monday)
