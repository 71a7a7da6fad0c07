"""tickonce, with a calendar for each tenant. Options: the `form`, and the year of the tenants' own `starts`."""

import math
from collections.abc import Callable, Sequence
from datetime import date, datetime, timedelta
from itertools import product
from time import time
from typing import Final

from benchmarks.adapters import tickonce as plain
from benchmarks.adapters.base import utc
from tickonce import Timetable, daily, nth_business_day, rrule, weekly
from tickonce.timetables import specs

ZONES: Final = 50
WEEKDAYS: Final = ("mon", "tue", "wed", "thu", "fri", "sat", "sun")

Maker = Callable[[date | None], Timetable]
"""Makes a timetable that has a tick at a given local time, from a tenant's start."""


def _daily(due: datetime) -> Maker:
    def make(start: date | None) -> Timetable:
        timetable = daily(due.time(), tz=due.tzinfo)
        return timetable.starting(start) if start else timetable

    return make


def _business_days(due: datetime) -> Maker:
    """The weekend begins tomorrow, and the holidays are those of a country that has none today."""
    weekend = ",".join(WEEKDAYS[(due.weekday() + days) % 7] for days in (1, 2))

    def make(start: date | None, country: str) -> Timetable:
        timetable = daily(due.time(), tz=due.tzinfo).business_days(country, weekend=weekend, roll="back")
        return timetable.starting(start) if start else timetable

    before = due - timedelta(hours=2)
    country = next(name for name in ("DE", "US", "JP", "SA") if make(None, name).next_after(before) == due)
    return lambda start: make(start, country)


def _rrule(due: datetime) -> Maker:
    rule = f"FREQ=MONTHLY;BYDAY={(due.day + 6) // 7}{WEEKDAYS[due.weekday()][:2]}"
    return lambda start: rrule(rule, start=datetime.combine(start or due.date(), due.timetz()))


def _nth_business_day(due: datetime) -> Maker:
    """With a weekend as above, and whichever country and place in the month give a tick today."""
    weekend = ",".join(WEEKDAYS[(due.weekday() + days) % 7] for days in (1, 2))

    def make(start: date | None, country: str, n: int) -> Timetable:
        timetable = nth_business_day(n, due.time(), holidays=country, weekend=weekend, tz=due.tzinfo)
        return timetable.starting(start) if start else timetable

    choices, before = product(("DE", "US", "JP", "SA"), range(1, 24)), due - timedelta(hours=2)
    country, n = next(choice for choice in choices if make(None, *choice).next_after(before) == due)
    return lambda start: make(start, country, n)


def _union(due: datetime) -> Maker:
    """Five days of the week at one time, and the other two at another."""
    days = [WEEKDAYS[(due.weekday() + later) % 7] for later in range(7)]

    def make(start: date | None) -> Timetable:
        sides = weekly(",".join(days[:5]), due.time(), tz=due.tzinfo), weekly(",".join(days[5:]), tz=due.tzinfo)
        return (sides[0] | sides[1]).starting(start) if start else sides[0] | sides[1]

    return make


FORMS: Final = {
    "daily": _daily,
    "business days": _business_days,
    "rrule": _rrule,
    "nth business day": _nth_business_day,
    "union": _union,
}


class Peer(plain.Peer):
    async def add_many(self, keys: Sequence[str], due: float) -> float:
        # A timetable that is stored after its tick waits for the next one, so leave time for the slowest form.
        due, options = math.ceil(max(due, time() + 1 + len(keys) / 6000)), self.contender.options
        makers = [FORMS[options["form"]](utc(due).astimezone(zone)) for zone in plain.some_zones(ZONES)]
        if "starts" in options:
            first = date(options["starts"], 1, 1)
            made = [makers[n % ZONES](first + timedelta(days=n // ZONES)) for n in range(len(keys))]
        else:
            made = [make(None) for make in makers] * math.ceil(len(keys) / ZONES)
        self.job.schedule_many(dict(zip(keys, made, strict=False)))
        specs._read.cache_clear()  # the worker is seldom the process that stored them
        return due
