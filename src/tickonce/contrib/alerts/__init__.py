"""Tell the outside world: a webhook for problems, a dead-man's switch, and pings around a job's runs."""

from tickonce.contrib.alerts.alert import Alert
from tickonce.contrib.alerts.checks import heartbeat, pings
from tickonce.contrib.alerts.endpoint import EndpointError
from tickonce.contrib.alerts.notifier import webhook

__all__ = ["Alert", "EndpointError", "heartbeat", "pings", "webhook"]
