"""Who stepped in, and how."""

from typing import Final, Literal, get_args

from fastapi import APIRouter, Request, Response

from tickonce.policy.formats import Action
from tickonce.web.dependencies import Client
from tickonce.web.rendering import render

ENTRIES_PER_PAGE: Final = 50

router = APIRouter()


@router.get("/audit")
def audit_page(
    request: Request,
    scheduler: Client,
    job: str = "",
    key: str = "",
    show: Literal["", Action] = "",
    cursor: str | None = None,
) -> Response:
    """Newest first."""
    entries = scheduler.audit(job or None, key=key or None, action=show or None, limit=ENTRIES_PER_PAGE, cursor=cursor)
    return render(request, "audit.html", now=scheduler.now(), entries=entries, actions=get_args(Action))
