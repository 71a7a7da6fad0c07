"""`tickonce check`: a monitoring plugin, in the Nagios convention."""

from datetime import timedelta
from enum import IntEnum
from typing import Any, Final, NamedTuple

import typer
from typer.core import TyperCommand

from tickonce import Problem, Scheduler, StoreError, TickonceError
from tickonce.cli.listings import describe_problem
from tickonce.cli.options import Json
from tickonce.cli.output import plain, print_json, say
from tickonce.cli.target import Target, targeted
from tickonce.diagnosis import misfit_problems, pauses_over
from tickonce.wording import counted, length

FORGOTTEN_AFTER: Final = timedelta(hours=1)


class State(IntEnum):
    OK = 0
    WARNING = 1
    CRITICAL = 2
    UNKNOWN = 3


class _Report(NamedTuple):
    state: State
    summary: str
    problems: list[Problem]
    counts: dict[str, int]


class Command(TyperCommand):
    """A wrong command line is UNKNOWN, since its usual status of 2 would read as CRITICAL."""

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        try:
            return super().parse_args(ctx, args)
        except Exception as error:
            if getattr(error, "exit_code", 0):
                error.exit_code = State.UNKNOWN.value  # type: ignore[attr-defined]
            raise


@targeted
def check(target: Target, *, json: Json = False) -> None:
    """Print what needs a person, and exit with 0 (OK), 1 (WARNING), 2 (CRITICAL) or 3 (UNKNOWN).

    It needs no live worker. A store that cannot be used is CRITICAL, and an empty namespace is UNKNOWN.
    With --app, it also finds the stored args that this code's handlers cannot take, as before a deploy.
    """
    try:
        with target.open() as scheduler:
            report = _examine(scheduler)
    except TickonceError as error:
        report = _Report(State.CRITICAL if isinstance(error, StoreError) else State.UNKNOWN, str(error), [], {})
    if json:
        print_json(report._asdict() | {"state": report.state.name})
    else:
        _print(report)
    raise typer.Exit(report.state.value)


def _examine(scheduler: Scheduler) -> _Report:
    jobs, problems, workers = scheduler.jobs(recent=0), scheduler.problems(), scheduler.workers()
    problems += misfit_problems(scheduler)
    if not jobs:
        summary = f"Namespace {scheduler.namespace!r} has no jobs. Check the store and the namespace."
        return _Report(State.UNKNOWN, summary, [], {})
    paused = sum(job.paused_at is not None for job in jobs)
    counts = {"problems": len(problems), "jobs": len(jobs), "paused": paused, "workers": len(workers)}
    state = max((State.WARNING if p.kind == "dormant" else State.CRITICAL for p in problems), default=State.OK)
    kinds = list(dict.fromkeys(f"{problem.job} {problem.kind}" for problem in problems))
    worst = ", ".join(kinds[:3]) + ", ..." * (len(kinds) > 3)
    summary = f"{counted(len(problems), 'problem')} ({worst})" if problems else "no problems"
    for pause in pauses_over(scheduler, None, None):
        if pause.until is None and (age := scheduler.now() - pause.at) > FORGOTTEN_AFTER:
            state = max(state, State.WARNING)
            summary = f"everything has been paused for {length(age)}; {summary}"
    summary += f"; {counted(len(jobs), 'job')}, {paused:,} paused, {counted(len(workers), 'live worker')}"
    return _Report(state, summary, problems, counts)


def _print(report: _Report) -> None:
    def unbarred(text: str) -> str:
        return text.replace("|", "/")  # a bar would start the performance data

    figures = " ".join(f"{name}={count}" for name, count in report.counts.items())
    state = plain(report.state.name, "bold " + ("green", "yellow", "red", "magenta")[report.state])
    say(state, f" - {unbarred(report.summary)}", plain(f" | {figures}" if figures else "", "dim"))
    for problem in report.problems:
        say(unbarred(f"{problem.kind}: {describe_problem(problem)}"))
