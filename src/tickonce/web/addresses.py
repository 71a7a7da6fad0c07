"""Names in paths, wherever the app is mounted. A job name or run id may hold any printable text."""

from urllib.parse import quote, unquote, urlsplit

from fastapi import Request
from starlette.types import Scope


def root_of(request: Request) -> str:
    """Return the path that the app is mounted under, ready for a link."""
    return quote(request.scope.get("root_path", "").rstrip("/"))


def route_of(request: Request) -> str:
    """Return the request's path below the mount."""
    path: str = request.scope["path"]
    return path.removeprefix(request.scope.get("root_path", "").rstrip("/"))


def is_under(path: str, root: str) -> bool:
    return f"{path}/".startswith(f"{root}/")


def with_prefix(scope: Scope, prefix: str) -> Scope:
    """Put back the part of the path that a proxy has taken off."""
    return {**scope, "path": prefix + scope["path"], "raw_path": quote(prefix).encode() + _raw_path(scope)}


def as_the_browser_sent_it(scope: Scope) -> Scope:
    """Make `path` start with `root_path`. uvicorn sees to that, but `FastAPI(root_path=)` and other servers do not."""
    root = scope.get("root_path", "").rstrip("/")
    missing = "" if is_under(scope["path"], root) else (scope.get("app_root_path") or root).rstrip("/")
    scope = {**with_prefix(scope, missing), "root_path": root}
    return {**scope, "path": f"{root}/"} if scope["path"] == root else scope


def _raw_path(scope: Scope) -> bytes:
    """WSGI has no undecoded path, but most of its servers add one."""
    environ = scope.get("wsgi_environ", {})
    target: str = environ.get("RAW_URI") or environ.get("REQUEST_URI") or ""
    raw: bytes = scope.get("raw_path") or urlsplit(target).path.encode("latin-1")
    # Something in front may have taken a prefix off one of the two, or rewritten it.
    path, decoded = scope["path"], unquote(raw.decode("latin-1"))
    return quote(path.removesuffix(decoded)).encode() + raw if path.endswith(decoded) else quote(path).encode()


def keep_slashes_encoded(scope: Scope) -> Scope:
    """Servers decode %2F before routing, which would confuse the job "a/schedules" with the schedules of "a"."""
    segments = [unquote(segment) for segment in scope["raw_path"].decode("latin-1").split("/")]
    if "/".join(segments) != scope["path"]:
        segments = scope["path"].split("/")
    return {**scope, "path": "/".join(segment.replace("%", "%25").replace("/", "%2F") for segment in segments)}


def to_segment(name: str) -> str:
    """Encode a name. Browsers would resolve "." and "..", so those get a tab, which no name holds."""
    return quote(f"{name}\t" if name in (".", "..") else name, safe=":@")


def from_segment(segment: str) -> str:
    """Return the name in a routed path."""
    return unquote(segment).removesuffix("\t")
