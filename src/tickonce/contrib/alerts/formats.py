"""The body that each service takes. Names and errors are users' text, which must mention nobody and format nothing."""

import re
from collections.abc import Callable, Sequence
from hashlib import blake2b
from html import escape
from typing import Any, Final, Literal, NamedTuple, get_args
from urllib.parse import urlsplit

from msgspec import json, to_builtins

from tickonce.contrib.alerts.alert import Alert
from tickonce.errors import InvalidValue
from tickonce.policy.causes import digest_of
from tickonce.values.checks import check_choice

Service = Literal["json", "slack", "discord", "teams", "pagerduty"]
Formatter = Callable[[Alert], object]

MOST_ALERTS: Final = 20
_MOST_LINE_BYTES: Final = 1000  # PagerDuty's summary may have 1,024 characters, and Discord's message 2,000
_BREAK: Final = "\N{ZERO WIDTH SPACE}"

_ADDRESSES: Final[dict[Service, str]] = {
    "slack": r"hooks\.slack(-gov)?\.com/services/.+",
    "discord": r"(\w+\.)?discord(app)?\.com/api(/v\d+)?/webhooks/[^/]+/[^/]+/?",
    "pagerduty": r"events\.(eu\.)?pagerduty\.com/v2/enqueue/?",
}
"""Teams is missing, as its workflows have the same addresses as others that may be reading our plain JSON."""


class Format(NamedTuple):
    """How alerts become a request."""

    body: Callable[[Sequence[Alert]], object]
    most_alerts: int = 1
    most_bytes: int | None = None
    """Of the whole body, and so a safe bound on a service's count of characters. One alert is sent at any size."""
    query: str = ""

    def encode(self, alerts: Sequence[Alert]) -> tuple[bytes, str] | None:
        """Return the body and its content type, or None if there is nothing to send."""
        if isinstance(body := self.body(alerts), str):
            return body.encode(), "text/plain"
        return None if body is None else (body if isinstance(body, bytes) else json.encode(body), "application/json")

    def room_for(self, alerts: Sequence[Alert]) -> int:
        """Return how many of these, from the first, go in one request."""
        count = min(len(alerts), self.most_alerts)
        while count > 1 and self.most_bytes and len(json.encode(self.body(alerts[:count]))) > self.most_bytes:
            count -= 1
        return count


def choose_format(url: str, format: Service | Formatter | None, routing_key: str | None) -> Format:
    """Return the format that was asked for, or else that of the URL's service."""
    if format is None:
        format = "pagerduty" if routing_key is not None else _service_at(url)
    if format == "pagerduty":
        key = _checked_key(routing_key)
        return Format(lambda alerts: _pagerduty(key, alerts))  # the repr of a `partial` would show the key
    if routing_key is not None:
        raise InvalidValue('A routing key is for PagerDuty. Leave it out, or use the format "pagerduty".')
    if callable(format):
        return Format(lambda alerts: format(alerts[0]))
    return _FORMATS[check_choice(format, "format", get_args(Service))]


def _service_at(url: str) -> Service:
    parts = urlsplit(url.strip())
    address = f"{parts.hostname}{parts.path}"
    return next((service for service, pattern in _ADDRESSES.items() if re.fullmatch(pattern, address)), "json")


def _checked_key(key: object) -> str:
    if isinstance(key, str) and re.fullmatch(r"[0-9A-Za-z]{32}", key.strip()):
        return key.strip()
    fault = "is not 32 letters and digits (it is not shown, as it is a secret)" if key else "is missing"
    raise InvalidValue(
        f"PagerDuty's routing key {fault}. Give the Integration Key of an Events API v2 integration as "
        "routing_key=, or to the command, as TICKONCE_ROUTING_KEY."
    )


def _json(alerts: Sequence[Alert]) -> object:
    # Chats that imitate Slack's webhooks take a bare @name for a mention. A run id's @ follows a word, and stays.
    text = re.sub(r"(?<!\w)@(?=\w)|@(?=everyone|here)", f"@{_BREAK}", "\n".join(alert.text for alert in alerts))
    return {**_slack_text(text), "namespace": alerts[0].namespace, "events": list(map(_fields, alerts))}


def _slack(alerts: Sequence[Alert]) -> object:
    text = "\n".join(_clipped(alert.text) for alert in alerts)
    return {**_slack_text(text), "unfurl_links": False, "unfurl_media": False}


def _slack_text(text: str) -> dict[str, object]:
    """Slack reads <...> as a mention or a link, and with mrkdwn, * and _ as emphasis."""
    return {"text": escape(text, quote=False), "mrkdwn": False}


def _discord(alerts: Sequence[Alert]) -> object:
    """In a code block nothing is markup, as long as the text cannot close the block."""
    text = "\n".join(_clipped(alert.text.replace("`", f"`{_BREAK}")) for alert in alerts)
    return {"content": f"```\n{text}\n```", "allowed_mentions": {"parse": []}}


def _teams(alerts: Sequence[Alert]) -> object:
    """A TextRun, unlike a TextBlock, has no Markdown. A workflow makes a mention of <at> wherever it is."""
    lines = (_clipped(re.sub("(?i)<(?=/?at)", f"<{_BREAK}", alert.text)) for alert in alerts)
    blocks = [{"type": "RichTextBlock", "inlines": [{"type": "TextRun", "text": line}]} for line in lines]
    card = {"type": "AdaptiveCard", "version": "1.2", "body": blocks, "msteams": {"width": "Full"}}
    attachment = {"contentType": "application/vnd.microsoft.card.adaptive", "contentUrl": None, "content": card}
    return {"type": "message", "attachments": [attachment]}


def _pagerduty(routing_key: str, alerts: Sequence[Alert]) -> object:
    [alert] = alerts
    # With `since`, two clusters that share a namespace's name and a service do not resolve each other's incidents.
    cause = [digest_of(alert.cause)] if alert.cause else []  # the same if the alert goes without its details
    problem = json.encode([alert.namespace, alert.job, alert.kind, alert.since, *cause])
    event = {"routing_key": routing_key, "dedup_key": f"tickonce-{blake2b(problem, digest_size=16).hexdigest()}"}
    if alert.event == "cleared":
        return {**event, "event_action": "resolve"}
    payload = {
        "summary": _clipped(alert.text),
        "source": alert.namespace,
        "severity": "warning" if alert.kind == "dormant" else "error",
        "timestamp": alert.since,
        "component": alert.job,
        "class": alert.kind,
        "custom_details": _fields(alert),
    }
    return {**event, "event_action": "trigger", "payload": payload}


def _fields(alert: Alert) -> dict[str, Any]:
    return {name: value for name, value in to_builtins(alert).items() if name != "namespace"}


def _clipped(line: str) -> str:
    encoded = line.encode()
    return line if len(encoded) <= _MOST_LINE_BYTES else f"{encoded[:_MOST_LINE_BYTES].decode(errors='ignore')}…"


_FORMATS: Final[dict[Service, Format]] = {
    "json": Format(_json, MOST_ALERTS),
    "slack": Format(_slack, MOST_ALERTS, 4000),
    "discord": Format(_discord, MOST_ALERTS, 2000, "wait=true"),  # or it accepts a message that it then fails to post
    "teams": Format(_teams, MOST_ALERTS, 10_000),  # it allows about 28 KB, counted in UTF-16
}
