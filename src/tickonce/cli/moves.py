"""`tickonce export`, `import` and `rename`."""

import shutil
import sys
from contextlib import ExitStack
from pathlib import Path
from tempfile import TemporaryFile
from typing import Annotated

import typer

from tickonce import InvalidValue, Scheduler
from tickonce.cli.output import complain, progress_bar, say
from tickonce.cli.target import Target, targeted
from tickonce.cluster.status import may_still_run
from tickonce.diagnosis import find_job
from tickonce.moves import exporting
from tickonce.moves.files import Reader, Trailer
from tickonce.moves.importing import Import
from tickonce.moves.renaming import Rename
from tickonce.policy.names import check_job_name
from tickonce.wording import counted


@targeted
def export(scheduler: Scheduler) -> None:
    """Print the whole namespace as JSON lines, for `import`: schedules, pauses, state and history."""
    if not scheduler.jobs(recent=0):
        raise InvalidValue(f"Namespace {scheduler.namespace!r} has no jobs. Check the store and --namespace.")
    if sys.stdout.isatty():
        raise InvalidValue("An export is no reading for a terminal. Write `tickonce export > FILE`.")
    if is_live := may_still_run(scheduler.core.namespace):
        complain(
            "Workers are running jobs, so this copy will repeat what they do from now on. "
            "For a move, stop them first, or run `tickonce pause --all --wait`.",
            "yellow",
        )
    with progress_bar("Exporting") as advance:
        trailer = exporting.export(scheduler.core.caught_up(), sys.stdout.buffer, advance, is_live=is_live)
    sys.stdout.buffer.flush()
    complain(f"Exported {_amount(trailer)}.", "dim")


@targeted
def import_(
    target: Target,
    path: Annotated[Path, typer.Argument(metavar="FILE", help="From `export`, or - for stdin.", show_default=False)],
    *,
    backup: Annotated[bool, typer.Option("--backup", help="Accept a file that was made while workers ran.")] = False,
) -> None:
    """Copy an export into this store. A bad file or a clash changes nothing, and it can be run again if cut short."""
    with ExitStack() as stack:
        file = sys.stdin.buffer if str(path) == "-" else stack.enter_context(path.open("rb"))
        if not file.seekable():  # it is read more than once
            shutil.copyfileobj(file, copy := stack.enter_context(TemporaryFile()))
            file = copy
        scheduler = stack.enter_context(target.open(create=True))
        with progress_bar("Checking") as advance:
            checked = Import(scheduler.core.caught_up(), reader := Reader(file, str(path)), advance)
        if checked.was_done:
            return say(f"Nothing changed: this export is already in namespace {scheduler.namespace!r}.")
        if reader.is_live and not backup:
            raise InvalidValue(
                f"{path} was exported while workers ran, so the ticks that they have run since would run again. "
                "Run `tickonce pause --all --wait` and export again, or pass --backup. Nothing was changed."
            )
        with progress_bar("Importing", checked.trailer.records + checked.trailer.rows) as advance:
            checked.write(ascii(path.name)[1:-1], advance)
        say(f"Imported {_amount(checked.trailer)} into namespace {scheduler.namespace!r}.")
        if any(pause.scope == "all" for job in scheduler.jobs(recent=0) for pause in job.pauses):
            complain("It is paused as a whole. To go on: tickonce resume --all", "yellow")
    return None


@targeted
def rename(
    scheduler: Scheduler,
    old: Annotated[str, typer.Argument(metavar="OLD", help="The job's name.", show_default=False)],
    new: Annotated[str, typer.Argument(metavar="NEW", help="The name that its code now has.", show_default=False)],
    *,
    new_ids: Annotated[bool, typer.Option("--new-ids", help="Let unfinished ticks go on under other run ids.")] = False,
) -> None:
    """Move a job's schedules, pauses, state and history to another name. No live worker may have the old one."""
    move = Rename(scheduler.core.caught_up(), check_job_name(old), check_job_name(new), new_ids=new_ids)
    if not move.is_resumed:
        find_job(scheduler, old, recent=0)
    with progress_bar("Renaming") as advance:
        move.carry_out(advance)
    say(f"Renamed job {old!r} to {new!r}.")
    if any(job.pauses for job in scheduler.jobs([new], recent=0)):
        complain("It is paused. Resume it once you are ready.", "yellow")


def _amount(trailer: Trailer) -> str:
    return f"{counted(trailer.records, 'record')} and {counted(trailer.rows, 'history row')}"
