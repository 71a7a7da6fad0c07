"""A tick keeps its date when its schedule changes zone, since handlers tell from that which period a run is for."""

from tickonce.policy.formats import Attempt, Failure, Span
from tickonce.policy.records import Schedule
from tickonce.timetables import from_spec
from tickonce.timetables.offsets import local_day
from tickonce.values.times import zone


def own_zone(tick: int, due_in: str, schedule_tz: str) -> str:
    """The `tz` of a tick that fell due in this zone. It is empty if the schedule's zone gives the same date."""
    if due_in in ("", schedule_tz) or local_day(zone(due_in), tick) == local_day(zone(schedule_tz), tick):
        return ""
    return due_in


def zone_in(span: Span, tick: int, schedule_tz: str) -> str:
    """The same for one of a span's ticks."""
    return own_zone(tick, from_spec(span.timetable).tz or "", schedule_tz)


def keep_dates(schedule: Schedule, tz: str) -> None:
    """Get a schedule's unfinished ticks ready for a schedule that has this zone."""
    waiting = schedule.steps.waiting if schedule.steps else ()
    ticks: tuple[Attempt | Failure | None, ...] = (schedule.running, schedule.failure, *schedule.queue, *waiting)
    for each in filter(None, ticks):
        each.tz = own_zone(each.tick, each.tz or schedule.tz, tz)
