# pyright: strict
"""A user's module, for type checkers to read. It is never run. Each wrong use ends in a comment that says so."""

from collections.abc import AsyncIterator, Iterator
from datetime import UTC, datetime, timedelta
from typing import assert_type
from zoneinfo import ZoneInfo

from tickonce import (
    Event,
    JobInfo,
    JobOptions,
    Jobs,
    Page,
    Problem,
    ProblemRaised,
    Retention,
    Run,
    RunFailed,
    RunRecord,
    RunSkipped,
    RunStarted,
    ScheduleInfo,
    Scheduler,
    StoredJob,
    Timetable,
    WorkerInfo,
    at,
    cron,
    daily,
    every,
    monthly,
)
from tickonce.testing import Harness, make_run

NOW = datetime.now(UTC)
CAREFUL: JobOptions = {"missed": "all", "retries": 3, "backoff": ["1m", 600, timedelta(hours=1)]}

scheduler = Scheduler("memory://", tz=ZoneInfo("Europe/Paris"), lease="10s", retention=Retention(success_age="7d"))
jobs = Jobs(timeout="5m", tags=["mail"])
scheduler.include(jobs)


@scheduler.job("report", daily("04:11").on("mon-fri"), **CAREFUL)
def report(run: Run) -> int:
    assert_type(run.id, str)
    assert_type(run.token, int)
    assert_type(run.scheduled_at, datetime)
    assert_type(run.last_success_at, datetime | None)
    assert_type(run.release(next_at=NOW), bool)
    run.save({"page": 2})
    return run.attempt


@jobs.job("digest", spread="30m", when=lambda: True)
async def digest(run: Run, tenant: str, *, days: int = 1) -> str:
    await run.save.aio(days)
    assert_type(await run.release.aio(), bool)
    return tenant


backup = scheduler.command("backup", ["pg_dump", "app"], monthly("last"), env={"PGHOST": "db"}, timeout=60)


@scheduler.around
def trace(run: Run) -> Iterator[None]:
    yield


@scheduler.around(provides="days")
async def provide() -> AsyncIterator[dict[str, int]]:
    yield {"days": 7}


@scheduler.on(RunFailed)
def alert(event: RunFailed) -> None:
    assert_type(event.run, RunRecord)
    assert_type(event.exception, BaseException | None)


@digest.on(ProblemRaised)
async def page(event: ProblemRaised) -> None:
    assert_type(event.problem, Problem)


@scheduler.on(RunStarted, RunFailed)
def log(event: Event) -> None:
    assert_type(event.job, str | None)


@report.on(RunFailed, RunSkipped)
def note(event: RunFailed | RunSkipped) -> None:
    assert_type(event.run, RunRecord)


def blocking_calls() -> None:
    assert_type(report(make_run()), int)
    assert_type(trace(make_run()), Iterator[None])
    assert_type(backup.trigger(), str)
    assert_type(scheduler["report"], StoredJob)
    assert_type(digest.schedule(cron("0 9 * * *"), key="acme", args={"tenant": "acme"}), bool)
    assert_type(digest.once(delay=timedelta(minutes=1), if_exists="keep"), str)
    assert_type(digest.schedule_many({"a": at(NOW), "b": (every(5), {"tenant": "b"})}, prune=True), int)
    assert_type(digest.schedule_many(lambda: {"a": at(NOW)}), int)
    assert_type(digest.reschedule(None, key="a"), bool)
    assert_type(digest.get("acme"), ScheduleInfo | None)
    assert_type(report.backfill(NOW, NOW, dry_run=True), list[datetime])
    assert_type(scheduler.history(report, status=["failed", "lost"]), Page[RunRecord])
    assert_type(scheduler.history().cursor, str | None)
    assert_type(scheduler.jobs(), list[JobInfo])
    assert_type(scheduler.workers(), list[WorkerInfo])
    assert_type(scheduler.set_interval(lambda: None, "1s", "beat"), str)
    assert_type(scheduler.worker.pause("report"), bool)
    assert_type(scheduler.worker.resume(report), bool)
    assert_type(every("5m").between("09:00", "17:00"), Timetable)
    with scheduler as started:
        assert_type(started, Scheduler)
    with Harness(scheduler) as harness:
        assert_type(harness.advance("1d"), list[RunRecord])


async def awaited_calls() -> None:
    assert_type(await digest(make_run(), "acme", days=2), str)
    assert_type(await digest.once.aio(at=NOW, args={"tenant": "acme"}), str)
    assert_type(await digest.get.aio("acme"), ScheduleInfo | None)
    assert_type(await scheduler["report"].pause.aio(reason="a migration"), bool)
    assert_type(await scheduler.schedules.aio(digest), Page[ScheduleInfo])
    assert_type(await scheduler.problems.aio(), list[Problem])
    assert_type(await scheduler.shutdown.aio("5s"), bool)
    assert_type(await Harness(scheduler).advance.aio("1d"), list[RunRecord])
    async with scheduler as started, scheduler.lifespan():
        assert_type(started, Scheduler)


async def wrong_uses(run: Run) -> None:
    Scheduler(concurrency="many")  # wrong
    Jobs(delivery="exactly_once")  # wrong
    scheduler.job("typo", retry=3)  # wrong
    scheduler.job("choice", missed="newest")  # wrong
    scheduler.job("text", "0 9 * * *")  # wrong
    scheduler.job(report)  # wrong
    scheduler.on(RunStarted)(alert)  # wrong
    scheduler.on(ValueError)  # wrong
    scheduler.history(status="ok")  # wrong
    scheduler.set_timeout(print, 500, "milliseconds")  # wrong
    report()  # wrong
    await digest(run, tenant=7)  # wrong
    digest.once(at="tomorrow")  # wrong
    digest.once(if_exists="ignore")  # wrong
    digest.once.aio()  # wrong
    await digest.once()  # wrong
    await digest.once.aio(wait="1m")  # wrong
    await digest.unschedule.aio()  # wrong
    print(digest.get("acme").next_at)  # wrong
    run.attempt = 2  # wrong
    scheduler.history()[0].status = "failed"  # wrong
    monthly("first")  # wrong
