"""Logs and events. Log handlers and hooks are the app's code, so each kind runs on a thread of its own."""

import inspect
import logging
from collections.abc import Awaitable, Callable, Iterable
from functools import partial
from time import monotonic, time
from typing import Final
from weakref import WeakSet

from tickonce import events
from tickonce.errors import TickonceError
from tickonce.policy.names import is_built_in
from tickonce.registry.definitions import Definition, Registry
from tickonce.run import Run
from tickonce.stores.contract import Row
from tickonce.values.tracebacks import describe, drop_frames, summary
from tickonce.views import stored_run
from tickonce.worker.backlog import CALL_BYTES, Backlog
from tickonce.worker.claim import Claim, Raised
from tickonce.worker.lines import Line, line_for_row, line_for_start, write_lines

REPEAT_AFTER: Final = 60
"""Seconds after which an error that goes on is reported again."""

MOST_TRACEBACKS: Final = 32
"""Exceptions keep their frames, and so their handlers' locals, until they are reported. Beyond this many, only text."""

STARTS_IN_ORDER: Final = 10
"""So many handlers a second wait briefly for the line that says they have started, so that it comes before theirs."""

logger = logging.getLogger("tickonce")


class Reporter:
    """Says what the worker did, to the log and to hooks. Only `deliver` waits for them."""

    starts_logged_at_once: float = 100
    """How many in one second. A later run gets that line only if `log_late_starts` finds it still running."""

    def __init__(self, registry: Registry, worker_id: str, wait_for: Callable[[Awaitable[object]], object]) -> None:
        self._registry = registry
        self.worker_id = worker_id
        self._wait_for = wait_for
        self.for_hooks, self.for_log = Backlog(), Backlog()
        self._with_frames: WeakSet[Raised] = WeakSet()
        self._quiet_until: dict[str, float] = {}
        self._second = self._starts_this_second = 0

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

    def started(self, claim: Claim, run: Run) -> None:
        if (definition := claim.definition).pool == "built_in":
            return
        if logger.isEnabledFor(logging.INFO):
            self._log_start(claim)
        if self._registry.hooks or definition.hooks:
            self.emit(events.RunStarted(run.job, run))

    def _log_start(self, claim: Claim) -> None:
        if int(now := time()) != self._second:
            self._second, self._starts_this_second = int(now), 0
        self._starts_this_second += 1
        if self._starts_this_second > self.starts_logged_at_once:
            claim.unlogged_start = now
            return
        was_empty = self.for_log.is_empty
        self._say([line_for_start(claim, now)])
        # On a loop, waiting would hold up every other task.
        if was_empty and self._starts_this_second <= STARTS_IN_ORDER and claim.definition.pool != "async":
            self.for_log.flush(0.005)

    def log_late_starts(self, running: Iterable[Claim]) -> None:
        """One thread calls this regularly."""
        late = [claim for claim in running if claim.unlogged_start and claim.result is None]
        self._say([line_for_start(claim, claim.unlogged_start) for claim in late])
        for claim in late:
            claim.unlogged_start = 0

    def recorded(self, *rows: Row, raised: Raised | None = None, will_retry: bool = False) -> None:
        """Report history rows that are now stored."""
        now = time()
        lines = (line_for_row(row, now, raised, will_retry) for row in rows)
        self._say([line for line in lines if logger.isEnabledFor(line.level)], raised)
        unheard = {job for job in {row.job for row in rows} if not self.hooks_for(job, events.RunSucceeded)}
        for row in rows:
            if (row.status != "succeeded" or row.job not in unheard) and not is_built_in(row.job):
                self.emit(_event_for(row, raised, will_retry), len(row.body), raised)

    def error(self, message: str, exception: BaseException | None = None, job: str | None = None) -> None:
        self.log_error(message, exception, job)
        self.emit(events.SchedulerError(job, message, exception), len(message))

    def log_error(self, message: str, exception: BaseException | None, job: str | None) -> None:
        raised = None if exception is None or isinstance(exception, TickonceError) else self.keep(exception)
        self.log(logging.ERROR, "%s", message, raised=raised, job=job)  # our own errors explain themselves

    def log(self, level: int, message: str, *args: object, raised: Raised | None = None, **fields: object) -> None:
        if logger.isEnabledFor(level):
            self._say([Line(time(), level, message, args, fields, raised)], raised)

    def _say(self, lines: list[Line], raised: Raised | None = None) -> None:
        if lines:
            size = CALL_BYTES * (len(lines) - 1) + (len(raised.text or "") if raised else 0)
            self.write(partial(write_lines, self.worker_id, lines), size)

    def write(self, lines: Callable[[], None], size: int) -> None:
        self._put(self.for_log, lines, size, "Log handlers are too far behind, so new lines are dropped.")

    def _put(self, backlog: Backlog, call: Callable[[], object], size: int, if_full: str) -> None:
        if not backlog.is_full:
            backlog.put(call, size)
        elif self.is_news(if_full):
            self.for_log.put(partial(write_lines, self.worker_id, [Line(time(), logging.ERROR, if_full)]))

    def emit(self, event: events.Event, size: int = 0, raised: Raised | None = None) -> None:
        """`raised` counts as unreported until the event is delivered."""
        if self.hooks_for(event.job, type(event)):
            if_full = "Hooks are too far behind, so new events are dropped."
            self._put(self.for_hooks, partial(self._deliver_holding, event, raised), size, if_full)

    def _deliver_holding(self, event: events.Event, raised: Raised | None) -> None:
        self.deliver(event)

    def deliver(self, event: events.Event) -> None:
        """Call an event's hooks on this thread."""
        for hook in self.hooks_for(event.job, type(event)):
            self.call(hook, event)

    def call(self, hook: events.Hook, event: events.Event) -> bool:
        """Say whether the hook returned."""
        try:
            if inspect.isawaitable(result := hook(event)):
                self._wait_for(result)
        except BaseException as error:
            report = self.log_error if isinstance(event, events.SchedulerError) else self.error
            report(
                f"The hook {events.name_of(hook)} failed on {type(event).__name__}: {summary(error)}", error, event.job
            )
            return False
        return True

    def hooks_for(self, job: str | None, kind: type[events.Event]) -> list[events.Hook]:
        definition = self._registry.jobs.get(job or "")
        return events.hooks_for(self._registry.hooks + (definition.hooks if definition else []), kind)


def _event_for(row: Row, raised: Raised | None, will_retry: bool) -> events.Event:
    run = stored_run(row)
    if run.status == "succeeded":
        return events.RunSucceeded(run.job, run)
    if run.status == "skipped":
        return events.RunSkipped(run.job, run)
    if run.status in ("failed", "timed_out"):
        return events.RunFailed(run.job, run, raised.error if raised else None, will_retry)
    return events.RunFinished(run.job, run)
