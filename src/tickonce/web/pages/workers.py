"""Who is alive, and what each holds."""

from typing import Final

from fastapi import APIRouter, Request, Response

from tickonce.web.dependencies import Client
from tickonce.web.pages.paging import Slice
from tickonce.web.rendering import render

WORKERS_PER_PAGE: Final = 30

router = APIRouter()


@router.get("/workers")
def workers_page(request: Request, scheduler: Client, page: int = 1) -> Response:
    """By id, so that registrations stay in place."""
    workers = sorted(scheduler.workers(), key=lambda worker: worker.id)
    return render(
        request,
        "workers.html",
        now=scheduler.now(),
        page=Slice(workers, page, WORKERS_PER_PAGE),
        running=sum(len(worker.running) for worker in workers),
    )
