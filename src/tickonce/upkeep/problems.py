"""The built-in `tickonce:problems` job. Being a job is what makes its events fire once per cluster."""

import logging
from collections.abc import Callable
from functools import partial
from time import monotonic
from typing import Final

from tickonce.events import Hooks, ProblemCleared, ProblemRaised, hooks_for
from tickonce.policy.rules import Rules
from tickonce.registry.definitions import Definition, Registry
from tickonce.registry.handlers import Handler
from tickonce.registry.settings import Settings
from tickonce.run import Run
from tickonce.timetables import every
from tickonce.upkeep.announced import Announced, News
from tickonce.upkeep.problem_hooks import ProblemHooks
from tickonce.worker.reporter import Reporter
from tickonce.worker.worker import Worker

NAME: Final = "tickonce:problems"
WATCHES_PROBLEMS: Final = "tickonce:watches-problems"
"""The tag of jobs that are run ahead of their timetable when a problem seems to have begun or ended."""

LONGEST_PERIOD: Final = 60_000
"""Keeps an idle worker cheap. Most alerts come sooner, through `EarlyWarning`."""

SAVE_EVERY: Final = 1.0
"""Seconds of announcing after which progress is saved, which bounds what a crash repeats."""


def watching_job(
    name: str, handler: Callable[[Run], None], settings: Settings, description: str, rules: Rules
) -> Definition:
    """Define a built-in job that looks at the problems regularly, and whenever a worker suspects a change."""
    return Definition(
        name=name,
        handler=Handler(handler, name),
        pool="built_in",
        timetable=every(min(2 * settings.lease, LONGEST_PERIOD) / 1000, tz="UTC"),
        rules=rules,
        tags=(WATCHES_PROBLEMS,),
        description=description,
    )


def problems_job(worker: Worker) -> Definition:
    description = "Tells hooks of problems that begin and end."
    return watching_job(NAME, partial(announce, worker), worker.settings, description, Rules())


def has_problem_hooks(registry: Registry) -> bool:
    return _listens(registry.hooks) or any(_listens(job.hooks) for job in list(registry.jobs.values()))


def announce(worker: Worker, run: Run) -> None:
    registry = worker.registry

    def is_heard_here(job: str) -> bool:
        """What no hook here would hear is left for a worker that has one."""
        definition = registry.jobs.get(job)
        return job != NAME and (_listens(registry.hooks) or (definition is not None and _listens(definition.hooks)))

    raised = Announced(run.state)
    changes = raised.news(worker.namespace, is_heard_here)
    hooks = ProblemHooks(worker.namespace, worker.reporter, NAME)
    hooks.try_again(raised.open, run)
    saved_at = monotonic()
    for news in changes:
        run.check()
        _log(news, worker.reporter)
        hooks.tell(news)
        raised.note(news)
        stopping = run.stopping
        if stopping or news is changes[-1] or monotonic() - saved_at > SAVE_EVERY:
            hooks.save()
            run.save(raised.pack())
            saved_at = monotonic()
        if stopping:
            return


def _listens(hooks: Hooks) -> bool:
    return bool(hooks and hooks_for(hooks, ProblemRaised, ProblemCleared))


def _log(news: News, reporter: Reporter) -> None:
    problem = news.problem
    level, verb = (logging.WARNING, "raised") if isinstance(news, ProblemRaised) else (logging.INFO, "cleared")
    log = partial(reporter.log, job=problem.job, key=problem.key, run_id=problem.run_id, problem=problem.kind)
    log(level, "Problem %s: %s, %s. %s", verb, problem.job, problem.kind, problem.message)
