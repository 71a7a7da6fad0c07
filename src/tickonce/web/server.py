"""Serving the app from a thread, beside a worker or on its own."""

import asyncio
import os
import re
import secrets
import socket
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from threading import Thread
from typing import Any, Final

import uvicorn
from starlette.datastructures import Headers
from starlette.types import ASGIApp, Receive, Scope, Send
from uvicorn.protocols.http.h11_impl import H11Protocol

from tickonce import ConfigurationError, Scheduler
from tickonce.values.checks import shown
from tickonce.web.addresses import is_under, with_prefix
from tickonce.web.app import create_app

_PREFIX: Final = re.compile(r"(/[\w~-][\w.~-]*)*", re.ASCII)
_LIKE_OWN_PATHS: Final = re.compile("/(api|jobs|runs|static|preview)(/|$)")
"""Under the prefix /jobs, "/jobs/report" could have it or not. It is taken to have lost it."""


@dataclass(frozen=True)
class Server:
    """Where a dashboard is being served."""

    url: str
    """Its address, with no slash at the end."""
    link: str = field(repr=False)
    """The address to show a person: it logs them in if the token was made here, and is `url` otherwise."""
    token: str = field(repr=False)
    """What callers of the API send as `Authorization: Bearer`."""


class _Unlogged(H11Protocol):
    """Keeps the login link out of the logs. uvicorn's own option would silence every other server in the process."""

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self.access_log = False


class _BehindProxy:
    """Serves the app under a prefix, whether the proxy takes that off or passes it on."""

    def __init__(self, app: ASGIApp, root_path: str) -> None:
        self._app, self._root = app, root_path

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        forwarded = Headers(scope=scope).get("x-forwarded-prefix", "").rstrip("/")
        root = self._root or (forwarded if _PREFIX.fullmatch(forwarded) else "")
        if _LIKE_OWN_PATHS.match(root) or not is_under(scope["path"], root):
            scope = with_prefix(scope, root)
        await self._app({**scope, "root_path": root}, receive, send)


@contextmanager
def serving(
    scheduler: Scheduler, host: str = "127.0.0.1", port: int = 8421, read_only: bool = False, *, root_path: str = ""
) -> Iterator[Server]:
    """Serve the dashboard and the API from a background thread until the block ends.

    The token is `TICKONCE_TOKEN`; if that is not set, one is made and put in `link`. Port 0 takes any free port.
    `root_path` is the prefix under which a proxy shows it. Without it, a request's `X-Forwarded-Prefix` is used.
    """
    if not isinstance(root_path, str) or not _PREFIX.fullmatch(root := root_path.rstrip("/")):
        raise ConfigurationError(
            f"The dashboard's root path {shown(root_path)} is not a plain path. Write it like /ops/jobs, in letters, "
            "digits and ._~-"
        )
    given = os.environ.get("TICKONCE_TOKEN", "").strip()
    token = given or secrets.token_urlsafe(24)
    app = create_app(scheduler, token=token, read_only=read_only)
    server = uvicorn.Server(
        uvicorn.Config(
            _BehindProxy(app, root),
            http=_Unlogged,
            ws="none",
            lifespan="off",
            log_config=None,
            server_header=False,
            timeout_graceful_shutdown=2,
        )
    )
    with _listen(host, port) as listener:  # connections queue here until the thread accepts them
        thread = Thread(target=lambda: asyncio.run(server.serve([listener])), name="tickonce-web", daemon=True)
        url = _url(listener) + root * (not _LIKE_OWN_PATHS.match(root))
        thread.start()
        try:
            yield Server(url, url if given else f"{url}/login?token={token}", token)
        finally:
            server.should_exit = True
            thread.join()


def _listen(host: str, port: int) -> socket.socket:
    if not host:
        raise ConfigurationError("The dashboard's host is empty. Give 127.0.0.1, or 0.0.0.0 for every interface.")
    try:
        listener = socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET)
    except (OSError, OverflowError, TypeError) as error:
        cause = str(getattr(error, "strerror", error)).partition(" (")[0].rstrip(".")
        raise ConfigurationError(
            f"The dashboard cannot listen on {host} port {port}: {cause}. Choose another port or host, "
            "or port 0 for any free one."
        ) from None
    # Connections inherit this. asyncio sets it only on sockets of its own making, and answers would stall for 40 ms.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, True)
    return listener


def _url(listener: socket.socket) -> str:
    host, port = listener.getsockname()[:2]
    host = {"0.0.0.0": "127.0.0.1", "::": "::1"}.get(host, host)
    return f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"
