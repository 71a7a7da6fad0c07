"""What django-celery-beat's rows mean. Its own `ModelEntry` is not used, as that writes to the rows it reads."""

import sys
from collections.abc import Iterable
from datetime import UTC, datetime, timedelta
from importlib import import_module
from typing import Any, Final

from celery import Celery
from kombu.utils.json import loads

from tickonce import ConfigurationError, InvalidValue, Timetable, at
from tickonce.contrib.celery.schedules import read_schedule
from tickonce.values.checks import shown

_MODELS: Final = "django_celery_beat.models"
_SCHEDULES: Final = ("CrontabSchedule", "IntervalSchedule", "ClockedSchedule", "SolarSchedule")
_INSTANT: Final = timedelta(milliseconds=1)


def by_name(tasks: Iterable[Any] | None, task: str | None = None) -> dict[str, Any]:
    """The given `PeriodicTask` rows, or with None, all of them, or all that send `task`."""
    if tasks is None:
        every_row = (
            _models().PeriodicTask.objects.select_related("crontab", "interval", "clocked", "solar").order_by("pk")
        )
        tasks = every_row if task is None else every_row.filter(task=task)
    found: list[Any] = list(tasks) if isinstance(tasks, Iterable) else [None]
    if not all(map(is_task, found)):
        raise InvalidValue(f"tasks={shown(tasks)} is not a list of PeriodicTask rows. Pass a queryset of them.")
    return {row.name: row for row in found}


def is_task(value: object) -> bool:
    return _is_row(value, "PeriodicTask")


def schedule_in(value: Any) -> object:
    """The schedule that a row of one of the four kinds holds. Any other value is returned as it is."""
    if not _is_row(value, *_SCHEDULES):
        return value
    if _is_row(value, "SolarSchedule"):  # its `schedule` would need the ephem package
        raise InvalidValue("A solar schedule has no timetable. Use a crontab or an interval.")
    try:
        return value.schedule
    except Exception as error:  # only the admin's forms check a row's fields
        raise InvalidValue(f"Celery cannot read its schedule: {error}. Correct the row.") from None


def timetable_of(row: Any, app: Celery) -> Timetable | str:
    """The times at which beat would send a `PeriodicTask`, or in words, why it would not send it again."""
    if not row.enabled:
        return "is disabled"
    if row.one_off and row.total_run_count:
        return "is a one-off that has run"
    if row.scheduler is None:
        raise InvalidValue("It has no schedule. Give it a crontab, an interval or a clocked time.")
    timetable = read_schedule(schedule_in(row.scheduler), app)
    first = _first_due(row, timetable)
    expires = row.expires and _aware(row.expires)
    if first is None or (expires and expires <= max(first, datetime.now(UTC))):
        return "expires before it is next due"
    if row.one_off and timetable.instant is None and not (row.start_time or row.last_run_at):
        raise InvalidValue(
            "It is a one-off that counts from the row's last change, so saving the row would send it again. "
            "Give it a start time, or a clocked time."
        )
    if row.one_off or timetable.instant is not None:
        return at(first)
    if timetable.period is not None:
        timetable = timetable.starting(first)
    elif row.start_time:
        timetable = timetable.starting(_aware(row.start_time))
    return timetable.until(expires - _INSTANT) if expires else timetable


def next_due(row: Any, app: Celery) -> datetime | None:
    """When beat would next send a row that has a timetable. That is past if it fell due after beat stopped."""
    return _first_due(row, read_schedule(schedule_in(row.scheduler), app))


def message_of(row: Any) -> dict[str, Any]:
    """The `args`, `kwargs` and `options` with which beat sends a `PeriodicTask`."""
    given = {name: getattr(row, name) for name in ("queue", "exchange", "routing_key", "priority")}
    options = {name: value for name, value in given.items() if value is not None}
    if row.expires_:
        options["expires"] = _aware(row.expires) if row.expires else row.expire_seconds
    options["headers"] = _decoded(row, "headers", dict) | {"periodic_task_name": row.name}
    return {"args": _decoded(row, "args", list), "kwargs": _decoded(row, "kwargs", dict), "options": options}


def _first_due(row: Any, timetable: Timetable) -> datetime | None:
    """Beat counts from the last run, or else from the row's last change. With a start and no run, it does not wait."""
    start = _aware(row.start_time) if row.start_time else None
    if start and not row.last_run_at and timetable.period is not None:
        return start
    if timetable.instant is not None:
        clocked = _aware(row.clocked.clocked_time)
        return max(clocked, start or clocked)
    since = _aware(row.last_run_at or (start and start - _INSTANT) or row.date_changed or datetime.now(UTC))
    due = timetable.next_after(since)
    if due is None or start is None or due >= start:
        return due
    return start if timetable.period is not None else timetable.next_after(start - _INSTANT)


def _aware(time: datetime) -> datetime:
    """Under USE_TZ=False the rows' times are naive, and beat takes them for UTC."""
    return time.astimezone(UTC) if time.tzinfo else time.replace(tzinfo=UTC)


def _decoded(row: Any, field: str, kind: type) -> Any:
    """The text is left out of the error, as a task's arguments may be secrets."""
    try:
        value = loads(getattr(row, field) or "null")
    except ValueError:
        value = ""
    if value is not None and not isinstance(value, kind):
        raise InvalidValue(f"Its {field} are not a JSON {'array' if kind is list else 'object'}. Correct the row.")
    return value or kind()


def _is_row(value: object, *names: str) -> bool:
    """Importing the models needs Django to be set up. If nobody has imported them, there are no rows."""
    models = sys.modules.get(_MODELS)
    return models is not None and isinstance(value, tuple(getattr(models, name) for name in names))


def _models() -> Any:
    try:
        return import_module(_MODELS)
    except Exception as error:
        raise ConfigurationError(
            f"django-celery-beat's models cannot be loaded: {error} Install it, keep 'django_celery_beat' in "
            "INSTALLED_APPS, and call django.setup() first."
        ) from error
