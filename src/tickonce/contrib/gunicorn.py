"""Hooks for gunicorn.conf.py that run a worker in each of gunicorn's, with or without `--preload`."""

from collections.abc import Callable
from pkgutil import resolve_name
from typing import Any

from tickonce import ConfigurationError, Scheduler
from tickonce.values.checks import Names
from tickonce.values.times import Duration, duration_ms


def hooks(
    app: str, *, only: Names | None = None, exclude: Names = (), timeout: Duration | None = None
) -> tuple[Callable[[Any], None], Callable[[Any, Any], None]]:
    """Return two hooks: `post_worker_init, worker_exit = hooks("app:scheduler")`.

    Args:
        app: The scheduler's module and name. Each worker imports it, so a reload brings in new code.
        only: The names or tags of the jobs to run. By default, all.
        exclude: The names or tags of jobs not to run.
        timeout: How long runs get to finish when a worker stops. By default, a third of the time after which gunicorn
            would kill it, which leaves the rest for requests and for handing ticks back.
    """
    if not isinstance(app, str) or ":" not in app:
        raise ConfigurationError(f'hooks({app!r:.80}) needs a module and a name, as text: hooks("app:scheduler").')
    if timeout is not None:
        duration_ms(timeout, "timeout", allow_zero=True)
    started: list[Scheduler] = []  # stays empty in the master, where gunicorn may also call worker_exit

    def post_worker_init(worker: Any) -> None:
        scheduler = resolve_name(app)
        if not isinstance(scheduler, Scheduler):
            raise ConfigurationError(f"{app!r} is a {type(scheduler).__name__}. Give hooks() the name of a Scheduler.")
        started.append(scheduler)
        scheduler.start(only=only, exclude=exclude)

    def worker_exit(server: Any, worker: Any) -> None:
        killed_after = min(worker.cfg.graceful_timeout, worker.cfg.timeout or worker.cfg.graceful_timeout)
        for scheduler in started:
            scheduler.shutdown(killed_after / 3 if timeout is None else timeout)

    return post_worker_init, worker_exit
