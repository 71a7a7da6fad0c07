"""The parameters that routes share. They are async because FastAPI would start a thread for each otherwise."""

from datetime import datetime, tzinfo
from typing import Annotated

from fastapi import Depends, Path, Request

from tickonce import InvalidValue, JobInfo, NotFound, RunRecord, Scheduler
from tickonce.values.checks import shown
from tickonce.web.addresses import from_segment


async def _scheduler(request: Request) -> Scheduler:
    scheduler: Scheduler = request.app.state.scheduler
    return scheduler


async def _job_name(name: Annotated[str, Path(description="The job's name, percent-encoded.")]) -> str:
    return from_segment(name)


async def _run_id(run_id: Annotated[str, Path(description="The run's id, percent-encoded.")]) -> str:
    return from_segment(run_id)


Client = Annotated[Scheduler, Depends(_scheduler)]
JobName = Annotated[str, Depends(_job_name)]
RunId = Annotated[str, Depends(_run_id)]


def find_attempts(scheduler: Scheduler, run_id: str) -> list[RunRecord]:
    """Return a run's attempts, newest first, or raise `NotFound`."""
    if attempts := scheduler.attempts(run_id):
        return attempts
    raise NotFound(f"There is no run {run_id!r}. It has not started yet, or its history has been pruned.")


def read_time(text: str, name: str, zone: tzinfo) -> datetime | None:
    """Read a form's field, which is by the clock of `zone` unless it has an offset."""
    try:
        time = datetime.fromisoformat(text) if text else None
        return time.astimezone(zone) if time and time.tzinfo else time and time.replace(tzinfo=zone)
    except (ValueError, OverflowError):
        raise InvalidValue(f"{name}={shown(text)} is not a time. Write it like 2027-01-05T03:11.") from None


def matching(jobs: list[JobInfo], text: str) -> list[JobInfo]:
    """Return the jobs whose name or a tag holds the text, in any case."""
    wanted = text.strip().casefold()
    return [job for job in jobs if wanted in "\n".join((job.name, *job.tags)).casefold()]
