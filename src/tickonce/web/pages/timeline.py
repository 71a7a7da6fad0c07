"""What ran lately, and what falls due in the next day."""

from collections import Counter
from collections.abc import Iterable, Sequence
from itertools import chain
from statistics import median_low
from typing import Final, NamedTuple

from fastapi import APIRouter, Request, Response

from tickonce import JobInfo, RunRecord, Scheduler, wording
from tickonce.cluster import listing
from tickonce.values.times import to_ms
from tickonce.web.dependencies import Client, matching
from tickonce.web.pages.paging import Slice
from tickonce.web.rendering import render
from tickonce.web.slots import Window

JOBS_PER_PAGE: Final = 20
RUNS_PER_JOB: Final = 50
FAILURES_READ: Final = 200
MOST_COUNTED: Final = 3000
SAMPLED: Final = 400
"""Where more are due than can be counted, the page's jobs share this many schedules for their own lines."""

_WORST_LAST: Final = ("calm", "good", "bad")

router = APIRouter()


class Row(NamedTuple):
    """One job's line, by slot."""

    job: JobInfo
    past: dict[int, str]
    """The tone of the worst run."""
    unread: int
    """How many slots lie before the oldest run that was read, if there are older ones."""
    due: list[int]
    is_sample: bool


@router.get("/timeline")
def timeline(request: Request, scheduler: Client, q: str = "", due: int | None = None, page: int = 1) -> Response:
    """`due` keeps the jobs that are due in one slot, numbered from 1970."""
    window = Window(scheduler.now())
    found = matching(scheduler.jobs(recent=0), q)
    jobs = [job for job in found if job.status != "dormant"]
    ahead = _all_that_is_due(scheduler, window, jobs)
    load = Counter(chain.from_iterable((ahead or {}).values()))
    chosen = None if due is None or ahead is None or not 0 <= due - window.first < window.size else due - window.first
    shown = Slice([job for job in jobs if ahead is None or chosen in (None, *ahead[job.name])], page, JOBS_PER_PAGE)
    usual = median_low(load[slot] for slot in range(window.current, window.size))
    return render(
        request,
        "timeline.html",
        now=window.now,
        window=window,
        page=shown,
        rows=_rows(scheduler, window, [job.name for job in shown.items], ahead),
        dormant=len(found) - len(jobs),
        too_many=MOST_COUNTED if ahead is None else 0,
        load=load,
        chosen=chosen,
        peak=min(load, key=lambda slot: (-load[slot], slot), default=None),
        usual=usual,
        crowd=max(5, usual + min(usual + 1, 100)),  # over twice the usual load, or 100 more
    )


def _all_that_is_due(scheduler: Scheduler, window: Window, jobs: Sequence[JobInfo]) -> dict[str, list[int]] | None:
    """Each job's slots, or None if there are too many schedules to read. A sample would put the peak anywhere."""
    awake = {job.name: job for job in jobs if all(pause.until for pause in job.pauses)}
    end = to_ms(window.time(window.size), "end") - 1
    if (schedules := listing.waking_by(scheduler.core.namespace, awake, end, MOST_COUNTED)) is None:
        return None
    ahead: dict[str, list[int]] = {job.name: [] for job in jobs}
    for schedule in schedules:
        ahead[schedule.job] += window.due(awake[schedule.job], schedule)
    return ahead


def _rows(scheduler: Scheduler, window: Window, names: Sequence[str], ahead: dict[str, list[int]] | None) -> list[Row]:
    failures = scheduler.history(status=("failed", "timed_out", "lost"), since=window.time(0), limit=FAILURES_READ)
    rows = []
    for job in scheduler.jobs(names, recent=RUNS_PER_JOB):
        if ahead is None:
            sample = scheduler.schedules(job.name, limit=SAMPLED // len(names))
            due, is_sample = [slot for each in sample for slot in window.due(job, each)], sample.cursor is not None
        else:
            due, is_sample = ahead[job.name], False
        past = _worst_by_slot(window, [*job.recent, *(run for run in failures if run.job == job.name)])
        unread = max(_slot_of(window, job.recent[-1]), 0) if len(job.recent) == RUNS_PER_JOB else 0
        rows.append(Row(job, past, unread, sorted(set(due)), is_sample))
    return rows


def _worst_by_slot(window: Window, runs: Iterable[RunRecord]) -> dict[int, str]:
    tones = ((run, wording.tone(run.status)) for run in runs)
    marks = {(_slot_of(window, run), tone if tone in _WORST_LAST else "calm") for run, tone in tones}
    return {slot: tone for slot, tone in sorted(marks, key=lambda mark: _WORST_LAST.index(mark[1])) if slot >= 0}


def _slot_of(window: Window, run: RunRecord) -> int:
    return window.slot(run.started_at or run.finished_at or run.scheduled_at)
