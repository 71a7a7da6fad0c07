"""The history of every job, and the attempts of one run."""

from typing import Final, Literal

from fastapi import APIRouter, Request, Response

from tickonce.policy.formats import Status
from tickonce.web.dependencies import Client, RunId, find_attempts
from tickonce.web.rendering import render

RUNS_PER_PAGE: Final = 50

Outcome = Literal["", "failed", "running", "succeeded", "skipped"]
OUTCOMES: Final[dict[Outcome, tuple[Status, ...] | None]] = {
    "": None,
    "failed": ("failed", "timed_out", "lost", "aborted", "interrupted"),
    "running": ("running",),
    "succeeded": ("succeeded",),
    "skipped": ("skipped",),
}

router = APIRouter()


@router.get("/runs")
def runs_page(request: Request, scheduler: Client, show: Outcome = "", cursor: str | None = None) -> Response:
    """Newest first."""
    runs = scheduler.history(status=OUTCOMES[show], limit=RUNS_PER_PAGE, cursor=cursor)
    return render(request, "runs.html", now=scheduler.now(), runs=runs)


@router.get("/runs/{run_id:path}")
def run_page(request: Request, scheduler: Client, run_id: RunId) -> Response:
    """An address to paste into an incident's notes."""
    attempts = find_attempts(scheduler, run_id)
    return render(request, "run.html", now=scheduler.now(), attempts=attempts[:RUNS_PER_PAGE], total=len(attempts))
