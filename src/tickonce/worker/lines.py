"""The lines that a worker logs, and how they reach the `tickonce` logger."""

import logging
from collections.abc import Callable, Sequence
from contextlib import suppress
from contextvars import ContextVar
from typing import Final

from msgspec import Struct

from tickonce.errors import CommandFailed, ProcessFailed
from tickonce.policy.codec import read_entry
from tickonce.policy.names import Tick, is_built_in
from tickonce.stores.contract import Row
from tickonce.values.times import format_duration
from tickonce.values.tracebacks import headline
from tickonce.worker.claim import Claim, Raised

logger: Final = logging.getLogger("tickonce")

after_batch: Final[ContextVar[set[Callable[[], None]] | None]] = ContextVar("after_batch", default=None)
"""Set while a batch of lines is logged. A handler may add its `flush`, and so write them all together."""


class Line(Struct):
    """What a log record is made from, later and on another thread."""

    at: float
    level: int
    message: str
    args: tuple[object, ...] = ()
    fields: dict[str, object] = {}
    raised: Raised | None = None


def line_for_start(claim: Claim, at: float) -> Line:
    attempt, run_id = claim.attempt, claim.run_id
    assert attempt is not None
    detail = "" if attempt.cause == "schedule" else f" ({attempt.cause}, attempt {attempt.number})"
    fields = {"job": claim.draft.job, "key": claim.draft.key, "run_id": run_id, "attempt": attempt.number}
    return Line(at, logging.INFO, "%s started%s", (run_id, detail), fields)


def line_for_row(row: Row, at: float, raised: Raised | None, will_retry: bool) -> Line:
    entry, status = read_entry(row), row.status
    run_id = Tick(row.job, row.key, row.tick, entry.origin == "trigger").id
    fields = {"status": status, "job": row.job, "key": row.key, "run_id": run_id, "attempt": entry.attempt}
    took = format_duration(row.at - entry.started_at) if entry.started_at else ""
    if status == "succeeded":
        return Line(at, logging.INFO, "%s succeeded in %s", (run_id, took), fields)
    if status == "skipped":
        level = logging.INFO if entry.reason in ("when", "paused") or is_built_in(row.job) else logging.WARNING
        return Line(at, level, "%s skipped: %s, %d tick(s)", (run_id, entry.reason, entry.ticks), fields)
    if status == "deferred":
        return Line(at, logging.INFO, "%s deferred. %s", (run_id, entry.error), fields)
    if status not in ("failed", "timed_out"):
        return Line(
            at, logging.WARNING, "%s attempt %d %s on %s", (run_id, entry.attempt, status, entry.worker), fields
        )
    if raised and isinstance(raised.error, CommandFailed | ProcessFailed) and not raised.error.__cause__:
        raised = None  # its traceback would show only this worker's frames
    then = ", and will be retried" if will_retry else ""
    why = "" if raised else f": {headline(entry.error or '')}"
    args = run_id, status.replace("_", " "), took, then, why
    return Line(at, logging.ERROR, "%s %s after %s%s%s", args, fields, raised)


def write_lines(worker_id: str, lines: Sequence[Line]) -> None:
    """Log each line with the time at which it was said. The app's handlers and filters may raise."""
    flushes: set[Callable[[], None]] = set()
    token = after_batch.set(flushes)
    for line in lines:
        try:
            logger.handle(_record_for(line, worker_id))
        except BaseException:
            continue
    after_batch.reset(token)
    for flush in flushes:
        with suppress(Exception):
            flush()


def _record_for(line: Line, worker_id: str) -> logging.LogRecord:
    raised = line.raised
    exc_info = None if raised is None else (type(raised.error), raised.error, raised.error.__traceback__)
    record = logger.makeRecord(logger.name, line.level, __file__, 0, line.message, line.args, exc_info, "report")
    vars(record).update(line.fields, worker=worker_id)  # `extra` would raise if the app's factory gave one a default
    record.created, record.msecs = line.at, line.at % 1 * 1000 // 1
    record.exc_text = raised.text if raised else None
    return record
