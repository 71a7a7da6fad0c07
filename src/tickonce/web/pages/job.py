"""One job, or one of its schedules."""

from typing import Final, Literal

from fastapi import APIRouter, Request, Response

from tickonce import JobInfo, Page, ScheduleInfo, Scheduler
from tickonce.cluster import listing, steps
from tickonce.diagnosis import find_job, find_schedule, why
from tickonce.policy.names import check_key
from tickonce.proof.reports import KeyState
from tickonce.views import ScheduleStatus
from tickonce.web.charts import Reach, chart
from tickonce.web.dependencies import Client, JobName
from tickonce.web.pages import counts
from tickonce.web.pages.history import OUTCOMES, Outcome, history_of
from tickonce.web.pages.paging import Slice
from tickonce.web.pages.previews import backfill_zone
from tickonce.web.rendering import render
from tickonce.web.standing import standing_of

RUNS_CHARTED: Final = 60
ROWS_PER_PAGE: Final = 15
KEYS_PER_PAGE: Final = 60
RUNS_FOLLOWED: Final = 3
CHANGES_SHOWN: Final = 5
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
    period: str = "",
    state: Literal["", KeyState] = "",
    page: int = 1,
    over: Literal["", "runs", Reach] = "",
) -> Response:
    """`key` narrows the page to one schedule.

    `cursor` pages the history, `after` the schedules, and `page` the keys that have `state` in `period`.
    """
    job = find_job(scheduler, name)
    schedule = find_schedule(scheduler, name, key) if key else scheduler[name].get()
    schedules: Page[ScheduleInfo] = Page()
    if not key:
        most = MOST_SCANNED if status in ("paused", "retrying", "ended") else None
        namespace = scheduler.core.namespace
        schedules = listing.schedules(namespace, name, check_key(prefix), status or None, ROWS_PER_PAGE, after, most)
    newest = scheduler.history(name, key=key or None, limit=RUNS_CHARTED)
    under_way = [run for run in newest if run.status == "running"][-RUNS_FOLLOWED:]
    charted = [run for run in newest if run.finished_at and run.started_at]
    failed = [schedule.failed_run_id] if schedule and schedule.failed_run_id else []
    successes = scheduler.history(name, key=key, status="succeeded", limit=1) if key else []
    runs = scheduler.history(name, key=key or None, status=OUTCOMES[show], limit=ROWS_PER_PAGE, cursor=cursor)
    has_keys = not key and bool(prefix or status or after or any(each.key for each in schedules))
    counter = counts.counter_for(request, scheduler)
    periods = None if key else counts.periods_of(counter, scheduler, name, period)
    report = periods and periods.reports[periods.shown].value
    # Stats are kept for the whole job, so a key's page charts its last runs.
    trend = None if key or over == "runs" else counts.trend_of(counter, name, over or None, periods)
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
        succeeded_at=next((run.finished_at for run in successes), None) if key else job.last_success_at,
        under_way=under_way,
        standing=standing_of(scheduler, under_way, [*failed, *(run.id for run in under_way)]),
        followers=_followers(scheduler, job),
        later_backfill=_backfill_at_later_steps(scheduler, name, key),
        schedules=schedules,
        scanned=MOST_SCANNED if schedules.cursor and len(schedules) < ROWS_PER_PAGE else 0,
        has_keys=has_keys,
        schedule_counts=counts.schedules_by_tab(counter, name, prefix) if has_keys else None,
        run_counts=counts.runs_by_tab(counter, name, key or None),
        periods=periods,
        state=state,
        keys_in_state=Slice(list(report.keys(state)), page, KEYS_PER_PAGE) if report and state else None,
        trend=trend,
        runs_by_key=any(run.key for run in newest),
        durations=chart([(run, run.duration) for run in charted], RUNS_CHARTED),
        lateness=chart([(run, run.lateness) for run in charted], RUNS_CHARTED),
        history=history_of(request, scheduler, runs),
        changes=scheduler.audit(name, key=key or None, limit=CHANGES_SHOWN),
        backfill_zone=backfill_zone(schedule),
    )


def _followers(scheduler: Scheduler, job: JobInfo) -> list[str]:
    parents = steps.stored_chains(scheduler.core.namespace).parents
    return sorted(step for step, parent in parents.items() if parent == job.name)


def _backfill_at_later_steps(scheduler: Scheduler, job: str, key: str) -> int:
    namespace = scheduler.core.namespace
    later = (listing.get(namespace, step, key) for step in steps.stored_chains(namespace).after(job))
    return sum(schedule.backfill_left for schedule in later if schedule is not None)
