"""Logs and events. Log handlers and hooks are the app's code, so each kind runs on a thread of its own."""

import inspect
import logging
from collections.abc import Awaitable, Callable
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from time import monotonic, time
from typing import Any, Final
from weakref import WeakSet

from tickonce import events
from tickonce.errors import CommandFailed, ProcessFailed, TickonceError
from tickonce.policy.names import is_built_in
from tickonce.registry.definitions import Definition, Registry
from tickonce.run import Run
from tickonce.stores.contract import Row
from tickonce.values.times import format_duration
from tickonce.values.tracebacks import describe, drop_frames, headline, summary
from tickonce.views import RunRecord, stored_run
from tickonce.worker.backlog import Backlog

REPEAT_AFTER: Final = 60
"""Seconds after which an error that goes on is reported again."""

MOST_TRACEBACKS: Final = 32
"""Exceptions keep their frames, and so their handlers' locals, until they are reported. Beyond this many, only text."""

logger = logging.getLogger("tickonce")


@dataclass(eq=False)
class Raised:
    """An exception on its way to the log and the hooks."""

    error: BaseException
    text: str | None = None
    """Its traceback, if the frames were dropped."""


class Reporter:
    """Says what the worker did, to the log and to hooks. Only `deliver` waits for them."""

    def __init__(self, registry: Registry, worker_id: str, wait_for: Callable[[Awaitable[object]], object]) -> None:
        self._registry = registry
        self.worker_id = worker_id
        self._wait_for = wait_for
        self.for_hooks, self.for_log = Backlog(), Backlog()
        self._with_frames: WeakSet[Raised] = WeakSet()
        self._quiet_until: dict[str, float] = {}

    def is_news(self, topic: str) -> bool:
        """Whether to report an error that may repeat many times a second."""
        if is_news := monotonic() >= self._quiet_until.get(topic, 0):
            self._quiet_until[topic] = monotonic() + REPEAT_AFTER
        return is_news

    def is_heard(self, definition: Definition) -> bool:
        """Whether routine news of a job goes anywhere. If not, none is made."""
        if definition.pool == "built_in":
            return False
        return bool(self._registry.hooks or definition.hooks) or logger.isEnabledFor(logging.INFO)

    def keep(self, error: BaseException, text: str | None = None) -> Raised:
        raised = Raised(error)
        if len(self._with_frames) < MOST_TRACEBACKS:
            self._with_frames.add(raised)
        else:
            raised.text = text or describe(error)
            drop_frames(error)
        return raised

    def started(self, run: Run, *, is_on_loop: bool) -> None:
        if logger.isEnabledFor(logging.INFO):
            detail = "" if run.cause == "schedule" else f" ({run.cause}, attempt {run.attempt})"
            line = self._line(logging.INFO, "%s started%s", (run.id, detail), None, _fields(run))
            was_empty = self.for_log.is_empty
            self.write(line, 0)
            # A short wait puts the line before what the handler logs. On a loop it would hold up every other task.
            if was_empty and not is_on_loop:
                self.for_log.flush(0.005)
        self.emit(events.RunStarted(run.job, run))

    def recorded(self, row: Row, raised: Raised | None = None, *, will_retry: bool = False) -> None:
        run = stored_run(row)
        log: Callable[..., None] = partial(self.log, status=run.status, **_fields(run))
        took = format_duration(round(run.duration.total_seconds() * 1000)) if run.duration is not None else ""
        event: events.Event
        if run.status == "succeeded":
            log(logging.INFO, "%s succeeded in %s", run.id, took)
            event = events.RunSucceeded(run.job, run)
        elif run.status == "skipped":
            level = logging.INFO if run.reason in ("when", "paused") or is_built_in(run.job) else logging.WARNING
            log(level, "%s skipped: %s, %d tick(s)", run.id, run.reason, run.ticks)
            event = events.RunSkipped(run.job, run)
        elif run.status in ("failed", "timed_out"):
            then = ", and will be retried" if will_retry else ""
            words = run.status.replace("_", " ")
            plain = raised is None or (
                isinstance(raised.error, CommandFailed | ProcessFailed) and not raised.error.__cause__
            )
            shown = None if plain else raised
            why = "" if shown else f": {headline(run.error or '')}"
            log(logging.ERROR, "%s %s after %s%s%s", run.id, words, took, then, why, raised=shown)
            event = events.RunFailed(run.job, run, raised.error if raised else None, will_retry)
        elif run.status == "deferred":
            log(logging.INFO, "%s deferred. %s", run.id, run.error)
            event = events.RunFinished(run.job, run)
        else:
            log(logging.WARNING, "%s attempt %d %s on %s", run.id, run.attempt, run.status, run.worker)
            event = events.RunFinished(run.job, run)
        if not is_built_in(run.job):
            self.emit(event, len(row.body), raised)

    def error(self, message: str, exception: BaseException | None = None, job: str | None = None) -> None:
        self.log_error(message, exception, job)
        self.emit(events.SchedulerError(job, message, exception), len(message))

    def log_error(self, message: str, exception: BaseException | None, job: str | None) -> None:
        raised = None if exception is None or isinstance(exception, TickonceError) else self.keep(exception)
        self.log(logging.ERROR, "%s", message, raised=raised, job=job)  # our own errors explain themselves

    def log(self, level: int, message: str, *args: object, raised: Raised | None = None, **fields: object) -> None:
        if logger.isEnabledFor(level):
            self.write(self._line(level, message, args, raised, fields), len(raised.text or "") if raised else 0)

    def write(self, line: Callable[[], None], size: int) -> None:
        self._put(self.for_log, line, size, "Log handlers are too far behind, so new lines are dropped.")

    def _put(self, backlog: Backlog, call: Callable[[], object], size: int, if_full: str) -> None:
        if not backlog.is_full:
            backlog.put(call, size)
        elif self.is_news(if_full):
            self.for_log.put(self._line(logging.ERROR, if_full, (), None, {}))

    def _line(
        self, level: int, message: str, args: tuple[object, ...], raised: Raised | None, fields: dict[str, object]
    ) -> Callable[[], None]:
        return partial(_write, time(), level, message, args, raised, fields | {"worker": self.worker_id})

    def emit(self, event: events.Event, size: int = 0, raised: Raised | None = None) -> None:
        """`raised` counts as unreported until the event is delivered."""
        if self._hooks_for(event):
            if_full = "Hooks are too far behind, so new events are dropped."
            self._put(self.for_hooks, lambda: (self.deliver(event), raised), size, if_full)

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

    def _hooks_for(self, event: events.Event) -> list[events.Hook]:
        definition = self._registry.jobs.get(event.job or "")
        return events.hooks_for(self._registry.hooks + (definition.hooks if definition else []), type(event))


def _fields(run: Run | RunRecord) -> dict[str, Any]:
    return {"job": run.job, "key": run.key, "run_id": run.id, "attempt": run.attempt}


def _write(
    at: float, level: int, message: str, args: tuple[object, ...], raised: Raised | None, fields: dict[str, object]
) -> None:
    """Log a line with the time at which it was said. The app's handlers and filters may raise."""
    with suppress(BaseException):
        exc_info = None if raised is None else (type(raised.error), raised.error, raised.error.__traceback__)
        record = logger.makeRecord(logger.name, level, __file__, 0, message, args, exc_info, "report", fields)
        record.created, record.msecs = at, at % 1 * 1000 // 1
        record.exc_text = raised.text if raised else None
        logger.handle(record)
