"""Errors as answers: JSON for programs, and for people a page that says what to do."""

from collections.abc import Mapping
from http import HTTPStatus
from typing import Final

from fastapi import Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.responses import JSONResponse
from starlette.exceptions import HTTPException

from tickonce import InvalidValue, NotFound, TickonceError, UnreadableRecord
from tickonce.web.addresses import route_of
from tickonce.web.rendering import render

EXPECTED: Final = (HTTPException, RequestValidationError, TickonceError)

_STATUSES: Final = {NotFound: 404, UnreadableRecord: 409, InvalidValue: 422}
_SHOWN_IN_LAYOUT: Final = (*_STATUSES.values(), 503)
_FOR_PROGRAMS: Final = ("/api", "/health", "/live", "/metrics", "/openapi.json", "/preview", "/static")


async def respond(request: Request, error: Exception) -> Response:
    """Return the answer for one of the `EXPECTED` errors."""
    status, detail, headers = _describe(error)
    response: Response
    if route_of(request).startswith(_FOR_PROGRAMS):
        response = JSONResponse({"detail": detail}, status)
    elif status == 401 and request.app.state.access.has_login:
        response = render(request, "login.html", status, destination=_address(request))
    elif status not in _SHOWN_IN_LAYOUT:
        response = render(request, "refused.html", status, detail=detail)
    else:
        response = render(request, "error.html", status, code=HTTPStatus(status), detail=detail)
    response.headers.update(headers)
    return response


def _describe(error: Exception) -> tuple[int, str, Mapping[str, str]]:
    if isinstance(error, HTTPException):
        return error.status_code, error.detail, error.headers or {}
    if isinstance(error, RequestValidationError):
        faults = (f"{'.'.join(map(str, fault['loc']))}: {fault['msg']}." for fault in error.errors()[:10])
        return 422, " ".join(faults), {}
    # What is left is a store that is down, refuses, or is not configured.
    return next((status for kind, status in _STATUSES.items() if isinstance(error, kind)), 503), str(error), {}


def _address(request: Request) -> str:
    path: bytes = request.scope.get("raw_path") or b""
    query: bytes = request.scope["query_string"]
    return (path + b"?" + query if query else path).decode("latin-1")
