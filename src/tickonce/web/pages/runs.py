"""The history of every job, and the attempts of one run."""

from typing import Final

from fastapi import APIRouter, Request, Response

from tickonce import Page, RunRecord
from tickonce.cluster import directory, failures, listing
from tickonce.policy.names import check_key, is_built_in, parse_run_id
from tickonce.values.times import from_ms
from tickonce.web.dependencies import Client, RunId, find_attempts, read_time
from tickonce.web.pages.history import OUTCOMES, Outcome, history_of
from tickonce.web.rendering import render, zone_of
from tickonce.web.standing import standing_of

RUNS_PER_PAGE: Final = 50

router = APIRouter()


@router.get("/runs")
def runs_page(
    request: Request,
    scheduler: Client,
    job: str = "",
    key: str = "",
    since: str = "",
    until: str = "",
    show: Outcome = "",
    cursor: str | None = None,
) -> Response:
    """Newest first. History is stored by job, so a key alone stands for the one job that has it, if only one has."""
    namespace, zone = scheduler.core.namespace, zone_of(request)
    names = [name for name in directory.registrations(namespace) if not is_built_in(name)]
    first, last = read_time(since, "since", zone), read_time(until, "until", zone)
    owners = sorted(each.job for each in listing.with_key(namespace, names, check_key(key))) if key and not job else []
    job = owners[0] if len(owners) == 1 else job
    runs: Page[RunRecord] = Page()
    if job or not key:
        runs = scheduler.history(
            job or None,
            key=key or None,
            status=OUTCOMES[show],
            since=first,
            until=last,
            limit=RUNS_PER_PAGE,
            cursor=cursor,
        )
    return render(
        request,
        "runs.html",
        now=scheduler.now(),
        history=history_of(request, scheduler, runs),
        names=names,
        owners=owners if key and not job else None,
        since=first,
        until=last,
    )


@router.get("/runs/{run_id:path}")
def run_page(request: Request, scheduler: Client, run_id: RunId) -> Response:
    """An address to paste into an incident's notes."""
    tick = parse_run_id(run_id)
    is_waiting = "abort" in failures.controls_for(scheduler.core.namespace, tick)
    attempts = scheduler.attempts(run_id) if is_waiting else find_attempts(scheduler, run_id)
    return render(
        request,
        "run.html",
        now=scheduler.now(),
        tick=tick,
        scheduled_at=from_ms(tick.at),
        attempts=attempts[:RUNS_PER_PAGE],
        total=len(attempts),
        standing=standing_of(scheduler, attempts, [tick.id]),
    )
