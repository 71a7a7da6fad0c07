"""Templates, and what they know about the person who is looking."""

import json
from contextlib import suppress
from datetime import UTC, datetime, tzinfo
from pathlib import Path
from typing import Final
from urllib.parse import unquote, urlencode
from zlib import crc32

from fastapi import Request
from fastapi.responses import HTMLResponse
from jinja2 import Environment, FileSystemLoader, StrictUndefined
from markupsafe import Markup

from tickonce import InvalidValue, wording
from tickonce.values.times import zone
from tickonce.web.addresses import root_of, to_segment

STATIC: Final = Path(__file__).with_name("static")
_ASSET_VERSION: Final = crc32(b"".join(path.read_bytes() for path in sorted(STATIC.iterdir())))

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
    "json": lambda value: json.dumps(value, ensure_ascii=False),
    "label": wording.label,
    "span": wording.length,
    "options": wording.options,
    "outcome": wording.outcome,
    "tone": wording.tone,
}


class View:
    """One person's view of one page: where the app is mounted, their zone and theme, and the store's time."""

    def __init__(self, request: Request, now: datetime | None = None) -> None:
        self.now = now or datetime.now(UTC)
        self.root = root_of(request)
        self.namespace: str = request.app.state.scheduler.namespace
        self.can_control = not request.app.state.access.read_only
        self.can_log_out: bool = request.app.state.access.has_login
        self.theme = request.cookies.get("tickonce_theme", "")
        self.zone_name = unquote(request.cookies.get("tickonce_zone", "UTC"))
        self.zone: tzinfo = UTC
        with suppress(InvalidValue):  # a browser may know a zone that this machine does not
            self.zone = zone(self.zone_name)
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

    def at(self, time: datetime) -> Markup:
        """Show a time by the clock."""
        return _time(time, self.clock(time), wording.relative(time, self.now))

    def ago(self, time: datetime) -> Markup:
        """Show a time by how far off it is."""
        return _time(time, wording.relative(time, self.now), f"{time.astimezone(self.zone):%a %Y-%m-%d %H:%M:%S %Z}")


def _time(time: datetime, text: str, title: str) -> Markup:
    return Markup('<time datetime="{}" title="{}">{}</time>').format(time.isoformat("T", "seconds"), title, text)


def render(
    request: Request, template: str, status: int = 200, /, now: datetime | None = None, **values: object
) -> HTMLResponse:
    """Fill a template. `now` is the store's time, which this machine's clock may be far from."""
    return HTMLResponse(_templates.get_template(template).render(view=View(request, now), **values), status)
