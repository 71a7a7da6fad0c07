"""A list of runs whose rows open, as several pages have."""

from contextlib import suppress
from typing import Final, Literal, NamedTuple
from urllib.parse import unquote

from fastapi import Request

from tickonce import InvalidValue, Page, RunRecord, Scheduler, UnreadableRecord
from tickonce.policy.formats import Status
from tickonce.web.standing import ENDED_BADLY, Standing, standing_of

MOST_OPEN: Final = 10

Outcome = Literal["", "failed", "running", "succeeded", "deferred", "skipped"]
OUTCOMES: Final[dict[Outcome, tuple[Status, ...] | None]] = {
    "": None,
    "failed": ENDED_BADLY,
    "running": ("running",),
    "succeeded": ("succeeded",),
    "deferred": ("deferred",),
    "skipped": ("skipped",),
}


class History(NamedTuple):
    runs: Page[RunRecord]
    kept: list[RunRecord]
    """Rows that the reader has open, and that have since left this page."""
    standing: Standing


def history_of(request: Request, scheduler: Scheduler, runs: Page[RunRecord]) -> History:
    """A page's script names its open rows, so that a busy job does not push away a traceback that is being read."""
    listed = {(run.id, str(run.attempt)): run for run in runs}
    opened, kept = [], []
    for row in filter(None, request.headers.get("x-open-runs", "").split(",")[:MOST_OPEN]):
        run_id, _, attempt = unquote(row).rpartition(" ")
        if (run_id, attempt) in listed:
            opened.append(run_id)
            continue
        with suppress(InvalidValue, UnreadableRecord):
            kept += [run for run in scheduler.attempts(run_id) if str(run.attempt) == attempt][:1]
    return History(runs, kept, standing_of(scheduler, [*runs, *kept], [*opened, *(run.id for run in kept)]))
