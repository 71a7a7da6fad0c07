"""Check-ins for a Sentry cron monitor: one for each tick, however many attempts it takes."""

import re
from contextlib import suppress
from datetime import tzinfo
from hashlib import blake2b
from typing import Any, Final
from urllib.parse import urlsplit
from uuid import NAMESPACE_URL, uuid5

import sentry_sdk
from sentry_sdk.crons import capture_checkin

from tickonce.api.core import Core
from tickonce.api.jobs import Job
from tickonce.contrib.endings import goes_on
from tickonce.contrib.sentry.pauses import pause_watcher, stored_schedule
from tickonce.contrib.sentry.schedules import schedule_of, zone_for_sentry
from tickonce.errors import InvalidValue, TickonceError
from tickonce.events import RunFinished, RunSkipped, RunStarted
from tickonce.policy.records import Schedule
from tickonce.policy.rules import Rules
from tickonce.registry.definitions import running_under
from tickonce.run import Run
from tickonce.values.checks import check_choice, shown
from tickonce.values.times import MINUTE
from tickonce.views import RunRecord

_SETTINGS: Final = (
    "schedule",
    "timezone",
    "checkin_margin",
    "max_runtime",
    "failure_issue_threshold",
    "recovery_threshold",
    "owner",
)
_SLUG: Final = r"(?![0-9]+$)[a-z0-9_-]{1,50}"
_USUAL_RUNTIME: Final = 30 * MINUTE  # Sentry's default
_MOST_RUNTIME: Final = 7 * 24 * 60
_MOST_MARGIN: Final = 28 * 24 * 60


def monitor(job: Job[..., Any], slug: str | None = None, *, key: str = "", **settings: Any) -> None:
    """Check in with a Sentry cron monitor as each tick begins and ends. The first check-in creates the monitor.

    Args:
        job: The decorated function.
        slug: The monitor's name. By default it is made from the job's, and the key.
        key: Which of the job's schedules. Any but the one declared in code needs `schedule`.
        settings: Those of Sentry's `monitor_config`, in place of what the job's timetable and options suggest.
    """
    if not isinstance(job, Job):
        raise InvalidValue(f"{shown(job)} is not a job declared in this process. Pass the decorated function.")
    if slug is not None and not (isinstance(slug, str) and re.fullmatch(_SLUG, slug)):
        raise InvalidValue(f"slug={shown(slug)} is not a slug. Use up to 50 of a-z, 0-9, - and _, not all digits.")
    for setting in settings:
        check_choice(setting, "A monitor's setting", _SETTINGS)
    rules, timetable = job.definition.rules, None if key else job.definition.timetable
    config: Any = _limits(rules) | settings
    if "schedule" not in config:
        config["schedule"] = schedule_of(timetable, job.name)
    if timetable is not None and timetable.tz and _needs_zone(config):
        config["timezone"] = zone_for_sentry(timetable.tz)
    name = slug or _slug(f"{job.name} {key}".strip())

    def check_in(run: Run | RunRecord, status: str, **more: Any) -> None:
        capture_checkin(name, _check_in_id(job, name, run), status, **more)

    def current_config(zone: str | tzinfo) -> Any:
        """Only a run or a stored schedule knows the zone of a timetable that takes its scheduler's."""
        current = config if "schedule" in settings else _limits(rules) | _rescheduled(job, config) | settings
        return current | {"timezone": zone_for_sentry(zone)} if _needs_zone(current) else current

    def repeat_outcome(schedule: Schedule) -> None:
        """No check-in can mute a monitor. This keeps it as it is, so that a pause neither raises nor ends an alarm."""
        has_failed = schedule.failure is not None and schedule.failure.tick >= (schedule.watermark or 0)
        capture_checkin(name, status="error" if has_failed else "ok", monitor_config=current_config(schedule.tz))

    def watch_pauses(core: Core) -> None:
        core.register(pause_watcher(core, name, job.name, key, repeat_outcome))

    job.set_ups.append(watch_pauses)
    for core in job.cores:
        watch_pauses(core)

    @job.on(RunStarted)
    def check_in_start(event: RunStarted) -> None:
        run = event.run
        if run.key == key and run.attempt == 1:
            check_in(run, "in_progress", monitor_config=current_config(run.scheduled_at.tzinfo or "UTC"))

    @job.on(RunFinished)
    def check_in_end(event: RunFinished) -> None:
        run = event.run
        if run.key == key and not goes_on(event, rules):
            seconds = None if run.duration is None else run.duration.total_seconds()
            check_in(run, "ok" if run.status == "succeeded" else "error", duration=seconds)

    @job.on(RunSkipped)
    def check_in_nothing_to_do(event: RunSkipped) -> None:
        if event.run.key == key and event.run.reason == "when":  # it has begun, so silence would look like a hang
            check_in(event.run, "ok")

    @job.on(RunSkipped)
    def check_in_paused(event: RunSkipped) -> None:
        """The pause may have ended before the watcher saw this tick."""
        was_paused = event.run.key == key and event.run.reason == "paused"
        if was_paused and (schedule := stored_schedule(_running_core(job), job.name, key)) is not None:
            repeat_outcome(schedule)


def _rescheduled(job: Job[..., Any], declared: dict[str, Any]) -> dict[str, Any]:
    """The stored timetable as a monitor's schedule, if the store answers and Sentry can follow it."""
    with suppress(TickonceError):
        if (stored := job.get()) is not None and stored.timetable is not None:
            found = {"schedule": schedule_of(stored.timetable, job.name)}
            return found | {"timezone": zone_for_sentry(stored.timetable.zone)} if _needs_zone(found) else found
    return declared


def _check_in_id(job: Job[..., Any], slug: str, run: Run | RunRecord) -> str:
    """Every worker of a cluster gives a tick the same id. Sentry drops one that it has had from anywhere else."""
    options = sentry_sdk.get_client().options
    dsn = urlsplit(options.get("dsn") or "")  # its key is left out, since a project may have several
    parts = dsn.path, options.get("environment"), _running_core(job).settings.namespace, slug, run.id
    return uuid5(NAMESPACE_URL, repr(parts)).hex


def _running_core(job: Job[..., Any]) -> Core:
    return next((core for core in job.cores if core.registry is running_under.get()), job.cores[-1])


def _needs_zone(config: dict[str, Any]) -> bool:
    schedule = config["schedule"]
    return "timezone" not in config and not (isinstance(schedule, dict) and schedule.get("type") == "interval")


def _limits(rules: Rules) -> dict[str, int]:
    """How late a tick may begin, and how long all its attempts may take, in minutes."""
    retries = range(1, min(rules.retries, 1000) + 1)
    runtime = (rules.retries + 1) * (rules.timeout or _USUAL_RUNTIME) + sum(rules.retry_delay(n, "") for n in retries)
    return {
        "checkin_margin": min(max(1, -(-(rules.grace + rules.spread) // MINUTE)), _MOST_MARGIN),
        "max_runtime": min(runtime // MINUTE + 1, _MOST_RUNTIME),
    }


def _slug(name: str) -> str:
    """Sentry would cut a long name and drop other alphabets, so that two jobs could meet in one monitor."""
    slug = re.sub("[^a-z0-9_]+", "-", name.lower()).strip("-_")
    if name.isascii() and re.fullmatch(_SLUG, slug):
        return slug
    return f"{slug[:41].rstrip('-_') or 'job'}-{blake2b(name.encode(), digest_size=4).hexdigest()}"
