"""Logs and events. Hooks run on a thread of their own, so that a slow one delays no run."""

import inspect
import logging
from collections.abc import Awaitable, Callable
from contextlib import suppress
from queue import SimpleQueue
from threading import Event
from time import monotonic
from typing import Any, Final

from tickonce import events
from tickonce.errors import CommandFailed, TickonceError
from tickonce.policy.names import is_built_in
from tickonce.registry.definitions import Definition, Registry
from tickonce.run import Run
from tickonce.stores.contract import Row
from tickonce.values.times import format_duration
from tickonce.values.tracebacks import headline, summary
from tickonce.views import RunRecord, stored_run

MAX_WAITING_EVENTS: Final = 200_000
WARN_AGAIN_AFTER: Final = 60


class _GuardedLogger(logging.LoggerAdapter[logging.Logger]):
    """The app's log handlers and filters may raise, which must not end one of the worker's threads."""

    def log(self, level: int, msg: object, *args: object, **options: Any) -> None:
        with suppress(Exception):
            self.logger.log(level, msg, *args, stacklevel=2, **options)


logger = _GuardedLogger(logging.getLogger("tickonce"))


class Reporter:
    """Says what the worker did, to the log and to hooks."""

    def __init__(self, registry: Registry, worker_id: str, wait_for: Callable[[Awaitable[object]], object]) -> None:
        self._registry = registry
        self.worker_id = worker_id
        self._wait_for = wait_for
        self._queue: SimpleQueue[events.Event | Event | None] = SimpleQueue()
        self._warned_at = float("-inf")

    def is_heard(self, definition: Definition) -> bool:
        """Whether routine news of a job goes anywhere. If not, none is made."""
        if definition.pool == "built_in":
            return False
        return bool(self._registry.hooks or definition.hooks) or logger.logger.isEnabledFor(logging.INFO)

    def started(self, run: Run) -> None:
        if logger.isEnabledFor(logging.INFO):
            detail = "" if run.cause == "schedule" else f" ({run.cause}, attempt {run.attempt})"
            logger.info("%s started%s", run.id, detail, extra=self._fields(run))
        self.emit(events.RunStarted(run.job, run))

    def recorded(self, row: Row, exception: BaseException | None = None, *, will_retry: bool = False) -> None:
        run = stored_run(row)
        fields = self._fields(run) | {"status": run.status}
        took = format_duration(round(run.duration.total_seconds() * 1000)) if run.duration is not None else ""
        event: events.Event
        if run.status == "succeeded":
            logger.info("%s succeeded in %s", run.id, took, extra=fields)
            event = events.RunSucceeded(run.job, run)
        elif run.status == "skipped":
            level = logging.INFO if run.reason in ("when", "paused") or is_built_in(run.job) else logging.WARNING
            logger.log(level, "%s skipped: %s, %d tick(s)", run.id, run.reason, run.ticks, extra=fields)
            event = events.RunSkipped(run.job, run)
        elif run.status in ("failed", "timed_out"):
            then = ", and will be retried" if will_retry else ""
            words = run.status.replace("_", " ")
            raised = None if isinstance(exception, CommandFailed) else exception
            why = "" if raised else f": {headline(run.error or '')}"
            logger.error("%s %s after %s%s%s", run.id, words, took, then, why, exc_info=raised, extra=fields)
            event = events.RunFailed(run.job, run, exception, will_retry)
        else:
            logger.warning("%s attempt %d %s on %s", run.id, run.attempt, run.status, run.worker, extra=fields)
            event = events.RunFinished(run.job, run)
        if not is_built_in(run.job):
            self.emit(event)

    def error(self, message: str, exception: BaseException | None = None, job: str | None = None) -> None:
        self.log_error(message, exception, job)
        self.emit(events.SchedulerError(job, message, exception))

    def warn(self, message: str) -> None:
        logger.warning("%s", message, extra={"worker": self.worker_id})

    def emit(self, event: events.Event) -> None:
        if not self._hooks_for(event):
            return
        if self._queue.qsize() < MAX_WAITING_EVENTS:
            self._queue.put(event)
        elif monotonic() - self._warned_at > WARN_AGAIN_AFTER:
            self._warned_at = monotonic()
            self.log_error(f"Hooks are {MAX_WAITING_EVENTS:,} events behind, so new events are dropped.", None, None)

    def deliver(self, event: events.Event) -> bool:
        """Call an event's hooks on this thread, and say whether all of them returned."""
        delivered = True
        for hook in self._hooks_for(event):
            try:
                if inspect.isawaitable(result := hook(event)):
                    self._wait_for(result)
            except BaseException as error:
                delivered = False
                report = self.log_error if isinstance(event, events.SchedulerError) else self.error
                name = getattr(hook, "__qualname__", type(hook).__name__)
                report(f"The hook {name} failed on {type(event).__name__}: {summary(error)}", error, event.job)
        return delivered

    def deliver_forever(self) -> None:
        while (item := self._queue.get()) is not None:
            if isinstance(item, Event):
                item.set()
            else:
                self.deliver(item)

    def flush(self, timeout: float) -> None:
        """Wait for the hooks to hear what has happened so far."""
        reached = Event()
        self._queue.put(reached)
        reached.wait(timeout)

    def close(self) -> None:
        self._queue.put(None)

    def _hooks_for(self, event: events.Event) -> list[events.Hook]:
        definition = self._registry.jobs.get(event.job or "")
        return events.hooks_for(self._registry.hooks + (definition.hooks if definition else []), type(event))

    def log_error(self, message: str, exception: BaseException | None, job: str | None) -> None:
        traceback = None if isinstance(exception, TickonceError) else exception  # our own errors explain themselves
        logger.error("%s", message, exc_info=traceback, extra={"job": job, "worker": self.worker_id})

    def _fields(self, run: Run | RunRecord) -> dict[str, object]:
        return {"job": run.job, "key": run.key, "run_id": run.id, "attempt": run.attempt, "worker": self.worker_id}
