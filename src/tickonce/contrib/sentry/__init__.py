"""Sentry: one event for each tick that fails for good, and check-ins for its cron monitors."""

from importlib.util import find_spec

from tickonce.errors import ConfigurationError

if find_spec("sentry_sdk") is None:
    raise ConfigurationError("This needs sentry-sdk. Run: pip install 'tickonce[sentry]'")

from tickonce.contrib.sentry.failures import instrument
from tickonce.contrib.sentry.monitors import monitor

__all__ = ["instrument", "monitor"]
