"""The timetables of Celery's schedule objects, and of those that django-celery-beat makes from its rows."""

from datetime import timedelta, tzinfo
from typing import Any

from celery import Celery

from tickonce import InvalidValue, Timetable, at, cron, every
from tickonce.contrib.converting import cron_field, every_exactly, on_weekdays, type_name


def read_schedule(schedule: Any, app: Celery) -> Timetable:
    """Types are matched exactly, since a subclass may be due at any time."""
    if isinstance(schedule, int | float | timedelta):
        return every(schedule)
    match type_name(schedule):
        case "django_celery_beat.tzcrontab.TzAwareCrontab":
            return _from_crontab(schedule, schedule.tz)
        case "django_celery_beat.clockedschedule.clocked":
            _require_real_clock(schedule)
            return at(schedule.clocked_time)
        case "celery.schedules.crontab":
            _require_real_clock(schedule)
            return _from_crontab(schedule, _zone(app))
        case "celery.schedules.schedule":
            _require_real_clock(schedule)
            if schedule.relative:
                raise InvalidValue(
                    "relative=True rounds an interval's times. For round times, write cron(...) or hourly()."
                )
            return every_exactly(schedule.run_every)
    raise InvalidValue(f"A {type(schedule).__name__} schedule has no timetable. Use a crontab or an interval.")


def _require_real_clock(schedule: Any) -> None:
    """django-celery-beat gives each interval a `nowfun`, which only reads Django's clock."""
    if schedule.nowfun is not None and getattr(schedule.nowfun, "__module__", "") != "django_celery_beat.models":
        raise InvalidValue("A schedule with nowfun= has a clock of its own. For a zone, write cron(..., tz=...).")


def _from_crontab(crontab: Any, zone: str | tzinfo) -> Timetable:
    """Built from the values that Celery has read, since its ranges, steps and order of fields differ from cron's."""
    minute, day = cron_field(crontab.minute, 60, steps=True), cron_field(crontab.day_of_month, 31)
    fields = f"{minute} {cron_field(crontab.hour, 24)} {day} {cron_field(crontab.month_of_year, 12)}"
    weekday = cron_field(crontab.day_of_week, 7)
    if "*" in (day, weekday):
        return cron(f"{fields} {weekday}", tz=zone)
    return on_weekdays(cron(f"{fields} *", tz=zone), crontab.day_of_week)


def _zone(app: Celery) -> str | tzinfo:
    if app.conf.timezone or app.conf.enable_utc:
        return app.conf.timezone or "UTC"
    raise InvalidValue("With enable_utc=False, each host would use its own zone. Set the Celery app's timezone.")
