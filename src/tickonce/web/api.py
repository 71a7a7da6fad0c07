"""The API's reads. In each group the longer paths come first, since a name may hold slashes."""

from collections.abc import Sequence
from typing import Annotated, Any, Final

from fastapi import APIRouter, Depends, HTTPException, Query, Request, Response

from tickonce import TickonceError
from tickonce.contrib.prometheus import render
from tickonce.diagnosis import find_job
from tickonce.policy.formats import Action, Status
from tickonce.views import ScheduleStatus
from tickonce.web import controls, models
from tickonce.web.dependencies import Client, JobName, RunId, find_attempts, matching
from tickonce.web.models import Page

MAX_PAGE: Final = 1000
MAX_RECENT_RUNS: Final = 2000
_ERRORS: Final = {
    400: "The body cannot be decoded.",
    401: "The token is missing or wrong.",
    403: "Refused: by the app's own check, as read-only, or as sent from another site.",
    404: "No such job, schedule or run.",
    409: "The stored record cannot be read, or the first request with this Idempotency-Key has left no answer.",
    413: "The body is too large.",
    422: "A value is not valid.",
    429: "Too many wrong tokens have come from this address.",
    503: "The store cannot be used.",
}
ERRORS: Final[dict[int | str, dict[str, Any]]] = {
    status: {"model": models.Error, "description": text} for status, text in _ERRORS.items()
}
_CONTROLS: Final = {getattr(route, "path", "").partition(":path}/")[2] for route in controls.router.routes} - {""}

Limit = Annotated[int, Query(ge=1, le=MAX_PAGE)]
Recent = Annotated[int, Query(ge=0, le=20, description="How many of each job's newest runs to include.")]


public, private = APIRouter(), APIRouter()


def _page(items: Sequence[object], cursor: str | None = None) -> dict[str, Any]:
    return {"items": items, "cursor": cursor}


async def _not_a_control(request: Request) -> None:
    """A GET of a control would otherwise be read as a name with a slash in it."""
    *name, action = next(iter(request.path_params.values())).split("/")
    if name and action in _CONTROLS:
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
    scheduler: Client,
    name: JobName,
    prefix: str = "",
    status: ScheduleStatus | None = None,
    limit: Limit = 100,
    cursor: str | None = None,
) -> object:
    """List a job's schedules whose keys start with `prefix`, by key."""
    found = scheduler.schedules(name, prefix=prefix, status=status, limit=limit, cursor=cursor)
    if not found:
        find_job(scheduler, name, recent=0)
    return _page(found, found.cursor)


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


@private.get("/api/runs/{run_id:path}", response_model=Page[models.Run], dependencies=[Depends(_not_a_control)])
def list_attempts(scheduler: Client, run_id: RunId) -> object:
    """List every attempt with this run id, newest first."""
    return _page(find_attempts(scheduler, run_id))


@private.get("/api/audit", response_model=Page[models.AuditEntry])
def list_audit(
    scheduler: Client,
    job: str | None = None,
    key: str | None = None,
    action: Annotated[list[Action] | None, Query()] = None,
    since: models.Instant | None = None,
    limit: Limit = 100,
    cursor: str | None = None,
) -> object:
    """List who paused, retried or otherwise stepped in, newest first."""
    found = scheduler.audit(job, key=key, action=action, since=since, limit=limit, cursor=cursor)
    return _page(found, found.cursor)


@private.get("/api/workers", response_model=Page[models.Worker])
def list_workers(scheduler: Client) -> object:
    """List the live workers, and what each runs."""
    return _page(scheduler.workers())


@private.get("/api/problems", response_model=Page[models.Problem])
def list_problems(scheduler: Client) -> object:
    """List what needs a person, grouped by job."""
    return _page(scheduler.problems())
