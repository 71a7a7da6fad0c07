"""What ran lately, and what falls due in the next day."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import chain
from statistics import median_low
from typing import Final, NamedTuple

from fastapi import APIRouter, Request, Response

from tickonce import JobInfo, RunRecord, Scheduler
from tickonce.cluster import listing
from tickonce.cluster.status import latest_rows
from tickonce.values.times import to_ms
from tickonce.views import stored_run
from tickonce.web.dependencies import Client, matching
from tickonce.web.pages.paging import Slice
from tickonce.web.rendering import render
from tickonce.web.slots import Window

JOBS_PER_PAGE: Final = 20
RUNS_PER_KIND: Final = 50
MOST_COUNTED: Final = 3000
SAMPLED: Final = 400
"""Where more are due than can be counted, the page's jobs share this many schedules for their own lines."""

_WORST_FIRST: Final = {
    "bad": ("failed", "timed_out", "lost"),
    "calm": ("skipped", "deferred", "aborted", "interrupted"),
    "good": ("succeeded",),
}

router = APIRouter()


@dataclass
class Past:
    """What became of one job's ticks, by slot."""

    tones: dict[int, str] = field(default_factory=dict)
    """That of the worst run."""
    unread: int = 0
    """How many of the first slots may have runs that were not read."""


class Row(NamedTuple):
    """One job's line, by slot."""

    job: JobInfo
    past: Past
    overdue: range
    due: list[int]
    is_sample: bool


@router.get("/timeline")
def timeline(request: Request, scheduler: Client, q: str = "", due: int | None = None, page: int = 1) -> Response:
    """`due` keeps the jobs that are due in one slot, numbered from 1970."""
    window = Window(scheduler.now())
    everything = {job.name: job for job in scheduler.jobs(recent=0)}
    found = matching(list(everything.values()), q)
    jobs = [job for job in found if job.status != "dormant"]
    awake = {name: job for name, job in everything.items() if job.status != "dormant"}
    sources = {job.name: _sources(job, awake) for job in jobs}
    own = _all_that_is_due(scheduler, window, chain.from_iterable(sources.values()))
    ahead = {job.name: {slot for each in sources[job.name] for slot in own[each.name]} for job in jobs} if own else {}
    load = Counter(slot for job in jobs for slot in own[job.name]) if own else Counter()
    chosen = None if due is None or own is None or not 0 <= due - window.first < window.size else due - window.first
    shown = Slice([job for job in jobs if chosen is None or chosen in ahead[job.name]], page, JOBS_PER_PAGE)
    pasts, rows = _pasts(scheduler, window, [job.name for job in shown.items]), []
    for job in shown.items:
        most = SAMPLED // len(shown.items)
        slots, is_sample = (ahead[job.name], False) if own else _sample(scheduler, window, sources[job.name], most)
        rows.append(Row(job, pasts[job.name], _overdue(window, job), sorted(set(slots)), is_sample))
    usual = median_low(load[slot] for slot in range(window.current, window.size))
    return render(
        request,
        "timeline.html",
        now=window.now,
        window=window,
        page=shown,
        rows=rows,
        dormant=len(found) - len(jobs),
        too_many=MOST_COUNTED if own is None else 0,
        load=load,
        chosen=chosen,
        peak=min(load, key=lambda slot: (-load[slot], slot), default=None),
        usual=usual,
        crowd=max(5, usual + min(usual + 1, 100)),  # over twice the usual load, or 100 more
    )


def _all_that_is_due(scheduler: Scheduler, window: Window, jobs: Iterable[JobInfo]) -> dict[str, list[int]] | None:
    """Each job's slots, or None if there are too many schedules to read. A sample would put the peak anywhere."""
    by_name = {job.name: job for job in jobs}
    awake = {name: job for name, job in by_name.items() if all(pause.until for pause in job.pauses)}
    end = to_ms(window.time(window.size), "end") - 1
    if (schedules := listing.waking_by(scheduler.core.namespace, awake, end, MOST_COUNTED)) is None:
        return None
    ahead: dict[str, list[int]] = {name: [] for name in by_name}
    for schedule in schedules:
        ahead[schedule.job] += window.due(awake[schedule.job], schedule)
    return ahead


def _sources(job: JobInfo, jobs: Mapping[str, JobInfo]) -> list[JobInfo]:
    """A job, and for a step that is not paused, the jobs whose ticks come to it."""
    found = {job.name: job}
    while job.after and job.after in jobs and job.after not in found and not job.pauses:
        job = jobs[job.after]
        found[job.name] = job
    return list(found.values())


def _sample(scheduler: Scheduler, window: Window, jobs: Sequence[JobInfo], most: int) -> tuple[list[int], bool]:
    """The slots of these jobs' first schedules, and whether they have more."""
    pages = [(job, scheduler.schedules(job.name, limit=most)) for job in jobs]
    slots = [slot for job, page in pages for schedule in page for slot in window.due(job, schedule)]
    return slots, any(page.cursor for _, page in pages)


def _pasts(scheduler: Scheduler, window: Window, names: Sequence[str]) -> dict[str, Past]:
    """Each kind of run is read apart, so that a slot is never drawn as good while a worse run in it is unread."""
    pasts, start = {name: Past() for name in names}, to_ms(window.time(0), "start")
    for tone, statuses in _WORST_FIRST.items():
        runs: defaultdict[str, list[RunRecord]] = defaultdict(list)
        for row in latest_rows(scheduler.core.namespace, names, statuses, RUNS_PER_KIND):
            if row.at >= start:
                runs[row.job].append(stored_run(row))
        for name, own in runs.items():
            past = pasts[name]
            slots = {slot for run in own for slot in _slots_of(window, run) if slot >= past.unread}
            past.tones = dict.fromkeys(slots, tone) | past.tones
            if len(own) == RUNS_PER_KIND:
                past.unread = max(past.unread, window.slot(own[-1].finished_at or window.now) + 1)
    return pasts


def _slots_of(window: Window, run: RunRecord) -> range:
    """Where a run started, or where the ticks lay that were skipped."""
    first, last = window.slot(run.started_at or run.scheduled_at), window.slot(run.started_at or run.last_tick_at)
    return range(max(first, 0), min(last, window.current) + 1)


def _overdue(window: Window, job: JobInfo) -> range:
    """Ticks that wait for a worker have no row yet."""
    since = [window.slot(problem.since) for problem in job.problems if problem.kind in ("overdue", "lost")]
    return range(max(min(since), 0), window.current + 1) if since else range(0)
