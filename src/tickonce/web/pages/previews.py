"""What a control would do, for its dialog. The button that confirms it is part of the answer, so the two agree."""

from datetime import UTC, tzinfo
from typing import Final, Literal

from fastapi import APIRouter, Depends, Request, Response

from tickonce import InvalidValue, ScheduleInfo, rescheduling
from tickonce.diagnosis import find_schedule
from tickonce.web.dependencies import Client, read_time
from tickonce.web.rendering import render, zone_of

LISTED: Final = 100


async def _can_control(request: Request) -> None:
    request.app.state.access.check_writable()


router = APIRouter(dependencies=[Depends(_can_control)])


def backfill_zone(schedule: ScheduleInfo | None) -> tzinfo:
    return schedule.timetable.zone if schedule and schedule.timetable else UTC


@router.get("/preview/backfill")
def backfill_preview(
    request: Request, scheduler: Client, job: str, key: str = "", start: str = "", end: str = "", rerun: bool = False
) -> Response:
    """The times are by the clock of the schedule's zone."""
    zone = backfill_zone(find_schedule(scheduler, job, key))
    first, last = read_time(start, "From", zone), read_time(end, "To", zone)
    if first is None or last is None:
        raise InvalidValue("Give both ends of the range.")
    ticks = sorted(scheduler[job].backfill(first, last, key, rerun=rerun, dry_run=True), key=lambda t: t.timestamp())
    return render(request, "preview_backfill.html", job=job, key=key, rerun=rerun, ticks=ticks, listed=LISTED)


@router.get("/preview/failures")
def failures_preview(
    request: Request,
    scheduler: Client,
    job: str,
    action: Literal["retry", "dismiss"],
    prefix: str = "",
    since: str = "",
    cause: str | None = None,
) -> Response:
    """`since` is by the viewer's clock."""
    control = scheduler[job].retry_failed if action == "retry" else scheduler[job].dismiss_failed
    first = read_time(since, "Since", zone_of(request))
    run_ids = control(
        prefix, first, True, until=(now := scheduler.now()), cause=cause
    )  # what fails later was not shown
    order = {"prefix": prefix, "since": first and first.isoformat(), "until": now.isoformat(), "cause": cause}
    return render(request, "preview_failures.html", job=job, action=action, order=order, run_ids=run_ids, listed=LISTED)


@router.get("/preview/reschedule")
def reschedule_preview(
    request: Request,
    scheduler: Client,
    job: str,
    key: str = "",
    timetable: str = "",
    tz: str = "",
    as_code: bool = False,
) -> Response:
    """`as_code` goes back to the timetable in code, whatever else is typed."""
    if not (as_code or timetable.strip()):
        return render(request, "preview_reschedule.html", timetable=None)
    text, zone = (None, None) if as_code else (timetable, tz.strip() or None)
    change = rescheduling.preview(scheduler, job, key, text, zone)
    order = {"key": key, "timetable": text, "tz": zone}
    return render(request, "preview_reschedule.html", now=scheduler.now(), job=job, order=order, **change._asdict())
