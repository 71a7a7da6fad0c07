"""The built-in job that notices a monitored schedule's ticks in a pause, since no worker hears of those."""

from collections.abc import Callable
from typing import Final

from tickonce.api.core import Core
from tickonce.api.jobs import StoredJob
from tickonce.policy.draft import readable_body
from tickonce.policy.records import Schedule
from tickonce.policy.ticks import ticks_between
from tickonce.registry.definitions import Definition
from tickonce.registry.handlers import Handler
from tickonce.run import Run
from tickonce.timetables import every
from tickonce.values.times import to_ms

INTERVAL: Final = 30_000
"""Half of the shortest margin that a monitor can have."""


def pause_watcher(core: Core, slug: str, job: str, key: str, on_tick: Callable[[Schedule], None]) -> Definition:
    def look(run: Run) -> None:
        schedule, now = stored_schedule(core, job, key), to_ms(run.scheduled_at, "tick")
        if schedule is None or not ticks_between(schedule, now - INTERVAL, now):
            return
        if (info := StoredJob(job, core).get(key)) is not None and info.pauses:
            on_tick(schedule)

    name = f"tickonce:sentry:{slug}"
    return Definition(
        name=name,
        handler=Handler(look, name),
        pool="built_in",
        timetable=every(INTERVAL / 1000, tz="UTC"),
        description="Checks in with a Sentry monitor for the ticks of a paused job.",
    )


def stored_schedule(core: Core, job: str, key: str) -> Schedule | None:
    record = core.namespace.get((job, key))
    return body if record is not None and isinstance(body := readable_body(record), Schedule) else None
