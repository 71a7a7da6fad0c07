"""What the pages count: a job's keys in a period, its trend, and the sizes of its lists."""

from collections import Counter as Tally
from collections.abc import Iterator, Sequence
from functools import partial
from typing import Final, NamedTuple, get_args

from fastapi import Request

from tickonce import Coverage, InvalidValue, JobInfo, Period, ScheduleInfo, Scheduler
from tickonce.cluster import listing, reads
from tickonce.cluster.namespace import Namespace
from tickonce.proof.coverage import check_period, coverage
from tickonce.proof.latest import latest_period
from tickonce.proof.placing import period_before
from tickonce.proof.reports import KeyState
from tickonce.stores.contract import HistoryQuery
from tickonce.values.times import from_ms
from tickonce.views import ScheduleStatus
from tickonce.web.charts import Reach, Trend, trend
from tickonce.web.counting import Counted, Counter
from tickonce.web.pages.history import OUTCOMES

LEFT_OUT: Final[tuple[KeyState, ...]] = ("failed", "skipped", "absent")
_SCHEDULE_TABS: Final = [status for status in get_args(ScheduleStatus) if status not in ("scheduled", "unreadable")]


class Periods(NamedTuple):
    """The period that a job's page shows, and the one before it."""

    shown: Period
    before: Period
    after: Period
    is_latest: bool
    reports: dict[Period, Counted[Coverage]]
    refusal: str
    """Why the period that was asked for is not the one shown."""


class Gap(NamedTuple):
    """A job whose latest period has left keys out."""

    job: str
    period: Period
    left_out: dict[KeyState, int]
    total: int


def counter_for(request: Request, scheduler: Scheduler) -> Counter:
    return Counter(request.app.state.background, scheduler.core.namespace)


def periods_of(counter: Counter, scheduler: Scheduler, job: str, asked: str) -> Periods | None:
    """None for a job without recurring keys, unless a period is asked for."""
    shown = latest = latest_period(scheduler.core.namespace, job)
    refusal = ""
    try:
        shown = check_period(asked) if asked.strip() else latest
    except InvalidValue as error:
        if latest is None:
            raise
        refusal = str(error)
    if shown is None:
        return None
    before, count = period_before(shown), partial(coverage, job=job, expect=None, tz=scheduler.core.settings.tz)
    reports = {each: counter.count(("coverage", job, each), partial(count, period=each)) for each in (shown, before)}
    return Periods(shown, before, Period(shown.unit, shown.end), shown == latest, reports, refusal)


def trend_of(counter: Counter, job: str, asked: Reach | None, periods: Periods | None) -> Counted[Trend]:
    """By default a month, but a year for a job that ticks once a month at most, and a day for one that is new."""

    def count(namespace: Namespace) -> Trend:
        is_rare = periods is not None and periods.shown.unit not in ("day", "week")
        found = trend(namespace, job, asked or ("year" if is_rare else "month"))
        if asked is None and not is_rare and (today := trend(namespace, job, "day")).whole.counts == found.whole.counts:
            return today if any(today.whole.counts.values()) else trend(namespace, job, "year")
        return found

    return counter.count(("trend", job, asked), count)


def gaps_among(counter: Counter, scheduler: Scheduler, jobs: Sequence[JobInfo]) -> Counted[list[Gap]]:
    """A key that silently gets no tick is no problem of any schedule's, so only a count can find it."""
    names = [job.name for job in jobs if job.timetable is None and job.status != "dormant"]

    def count(namespace: Namespace) -> list[Gap]:
        gaps = []
        for job in names:
            if (period := latest_period(namespace, job, otherwise=None)) is not None:
                report = coverage(namespace, job, period, None, scheduler.core.settings.tz)
                states = [*LEFT_OUT, "pending"] if _waits_behind_a_pause(namespace, report) else LEFT_OUT
                if left_out := {state: count for state, count in report.counts.items() if count and state in states}:
                    gaps.append(Gap(job, period, left_out, sum(report.counts.values())))
        return gaps

    return counter.count("gaps", count)


def _waits_behind_a_pause(namespace: Namespace, report: Coverage) -> bool:
    """Pending keys are as they should be, unless a pause keeps one from a tick that is due."""
    pending, now = set(report.keys("pending")), from_ms(namespace.now())
    paused = _schedules(namespace, report.job, "", "paused") if pending else ()
    return any(each.key in pending and each.next_tick_at and each.next_tick_at <= now for each in paused)


def _schedules(namespace: Namespace, job: str, prefix: str, status: ScheduleStatus | None) -> Iterator[ScheduleInfo]:
    yield from (page := listing.schedules(namespace, job, prefix, status, 1000, None))
    while page.cursor is not None:
        yield from (page := listing.schedules(namespace, job, prefix, status, 1000, page.cursor))


def schedules_by_tab(counter: Counter, job: str, prefix: str) -> Counted[dict[str, int]]:
    def count_one(namespace: Namespace, status: ScheduleStatus | None) -> int:
        return sum(1 for _ in _schedules(namespace, job, prefix, status))

    return counter.count(
        ("schedules", job, prefix),
        lambda namespace: {status or "": count_one(namespace, status) for status in (None, *_SCHEDULE_TABS)},
    )


def runs_by_tab(counter: Counter, job: str, key: str | None) -> Counted[dict[str, int]]:
    def count(namespace: Namespace) -> dict[str, int]:
        leased = (each.run for each in reads.leased_runs(namespace, job))
        found = Tally[str](run.status for run in leased if key in (None, run.key))
        found.update(row.status for row in reads.rows(namespace, HistoryQuery(job=job, key=key, limit=1000)))
        return {tab: sum(found[status] for status in statuses or found) for tab, statuses in OUTCOMES.items()}

    return counter.count(("runs", job, key), count)
