"""Templates, and what they know about the person who is looking."""

import json
from contextlib import suppress
from datetime import UTC, datetime, timedelta, tzinfo
from pathlib import Path
from typing import Final
from urllib.parse import unquote, urlencode
from zlib import crc32

from fastapi import Request
from fastapi.responses import HTMLResponse
from jinja2 import Environment, FileSystemLoader, StrictUndefined
from markupsafe import Markup

from tickonce import InvalidValue, JobInfo, ScheduleInfo, wording
from tickonce.values.times import zone
from tickonce.web.addresses import root_of, to_segment
from tickonce.web.bidi import isolated, isolated_text

STATIC: Final = Path(__file__).with_name("static")
_ASSET_VERSION: Final = crc32(b"".join(path.read_bytes() for path in sorted(STATIC.iterdir())))


def _facts(subject: JobInfo | ScheduleInfo) -> list[str]:
    """All that holds at once of a job or a schedule. "Scheduled" is said only if there is nothing else to say."""
    facts = [*wording.statuses(subject), *["retrying"] * (isinstance(subject, ScheduleInfo) and subject.retrying)]
    return [fact for fact in dict.fromkeys(facts) if fact != "scheduled"] or facts


_templates = Environment(
    loader=FileSystemLoader(Path(__file__).with_name("templates")),
    autoescape=True,
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
    auto_reload=False,
)
_templates.filters |= {
    "counted": wording.counted,
    "facts": _facts,
    "isolated": isolated,
    "isolated_text": isolated_text,
    "json": lambda value: json.dumps(value, ensure_ascii=False),
    "label": wording.label,
    "span": wording.length,
    "outcome": wording.outcome,
    "purpose": wording.purpose,
    "tone": wording.tone,
    "uncoloured": wording.uncoloured,
}


class View:
    """One person's view of one page: where the app is mounted, their zone and theme, and the store's time."""

    def __init__(self, request: Request, now: datetime | None = None) -> None:
        self.now = now or datetime.now(UTC)
        self.yesterday = self.now - timedelta(days=1)
        self.root = root_of(request)
        self.namespace: str = request.app.state.scheduler.namespace
        self.can_control = not request.app.state.access.read_only
        self.can_log_out: bool = request.app.state.access.has_login
        self.theme = request.cookies.get("tickonce_theme", "")
        self.zone_name = _zone_name(request)
        self.zone = zone_of(request)
        self.query = request.query_params

    def url(self, path: str, name: str = "", action: str = "", /, **query: object) -> str:
        """Return the address of `path`, or of a named thing below it, or of an action on that."""
        parts = filter(None, (path, to_segment(name), action))
        parameters = urlencode({key: value for key, value in query.items() if value})
        return f"{self.root}/{'/'.join(parts)}{'?' if parameters else ''}{parameters}"

    def here(self, **changes: object) -> str:
        """Return this page's address with some parameters changed, or if they are empty, dropped."""
        return "?" + urlencode({key: value for key, value in {**self.query, **changes}.items() if value})

    def asset(self, name: str) -> str:
        """Return a static file's address, which changes when any of them does."""
        return self.url("static", name, v=f"{_ASSET_VERSION:x}")

    def clock(self, time: datetime, *, seconds: bool = True) -> str:
        """Return a time in the viewer's zone, with its date unless that is today, and its year if it is far off."""
        local, today = time.astimezone(self.zone), self.now.astimezone(self.zone)
        year = "" if abs((local - today).days) < 180 else f" {local.year}"
        day = "" if local.date() == today.date() else f"{local:%b} {local.day}{year}, "
        return day + local.time().isoformat("seconds" if seconds else "minutes")

    def field(self, time: datetime | None, zone: tzinfo | None = None) -> str:
        """Return a time as the value of a `datetime-local` input."""
        return "" if time is None else time.astimezone(zone or self.zone).replace(tzinfo=None).isoformat("T", "minutes")

    def at(self, time: datetime) -> Markup:
        """Show a time by the clock."""
        return _time(time, self.clock(time), wording.relative(time, self.now))

    def ago(self, time: datetime) -> Markup:
        """Show a time by how far off it is."""
        return _time(time, wording.relative(time, self.now), f"{time.astimezone(self.zone):%a %Y-%m-%d %H:%M:%S %Z}")


def zone_of(request: Request) -> tzinfo:
    """Return the zone in which the viewer reads and writes times."""
    with suppress(InvalidValue):  # a browser may know a zone that this machine does not
        return zone(_zone_name(request))
    return UTC


def _zone_name(request: Request) -> str:
    return unquote(request.cookies.get("tickonce_zone", "UTC"))


def _time(time: datetime, text: str, title: str) -> Markup:
    return Markup('<time datetime="{}" title="{}">{}</time>').format(time.isoformat("T", "seconds"), title, text)


def render(
    request: Request, template: str, status: int = 200, /, now: datetime | None = None, **values: object
) -> HTMLResponse:
    """Fill a template. `now` is the store's time, which this machine's clock may be far from."""
    return HTMLResponse(_templates.get_template(template).render(view=View(request, now), **values), status)
