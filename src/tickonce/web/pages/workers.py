"""Who is alive, and what each holds."""

from typing import Final

from fastapi import APIRouter, Request, Response

from tickonce.web.dependencies import Client
from tickonce.web.pages.paging import Slice
from tickonce.web.rendering import render
from tickonce.web.standing import standing_of

WORKERS_PER_PAGE: Final = 30

router = APIRouter()


@router.get("/workers")
def workers_page(request: Request, scheduler: Client, page: int = 1) -> Response:
    """By id, so that registrations stay in place."""
    workers = sorted(scheduler.workers(), key=lambda worker: worker.id)
    shown = Slice(workers, page, WORKERS_PER_PAGE)
    return render(
        request,
        "workers.html",
        now=scheduler.now(),
        page=shown,
        standing=standing_of(scheduler, [run for worker in shown.items for run in worker.running]),
        running=sum(len(worker.running) for worker in workers),
    )
