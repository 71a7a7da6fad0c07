"""A timetable whose ticks are worked out here, without tickonce. As text, it is the source that a user would write."""

from calendar import monthrange
from dataclasses import dataclass
from datetime import UTC, date, datetime, time, timedelta
from typing import NamedTuple
from zoneinfo import ZoneInfo

from tests.lives.spellings import SPELLINGS, as_cron, as_form

DAY = timedelta(days=1)
DAYS_IN = {"day": 1, "week": 7, "month": 31, "quarter": 92, "year": 366}


def period_of(unit, day):
    year, week, _ = day.isocalendar()
    match unit:
        case "day":
            return day.isoformat()
        case "week":
            return f"{year}-W{week:02}"
        case "month":
            return f"{day.year}-{day.month:02}"
        case "quarter":
            return f"{day.year}-Q{(day.month + 2) // 3}"
    return str(day.year)


def instant(day, clock, zone):
    """A repeated time is its first pass, and a skipped time is the end of the gap."""
    zone, wall = ZoneInfo(zone), datetime.combine(day, clock)
    while (moment := wall.replace(tzinfo=zone).astimezone(UTC)).astimezone(zone).replace(tzinfo=None) != wall:
        wall += timedelta(minutes=1)
    return moment


class Slot(NamedTuple):
    """A timetable's tick: when it is, the date that it has there, and the date that it had before any roll."""

    at: datetime
    lands: date
    day: date


@dataclass(frozen=True)
class Plan:
    """Its dates are `weekdays`, or else `day` of `months`. A day of 31 is the last, and with `nth` it is a weekday."""

    unit: str
    spelling: str
    clock: time
    zone: str
    weekdays: tuple[int, ...] = ()
    fortnightly: bool = False
    months: tuple[int, ...] = ()
    day: int = 1
    nth: int | None = None
    twice_a_month: bool = False  # On `day`, and a fortnight later.
    holidays: tuple[date, ...] | None = None
    roll: str | None = None
    starting: date | None = None
    until: date | None = None
    times: int | None = None

    def days(self, first, last):
        """Its dates before filters, bounds and roll."""
        if self.weekdays:
            for number in range(first.toordinal(), last.toordinal() + 1):
                week, weekday = divmod(number - 1, 7)
                is_off = self.fortnightly and (week - (self.starting.toordinal() - 1) // 7) % 2
                if weekday in self.weekdays and not is_off:
                    yield date.fromordinal(number)
            return
        for number in range(first.year * 12 + first.month - 1, last.year * 12 + last.month):
            year, month = number // 12, number % 12 + 1
            if month in self.months:
                opens_on, length = monthrange(year, month)
                day = 1 + (self.day - opens_on) % 7 + 7 * (self.nth - 1) if self.nth else min(self.day, length)
                days = [day, day + 14] if self.twice_a_month else [day]
                yield from (found for day in days if first <= (found := date(year, month, day)) <= last)

    def landing(self, day):
        lands = day
        while self.holidays is not None and (lands.weekday() > 4 or lands in self.holidays):
            if not self.roll:
                return None
            lands += DAY if self.roll == "forward" else -DAY
        return lands

    def slots(self, after, through):
        """Its ticks in a stretch of time, whatever `times` says."""
        margin = DAY * (6 if self.roll else 1)
        own_days = {}
        for day in self.days(after.date() - margin, through.date() + margin):
            lands = self.landing(day)
            # Of ticks that meet, the one that has not moved stays, or else the latest.
            if lands and (self.starting or day) <= day <= (self.until or day) and own_days.get(lands) != lands:
                own_days[lands] = day
        for lands, day in own_days.items():
            if after < (at := instant(lands, self.clock, self.zone)) <= through:
                yield Slot(at, lands, day)

    def ever_fires(self):
        if self.holidays is not None and not self.roll and len(self.weekdays) < 7:
            return False  # It might, but the check needs a tick in every few periods.
        if not (self.starting and self.until):
            return True
        first, last = self.starting - 7 * DAY, self.until + 7 * DAY
        return any(self.slots(instant(first, time(0), self.zone), instant(last, time.max, self.zone)))

    def __str__(self):
        text = SPELLINGS[self.spelling](self) or as_form(self) or as_cron(self)
        if self.holidays is not None:
            text += f".business_days(holidays={list(self.holidays) or None}, roll={self.roll!r})"
        for bound in ("starting", "until", "times"):
            if getattr(self, bound):
                text += f".{bound}({getattr(self, bound)!r})"
        return text.replace("datetime.", "")
