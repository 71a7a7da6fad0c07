"""One Sentry event for each tick that fails for good."""

from typing import Any
from weakref import WeakSet

import sentry_sdk
from sentry_sdk.scope import Scope

from tickonce.api.scheduler import Scheduler
from tickonce.contrib.endings import goes_on
from tickonce.contrib.sentry import scopes
from tickonce.events import RunFailed, RunFinished, RunSkipped
from tickonce.policy.names import is_built_in
from tickonce.registry.definitions import Around
from tickonce.values.tracebacks import headline

_instrumented: WeakSet[Scheduler] = WeakSet()


def instrument(scheduler: Scheduler) -> None:
    """Give each run its own Sentry scope, and send an event with that scope when its tick has failed for good."""
    if scheduler in _instrumented:
        return
    if not _instrumented:
        # Error processors come first. By an event processor's turn, Sentry has marked the exception as sent.
        Scope.get_global_scope().add_error_processor(_unless_logged_failure)
        Scope.get_global_scope().add_event_processor(_unless_logged_failure)
    _instrumented.add(scheduler)
    registry = scheduler.core.registry
    registry.add_around(Around(scopes.isolating, (), depth=-1))
    registry.add_around(Around(scopes.keeping, (), depth=1))

    @scheduler.on(RunFinished, RunSkipped)
    def report_to_sentry(event: RunFinished | RunSkipped) -> None:
        run, job = event.run, registry.jobs.get(event.run.job)
        is_over = isinstance(event, RunFinished) and job is not None and not goes_on(event, job.rules)
        if not is_over or run.status in ("succeeded", "aborted"):
            scopes.forget(run)
            return
        error = event.exception if isinstance(event, RunFailed) and run.status == "failed" else None
        with scopes.restored(run, error) as scope:
            scope.set_tags({"tickonce.namespace": scheduler.namespace, "tickonce.status": run.status})
            scope.add_event_processor(_grouped_by(*(["{{ default }}"] if error else [run.status]), run.job))
            if error is not None:
                sentry_sdk.capture_exception(error)
            else:
                sentry_sdk.capture_message(f"{run.job}: {headline(run.error or run.status)}", "error")


def _grouped_by(*parts: str) -> Any:
    """Commands and child processes all fail with our own frames, which Sentry would put in one issue."""
    return lambda event, _: {"fingerprint": list(parts)} | event


def _unless_logged_failure(event: Any, _: object) -> Any:
    """Sentry's logging integration can make an event of the worker's log line for each failed attempt."""
    fields = event.get("extra") or {}
    if event.get("logger") != "tickonce" or fields.get("status") not in ("failed", "timed_out"):
        return event
    job = fields.get("job", "")
    is_reported = not is_built_in(job) and any(job in each.core.registry.jobs for each in list(_instrumented))
    return None if is_reported else event
