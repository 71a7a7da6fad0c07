"""What every request passes through before it is routed, so that a new route is closed until it is listed here."""

from typing import Final

from fastapi import Request, Response
from starlette.datastructures import MutableHeaders
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from tickonce.web import failures
from tickonce.web.access import Access
from tickonce.web.addresses import as_the_browser_sent_it, keep_slashes_encoded, route_of

MAX_BODY_BYTES: Final = 16 * 1024

_HEADERS: Final = {
    "Content-Security-Policy": (
        "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; "
        "form-action 'self'; base-uri 'none'; frame-ancestors 'none'"
    ),
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "same-origin",
    "Cross-Origin-Opener-Policy": "same-origin",
    "Cross-Origin-Resource-Policy": "same-origin",
}


class Guard:
    """Checks access, limits the body, and adds the security headers."""

    def __init__(self, app: ASGIApp, access: Access) -> None:
        self._app = app
        self._access = access

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self._app(scope, receive, send)
        scope = as_the_browser_sent_it(scope)
        request = Request(scope, receive)
        is_asset = route_of(request).startswith("/static/")
        unread: list[Message] = []

        async def receive_again() -> Message:
            return unread.pop() if unread else await receive()

        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                caching = "max-age=86400" if is_asset and message["status"] < 400 else "no-store"
                MutableHeaders(scope=message).update({**_HEADERS, "Cache-Control": caching})
            await send(message)

        try:
            refusal = None if is_asset else await self._admit(request)
            if refusal is None:
                unread.append({"type": "http.request", "body": await _read_body(request)})
        except HTTPException as error:
            refusal = await failures.respond(request, error)
        except ClientDisconnect:
            return None
        return await (refusal or self._app)(keep_slashes_encoded(scope), receive_again, send_with_headers)

    async def _admit(self, request: Request) -> Response | None:
        route, access = route_of(request), self._access
        is_login = access.has_login and route in ("/login", "/logout")
        if route not in ("/health", "/live") and not is_login and (refusal := await access.check(request)):
            return refusal
        if request.method not in ("GET", "HEAD"):
            access.check_origin(request)
            if not is_login:
                access.check_writable()
        return None


async def _read_body(request: Request) -> bytes:
    body = b""
    async for chunk in request.stream():
        body += chunk
        if len(body) > MAX_BODY_BYTES:
            raise HTTPException(413, f"The request's body is over the limit of {MAX_BODY_BYTES:,} bytes.")
    return body
