"""`tickonce pause` and `resume`."""

from datetime import timedelta
from time import monotonic, sleep
from typing import Annotated

import typer

from tickonce import InvalidValue, Scheduler, TickonceError
from tickonce.cli.controls import Everything, command_line, subject
from tickonce.cli.feed import POLL
from tickonce.cli.options import Key, MaybeJobName, Timeout, read_duration
from tickonce.cli.output import complain, moment, say
from tickonce.cli.target import targeted
from tickonce.cluster.status import running_despite_pauses
from tickonce.diagnosis import pauses_over, skipped_by_resuming, why
from tickonce.wording import counted, length


@targeted
def pause(
    scheduler: Scheduler,
    job: MaybeJobName = None,
    *,
    key: Key = None,
    reason: Annotated[str, typer.Option(metavar="TEXT", help="Shown to whoever asks why it is not running.")] = "",
    lasting: Annotated[str | None, typer.Option("--for", metavar="DURATION", help="Resume by itself then.")] = None,
    everything: Everything = False,
    wait: Annotated[bool, typer.Option("--wait", "-w", help="Wait until no run is under way.")] = False,
    timeout: Timeout = None,
) -> None:
    """Stop a job's ticks from starting. Runs under way finish."""
    what, patience = subject(scheduler, job, key, everything), read_duration(timeout, "--timeout") if timeout else None
    until = None if lasting is None else read_duration(lasting, "--for")
    if until is not None and not until:
        raise InvalidValue(f"--for {lasting} is no time at all. Give a length such as 30m.")
    if job is None:
        changed = scheduler.pause_all(reason=reason, until=until)
    else:
        changed = scheduler[job].pause(key, reason=reason, until=until)
    scope = "all" if job is None else "job" if key is None else "key"
    end = next((each.until for each in pauses_over(scheduler, job, key) if each.scope == scope), None)
    ending = f" until {moment(end, scheduler.now())}" if end else " with no end" * bool(until)
    say(f"Paused {what}{ending}." if changed else f"Nothing changed: {what} is already paused{ending}.")
    if wait or timeout:
        _drain(scheduler, job, key, patience)


def _drain(scheduler: Scheduler, job: str | None, key: str | None, timeout: timedelta | None) -> None:
    began, told = monotonic(), None
    while state := _under_way(scheduler, job, key):
        if timeout is not None and monotonic() - began > timeout.total_seconds():
            raise TickonceError(f"Stopped waiting after {length(timeout)} for {state}. The pause stays.")
        if told != (told := state.partition(",")[0]):
            complain(f"Waiting for {state}", "dim")
        sleep(POLL)
    say("No run is under way.")


def _under_way(scheduler: Scheduler, job: str | None, key: str | None) -> str:
    # The queue is read first, since its last tick may start between the two reads.
    if asked := running_despite_pauses(scheduler.core.namespace, job, key):
        return f"the triggers, retries or backfills of job {asked[0]!r}, which a pause does not stop"
    if runs := scheduler.history(job, key=key, status="running", limit=1000):
        return f"{counted(len(runs), 'run')}{' or more' * bool(runs.cursor)}, such as {runs[-1].id}"
    return ""


@targeted
def resume(
    scheduler: Scheduler,
    job: MaybeJobName = None,
    *,
    key: Key = None,
    everything: Everything = False,
    catch_up: Annotated[
        bool | None,
        typer.Option(help="Treat the pause as downtime; or skip its ticks, for a job or a key even under missed=all."),
    ] = None,
) -> None:
    """Undo a pause. Ticks that fell in it are skipped, unless the job has missed="all"."""
    what = subject(scheduler, job, key, everything)
    if job is None:
        changed = scheduler.resume_all(catch_up=catch_up is not False)
        fate = 'are skipped, except under missed="all"' if catch_up is False else "follow each job's `missed`"
        told = f"Resumed {what}. Any ticks that fell in the pause {fate}."
        return say(told if changed else f"Nothing changed: {what} has no pause of its own.")
    skips = skipped_by_resuming(scheduler, job, key, catch_up=catch_up)
    changed = scheduler[job].resume(key, catch_up=catch_up)
    say(f"Resumed {what}. {skips}".rstrip() if changed else f"Nothing changed: {what} has no pause of its own.")
    schedule, wider = scheduler[job].get(key or ""), pauses_over(scheduler, job, key or "")
    if schedule and schedule.held and schedule.failed_run_id:
        ways = (command_line(verb, schedule.failed_run_id) for verb in ("retry", "dismiss"))
        complain(f"It is held after a failure. To go on: {', or '.join(ways)}", "yellow")
    for each in wider:
        words = {"key": (job, "--key", ""), "job": (job,), "all": ("--all",)}[each.scope]
        complain(f"Another pause still covers it. To end that: {command_line('resume', *words)}", "yellow")
    if key is None and not (changed or wider or (schedule and schedule.held)):
        complain(why(scheduler, job), "yellow")
    return None
