"""Who may read, and who may change things."""

import hmac
import inspect
import re
import time
from asyncio import sleep
from collections.abc import Awaitable, Callable
from typing import Final
from urllib.parse import quote

from fastapi import HTTPException, Request, Response
from fastapi.concurrency import run_in_threadpool

from tickonce import ConfigurationError
from tickonce.web.addresses import root_of
from tickonce.web.guesses import Guesses

Authorize = Callable[[Request], object | Awaitable[object]]

SESSION_SECONDS: Final = 7 * 24 * 3600
_COOKIE: Final = "tickonce_session"
UNNAMED: Final = "dashboard"
"""Whom the audit trail names for the token, and for a check that names nobody."""


class Access:
    """The choice that `create_app` was given: a token, or the app's own check."""

    def __init__(self, token: str | None, authorize: Authorize | None, read_only: bool) -> None:
        if (token is None) == (authorize is None):
            raise ConfigurationError(
                "The dashboard needs exactly one way to tell who may use it. Pass token=<a long secret>, "
                "or authorize=<a function that takes the request and gives whether it may go on>."
            )
        if token is not None and not (isinstance(token, str) and re.fullmatch("[!-~]{1,1000}", token)):
            raise ConfigurationError(
                "The dashboard's token must be 1 to 1,000 printable ASCII characters with no spaces, to fit in a "
                "header. Make one with secrets.token_urlsafe()."
            )
        if authorize is not None and not callable(authorize):
            raise ConfigurationError(
                f"authorize is a {type(authorize).__name__}, which cannot be called. Pass a function of the request."
            )
        self._token = (token or "").encode()
        self._authorize = authorize
        self._guesses = Guesses()
        self.has_login = token is not None
        self.read_only = read_only

    async def check(self, request: Request) -> Response | None:
        """Raise unless the request may go on. The app's own check may give a response to send instead."""
        if self._authorize is not None:
            verdict = await run_in_threadpool(self._authorize, request)
            if inspect.isawaitable(verdict):
                verdict = await verdict
            if isinstance(verdict, Response):
                return verdict
            if not verdict:
                raise HTTPException(403, "The app that serves this dashboard did not let this request in.")
            request.scope["tickonce.actor"] = _as_name(verdict) if isinstance(verdict, str) else None
            return None
        scheme, _, text = request.headers.get("authorization", "").partition(" ")
        has_session = bool(self._sessions(request))
        if scheme.lower() == "bearer":
            # Whoever is logged in has nothing to guess, and must not wait for those who have.
            is_token = self._is_token(text) if has_session else await self.try_token(request, text)
            request.scope["tickonce.has_token"] = is_token
        if not has_session and not request.scope.get("tickonce.has_token"):
            detail = "The token is missing or wrong. Send it as 'Authorization: Bearer <token>', or log in."
            raise HTTPException(401, detail, {"WWW-Authenticate": "Bearer"})
        return None

    def check_origin(self, request: Request) -> None:
        """Refuse a write that another site may have made a browser send."""
        if site := request.headers.get("sec-fetch-site"):
            trusted = site == "same-origin"
        elif origin := request.headers.get("origin"):
            trusted = origin.partition("://")[2] == request.headers.get("host")
        else:
            trusted = "cookie" not in request.headers
        if not trusted and not request.scope.get("tickonce.has_token"):
            raise HTTPException(403, "A browser may send this only from the dashboard's own pages.")

    def check_writable(self) -> None:
        """Refuse a control, or its preview, if the dashboard is read-only."""
        if self.read_only:
            raise HTTPException(403, "This dashboard is read-only. Use the command line, or one that is not.")

    async def try_token(self, request: Request, text: str) -> bool:
        """Say whether this is the token: slowly, if many wrong ones have come from the same address."""
        is_token = self._is_token(text)
        address = request.client.host if request.client else ""
        await sleep(self._guesses.wait_for(address, is_wrong=not is_token))
        return is_token

    def _is_token(self, text: str) -> bool:
        """Say whether this is the token, in a time that does not depend on how close it is."""
        return self.has_login and hmac.compare_digest(text.strip().encode(), self._token)

    def log_in(self, request: Request, response: Response) -> None:
        """Set a cookie that is signed with the token but does not hold it."""
        # Browsers share cookies between ports, so with one name, two dashboards on a host would log each other out.
        name = _COOKIE + quote(request.headers.get("host", "").partition(":")[2], safe="")
        _set_session(request, response, name, self._sign(str(int(time.time()) + SESSION_SECONDS)), SESSION_SECONDS)

    def log_out(self, request: Request, response: Response) -> None:
        """Take the cookie back."""
        for name in self._sessions(request):
            _set_session(request, response, name, "", 0)

    def _sessions(self, request: Request) -> list[str]:
        """The names of the valid cookies. Another replica may have set one, under the name of its own port."""
        return [name for name, value in request.cookies.items() if name.startswith(_COOKIE) and self._is_valid(value)]

    def _is_valid(self, session: str) -> bool:
        expiry = session.partition(".")[0]
        return hmac.compare_digest(session.encode(), self._sign(expiry).encode()) and int(expiry) > time.time()

    def _sign(self, expiry: str) -> str:
        return f"{expiry}.{hmac.new(self._token, f'session until {expiry}'.encode(), 'sha256').hexdigest()}"


def actor_of(request: Request) -> str:
    """Return whom the audit trail names for a request that was let in."""
    return request.scope.get("tickonce.actor") or UNNAMED


def _as_name(text: str) -> str:
    """An odd name must not keep its owner from using a control."""
    printable = "".join(character if character.isprintable() else " " for character in text[:200])
    return printable.encode()[:200].decode(errors="ignore").strip()


def _set_session(request: Request, response: Response, name: str, value: str, seconds: int) -> None:
    secure = request.scope["scheme"] == "https" or request.headers.get("origin", "").startswith("https:")
    path = root_of(request) or "/"
    response.set_cookie(name, value, seconds, path=path, secure=secure, httponly=True, samesite="lax")
