"""Timetables with one tick in each local day, week, month, quarter or year, and which of those a tick stands for."""

from datetime import date
from functools import lru_cache
from typing import Final, NamedTuple

from tickonce.timetables.calendars import Calendar
from tickonce.timetables.offsets import local_day, reached
from tickonce.timetables.specs import from_spec
from tickonce.timetables.timetable import Timetable
from tickonce.timetables.words import read_weekdays
from tickonce.values.times import DAY

_MONTHS: Final = {"monthly": 1, "quarterly": 3, "yearly": 12}
_EPOCH: Final = date(1970, 1, 1).toordinal()
_TO_MONDAY: Final = 3  # 1970 began on a Thursday


class Periods(NamedTuple):
    """Periods are numbered, and weeks begin on Monday."""

    kind: str
    plain: Timetable
    """The timetable without its filters and bounds, so that it has a tick in every period."""

    @staticmethod
    def of(timetable: Timetable) -> "Periods | None":
        rule = timetable.rule
        return _of_form(rule.spec, timetable.tz or "UTC") if isinstance(rule, Calendar) and rule.every == 1 else None

    def holding(self, ms: int) -> int:
        days = local_day(self.plain.zone, ms)
        if self.kind not in _MONTHS:
            return days if self.kind == "daily" else (days + _TO_MONDAY) // 7
        day = date.fromordinal(days + _EPOCH)
        return (day.year * 12 + day.month - 1) // _MONTHS[self.kind]

    def of_tick(self, tick: int) -> int:
        """A tick that has been rolled may lie in the period next to its own."""
        return self.holding(nearest(self.plain, tick, 0) or tick)

    def tick_in(self, period: int) -> int:
        if self.kind in _MONTHS:
            year, month = divmod(period * _MONTHS[self.kind], 12)
            days = date(year, month + 1, 1).toordinal() - _EPOCH
        else:
            days = period if self.kind == "daily" else period * 7 - _TO_MONDAY
        return self.plain.after(reached(self.plain.zone, days * DAY) - 1, 0) or 0

    def just_before(self, period: int) -> int:
        """A time after the tick of the period before and ahead of this one's, however either is rolled."""
        return (self.tick_in(period - 1) + self.tick_in(period)) // 2


@lru_cache(maxsize=4096)
def _of_form(spec: str, tz: str) -> Periods | None:
    plain = from_spec(f"{spec};tz={tz}")
    if (fields := plain.fields) is None or len(fields["times"]) != 1:
        return None
    if "days" in fields and len(read_weekdays(fields["days"], "days")) != 1:
        return None
    return Periods(fields["kind"], plain)


def nearest(timetable: Timetable, ms: int, anchor: int) -> int | None:
    around = (timetable.at_or_before(ms, anchor), timetable.after(ms, anchor))
    return min((tick for tick in around if tick is not None), key=lambda tick: abs(tick - ms), default=None)
