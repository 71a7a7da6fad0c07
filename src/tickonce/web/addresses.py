"""Names in paths, wherever the app is mounted. A job name or run id may hold any printable text."""

from urllib.parse import quote, unquote

from fastapi import Request
from starlette.types import Scope


def root_of(request: Request) -> str:
    """Return the path that the app is mounted under, ready for a link."""
    return quote(request.scope.get("root_path", "").rstrip("/"))


def route_of(request: Request) -> str:
    """Return the request's path below the mount."""
    path: str = request.scope["path"]
    return path.removeprefix(request.scope.get("root_path", "").rstrip("/"))


def keep_slashes_encoded(scope: Scope) -> Scope:
    """Servers decode %2F before routing, which would confuse the job "a/schedules" with the schedules of "a"."""
    segments = [unquote(segment) for segment in (scope.get("raw_path") or b"").decode("latin-1").split("/")]
    if "/".join(segments) != scope["path"]:  # something in front has rewritten it
        segments = scope["path"].split("/")
    return {**scope, "path": "/".join(segment.replace("%", "%25").replace("/", "%2F") for segment in segments)}


def to_segment(name: str) -> str:
    """Encode a name. Browsers would resolve "." and "..", so those get a tab, which no name holds."""
    return quote(f"{name}\t" if name in (".", "..") else name, safe=":@")


def from_segment(segment: str) -> str:
    """Return the name in a routed path."""
    return unquote(segment).removesuffix("\t")
