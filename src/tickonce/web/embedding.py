"""The app as a plain function, for a view of a WSGI framework to call once it has checked who is asking."""

from collections.abc import Mapping
from io import BytesIO
from typing import IO, Any, Final, NamedTuple

from a2wsgi import ASGIMiddleware
from fastapi import Request

from tickonce import Scheduler
from tickonce.web.app import create_app
from tickonce.web.guard import MAX_BODY_BYTES

_VERDICT: Final = "tickonce.verdict"


class Reply(NamedTuple):
    body: bytes
    status: int
    headers: list[tuple[str, str]]


class Embedded:
    """The host's check runs in the host's own view, where its session and database connections belong."""

    def __init__(self, scheduler: Scheduler, *, read_only: bool) -> None:
        app: Any = create_app(scheduler, authorize=_verdict, read_only=read_only)
        self._wsgi: Any = ASGIMiddleware(app)

    def reply(self, environ: Mapping[str, Any], path: str, route: str, stream: IO[bytes], verdict: object) -> Reply:
        """Answer a request for `path`, which ends in the `route` below the mount. `verdict` is as from `authorize`."""
        body = stream.read(MAX_BODY_BYTES + 1)
        own = {
            "SCRIPT_NAME": _as_wsgi(path.removesuffix(route).rstrip("/")),
            "PATH_INFO": _as_wsgi(f"/{route}"),
            "CONTENT_LENGTH": str(len(body)),
            "SERVER_PORT": environ.get("SERVER_PORT") or "0",  # empty on a Unix socket
            "wsgi.input": BytesIO(body),
            _VERDICT: verdict,
        }
        started: list[Any] = []
        content = b"".join(self._wsgi({**environ, **own}, lambda *response: started.append(response)))
        status, headers, error = started[-1]
        if error is not None:
            raise error[1]
        return Reply(content, int(status.partition(" ")[0]), headers)


async def _verdict(request: Request) -> object:
    return request.scope["wsgi_environ"][_VERDICT]


def _as_wsgi(path: str) -> str:
    return path.encode().decode("latin-1")
