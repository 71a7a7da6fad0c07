"""The history of every job, and the attempts of one run."""

from functools import partial
from typing import Final

from fastapi import APIRouter, Request, Response

from tickonce import Page, RunRecord
from tickonce.cluster import directory, failures
from tickonce.policy.names import is_built_in, parse_run_id
from tickonce.values.times import from_ms
from tickonce.web.dependencies import Client, RunId, find_attempts, read_time
from tickonce.web.pages.history import OUTCOMES, Outcome, history_of
from tickonce.web.rendering import render, zone_of
from tickonce.web.searching import job_meant, jobs_like, owners_of, run_id_in, spellings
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
    zone, registered = zone_of(request), directory.registrations(scheduler.core.namespace)
    names = [name for name in registered if not is_built_in(name)]
    first, last = read_time(since, "since", zone), read_time(until, "until", zone)
    run_id, job = run_id_in(job), job_meant(job, names)
    owners = None
    if key and not job:
        likeliest_first = sorted(names, key=lambda name: bool(registered[name].declaration.timetable))
        owners = owners_of(scheduler, key, likeliest_first)
        if len(owners.jobs) == 1:
            job, key, owners = owners.jobs[0], owners.key, None
    runs: Page[RunRecord] = Page()
    read = partial(
        scheduler.history, status=OUTCOMES[show], since=first, until=last, limit=RUNS_PER_PAGE, cursor=cursor
    )
    if owners is None:
        pages = (read(job or None, key=each or None) for each in spellings(key) or [key])
        runs = next(filter(None, pages), runs)
    run_id = None if runs else run_id or run_id_in(key)
    if run_id:
        runs, owners = Page(scheduler.attempts(run_id)[:RUNS_PER_PAGE]), None
    return render(
        request,
        "runs.html",
        now=scheduler.now(),
        history=history_of(request, scheduler, runs),
        names=names,
        owners=owners,
        similar_jobs=jobs_like(job, names) if job and job not in registered and not runs and not run_id else [],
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
