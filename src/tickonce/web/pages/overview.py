"""Is everything running?"""

from collections import Counter
from typing import Final, Literal, NamedTuple

from fastapi import APIRouter, Request, Response

from tickonce import JobInfo, ScheduleInfo, Scheduler
from tickonce.cluster import listing
from tickonce.cluster.status import ClusterStatus
from tickonce.diagnosis import pauses_over
from tickonce.policy.names import is_built_in
from tickonce.web.dependencies import Client, matching
from tickonce.web.pages import counts
from tickonce.web.pages.paging import Slice
from tickonce.web.rendering import render
from tickonce.web.searching import run_id_in, spellings
from tickonce.web.standing import standing_of

JOBS_PER_PAGE: Final = 50
RUNS_PER_STRIP: Final = 20
PROBLEMS_IN_FULL: Final = 5
KEYS_SHOWN: Final = 15
JOBS_SCANNED: Final = 40
"""A whole key is looked up in every job at once. The start of one takes a read for each job."""

Group = Literal["", "problems", "running", "paused"]

router = APIRouter()


class Keys(NamedTuple):
    """The schedules that a search has found."""

    prefix: str
    found: list[ScheduleInfo]
    has_more: bool
    jobs_left_out: int


@router.get("/")
def overview(request: Request, scheduler: Client, q: str = "", show: Group = "", page: int = 1) -> Response:
    """Problems first, then the jobs. Only those on this page have their runs read."""
    status = ClusterStatus(scheduler.core.caught_up())
    everything = status.jobs([name for name in status.names if not is_built_in(name)], 0)
    found = matching(everything, q)
    listed = sorted((job for job in found if show in _groups(job)), key=_troubled_first)
    shown = Slice(listed, page, JOBS_PER_PAGE)
    problems = sorted(status.problems(), key=lambda problem: problem.kind in ("overdue", "dormant"))
    workers = scheduler.workers()
    return render(
        request,
        "overview.html",
        now=scheduler.now(),
        everything=everything,
        groups=Counter(group for job in found for group in _groups(job)),
        page=shown,
        jobs=status.jobs([job.name for job in shown.items], RUNS_PER_STRIP),
        keys=_keys(scheduler, everything, q.strip()),
        run_id=run_id_in(q),
        problems=problems,
        unclaimed={job.name for job in everything if workers and _lacks_a_worker(job)},
        counted_up_to=status.counted_up_to,
        gaps=counts.gaps_among(counts.counter_for(request, scheduler), scheduler, everything),
        in_full=PROBLEMS_IN_FULL,
        standing=standing_of(scheduler, [], [each.run_id for each in problems[:PROBLEMS_IN_FULL] if each.run_id]),
        pauses=pauses_over(scheduler, None, None),
        workers=len(workers),
        progress={run.job: run.progress for worker in workers for run in worker.running if run.progress},
        strip_length=RUNS_PER_STRIP,
    )


def _keys(scheduler: Scheduler, jobs: list[JobInfo], text: str) -> Keys | None:
    namespace, keys = scheduler.core.namespace, None
    names = [job.name for job in sorted(jobs, key=lambda job: job.timetable is not None)]
    for spelling in spellings(text):
        whole = sorted(listing.with_key(namespace, names, spelling), key=lambda each: each.job)
        begun = listing.starting_with(namespace, names[:JOBS_SCANNED], spelling, KEYS_SHOWN + 1)
        found = whole + [each for each in begun if each.key != spelling]
        keys = Keys(spelling, found[:KEYS_SHOWN], len(found) > KEYS_SHOWN, len(names[JOBS_SCANNED:]))
        if found:
            break
    return keys


def _lacks_a_worker(job: JobInfo) -> bool:
    """Workers have its code, and each was started without it. That is no problem until a tick is overdue."""
    return not job.workers and job.status != "dormant" and bool(job.next_at or job.after)


def _groups(job: JobInfo) -> list[Group]:
    applies: dict[Group, object] = {"": True, "problems": job.problems, "running": job.running, "paused": job.paused_at}
    return [group for group, reason in applies.items() if reason]


def _troubled_first(job: JobInfo) -> bool:
    return not job.problems
