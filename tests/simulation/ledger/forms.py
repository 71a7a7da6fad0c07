"""Timetables as plain date arithmetic, written from the manual. Times are milliseconds since 1970."""

from calendar import monthrange
from datetime import date, datetime, time, timedelta
from itertools import count
from typing import NamedTuple
from zoneinfo import ZoneInfo

MINUTE, HOUR, DAY = 60_000, 3_600_000, 86_400_000
UNITS = ("day", "week", "month")


class Period(NamedTuple):
    unit: str
    start: date

    @classmethod
    def holding(cls, unit, day):
        return cls(unit, day - timedelta({"day": 0, "week": day.weekday(), "month": day.day - 1}[unit]))


class Form(NamedTuple):
    """A slot is one of its times on the wall clock, as a naive datetime."""

    kind: str
    """With slots: "daily", "weekly", "monthly" or "cron" (a weekday and the third day after it).

    In real time: "hours" (a cron expression for every `ms` on the clock), "every" or "at".
    """
    day: int = 0
    """A weekday from Monday as 0, or a day of the month."""
    times: tuple[str, ...] = ()
    ms: int = 0
    zone: str = "UTC"
    spelling: str = "plain"
    """Or "cron" or "rrule", for a daily, weekly or monthly one with a single time."""

    @property
    def has_slots(self):
        return bool(self.times)

    @property
    def unit(self):
        """The longest in which it never has two ticks, or None."""
        return {"weekly": "week", "monthly": "month"}.get(self.kind, "day") if len(self.times) == 1 else None

    def wall(self, ms):
        return datetime.fromtimestamp(ms // 1000, ZoneInfo(self.zone)).replace(tzinfo=None)

    def instant(self, slot):
        """A time that the clocks repeat fires on its first pass, and one that they skip when the gap ends."""
        while self.wall(ms := int(slot.replace(tzinfo=ZoneInfo(self.zone)).timestamp()) * 1000) != slot:
            slot += timedelta(minutes=1)
        return ms

    def slots_from(self, first_day):
        for day in (first_day + timedelta(days) for days in count()):
            if self.fires_on(day):
                yield from (datetime.combine(day, time.fromisoformat(each)) for each in self.times)

    def fires_on(self, day):
        if self.kind == "monthly":
            return day.day == min(self.day, monthrange(day.year, day.month)[1])
        return self.kind == "daily" or day.weekday() in (self.day, self.day + 3 * (self.kind == "cron"))

    def slot_after(self, ms):
        slots = self.slots_from(self.wall(ms).date() - timedelta(1))
        return next(slot for slot in slots if self.instant(slot) > ms)

    def ticks_in(self, after, through):
        ticks = []
        while (after := self.instant(self.slot_after(after)) if self.has_slots else self.hour_after(after)) <= through:
            ticks.append(after)
        return ticks

    def fits(self, once_per):
        """Whether a job with this `once_per` takes it."""
        if once_per is None or self.kind == "at":
            return True
        return self.unit is not None and UNITS.index(self.unit) >= UNITS.index(once_per)

    def hour_after(self, ms):
        half_hours = count(ms - ms % (30 * MINUTE) + 30 * MINUTE, 30 * MINUTE)
        return next(each for each in half_hours if not (wall := self.wall(each)).minute + wall.hour * HOUR % self.ms)
