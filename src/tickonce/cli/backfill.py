"""`tickonce backfill`."""

from contextlib import suppress
from datetime import UTC, datetime
from typing import Annotated

import typer

from tickonce import InvalidValue, Period, Scheduler
from tickonce.cli.controls import await_all, warn_if_unserved, watch
from tickonce.cli.listings import backfill_in_words
from tickonce.cli.options import JobName, Key, Timeout, Wait, read_time
from tickonce.cli.output import clock, console, say
from tickonce.cli.target import targeted
from tickonce.diagnosis import find_job, find_schedule, refuse_forgotten_key
from tickonce.wording import counted

_WHEN = "A date or time in the job's zone, a period such as 2027-01, or how long ago, such as 3d."


@targeted
def backfill(
    scheduler: Scheduler,
    job: JobName,
    *,
    start: Annotated[str | None, typer.Option("--from", metavar="TIME", help=_WHEN)] = None,
    end: Annotated[
        str | None, typer.Option("--to", metavar="TIME", help="The same, included. By default, now.")
    ] = None,
    key: Key = None,
    rerun: Annotated[bool, typer.Option("--rerun", help="Run the ticks that succeeded too.")] = False,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Only list the ticks.")] = False,
    cancel: Annotated[bool, typer.Option("--cancel", help="Drop what is left of a backfill, or of a range.")] = False,
    wait: Wait = False,
    timeout: Timeout = None,
) -> None:
    """Run a job's past ticks, in order, leaving out those that succeeded."""
    info, now = find_job(scheduler, job), scheduler.now()
    if key is None:
        refuse_forgotten_key(scheduler, info, "--key")
    if cancel and (rerun or dry_run):
        raise InvalidValue(
            "--cancel takes neither --rerun nor --dry-run. `tickonce show` lists the backfills that wait."
        )
    if not start and not cancel:
        raise InvalidValue("Give the range with --from. To drop a backfill, pass --cancel, with or without its range.")
    schedule = find_schedule(scheduler, job, key or "")
    zone = schedule.timetable.zone if schedule and schedule.timetable else UTC
    if cancel or not start:
        first = read_time(start, "--from", now, zone) if start else None
        last = read_time(end, "--to", now, zone, end=True) if end else None
        if schedule and len(schedule.backfills) > 1 and not (first or last):
            waiting = "; ".join(map(backfill_in_words, schedule.backfills))
            raise InvalidValue(f"Several backfills wait: {waiting}. Give --from and --to, around one or all of them.")
        dropped = scheduler[job].cancel_backfill(key or "", first, last)
        nothing = f"Nothing changed: no backfill waits{' in that range' if first or last else ''}."
        return say(f"Cancelled {counted(dropped, 'tick')}." if dropped else nothing)
    outcomes = watch(scheduler, info, key or "", timeout)
    since: Period | datetime = _longer_period(start) or read_time(start, "--from", now, zone)
    until: Period | datetime = (_longer_period(end) or read_time(end, "--to", now, zone, end=True)) if end else now
    ticks = scheduler[job].backfill(since, until, key or "", rerun=rerun, dry_run=dry_run)
    if not ticks:
        return say("Nothing to run: that range has no past tick, except any that succeeded or are on their way.")
    span = f"{counted(len(ticks), 'tick')} of job {job!r}, from {clock(ticks[0])} to {clock(ticks[-1])}"
    if dry_run:
        console().print("\n".join(map(clock, ticks)))
        return say(f"Would run {span}.")
    say(f"Queued {span}.")
    warn_if_unserved(info)
    if wait or timeout:
        wanted = {tick.astimezone(UTC) for tick in ticks}  # a time in a DST fold equals none in another zone
        await_all(outcomes, lambda run: run.scheduled_at in wanted, len(wanted))


def _longer_period(text: str) -> Period | None:
    """The week, month, quarter or year that the text names. A date is read as a time, as in every other command."""
    with suppress(InvalidValue):
        if (period := Period.parse(text)).unit != "day":
            return period
    return None
