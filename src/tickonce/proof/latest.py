"""Which period of a job a person would ask about first."""

from collections import Counter
from itertools import islice
from typing import Final

from tickonce.cluster import directory, steps
from tickonce.cluster.namespace import Namespace
from tickonce.policy import periods
from tickonce.policy.draft import readable_body
from tickonce.policy.records import Schedule
from tickonce.policy.rules import Rules
from tickonce.timetables import Period, from_spec
from tickonce.timetables.offsets import local_day
from tickonce.timetables.periods import PeriodUnit, period_holding
from tickonce.timetables.tick_periods import period_of

SAMPLE: Final = 20


def latest_period(namespace: Namespace, job: str, otherwise: PeriodUnit | None = "day") -> Period | None:
    """The latest in which one of its first few keys has had a tick, or else the first in which one will.

    It has the unit of most of their timetables. One with no unit has `otherwise`, or is passed over.
    """
    first_job = [job, *steps.stored_chains(namespace).before(job)][-1]
    records = islice(namespace.scan(first_job, after="", batch=SAMPLE), SAMPLE)
    schedules = [body for body in map(readable_body, records) if isinstance(body, Schedule) and body.timetable]
    rules = directory.rules_of(namespace, [first_job]).get(first_job, Rules()) if schedules else Rules()
    past: list[Period] = []
    coming: list[Period] = []
    for schedule in schedules:
        timetable, tick = from_spec(schedule.timetable), schedule.previous or schedule.next or namespace.now()
        unit = periods.unit_of(timetable, rules.once_per)
        if unit is not None and rules.has_periods:
            period = period_of(timetable, unit, tick)
        elif (unit := unit or otherwise) is not None:
            period = period_holding(unit, local_day(timetable.zone, tick))
        else:
            continue
        (past if schedule.previous else coming).append(period)
    for unit, _ in Counter(period.unit for period in past or coming).most_common(1):
        return (max if past else min)(period for period in past or coming if period.unit == unit)
    return None
