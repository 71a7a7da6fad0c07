"""Logging in and out with the token."""

import re
from urllib.parse import parse_qsl

from fastapi import APIRouter, Request, Response
from fastapi.responses import RedirectResponse

from tickonce.web.access import Access
from tickonce.web.addresses import root_of
from tickonce.web.rendering import render

router = APIRouter()


@router.get("/login")
async def follow_link(request: Request, token: str | None = None) -> Response:
    """Log in by the link that `serving` makes, or show the form."""
    if token is None:
        return render(request, "login.html", destination="")
    return await _log_in(request, token, "")


@router.post("/login")
async def submit_form(request: Request) -> Response:
    """Log in, and go on to the page that asked for it."""
    form = dict(parse_qsl((await request.body()).decode("latin-1")))
    return await _log_in(request, form.get("token", ""), form.get("destination", ""))


@router.post("/logout")
async def log_out(request: Request) -> Response:
    """Log this browser out."""
    response = RedirectResponse(f"{root_of(request)}/login", 303)
    request.app.state.access.log_out(request, response)
    return response


async def _log_in(request: Request, token: str, destination: str) -> Response:
    access: Access = request.app.state.access
    if not await access.try_token(request, token):
        return render(request, "login.html", 401, destination=destination, refused=True)
    home = f"{root_of(request)}/"
    is_own_page = re.fullmatch(re.escape(home) + r"([a-z?][!-~]*)?", destination)
    response = RedirectResponse(destination if is_own_page else home, 303)
    access.log_in(request, response)
    return response
