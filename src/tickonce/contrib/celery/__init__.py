"""Ticks that hand their work to Celery, in place of Celery beat."""

from importlib.util import find_spec

from tickonce import ConfigurationError

if find_spec("celery") is None:
    raise ConfigurationError("This needs celery, which is not installed. Run: pip install celery")

from tickonce.contrib.celery.beat import from_beat, from_periodic_tasks, move_periodic_tasks, to_timetable
from tickonce.contrib.celery.sending import dispatch

__all__ = ["dispatch", "from_beat", "from_periodic_tasks", "move_periodic_tasks", "to_timetable"]
