"""The JSON routes. In each group the longer paths come first, since a name may hold slashes."""

from collections.abc import Sequence
from typing import Annotated, Any, Final

from fastapi import APIRouter, Depends, HTTPException, Query, Request, Response
from fastapi.security import HTTPBearer

from tickonce import TickonceError
from tickonce.contrib.prometheus import render
from tickonce.diagnosis import find_job, refuse_forgotten_key
from tickonce.policy.formats import Status
from tickonce.web import models
from tickonce.web.dependencies import Client, JobName, RunId, find_attempts, matching
from tickonce.web.models import Page

MAX_PAGE: Final = 1000
MAX_RECENT_RUNS: Final = 2000
_ERRORS: Final = {
    400: "The body cannot be decoded.",
    401: "The token is missing or wrong.",
    403: "Refused: by the app's own check, as read-only, or as sent from another site.",
    404: "No such job, schedule or run.",
    409: "The stored record cannot be read.",
    413: "The body is too large.",
    422: "A value is not valid.",
    503: "The store cannot be used.",
}

Limit = Annotated[int, Query(ge=1, le=MAX_PAGE)]
Recent = Annotated[int, Query(ge=0, le=20, description="How many of each job's newest runs to include.")]


async def _no_query_on_controls(request: Request) -> None:
    """Ignoring `?key=acme` would pause every key."""
    if request.method == "POST" and request.query_params:
        raise HTTPException(422, "Controls take no query parameters. Send the values as a JSON body.")


public = APIRouter()
private = APIRouter(
    # The bearer scheme is only for the spec: the guard has already checked.
    dependencies=[Depends(HTTPBearer(auto_error=False)), Depends(_no_query_on_controls)],
    responses={status: {"model": models.Error, "description": text} for status, text in _ERRORS.items()},
)


def _page(items: Sequence[object], cursor: str | None = None) -> dict[str, Any]:
    return {"items": items, "cursor": cursor}


async def _not_a_control(request: Request) -> None:
    """A GET of a control would otherwise be read as a name with a slash in it."""
    *name, action = next(iter(request.path_params.values())).split("/")
    if name and action in ("trigger", "pause", "resume", "backfill", "retry", "dismiss", "abort"):
        raise HTTPException(405, f"{action} changes things, so it takes POST.", {"Allow": "POST"})


@public.get("/live")
async def live() -> models.Health:
    """Answer whenever the process can, whatever the state of the store. It needs no token."""
    return models.Health(status="ok")


@public.head("/health", include_in_schema=False)
@public.get("/health", responses={503: {"model": models.Health, "description": _ERRORS[503]}})
def health(scheduler: Client, response: Response) -> models.Health:
    """Say whether the store answers, and nothing more. It needs no token."""
    try:
        scheduler.ping()
    except TickonceError:
        response.status_code = 503
        return models.Health(status="unavailable")
    return models.Health(status="ok")


@private.get("/metrics", response_class=Response, responses={200: {"content": {"text/plain": {}}}})
def metrics(scheduler: Client) -> Response:
    """Return metrics in Prometheus's text format."""
    body, content_type = render(scheduler)
    return Response(body, media_type=content_type)


@private.get("/api/jobs", response_model=Page[models.Job])
def list_jobs(
    scheduler: Client,
    q: Annotated[str, Query(description="Text in the name or a tag.")] = "",
    recent: Recent = 1,
    limit: Limit = 100,
    cursor: str = "",
) -> object:
    """List jobs by name. A page ends early rather than hold over 2,000 runs."""
    limit = min(limit, MAX_RECENT_RUNS // max(recent, 1))
    names = [job.name for job in matching(scheduler.jobs(recent=0), q) if job.name > cursor]
    return _page(scheduler.jobs(names[:limit], recent=recent), names[limit - 1] if len(names) > limit else None)


@private.get("/api/jobs/{name:path}/schedules", response_model=Page[models.Schedule])
def list_schedules(
    scheduler: Client, name: JobName, prefix: str = "", limit: Limit = 100, cursor: str | None = None
) -> object:
    """List a job's schedules whose keys start with `prefix`, by key."""
    found = scheduler.schedules(name, prefix=prefix, limit=limit, cursor=cursor)
    if not found:
        find_job(scheduler, name, recent=0)
    return _page(found, found.cursor)


@private.post("/api/jobs/{name:path}/trigger")
def trigger_job(scheduler: Client, name: JobName, order: models.Trigger = models.Trigger()) -> models.Triggered:  # noqa: B008
    """Run a job now, behind any current run and even if it is paused."""
    if "key" not in order.model_fields_set:
        for job in scheduler.jobs([name], recent=0):
            refuse_forgotten_key(scheduler, job, '"key"')
    return models.Triggered(run_id=scheduler[name].trigger(order.key))


@private.post("/api/jobs/{name:path}/pause")
def pause_job(scheduler: Client, name: JobName, order: models.Pause = models.Pause()) -> models.Changed:  # noqa: B008
    """Stop ticks from starting, in the whole cluster. Runs under way finish."""
    return models.Changed(changed=scheduler[name].pause(order.key, reason=order.reason))


@private.post("/api/jobs/{name:path}/resume")
def resume_job(scheduler: Client, name: JobName, order: models.Resume = models.Resume()) -> models.Changed:  # noqa: B008
    """Undo a pause with the same key. A held schedule needs a retry or a dismissal instead."""
    return models.Changed(changed=scheduler[name].resume(order.key, catch_up=order.catch_up))


@private.post("/api/jobs/{name:path}/backfill")
def backfill_job(scheduler: Client, name: JobName, order: models.Backfill) -> models.Backfilled:
    """Run past ticks in order, leaving out those that succeeded."""
    ticks = scheduler[name].backfill(order.start, order.end, order.key, rerun=order.rerun, dry_run=order.dry_run)
    return models.Backfilled(count=len(ticks), ticks=ticks[:MAX_PAGE])


@private.get("/api/jobs/{name:path}", response_model=models.Job, dependencies=[Depends(_not_a_control)])
def get_job(scheduler: Client, name: JobName, recent: Recent = 1) -> object:
    """Return one job."""
    return find_job(scheduler, name, recent=recent)


@private.get("/api/runs", response_model=Page[models.Run])
def list_runs(
    scheduler: Client,
    job: str | None = None,
    key: Annotated[str | None, Query(description="Only with `job`.")] = None,
    status: Annotated[list[Status] | None, Query()] = None,
    since: models.Instant | None = None,
    until: models.Instant | None = None,
    limit: Limit = 100,
    cursor: str | None = None,
) -> object:
    """List runs, newest first: those under way, then those that ended from `since` up to `until`."""
    found = scheduler.history(job, key=key, status=status, since=since, until=until, limit=limit, cursor=cursor)
    return _page(found, found.cursor)


@private.post("/api/runs/{run_id:path}/retry")
def retry_run(scheduler: Client, run_id: RunId) -> models.Changed:
    """Run a tick that ended badly again, with its id and args."""
    return models.Changed(changed=scheduler.retry(run_id))


@private.post("/api/runs/{run_id:path}/dismiss")
def dismiss_run(scheduler: Client, run_id: RunId) -> models.Changed:
    """Give up on a tick that failed or was lost. Its problem and its hold end."""
    return models.Changed(changed=scheduler.dismiss(run_id))


@private.post("/api/runs/{run_id:path}/abort")
def abort_run(scheduler: Client, run_id: RunId) -> models.Changed:
    """Cancel a run wherever it is, or drop one that waits, with no retry."""
    return models.Changed(changed=scheduler.abort(run_id))


@private.get("/api/runs/{run_id:path}", response_model=Page[models.Run], dependencies=[Depends(_not_a_control)])
def list_attempts(scheduler: Client, run_id: RunId) -> object:
    """List every attempt with this run id, newest first."""
    return _page(find_attempts(scheduler, run_id))


@private.get("/api/workers", response_model=Page[models.Worker])
def list_workers(scheduler: Client) -> object:
    """List the live workers, and what each runs."""
    return _page(scheduler.workers())


@private.get("/api/problems", response_model=Page[models.Problem])
def list_problems(scheduler: Client) -> object:
    """List what needs a person, grouped by job."""
    return _page(scheduler.problems())
