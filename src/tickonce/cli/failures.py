"""`tickonce retry` and `dismiss`: of one run, or of all that a job has failed."""

import shlex
from collections.abc import Callable
from typing import Annotated, Final

import typer

from tickonce import InvalidValue, JobInfo, Scheduler
from tickonce.cli.controls import await_all, await_run, refuse_job_name, warn_if_unserved, watch
from tickonce.cli.options import Key, Prefix, Since, Timeout, Wait, read_time
from tickonce.cli.output import console, defuse, say
from tickonce.cli.target import targeted
from tickonce.diagnosis import find_job
from tickonce.policy.names import parse_run_id
from tickonce.wording import counted

_ENDED_BADLY: Final = "failed,timed_out,aborted,lost"

MaybeRun = Annotated[str | None, typer.Argument(metavar="RUN", help="A run's id.", show_default=False)]
OfJob = Annotated[str | None, typer.Option("--job", metavar="JOB", help="With --failing, in place of one run.")]
Failing = Annotated[bool, typer.Option("--failing", help="Every failure of that job that is not resolved.")]
Cause = Annotated[
    str | None, typer.Option("--cause", metavar="TEXT", help="Only those of one cause, as `check` shows it.")
]
DryRun = Annotated[bool, typer.Option("--dry-run", help="Only list them.")]


@targeted
def retry(
    scheduler: Scheduler,
    run: MaybeRun = None,
    *,
    job: OfJob = None,
    failing: Failing = False,
    key: Key = None,
    prefix: Prefix = "",
    since: Since = None,
    cause: Cause = None,
    dry_run: DryRun = False,
    wait: Wait = False,
    timeout: Timeout = None,
) -> None:
    """Run a tick that ended badly again, with the same id and args; or all of a job's."""
    _check_choice(scheduler, run, job, failing, bool(prefix or since or dry_run) or (key, cause) != (None, None))
    tick = None if run is None else parse_run_id(run)
    info = find_job(scheduler, tick.job if tick else job or "")
    outcomes = watch(scheduler, info, tick.key if tick else key, timeout)
    if tick is not None:
        say(f"Queued {tick.id}" if scheduler.retry(tick.id) else f"{tick.id} is already on its way.")
        warn_if_unserved(info)
        if wait or timeout:
            await_run(outcomes, tick.id)
    elif ids := set(
        _in_bulk(scheduler, info, scheduler[info.name].retry_failed, "retry", key, prefix, since, cause, dry_run)
    ):
        warn_if_unserved(info)
        if wait or timeout:
            await_all(outcomes, lambda run: run.id in ids, len(ids))


@targeted
def dismiss(
    scheduler: Scheduler,
    run: MaybeRun = None,
    *,
    job: OfJob = None,
    failing: Failing = False,
    key: Key = None,
    prefix: Prefix = "",
    since: Since = None,
    cause: Cause = None,
    dry_run: DryRun = False,
) -> None:
    """Give up on a tick that failed or was lost, or on all of a job's. Its problem and its hold end."""
    _check_choice(scheduler, run, job, failing, bool(prefix or since or dry_run) or (key, cause) != (None, None))
    if run is not None:
        say(f"Dismissed {run}" if scheduler.dismiss(run) else f"Nothing changed: {run} is not an open failure.")
    else:
        info = find_job(scheduler, job or "", recent=0)
        _in_bulk(scheduler, info, scheduler[info.name].dismiss_failed, "dismiss", key, prefix, since, cause, dry_run)


def _check_choice(scheduler: Scheduler, run: str | None, job: str | None, failing: bool, is_narrowed: bool) -> None:
    if run is not None:
        refuse_job_name(scheduler, run, _ENDED_BADLY)
    if (job is None or not failing) if run is None else (job is not None or failing or is_narrowed):
        raise InvalidValue(
            "Give one run's id, or else --job JOB --failing, with --key, --prefix, --since, --cause or --dry-run."
        )


def _in_bulk(
    scheduler: Scheduler,
    job: JobInfo,
    act: Callable[..., list[str]],
    verb: str,
    key: str | None,
    prefix: str,
    since: str | None,
    cause: str | None,
    dry_run: bool,
) -> list[str]:
    """Return the ids that it has acted on."""
    first = read_time(since, "--since", scheduler.now()) if since else None
    ids = act(prefix, first, dry_run, cause=cause, key=key)
    amount = f"{counted(len(ids), 'failed tick')} of job {job.name!r}"
    if not ids:
        say(
            f"Nothing to {verb}: no failure of job {job.name!r} matches{' that is not on its way' * (verb == 'retry')}."
        )
        for problem in job.problems if cause is not None else ():
            if problem.cause is not None:
                say(f"  {problem.count:,} with --cause {shlex.quote(problem.cause)}")
    elif dry_run:
        console().print(defuse("\n".join(ids)))
        say(f"Would {verb} {amount}.")
    else:
        say(f"{'Queued' if verb == 'retry' else 'Dismissed'} {amount}.")
    return [] if dry_run else ids
