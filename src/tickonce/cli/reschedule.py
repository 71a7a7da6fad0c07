"""`tickonce reschedule`."""

from typing import Annotated

import typer

from tickonce import InvalidValue, Scheduler, rescheduling
from tickonce.cli.controls import subject
from tickonce.cli.options import JobName, Key
from tickonce.cli.output import clock, heading, plain, say, table
from tickonce.cli.target import targeted
from tickonce.diagnosis import refuse_forgotten_key
from tickonce.wording import relative

_TIMETABLE = 'In quotes: a cron expression such as "0 4 * * *", an RRULE, or a period.'


@targeted
def reschedule(
    scheduler: Scheduler,
    job: JobName,
    timetable: Annotated[str | None, typer.Argument(help=_TIMETABLE, show_default=False)] = None,
    *,
    key: Key = None,
    tz: Annotated[str | None, typer.Option("--tz", metavar="ZONE", help="By default, the zone that it has.")] = None,
    reset: Annotated[bool, typer.Option("--reset", help="Go back to the timetable in code.")] = False,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Only show what it would do.")] = False,
) -> None:
    """Change when a job or a key runs, with no deploy. Its args, business days, hours, start and end stay."""
    if reset == (timetable is not None):
        raise InvalidValue('Give a timetable in quotes, such as "0 4 * * *", or else pass --reset.')
    what = subject(scheduler, job, key, False)
    for info in scheduler.jobs([job], recent=0) if key is None else ():
        refuse_forgotten_key(scheduler, info, "--key")
    change = rescheduling.preview(scheduler, job, key or "", timetable, tz)
    if dry_run:
        say(f"Would reschedule {what}: {change.timetable.describe()}")
    elif scheduler[job].reschedule(change.given, key or ""):
        say(f"Rescheduled {what}: {change.timetable.describe()}")
    else:
        say(f"Nothing changed: {what} has that timetable already.")
    for info in scheduler.jobs([job], recent=0) if not (key or dry_run) else ():
        if info.overridden is not None:
            say(f"Until --reset, or a deploy with another timetable, this overrides: {info.overridden.describe()}")
    heading("Next")
    now = scheduler.now()
    table(
        (), ((f"  {t:%a} {clock(t)}", plain(relative(t, now) if t > now else "due now", "dim")) for t in change.ticks)
    )
    if len(change.ticks) < rescheduling.TICKS_PREVIEWED:
        say("  It has no more ticks.")
