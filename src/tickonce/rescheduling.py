"""What the command, the HTTP API and the dashboard share of `reschedule`: reading the text, and a preview."""

from datetime import date, datetime
from itertools import chain, islice
from typing import Final, NamedTuple

from tickonce.api.scheduler import Scheduler
from tickonce.cluster.schedules import Schedules
from tickonce.errors import InvalidValue
from tickonce.policy.backfills import walk
from tickonce.policy.draft import Draft
from tickonce.policy.names import check_key
from tickonce.policy.retiming import given_timetable
from tickonce.stores.contract import NEVER
from tickonce.timetables import Timetable, cron, every, from_spec, rrule
from tickonce.timetables.bounds import NO_BOUNDS
from tickonce.timetables.rrules.icalendar import has_start, looks_like_rule
from tickonce.timetables.specs import typed_spec
from tickonce.timetables.timetable import checked
from tickonce.values.times import from_ms

TICKS_PREVIEWED: Final = 5


class Rescheduling(NamedTuple):
    """What a `reschedule` would do now. Nothing is written."""

    given: Timetable | None
    """What to pass to `reschedule`."""
    timetable: Timetable
    ticks: list[datetime]
    """The first that would be left to run. Those that are past would be due at once."""


def preview(scheduler: Scheduler, job: str, key: str, text: str | None, tz: str | None) -> Rescheduling:
    """With no text, it is of going back to the timetable in code."""
    if text is None and tz is not None:
        raise InvalidValue(f"The timetable in code has its own zone. Leave out {tz!r:.60}, or give a timetable too.")
    core, found = scheduler.core, list[Rescheduling]()
    core.require_job(job)
    stored = Schedules(core.caught_up(job, check_key(key)), job, core.registry.jobs.get(job), core.settings.tz)

    def try_out(draft: Draft, now: int) -> bool:
        schedule = draft.schedule
        old = from_spec(given_timetable(schedule)) if schedule.timetable else None
        given = None if text is None else _read(text.strip(), tz, schedule.tz, old, from_ms(now).date())
        stored.rescheduling(given)(draft, now)
        new = from_spec(given_timetable(schedule))
        ticks = islice(chain.from_iterable(map(walk, (*schedule.owed, schedule.span_of(NEVER)))), TICKS_PREVIEWED)
        found.append(Rescheduling(given, new, [from_ms(tick, new.zone) for tick in ticks if tick < NEVER]))
        return False

    stored.edit(key, try_out)
    return found[0]


def _read(text: str, tz: str | None, old_tz: str, old: Timetable | None, today: date) -> Timetable:
    """Read a cron expression, an RRULE, a period or a spec.

    What the first three cannot say stays as it was, so that a plan keeps its end and a payroll its business days.
    """
    if whole := typed_spec(text, tz):
        return whole.in_zone(old_tz)
    if looks_like_rule(text):
        new = rrule(text, tz=tz) if has_start(text) else rrule(text, start=today, tz=tz or old_tz)
    elif text[:1].isdigit() and text[-1].isalpha() and len(text.split()) < 5:  # cron has five fields or more
        new = every(text, tz=tz, from_finish=old is not None and old.from_finish)
    else:
        new = cron(text, tz)
    new = new.in_zone(old_tz)
    if old is None:
        return new
    return checked(new.rule, old.filters, new.tz, old.bounds if new.bounds == NO_BOUNDS else new.bounds)
