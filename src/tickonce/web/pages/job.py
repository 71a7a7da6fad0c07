"""One job, or one of its schedules."""

from typing import Final, Literal

from fastapi import APIRouter, Request, Response

from tickonce import JobInfo, Page, ScheduleInfo, Scheduler
from tickonce.cluster import listing, steps
from tickonce.diagnosis import find_job, find_schedule, why
from tickonce.policy.names import check_key
from tickonce.views import ScheduleStatus
from tickonce.web.charts import chart
from tickonce.web.dependencies import Client, JobName
from tickonce.web.pages.history import OUTCOMES, Outcome, history_of
from tickonce.web.pages.previews import backfill_zone
from tickonce.web.rendering import render
from tickonce.web.standing import standing_of

RUNS_CHARTED: Final = 60
ROWS_PER_PAGE: Final = 15
RUNS_FOLLOWED: Final = 3
CHANGES_READ: Final = 200
MOST_SCANNED: Final = 5000
"""Only a scan finds the schedules that are paused, retrying or ended, so their page ends after this many others."""

router = APIRouter()


@router.get("/jobs/{name:path}")
def job_page(
    request: Request,
    scheduler: Client,
    name: JobName,
    key: str = "",
    show: Outcome = "",
    cursor: str | None = None,
    prefix: str = "",
    status: Literal["", ScheduleStatus] = "",
    after: str | None = None,
    waiting: Literal["", "all"] = "",
) -> Response:
    """`key` narrows the page to one schedule. `cursor` pages the history, and `after` the schedules."""
    job = find_job(scheduler, name)
    schedule = find_schedule(scheduler, name, key) if key else scheduler[name].get()
    schedules: Page[ScheduleInfo] = Page()
    if not key:
        most = MOST_SCANNED if status in ("paused", "retrying", "ended") else None
        namespace = scheduler.core.namespace
        schedules = listing.schedules(namespace, name, check_key(prefix), status or None, ROWS_PER_PAGE, after, most)
    newest = scheduler.history(name, key=key or None, limit=RUNS_CHARTED)
    under_way = [run for run in newest if run.status == "running"]
    charted = [run for run in newest if run.finished_at and run.started_at]
    failed = [schedule.failed_run_id] if schedule and schedule.failed_run_id else []
    changes = scheduler.audit(name, limit=CHANGES_READ if key else 5)
    runs = scheduler.history(name, key=key or None, status=OUTCOMES[show], limit=ROWS_PER_PAGE, cursor=cursor)
    return render(
        request,
        "job.html",
        now=scheduler.now(),
        job=job,
        key=key,
        waiting=waiting,
        schedule=schedule,
        sentence=why(scheduler, name, key),
        pauses=schedule.pauses if schedule else job.pauses,
        under_way=under_way[-RUNS_FOLLOWED:],
        standing=standing_of(scheduler, under_way, failed),
        followers=_followers(scheduler, job),
        later_backfill=_backfill_at_later_steps(scheduler, name, key),
        schedules=schedules,
        scanned=MOST_SCANNED if schedules.cursor and len(schedules) < ROWS_PER_PAGE else 0,
        has_keys=not key and bool(prefix or status or after or any(each.key for each in schedules)),
        runs_by_key=any(run.key for run in newest),
        durations=chart([(run, run.duration) for run in charted], RUNS_CHARTED),
        lateness=chart([(run, run.lateness) for run in charted], RUNS_CHARTED),
        history=history_of(request, scheduler, runs),
        changes=[entry for entry in changes if not key or entry.key in (None, key)][:5],
        backfill_zone=backfill_zone(schedule),
    )


def _followers(scheduler: Scheduler, job: JobInfo) -> list[str]:
    parents = steps.stored_chains(scheduler.core.namespace).parents
    return sorted(step for step, parent in parents.items() if parent == job.name)


def _backfill_at_later_steps(scheduler: Scheduler, job: str, key: str) -> int:
    namespace = scheduler.core.namespace
    later = (listing.get(namespace, step, key) for step in steps.stored_chains(namespace).after(job))
    return sum(schedule.backfill_left for schedule in later if schedule is not None)
