"""The API's reads of coverage and stats."""

from datetime import datetime
from heapq import merge
from itertools import islice, repeat
from typing import Annotated, Final

from fastapi import APIRouter, Query

from tickonce.policy.formats import Status
from tickonce.proof.reports import KEY_STATES, KeyState, StatsUnit
from tickonce.web.dependencies import Client, JobName
from tickonce.web.models import Answer, Instant, Page, Seconds

MOST_KEYS: Final = 100_000
"""Each page counts the whole job again, so pages may be large."""

router = APIRouter()


class KeyInPeriod(Answer):
    """A key, and what became of it."""

    key: str
    state: KeyState


class Coverage(Page[KeyInPeriod]):
    """What became of each of a job's keys in one period."""

    job: str
    period: str
    ok: bool
    complete: bool
    counts: dict[KeyState, int]


class Percentiles(Answer):
    """The seconds within which half of the runs lie, and 95 in 100."""

    p50: Seconds
    p95: Seconds


class Stats(Answer):
    """The runs of a job that ended in one hour or one day, in UTC."""

    start: datetime
    counts: dict[Status, int]
    duration: Percentiles | None
    lateness: Percentiles | None


@router.get("/api/jobs/{name:path}/coverage", response_model=Coverage)
def get_coverage(
    scheduler: Client,
    name: JobName,
    period: Annotated[str, Query(description="Such as 2027-01, 2027-01-04 or 2027-W01.")],
    expect: Annotated[list[str] | None, Query(description="Keys that should have run.")] = None,
    state: Annotated[list[KeyState] | None, Query(description="List only the keys in these states.")] = None,
    limit: Annotated[int, Query(ge=1, le=MOST_KEYS)] = 100,
    cursor: str | None = None,
) -> object:
    """Count a job's keys by what became of them in a period, and list them by key."""
    report = scheduler[name].coverage(period, expect=expect)
    by_key = merge(*(zip(report.keys(each), repeat(each)) for each in set(state or KEY_STATES)))
    # The cursor is the last key after a sign, since the key "" would otherwise look like no cursor.
    found = list(islice((pair for pair in by_key if not cursor or pair[0] > cursor[1:]), limit + 1))
    return {name: getattr(report, name) for name in ("job", "ok", "complete", "counts")} | {
        "period": str(report.period),
        "items": [{"key": key, "state": each} for key, each in found[:limit]],
        "cursor": f"~{found[limit - 1][0]}" if len(found) > limit else None,
    }


@router.get("/api/jobs/{name:path}/stats", response_model=Page[Stats])
def list_stats(scheduler: Client, name: JobName, since: Instant | None = None, by: StatsUnit = "day") -> object:
    """List a job's outcomes, duration and lateness for each day or hour that had a run, oldest first."""
    return {"items": scheduler[name].stats(since=since, by=by), "cursor": None}
