"""`tickonce history` and `audit`."""

from collections.abc import Iterable
from time import sleep
from typing import Annotated, Any

import typer
from rich.text import Text

from tickonce import AuditEntry, InvalidValue, RunRecord, Scheduler
from tickonce.cli.feed import POLL, REREAD, Feed
from tickonce.cli.options import Json, Key, Limit, MaybeJobName, Since, read_time
from tickonce.cli.output import GAP, Cell, badge, clock, complain, plain, print_json, say, table
from tickonce.cli.target import targeted
from tickonce.diagnosis import find_job
from tickonce.wording import length, outcome, purpose

_WHEN = "A date, a time, yesterday, or how long ago, such as 2h."


@targeted
def history(
    scheduler: Scheduler,
    job: MaybeJobName = None,
    *,
    key: Key = None,
    status: Annotated[
        list[str] | None, typer.Option("--status", "-s", metavar="STATUS", help="Such as failed, or failed,lost.")
    ] = None,
    since: Since = None,
    until: Annotated[str | None, typer.Option(metavar="TIME", help=_WHEN)] = None,
    limit: Limit = 20,
    follow: Annotated[bool, typer.Option("--follow", "-f", help="Go on printing runs as they happen.")] = False,
    json: Json = False,
) -> None:
    """List runs, newest first."""
    if follow and until:
        raise InvalidValue("--follow has no end, so it cannot go with --until. Drop one of them.")
    now = scheduler.now()
    filters: dict[str, Any] = {"key": key, "status": ",".join(status).split(",") if status else None}
    feed = Feed(scheduler, job, now - REREAD, **filters)
    if follow:
        feed.news()
    runs = scheduler.history(
        job,
        since=read_time(since, "--since", now) if since else None,
        until=read_time(until, "--until", now, end=True) if until else None,
        limit=limit,
        **filters,
    )
    if job is not None and not runs:
        find_job(scheduler, job, recent=0)
    if follow:
        feed.ignore(runs)
        return _follow(feed, runs[::-1], json)
    if json:
        print_json(runs)
    elif runs:
        print_runs(runs)
    else:
        say("No run matches.")
    if runs.cursor:
        complain("There are older runs. Raise --limit to see them.", "dim")


@targeted
def audit(
    scheduler: Scheduler,
    job: MaybeJobName = None,
    *,
    key: Key = None,
    action: Annotated[str | None, typer.Option(metavar="ACTION", help="Such as pause, or retry,dismiss.")] = None,
    since: Since = None,
    limit: Limit = 50,
    json: Json = False,
) -> None:
    """List who paused, retried or otherwise stepped in, newest first."""
    first = read_time(since, "--since", scheduler.now()) if since else None
    actions: Any = action.split(",") if action else None
    page = scheduler.audit(job, key=key, action=actions, since=first, limit=limit)
    if json:
        print_json(page)
    elif page:
        table(("time", "by", "action", "job", "key", "detail"), map(_entry_cells, page))
    else:
        say("No entry matches.")
    if page.cursor:
        complain("There are older entries. Raise --limit to see them.", "dim")


def _entry_cells(entry: AuditEntry) -> tuple[Cell, ...]:
    time = plain(clock(entry.at.astimezone()), "dim")
    return time, entry.by, entry.action, entry.job or "(all)", entry.key or "", entry.detail


def _follow(feed: Feed, runs: list[RunRecord], json: bool) -> None:
    while True:
        for run in runs:
            (print_json if json else print_run)(run)
        sleep(POLL)
        runs = feed.news()


def print_runs(runs: Iterable[RunRecord]) -> None:
    table(("time", "status", "run", "took", "detail"), map(_cells, runs))


def print_run(run: RunRecord) -> None:
    time, status, *rest = map(plain, _cells(run))
    status.pad_right(len("interrupted") - len(status))
    say(Text(GAP).join(filter(None, (time, status, *rest))))


def _cells(run: RunRecord) -> tuple[Cell, ...]:
    time = (run.finished_at or run.started_at or run.scheduled_at).astimezone()
    return plain(f"{time:%m-%d %H:%M:%S}", "dim"), badge(run.status), run.id, length(run.duration), _detail(run)


def _detail(run: RunRecord) -> str:
    ending = outcome(run)
    parts = (
        purpose(run),
        ending.removesuffix("."),
        run.progress and run.status != "succeeded" and str(run.progress),
        run.attempt > 1 and f"attempt {run.attempt}",
        run.cause not in ("schedule", "trigger") and run.cause,
        run.worker and not ending.startswith(f"Worker {run.worker} ") and f"on {run.worker}",
    )
    return ", ".join(part for part in parts if isinstance(part, str) and part)
