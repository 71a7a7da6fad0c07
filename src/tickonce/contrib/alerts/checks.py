"""Signs of life for a monitoring service, which raises the alarm when they stop."""

from functools import partial
from typing import Any, Final
from uuid import NAMESPACE_URL, uuid5

from tickonce import timetables
from tickonce.api.jobs import Job
from tickonce.api.scheduler import Scheduler
from tickonce.contrib.alerts.endpoint import Endpoint, EndpointError
from tickonce.contrib.alerts.pinger import Ping, Pinger
from tickonce.contrib.endings import goes_on
from tickonce.errors import InvalidValue
from tickonce.events import RunFinished, RunSkipped, RunStarted
from tickonce.policy.rules import Rules
from tickonce.registry.definitions import Definition
from tickonce.registry.handlers import Handler
from tickonce.run import Run
from tickonce.values.checks import shown
from tickonce.values.times import Duration
from tickonce.verdicts import Fail
from tickonce.views import RunRecord

HEARTBEAT: Final = "tickonce:heartbeat"


def heartbeat(scheduler: Scheduler, url: str, every: Duration = "1m", *, timeout: Duration = 10) -> None:
    """Ping a dead-man's switch once per cluster each `every`, for as long as the store and some worker are alive."""
    if HEARTBEAT in scheduler.core.registry.jobs:
        raise InvalidValue("The scheduler already has a heartbeat. Call heartbeat() once.")
    endpoint = Endpoint(url, "heartbeat endpoint", timeout)
    scheduler.core.register(
        Definition(
            name=HEARTBEAT,
            handler=Handler(partial(_beat, endpoint), HEARTBEAT),
            pool="built_in",
            timetable=timetables.every(every, tz="UTC"),
            rules=Rules(retries=2, backoff=(1000, 5000), timeout=3 * endpoint.timeout),
            description="Pings a dead-man's switch.",
        )
    )


def _beat(endpoint: Endpoint) -> None:
    try:
        endpoint.post(b"")
    except EndpointError as error:
        if error.retry_after:  # the job's quick retries would disobey it, so the next tick is the next try
            raise Fail(str(error)) from None
        raise


def pings(job: Job[..., Any], url: str, *, timeout: Duration = 10) -> None:
    """Ping `url/start` as a job's run begins, and then `url` or `url/fail`, in the style of Healthchecks.io.

    An attempt that another will follow pings `url/log`, which raises no alarm.
    """
    if not isinstance(job, Job):
        raise InvalidValue(f"{shown(job)} is not a job declared in this process. Pass the decorated function.")
    pinger = Pinger(Endpoint(url, "ping endpoint", timeout), job.name)

    def ping(run: Run | RunRecord, suffix: str, word: str) -> None:
        attempt = f"{run.id} attempt {run.attempt}"
        pinger.add(Ping(suffix, f"rid={uuid5(NAMESPACE_URL, attempt)}", f"{attempt}: {word}"))

    @job.on(RunStarted)
    def ping_start(event: RunStarted) -> None:
        ping(event.run, "start", "started")

    @job.on(RunFinished)
    def ping_end(event: RunFinished) -> None:
        status = event.run.status
        suffix = "" if status == "succeeded" else "log" if goes_on(event, job.definition.rules) else "fail"
        ping(event.run, suffix, status)

    @job.on(RunSkipped)
    def ping_nothing_to_do(event: RunSkipped) -> None:
        if event.run.reason == "when":  # its start was pinged, so silence would look like a hang
            ping(event.run, "", "skipped")
